// SPDX-License-Identifier: GPL-2.0

//! Code that the abstractions must not let through.
//!
//! The file compiles as it is. With any one `violation` set, it must fail with the error that the
//! comment before that violation names.

#![forbid(unsafe_code)]
#![allow(unused)]

use core::cell::Cell;
use kernel::{
    device::Bound,
    dma::DmaMask,
    irq,
    pci,
    prelude::*, //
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
    qp,
    support::{
        self,
        dma::Buffer,
        net,
        pci::Vectors,
        scope::Scope, //
    },
    umem::Umem,
    wc::{
        Completions,
        PlainCompletions, //
    },
    wr::{
        Cookie,
        Operation,
        ReceiveRequest,
        SendRequest,
        Sge, //
    },
    Caller,
    Sleepable,
    Udata, //
};

struct Example<'a>(&'a u32);

#[vtable]
impl Provider for Example<'_> {
    type Context = Object;
    type Pd = Object;
    type Mr = Unsupported;
    type Cq = Unsupported;
    type Qp = Unsupported;
    type Srq = Unsupported;
    type KernelAh = u32;
    type UserAh = Unsupported;

    const DRIVER_ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;

    fn query_device(&self, _: Sleepable, _: Option<Udata<'_>>) -> Result<device::Attributes> {
        Err(EIO)
    }

    fn query_port(&self, _: Sleepable, _: u32) -> Result<port::Attributes> {
        Err(EIO)
    }

    fn query_pkey(&self, _: Sleepable, _: u32, _: u16) -> Result<u16> {
        Err(EIO)
    }
}

struct Object {
    // error: `Cell<u32>` cannot be shared between threads
    #[cfg(violation = "an_object_is_not_thread_safe")]
    count: Cell<u32>,
    // error: cannot be sent between threads
    #[cfg(violation = "an_object_keeps_the_right_to_sleep")]
    sleepable: Sleepable,
}

impl context::Operations<Example<'_>> for Object {
    fn create(_: &Example<'_>, _: Udata<'_>) -> impl PinInit<Self, Error> {
        Err(EIO)
    }

    fn mmap(&self, _: Sleepable, _: u64, _: usize) -> Result<Mapping> {
        Err(EIO)
    }
}

impl<'a> pd::Operations<Example<'a>> for Object {
    fn create(_: &Example<'a>, _: Caller<'_, Example<'a>>) -> impl PinInit<Self, Error> {
        Err(EIO)
    }
}

struct Handler<'a>(&'a u32);

impl irq::Handler for Handler<'_> {
    fn handle(&self) -> irq::IrqReturn {
        irq::IrqReturn::Handled
    }
}

fn keep_for_ever<T: 'static>(_: T) {}

fn send_to_a_thread<T: Send>(_: T) {}

kernel::pci_device_table!(
    IDS,
    u32,
    [(pci::DeviceId::from_id(pci::Vendor::REDHAT, 5), 0)]
);

struct Driver;

impl support::pci::Driver for Driver {
    type IdInfo = u32;

    const ID_TABLE: pci::IdTable<u32> = &IDS;

    fn dma_mask(_: Sleepable, _: &pci::Device<Bound>) -> Result<DmaMask> {
        Ok(DmaMask::new::<64>())
    }

    fn probe<'bound>(
        scope: &mut Scope<'bound>,
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        info: Option<&'bound u32>,
    ) -> Result {
        let (lasting, local) = (info.ok_or(ENODEV)?, 0);
        let (vectors, config) = (Vectors::msix(pdev, 1, 1)?, Config::new(c"example", [0; 8]));
        let buffer: Buffer<'_> = Buffer::new(scope.device(), sleepable, 4096)?;
        let mut device = Unregistered::new(sleepable)?;

        // error: KernelOperations<Example<'_>>` is not satisfied
        #[cfg(violation = "kernel_verbs_are_offered_but_not_implemented")]
        Unregistered::<Example<'_>>::new(sleepable)?.enable_kernel_verbs();
        // error: roce::Operations` is not satisfied
        #[cfg(violation = "roce_is_offered_but_not_implemented")]
        Unregistered::<Example<'_>>::new(sleepable)?.enable_roce(rdma::roce::Version::V2);
        // error: `local` does not live long enough
        #[cfg(violation = "a_handler_borrows_from_the_probe")]
        vectors.request(scope, 0, c"example", Handler(&local))?;
        // error: `local` does not live long enough
        #[cfg(violation = "a_provider_borrows_from_the_probe")]
        Unregistered::new(sleepable)?.register(scope, &config, Ok(Example(&local)))?;
        // error: escapes outside of
        #[cfg(violation = "dma_memory_outlives_the_binding")]
        keep_for_ever(buffer);
        // error: associated function `new` is private
        #[cfg(violation = "a_driver_makes_its_own_scope")]
        Scope::new(scope.device());
        // error: Scope<'bound>: Default` is not satisfied
        #[cfg(violation = "a_driver_takes_the_scope")]
        core::mem::take(scope);

        vectors.request(scope, 0, c"example", Handler(lasting))?;
        device.register(scope, &config, Ok(Example(lasting)))?;

        // error: moved value: `device`
        #[cfg(violation = "a_registered_device_is_changed")]
        device.events();
        Ok(())
    }
}

fn shorten<'long: 'short, 'short>(scope: &'short Scope<'long>) {
    let _: &'short Scope<'long> = scope;
    // error: lifetime may not live long enough
    #[cfg(violation = "a_scope_is_shortened")]
    let _: &'short Scope<'short> = scope;
}

fn probe_by_hand() {
    // error: kernel::pci::Driver` is not satisfied
    #[cfg(violation = "a_driver_calls_the_probe_of_the_bus")]
    let _ = <support::pci::Adapter<Driver> as pci::Driver>::probe;
    // error: module `bindings` is private
    #[cfg(violation = "a_driver_reaches_the_bindings")]
    use rdma::bindings;
}

fn create<'a>(udata: Udata<'_>, request: qp::Request<'_, Example<'static>>, umem: Umem<'a>) {
    keep_for_ever((request.events, request.capacity, udata.response_len()));
    // error: escapes outside of
    #[cfg(violation = "udata_outlives_its_command")]
    keep_for_ever(udata);
    // error: cannot be sent between threads
    #[cfg(violation = "udata_leaves_its_task")]
    send_to_a_thread(udata);
    // error: escapes outside of
    #[cfg(violation = "a_child_borrows_its_parent")]
    keep_for_ever(request.pd);
    // error: escapes outside of
    #[cfg(violation = "pinned_memory_outlives_the_binding")]
    keep_for_ever(umem);
}

fn post(request: &SendRequest<'_, Example<'static>>, memory: &Buffer<'_>) {
    keep_for_ever((request.cookie, request.sges[0]));
    // error: escapes outside of
    #[cfg(violation = "a_scatter_list_outlives_its_posting")]
    keep_for_ever(request.sges);
    if let Operation::SendTo { ah, .. } = request.operation {
        // error: escapes outside of
        #[cfg(violation = "an_address_handle_outlives_its_posting")]
        keep_for_ever(ah);
    }
    // error: private fields
    #[cfg(violation = "posting_makes_itself_sleepable")]
    Sleepable(core::marker::PhantomData);
    // error: no field `wr_id`
    #[cfg(violation = "a_driver_reads_the_id_of_a_request")]
    request.wr_id;
    // error: FromBytes` is not satisfied
    #[cfg(violation = "a_device_supplies_an_enum")]
    memory.read::<qp::State>(0);
}

fn poll(ours: &mut Completions<'_>, other: &mut Completions<'_>, netdev: &net::Device) {
    // error: lifetime may not live long enough
    #[cfg(violation = "two_polls_swap_their_room")]
    core::mem::swap(ours, other);
    // error: cannot be sent between threads
    #[cfg(violation = "a_poll_leaves_its_lock")]
    send_to_a_thread(ours);
    // error: escapes outside of
    #[cfg(violation = "a_net_device_outlives_its_event")]
    keep_for_ever(netdev);
}

rdma::module_pci_driver! {
    type: Driver,
    name: "type_rules",
    description: "Never linked",
    license: "GPL",
}

fn poll_plain(ours: &mut PlainCompletions<'_>, other: &mut PlainCompletions<'_>) {
    // error: lifetime may not live long enough
    #[cfg(violation = "two_short_cuts_swap_their_room")]
    core::mem::swap(ours, other);
}
