// SPDX-License-Identifier: GPL-2.0

//! What a driver does about a device that misbehaves.

use super::events::DeviceEvents;
use crate::support::ratelimit::RateLimit;
use kernel::{
    device::Device,
    fmt,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Relaxed, //
        }, //
    }, //
};

/// Whether a driver has given up on its device, and the messages about that. No method sleeps.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::health::Health;
///
/// fn check(health: &Health, reset: impl FnOnce(), depth: u32, head: u32) -> Result<u32> {
///     if head >= depth {
///         return Err(health.fail(fmt!("index {head} is outside its ring"), reset));
///     }
///     Ok(head)
/// }
/// ```
#[pin_data]
pub struct Health {
    dev: ARef<Device>,
    events: DeviceEvents,
    #[pin]
    complaints: RateLimit,
    dead: Atomic<bool>,
}

impl Health {
    /// Starts with a live device. Messages bear the name of `dev`.
    pub fn new(dev: &Device, events: DeviceEvents) -> impl PinInit<Self> {
        let dev = ARef::from(dev);
        pin_init!(Self {
            dev,
            events,
            complaints <- RateLimit::new(c"rust_rdma"),
            dead: Atomic::new(false),
        })
    }

    /// Returns the means to report the device's other events.
    pub fn events(&self) -> &DeviceEvents {
        &self.events
    }

    /// Returns whether [`Self::fail`] has been called.
    pub fn is_dead(&self) -> bool {
        self.dead.load(Relaxed)
    }

    /// Logs something that the device did wrong, or refused to do, at a limited rate.
    #[cold]
    pub fn complain(&self, message: fmt::Arguments<'_>) {
        if !self.is_dead() && self.complaints.allow() {
            dev_warn!(self.dev, "{message}\n");
        }
    }

    /// Gives up on the device. Returns the error for the caller's caller.
    ///
    /// `stop` must end the device's use of memory. Every call runs it, as its caller may free
    /// memory before an earlier call has finished. The first call then logs `reason` and reports
    /// [`DeviceEvents::fatal`].
    #[cold]
    pub fn fail(&self, reason: fmt::Arguments<'_>, stop: impl FnOnce()) -> Error {
        let first = !self.dead.xchg(true, Relaxed);
        stop();
        if first {
            dev_err!(self.dev, "device failed: {reason}\n");
            self.events.fatal();
        }
        EIO
    }
}
