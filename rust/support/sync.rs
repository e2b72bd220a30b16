// SPDX-License-Identifier: GPL-2.0

//! Sleeping.
//!
//! C header: [`include/linux/completion.h`](srctree/include/linux/completion.h)

use crate::bindings;
use kernel::{
    prelude::*,
    time::{
        msecs_to_jiffies,
        Delta,
        Instant,
        Monotonic, //
    },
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

/// Rounds `time` up. A negative one is zero.
pub(super) fn to_jiffies(time: Delta) -> c_ulong {
    msecs_to_jiffies(time.as_millis_ceil().clamp(0, i32::MAX.into()) as u32)
}

/// Wakes a thread that waits for a device, which may interrupt too often or not at all.
///
/// The `kernel` crate's completion cannot serve: it works once, and its wait has no limit.
///
/// # Examples
///
/// ```
/// use kernel::{prelude::*, time::Delta};
/// use rdma::support::sync::{Completion, Sleepable};
///
/// fn run(done: &Completion, sleepable: Sleepable, answer: fn() -> Option<u32>) -> Result<u32> {
///     done.wait_until(sleepable, Delta::from_secs(1), answer)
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

    /// Forgets an earlier call of [`Self::complete`].
    pub fn reinit(&self) {
        // `reinit_completion` would race with a late `complete`.
        // SAFETY: `inner` is initialised, by the type invariant.
        unsafe { bindings::try_wait_for_completion(self.inner.get()) };
    }

    /// Wakes the waiter, now or when it comes. Calls do not add up. This does not sleep.
    pub fn complete(&self) {
        // SAFETY: `inner` is initialised, by the type invariant.
        unsafe {
            bindings::try_wait_for_completion(self.inner.get());
            bindings::complete(self.inner.get());
        }
    }

    /// Asks for the `outcome` after each [`Self::complete`], until there is one. Signals are
    /// ignored.
    ///
    /// Gives [`ETIMEDOUT`] after `timeout`, which starts again at the first call that brings no
    /// outcome. That spares the usual case a look at the clock.
    pub fn wait_until<R>(
        &self,
        _: Sleepable,
        timeout: Delta,
        mut outcome: impl FnMut() -> Option<R>,
    ) -> Result<R> {
        let (mut left, mut first_stray) = (timeout, None::<Instant<Monotonic>>);
        while left > Delta::ZERO {
            let jiffies = to_jiffies(left);
            // SAFETY: `inner` is initialised, by the type invariant.
            if unsafe { bindings::wait_for_completion_timeout(self.inner.get(), jiffies) } == 0 {
                break;
            }
            if let Some(outcome) = outcome() {
                return Ok(outcome);
            }
            left = timeout - first_stray.get_or_insert_with(Instant::now).elapsed();
        }
        Err(ETIMEDOUT)
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_completion)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_of_wakeups_neither_adds_up_nor_holds_the_waiter() -> Result {
        let done = KBox::pin_init(Completion::new(), GFP_KERNEL)?;
        let (sleepable, timeout) = (Sleepable::claim(), Delta::from_millis(5));
        (0..3).for_each(|_| done.complete());
        assert_eq!(done.wait_until(sleepable, timeout, || Some(1)), Ok(1));
        assert_eq!(
            done.wait_until(sleepable, timeout, || Some(2)),
            Err(ETIMEDOUT)
        );

        done.complete();
        let storm = || {
            done.complete();
            None::<()>
        };
        assert_eq!(done.wait_until(sleepable, timeout, storm), Err(ETIMEDOUT));
        Ok(())
    }
}
