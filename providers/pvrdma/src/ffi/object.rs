// SPDX-License-Identifier: GPL-2.0

//! Objects that start with a structure of libibverbs.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use super::call::check;
use crate::errno::{ENOMEM, Result};

/// libibverbs and the program change `raw` as they like, so there is never a reference to it here.
#[repr(C)]
pub struct Object<C, T> {
    raw: C,
    data: T,
}

/// Memory from `calloc`, which is freed unless it is forgotten.
struct Allocation(NonNull<libc::c_void>);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: It is from `calloc`, and no object has come of it.
        unsafe { libc::free(self.0.as_ptr()) }
    }
}

impl<C, T: Sync> Object<C, T> {
    /// Has `fill` fill a zeroed `C` in its final place, and puts what that returns after it.
    ///
    /// `P` is the structure at the start of `C` by which programs know the object.
    pub fn create<P>(fill: impl FnOnce(*mut C) -> Result<T>) -> Result<*mut P> {
        const { assert!(align_of::<Self>() <= align_of::<libc::max_align_t>()) };
        // SAFETY: This only allocates.
        let memory = unsafe { libc::calloc(1, size_of::<Self>()) };
        let memory = Allocation(NonNull::new(memory).ok_or(ENOMEM)?);
        let data = fill(memory.0.as_ptr().cast())?;
        let object = ManuallyDrop::new(memory).0.as_ptr();
        // SAFETY: The allocation is for a `Self`, and has no data yet.
        unsafe { Self::init(object, data) };
        Ok(object.cast())
    }

    /// # Safety
    ///
    /// `object` must be from `calloc`, have the size of a `Self`, and have no data yet.
    pub unsafe fn init<P>(object: *mut P, data: T) {
        // SAFETY: The field is within the allocation.
        unsafe { (&raw mut (*object.cast::<Self>()).data).write(data) }
    }

    /// # Safety
    ///
    /// `object` must be a `Self` that lives for `'a`.
    pub unsafe fn data<'a, P>(object: *mut P) -> &'a T {
        // SAFETY: The data is initialised, and never changed but through shared references.
        unsafe { &(*object.cast::<Self>()).data }
    }

    /// # Safety
    ///
    /// `object` must be a `Self` that is not used again.
    pub unsafe fn free<P>(object: *mut P) {
        // SAFETY: The data is initialised, and this is its end.
        unsafe { ptr::drop_in_place(&raw mut (*object.cast::<Self>()).data) };
        // SAFETY: The memory is from `calloc`.
        unsafe { libc::free(object.cast()) }
    }

    /// Frees an object if `command` destroys it in the kernel.
    ///
    /// # Safety
    ///
    /// `object` must be a `Self` that `command` takes, and not be used again after a success.
    pub unsafe fn destroy<P>(
        object: *mut P,
        command: unsafe extern "C" fn(*mut P) -> c_int,
    ) -> Result {
        // SAFETY: The caller vouches for the call.
        check(unsafe { command(object) })?;
        // SAFETY: It has succeeded.
        unsafe { Self::free(object) };
        Ok(())
    }
}
