// SPDX-License-Identifier: GPL-2.0

//! Announces the completions that this crate makes in a driver's place, and watches for missing
//! ones.
//!
//! Consumers free their requests once a drain returns, even if it failed, and they wait for ever.
//! So when a driver cannot flush a queue pair, or its device has died or keeps silent, polls
//! complete the requests from the ledgers. The completion handlers run from a work item, as they
//! must not run from inside a verb.

use crate::cq::{
    header,
    notify, //
};
use crate::{
    bindings,
    event::Gate,
    ledger::{
        Redeemer,
        Side, //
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
        msecs_to_jiffies,
        Delta,
        Instant,
        Monotonic, //
    },
    types::Opaque, //
};

/// How long a device has to flush a queue pair that has failed.
pub(crate) const DRAIN_TIME: Delta = Delta::from_secs(5);

/// How long consumers may wait for their sends once a removal has begun.
const REMOVAL_TIME: Delta = Delta::from_secs(10);

/// How often deadlines are looked at, while there are any.
const TICK_MS: u32 = 1000;

/// Calls [`Provider::halt`](crate::device::Provider::halt). It requires a registered device of the
/// driver that it was made for.
pub(crate) type Halt = unsafe fn(*mut bindings::ib_device);

/// The work queue of all flushers. It is there while this module's [`WorkQueue`] is.
static WORK_QUEUE: Atomic<*mut bindings::workqueue_struct> = Atomic::new(core::ptr::null_mut());

/// Owns a work queue that runs when memory is short: reclaim can wait for storage that is draining.
pub(crate) struct WorkQueue(());

impl WorkQueue {
    /// # Safety
    ///
    /// Only the module's initialisation may call this, and the module must keep the result.
    pub(crate) unsafe fn new() -> Result<Self> {
        // SAFETY: The name is a C string, and the caller can sleep.
        let queue = unsafe { bindings::alloc_reclaim_workqueue(c"rust_rdma".as_char_ptr()) };
        WORK_QUEUE.store(queue, Relaxed);
        if queue.is_null() {
            return Err(ENOMEM);
        }
        Ok(Self(()))
    }
}

impl Drop for WorkQueue {
    fn drop(&mut self) {
        // SAFETY: The queue is ours. The module is going, so every driver and its flushers have
        // gone.
        unsafe { bindings::destroy_workqueue(WORK_QUEUE.load(Relaxed).cast()) }
    }
}

#[derive(Default)]
struct State {
    /// The device's kernel queues, by address.
    queues: RBTree<usize, Arc<Gate<bindings::ib_cq>>>,
    removal_began: Option<Instant<Monotonic>>,
}

/// # Invariants
///
/// `work` is initialised, and runs [`Flusher::run`]. `halt` was made for the driver of the queues.
#[pin_data(PinnedDrop)]
#[repr(C)]
pub(crate) struct Flusher {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    #[pin]
    state: Mutex<State>,
    device_failed: Atomic<bool>,
    halt: Halt,
}

// SAFETY: A work item can be cancelled from any thread.
unsafe impl Send for Flusher {}

// SAFETY: A work item can be queued from any thread, and the other fields are `Sync`.
unsafe impl Sync for Flusher {}

impl Flusher {
    /// # Safety
    ///
    /// `halt` must be made for the driver of the device that the flusher is for.
    pub(crate) unsafe fn new(halt: Halt) -> Result<impl PinInit<Self>> {
        // Drivers that are built in carry on though this module could not start.
        if WORK_QUEUE.load(Relaxed).is_null() {
            return Err(ENODEV);
        }
        let (name, key) = lock_class!(c"rdma::Flusher");
        // INVARIANT: `init_delayed_work` initialises `work`, and the caller vouches for `halt`.
        Ok(pin_init!(Self {
            work <- Opaque::ffi_init(|work| {
                // SAFETY: `work` is valid for writes, and pinned.
                unsafe { bindings::init_delayed_work(work, Some(Self::run)) }
            }),
            state <- Mutex::new(State::default(), name, key),
            device_failed: Atomic::new(false),
            halt,
        }))
    }

    pub(crate) fn add(&self, cq: *mut bindings::ib_cq, gate: Arc<Gate<bindings::ib_cq>>) -> Result {
        // Reclaim must not wait for the lock.
        let node = RBTreeNode::new(cq.addr(), gate, GFP_KERNEL)?;
        self.state.lock().queues.insert(node);
        Ok(())
    }

    pub(crate) fn remove(&self, cq: *mut bindings::ib_cq) {
        self.state.lock().queues.remove(&cq.addr());
    }

    /// Soon notifies each queue that has something to flush. This does not sleep.
    pub(crate) fn wake(&self) {
        // SAFETY: The queue exists. The work item is initialised, and cancelled before it is freed.
        unsafe { bindings::mod_delayed_work(WORK_QUEUE.load(Relaxed), self.work.get(), 0) };
    }

    /// Keeps an eye on the deadlines, until none is left. This does not sleep.
    pub(crate) fn watch(&self) {
        // SAFETY: The queue exists. The work item is initialised, and cancelled before it is freed.
        unsafe {
            bindings::queue_delayed_work(
                WORK_QUEUE.load(Relaxed),
                self.work.get(),
                msecs_to_jiffies(TICK_MS),
            )
        };
    }

    /// Sets the deadline for the sends that consumers wait for before they let go of the device.
    pub(crate) fn watch_removal(&self) {
        self.state.lock().removal_began = Some(Instant::now());
        self.watch();
    }

    /// Soon flushes every queue pair. This does not sleep, and takes no queue's lock.
    pub(crate) fn flush_all(&self) {
        self.device_failed.store(true, Relaxed);
        self.wake();
    }

    /// Does what is due on `cq`. Returns whether it has a deadline left.
    ///
    /// # Safety
    ///
    /// `cq` must be one of the flusher's queues, with its gate open and locked.
    unsafe fn serve(&self, cq: *mut bindings::ib_cq, removal_is_late: bool) -> bool {
        // SAFETY: The queue lives while its gate is open.
        let header = unsafe { header(cq) };
        let (failed, now) = (self.device_failed.load(Relaxed), Instant::now());
        let (mut waiting, mut sending) = (false, false);

        let members = header.members.lock();
        for (_, member) in members.iter() {
            match member.deadline.get() {
                _ if failed => members.flush(member),
                Some(deadline) if now - deadline >= Delta::ZERO => {
                    member.deadline.set(None);
                    member.overdue.set(member.has_requests());
                    members.flush(member);
                    // The completions may all be there, with nobody told.
                    if header.expecting.load(Relaxed) {
                        member.report_overdue();
                    }
                }
                deadline => waiting |= deadline.is_some(),
            }
            sending |= removal_is_late && member.ledger(Side::Send).is_some_and(Redeemer::is_owed);
        }
        let due = members.flush_due.get();
        drop(members);

        if due {
            // SAFETY: The gate is open and locked.
            unsafe { notify(cq) };
        } else if sending && !failed {
            // SAFETY: A device is registered while it has a queue, and the function is for its
            // driver.
            unsafe { (self.halt)((*cq).device) };
        }
        waiting
    }

    /// # Safety
    ///
    /// Only the work queue may call this, with the work item of a [`Flusher`].
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: `work` starts the first field of a `Flusher`, whose destructor waits for us.
        let this = unsafe { &*work.cast::<Self>() };
        let state = this.state.lock();
        let removal_is_late = state
            .removal_began
            .is_some_and(|it| it.elapsed() >= REMOVAL_TIME);
        let mut waiting = state.removal_began.is_some();
        for gate in state.queues.values() {
            // SAFETY: The queue is one of ours, and its gate is open and locked.
            gate.pass(|cq| waiting |= unsafe { this.serve(cq, removal_is_late) });
        }
        if waiting {
            this.watch();
        }
    }
}

static_assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0);

#[pinned_drop]
impl PinnedDrop for Flusher {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The work item is initialised, by the type invariant. This also works on one that
        // queues itself.
        unsafe { bindings::cancel_delayed_work_sync(self.work.get().cast()) };
    }
}
