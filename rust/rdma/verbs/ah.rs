// SPDX-License-Identifier: GPL-2.0

//! Addresses, and the handles that datagrams are sent to.
//!
//! This crate remembers the address of each handle, and answers `query_ah`.

use super::pd;
use crate::{
    bindings,
    common::object::{
        self,
        status, //
    },
    device::{
        Provider,
        Unregistered, //
    },
    uverbs::udata::Udata, //
};
use kernel::prelude::*;

pub use crate::common::address::{
    Address,
    Route, //
};

/// A device on which kernel consumers have address handles.
pub trait KernelProvider: Provider {
    /// Those handles.
    type KernelAh: KernelOperations<Self>;
}

/// A device on which processes create address handles through the kernel.
pub trait UserProvider: Provider {
    /// Those handles.
    type UserAh: UserOperations<Self>;
}

/// An address handle of a kernel consumer. Neither its creation nor its destructor may sleep.
pub trait KernelOperations<T: Provider>: Send + Sync + Sized {
    /// Creates a handle. The core has checked the port, and that the source GID exists.
    fn create(provider: &T, pd: &T::Pd, address: &Address) -> impl PinInit<Self, Error>;
}

/// An address handle of a process. Its destructor may sleep.
pub trait UserOperations<T: Provider>: Send + Sync + Sized {
    /// Creates a handle. The core has checked the port, and that the source GID exists.
    fn create(
        provider: &T,
        udata: Udata<'_>,
        pd: &T::Pd,
        address: &Address,
    ) -> impl PinInit<Self, Error>;
}

/// The two kinds of handle share their callbacks, so each handle says which it is.
///
/// # Invariants
///
/// `destroy` is [`object::Object::destroy`] for the driver's type that follows.
struct Header {
    address: Address,
    is_kernel: bool,
    destroy: unsafe fn(*mut bindings::ib_ah),
}

type Object<D> = object::Object<bindings::ib_ah, Header, D>;

object::declare_ref! {
    /// A kernel consumer's address handle in a request, whose type only a driver that has them
    /// names.
    ib_ah, Header, KernelProvider::KernelAh
}

impl<T> Ref<'_, T> {
    /// # Safety
    ///
    /// `raw` must be null, or a handle on a device of `T` that outlives the result.
    #[inline]
    pub(super) unsafe fn if_kernel(raw: *mut bindings::ib_ah) -> Option<Self> {
        // SAFETY: One of the create callbacks succeeded for `raw`.
        if raw.is_null() || !unsafe { Object::<()>::from_raw(raw) }.header.is_kernel {
            return None;
        }
        // SAFETY: Only `create_for_kernel` makes such a handle. The caller vouches for the rest.
        unsafe { Self::from_raw(raw) }
    }
}

impl<T: Provider> Unregistered<T> {
    fn install_ahs<D>(&mut self) {
        // A power of two is aligned for both kinds.
        self.ops.size_ib_ah = self
            .ops
            .size_ib_ah
            .max(Object::<D>::SIZE)
            .next_power_of_two();
        self.ops.query_ah = Some(query);
        self.ops.destroy_ah = Some(destroy);
    }

    /// Lets kernel consumers create address handles, and so send datagrams.
    pub fn enable_kernel_ahs(&mut self)
    where
        T: KernelProvider,
    {
        self.install_ahs::<T::KernelAh>();
        self.ops.create_ah = Some(create_for_kernel::<T>);
    }

    /// Lets processes create address handles through the kernel.
    pub fn enable_user_ahs(&mut self)
    where
        T: UserProvider,
    {
        self.install_ahs::<T::UserAh>();
        self.ops.create_user_ah = Some(create_for_user::<T>);
    }
}

/// # Safety
///
/// `ah` must be in its create callback. `D` must be the device's type for that kind of handle.
unsafe fn create<D>(
    ah: *mut bindings::ib_ah,
    address: Address,
    is_kernel: bool,
    data: impl PinInit<D, Error>,
) -> Result {
    // INVARIANT: The function is for `D`.
    let header = Header {
        address,
        is_kernel,
        destroy: Object::<D>::destroy,
    };
    // SAFETY: The core allocated `size_ib_ah` bytes, and keeps them until `destroy`.
    unsafe { Object::init(ah, data, |_| Ok(Ok(header))) }
}

/// # Safety
///
/// Only the core may call this, as `create_ah` of a device of `T`.
unsafe extern "C" fn create_for_kernel<T: KernelProvider>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core has set the domain, and keeps it and the attributes for the call.
    let ((provider, pd), attr) = unsafe { (pd::parents::<T>((*ah).pd), &*(*init).ah_attr) };
    let address = Address::from_raw(attr);
    let data = T::KernelAh::create(provider, pd, &address);
    // SAFETY: This is the create callback for a kernel consumer's handle.
    status(|| unsafe { create(ah, address, true, data) })
}

/// # Safety
///
/// Only the core may call this, as `create_user_ah` of a device of `T`.
unsafe extern "C" fn create_for_user<T: UserProvider>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the domain, and keeps it and the attributes for the call.
        let ((provider, pd), attr) = unsafe { (pd::parents::<T>((*ah).pd), &*(*init).ah_attr) };
        // SAFETY: The core has set the device, and passes its own `udata`.
        let udata = unsafe { Udata::from_raw((*ah).device, udata) }.ok_or(EINVAL)?;
        let address = Address::from_raw(attr);
        let data = T::UserAh::create(provider, udata, pd, &address);
        // SAFETY: This is the create callback for a process's handle.
        unsafe { create(ah, address, false, data) }
    })
}

/// # Safety
///
/// Only the core may call this, as `query_ah` of one of our devices.
unsafe extern "C" fn query(ah: *mut bindings::ib_ah, out: *mut bindings::rdma_ah_attr) -> c_int {
    // SAFETY: The handle lives for the call, and `out` is ours to fill.
    unsafe { out.write(Object::<()>::from_raw(ah).header.address.to_raw()) };
    0
}

/// # Safety
///
/// Only the core may call this, as `destroy_ah` of one of our devices.
unsafe extern "C" fn destroy(ah: *mut bindings::ib_ah, _flags: u32) -> c_int {
    // SAFETY: One of the create callbacks succeeded.
    let destroy = unsafe { Object::<()>::from_raw(ah) }.header.destroy;
    // SAFETY: The function is for this handle's type, and this is the core's last call on it.
    unsafe { destroy(ah) };
    0
}
