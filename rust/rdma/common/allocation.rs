// SPDX-License-Identifier: GPL-2.0

//! The memory of a `struct ib_device`, and the way from there to its driver.

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::Atomic, //
    },
    types::Opaque, //
};

/// What `ib_alloc_device` allocates for us, zeroed. The pointers are valid while the core can call.
#[repr(C)]
pub(crate) struct Allocation {
    device: Opaque<bindings::ib_device>,
    /// This crate's state for the device.
    pub(crate) fixed: *const c_void,
    pub(crate) provider: *const c_void,
    /// Whether `ib_dealloc_device` has run, which unregistering includes.
    pub(crate) deallocated: Atomic<bool>,
}

/// Returns the driver's state.
///
/// # Safety
///
/// `device` must be one of ours, with a `T` as its provider. For all of `'a` it must be in the
/// scope that it was registered with.
#[inline]
pub(crate) unsafe fn provider<'a, T>(device: *mut bindings::ib_device) -> &'a T {
    // SAFETY: `device` starts an `Allocation`, whose pointers the scope keeps valid.
    unsafe { &*(*device.cast::<Allocation>()).provider.cast() }
}

/// Keeps a `struct ib_device` in memory, whether it is registered or not.
///
/// # Invariants
///
/// `_count` is a reference to the `struct device` in `raw`.
#[derive(Clone)]
pub(crate) struct Reference {
    raw: NonNull<bindings::ib_device>,
    _count: ARef<kernel::device::Device>,
}

// SAFETY: The reference can be dropped on any thread.
unsafe impl Send for Reference {}

// SAFETY: A shared reference gives only a pointer.
unsafe impl Sync for Reference {}

impl Reference {
    /// # Safety
    ///
    /// `device` must be valid.
    pub(crate) unsafe fn new(device: *mut bindings::ib_device) -> Self {
        // SAFETY: A valid device is not null, and has a reference count above zero.
        // INVARIANT: `get_device` takes the reference.
        unsafe {
            Self {
                raw: NonNull::new_unchecked(device),
                _count: kernel::device::Device::get_device(bindings::ib_device_dev(device)),
            }
        }
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::ib_device {
        self.raw.as_ptr()
    }
}
