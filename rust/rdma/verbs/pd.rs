// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{
    bindings,
    device::{
        self,
        Provider, //
    },
    object::{
        self,
        no_header,
        status, //
    },
    Caller, //
};
use kernel::prelude::*;

/// A protection domain.
///
/// A kernel consumer can destroy it before the objects in it.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a protection domain.
    fn create(provider: &T, caller: Caller<'_, T>) -> impl PinInit<Self, Error>;
}

type Object<T> = object::Object<bindings::ib_pd, (), <T as Provider>::Pd>;

/// Returns the driver's device and protection domain behind `pd`.
///
/// # Safety
///
/// `pd` must be a protection domain on a device of `T`, which lives for `'a`.
pub(crate) unsafe fn parents<'a, T: Provider>(pd: *mut bindings::ib_pd) -> (&'a T, &'a T::Pd) {
    // SAFETY: `create` succeeded for `pd`, and a device is registered while it has objects.
    unsafe {
        (
            device::provider((*pd).device),
            &Object::<T>::from_raw(pd).data,
        )
    }
}

pub(crate) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_pd = Object::<T>::SIZE;
    ops.alloc_pd = Some(create::<T>);
    ops.dealloc_pd = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_pd` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device, which is registered, and passes its own `udata`.
        let (provider, caller) = unsafe {
            let device = (*pd).device;
            (
                device::provider::<T>(device),
                Caller::from_raw(device, udata)?,
            )
        };
        let data = T::Pd::create(provider, caller);
        // SAFETY: The core allocated `size_ib_pd` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(pd, data, no_header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `dealloc_pd` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    pd: *mut bindings::ib_pd,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the domain.
    unsafe { Object::<T>::destroy(pd) };
    0
}
