// SPDX-License-Identifier: GPL-2.0

//! The callbacks that post lists of requests.
//!
//! One request with one element, which is what most calls bring, has a path without loops.

use super::{
    decode::{
        OwnQueue,
        Queue,
        Receiving,
        Request,
        Sends, //
    },
    Cookie,
    ReceiveQueue,
    SendQueue, //
};
use crate::{
    bindings,
    device::Provider,
    ledger::{
        Entry,
        Mode,
        Posting,
        Record,
        SharedPool, //
    },
    object::Object,
    qp, //
};
use core::cell::Cell;
use kernel::prelude::*;

/// A consumer's list of requests, and the place for the one that fails.
///
/// # Invariants
///
/// These are the arguments of a running callback, for the queue that the list is used with.
struct List<W> {
    first: *const W,
    failed: *mut *const W,
}

impl<W: Request> List<W> {
    #[inline(always)]
    fn fail_at(&self, wr: *const W, error: Error) -> c_int {
        // SAFETY: The core's callers pass a place for the failed request.
        unsafe { self.failed.write(wr) };
        error.to_errno()
    }

    /// Submits requests up to the first that fails, ends `book`, and then rings if that is due.
    #[inline(always)]
    fn post<Q: Queue<Raw = W>>(
        self,
        queue: Q,
        mut book: impl Record,
        rings: impl FnOnce() -> bool,
    ) -> c_int {
        let (mut wr, mut status) = (self.first, 0);
        while !wr.is_null() {
            // SAFETY: The consumer leaves a request alone until it completes, which `book` holds
            // up.
            let (next, result) =
                unsafe { ((*wr).next(), queue.submit(wr, (*wr).count(), &mut book)) };
            if let Err(error) = result {
                status = self.fail_at(wr, error);
                break;
            }
            wr = next;
        }
        drop(book);
        if wr != self.first && rings() {
            queue.ring();
        }
        status
    }

    /// Posts to one of a queue pair's own queues.
    #[inline(always)]
    fn post_to_qp<Q: OwnQueue<Raw = W>>(self, queue: Q) -> c_int {
        // SAFETY: The consumer leaves its list alone until the first of it completes.
        match unsafe { self.first.as_ref() } {
            None => 0,
            Some(wr) if !wr.next().is_null() || wr.count() != 1 => {
                Self::post_any(queue, self.first, self.failed)
            }
            Some(wr) if queue.is_usual(wr) => self.post_one(
                queue,
                #[inline(always)]
                |wr, book| {
                    // SAFETY: The request is usual and has one element. `book` holds up its
                    // completion.
                    unsafe { queue.submit_usual(wr, book) }
                },
            ),
            Some(_) => Self::post_one_unusual(queue, self.first, self.failed),
        }
    }

    /// Posts the list of these fields, which is one request with one element.
    #[inline(never)]
    fn post_one_unusual<Q: OwnQueue<Raw = W>>(
        queue: Q,
        first: *const W,
        failed: *mut *const W,
    ) -> c_int {
        // INVARIANT: The caller passes its own fields.
        Self { first, failed }.post_one(
            queue,
            #[inline(always)]
            |wr, book| {
                // SAFETY: The request has one element, and `book` holds up its completion.
                unsafe { queue.submit(wr, 1, book) }
            },
        )
    }

    /// Has `submit` post the only request, if the queue is open.
    #[inline(always)]
    fn post_one<Q: OwnQueue<Raw = W>>(
        self,
        queue: Q,
        submit: impl FnOnce(*const W, &mut Posting<'_>) -> Result,
    ) -> c_int {
        let any = || Self::post_any(queue, self.first, self.failed);
        let Some(ledger) = queue.qp().ledger(Q::SIDE) else {
            return any();
        };
        let mut posting = ledger.post();
        if *posting.mode != Mode::Open {
            drop(posting);
            return any();
        }
        if let Err(error) = submit(self.first, &mut posting) {
            return self.fail_at(self.first, error);
        }
        drop(posting);
        queue.ring();
        0
    }

    /// Posts the list of these fields, which stay in registers this way, in any mode.
    #[inline(never)]
    fn post_any<Q: OwnQueue<Raw = W>>(queue: Q, first: *const W, failed: *mut *const W) -> c_int {
        // INVARIANT: The caller passes its own fields.
        let list = Self { first, failed };
        let Some(ledger) = queue.qp().ledger(Q::SIDE) else {
            return list.fail_at(first, EINVAL);
        };
        let (written, withheld) = (Cell::new(false), Cell::new(false));
        let book = AnyMode {
            posting: ledger.post(),
            written: &written,
            withheld: &withheld,
        };
        let status = list.post(queue, book, || written.get());
        if withheld.get() {
            queue.qp().flush();
        }
        status
    }
}

/// Treats requests as the ledger's [`Mode`] says.
struct AnyMode<'a> {
    posting: Posting<'a>,
    /// Whether the driver has taken a request.
    written: &'a Cell<bool>,
    /// Whether one is left for us to flush.
    withheld: &'a Cell<bool>,
}

impl Record for AnyMode<'_> {
    #[inline(always)]
    fn record(&mut self, entry: Entry, write: impl FnOnce(Cookie) -> Result) -> Result {
        let mode = *self.posting.mode;
        self.posting.record(
            entry,
            #[inline(always)]
            |cookie| {
                let result = match mode {
                    Mode::Open | Mode::Failing => write(cookie),
                    Mode::Closed | Mode::Flushing => Err(EINVAL),
                };
                match (result, mode) {
                    (Ok(()), _) => self.written.set(true),
                    (Err(_), Mode::Failing | Mode::Flushing) => self.withheld.set(true),
                    (Err(error), _) => return Err(error),
                }
                Ok(())
            },
        )?;
        if self.withheld.get() {
            *self.posting.mode = Mode::Flushing;
        }
        Ok(())
    }
}

/// Posts the receive requests at `first` to a shared receive queue.
///
/// # Safety
///
/// `first` and `failed` must be the arguments of the running `post_srq_recv` of that queue.
#[inline]
pub(crate) unsafe fn post_shared(
    srq: &Object<bindings::ib_srq, impl Receiving, impl ReceiveQueue>,
    pool: Option<&SharedPool>,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // INVARIANT: The caller vouches for the arguments.
    let list = List { first, failed };
    match pool {
        Some(pool) => list.post(srq, pool.lock(), || true),
        None => list.fail_at(first, EINVAL),
    }
}

pub(crate) fn install<T: Provider<Qp: SendQueue<T> + ReceiveQueue>>(
    ops: &mut bindings::ib_device_ops,
) {
    ops.post_send = Some(post_send::<T>);
    ops.post_recv = Some(post_recv::<T>);
}

/// # Safety
///
/// Only the core may call this, as `post_send` of a device of `T`.
unsafe extern "C" fn post_send<T: Provider<Qp: SendQueue<T>>>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    failed: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The queue pair lives for the call.
    let qp = unsafe { qp::Object::<T>::from_raw(qp) };
    // INVARIANT: These are this callback's arguments.
    List { first, failed }.post_to_qp(Sends::<T>(qp))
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
    let qp = unsafe { qp::Object::<T>::from_raw(qp) };
    // INVARIANT: These are this callback's arguments.
    List { first, failed }.post_to_qp(qp)
}
