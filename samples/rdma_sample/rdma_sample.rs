// SPDX-License-Identifier: GPL-2.0

//! A minimal RDMA driver. It registers a device that has protection domains and nothing else.
//!
//! It borrows the PCI function of the emulated PVRDMA device, and reads one register there.

#![forbid(unsafe_code)]

use kernel::{
    device::Bound,
    dma::DmaMask,
    io::Io,
    pci,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use rdma::{
    context,
    device::{
        self,
        Config,
        DriverId,
        Provider,
        Unregistered,
        Unsupported, //
    },
    mmap::Mapping,
    pd,
    port,
    support::{
        self,
        scope::Scope, //
    },
    Caller,
    Sleepable,
    Udata, //
};

const REGISTERS_BAR: u32 = 1;
const REGISTERS_SIZE: usize = 4;
const VERSION_REGISTER: usize = 0;
const MAX_PDS: u32 = 4;

/// The driver's state for one device.
struct Sample<'bound> {
    registers: pci::Bar<'bound, REGISTERS_SIZE>,
    pds: Arc<Atomic<u32>>,
}

#[vtable]
impl Provider for Sample<'_> {
    type Context = Context;
    type Pd = Pd;
    type Mr = Unsupported;
    type Cq = Unsupported;
    type Qp = Unsupported;

    const DRIVER_ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;

    fn query_device(&self, _: Sleepable, _: Option<Udata<'_>>) -> Result<device::Attributes> {
        let mut attributes = device::Attributes::default();
        attributes.firmware_version = self.registers.read32(VERSION_REGISTER).into();
        attributes.max_pd = MAX_PDS;
        Ok(attributes)
    }

    fn query_port(&self, _: Sleepable, _port: u32) -> Result<port::Attributes> {
        Ok(port::Attributes::default())
    }

    fn query_pkey(&self, _: Sleepable, _port: u32, _index: u16) -> Result<u16> {
        Ok(0xffff)
    }
}

/// What a process gets when it opens the device.
struct Context;

impl context::Operations<Sample<'_>> for Context {
    fn create(_: &Sample<'_>, udata: Udata<'_>) -> impl PinInit<Self, Error> {
        udata.exchange_nothing().map(|()| Self)
    }

    fn mmap(&self, _: Sleepable, _offset: u64, _len: usize) -> Result<Mapping> {
        Err(EINVAL)
    }
}

/// A protection domain. It counts against the device's limit for as long as it exists.
struct Pd(Arc<Atomic<u32>>);

impl<'bound> pd::Operations<Sample<'bound>> for Pd {
    fn create(sample: &Sample<'bound>, _: Caller<'_, Sample<'bound>>) -> impl PinInit<Self, Error> {
        let others = sample.pds.fetch_add(1, Relaxed);
        let pd = Self(sample.pds.clone());
        (others < MAX_PDS).then_some(pd).ok_or(ENOMEM)
    }
}

impl Drop for Pd {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [(pci::DeviceId::from_id(pci::Vendor::VMWARE, 0x0820), ())]
);

/// Binds to the PCI function.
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
        let sample = Sample {
            registers: pdev.iomap_region_sized(REGISTERS_BAR, c"rdma_sample")?,
            pds: Arc::new(Atomic::new(0), GFP_KERNEL)?,
        };
        let config = Config::new(c"sample", [2, 0, 0, 0, 0, 0, 0, 1]);
        Unregistered::new(sleepable)?.register(scope, &config, Ok(sample))
    }
}

rdma::module_pci_driver! {
    type: Driver,
    name: "rdma_sample",
    description: "Minimal RDMA driver in Rust",
    license: "GPL",
}
