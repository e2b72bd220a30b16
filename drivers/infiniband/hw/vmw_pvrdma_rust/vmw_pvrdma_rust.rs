// SPDX-License-Identifier: GPL-2.0

//! A driver for VMware's paravirtual RDMA adapter.
//!
//! From the bottom up: [`abi`] has the layouts, [`link`] the registers and the shared region,
//! [`command`] the commands, and [`hardware`] joins those into what all objects share. Each verbs
//! object has a module of its own, and [`provider`] is the device as the RDMA core sees it.

#![forbid(unsafe_code)]

mod abi;
mod ah;
mod command;
mod context;
mod convert;
mod cq;
mod cqe;
mod handle;
mod hardware;
mod interrupt;
mod limits;
mod link;
mod memory;
mod mr;
mod mw;
mod page_dir;
mod pd;
mod provider;
mod qp;
mod qp_attr;
mod qp_queues;
mod ring;
mod srq;
mod user;
mod wqe;

use kernel::{
    device::Bound,
    dma::DmaMask,
    pci,
    prelude::*, //
};
use rdma::{
    device::Unregistered,
    support::{
        self,
        net,
        scope::Scope, //
    },
    Sleepable, //
};

const NAME: &CStr = c"vmw_pvrdma_rust";
const PVRDMA_ID: u32 = 0x0820;

kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [(pci::DeviceId::from_id(pci::Vendor::VMWARE, PVRDMA_ID), ())]
);

struct Driver;

impl support::pci::Driver for Driver {
    type IdInfo = ();

    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;

    fn dma_mask(_: Sleepable, _: &pci::Device<Bound>) -> Result<DmaMask> {
        Ok(DmaMask::new::<64>())
    }

    fn probe<'bound>(
        scope: &mut Scope<'bound>,
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        _: Option<&'bound ()>,
    ) -> Result {
        if !net::any_device(sleepable, |netdev| provider::is_paired(pdev, netdev))? {
            dev_dbg!(pdev, "waiting for vmxnet3 to bind function 0\n");
            return Err(EPROBE_DEFER);
        }

        let device = Unregistered::new(sleepable)?;
        let (hardware, vectors) = hardware::Hardware::new(sleepable, pdev, device.events())?;
        interrupt::request(scope, &hardware, &vectors)?;
        hardware.link.activate()?;
        provider::register(scope, sleepable, device, hardware)
    }
}

rdma::module_pci_driver! {
    type: Driver,
    name: "vmw_pvrdma_rust",
    description: "VMware paravirtual RDMA driver in Rust",
    license: "GPL",
}
