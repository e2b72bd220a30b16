// SPDX-License-Identifier: GPL-2.0

//! Lock classes for code that is compiled into several modules.

/// Returns the name and the key of a new lock class.
///
/// Lockdep compares names by address. With the `kernel` crate's macros, each driver that generic
/// code is compiled into would get a copy of the name for the one key.
macro_rules! lock_class {
    ($name:literal) => {{
        #[inline(never)]
        fn class() -> (
            &'static ::core::ffi::CStr,
            ::core::pin::Pin<&'static ::kernel::sync::LockClassKey>,
        ) {
            ($name, ::kernel::static_lock_class!())
        }
        class()
    }};
}
