// SPDX-License-Identifier: GPL-2.0

//! The completion queues of kernel consumers.

use super::{
    arm_for_user,
    create,
    create_for_user,
    Notify,
    Object,
    Operations,
    Request, //
};
use crate::{
    bindings,
    common::{
        object::status,
        request::Cookie, //
    },
    consumer::wc::Completions,
    device::Provider,
    support::sync::Sleepable,
    verbs::caller::Caller, //
};
use core::slice;
use kernel::prelude::*;

/// A completion queue of a kernel consumer.
///
/// These methods are called only on such queues, one at a time for each, with interrupts off.
pub trait KernelOperations<T: Provider>: Operations<T> {
    /// Moves entries to `completions`, which has room for one at least, until that is full or the
    /// queue is empty.
    fn poll(&self, completions: &mut Completions<'_>);

    /// Asks the device for one [`completion`](crate::event::CqEvents::completion). Returns whether
    /// entries are waiting.
    fn arm(&self, notify: Notify) -> bool;

    /// Removes the entries of a queue pair that was reset or destroyed, keeping the others in
    /// order.
    ///
    /// The cookie of each goes to `removed`, so that a shared receive queue gets its room back.
    /// That can wait for posting, as [`Completions::push`] can.
    fn purge(&self, qp_handle: u32, removed: &mut dyn FnMut(Cookie));
}

/// [`poll_with_gids`] for some driver.
pub(crate) type PollWithGids =
    unsafe fn(*mut bindings::ib_cq, c_int, *mut bindings::ib_wc, *mut bindings::ib_gid) -> c_int;

pub(crate) fn install_kernel<T: Provider<Cq: KernelOperations<T>>>(
    ops: &mut bindings::ib_device_ops,
) {
    // Source GIDs bring a callback that does the work of `create_plain` too.
    if ops.create_user_cq.is_none() {
        install_create::<T>(ops, create_plain::<T>);
    }
    ops.poll_cq = Some(poll::<T>);
    ops.req_notify_cq = Some(arm::<T>);
}

type Create = unsafe extern "C" fn(
    *mut bindings::ib_cq,
    *const bindings::ib_cq_init_attr,
    *mut bindings::uverbs_attr_bundle,
) -> c_int;

/// Has `create`, which is for `T`, serve kernel consumers and no process.
pub(crate) fn install_create<T: Provider<Cq: Operations<T>>>(
    ops: &mut bindings::ib_device_ops,
    create: Create,
) {
    ops.create_user_cq = Some(create_for_user::<T>);
    ops.create_cq = Some(create);
}

/// Runs the body of a create callback for a kernel consumer, with `construct` for the driver's
/// part.
///
/// # Safety
///
/// `cq` and `attr` must be the arguments of such a callback on a device of `T`.
pub(crate) unsafe fn create_for_kernel<
    'a,
    T: Provider<Cq: KernelOperations<T>> + 'a,
    I: PinInit<T::Cq, Error>,
>(
    cq: *mut bindings::ib_cq,
    attr: &bindings::ib_cq_init_attr,
    source_gids: bool,
    construct: impl FnOnce(&'a T, Request) -> I,
) -> Result {
    let poll = source_gids.then_some::<PollWithGids>(poll_with_gids::<T>);
    // SAFETY: The caller vouches for the arguments, and both functions are for `T`.
    unsafe { create::<T, _>(cq, attr, Some((purge::<T>, poll)), construct) }
}

/// The [`Purge`](crate::consumer::Purge) of `T`.
///
/// # Safety
///
/// `cq` must be a live queue on a device of `T`, with its lock held.
unsafe fn purge<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    qp_handle: u32,
    removed: &mut dyn FnMut(Cookie),
) {
    // SAFETY: The caller vouches for the queue.
    let Object::<T> { data, .. } = unsafe { Object::<T>::from_raw(cq) };
    data.purge(qp_handle, removed)
}

/// Polls for up to `count` completions, and for their source GIDs unless `gids` is null.
///
/// # Safety
///
/// `cq` must be a live queue on a device of `T`. `wcs`, and `gids` unless it is null, must have
/// room for `count` elements that nothing else uses during the call.
unsafe fn poll_with_gids<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    count: c_int,
    wcs: *mut bindings::ib_wc,
    gids: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: The caller vouches for the queue.
    let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(cq) };
    let Some(consumer) = &header.consumer else {
        return EINVAL.to_errno();
    };
    let count = match count {
        1.. => count as usize,
        _ => return 0,
    };
    // SAFETY: The caller vouches for the room, which need not be initialised.
    let wcs = unsafe { slice::from_raw_parts_mut(wcs.cast(), count) };
    // SAFETY: As above.
    let gids = (!gids.is_null()).then(|| unsafe { slice::from_raw_parts_mut(gids.cast(), count) });
    consumer.poll(wcs, gids, |completions| data.poll(completions)) as c_int
}

/// # Safety
///
/// Only the core may call this, as `poll_cq` of a device of `T`.
unsafe extern "C" fn poll<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    count: c_int,
    wcs: *mut bindings::ib_wc,
) -> c_int {
    // SAFETY: The consumer keeps the queue alive, and gives room for `count` completions.
    unsafe { poll_with_gids::<T>(cq, count, wcs, core::ptr::null_mut()) }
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
    let Some(consumer) = &header.consumer else {
        // SAFETY: The arguments are this callback's, for a process's queue.
        return unsafe { arm_for_user::<T>(cq, flags) };
    };
    let waiting = consumer.arm(|| data.arm(Notify::from_raw(flags)));
    (waiting && flags.0 & bindings::ib_cq_notify_flags::IB_CQ_REPORT_MISSED_EVENTS.0 != 0).into()
}

/// # Safety
///
/// The arguments must be those of `create_cq` on a device of `T`, which also has `create_user_cq`.
pub(crate) unsafe extern "C" fn create_plain<T: Provider<Cq: KernelOperations<T>>>(
    cq: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    let caller = Caller::Kernel(Sleepable::claim());
    let construct = |provider, request| T::Cq::create(provider, caller, request);
    // SAFETY: The arguments are this callback's, and processes go to `create_user_cq`.
    status(|| unsafe { create_for_kernel::<T, _>(cq, &*attr, false, construct) })
}
