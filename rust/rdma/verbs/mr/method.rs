// SPDX-License-Identifier: GPL-2.0

//! A driver's own ioctl methods on regions.

use super::Object;
use crate::{
    bindings,
    common::object::status,
    device::{
        Provider,
        Unregistered, //
    },
    uverbs::ioctl::{
        Call,
        Method,
        Output, //
    }, //
};
use kernel::prelude::*;

/// A method of memory regions, for [`add_mr_method`](Unregistered::add_mr_method).
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::{device::Provider, ioctl::{Call, MrMethod, Output, DRIVER_IDS}, mr::Operations};
///
/// struct QueryKey;
///
/// const KEY: u16 = DRIVER_IDS + 1;
///
/// impl<T: Provider<Mr: Operations<T>>> MrMethod<T> for QueryKey {
///     const ID: u16 = DRIVER_IDS;
///     const HANDLE: u16 = DRIVER_IDS;
///     const OUTPUTS: &'static [Output] = &[Output::of::<u32>(KEY)];
///
///     fn call(mr: &T::Mr, call: &Call<'_>) -> Result {
///         call.write(KEY, &mr.keys().local)
///     }
/// }
/// ```
pub trait MrMethod<T: Provider> {
    /// The method's number: one of the first 8 from [`DRIVER_IDS`](crate::ioctl::DRIVER_IDS).
    const ID: u16;

    /// The attribute that names the region. Attributes have the first 31 numbers from
    /// there, one each.
    const HANDLE: u16;

    /// What the method returns.
    const OUTPUTS: &'static [Output];

    /// Runs the method on one of the calling process's regions.
    fn call(mr: &T::Mr, call: &Call<'_>) -> Result;
}

impl<T: Provider> Unregistered<T> {
    /// Lets processes call `M` on their regions. Numbers that are out of range or taken are
    /// refused.
    pub fn add_mr_method<M: MrMethod<T>>(&mut self) -> Result {
        let object = bindings::UVERBS_OBJECT_MR as u16;
        let method = Method::on_object(object, M::ID, M::HANDLE, M::OUTPUTS, call::<T, M>)?;
        self.methods.add(method)
    }
}

/// # Safety
///
/// Only the core may call this, as the handler of `M` on a device of `T`.
unsafe extern "C" fn call<T: Provider, M: MrMethod<T>>(
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The handle is mandatory, so the core has looked a region of this device up, and holds
    // it for the call.
    let mr =
        unsafe { Object::<T>::from_raw(bindings::uverbs_attr_get_obj(bundle, M::HANDLE).cast()) };
    // SAFETY: The method was declared with these outputs, and the driver only borrows the value.
    let call = unsafe { Call::new(bundle, M::OUTPUTS) };
    status(|| M::call(&mr.data, &call))
}
