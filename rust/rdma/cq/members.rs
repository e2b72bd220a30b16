// SPDX-License-Identifier: GPL-2.0

//! The kernel queue pairs that complete to a queue.

use super::{
    header,
    Header, //
};
use crate::{
    bindings,
    ledger::{
        Entry,
        SharedLedger, //
    },
    wr::Cookie, //
};
use core::{
    cell::Cell,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::atomic::Release, //
};

#[derive(Default)]
pub(crate) struct Members {
    /// By their driver's handle.
    pub(crate) qps: RBTree<u32, Member>,
    /// Whether a member can have requests that are ours to flush.
    pub(crate) flush_due: Cell<bool>,
}

impl Members {
    /// Takes over the completion of all requests of `member`, which is one of these.
    pub(crate) fn flush(&self, member: &Member) {
        for ledger in member.ledgers.iter().flatten() {
            ledger.lock().start_flushing();
        }
        self.flush_due.set(true);
    }
}

/// Where a queue pair is in its life.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// Its creation may still fail.
    New,
    /// Completions may name it.
    Live(NonNull<bindings::ib_qp>),
    /// It is being destroyed, and its handle can be given out again.
    Dying,
}

/// What a completion queue knows of a queue pair.
pub(crate) struct Member {
    pub(crate) stage: Stage,
    /// Tells this queue pair from a later one with the same handle.
    pub(crate) owner: usize,
    pub(crate) port: u32,
    pub(crate) datagram: bool,
    /// Those of its send and receive ledgers whose requests complete here.
    pub(crate) ledgers: [Option<SharedLedger>; 2],
}

// SAFETY: The pointer is only ever copied into completions.
unsafe impl Send for Member {}

impl Member {
    /// Redeems `cookie` at the ledger that issued it.
    #[inline]
    pub(crate) fn redeem(&self, cookie: Cookie, succeeded: bool) -> Result<Entry> {
        let ledgers = self.ledgers.iter().flatten();
        let mut outcomes = ledgers.map(|ledger| ledger.lock().redeem(cookie, succeeded));
        outcomes
            .find(|outcome| *outcome != Err(EINVAL))
            .unwrap_or(Err(EINVAL))
    }

    /// Forgets the member's requests, and removes its entries from `cq`.
    ///
    /// # Safety
    ///
    /// `cq` must be the member's queue, and be locked.
    unsafe fn purge(&self, cq: *mut bindings::ib_cq, handle: u32) {
        for ledger in self.ledgers.iter().flatten() {
            ledger.lock().reset();
        }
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
    owner: usize,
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
        let owner = member.owner;
        let node = RBTreeNode::new(handle, member, GFP_KERNEL)?;

        let mut members = header.members.lock();
        match members.qps.get(&handle) {
            // SAFETY: `other` is a member of the queue, which is locked.
            Some(other) if other.stage == Stage::Dying => unsafe { other.purge(cq, handle) },
            Some(_) => return Err(EEXIST),
            None => {}
        }
        let _replaced = members.qps.insert(node);
        // Freeing a ledger may sleep.
        drop(members);
        header.used.store(true, Release);
        // INVARIANT: The queue is a kernel consumer's, as checked above.
        Ok(Self { cq, handle, owner })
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
            .filter(|member| member.owner == self.owner)
    }

    /// # Safety
    ///
    /// A live queue pair must be fully created, and must leave that stage before it is destroyed.
    pub(crate) unsafe fn enter(&self, stage: Stage) {
        let mut members = self.header().members.lock();
        if let Some(member) = members
            .qps
            .get_mut(&self.handle)
            .filter(|it| it.owner == self.owner)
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
        let _removed = ours.then(|| members.qps.remove_node(&self.handle));
        // Freeing a ledger may sleep.
        drop(members);
    }
}
