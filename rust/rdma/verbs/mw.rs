// SPDX-License-Identifier: GPL-2.0

//! Memory windows. Only processes have them, and bind them with their own work requests.

use super::pd;
use crate::{
    bindings,
    common::object::{
        self,
        status, //
    },
    device::{
        self,
        Unregistered, //
    },
    uverbs::udata::Udata, //
};
use kernel::prelude::*;

c_enum! {
    /// How a window is bound.
    pub enum Type {
        /// By a verb, for all queue pairs of its domain.
        One = IB_MW_TYPE_1,
        /// By a work request, for the queue pair that has that.
        Two = IB_MW_TYPE_2,
    }
}

/// A device with memory windows.
pub trait Provider: device::Provider {
    /// Those windows.
    type Mw: Operations<Self>;
}

/// A memory window.
pub trait Operations<T: device::Provider>: Send + Sync + Sized {
    /// Creates a window that is not bound.
    fn create(provider: &T, udata: Udata<'_>, pd: &T::Pd, kind: Type) -> impl PinInit<Self, Error>;

    /// Returns the remote key that the window was created with.
    fn key(&self) -> u32;
}

type Object<T> = object::Object<bindings::ib_mw, (), <T as Provider>::Mw>;

impl<T: Provider> Unregistered<T> {
    /// Offers memory windows. Those of type 2 also have a [`Capability`](device::Capability).
    pub fn enable_memory_windows(&mut self) {
        self.ops.size_ib_mw = Object::<T>::SIZE;
        self.ops.alloc_mw = Some(create::<T>);
        self.ops.dealloc_mw = Some(destroy::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `alloc_mw` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    mw: *mut bindings::ib_mw,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the domain, which lives for the call, and the type.
        let ((provider, pd), kind) = unsafe { (pd::parents::<T>((*mw).pd), (*mw).type_) };
        // SAFETY: The core has set the device, and passes its own `udata`.
        let udata = unsafe { Udata::from_raw((*mw).device, udata) }.ok_or(EINVAL)?;
        let data = T::Mw::create(provider, udata, pd, Type::from_raw(kind).ok_or(EINVAL)?);
        let header = |data: &T::Mw| {
            let key = data.key();
            // SAFETY: This field is the driver's to set, and nobody else has the window yet.
            unsafe { (*mw).rkey = key };
            Ok(Ok(()))
        };
        // SAFETY: The core allocated `size_ib_mw` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(mw, data, header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `dealloc_mw` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(mw: *mut bindings::ib_mw) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the window.
    unsafe { Object::<T>::destroy(mw) };
    0
}
