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
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::atomic::Release, //
};

/// Queue pairs, by their driver's handle.
pub(crate) type Members = RBTree<u32, Member>;

/// What a completion queue knows of a queue pair.
pub(crate) struct Member {
    /// The queue pair, while completions may name it.
    pub(crate) qp: Option<NonNull<bindings::ib_qp>>,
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
    #[inline]
    pub(crate) fn redeem(&self, cookie: Cookie, succeeded: bool) -> Option<Entry> {
        self.ledgers
            .iter()
            .flatten()
            .find_map(|ledger| ledger.lock().redeem(cookie, succeeded))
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
        if members.get(&handle).is_some_and(|other| other.qp.is_some()) {
            return Err(EEXIST);
        }
        let _replaced = members.insert(node);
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

    /// Runs `change` on the member under the queue's lock, unless it has been replaced.
    fn with_member(&self, change: impl FnOnce(&mut Member)) {
        let mut members = self.header().members.lock();
        if let Some(member) = members
            .get_mut(&self.handle)
            .filter(|it| it.owner == self.owner)
        {
            change(member);
        }
    }

    /// Lets completions name `qp`, or stops them.
    ///
    /// # Safety
    ///
    /// A queue pair must be fully created, and be withdrawn before it is destroyed.
    pub(crate) unsafe fn publish(&self, qp: Option<NonNull<bindings::ib_qp>>) {
        self.with_member(|member| member.qp = qp);
    }

    /// Drops the queue pair's completions, and forgets its requests.
    pub(crate) fn purge(&self) {
        self.with_member(|member| {
            for ledger in member.ledgers.iter().flatten() {
                ledger.lock().reset();
            }
            let mut release = |cookie| {
                member.redeem(cookie, false);
            };
            if let Some(calls) = self.header().kernel {
                // SAFETY: The queue is live, and the calls were made for its driver.
                unsafe { (calls.purge)(self.cq, self.handle, &mut release) };
            }
        });
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.purge();
        let mut members = self.header().members.lock();
        let ours = members
            .get(&self.handle)
            .is_some_and(|it| it.owner == self.owner);
        let _removed = ours.then(|| members.remove_node(&self.handle));
        // Freeing a ledger may sleep.
        drop(members);
    }
}
