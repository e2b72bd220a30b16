// SPDX-License-Identifier: GPL-2.0

//! Sleeping.
//!
//! C header: [`include/linux/completion.h`](srctree/include/linux/completion.h)

use crate::bindings;
use kernel::{
    prelude::*,
    time::Jiffies,
    types::{
        NotThreadSafe,
        Opaque, //
    }, //
};

/// Marks a context that may sleep.
///
/// Callbacks that may sleep receive one, and functions that sleep ask for one. It cannot be kept in
/// an object, because objects are [`Send`]. This guides rather than guarantees: nothing stops safe
/// code from locking a mutex without it.
#[derive(Clone, Copy)]
pub struct Sleepable(NotThreadSafe);

impl Sleepable {
    /// Claims that the caller may sleep, where there is no way to pass that in, as in a destructor.
    ///
    /// A kernel with `CONFIG_DEBUG_ATOMIC_SLEEP` reports a false claim.
    #[inline]
    #[track_caller]
    pub fn claim() -> Self {
        kernel::task::might_sleep();
        Self(NotThreadSafe)
    }
}

/// A completion that can be used again, and waited for with a timeout.
///
/// # Examples
///
/// ```
/// use kernel::{prelude::*, time::msecs_to_jiffies};
/// use rdma::support::sync::{Completion, Sleepable};
///
/// fn run(done: &Completion, sleepable: Sleepable, start: impl FnOnce()) -> Result {
///     done.reinit();
///     start();
///     done.wait_timeout(sleepable, msecs_to_jiffies(1000))?;
///     Ok(())
/// }
/// ```
///
/// # Invariants
///
/// `inner` is an initialised `struct completion`.
#[pin_data]
pub struct Completion {
    #[pin]
    inner: Opaque<bindings::completion>,
}

// SAFETY: A `struct completion` is not tied to a thread.
unsafe impl Send for Completion {}

// SAFETY: Every method takes the completion's own lock.
unsafe impl Sync for Completion {}

impl Completion {
    /// Creates a completion that is not done.
    pub fn new() -> impl PinInit<Self> {
        // INVARIANT: `init_completion` initialises `inner`.
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            inner <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// Forgets earlier calls of [`Self::complete`].
    pub fn reinit(&self) {
        // `reinit_completion` would race with a late `complete`.
        // SAFETY: `inner` is initialised, by the type invariant.
        while unsafe { bindings::try_wait_for_completion(self.inner.get()) } {}
    }

    /// Lets one wait finish, now or later. This does not sleep.
    pub fn complete(&self) {
        // SAFETY: `inner` is initialised, by the type invariant.
        unsafe { bindings::complete(self.inner.get()) }
    }

    /// Waits for [`Self::complete`], ignoring signals.
    ///
    /// Returns the time that is left, or [`ETIMEDOUT`].
    pub fn wait_timeout(&self, _: Sleepable, timeout: Jiffies) -> Result<Jiffies> {
        let timeout = timeout.min(c_long::MAX.unsigned_abs());
        // SAFETY: `inner` is initialised, by the type invariant.
        match unsafe { bindings::wait_for_completion_timeout(self.inner.get(), timeout) } {
            0 => Err(ETIMEDOUT),
            left => Ok(left),
        }
    }
}
