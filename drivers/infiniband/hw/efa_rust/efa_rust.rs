// SPDX-License-Identifier: GPL-2.0

//! A driver for Amazon's Elastic Fabric Adapter. It serves processes only.
//!
//! From the bottom up: [`abi`] has the layouts, [`registers`] the reset and the reads, [`admin`]
//! the queue that carries commands, [`command`] their types, and [`hardware`] joins those into what
//! all objects share. A [`handle`] owns an object in the device. Each verbs object has a module of
//! its own, and [`provider`] is the device as the RDMA core sees it.

#![forbid(unsafe_code)]

mod abi;
mod admin;
mod ah;
mod command;
mod context;
mod counters;
mod cq;
mod features;
mod handle;
mod hardware;
mod interrupt;
mod mr;
mod page_list;
mod pd;
mod provider;
mod qp;
mod qp_attr;
mod qp_states;
mod registers;
mod ring;
mod window;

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
        pci::Vectors,
        scope::Scope, //
    },
    Sleepable, //
};

const NAME: &CStr = c"efa_rust";

const fn id(device: u32) -> pci::DeviceId {
    pci::DeviceId::from_id(pci::Vendor::AMAZON, device)
}

kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [
        (id(0xefa0), ()),
        (id(0xefa1), ()),
        (id(0xefa2), ()),
        (id(0xefa3), ()),
        (id(0xefa4), ()),
    ]
);

struct Driver;

impl support::pci::Driver for Driver {
    type IdInfo = ();

    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;

    fn dma_mask(sleepable: Sleepable, pdev: &pci::Device<Bound>) -> Result<DmaMask> {
        // The reset is here since a device that was left in one may answer nothing before it.
        let registers = registers::Registers::new(pdev, sleepable)?;
        registers.start_afresh(sleepable).map_err(|error| {
            dev_err!(pdev, "cannot reset the device: {error:?}\n");
            // It may still be starting up.
            if error == ETIMEDOUT {
                EPROBE_DEFER
            } else {
                error
            }
        })?;
        registers.dma_mask(sleepable)
    }

    fn probe<'bound>(
        scope: &mut Scope<'bound>,
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        _: Option<&'bound ()>,
    ) -> Result {
        let device = Unregistered::new(sleepable)?;
        let vectors = Vectors::msix(pdev, 1, 1 + kernel::cpu::nr_cpu_ids())?;
        let hardware = hardware::Hardware::new(sleepable, pdev, device.events())?;
        interrupt::serve_admin(scope, &vectors, &hardware)?;
        scope.on_shutdown({
            let hardware = hardware.clone();
            move |sleepable| hardware.shut_down(sleepable)
        })?;

        let features = features::Features::query(&hardware, sleepable)?;
        let windows = window::Windows::reserve(scope, &hardware, &features)?;
        interrupt::enable_notices(&hardware, sleepable, &features)?;
        let event_queues =
            interrupt::serve_completions(scope, sleepable, &vectors, &hardware, &features)?;

        let provider = provider::Efa {
            hardware,
            features,
            windows,
            event_queues,
        };
        provider.register(scope, device)
    }
}

rdma::module_pci_driver! {
    type: Driver,
    name: "efa_rust",
    description: "Elastic Fabric Adapter driver in Rust",
    license: "GPL",
}
