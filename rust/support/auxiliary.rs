// SPDX-License-Identifier: GPL-2.0

//! Drivers on the auxiliary bus whose registrations belong to a [`Scope`].
//!
//! C header: [`include/linux/auxiliary_bus.h`](srctree/include/linux/auxiliary_bus.h)

use super::{
    scope::Scope,
    sync::Sleepable, //
};
use crate::bindings;
use core::marker::PhantomData;
use kernel::{
    auxiliary,
    device::{
        Bound,
        Core, //
    },
    driver,
    prelude::*,
    types::Opaque, //
};

/// A driver for the RDMA function that a NIC's driver offers. Declare its module with
/// [`module_auxiliary_driver!`](crate::module_auxiliary_driver).
pub trait Driver: 'static {
    /// What the ID table says about each device.
    type IdInfo: 'static;

    /// The devices that the driver serves.
    const ID_TABLE: auxiliary::IdTable<Self::IdInfo>;

    /// Binds the driver to `adev`, whose parent has set up DMA.
    ///
    /// The driver's state lives in what it registers with `scope`.
    fn probe<'bound>(
        scope: &mut Scope<'bound>,
        sleepable: Sleepable,
        adev: &'bound auxiliary::Device<Bound>,
        info: &'bound Self::IdInfo,
    ) -> Result;
}

/// Declares a module that holds one [`Driver`]. The arguments are those of `module!`.
#[macro_export]
macro_rules! module_auxiliary_driver {
    ($($field:tt)*) => {
        ::kernel::module_driver!(<T>, $crate::support::auxiliary::Adapter<T>, { $($field)* });
    };
}

/// Private, so that only the bus can call `probe` and own the scope that it returns.
struct Scoped<T>(PhantomData<T>);

impl<T: Driver> auxiliary::Driver for Scoped<T> {
    type IdInfo = T::IdInfo;
    type Data<'bound> = Scope<'bound>;

    const ID_TABLE: auxiliary::IdTable<T::IdInfo> = T::ID_TABLE;

    fn probe<'bound>(
        adev: &'bound auxiliary::Device<Core<'_>>,
        info: &'bound T::IdInfo,
    ) -> impl PinInit<Scope<'bound>, Error> + 'bound {
        let adev: &'bound auxiliary::Device<Bound> = adev;
        // SAFETY: The scope is dropped on failure, or becomes the driver's private data, which the
        // driver core drops while it unbinds the device. `T` only borrows it. A bound auxiliary
        // device has a bound parent.
        let mut scope = unsafe { Scope::new(adev.as_ref(), adev.parent()) };
        T::probe(&mut scope, Sleepable::claim(), adev, info).map(|()| scope)
    }
}

/// Registers a [`Driver`], for [`module_auxiliary_driver!`](crate::module_auxiliary_driver).
#[doc(hidden)]
pub struct Adapter<T>(PhantomData<T>);

// SAFETY: The layout is that of the adapter to which `RegistrationOps` delegates.
unsafe impl<T: Driver> driver::DriverLayout for Adapter<T> {
    type DriverType = bindings::auxiliary_driver;
    type DriverData<'bound> = Scope<'bound>;

    const DEVICE_DRIVER_OFFSET: usize = auxiliary::Adapter::<Scoped<T>>::DEVICE_DRIVER_OFFSET;
}

// SAFETY: Both functions delegate to one implementation of this trait.
unsafe impl<T: Driver> driver::RegistrationOps for Adapter<T> {
    unsafe fn register(
        adrv: &Opaque<bindings::auxiliary_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: The caller meets the same requirements.
        unsafe { auxiliary::Adapter::<Scoped<T>>::register(adrv, name, module) }
    }

    unsafe fn unregister(adrv: &Opaque<bindings::auxiliary_driver>) {
        // SAFETY: The caller meets the same requirements.
        unsafe { auxiliary::Adapter::<Scoped<T>>::unregister(adrv) }
    }
}
