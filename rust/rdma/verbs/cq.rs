// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

mod kernel_queue;
mod tuning;

pub(super) use self::kernel_queue::{
    create_for_kernel,
    create_plain,
    install_create,
    install_kernel,
    PollWithGids, //
};
pub use self::{
    kernel_queue::KernelOperations,
    tuning::{
        Moderate,
        Resize, //
    }, //
};

use super::{
    caller::Caller,
    event::CqEvents,
    restrack::{
        self,
        Details, //
    }, //
};
use crate::{
    bindings,
    common::{
        allocation::provider,
        gate::Gate,
        object::{
            self,
            status, //
        }, //
    },
    consumer,
    device::{
        self,
        Provider, //
    },
    support::sync::Sleepable,
    uverbs::udata::{
        before_destroy,
        Udata, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

c_flags! {
    /// How a completion queue differs from a plain one.
    pub struct Flags;

    /// One such difference.
    pub enum Flag {
        /// Its entries have the time of their completion.
        Timestamps = IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION,
        /// It overwrites old entries when it is full, and does not fail.
        IgnoreOverrun = IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
    }
}

/// What a new completion queue must be like.
#[non_exhaustive]
pub struct Request {
    /// The least number of entries, which is not zero.
    pub entries: u32,
    /// The completion vector, which exists.
    pub vector: u32,
    /// Those of [`Operations::flags`] that it must have.
    pub flags: Flags,
    /// Reports the queue's events.
    pub events: CqEvents,
}

/// A completion queue.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a queue. The caller is a process unless kernel verbs are turned on.
    fn create(provider: &T, caller: Caller<'_, T>, request: Request) -> impl PinInit<Self, Error>;

    /// Returns the number of entries, which must be at least what was asked for.
    fn entries(&self) -> u32;

    /// Returns the flags that a queue can have. Any other gives [`EOPNOTSUPP`].
    fn flags(_provider: &T) -> Flags {
        Flags::empty()
    }

    /// Asks for one [`CqEvents::completion`] on a process's queue, with
    /// [`enable_user_doorbells`](crate::device::Unregistered::enable_user_doorbells).
    fn arm_for_user(&self, _sleepable: Sleepable, _notify: Notify) {}

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
    }

    /// Gives the device's own record of this, for `rdma -r resource`.
    fn dump(&self, _raw: restrack::Raw<'_>) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Answers the driver data of a process's command to destroy this, which an error refuses.
    ///
    /// It is called only if there is any, and only with
    /// [`enable_robust_udata`](crate::device::Unregistered::enable_robust_udata).
    fn prepare_destroy(&self, udata: Udata<'_>) -> Result {
        udata.exchange_nothing()
    }
}

/// The completion that a consumer wants to be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notify {
    /// The next one.
    Next,
    /// The next failure, or the next receive that its sender marked as solicited.
    Solicited,
}

impl Notify {
    fn from_raw(flags: bindings::ib_cq_notify_flags) -> Self {
        use bindings::ib_cq_notify_flags as raw;

        match raw(flags.0 & raw::IB_CQ_SOLICITED_MASK.0) {
            raw::IB_CQ_SOLICITED => Self::Solicited,
            _ => Self::Next,
        }
    }
}

/// # Invariants
///
/// `poll_with_gids` was made for the queue's driver.
pub(super) struct Header {
    gate: Arc<Gate<bindings::ib_cq>>,
    /// There if a kernel consumer created the queue.
    pub(super) consumer: Option<consumer::Cq>,
    /// There if the queue reports source GIDs.
    pub(super) poll_with_gids: Option<PollWithGids>,
}

pub(super) type Object<T> = object::Object<bindings::ib_cq, Header, <T as Provider>::Cq>;

restrack::callbacks!(ib_cq, Provider<Cq: Operations<T>>);

/// # Safety
///
/// `cq` must be a queue on one of our devices, which lives for `'a`.
pub(super) unsafe fn header<'a>(cq: *mut bindings::ib_cq) -> &'a Header {
    // SAFETY: `create` succeeded for `cq`.
    &unsafe { object::Object::<_, Header, ()>::from_raw(cq) }.header
}

/// Runs the completion handler.
///
/// # Safety
///
/// The gate of `cq` must be open and locked.
pub(super) unsafe fn notify(cq: *mut bindings::ib_cq) {
    // SAFETY: The queue lives while its gate is open.
    if let Some(consumer) = &unsafe { header(cq) }.consumer {
        // SAFETY: The gate is open and locked.
        return unsafe { consumer.notify() };
    }
    // SAFETY: A process's queue had its handler before it was created.
    if let Some(handler) = unsafe { (*cq).comp_handler } {
        // SAFETY: These are the handler's arguments, and the gate's lock serialises its calls.
        unsafe { handler(cq, (*cq).cq_context) };
    }
}

pub(super) fn install<T: Provider<Cq: Operations<T>>>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = Object::<T>::SIZE;
    ops.create_cq = Some(create_for_user::<T>);
    ops.pre_destroy_cq = Some(silence);
    ops.destroy_cq = Some(destroy::<T>);
    ops.fill_res_cq_entry = Some(describe::<T>);
    ops.fill_res_cq_entry_raw = Some(dump::<T>);
}

/// Runs the body of a create callback, with `construct` for the driver's part.
///
/// # Safety
///
/// `cq` and `attr` must be the arguments of such a callback on a device of `T`. `kernel` must be
/// there just if the caller is a kernel consumer, and be made for `T`.
unsafe fn create<'a, T: Provider<Cq: Operations<T>> + 'a, I: PinInit<T::Cq, Error>>(
    cq: *mut bindings::ib_cq,
    attr: &bindings::ib_cq_init_attr,
    kernel: Option<(consumer::Purge, Option<PollWithGids>)>,
    construct: impl FnOnce(&'a T, Request) -> I,
) -> Result {
    // SAFETY: The core has set the device.
    let device = unsafe { (*cq).device };
    // SAFETY: The device is registered, and its number of vectors does not change.
    let (provider, fixed, vectors) = unsafe {
        (
            provider::<T>(device),
            device::fixed(device),
            (*device).num_comp_vectors,
        )
    };
    if attr.flags & !u32::from(T::Cq::flags(provider)) != 0 {
        return Err(EOPNOTSUPP);
    }
    if attr.cqe == 0 || attr.comp_vector >= vectors as u32 {
        return Err(EINVAL);
    }

    let gate = Gate::new()?;
    let request = Request {
        entries: attr.cqe,
        vector: attr.comp_vector,
        flags: Flags::from_raw(attr.flags as c_int),
        events: CqEvents(gate.clone()),
    };
    let track = |(purge, _)| {
        // SAFETY: The gate is the queue's, and the caller vouches for `purge`.
        unsafe { consumer::Cq::new(&fixed.consumers, cq, gate.clone(), purge) }
    };
    // INVARIANT: The caller vouches for `kernel`.
    let header = Header {
        gate: gate.clone(),
        consumer: kernel.map(track).transpose()?,
        poll_with_gids: kernel.and_then(|(_, poll)| poll),
    };
    let header = |data: &T::Cq| {
        let (entries, wanted) = (data.entries(), attr.cqe);
        if entries < wanted {
            return Err(fixed
                .log
                .refuse(fmt!("a CQ of {wanted} entries has only {entries}")));
        }
        // SAFETY: This field is the driver's to set, and nobody else has the queue yet.
        unsafe { (*cq).cqe = entries.try_into()? };
        Ok(Ok(header))
    };
    let data = construct(provider, request);
    // SAFETY: The core allocated `size_ib_cq` bytes, and keeps them until `destroy`.
    unsafe { Object::<T>::init(cq, data, header) }?;
    // SAFETY: The queue is complete, and `destroy` closes the gate.
    unsafe { gate.open(cq) };
    Ok(())
}

/// # Safety
///
/// The arguments must be those of `create_cq` on a device of `T`.
unsafe extern "C" fn create_for_user<T: Provider<Cq: Operations<T>>>(
    cq: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    const OWN_BUFFER: [u32; 5] = [
        bindings::UVERBS_ATTR_CREATE_CQ_BUFFER_VA,
        bindings::UVERBS_ATTR_CREATE_CQ_BUFFER_LENGTH,
        bindings::UVERBS_ATTR_CREATE_CQ_BUFFER_FD,
        bindings::UVERBS_ATTR_CREATE_CQ_BUFFER_OFFSET,
        bindings::UVERBS_ATTR_CREATE_CQ_BUF_UMEM,
    ];
    // A kernel consumer has no bundle.
    if bundle.is_null() {
        return EOPNOTSUPP.to_errno();
    }
    status(|| {
        // SAFETY: The bundle is that of a process's command.
        let udata = unsafe { bindings::uverbs_driver_udata(bundle) };
        // SAFETY: The core has set the device, and `udata` is the command's.
        let caller = unsafe { Caller::from_raw((*cq).device, udata) }?;
        caller.refuse_own_buffers(&OWN_BUFFER)?;
        let construct = |provider, request| T::Cq::create(provider, caller, request);
        // SAFETY: The arguments are this callback's, for a process.
        unsafe { create::<T, _>(cq, &*attr, None, construct) }
    })
}

/// # Safety
///
/// The arguments must be those of `req_notify_cq` on a device of `T`, for a process's queue.
pub(super) unsafe extern "C" fn arm_for_user<T: Provider<Cq: Operations<T>>>(
    cq: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: The queue lives for the call.
    let data = unsafe { &Object::<T>::from_raw(cq).data };
    data.arm_for_user(Sleepable::claim(), Notify::from_raw(flags));
    0
}

/// Stops events before `ib_free_cq` cancels the work that the completion handler queues.
///
/// # Safety
///
/// `cq` must be a live queue on one of our devices.
unsafe extern "C" fn silence(cq: *mut bindings::ib_cq) -> c_int {
    // SAFETY: The queue is live.
    unsafe { header(cq) }.gate.close();
    0
}

/// # Safety
///
/// Only the core may call this, as `destroy_cq` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider<Cq: Operations<T>>>(
    cq: *mut bindings::ib_cq,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: `create` succeeded.
        let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(cq) };
        // SAFETY: The arguments are this callback's.
        unsafe { before_destroy((*cq).device, udata, |it| data.prepare_destroy(it)) }?;
        header.gate.close();
        // SAFETY: This is the core's last call on the queue. It has no queue pairs left, and no
        // event uses it any more.
        unsafe { Object::<T>::destroy(cq) };
        Ok(())
    })
}
