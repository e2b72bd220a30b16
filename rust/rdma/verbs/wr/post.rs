// SPDX-License-Identifier: GPL-2.0

//! The callbacks that post lists of requests.

use super::{
    decode,
    Operation,
    ReceiveQueue,
    ReceiveRequest,
    SendQueue, //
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
use kernel::prelude::*;

/// The request of a list that was refused, and why. Those before it were posted.
struct Refusal<W>(*const W, Error);

/// Has `post` post each request from `first` on, and return the next.
#[inline]
fn each<W>(
    first: *const W,
    mut post: impl FnMut(*const W) -> Result<*const W>,
) -> Result<(), Refusal<W>> {
    let mut wr = first;
    while !wr.is_null() {
        wr = post(wr).map_err(|error| Refusal(wr, error))?;
    }
    Ok(())
}

/// Returns the status of a callback. [`None`] stands for a queue that takes no requests this way.
///
/// # Safety
///
/// `failed` must be the callback's place for the request that was refused.
#[inline]
unsafe fn report<W>(
    outcome: Option<Result<(), Refusal<W>>>,
    first: *const W,
    failed: *mut *const W,
) -> c_int {
    let Err(Refusal(wr, error)) = outcome.unwrap_or(Err(Refusal(first, EINVAL))) else {
        return 0;
    };
    // SAFETY: The caller vouches for the place.
    unsafe { failed.write(wr) };
    error.to_errno()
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
) -> Result<(), Refusal<bindings::ib_recv_wr>> {
    each(first, |wr| {
        // SAFETY: The consumer leaves a request alone until it completes, which `book` holds up.
        let ((entry, sges), next) = unsafe { (decode::receive(wr, max_sge)?, (*wr).next) };
        let write = |cookie| queue.write_receive(&ReceiveRequest { cookie, sges });
        // SAFETY: This is the consumer's request, and an error refuses it.
        unsafe { book.record(entry, sges, write) }?;
        Ok(next.cast_const())
    })
}

#[inline]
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

pub(crate) fn install_kernel<T: Provider>(ops: &mut bindings::ib_device_ops)
where
    T::Qp: qp::Operations<T> + SendQueue<T> + ReceiveQueue,
{
    ops.post_send = Some(post_send::<T>);
    ops.post_recv = Some(post_recv::<T>);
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
    let post = |book: &mut consumer::Posting<'_>| {
        each(first, |wr| {
            // SAFETY: The consumer leaves a request alone until it completes, which `book` holds up.
            let (send, next) = unsafe { (decode::Send::<T>::new(wr), (*wr).next) };
            let (entry, mut request) = send.decode(header)?;
            let change = key_change(&request.operation);
            let sges = request.sges;
            let write = |cookie| {
                if let Some(change) = change {
                    // SAFETY: The change is that of this request.
                    unsafe { consumer.announce(cookie, change) };
                }
                request.cookie = cookie;
                data.write_send(&request)
            };
            // SAFETY: This is the consumer's request, and an error refuses it.
            unsafe { book.record(entry, sges, write) }?;
            Ok(next.cast_const())
        })
        .inspect_err(|&Refusal(wr, _)| {
            // Many consumers take an error to mean that none of the list was posted, or give up on
            // an invalidation. Either way they free the memory.
            // SAFETY: The request is one of the list.
            if wr != first || unsafe { (*wr).opcode } == bindings::IB_WR_LOCAL_INV {
                book.abandon();
            }
        })
    };
    let outcome = consumer.post(Side::Send, post, || data.ring_send());
    // SAFETY: The place is this callback's.
    unsafe { report(outcome, first, failed) }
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
    let post = |book: &mut consumer::Posting<'_>| {
        // SAFETY: The list is this callback's, and `report` tells of a refusal.
        unsafe { post_receives(book, data, header.granted.max_recv_sge, first) }
    };
    let consumer = header.consumer.as_ref();
    let outcome = consumer.and_then(|it| it.post(Side::Receive, post, || data.ring_receive()));
    // SAFETY: The place is this callback's.
    unsafe { report(outcome, first, failed) }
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
    let outcome = consumer.map(|it| {
        // SAFETY: The list is the callback's, and `report` tells of a refusal.
        it.post(|pool| unsafe { post_receives(pool, queue, max_sge, first) })
    });
    match outcome {
        Some(Ok(())) if !first.is_null() => queue.ring_receive(),
        Some(Err(Refusal(wr, _))) if wr != first => queue.ring_receive(),
        _ => {}
    }
    // SAFETY: The place is the callback's.
    unsafe { report(outcome, first, failed) }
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
