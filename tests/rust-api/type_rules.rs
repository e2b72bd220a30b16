// SPDX-License-Identifier: GPL-2.0

//! Code that the abstractions must not let through.
//!
//! The file compiles as it is. With any one `violation` set, it must fail with the error that the
//! comment before that violation names. Beside each is its twin, which keeps the rule.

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
    ah,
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
    mw,
    pd,
    port,
    qp,
    srq,
    support::{
        self,
        dma::Buffer,
        net,
        pci::Vectors,
        scope::Scope,
        task::{
            Tasks,
            Work, //
        }, //
    },
    umem::Umem,
    wc::Completions,
    wr::{
        Cookie,
        Operation,
        ReceiveRequest,
        SendRequest,
        Sge, //
    },
    xrcd,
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
    // error[E0277]: `Cell<u32>` cannot be shared between threads
    #[cfg(violation = "an_object_is_not_thread_safe")]
    count: Cell<u32>,
    // error[E0277]: cannot be sent between threads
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

        // error[E0277]: KernelOperations<Example<'_>>` is not satisfied
        #[cfg(violation = "kernel_verbs_are_offered_but_not_implemented")]
        Unregistered::<Example<'_>>::new(sleepable)?.enable_kernel_verbs();
        // error[E0599]: `enable_roce` exists
        #[cfg(violation = "roce_is_offered_but_not_implemented")]
        Unregistered::<Example<'_>>::new(sleepable)?.enable_roce(rdma::roce::Version::V2);
        // error[E0597]: `local` does not live long enough
        #[cfg(violation = "a_handler_borrows_from_the_probe")]
        vectors.request(scope, 0, c"example", Handler(&local))?;
        // error[E0597]: `local` does not live long enough
        #[cfg(violation = "a_provider_borrows_from_the_probe")]
        Unregistered::new(sleepable)?.register(scope, &config, Ok(Example(&local)))?;
        // error[E0521]: escapes outside of
        #[cfg(violation = "dma_memory_outlives_the_binding")]
        keep_for_ever(buffer);
        // error[E0624]: associated function `new` is private
        #[cfg(violation = "a_driver_makes_its_own_scope")]
        Scope::new(scope.device());
        // error[E0507]: cannot move out of `*scope`
        #[cfg(violation = "a_driver_moves_the_scope")]
        core::mem::forget(*scope);
        // error[E0599]: no method named `clone`
        #[cfg(violation = "a_driver_clones_the_scope")]
        (*scope).clone();
        // error[E0277]: Scope<'bound>: Default` is not satisfied
        #[cfg(violation = "a_driver_takes_the_scope")]
        core::mem::take(scope);

        vectors.request(scope, 0, c"example", Handler(lasting))?;
        device.register(scope, &config, Ok(Example(lasting)))?;

        // error[E0382]: moved value: `device`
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

fn start_tasks<'bound>(
    scope: &mut Scope<'bound>,
    sleep: Sleepable,
    lasting: &'bound u32,
) -> Result {
    let (tasks, local) = (Tasks::new(scope)?, 0);
    let (borrowed, counter) = (&local, Cell::new(0));

    tasks.timer(sleep, move |_| keep_for_ever(*lasting))?;
    // error[E0597]: `local` does not live long enough
    #[cfg(violation = "a_timer_borrows_from_the_stack")]
    tasks.timer(sleep, move |_| keep_for_ever(*borrowed))?;
    // error[E0277]: cannot be sent between threads
    #[cfg(violation = "a_timer_brings_the_right_to_sleep")]
    tasks.timer(sleep, move |_| drop(sleep))?;

    let work = tasks.work(sleep, move |_, _| keep_for_ever(*lasting))?;
    // error[E0597]: `local` does not live long enough
    #[cfg(violation = "a_work_item_borrows_from_the_stack")]
    tasks.work(sleep, move |_, _| keep_for_ever(*borrowed))?;
    // error[E0277]: `Cell<u32>` cannot be shared between threads
    #[cfg(violation = "a_work_item_is_not_thread_safe")]
    tasks.work(sleep, move |_, _| counter.set(1u32))?;

    keep_for_ever(work.clone());
    // error[E0521]: escapes outside of
    #[cfg(violation = "a_task_outlives_the_binding")]
    keep_for_ever(work);
    // error[E0521]: escapes outside of
    #[cfg(violation = "the_maker_of_tasks_outlives_the_binding")]
    keep_for_ever(tasks);
    Ok(())
}

fn shorten_tasks<'long: 'short, 'short>(tasks: Tasks<'long>) {
    let _: Tasks<'long> = tasks.clone();
    // error: lifetime may not live long enough
    #[cfg(violation = "the_maker_of_tasks_is_shortened")]
    let _: Tasks<'short> = tasks.clone();
}

fn enable<T>(whole: &mut Unregistered<T>, bare: &mut Unregistered<Example<'static>>)
where
    T: srq::Provider + ah::KernelProvider + ah::UserProvider + xrcd::Provider + mw::Provider,
{
    whole.enable_srqs();
    // error[E0599]: `enable_srqs` exists
    #[cfg(violation = "srqs_are_offered_but_not_implemented")]
    bare.enable_srqs();

    whole.enable_kernel_ahs();
    // error[E0277]: KernelProvider` is not satisfied
    #[cfg(violation = "kernel_ahs_are_offered_but_not_implemented")]
    bare.enable_kernel_ahs();

    whole.enable_user_ahs();
    // error[E0277]: UserProvider` is not satisfied
    #[cfg(violation = "user_ahs_are_offered_but_not_implemented")]
    bare.enable_user_ahs();

    whole.enable_xrc();
    // error[E0599]: `enable_xrc` exists
    #[cfg(violation = "xrc_is_offered_but_not_implemented")]
    bare.enable_xrc();

    whole.enable_memory_windows();
    // error[E0599]: `enable_memory_windows` exists
    #[cfg(violation = "memory_windows_are_offered_but_not_implemented")]
    bare.enable_memory_windows();
}

fn probe_by_hand() {
    // error[E0277]: kernel::pci::Driver` is not satisfied
    #[cfg(violation = "a_driver_calls_the_probe_of_the_bus")]
    let _ = <support::pci::Adapter<Driver> as pci::Driver>::probe;
    // error[E0603]: module `bindings` is private
    #[cfg(violation = "a_driver_reaches_the_bindings")]
    use rdma::bindings;
}

fn create<'a>(udata: Udata<'_>, request: qp::Request<'_, Example<'static>>, umem: Umem<'a>) {
    keep_for_ever((request.events, request.capacity, udata.response_len()));
    // error[E0521]: escapes outside of
    #[cfg(violation = "udata_outlives_its_command")]
    keep_for_ever(udata);
    // error[E0277]: cannot be sent between threads
    #[cfg(violation = "udata_leaves_its_task")]
    send_to_a_thread(udata);
    // error[E0521]: escapes outside of
    #[cfg(violation = "a_child_borrows_its_parent")]
    keep_for_ever(request.pd);
    // error[E0521]: escapes outside of
    #[cfg(violation = "a_queue_pair_borrows_its_srq")]
    keep_for_ever(request.srq);
    // error[E0521]: escapes outside of
    #[cfg(violation = "pinned_memory_outlives_the_binding")]
    keep_for_ever(umem);
}

fn share<T>(srq: srq::Ref<'_, T>, xrcd: xrcd::Ref<'_, T>, ah: ah::Ref<'_, T>)
where
    T: srq::Provider<Srq: Clone> + xrcd::Provider<Xrcd: Clone> + 'static,
    T: ah::KernelProvider<KernelAh: Clone>,
{
    keep_for_ever(srq.get().clone());
    // error[E0521]: escapes outside of
    #[cfg(violation = "an_srq_reference_outlives_its_call")]
    keep_for_ever(srq);
    // error[E0521]: escapes outside of
    #[cfg(violation = "an_srq_is_borrowed_past_its_call")]
    keep_for_ever(srq.get());

    keep_for_ever(xrcd.get().clone());
    // error[E0521]: escapes outside of
    #[cfg(violation = "an_xrc_domain_is_borrowed_past_its_call")]
    keep_for_ever(xrcd.get());

    keep_for_ever(ah.get().clone());
    // error[E0521]: escapes outside of
    #[cfg(violation = "an_address_handle_is_borrowed_past_its_call")]
    keep_for_ever(ah.get());
}

fn post(request: &SendRequest<'_, Example<'static>>, memory: &Buffer<'_>) {
    keep_for_ever((request.cookie, request.sges[0]));
    // error[E0521]: escapes outside of
    #[cfg(violation = "a_scatter_list_outlives_its_posting")]
    keep_for_ever(request.sges);
    if let Operation::SendTo { ah, .. } = request.operation {
        // error[E0521]: escapes outside of
        #[cfg(violation = "an_address_handle_outlives_its_posting")]
        keep_for_ever(ah);
    }
    keep_for_ever(request.inline.map(|bytes| bytes.size()));
    // error[E0521]: escapes outside of
    #[cfg(violation = "inline_data_outlives_its_posting")]
    keep_for_ever(request.inline);
    // error[E0423]: private fields
    #[cfg(violation = "posting_makes_itself_sleepable")]
    Sleepable(core::marker::PhantomData);
    // error[E0609]: no field `wr_id`
    #[cfg(violation = "a_driver_reads_the_id_of_a_request")]
    request.wr_id;
    // error[E0277]: FromBytes` is not satisfied
    #[cfg(violation = "a_device_supplies_an_enum")]
    memory.read::<qp::State>(0);
}

fn poll(ours: &mut Completions<'_>, other: &mut Completions<'_>, netdev: &net::Device) {
    // error: lifetime may not live long enough
    #[cfg(violation = "two_polls_swap_their_room")]
    core::mem::swap(ours, other);
    // error[E0277]: cannot be sent between threads
    #[cfg(violation = "a_poll_leaves_its_lock")]
    send_to_a_thread(ours);
    // error[E0521]: escapes outside of
    #[cfg(violation = "a_net_device_outlives_its_event")]
    keep_for_ever(netdev);
}

rdma::module_pci_driver! {
    type: Driver,
    name: "type_rules",
    description: "Never linked",
    license: "GPL",
}
