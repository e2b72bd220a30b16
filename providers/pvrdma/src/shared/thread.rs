// SPDX-License-Identifier: GPL-2.0

//! Whether a thread has slept.

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// A moment in the life of a thread.
#[derive(Clone, Copy)]
pub struct Moment {
    thread: libc::pthread_t,
    sleeps: libc::c_long,
}

impl Moment {
    pub fn now() -> Self {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: The call only fills the structure, whose fields are integers.
        let (thread, usage) = unsafe {
            libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
            (libc::pthread_self(), usage.assume_init())
        };
        Self {
            thread,
            sleeps: usage.ru_nvcsw,
        }
    }

    /// Tells whether the caller is that thread, and has since slept, or would have in a read of `fd`.
    pub fn was_followed_by_wait(self, fd: c_int) -> bool {
        // SAFETY: This only asks for the flags.
        let blocks = unsafe { libc::fcntl(fd, libc::F_GETFL) } & libc::O_NONBLOCK == 0;
        let now = Self::now();
        now.thread == self.thread && (blocks || now.sleeps != self.sleeps)
    }
}
