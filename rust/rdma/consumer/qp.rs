// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's queue pair.

use super::{
    cq::{
        Cq,
        Membership, //
    },
    device::{
        Device,
        Patience, //
    },
    drain::drain,
    ledger::{
        Ledger,
        Mode,
        Posting,
        Side, //
    },
    members::{
        Identity,
        Member,
        Stage, //
    },
    payload::{
        Lender,
        Loans,
        Payloads,
        Taker, //
    },
    pool::Srq,
    regions::KeyChange, //
};
use crate::{
    bindings,
    common::request::Cookie,
    support::{
        sync::Sleepable,
        task::Trigger, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    time::Instant, //
};

/// What a new queue pair is made of.
pub(crate) struct QpParts<'a> {
    pub(crate) number: u32,
    /// What the driver's completions call it.
    pub(crate) handle: u32,
    pub(crate) datagram: bool,
    pub(crate) granted: &'a bindings::ib_qp_cap,
    pub(crate) send_cq: &'a Cq,
    pub(crate) recv_cq: &'a Cq,
    pub(crate) srq: Option<&'a Srq>,
    /// New ones, on a software device.
    pub(crate) payloads: Option<Payloads>,
}

/// A kernel consumer's queue pair. Dropping it purges its completions, and may sleep.
///
/// # Invariants
///
/// This is dropped with `qp`.
pub(crate) struct Qp {
    qp: *mut bindings::ib_qp,
    lender: Option<Lender>,
    _taker: Option<Taker>,
    /// By [`Side`]. With a shared receive queue there is only the first.
    ledgers: [Option<Arc<Ledger>>; 2],
    /// The second is there if receives complete to a queue of their own.
    memberships: [Option<Membership>; 2],
    /// The state that the consumer last asked for, whatever the driver made of that.
    wanted: Atomic<bindings::ib_qp_state>,
    /// Whether the consumer has drained the send queue since the last reset.
    sends_drained: Atomic<bool>,
    flusher: Arc<Trigger>,
    patience: Patience,
}

impl Qp {
    /// # Safety
    ///
    /// `qp` must be in its create callback on `device`, and have the queues in `parts`. The result
    /// must be dropped with it, after a call of [`Self::retire`] if it was ever modified.
    pub(crate) unsafe fn new(
        device: &Device,
        qp: *mut bindings::ib_qp,
        parts: QpParts<'_>,
    ) -> Result<Self> {
        let loans = parts.payloads.map(|it| it.0);
        let lender = loans.clone().map(Lender);
        let identity = Identity {
            qp,
            number: parts.number,
            // SAFETY: The core has set this, and nobody else has the queue pair yet.
            port: unsafe { (*qp).port },
            datagram: parts.datagram,
            loans: loans.clone(),
            log: device.log.clone(),
        };
        let join = |cq, ledgers, pool| {
            let member = Member::new(identity.clone(), ledgers, pool);
            // SAFETY: The core counts the queue pair as a user of the queue.
            unsafe { Membership::new(cq, parts.handle, member) }.map(Some)
        };
        let ledger = |side: Side, depth, max_sge| {
            let ledger = Ledger::new(side.first_cookie(), depth, loans.clone())?;
            loans
                .iter()
                .try_for_each(|it| it.open(side, depth, max_sge))?;
            Ok::<_, Error>(ledger)
        };

        let (granted, pool) = (parts.granted, parts.srq.map(|it| it.pool.clone()));
        let (send, sends) = ledger(Side::Send, granted.max_send_wr, granted.max_send_sge)?;
        let own = pool
            .is_none()
            .then(|| ledger(Side::Receive, granted.max_recv_wr, granted.max_recv_sge));
        let (receive, receives) = own.transpose()?.unzip();
        let memberships = if core::ptr::eq(parts.send_cq, parts.recv_cq) {
            [join(parts.send_cq, [Some(sends), receives], pool)?, None]
        } else {
            [
                join(parts.send_cq, [Some(sends), None], None)?,
                join(parts.recv_cq, [None, receives], pool)?,
            ]
        };
        // INVARIANT: The caller drops this in time.
        Ok(Self {
            qp,
            ledgers: [Some(send), receive],
            memberships,
            lender,
            _taker: parts.srq.and_then(Srq::taker),
            wanted: Atomic::new(bindings::IB_QPS_RESET),
            sends_drained: Atomic::new(false),
            flusher: device.flusher.clone(),
            patience: device.queues.patience,
        })
    }

    #[inline]
    fn loans(&self) -> Option<&Loans> {
        self.lender.as_ref().map(|it| &*it.0)
    }

    fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.memberships.iter().flatten()
    }

    /// Has `post` record a list of requests for one `side`, and then `ring` tell the device, if the
    /// driver took any. Gives [`None`] if that side is a shared receive queue.
    #[inline]
    pub(crate) fn post<R>(
        &self,
        side: Side,
        post: impl FnOnce(&mut Posting<'_>) -> R,
        ring: impl FnOnce(),
    ) -> Option<R> {
        let mut posting = self.ledgers[side as usize].as_ref()?.post();
        let result = post(&mut posting);
        let (written, withheld) = (posting.written, posting.withheld);
        drop(posting);
        if written {
            ring();
        }
        if withheld {
            self.flush();
        }
        Some(result)
    }

    /// Notes what the request of `cookie`, which is being recorded, does to a key.
    ///
    /// Only a software device needs `change`. As that is called out of line, the request stays in
    /// memory, which is cheaper than a register for each operand of every operation.
    ///
    /// # Safety
    ///
    /// `change` must return what that request asks for.
    #[inline]
    pub(crate) unsafe fn announce(&self, cookie: Cookie, change: &dyn Fn() -> Option<KeyChange>) {
        if let Some(loans) = self.loans() {
            // SAFETY: The caller meets the same requirement.
            unsafe { loans.announce(cookie, change) };
        }
    }

    /// Completes all requests as flushed, without the driver, until the queue pair is reset.
    #[cold]
    fn flush(&self) {
        self.memberships().for_each(Membership::flush);
        self.flusher.schedule();
    }

    /// Returns whether the consumer expects to hear that its connection is established. It passes
    /// that event to its connection, which it destroys after the drain.
    pub(crate) fn is_connecting(&self) -> bool {
        matches!(
            self.wanted.load(Relaxed),
            bindings::IB_QPS_RTR | bindings::IB_QPS_RTS
        )
    }

    /// Has `modify` ask the driver for a change, to `state` if that is part of it.
    ///
    /// One that `is_drain` succeeds whatever the driver says, as the consumer frees its requests
    /// either way.
    ///
    /// # Safety
    ///
    /// The consumer must have asked for the change, which shows that the creation did not fail.
    pub(crate) unsafe fn modify(
        &self,
        state: Option<bindings::ib_qp_state>,
        is_drain: bool,
        modify: impl FnOnce() -> Result,
    ) -> Result {
        let Some(state) = state else {
            return modify();
        };
        // No device completes a request any sooner, so until then consumers free theirs undrained.
        if !matches!(state, bindings::IB_QPS_RESET | bindings::IB_QPS_INIT) {
            for membership in self.memberships() {
                // SAFETY: The queue pair is fully created, and `retire` comes before its end.
                unsafe { membership.enter(Stage::Live) };
            }
            if self.memberships().any(Membership::is_flushing) {
                self.flush();
            }
        }
        self.wanted.store(state, Relaxed);
        let result = modify();
        // Any sooner, and a request that is under way would fail for its key.
        if matches!(state, bindings::IB_QPS_ERR | bindings::IB_QPS_RESET) {
            self.loans().into_iter().for_each(Loans::fail);
        }
        match result {
            Ok(()) => self.follow(state),
            Err(_) if is_drain => {
                self.flush();
                // A drain with a shared receive queue waits for this in place of a completion.
                // SAFETY: The queue pair is valid, and the core has initialised the completion.
                unsafe { bindings::complete(&raw mut (*self.qp).srq_completion) };
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Follows the queue pair into `state`, which its driver has accepted.
    fn follow(&self, state: bindings::ib_qp_state) {
        let enter = |ledgers: &[Option<Arc<Ledger>>], mode| {
            ledgers.iter().flatten().for_each(|it| it.enter(mode))
        };
        match state {
            bindings::IB_QPS_RESET => {
                self.sends_drained.store(false, Relaxed);
                self.memberships().for_each(Membership::purge);
                self.loans().into_iter().for_each(Loans::recover);
            }
            bindings::IB_QPS_INIT | bindings::IB_QPS_RTR => {
                enter(&self.ledgers[Side::Receive as usize..], Mode::Open)
            }
            bindings::IB_QPS_ERR => {
                enter(&self.ledgers, Mode::Failing);
                if let (Some(drain), Some(period)) = (self.patience.drain, self.patience.period()) {
                    self.memberships()
                        .for_each(|it| it.flush_at(Instant::now() + drain));
                    self.flusher.schedule_after(period);
                }
            }
            _ => enter(&self.ledgers, Mode::Open),
        }
    }

    /// Fails the queue pair, and returns once the handlers of all requests on its `side` have run.
    ///
    /// # Safety
    ///
    /// The consumer must have asked for that drain.
    pub(crate) unsafe fn drain(&self, sleepable: Sleepable, side: Side) {
        let wait_for = |side: Side| {
            let ledger = self.ledgers[side as usize].as_ref();
            if ledger.is_some_and(|it| it.has_places()) {
                // SAFETY: The queue pair is live, and the consumer has asked to drain this side,
                // now or earlier.
                unsafe { drain(sleepable, self.qp, side, || self.flush()) };
            }
        };
        wait_for(side);
        match side {
            Side::Send => self.sends_drained.store(true, Relaxed),
            // The handler of a receive may have posted a send, such as NVMe's invalidation.
            Side::Receive if self.sends_drained.load(Relaxed) => wait_for(Side::Send),
            Side::Receive => {}
        }
    }

    /// Stops completions from naming the queue pair, which is about to be destroyed.
    pub(crate) fn retire(&self) {
        for membership in self.memberships() {
            // SAFETY: This is not the live stage.
            unsafe { membership.enter(Stage::Dying) };
        }
    }
}
