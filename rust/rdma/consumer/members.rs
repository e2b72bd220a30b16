// SPDX-License-Identifier: GPL-2.0

//! The kernel queue pairs that complete to a queue.

use super::flusher::DRAIN_TIME;
use crate::cq::{
    header,
    Header, //
};
use crate::{
    bindings,
    device,
    ledger::{
        Entry,
        Redeemer,
        SharedPool,
        Side, //
    },
    wr::Cookie, //
};
use core::{
    cell::Cell,
    ptr, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::atomic::Release,
    time::{
        Instant,
        Monotonic, //
    }, //
};

/// A live member that is not for datagrams, and its handle.
#[derive(Clone, Copy)]
struct Recent(u64, *const Member);

impl Default for Recent {
    /// No queue pair has this handle.
    fn default() -> Self {
        Self(u64::MAX, ptr::null())
    }
}

/// # Invariants
///
/// `recent` is the default, or names one of `qps` as it now is.
#[derive(Default)]
pub(crate) struct Members {
    /// By their driver's handle.
    qps: RBTree<u32, Member>,
    /// The one that was last looked up, as the next completion is probably its too.
    recent: Cell<Recent>,
    /// Whether a member can have requests that are ours to flush.
    pub(crate) flush_due: Cell<bool>,
}

// SAFETY: `recent` points into `qps`, which is `Send`.
unsafe impl Send for Members {}

impl Members {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&u32, &Member)> {
        self.qps.iter()
    }

    fn change(&mut self) -> &mut RBTree<u32, Member> {
        // INVARIANT: Any member may now change.
        self.recent.take();
        &mut self.qps
    }

    pub(crate) fn find(&self, handle: u32) -> Option<&Member> {
        let member = self.qps.get(&handle)?;
        if member.stage == Stage::Live && !member.datagram {
            // INVARIANT: Only `change` can move the member, or alter its stage.
            self.recent.set(Recent(handle.into(), member));
        }
        Some(member)
    }

    /// Returns the connected, live member `handle`, if that was the last to be found.
    #[inline(always)]
    pub(crate) fn recent(&self, handle: u32) -> Option<&Member> {
        let Recent(recent, member) = self.recent.get();
        // SAFETY: The default has no such handle, so this is one of ours, by the type invariant.
        (recent == u64::from(handle)).then(|| unsafe { &*member })
    }

    /// Takes over the completion of all requests of `member`, which is one of these.
    pub(crate) fn flush(&self, member: &Member) {
        member.ledgers().for_each(Redeemer::start_flushing);
        member.flushing.set(true);
        self.flush_due
            .set(self.flush_due.get() || member.has_requests());
    }

    /// Redeems `cookie` for `member`, which is one of these. [`None`] is a completion to be
    /// dropped.
    ///
    /// The errors are those of [`Completions::push`](crate::wc::Completions::push).
    pub(crate) fn redeem(
        &self,
        member: &Member,
        cookie: Cookie,
        succeeded: bool,
    ) -> Result<Option<Entry>> {
        match member.redeem(cookie, succeeded) {
            Ok(entry) => Ok(Some(entry)),
            Err(_) if member.stage == Stage::Dying || member.flushing.get() => Ok(None),
            Err(error) => {
                if error == EPROTO {
                    self.flush(member);
                }
                Err(error)
            }
        }
    }
}

/// Where a queue pair is in its life.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// Its creation may still fail.
    New,
    /// Completions may name it.
    Live,
    /// It is being destroyed, and its handle can be given out again.
    Dying,
}

/// What a completion queue knows of a queue pair.
pub(crate) struct Member {
    pub(crate) stage: Stage,
    /// It is valid in [`Stage::Live`]. It also tells the member from a later one with its handle.
    pub(crate) qp: *mut bindings::ib_qp,
    pub(crate) port: u32,
    pub(crate) datagram: bool,
    /// By [`Side`], those of its own queues whose requests complete here.
    ledgers: [Option<Redeemer>; 2],
    /// Its shared receive queue, if receives complete here.
    pool: Option<SharedPool>,
    /// Whether its requests are completed from the ledgers.
    pub(crate) flushing: Cell<bool>,
    /// When that starts, if it has failed.
    pub(super) deadline: Cell<Option<Instant<Monotonic>>>,
    /// Whether it had requests left at its deadline, and nothing has been said about that.
    pub(super) overdue: Cell<bool>,
}

// SAFETY: Any thread may read the fixed fields of a queue pair, and the other fields are `Send`.
unsafe impl Send for Member {}

impl Member {
    pub(crate) fn new(
        qp: *mut bindings::ib_qp,
        port: u32,
        datagram: bool,
        ledgers: [Option<Redeemer>; 2],
        pool: Option<SharedPool>,
    ) -> Self {
        Self {
            stage: Stage::New,
            qp,
            port,
            datagram,
            ledgers,
            pool,
            flushing: Cell::new(false),
            deadline: Cell::new(None),
            overdue: Cell::new(false),
        }
    }

    #[inline(always)]
    pub(crate) fn ledger(&self, side: Side) -> Option<&Redeemer> {
        self.ledgers[side as usize].as_ref()
    }

    pub(crate) fn ledgers(&self) -> impl Iterator<Item = &Redeemer> {
        self.ledgers.iter().flatten()
    }

    pub(super) fn has_requests(&self) -> bool {
        self.ledgers().any(|ledger| !ledger.is_empty())
    }

    /// Redeems `cookie` where it was issued.
    fn redeem(&self, cookie: Cookie, succeeded: bool) -> Result<Entry> {
        match (self.ledger(Side::of(cookie)), &self.pool) {
            (Some(ledger), _) => ledger.redeem(cookie, succeeded),
            (None, Some(pool)) => pool.lock().redeem(cookie),
            (None, None) => Err(EINVAL),
        }
    }

    /// Says that the device has kept a consumer waiting, if the member is overdue.
    pub(crate) fn report_overdue(&self) {
        if self.overdue.take() && self.stage == Stage::Live {
            // SAFETY: A live queue pair is valid and has a registered device, with a bound parent.
            let (number, fixed, parent) = unsafe {
                let bindings::ib_qp { qp_num, device, .. } = *self.qp;
                (
                    qp_num,
                    device::fixed(device),
                    kernel::device::Device::<kernel::device::Normal>::from_raw(
                        (*device).dma_device,
                    ),
                )
            };
            if fixed.warnings.allow() {
                dev_warn!(parent, "the device did not flush QP {number} in time\n");
            }
        }
    }

    /// Forgets the member's requests, and removes its entries from `cq`.
    ///
    /// # Safety
    ///
    /// `cq` must be the member's queue, and be locked.
    unsafe fn purge(&self, cq: *mut bindings::ib_cq, handle: u32) {
        self.ledgers().for_each(Redeemer::reset);
        self.flushing.set(false);
        self.deadline.set(None);
        self.overdue.set(false);
        // Only the cookies of a shared receive queue are still good.
        let mut release = |cookie| {
            let _ = self.redeem(cookie, false);
        };
        // SAFETY: A queue outlives its members, and its calls were made for its driver.
        unsafe {
            if let Some(calls) = header(cq).kernel {
                (calls.purge)(cq, handle, &mut release);
            }
        }
    }
}

/// A queue pair's place among the members of a queue. Dropping it purges its completions.
///
/// # Invariants
///
/// `cq` is a kernel consumer's queue on one of our devices, and outlives this.
pub(crate) struct Membership {
    cq: *mut bindings::ib_cq,
    handle: u32,
    qp: *mut bindings::ib_qp,
}

impl Membership {
    /// Adds `member`. It may take the handle of one that is being destroyed, but of no other.
    ///
    /// # Safety
    ///
    /// `cq` must be a queue on one of our devices, and outlive the result.
    pub(crate) unsafe fn new(
        cq: *mut bindings::ib_cq,
        handle: u32,
        member: Member,
    ) -> Result<Self> {
        // SAFETY: The queue is live.
        let header = unsafe { header(cq) };
        header.kernel.ok_or(EINVAL)?;
        let qp = member.qp;
        let node = RBTreeNode::new(handle, member, GFP_KERNEL)?;

        let mut members = header.members.lock();
        match members.qps.get(&handle) {
            // SAFETY: `other` is a member of the queue, which is locked.
            Some(other) if other.stage == Stage::Dying => unsafe { other.purge(cq, handle) },
            Some(_) => return Err(EEXIST),
            None => {}
        }
        let _replaced = members.change().insert(node);
        // Freeing a ledger may sleep.
        drop(members);
        header.used.store(true, Release);
        // INVARIANT: The queue is a kernel consumer's, as checked above.
        Ok(Self { cq, handle, qp })
    }

    fn header(&self) -> &Header {
        // SAFETY: The queue outlives `self`, by the type invariant.
        unsafe { header(self.cq) }
    }

    /// Returns our member, unless it has been replaced.
    fn find<'a>(&self, members: &'a Members) -> Option<&'a Member> {
        members
            .qps
            .get(&self.handle)
            .filter(|member| member.qp == self.qp)
    }

    /// # Safety
    ///
    /// A live queue pair must be fully created, and must leave that stage before it is destroyed.
    pub(crate) unsafe fn enter(&self, stage: Stage) {
        let mut members = self.header().members.lock();
        if let Some(member) = members
            .change()
            .get_mut(&self.handle)
            .filter(|it| it.qp == self.qp)
        {
            member.stage = stage;
        }
    }

    /// Has the next polls complete the queue pair's requests as flushed, until it is reset.
    pub(crate) fn flush(&self) {
        let members = self.header().members.lock();
        if let Some(member) = self.find(&members) {
            members.flush(member);
        }
    }

    /// Gives the device a while to flush the queue pair, which has failed. Then [`Self::flush`] is
    /// due.
    pub(crate) fn expect_flush(&self) {
        let members = self.header().members.lock();
        if let Some(member) = self.find(&members).filter(|it| it.deadline.get().is_none()) {
            member.deadline.set(Some(Instant::now() + DRAIN_TIME));
        }
    }

    /// Drops the queue pair's completions, and forgets its requests.
    pub(crate) fn purge(&self) {
        let members = self.header().members.lock();
        if let Some(member) = self.find(&members) {
            // SAFETY: The member is of this queue, which is locked.
            unsafe { member.purge(self.cq, self.handle) };
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.purge();
        let mut members = self.header().members.lock();
        let ours = self.find(&members).is_some();
        let _removed = ours.then(|| members.change().remove_node(&self.handle));
        // Freeing a ledger may sleep.
        drop(members);
    }
}
