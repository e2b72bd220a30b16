// SPDX-License-Identifier: GPL-2.0

//! Timers.
//!
//! C header: [`include/linux/timer.h`](srctree/include/linux/timer.h)

use super::{
    Control,
    Timer, //
};
use crate::{
    bindings,
    support::sync::to_jiffies, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::Arc,
    time::Delta,
    types::Opaque, //
};

/// Starts and cancels a [`Timer`]. No method sleeps.
///
/// # Invariants
///
/// `timer` is initialised. Until it is shut down, `handler` is valid for the function that it
/// calls.
#[pin_data]
#[repr(C)]
pub struct Alarm {
    #[pin]
    timer: Opaque<bindings::timer_list>,
    handler: *const (),
}

// SAFETY: A timer is not tied to a thread, and the handler is only borrowed.
unsafe impl Send for Alarm {}

// SAFETY: A timer can be changed from any thread, and the handler is `Sync`.
unsafe impl Sync for Alarm {}

impl Alarm {
    /// Has the handler run once after `delay`, in whole ticks, in place of any call that is due.
    pub fn start(&self, delay: Delta) {
        // SAFETY: The timer is initialised. One that was shut down is not started.
        unsafe { bindings::mod_timer_after(self.timer.get(), to_jiffies(delay)) }
    }

    /// Cancels the call that is due. One that has begun goes on.
    pub fn cancel(&self) {
        // SAFETY: The timer is initialised, by the type invariant.
        unsafe { bindings::timer_delete(self.timer.get()) };
    }

    /// # Safety
    ///
    /// Only the kernel may call this, with the timer of an [`Alarm`] whose handler is an `F`.
    unsafe extern "C" fn ring<F: Fn(&Self)>(timer: *mut bindings::timer_list) {
        // SAFETY: `timer` starts an alarm, which its task keeps until it has waited for this call.
        let this = unsafe { &*timer.cast::<Self>() };
        // SAFETY: The timer is running, so shutting it down has not finished.
        let handler = unsafe { &*this.handler.cast::<F>() };
        handler(this);
    }
}

impl Control for Alarm {
    fn stop(&self) {
        // SAFETY: The timer is initialised, by the type invariant.
        unsafe { bindings::timer_shutdown_sync(self.timer.get()) };
    }
}

impl<'a> Timer<'a> {
    /// # Safety
    ///
    /// The result must be dropped or stopped before `'a` ends, and before the module that has the
    /// handler is unloaded.
    pub(super) unsafe fn new<F: Fn(&Alarm) + Send + Sync + 'a>(handler: F) -> Result<Self> {
        let handler = KBox::new(handler, GFP_KERNEL)?;
        let (address, ring) = (ptr::from_ref::<F>(&handler).cast(), Alarm::ring::<F>);
        // INVARIANT: The task shuts the timer down before it drops the handler.
        let alarm = pin_init!(Alarm {
            // SAFETY: `timer` is valid for writes, and pinned.
            timer <- Opaque::ffi_init(|timer| unsafe { bindings::timer_setup(timer, Some(ring)) }),
            handler: address,
        });
        let handle = Arc::pin_init(alarm, GFP_KERNEL)?;
        // INVARIANT: The alarm points to this handler.
        Ok(Self {
            control: handle.clone(),
            handle,
            registry: None,
            _handler: handler,
        })
    }
}
