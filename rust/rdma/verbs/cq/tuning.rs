// SPDX-License-Identifier: GPL-2.0

//! Changes to a completion queue that is in use.

use super::{
    Object,
    Operations, //
};
use crate::{
    bindings,
    common::object::status,
    device::{
        self,
        Provider,
        Unregistered, //
    },
    support::sync::Sleepable,
    uverbs::udata::Udata, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        atomic_store,
        Relaxed, //
    }, //
};

/// A completion queue that its process can resize.
pub trait Resize<T: Provider>: Operations<T> {
    /// Makes room for at least `entries`, which is not zero, and keeps the entries that are there.
    ///
    /// [`Operations::entries`] is then asked again.
    fn resize(&self, udata: Udata<'_>, entries: u32) -> Result;
}

/// A completion queue whose notifications can wait for more completions.
pub trait Moderate<T: Provider>: Operations<T> {
    /// Has each notification wait until there are `count` completions, or for `period`
    /// microseconds. Neither has been checked against the device's limits.
    fn moderate(&self, sleepable: Sleepable, count: u16, period: u16) -> Result;
}

impl<T: Provider> Unregistered<T> {
    /// Lets processes resize their completion queues.
    pub fn enable_cq_resizing(&mut self)
    where
        T::Cq: Resize<T>,
    {
        self.ops.resize_user_cq = Some(resize::<T>);
    }

    /// Lets processes and kernel consumers moderate their completion queues.
    pub fn enable_cq_moderation(&mut self)
    where
        T::Cq: Moderate<T>,
    {
        self.ops.modify_cq = Some(moderate::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `resize_user_cq` of a device of `T`.
unsafe extern "C" fn resize<T: Provider<Cq: Resize<T>>>(
    cq: *mut bindings::ib_cq,
    wanted: c_uint,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The queue lives for the call.
        let (data, device) = unsafe { (&Object::<T>::from_raw(cq).data, (*cq).device) };
        // SAFETY: The device is registered, and `udata` is the core's.
        let (log, udata) = unsafe { (&device::fixed(device).log, Udata::from_raw(device, udata)) };
        c_int::try_from(wanted)?;
        data.resize(udata.ok_or(EINVAL)?, wanted)?;
        let entries = data.entries();
        if entries < wanted {
            return Err(log.refuse(fmt!("a CQ of {wanted} entries has only {entries}")));
        }
        // SAFETY: The field is the driver's to set. Two resizes can race, and the core only reads.
        unsafe { atomic_store(&raw mut (*cq).cqe, c_int::try_from(entries)?, Relaxed) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_cq` of a device of `T`.
unsafe extern "C" fn moderate<T: Provider<Cq: Moderate<T>>>(
    cq: *mut bindings::ib_cq,
    count: u16,
    period: u16,
) -> c_int {
    // SAFETY: The queue lives for the call.
    let data = unsafe { &Object::<T>::from_raw(cq).data };
    status(|| data.moderate(Sleepable::claim(), count, period))
}
