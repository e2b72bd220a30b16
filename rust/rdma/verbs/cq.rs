// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

pub(crate) use crate::consumer::{
    flusher::{
        Flusher,
        Halt,
        WorkQueue, //
    },
    members::{
        Member,
        Members,
        Membership,
        Stage, //
    }, //
};

use crate::{
    bindings,
    device::{
        self,
        Provider, //
    },
    event::{
        CqEvents,
        Gate, //
    },
    object::{
        self,
        status,
        unlikely, //
    },
    restrack::{
        self,
        Details, //
    },
    support::sync::IrqSaveLock,
    wc::{
        Completions,
        PlainCompletions, //
    },
    wr::Cookie,
    Caller, //
};
use core::{
    mem::MaybeUninit,
    ptr,
    slice, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

/// What a new completion queue must be like.
#[non_exhaustive]
pub struct Request {
    /// The least number of entries, which is not zero.
    pub entries: u32,
    /// The completion vector, which exists.
    pub vector: u32,
    /// Reports the queue's events.
    pub events: CqEvents,
}

/// A completion queue.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a queue. The caller is a process unless kernel verbs are turned on.
    fn create(provider: &T, caller: Caller<'_, T>, request: Request) -> impl PinInit<Self, Error>;

    /// Returns the number of entries, which must be at least what was asked for.
    fn entries(&self) -> u32;

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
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

/// A completion queue of a kernel consumer.
///
/// These methods are called only on such queues, one at a time for each, with interrupts off.
pub trait KernelOperations<T: Provider>: Operations<T> {
    /// Moves entries to `completions`, until that is full or the queue is empty.
    fn poll(&self, completions: &mut Completions<'_>);

    /// Moves the first entries by a short cut, for as long as they are plain successes.
    ///
    /// Returns whether that has emptied the queue. If not, and there is room, [`Self::poll`]
    /// follows. Mark this `#[inline(always)]`.
    #[inline(always)]
    fn poll_plain(&self, _completions: &mut PlainCompletions<'_>) -> bool {
        false
    }

    /// Asks the device for one [`CqEvents::completion`]. Returns whether entries are waiting.
    fn arm(&self, notify: Notify) -> bool;

    /// Removes the entries of a queue pair that was reset or destroyed, keeping the others in
    /// order.
    ///
    /// The cookie of each goes to `removed`, so that a shared receive queue gets its room back.
    fn purge(&self, qp_handle: u32, removed: &mut dyn FnMut(Cookie));
}

type PollWithGids =
    unsafe fn(*mut bindings::ib_cq, c_int, *mut bindings::ib_wc, *mut bindings::ib_gid) -> c_int;

/// Lets code that does not know the driver reach its [`KernelOperations`].
///
/// Each function requires a live queue of the driver that the value was made for.
#[derive(Clone, Copy)]
pub(crate) struct KernelCalls {
    pub(crate) purge: unsafe fn(*mut bindings::ib_cq, u32, &mut dyn FnMut(Cookie)),
    /// There if the queue reports source GIDs. It has the requirements of [`poll_with_gids`].
    pub(crate) poll_with_gids: Option<PollWithGids>,
}

impl KernelCalls {
    pub(crate) fn new<T: Provider<Cq: KernelOperations<T>>>(
        poll_with_gids: Option<PollWithGids>,
    ) -> Self {
        Self {
            purge: |cq, qp_handle, removed| {
                // SAFETY: The caller passes a live queue of `T`.
                let object = unsafe { Object::<T>::from_raw(cq) };
                object.data.purge(qp_handle, removed);
            },
            poll_with_gids,
        }
    }
}

/// # Invariants
///
/// `kernel` is there if a kernel consumer created the queue, and was made for the queue's driver.
#[pin_data]
pub(crate) struct Header {
    gate: Arc<Gate<bindings::ib_cq>>,
    pub(crate) kernel: Option<KernelCalls>,
    /// The lock also serialises the driver's [`KernelOperations`].
    #[pin]
    pub(crate) members: IrqSaveLock<Members>,
    /// Whether a queue pair has used the queue. By then the core has finished setting it up.
    pub(crate) used: Atomic<bool>,
    /// Whether the queue was ever armed. The handler of a directly polled one must not run.
    armed: Atomic<bool>,
    /// Whether it has been armed since its handler last ran.
    pub(crate) expecting: Atomic<bool>,
}

pub(crate) type Object<T> = object::Object<bindings::ib_cq, Header, <T as Provider>::Cq>;

restrack::described!(ib_cq);

/// # Safety
///
/// `cq` must be a queue on one of our devices, which lives for `'a`.
#[inline]
pub(crate) unsafe fn header<'a>(cq: *mut bindings::ib_cq) -> &'a Header {
    // SAFETY: `create` succeeded for `cq`.
    &unsafe { object::Object::<_, Header, ()>::from_raw(cq) }.header
}

/// Runs the completion handler, unless the queue cannot have been waiting for that.
///
/// # Safety
///
/// The gate of `cq` must be open and locked.
pub(crate) unsafe fn notify(cq: *mut bindings::ib_cq) {
    // SAFETY: The queue lives while its gate is open.
    let header = unsafe { header(cq) };
    if header.kernel.is_none() || (header.used.load(Acquire) && header.armed.load(Relaxed)) {
        header.expecting.store(false, Relaxed);
        // SAFETY: The handler is in place: a process's before the queue was created, a kernel
        // consumer's before the queue was used. The gate's lock serialises the calls.
        unsafe {
            if let Some(handler) = (*cq).comp_handler {
                handler(cq, (*cq).cq_context);
            }
        }
    }
}

pub(crate) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = Object::<T>::SIZE;
    ops.create_user_cq = Some(create_for_user::<T>);
    ops.pre_destroy_cq = Some(silence);
    ops.destroy_cq = Some(destroy::<T>);
    ops.fill_res_cq_entry = Some(restrack::fill::<_, T>);
}

pub(crate) fn install_kernel<T: Provider<Cq: KernelOperations<T>>>(
    ops: &mut bindings::ib_device_ops,
) {
    // Source GIDs bring a callback that does this one's work too.
    ops.create_cq.get_or_insert(create_for_kernel::<T>);
    ops.poll_cq = Some(poll::<T>);
    ops.req_notify_cq = Some(arm::<T>);
}

/// Stands in for `create_cq` without kernel verbs. The core offers older processes no queues unless
/// that callback exists.
pub(crate) extern "C" fn refuse_kernel(
    _: *mut bindings::ib_cq,
    _: *const bindings::ib_cq_init_attr,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    EOPNOTSUPP.to_errno()
}

/// Runs the body of a create callback, with `construct` for the driver's part.
///
/// # Safety
///
/// `cq` and `attr` must be the arguments of such a callback on a device of `T`. `kernel` must be
/// there just if the caller is a kernel consumer, and be made for `T`.
pub(crate) unsafe fn create<'a, T: Provider + 'a, I: PinInit<T::Cq, Error>>(
    cq: *mut bindings::ib_cq,
    attr: &bindings::ib_cq_init_attr,
    kernel: Option<KernelCalls>,
    construct: impl FnOnce(&'a T, Request) -> I,
) -> Result {
    // SAFETY: The core has set the device, which is registered.
    let (provider, vectors) = unsafe {
        (
            device::provider::<T>((*cq).device),
            (*(*cq).device).num_comp_vectors,
        )
    };
    if attr.flags != 0 {
        return Err(EOPNOTSUPP);
    }
    if attr.cqe == 0 || attr.comp_vector >= vectors as u32 {
        return Err(EINVAL);
    }

    let gate = Gate::new()?;
    let request = Request {
        entries: attr.cqe,
        vector: attr.comp_vector,
        events: CqEvents(gate.clone()),
    };
    let header = |data: &T::Cq| {
        let entries = data.entries();
        if entries < attr.cqe {
            return Err(EINVAL);
        }
        // SAFETY: This field is the driver's to set, and nobody else has the queue yet.
        unsafe { (*cq).cqe = entries.try_into()? };
        let (gate, (name, key)) = (gate.clone(), lock_class!(c"rdma::cq::Members"));
        // INVARIANT: The caller vouches for `kernel`.
        Ok(try_pin_init!(Header {
            gate,
            kernel,
            members <- IrqSaveLock::new(Members::default(), name, key),
            used: Atomic::new(false),
            armed: Atomic::new(false),
            expecting: Atomic::new(false),
        }))
    };
    // SAFETY: The device is registered.
    let flusher = unsafe { &device::fixed((*cq).device).flusher };
    if kernel.is_some() {
        flusher.add(cq, gate.clone())?;
    }
    // SAFETY: The core allocated `size_ib_cq` bytes, and keeps them until `destroy`, which closes
    // the gate.
    unsafe {
        Object::<T>::init(cq, construct(provider, request), header)
            .inspect_err(|_| flusher.remove(cq))?;
        gate.open(cq);
    }
    Ok(())
}

/// # Safety
///
/// Only the core may call this, as `create_user_cq` of a device of `T`.
unsafe extern "C" fn create_for_user<T: Provider>(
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
    // SAFETY: The bundle is the core's, and the numbers are in the range of attributes.
    let is_given = |id| unsafe { bindings::uverbs_attr_is_valid(bundle, id) };
    // The process would poll a buffer that the device knows nothing of.
    if OWN_BUFFER.into_iter().any(is_given) {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The arguments are this callback's, and the core passes a user's command.
    status(|| unsafe {
        let caller = Caller::from_raw((*cq).device, bindings::uverbs_driver_udata(bundle))?;
        create::<T, _>(cq, &*attr, None, |provider, request| {
            T::Cq::create(provider, caller, request)
        })
    })
}

/// # Safety
///
/// The arguments must be those of `create_cq` on a device of `T`, which also has `create_user_cq`.
pub(crate) unsafe extern "C" fn create_for_kernel<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    let calls = KernelCalls::new::<T>(None);
    let caller = Caller::Kernel(crate::Sleepable::claim());
    // SAFETY: The arguments are this callback's, and processes go to `create_user_cq`.
    status(|| unsafe {
        create::<T, _>(cq, &*attr, Some(calls), |provider, request| {
            T::Cq::create(provider, caller, request)
        })
    })
}

/// Polls the locked queue `data` for up to `count` completions, and their GIDs unless `gids` is
/// null.
///
/// # Safety
///
/// `wcs`, and `gids` unless it is null, must have room for `count` elements that nothing else uses
/// during the call.
#[inline(never)]
unsafe fn poll_locked<T: Provider<Cq: KernelOperations<T>>>(
    data: &T::Cq,
    members: &Members,
    count: u32,
    wcs: *mut bindings::ib_wc,
    gids: *mut bindings::ib_gid,
) -> u32 {
    let count = count as usize;
    // SAFETY: The caller vouches for the room, which need not be initialised.
    let (wcs, gids): (_, &mut [MaybeUninit<_>]) = unsafe {
        let gids = if gids.is_null() {
            &mut []
        } else {
            slice::from_raw_parts_mut(gids.cast(), count)
        };
        (slice::from_raw_parts_mut(wcs.cast(), count), gids)
    };
    let mut completions = Completions::new(members, wcs, gids);
    data.poll(&mut completions);
    completions.finish() as u32
}

/// Polls for up to `count` completions, and their source GIDs.
///
/// # Safety
///
/// `cq` must be a kernel consumer's live queue on a device of `T`. `wcs` and `gids` must have room
/// for `count` elements that nothing else uses during the call.
pub(crate) unsafe fn poll_with_gids<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    count: c_int,
    wcs: *mut bindings::ib_wc,
    gids: *mut bindings::ib_gid,
) -> c_int {
    if count < 1 {
        return 0;
    }
    // SAFETY: The caller vouches for the queue and the room.
    unsafe {
        let Object::<T> { header, data, .. } = Object::<T>::from_raw(cq);
        poll_locked::<T>(data, &header.members.lock(), count as u32, wcs, gids) as c_int
    }
}

/// # Safety
///
/// Only the core may call this, as `poll_cq` of a device of `T`.
unsafe extern "C" fn poll<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    count: c_int,
    wcs: *mut bindings::ib_wc,
) -> c_int {
    // SAFETY: The consumer keeps the queue alive.
    let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(cq) };
    if header.kernel.is_none() {
        return unlikely(EINVAL).to_errno();
    }
    if count < 1 {
        return 0;
    }
    let (members, count) = (header.members.lock(), count as u32);
    // SAFETY: The consumer gives room for `count` completions.
    let mut plain = unsafe { PlainCompletions::new(&members, wcs, count) };
    let emptied = data.poll_plain(&mut plain);
    let (next, mut left) = plain.into_room();
    if left != 0 && (!emptied || members.flush_due.get()) {
        // SAFETY: This is the room that the short cut has left.
        let rest = unsafe { poll_locked::<T>(data, &members, left, next, ptr::null_mut()) };
        left = left.wrapping_sub(rest);
    }
    count.wrapping_sub(left) as c_int
}

/// # Safety
///
/// Only the core may call this, as `req_notify_cq` of a device of `T`.
unsafe extern "C" fn arm<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: The queue lives for the call.
    let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(cq) };
    if header.kernel.is_none() {
        return EINVAL.to_errno();
    }
    let notify = match flags & bindings::IB_CQ_SOLICITED_MASK {
        bindings::IB_CQ_SOLICITED => Notify::Solicited,
        _ => Notify::Next,
    };
    header.armed.store(true, Relaxed);
    header.expecting.store(true, Relaxed);
    let members = header.members.lock();
    let waiting = data.arm(notify) || members.flush_due.get();
    (waiting && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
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
unsafe extern "C" fn destroy<T: Provider>(
    cq: *mut bindings::ib_cq,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the queue. It has no queue
    // pairs left, and once it is silenced no event uses it.
    unsafe {
        silence(cq);
        device::fixed((*cq).device).flusher.remove(cq);
        Object::<T>::destroy(cq);
    }
    0
}
