// SPDX-License-Identifier: GPL-2.0

//! The layout of a verbs object.

use core::ptr;
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    types::Opaque, //
};

/// The core's structure `C`, then this crate's state `H`, then the driver's `D`.
///
/// The core allocates [`Self::SIZE`] zeroed bytes and fills in `C`. It frees them after the destroy
/// callback, or when the create callback fails. The place of `H` does not depend on `D`, so code
/// that does not know the driver can use an `Object<C, H, ()>`.
#[repr(C)]
pub(crate) struct Object<C, H, D> {
    raw: Opaque<C>,
    pub(crate) header: H,
    pub(crate) data: D,
}

impl<C, H, D> Object<C, H, D> {
    /// The size to allocate. `kmalloc` aligns to the largest power of two that divides the size.
    pub(crate) const SIZE: usize = {
        assert!(align_of::<Self>() <= PAGE_SIZE);
        size_of::<Self>()
    };

    /// Initialises the driver's part, and then the header from it. A failure leaves neither.
    ///
    /// # Safety
    ///
    /// `raw` must start an allocation that fits a `Self`, in which only `C` is in use. After
    /// success it must stay in place until [`Self::destroy`].
    pub(crate) unsafe fn init<I: PinInit<H, Error>>(
        raw: *mut C,
        data: impl PinInit<D, Error>,
        header: impl FnOnce(&D) -> Result<I>,
    ) -> Result {
        let this = raw.cast::<Self>();
        // SAFETY: Both fields lie in the allocation.
        let (data_slot, header_slot) = unsafe { (&raw mut (*this).data, &raw mut (*this).header) };

        // SAFETY: The slot is unused, and does not move.
        unsafe { pin_init::raw_try_init(data_slot, data) }?;
        // SAFETY: The data was just initialised.
        header(unsafe { &*data_slot })
            // SAFETY: The slot is unused, and does not move.
            .and_then(|header| unsafe { pin_init::raw_try_init(header_slot, header) })
            // SAFETY: The data is initialised, and the caller will not use it after a failure.
            .inspect_err(|_| unsafe { ptr::drop_in_place(data_slot) })
    }

    /// Borrows the object that starts with `raw`.
    ///
    /// # Safety
    ///
    /// [`Self::init`] must have succeeded for `raw`, with this `H`, and with this `D` unless that
    /// is `()`. The object must not be destroyed during `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(raw: *mut C) -> &'a Self {
        // SAFETY: `raw` is the first field of a live `Self`.
        unsafe { &*raw.cast() }
    }

    /// Drops the driver's part, and then the header.
    ///
    /// # Safety
    ///
    /// [`Self::init`] must have succeeded for `raw`, and nothing may use the object any more.
    pub(crate) unsafe fn destroy(raw: *mut C) {
        let this = raw.cast::<Self>();
        // SAFETY: Both fields are initialised, and unused from now on.
        unsafe {
            ptr::drop_in_place(&raw mut (*this).data);
            ptr::drop_in_place(&raw mut (*this).header);
        }
    }
}

/// The `header` argument of [`Object::init`] for an object without one.
pub(crate) fn no_header<D>(_: &D) -> Result<Result> {
    Ok(Ok(()))
}

/// Runs the body of a callback that returns zero or an error number.
#[inline]
pub(crate) fn status(body: impl FnOnce() -> Result) -> c_int {
    body().map_or_else(Error::to_errno, |()| 0)
}

/// Declares the `Ref` of an optional object: the core's `$raw`, with a `$header` and the driver's
/// `$data`.
macro_rules! declare_ref {
    ($(#[$meta:meta])* $raw:ident, $header:ty, $provider:ident::$data:ident) => {
        $(#[$meta])*
        ///
        /// # Invariants
        ///
        /// For `'a`, `raw` is live on a device of `T`. This module created it, with the type that
        /// `get` returns.
        pub struct Ref<'a, T> {
            raw: *mut $crate::bindings::$raw,
            _object: ::core::marker::PhantomData<&'a mut T>,
        }

        impl<T> Clone for Ref<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for Ref<'_, T> {}

        impl<'a, T: $provider> Ref<'a, T> {
            /// Returns the driver's object.
            #[inline]
            pub fn get(self) -> &'a T::$data {
                use $crate::common::object::Object;

                // SAFETY: The object has this type and lives for `'a`, by the type invariant.
                &unsafe { Object::<_, $header, T::$data>::from_raw(self.raw) }.data
            }
        }

        impl<T> Ref<'_, T> {
            /// # Safety
            ///
            /// `raw` must be null, or meet the type invariant.
            #[inline]
            pub(super) unsafe fn from_raw(raw: *mut $crate::bindings::$raw) -> Option<Self> {
                // INVARIANT: The caller vouches for it.
                (!raw.is_null()).then_some(Self {
                    raw,
                    _object: ::core::marker::PhantomData,
                })
            }
        }
    };
}
pub(crate) use declare_ref;
