// SPDX-License-Identifier: GPL-2.0

//! What keeps an event from reaching an object that is gone.

use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};

struct Target<C>(*mut C);

// SAFETY: The core lets any thread call an object's handlers.
unsafe impl<C> Send for Target<C> {}

/// Lets events through to an object while it is open. Closing waits for one that is under way.
///
/// # Invariants
///
/// The target is null, or an object of this crate whose handlers may be called.
#[pin_data]
pub(crate) struct Gate<C> {
    #[pin]
    target: SpinLockIrq<Target<C>>,
}

impl<C> Gate<C> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let (name, key) = lock_class!(c"rdma::event::Gate");
        // INVARIANT: The target is null.
        let gate = pin_init!(Self {
            target <- SpinLockIrq::new(Target(ptr::null_mut()), name, key),
        });
        Arc::pin_init(gate, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `object` must be fully created, and the gate must be closed before it is destroyed.
    pub(crate) unsafe fn open(&self, object: *mut C) {
        // INVARIANT: The caller vouches for `object`.
        self.target.lock().0 = object;
    }

    pub(crate) fn close(&self) {
        self.target.lock().0 = ptr::null_mut();
    }

    /// Runs `deliver`, one caller at a time, if the gate is open.
    pub(crate) fn pass(&self, deliver: impl FnOnce(*mut C)) {
        let target = self.target.lock();
        if !target.0.is_null() {
            deliver(target.0);
        }
    }
}
