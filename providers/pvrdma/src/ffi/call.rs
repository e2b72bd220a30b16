// SPDX-License-Identifier: GPL-2.0

//! Calls across the boundary, both ways. No panic gets past the functions here.

use std::ffi::c_int;
use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use crate::errno::{EINVAL, EIO, Errno, Result};

/// Runs the body of a verb, and sets `errno` if that fails.
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(EIO));
    // SAFETY: The location is the thread's own.
    outcome.inspect_err(|error| unsafe { *libc::__errno_location() = error.0 })
}

/// Runs the body of a verb that returns 0 or an error's number.
pub fn status(body: impl FnOnce() -> Result) -> c_int {
    guard(body).map_or_else(|error| error.0, |()| 0)
}

/// Runs the body of a verb that returns an object or null.
pub fn pointer<T>(body: impl FnOnce() -> Result<*mut T>) -> *mut T {
    guard(body).unwrap_or(ptr::null_mut())
}

/// Takes what a command of libibverbs returns.
pub fn check(status: c_int) -> Result {
    match status {
        0 => Ok(()),
        1.. => Err(Errno(status)),
        _ => Err(Errno::last()),
    }
}

/// # Safety
///
/// If `len` is positive, as many values must be at `start` for all of `'a`.
pub unsafe fn array<'a, T>(start: *const T, len: impl TryInto<usize>) -> Result<&'a [T]> {
    match len.try_into() {
        Ok(0) => Ok(&[]),
        // SAFETY: The caller vouches for them.
        Ok(len) if !start.is_null() => Ok(unsafe { slice::from_raw_parts(start, len) }),
        _ => Err(EINVAL),
    }
}

/// A command or a response: the core's part, and straight after it the driver's.
#[derive(Default)]
#[repr(C)]
pub struct Message<C, D = ()> {
    pub core: C,
    pub driver: D,
}

impl<C: Default, D> Message<C, D> {
    pub fn with(driver: D) -> Self {
        Self {
            core: C::default(),
            driver,
        }
    }

    /// Returns the address and the size, as libibverbs takes them.
    pub fn raw(&mut self) -> (*mut C, usize) {
        const { assert!(offset_of!(Self, driver) == size_of::<C>()) };
        (ptr::from_mut(self).cast(), size_of::<C>() + size_of::<D>())
    }
}

/// Calls a command of libibverbs. Each of the [`Message`]s after the first semicolon becomes two
/// arguments, which fit each other.
macro_rules! command {
    ($function:ident($($before:expr),*; $($message:ident),* $(; $after:expr)?)) => {{
        $(let $message = $message.raw();)*
        $crate::ffi::call::check($crate::sys::$function(
            $($before,)* $($message.0, $message.1,)* $($after)?
        ))
    }};
}
pub(super) use command;
