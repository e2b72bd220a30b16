// SPDX-License-Identifier: GPL-2.0

//! The kernel queue pairs that complete to a queue.

use super::{
    ledger::{
        Entry,
        Redeemer,
        Side, //
    },
    payload::Loans,
    pool::SharedPool, //
};
use crate::{
    bindings,
    common::{
        log::Log,
        request::Cookie, //
    }, //
};
use core::{
    cell::Cell,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::Arc,
    time::{
        Instant,
        Monotonic, //
    }, //
};

/// # Invariants
///
/// `recent` is from `qps`, which has not been borrowed mutably since.
#[derive(Default)]
pub(super) struct Members {
    /// By their driver's handle.
    qps: RBTree<u32, Member>,
    /// The latest to be looked up, with its handle. Most queues have only one.
    recent: Cell<Option<(u32, NonNull<Member>)>>,
    /// Whether a member can have requests that are ours to flush.
    pub(super) flush_due: Cell<bool>,
}

// SAFETY: The pointer is to a member that this owns, and members are `Send`.
unsafe impl Send for Members where Member: Send {}

impl Members {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&u32, &Member)> {
        self.qps.iter()
    }

    pub(super) fn edit(&mut self) -> &mut RBTree<u32, Member> {
        // INVARIANT: Nothing is remembered while the tree can change.
        self.recent.set(None);
        &mut self.qps
    }

    #[inline]
    pub(super) fn get(&self, handle: u32) -> Option<&Member> {
        match self.recent.get() {
            // SAFETY: The member is in `qps` by the type invariant, and that is borrowed.
            Some((recent, member)) if recent == handle => Some(unsafe { member.as_ref() }),
            _ => self.search(handle),
        }
    }

    #[cold]
    fn search(&self, handle: u32) -> Option<&Member> {
        let member = self.qps.get(&handle)?;
        // INVARIANT: It is from `qps`.
        self.recent.set(Some((handle, member.into())));
        Some(member)
    }

    /// Takes over the completion of all requests of `member`, which is one of these.
    pub(super) fn flush(&self, member: &Member) {
        member.ledgers().for_each(Redeemer::start_flushing);
        member.flushing.set(true);
        self.flush_due
            .set(self.flush_due.get() || member.has_requests());
    }

    /// Decides on a completion for `member` that its ledger has refused with `error`.
    ///
    /// The errors are those of [`Completions::push`](super::wc::Completions::push).
    #[cold]
    pub(super) fn reject(&self, member: &Member, error: Error) -> Result {
        if member.stage == Stage::Dying || member.flushing.get() {
            return Ok(());
        }
        if error == EPROTO {
            self.flush(member);
        }
        Err(error)
    }
}

/// Where a queue pair is in its life.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Its creation may still fail, or it has yet to be ready to receive or to fail.
    New,
    /// Completions may name it.
    Live,
    /// It is being destroyed, and its handle can be given out again.
    Dying,
}

/// What does not change about a queue pair.
#[derive(Clone)]
pub(super) struct Identity {
    /// It is valid in [`Stage::Live`]. It also tells the member from a later one with its handle.
    pub(super) qp: *mut bindings::ib_qp,
    pub(super) number: u32,
    pub(super) port: u32,
    pub(super) datagram: bool,
    pub(super) loans: Option<Arc<Loans>>,
    pub(super) log: Arc<Log>,
}

// SAFETY: The pointer is only compared, and handed to the consumer.
unsafe impl Send for Identity {}

/// What a completion queue knows of a queue pair.
pub(super) struct Member {
    pub(super) stage: Stage,
    pub(super) identity: Identity,
    /// By [`Side`], those of its own queues whose requests complete here.
    ledgers: [Option<Redeemer>; 2],
    /// Its shared receive queue, if receives complete here.
    pool: Option<SharedPool>,
    /// Whether its requests are completed from the ledgers.
    pub(super) flushing: Cell<bool>,
    /// When that starts, if it has failed.
    pub(super) deadline: Cell<Option<Instant<Monotonic>>>,
    /// Whether it had requests left at its deadline, and nothing has been said about that.
    pub(super) overdue: Cell<bool>,
}

impl Member {
    pub(super) fn new(
        identity: Identity,
        ledgers: [Option<Redeemer>; 2],
        pool: Option<SharedPool>,
    ) -> Self {
        Self {
            stage: Stage::New,
            identity,
            ledgers,
            pool,
            flushing: Cell::new(false),
            deadline: Cell::new(None),
            overdue: Cell::new(false),
        }
    }

    #[inline]
    pub(super) fn ledger(&self, side: Side) -> Option<&Redeemer> {
        self.ledgers[side as usize].as_ref()
    }

    pub(super) fn ledgers(&self) -> impl Iterator<Item = &Redeemer> {
        self.ledgers.iter().flatten()
    }

    pub(super) fn has_requests(&self) -> bool {
        self.ledgers().any(|ledger| !ledger.is_empty())
    }

    /// Redeems `cookie` where it was issued.
    #[inline]
    pub(super) fn redeem(&self, cookie: Cookie, succeeded: bool) -> Result<Entry> {
        Ok(match self.ledger(Side::of(cookie)) {
            Some(ledger) => ledger.redeem(cookie, succeeded)?,
            None => self.redeem_shared(cookie)?,
        })
    }

    pub(super) fn redeem_shared(&self, cookie: Cookie) -> Result<Entry> {
        self.pool.as_ref().ok_or(EINVAL)?.lock().redeem(cookie)
    }

    /// Says that the device has kept a consumer waiting, if the member is overdue.
    pub(super) fn report_overdue(&self) {
        let Identity { number, log, .. } = &self.identity;
        if self.overdue.take() && self.stage == Stage::Live {
            log.warn(fmt!("the device did not flush QP {number} in time"));
        }
    }

    /// Forgets the requests of the member's own queues.
    pub(super) fn reset(&self) {
        self.ledgers().for_each(Redeemer::reset);
        self.flushing.set(false);
        self.deadline.set(None);
        self.overdue.set(false);
    }
}
