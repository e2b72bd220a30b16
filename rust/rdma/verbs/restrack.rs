// SPDX-License-Identifier: GPL-2.0

//! The driver's details in `rdma -dd resource`.
//!
//! C header: [`include/rdma/restrack.h`](srctree/include/rdma/restrack.h)

use crate::{
    bindings,
    object::status, //
};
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

/// The driver's part of a `C`, for [`fill`].
pub(crate) trait Described<C> {
    /// # Safety
    ///
    /// `object` must be live, and on a device of the driver that this is implemented for.
    unsafe fn describe(object: *mut C, details: &Details) -> Result;
}

/// Implements [`Described`] for the `Object<T>` of the module that calls this.
macro_rules! described {
    ($raw:ident $(, $($bound:tt)+)?) => {
        impl<T: Provider$(<$($bound)+>)?> $crate::restrack::Described<bindings::$raw> for T {
            unsafe fn describe(object: *mut bindings::$raw, details: &Details) -> Result {
                // SAFETY: The caller passes a live object of `T`.
                unsafe { Object::<T>::from_raw(object) }.data.describe(details)
            }
        }
    };
}
pub(crate) use described;

/// # Safety
///
/// Only the core may call this, as the `fill_res_*_entry` for `C` of a device of `T`.
pub(crate) unsafe extern "C" fn fill<C, T: Described<C>>(
    message: *mut bindings::sk_buff,
    object: *mut C,
) -> c_int {
    status(|| {
        let kind = bindings::RDMA_NLDEV_ATTR_DRIVER as c_int;
        // SAFETY: The core is filling `message`, and lets the callback extend it.
        let table = unsafe { bindings::nla_nest_start_noflag(message, kind) };
        if table.is_null() {
            return Err(EMSGSIZE);
        }
        // INVARIANT: `Details` cannot leave this thread, or outlive the call.
        let details = Details { message };
        // SAFETY: The core keeps the object alive for the call.
        let result = unsafe { T::describe(object, &details) };
        // SAFETY: `table` is the innermost open attribute of `message`.
        unsafe {
            match result {
                Ok(()) => bindings::nla_nest_end(message, table),
                Err(_) => bindings::nla_nest_cancel(message, table),
            }
        }
        result
    })
}
