// SPDX-License-Identifier: GPL-2.0

//! Announces the completions that this crate makes in a driver's place.
//!
//! Consumers free their requests once a drain returns, even if it failed. So when a driver cannot
//! flush a queue pair, or its device has died, polls complete the requests from the ledgers. The
//! completion handlers run from a work item, as they must not run from inside a verb.

use super::{
    header,
    notify, //
};
use crate::{
    bindings,
    event::Gate, //
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    types::Opaque, //
};

/// # Invariants
///
/// `work` is initialised, and runs [`Flusher::run`].
#[pin_data(PinnedDrop)]
#[repr(C)]
pub(crate) struct Flusher {
    #[pin]
    work: Opaque<kernel::bindings::work_struct>,
    /// The device's kernel queues, by address.
    #[pin]
    queues: Mutex<RBTree<usize, Arc<Gate<bindings::ib_cq>>>>,
    device_failed: Atomic<bool>,
}

// SAFETY: A work item can be cancelled from any thread.
unsafe impl Send for Flusher {}

// SAFETY: A work item can be queued from any thread, and the other fields are `Sync`.
unsafe impl Sync for Flusher {}

impl Flusher {
    pub(crate) fn new() -> impl PinInit<Self> {
        let (work_name, work_key) = lock_class!(c"rdma::Flusher");
        let (name, key) = lock_class!(c"rdma::Flusher::queues");
        // INVARIANT: `init_work_with_key` initialises `work`.
        pin_init!(Self {
            work <- Opaque::ffi_init(|work| {
                let (name, key) = (work_name.as_char_ptr(), work_key.as_ptr());
                // SAFETY: `work` is valid for writes and pinned. The name and the key are static.
                unsafe { bindings::init_work_with_key(work, Some(Self::run), false, name, key) }
            }),
            queues <- Mutex::new(RBTree::new(), name, key),
            device_failed: Atomic::new(false),
        })
    }

    pub(super) fn add(&self, cq: *mut bindings::ib_cq, gate: Arc<Gate<bindings::ib_cq>>) -> Result {
        self.queues
            .lock()
            .try_create_and_insert(cq.addr(), gate, GFP_KERNEL)?;
        Ok(())
    }

    pub(super) fn remove(&self, cq: *mut bindings::ib_cq) {
        self.queues.lock().remove(&cq.addr());
    }

    /// Soon notifies each queue that has something to flush. This does not sleep.
    pub(crate) fn wake(&self) {
        let any_cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;
        // SAFETY: The work item is initialised, and is cancelled before it is freed.
        unsafe { bindings::queue_work_on(any_cpu, bindings::system_dfl_wq, self.work.get()) };
    }

    /// Soon flushes every queue pair. This does not sleep, and takes no queue's lock.
    pub(crate) fn flush_all(&self) {
        self.device_failed.store(true, Relaxed);
        self.wake();
    }

    /// # Safety
    ///
    /// Only the work queue may call this, with the work item of a [`Flusher`].
    unsafe extern "C" fn run(work: *mut kernel::bindings::work_struct) {
        // SAFETY: `work` is the first field of a `Flusher`, whose destructor waits for us.
        let this = unsafe { &*work.cast::<Self>() };
        for gate in this.queues.lock().values() {
            gate.pass(|cq| {
                // SAFETY: The queue lives while its gate is open.
                let members = unsafe { header(cq) }.members.lock();
                if this.device_failed.load(Relaxed) {
                    members
                        .qps
                        .values()
                        .for_each(|member| members.flush(member));
                }
                let due = members.flush_due.get();
                drop(members);
                if due {
                    // SAFETY: The gate is open and locked.
                    unsafe { notify(cq) };
                }
            });
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Flusher {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The work item is initialised, by the type invariant.
        unsafe { bindings::cancel_work_sync(self.work.get()) };
    }
}
