// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use super::caller::Caller;
use crate::{
    bindings,
    common::{
        allocation::provider,
        object::{
            self,
            no_header,
            status, //
        }, //
    },
    device::Provider,
    uverbs::udata::{
        before_destroy,
        Udata, //
    }, //
};
use kernel::prelude::*;

/// A protection domain.
///
/// A kernel consumer can destroy it before the objects in it.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a protection domain.
    fn create(provider: &T, caller: Caller<'_, T>) -> impl PinInit<Self, Error>;

    /// Answers the driver data of a process's command to destroy this, which an error refuses.
    ///
    /// It is called only if there is any, and only with
    /// [`enable_robust_udata`](crate::device::Unregistered::enable_robust_udata).
    fn prepare_destroy(&self, udata: Udata<'_>) -> Result {
        udata.exchange_nothing()
    }
}

type Object<T> = object::Object<bindings::ib_pd, (), <T as Provider>::Pd>;

/// Returns the driver's device and protection domain behind `pd`.
///
/// # Safety
///
/// `pd` must be a protection domain on a device of `T`, which lives for `'a`.
pub(super) unsafe fn parents<'a, T: Provider>(pd: *mut bindings::ib_pd) -> (&'a T, &'a T::Pd) {
    // SAFETY: `create` succeeded for `pd`, and a device is registered while it has objects.
    unsafe { (provider((*pd).device), &Object::<T>::from_raw(pd).data) }
}

pub(super) fn install<T: Provider<Pd: Operations<T>>>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_pd = Object::<T>::SIZE;
    ops.alloc_pd = Some(create::<T>);
    ops.dealloc_pd = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_pd` of a device of `T`.
unsafe extern "C" fn create<T: Provider<Pd: Operations<T>>>(
    pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device.
        let device = unsafe { (*pd).device };
        // SAFETY: The device is registered, and `udata` is the core's.
        let (provider, caller) =
            unsafe { (provider::<T>(device), Caller::from_raw(device, udata)?) };
        let data = T::Pd::create(provider, caller);
        // SAFETY: The core allocated `size_ib_pd` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(pd, data, no_header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `dealloc_pd` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider<Pd: Operations<T>>>(
    pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: `create` succeeded, and the arguments are this callback's.
        unsafe {
            before_destroy((*pd).device, udata, |it| {
                parents::<T>(pd).1.prepare_destroy(it)
            })
        }?;
        // SAFETY: This is the core's last call on the domain.
        unsafe { Object::<T>::destroy(pd) };
        Ok(())
    })
}
