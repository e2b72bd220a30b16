// SPDX-License-Identifier: GPL-2.0

//! The callbacks that post lists of requests.

use super::{
    decode,
    Cookie,
    Extra,
    Operation,
    ReceiveQueue,
    ReceiveRequest,
    SendFlags,
    SendQueue,
    SendRequest, //
};
use crate::{
    bindings,
    common::object::status,
    consumer::{
        self,
        Grant,
        KeyChange,
        Record,
        Side, //
    },
    device::Provider,
    support::sync::Sleepable,
    verbs::qp, //
};
use core::mem::MaybeUninit;
use kernel::prelude::*;

/// A callback's place for the request of its list that was refused. Those before it were posted.
type Failed<W> = MaybeUninit<*const W>;

/// Has `post` post each request from `first` on, and return the next.
#[inline]
fn each<W>(
    first: *const W,
    failed: &mut Failed<W>,
    mut post: impl FnMut(*const W) -> Result<*const W>,
) -> Result {
    let mut wr = first;
    while !wr.is_null() {
        wr = post(wr).inspect_err(|_| _ = failed.write(wr))?;
    }
    Ok(())
}

/// Refuses a whole list, for a queue that takes no requests this way.
fn refuse<W>(first: *const W, failed: &mut Failed<W>) -> Result {
    failed.write(first);
    Err(EINVAL)
}

/// Records the list at `first` in `book`, and writes it to `queue`.
///
/// # Safety
///
/// The list must be a consumer's for that queue, which must be told of a refusal.
#[inline]
unsafe fn post_receives(
    book: &mut impl Record,
    queue: &impl ReceiveQueue,
    max_sge: u32,
    first: *const bindings::ib_recv_wr,
    failed: &mut Failed<bindings::ib_recv_wr>,
) -> Result {
    each(first, failed, |wr| {
        // SAFETY: The consumer leaves a request alone until it completes, which `book` holds up.
        let (entry, sges) = unsafe { decode::receive(wr, max_sge) }.ok_or(EINVAL)?;
        let write = |cookie| queue.write_receive(&ReceiveRequest { cookie, sges });
        // SAFETY: This is the consumer's request, and an error refuses it.
        unsafe { book.record(entry, sges, write) }?;
        // SAFETY: The request cannot complete while `book` is held.
        Ok(unsafe { (*wr).next }.cast_const())
    })
}

fn key_change<T: Provider>(operation: &Operation<'_, T>) -> Option<KeyChange> {
    match operation {
        Operation::Register(it) => Some(KeyChange::Register(Grant {
            key: it.key,
            iova: it.iova,
            access: it.access,
        })),
        Operation::Invalidate(key) => Some(KeyChange::Invalidate(*key)),
        _ => None,
    }
}

/// Records `wr` in `book`, and writes it to `queue`.
///
/// # Safety
///
/// The request must be a consumer's for that queue pair, which must be told of a refusal.
#[inline]
unsafe fn post_one_send<T: Provider>(
    book: &mut consumer::Posting<'_>,
    header: &qp::Header,
    consumer: &consumer::Qp,
    queue: &impl SendQueue<T>,
    wr: *const bindings::ib_send_wr,
) -> Result {
    let mut request = SendRequest {
        cookie: Cookie::default(),
        operation: Operation::Send(Extra::None),
        flags: SendFlags::default(),
        sges: &[],
        inline: None,
    };
    // SAFETY: The consumer leaves a request alone until it completes, which `book` holds up.
    let send = unsafe { decode::Send::<T>::new(wr) };
    let entry = send.decode(header, &mut request).ok_or(EINVAL)?;
    let sges = request.sges;
    let write = |cookie| {
        // SAFETY: The change is that of this request.
        unsafe { consumer.announce(cookie, &|| key_change(&request.operation)) };
        request.cookie = cookie;
        queue.write_send(&request)
    };
    // SAFETY: This is the consumer's request, and an error refuses it.
    unsafe { book.record(entry, sges, write) }
}

pub(crate) fn install_kernel<T: Provider>(ops: &mut bindings::ib_device_ops)
where
    T::Qp: qp::Operations<T> + SendQueue<T> + ReceiveQueue,
{
    ops.post_send = Some(post_send::<T>);
    ops.post_recv = Some(post_recv::<T>);
    ops.drain_sq = Some(drain::<T, true>);
    ops.drain_rq = Some(drain::<T, false>);
}

/// # Safety
///
/// Only the core may call this, on a device of `T`: as `drain_sq` if `SENDS`, or else as `drain_rq`.
unsafe extern "C" fn drain<T: Provider, const SENDS: bool>(qp: *mut bindings::ib_qp) {
    // SAFETY: The queue pair lives for the call.
    let header = unsafe { &qp::Object::<T>::from_raw(qp).header };
    if let Some(consumer) = &header.consumer {
        let side = if SENDS { Side::Send } else { Side::Receive };
        // SAFETY: The consumer has called for this drain.
        unsafe { consumer.drain(Sleepable::claim(), side) };
    }
}

/// # Safety
///
/// Only the core may call this, as `post_send` of a device of `T`.
unsafe extern "C" fn post_send<T: Provider<Qp: qp::Operations<T> + SendQueue<T>>>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    failed: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The queue pair lives for the call.
    let qp::Object::<T> { header, data, .. } = unsafe { qp::Object::<T>::from_raw(qp) };
    let Some(consumer) = &header.consumer else {
        // SAFETY: The arguments are this callback's, for a process's queue pair.
        return unsafe { ring_for_user::<T>(qp, first, failed) };
    };
    // SAFETY: The place is ours to fill during the call.
    let failed = unsafe { &mut *failed.cast() };
    let post = |book: &mut consumer::Posting<'_>| {
        each(first, failed, |wr| {
            // SAFETY: The list is this callback's, and `each` tells of a refusal.
            if let Err(error) = unsafe { post_one_send::<T>(book, header, consumer, data, wr) } {
                // Many consumers take an error to mean that none of the list was posted, or give
                // up on an invalidation. Either way they free the memory.
                // SAFETY: The request is one of the list.
                if wr != first || unsafe { (*wr).opcode } == bindings::IB_WR_LOCAL_INV {
                    book.abandon();
                }
                return Err(error);
            }
            // SAFETY: The request cannot complete while `book` is held.
            Ok(unsafe { (*wr).next }.cast_const())
        })
    };
    let outcome = consumer.post(Side::Send, post, || data.ring_send());
    status(|| outcome.unwrap_or_else(|| refuse(first, failed)))
}

/// # Safety
///
/// Only the core may call this, as `post_recv` of a device of `T`.
unsafe extern "C" fn post_recv<T: Provider<Qp: ReceiveQueue>>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue pair lives for the call.
    let qp::Object::<T> { header, data, .. } = unsafe { qp::Object::<T>::from_raw(qp) };
    // SAFETY: The place is ours to fill during the call.
    let failed = unsafe { &mut *failed.cast() };
    let post = |book: &mut consumer::Posting<'_>| {
        // SAFETY: The list is this callback's, and so is the place for a refusal.
        unsafe { post_receives(book, data, header.granted.max_recv_sge, first, failed) }
    };
    let consumer = header.consumer.as_ref();
    let outcome = consumer.and_then(|it| it.post(Side::Receive, post, || data.ring_receive()));
    status(|| outcome.unwrap_or_else(|| refuse(first, failed)))
}

/// Runs the body of `post_srq_recv`, for the driver's `queue`.
///
/// # Safety
///
/// `first` and `failed` must be the arguments of that callback, on the queue of `consumer`.
pub(crate) unsafe fn post_shared(
    consumer: Option<&consumer::Srq>,
    queue: &impl ReceiveQueue,
    max_sge: u32,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The place is ours to fill during the call.
    let failed = unsafe { &mut *failed.cast() };
    let Some(consumer) = consumer else {
        return status(|| refuse(first, failed));
    };
    let result = consumer.post(|pool| {
        // SAFETY: The list is the callback's, and so is the place for a refusal.
        unsafe { post_receives(pool, queue, max_sge, first, failed) }
    });
    let end = match result {
        Ok(()) => core::ptr::null(),
        // SAFETY: An error has filled the place.
        Err(_) => unsafe { failed.assume_init() },
    };
    if end != first {
        queue.ring_receive();
    }
    status(|| result)
}

/// A process keeps its requests in its own queue, and posts an empty list as its doorbell.
///
/// # Safety
///
/// The arguments must be those of `post_send` on a device of `T`, for a process's queue pair.
pub(crate) unsafe extern "C" fn ring_for_user<T: Provider<Qp: qp::Operations<T>>>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    failed: *mut *const bindings::ib_send_wr,
) -> c_int {
    use qp::Operations;

    // SAFETY: The place is the callback's.
    unsafe { failed.write(first) };
    if !first.is_null() {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The queue pair lives for the call.
    let data = unsafe { &qp::Object::<T>::from_raw(qp).data };
    status(|| data.ring_for_user(Sleepable::claim()))
}
