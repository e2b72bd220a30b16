// SPDX-License-Identifier: GPL-2.0

//! The driver's details in `rdma -dd resource` and `rdma -r resource`.
//!
//! C header: [`include/rdma/restrack.h`](srctree/include/rdma/restrack.h)

use crate::{
    bindings,
    common::object::status, //
};
use core::marker::PhantomData;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// The list of named values that describes one object.
///
/// # Invariants
///
/// `message` is a netlink message that this thread is filling.
pub struct Details {
    message: *mut bindings::sk_buff,
}

impl Details {
    /// Adds a number. An error means that the message is full, and must be passed on.
    pub fn add(&self, name: &CStr, value: u32) -> Result {
        // SAFETY: The message is ours to extend, by the type invariant. `name` is copied.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_u32(self.message, name.as_char_ptr(), value)
        })
    }
}

/// The place for the device's own record of one object.
///
/// # Invariants
///
/// For `'a`, `message` is a netlink message that this thread is filling.
pub struct Raw<'a> {
    message: *mut bindings::sk_buff,
    _message: PhantomData<&'a ()>,
}

impl Raw<'_> {
    /// Gives the record. An error means that it does not fit, and must be passed on.
    pub fn put(self, record: &[u8]) -> Result {
        // An attribute has 16 bits for its length, its header included.
        let len = i16::try_from(record.len()).or(Err(EMSGSIZE))?.into();
        let kind = bindings::RDMA_NLDEV_ATTR_RES_RAW as c_int;
        // SAFETY: The message is ours to extend, by the type invariant. The record is copied.
        to_result(unsafe { bindings::nla_put(self.message, kind, len, record.as_ptr().cast()) })
    }
}

/// Runs the body of a `fill_res_*_entry_raw` callback.
///
/// # Safety
///
/// `message` must be that callback's argument.
pub(super) unsafe fn dump(
    message: *mut bindings::sk_buff,
    dump: impl FnOnce(Raw<'_>) -> Result,
) -> c_int {
    // INVARIANT: `Raw` cannot leave this thread, or outlive the call.
    status(|| {
        dump(Raw {
            message,
            _message: PhantomData,
        })
    })
}

/// Runs the body of a `fill_res_*_entry` callback.
///
/// # Safety
///
/// `message` must be that callback's argument.
pub(super) unsafe fn describe(
    message: *mut bindings::sk_buff,
    describe: impl FnOnce(&Details) -> Result,
) -> c_int {
    let kind = bindings::RDMA_NLDEV_ATTR_DRIVER as c_int;
    // SAFETY: The core is filling `message`, and lets the callback extend it.
    let table = unsafe { bindings::nla_nest_start_noflag(message, kind) };
    if table.is_null() {
        return EMSGSIZE.to_errno();
    }
    // INVARIANT: `Details` cannot leave this thread, or outlive the call.
    let result = describe(&Details { message });
    match result {
        // SAFETY: `table` is the innermost open attribute of `message`.
        Ok(()) => unsafe { bindings::nla_nest_end(message, table) },
        // SAFETY: As above.
        Err(_) => unsafe { bindings::nla_nest_cancel(message, table) },
    }
    status(|| result)
}

/// Defines the callbacks `describe` and `dump`, for the `Object<T>` of the module that calls this.
macro_rules! callbacks {
    ($raw:ident, $($bound:tt)+) => {
        $crate::verbs::restrack::callbacks!(@one describe, $raw, $($bound)+);
        $crate::verbs::restrack::callbacks!(@one dump, $raw, $($bound)+);
    };
    (@one $name:ident, $raw:ident, $($bound:tt)+) => {
        /// # Safety
        ///
        /// Only the core may call this, to fill in an object's entry on a device of `T`.
        unsafe extern "C" fn $name<T: $($bound)+>(
            message: *mut bindings::sk_buff,
            object: *mut bindings::$raw,
        ) -> c_int {
            // SAFETY: The core keeps the object alive for the call.
            let object = unsafe { Object::<T>::from_raw(object) };
            // SAFETY: The message is this callback's.
            unsafe { $crate::verbs::restrack::$name(message, |it| object.data.$name(it)) }
        }
    };
}
pub(super) use callbacks;
