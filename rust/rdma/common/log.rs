// SPDX-License-Identifier: GPL-2.0

//! Messages about a driver or its device.

use crate::support::ratelimit::RateLimit;
use kernel::{
    device::Device,
    fmt,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    }, //
};

/// Prints at a limited rate, since a device or a process can cause most messages at will.
#[pin_data]
pub(crate) struct Log {
    dev: ARef<Device>,
    #[pin]
    limit: RateLimit,
}

impl Log {
    /// The messages bear the name of `dev`.
    pub(crate) fn new(dev: &Device) -> Result<Arc<Self>> {
        let dev = ARef::from(dev);
        let log = pin_init!(Self {
            dev,
            limit <- RateLimit::new(c"rust_rdma"),
        });
        Arc::pin_init(log, GFP_KERNEL)
    }

    /// This does not sleep.
    pub(crate) fn warn(&self, message: fmt::Arguments<'_>) {
        if self.limit.allow() {
            dev_warn!(self.dev, "{message}\n");
        }
    }

    /// Says how the driver has broken a rule, and returns the error for that.
    pub(crate) fn refuse(&self, reason: fmt::Arguments<'_>) -> Error {
        self.warn(reason);
        EINVAL
    }
}
