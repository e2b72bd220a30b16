// SPDX-License-Identifier: GPL-2.0

//! XRC domains, which join the target queue pairs and the shared receive queues of processes.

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
    device::{
        self,
        Unregistered, //
    }, //
};
use kernel::prelude::*;

/// A device with XRC.
pub trait Provider: device::Provider {
    /// Its XRC domains.
    type Xrcd: Operations<Self>;
}

/// An XRC domain. Processes share it, so it can outlast the context that created it.
pub trait Operations<T: device::Provider>: Send + Sync + Sized {
    /// Creates a domain.
    fn create(provider: &T, caller: Caller<'_, T>) -> impl PinInit<Self, Error>;
}

type Object<T> = object::Object<bindings::ib_xrcd, (), <T as Provider>::Xrcd>;

object::declare_ref! {
    /// An XRC domain in a request, whose type only a driver that has them names.
    ib_xrcd, (), Provider::Xrcd
}

impl<T: Provider> Unregistered<T> {
    /// Offers XRC to processes: its domains, its two types of queue pair, and with
    /// [`Self::enable_srqs`] its shared receive queues. It also has a
    /// [`Capability`](device::Capability).
    pub fn enable_xrc(&mut self) {
        self.ops.size_ib_xrcd = Object::<T>::SIZE;
        self.ops.alloc_xrcd = Some(create::<T>);
        self.ops.dealloc_xrcd = Some(destroy::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `alloc_xrcd` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    xrcd: *mut bindings::ib_xrcd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device.
        let device = unsafe { (*xrcd).device };
        // SAFETY: The device is registered, and `udata` is the core's.
        let (provider, caller) =
            unsafe { (provider::<T>(device), Caller::from_raw(device, udata)?) };
        let data = T::Xrcd::create(provider, caller);
        // SAFETY: The core allocated `size_ib_xrcd` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(xrcd, data, no_header) }
    })
}

/// This ignores the driver data, as it must not fail: the core would count one more user of a
/// domain that has no file, and never destroy it.
///
/// # Safety
///
/// Only the core may call this, as `dealloc_xrcd` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    xrcd: *mut bindings::ib_xrcd,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the domain.
    unsafe { Object::<T>::destroy(xrcd) };
    0
}
