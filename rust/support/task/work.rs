// SPDX-License-Identifier: GPL-2.0

//! Work items.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use super::{
    Control,
    Work, //
};
use crate::{
    bindings,
    support::sync::{
        to_jiffies,
        Sleepable, //
    }, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        LockClassKey, //
    },
    time::Delta,
    types::Opaque, //
};

/// It is there while the module has its [`Queue::reclaim`].
static RECLAIM: Atomic<*mut bindings::workqueue_struct> = Atomic::new(ptr::null_mut());

/// A work queue.
///
/// # Invariants
///
/// The queue exists for as long as any driver or task of this module does.
#[derive(Clone, Copy)]
pub(crate) struct Queue(*mut bindings::workqueue_struct);

impl Queue {
    /// Returns the queue for what takes long, or waits for other queues.
    pub(crate) fn long() -> Self {
        // INVARIANT: The system's queues last for ever.
        Self(
            ptr::from_ref(kernel::workqueue::system_long())
                .cast_mut()
                .cast(),
        )
    }

    /// Returns the queue that runs when memory is short: reclaim can wait for storage over RDMA.
    pub(crate) fn reclaim() -> Result<Self> {
        let queue = RECLAIM.load(Relaxed);
        // Drivers that are built in carry on though this module could not start.
        // INVARIANT: The module has the queue.
        (!queue.is_null()).then_some(Self(queue)).ok_or(ENODEV)
    }

    /// Creates [`Self::reclaim`], until the result is dropped.
    ///
    /// # Safety
    ///
    /// Only the module's initialisation may call this. The module must drop the result last.
    pub(crate) unsafe fn create_reclaim() -> Result<ReclaimQueue> {
        // SAFETY: The name is a C string, and the caller can sleep.
        let queue = unsafe { bindings::alloc_reclaim_workqueue(c"rust_rdma".as_char_ptr()) };
        RECLAIM.store(queue, Relaxed);
        Self::reclaim().map(|_| ReclaimQueue(()))
    }
}

/// Owns the queue of [`Queue::reclaim`].
pub(crate) struct ReclaimQueue(());

impl Drop for ReclaimQueue {
    fn drop(&mut self) {
        // SAFETY: The queue is ours. The module is going, so every driver and task has gone.
        unsafe { bindings::destroy_workqueue(RECLAIM.xchg(ptr::null_mut(), Relaxed).cast()) }
    }
}

/// Has a [`Work`] run. No method sleeps.
///
/// # Invariants
///
/// `work` is initialised. Until it is disabled, `handler` is valid for the function that it calls.
#[pin_data]
#[repr(C)]
pub struct Trigger {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    queue: Queue,
    handler: *const (),
}

static_assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0);

// SAFETY: A work item is not tied to a thread, and the handler is only borrowed.
unsafe impl Send for Trigger {}

// SAFETY: A work item can be queued and disabled from any thread, and the handler is `Sync`.
unsafe impl Sync for Trigger {}

impl Trigger {
    /// Has the handler start soon, once more if it is running.
    pub fn schedule(&self) {
        // SAFETY: The queue exists, and the item is initialised. A disabled one is not queued.
        unsafe { bindings::mod_delayed_work(self.queue.0, self.work.get(), 0) }
    }

    /// Has the handler start after `delay`, unless a call is already due.
    pub fn schedule_after(&self, delay: Delta) {
        // SAFETY: The queue exists, and the item is initialised. A disabled one is not queued.
        unsafe { bindings::queue_delayed_work(self.queue.0, self.work.get(), to_jiffies(delay)) }
    }

    /// # Safety
    ///
    /// Only a work queue may call this, with the item of a [`Trigger`] whose handler is an `F`.
    unsafe extern "C" fn run<F: Fn(Sleepable, &Self)>(work: *mut bindings::work_struct) {
        // SAFETY: `work` starts a trigger, which its task keeps until it has waited for this call.
        let this = unsafe { &*work.cast::<Self>() };
        // SAFETY: The item is running, so disabling it has not finished.
        let handler = unsafe { &*this.handler.cast::<F>() };
        handler(Sleepable::claim(), this);
    }
}

impl Control for Trigger {
    fn stop(&self) {
        // SAFETY: The item is initialised, by the type invariant.
        unsafe { bindings::disable_delayed_work_sync(self.work.get()) };
    }
}

impl<'a> Work<'a> {
    /// Creates an item for `queue`, in the lock `class`.
    ///
    /// # Safety
    ///
    /// The result must be dropped or stopped before `'a` ends, and before the module that has the
    /// handler is unloaded.
    pub(crate) unsafe fn new<F: Fn(Sleepable, &Trigger) + Send + Sync + 'a>(
        queue: Queue,
        (name, key): (&'static CStr, Pin<&'static LockClassKey>),
        handler: F,
    ) -> Result<Self> {
        let handler = KBox::new(handler, GFP_KERNEL)?;
        let (address, run) = (ptr::from_ref::<F>(&handler).cast(), Trigger::run::<F>);
        let initialise = |work| {
            // SAFETY: `work` is valid for writes and pinned, and the class is static.
            unsafe {
                bindings::init_delayed_work(
                    work,
                    Some(run),
                    name.as_char_ptr(),
                    key.as_ptr().cast(),
                )
            }
        };
        // INVARIANT: The task disables the item before it drops the handler.
        let trigger = pin_init!(Trigger {
            work <- Opaque::ffi_init(initialise),
            queue,
            handler: address,
        });
        let handle = Arc::pin_init(trigger, GFP_KERNEL)?;
        // INVARIANT: The trigger points to this handler.
        Ok(Self {
            control: handle.clone(),
            handle,
            registry: None,
            _handler: handler,
        })
    }
}
