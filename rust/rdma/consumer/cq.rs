// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's completion queue.

use super::{
    device::{
        Device,
        Queues, //
    },
    members::{
        Member,
        Members,
        Stage, //
    },
    wc::Completions, //
};
use crate::{
    bindings,
    common::{
        gate::Gate,
        request::Cookie, //
    }, //
};
use core::mem::MaybeUninit;
use kernel::{
    prelude::*,
    rbtree::RBTreeNode,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc,
        SpinLockIrq, //
    },
    time::{
        Instant,
        Monotonic, //
    }, //
};

/// Has the driver remove a queue pair's entries from a queue, and name their cookies.
///
/// It requires a live queue of the driver that it was made for, with the queue's lock held.
pub(crate) type Purge = unsafe fn(*mut bindings::ib_cq, u32, &mut dyn FnMut(Cookie));

/// What the queue, its queue pairs and its device share.
///
/// # Invariants
///
/// `gate` is that of `cq`, and `purge` was made for its driver.
#[pin_data]
pub(super) struct Shared {
    cq: *mut bindings::ib_cq,
    purge: Purge,
    pub(super) gate: Arc<Gate<bindings::ib_cq>>,
    /// The lock also serialises the calls into the driver.
    #[pin]
    pub(super) members: SpinLockIrq<Members>,
    /// Whether a queue pair has used the queue. By then the core has finished setting it up.
    used: Atomic<bool>,
    /// Whether the queue was ever armed. The handler of a directly polled one must not run.
    armed: Atomic<bool>,
    /// Whether it has been armed since its handler last ran.
    pub(super) expecting: Atomic<bool>,
}

// SAFETY: A queue may be used from any thread, and the other fields are `Send`.
unsafe impl Send for Shared {}

// SAFETY: A queue may be used from several threads, and the other fields are `Sync`.
unsafe impl Sync for Shared {}

impl Shared {
    /// Runs the completion handler, unless the queue cannot have been waiting for that.
    ///
    /// # Safety
    ///
    /// The gate must be open and locked.
    pub(super) unsafe fn notify(&self) {
        if !self.used.load(Acquire) || !self.armed.load(Relaxed) {
            return;
        }
        self.expecting.store(false, Relaxed);
        // SAFETY: The queue lives while its gate is open, and had its handler before it was used.
        if let Some(handler) = unsafe { (*self.cq).comp_handler } {
            // SAFETY: These are the handler's arguments, and the gate's lock serialises its calls.
            unsafe { handler(self.cq, (*self.cq).cq_context) };
        }
    }

    /// Forgets the requests of `member`, and removes its entries from the queue.
    ///
    /// # Safety
    ///
    /// The queue must be live, and `member` borrowed from its lock.
    unsafe fn purge(&self, handle: u32, member: &Member) {
        member.reset();
        // Only the cookies of a shared receive queue are still good.
        let mut release = |cookie| {
            let _ = member.redeem_shared(cookie);
        };
        // SAFETY: The queue is live and locked, and the function is for its driver.
        unsafe { (self.purge)(self.cq, handle, &mut release) };
    }
}

/// A kernel consumer's completion queue. Dropping it may sleep.
pub(crate) struct Cq {
    shared: Arc<Shared>,
    queues: Arc<Queues>,
}

impl Cq {
    /// # Safety
    ///
    /// `cq` must be a queue on `device`, `gate` its gate, and `purge` made for its driver.
    pub(crate) unsafe fn new(
        device: &Device,
        cq: *mut bindings::ib_cq,
        gate: Arc<Gate<bindings::ib_cq>>,
        purge: Purge,
    ) -> Result<Self> {
        let (name, key) = lock_class!(c"rdma::Members");
        // INVARIANT: The caller vouches for the arguments.
        let shared = pin_init!(Shared {
            cq,
            purge,
            gate,
            members <- SpinLockIrq::new(Members::default(), name, key),
            used: Atomic::new(false),
            armed: Atomic::new(false),
            expecting: Atomic::new(false),
        });
        let (shared, queues) = (Arc::pin_init(shared, GFP_KERNEL)?, device.queues.clone());
        queues.add(&shared)?;
        Ok(Self { shared, queues })
    }

    /// Has `poll` take completions from the driver, and adds those that are ours to flush.
    ///
    /// Returns how many elements of `wcs` that has filled. `gids` gets their source GIDs or zeroes.
    #[inline]
    pub(crate) fn poll(
        &self,
        wcs: &mut [MaybeUninit<bindings::ib_wc>],
        gids: Option<&mut [MaybeUninit<bindings::ib_gid>]>,
        poll: impl FnOnce(&mut Completions<'_>),
    ) -> usize {
        let members = self.shared.members.lock();
        let mut completions = Completions::new(&members, wcs, gids);
        poll(&mut completions);
        completions.finish()
    }

    /// Has `arm` ask the driver for a notification. Both return whether completions are waiting.
    pub(crate) fn arm(&self, arm: impl FnOnce() -> bool) -> bool {
        self.shared.armed.store(true, Relaxed);
        self.shared.expecting.store(true, Relaxed);
        let members = self.shared.members.lock();
        arm() || members.flush_due.get()
    }

    /// Runs the completion handler, unless the queue cannot have been waiting for that.
    ///
    /// # Safety
    ///
    /// The queue's gate must be open and locked.
    pub(crate) unsafe fn notify(&self) {
        // SAFETY: The caller meets the same requirements.
        unsafe { self.shared.notify() }
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.queues.remove(&self.shared);
    }
}

/// A queue pair's place among the members of a queue. Dropping it purges its completions.
///
/// # Invariants
///
/// The queue outlives this.
pub(super) struct Membership {
    shared: Arc<Shared>,
    handle: u32,
    qp: *mut bindings::ib_qp,
}

impl Membership {
    /// Adds `member`. It may take the handle of one that is being destroyed, but of no other.
    ///
    /// # Safety
    ///
    /// The queue must be live, and outlive the result.
    pub(super) unsafe fn new(cq: &Cq, handle: u32, member: Member) -> Result<Self> {
        let (shared, qp) = (cq.shared.clone(), member.identity.qp);
        let node = RBTreeNode::new(handle, member, GFP_KERNEL)?;

        let mut members = shared.members.lock();
        match members.get(handle) {
            // SAFETY: The queue is live, and `other` is borrowed from its lock.
            Some(other) if other.stage == Stage::Dying => unsafe { shared.purge(handle, other) },
            Some(_) => return Err(EEXIST),
            None => {}
        }
        let _replaced = members.edit().insert(node);
        // Freeing a ledger may sleep.
        drop(members);
        shared.used.store(true, Release);
        // INVARIANT: The caller vouches for the queue.
        Ok(Self { shared, handle, qp })
    }

    /// Has `visit` see our member, unless it has been replaced.
    fn with_member(&self, visit: impl FnOnce(&Members, &Member)) {
        let members = self.shared.members.lock();
        if let Some(member) = members
            .get(self.handle)
            .filter(|it| it.identity.qp == self.qp)
        {
            visit(&members, member);
        }
    }

    /// # Safety
    ///
    /// A live queue pair must be fully created, and must leave that stage before it is destroyed.
    pub(super) unsafe fn enter(&self, stage: Stage) {
        let mut members = self.shared.members.lock();
        if let Some(member) = members
            .edit()
            .get_mut(&self.handle)
            .filter(|it| it.identity.qp == self.qp)
        {
            member.stage = stage;
        }
    }

    /// Has the next polls complete the queue pair's requests as flushed, until it is reset.
    pub(super) fn flush(&self) {
        self.with_member(Members::flush);
    }

    pub(super) fn is_flushing(&self) -> bool {
        let mut is_flushing = false;
        self.with_member(|_, it| is_flushing = it.flushing.get());
        is_flushing
    }

    /// Has [`Self::flush`] be due at `deadline`, unless it already is due.
    pub(super) fn flush_at(&self, deadline: Instant<Monotonic>) {
        self.with_member(|_, it| it.deadline.set(it.deadline.get().or(Some(deadline))));
    }

    /// Drops the queue pair's completions, and forgets its requests.
    pub(super) fn purge(&self) {
        // SAFETY: The queue is live by the type invariant, and the member is from its lock.
        self.with_member(|_, member| unsafe { self.shared.purge(self.handle, member) });
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.purge();
        let mut members = self.shared.members.lock();
        let ours = members
            .get(self.handle)
            .is_some_and(|it| it.identity.qp == self.qp);
        let _removed = ours.then(|| members.edit().remove_node(&self.handle));
        // Freeing a ledger may sleep.
        drop(members);
    }
}
