// SPDX-License-Identifier: GPL-2.0

//! Rate limits for messages that a device or a user can cause at will.
//!
//! C header: [`include/linux/ratelimit.h`](srctree/include/linux/ratelimit.h)

use crate::bindings;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// A limit on how often something happens in five seconds.
///
/// # Invariants
///
/// `state` is an initialised `struct ratelimit_state`.
#[pin_data]
pub struct RateLimit {
    #[pin]
    state: Opaque<bindings::ratelimit_state>,
    name: &'static CStr,
}

// SAFETY: A `struct ratelimit_state` is not tied to a thread.
unsafe impl Send for RateLimit {}

// SAFETY: `___ratelimit` does its own locking.
unsafe impl Sync for RateLimit {}

impl RateLimit {
    /// Creates the usual limit of ten messages. `name` appears in the count of suppressed ones.
    pub fn new(name: &'static CStr) -> impl PinInit<Self> {
        Self::with_burst(name, 10)
    }

    pub(crate) fn with_burst(name: &'static CStr, burst: c_int) -> impl PinInit<Self> {
        // INVARIANT: `ratelimit_init` initialises `state`.
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            state <- Opaque::ffi_init(|slot| unsafe { bindings::ratelimit_init(slot, burst) }),
            name,
        })
    }

    /// Returns whether one more message may be printed. This does not sleep.
    pub fn allow(&self) -> bool {
        // SAFETY: `state` is initialised, by the type invariant, and `name` is a C string.
        unsafe { bindings::___ratelimit(self.state.get(), self.name.as_char_ptr()) != 0 }
    }
}
