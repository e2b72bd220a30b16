// SPDX-License-Identifier: GPL-2.0

//! Announces the completions that this crate makes in a driver's place, and watches for missing
//! ones.
//!
//! Consumers free their requests once a drain returns, even if it failed, and they wait for ever.
//! So when a driver cannot flush a queue pair, or its device has died or keeps silent, polls
//! complete the requests from the ledgers. The completion handlers run from a work item, as they
//! must not run from inside a verb.

use super::{
    cq::Shared,
    ledger::{
        Redeemer,
        Side, //
    },
    payload::{
        Loans,
        Payloads, //
    },
    regions::{
        Region,
        Regions, //
    }, //
};
use crate::{
    bindings,
    common::log::Log,
    support::task::{
        Queue,
        Trigger,
        Work, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    time::{
        Delta,
        Instant,
        Monotonic, //
    }, //
};

/// How long a driver waits for its device. [`None`] is for ever.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// For it to flush a queue pair that has failed.
    pub(crate) drain: Option<Delta>,
    /// For it to complete the sends that hold up its removal.
    pub(crate) removal: Option<Delta>,
    /// Has the driver give up on those. It requires a registered device of that driver.
    pub(crate) halt: unsafe fn(*mut bindings::ib_device),
}

impl Patience {
    /// Returns the longest time for which the work item may rest while a deadline is set: a later
    /// one cannot wake it sooner.
    pub(super) fn period(&self) -> Option<Delta> {
        sooner(self.drain, self.removal)
    }
}

fn sooner(one: Option<Delta>, other: Option<Delta>) -> Option<Delta> {
    [one, other].into_iter().flatten().min()
}

#[derive(Default)]
struct State {
    /// By address.
    queues: RBTree<usize, Arc<Shared>>,
    removal_deadline: Option<Instant<Monotonic>>,
}

/// The kernel completion queues of one device.
///
/// # Invariants
///
/// `patience` is that of their driver.
#[pin_data]
pub(super) struct Queues {
    #[pin]
    state: Mutex<State>,
    device_failed: Atomic<bool>,
    pub(super) patience: Patience,
}

impl Queues {
    pub(super) fn add(&self, queue: &Arc<Shared>) -> Result {
        // Reclaim must not wait for the lock.
        let node = RBTreeNode::new(Arc::as_ptr(queue).addr(), queue.clone(), GFP_KERNEL)?;
        self.state.lock().queues.insert(node);
        Ok(())
    }

    pub(super) fn remove(&self, queue: &Arc<Shared>) {
        self.state.lock().queues.remove(&Arc::as_ptr(queue).addr());
    }

    /// Does what is due on `queue`. Returns the time to its next deadline.
    fn serve(&self, queue: &Shared, removal_is_late: bool) -> Option<Delta> {
        let (failed, now) = (self.device_failed.load(Relaxed), Instant::now());
        let (mut next, mut sending) = (None, false);
        queue.gate.pass(|cq| {
            let members = queue.members.lock();
            for (_, member) in members.iter() {
                match member.deadline.get().map(|deadline| deadline - now) {
                    _ if failed => members.flush(member),
                    Some(left) if left <= Delta::ZERO => {
                        member.deadline.set(None);
                        member.overdue.set(member.has_requests());
                        members.flush(member);
                        // The completions may all be there, with nobody told.
                        if queue.expecting.load(Relaxed) {
                            member.report_overdue();
                        }
                    }
                    left => next = sooner(next, left),
                }
                sending |=
                    removal_is_late && member.ledger(Side::Send).is_some_and(Redeemer::is_owed);
            }
            let due = members.flush_due.get();
            drop(members);

            if due {
                // SAFETY: The gate is open and locked.
                unsafe { queue.notify() };
            } else if sending && !failed {
                // SAFETY: The queue lives while its gate is open, and so its device is registered.
                // The function is for its driver, by the type invariant.
                unsafe { (self.patience.halt)((*cq).device) };
            }
        });
        next
    }

    fn serve_all(&self, again: &Trigger) {
        let state = self.state.lock();
        let removal = state.removal_deadline.map(|it| it - Instant::now());
        let is_late = removal.is_some_and(|left| left <= Delta::ZERO);
        let drains = state
            .queues
            .values()
            .filter_map(|it| self.serve(it, is_late));
        // A consumer can post another send at any time, so a late removal is looked at again.
        let removal = if is_late {
            self.patience.period()
        } else {
            removal
        };
        if let Some(next) = sooner(drains.min(), removal) {
            again.schedule_after(self.patience.period().map_or(next, |it| it.min(next)));
        }
    }
}

/// What stands between one device and its kernel consumers. Dropping it may sleep.
pub(crate) struct Device {
    pub(super) queues: Arc<Queues>,
    pub(super) flusher: Work<'static>,
    pub(super) log: Arc<Log>,
    /// There on a software device.
    regions: Option<Arc<Regions>>,
}

impl Device {
    /// # Safety
    ///
    /// `patience` must be that of the device's driver, and the device must do no DMA if it is
    /// `software`. The result must be dropped before the driver is unbound.
    pub(crate) unsafe fn new(patience: Patience, software: bool, log: Arc<Log>) -> Result<Self> {
        let (name, key) = lock_class!(c"rdma::Queues");
        // INVARIANT: The caller vouches for `patience`.
        let queues = pin_init!(Queues {
            state <- Mutex::new(State::default(), name, key),
            device_failed: Atomic::new(false),
            patience,
        });
        let queues = Arc::pin_init(queues, GFP_KERNEL)?;
        let (class, served) = (lock_class!(c"rdma::flusher"), queues.clone());
        let serve = move |_, again: &Trigger| served.serve_all(again);
        Ok(Self {
            queues,
            // SAFETY: The handler borrows nothing, and the caller drops the item in time.
            flusher: unsafe { Work::new(Queue::reclaim()?, class, serve) }?,
            log,
            regions: software.then(Regions::new).transpose()?,
        })
    }

    /// Soon flushes every queue pair. This does not sleep, and takes no queue's lock.
    pub(crate) fn fail(&self) {
        self.queues.device_failed.store(true, Relaxed);
        self.flusher.schedule();
    }

    /// Sets the deadline for the sends that consumers wait for before they let go of the device.
    pub(crate) fn begin_removal(&self) {
        if let Some(time) = self.queues.patience.removal {
            self.queues.state.lock().removal_deadline = Some(Instant::now() + time);
            self.flusher.schedule();
        }
    }

    /// On a software device, returns the payloads for a queue that is about to be created.
    pub(crate) fn new_payloads(&self) -> Result<Option<Payloads>> {
        let loans = self.regions.as_ref().map(Loans::new).transpose()?;
        Ok(loans.map(Payloads))
    }

    /// On a software device, records a kernel consumer's new region with the keys that it was
    /// given.
    ///
    /// `max_pages` is zero for a region of DMA addresses.
    pub(crate) fn new_region(
        &self,
        [local, remote]: [u32; 2],
        max_pages: u32,
    ) -> Result<Option<Region>> {
        let Some(regions) = &self.regions else {
            return Ok(None);
        };
        let refuse = |why| {
            self.log
                .refuse(fmt!("the kernel region with key {local:#x} {why}"))
        };
        if max_pages > 0 && local != remote {
            return Err(refuse("has another remote key"));
        }
        match Region::new(regions, local, max_pages) {
            Err(EEXIST) => Err(refuse("shares its upper 24 bits with another")),
            region => region.map(Some),
        }
    }
}
