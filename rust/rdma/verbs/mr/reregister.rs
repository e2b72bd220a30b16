// SPDX-License-Identifier: GPL-2.0

//! Changes to a process's region.

use super::{
    create,
    AccessFlags,
    Keys,
    Object,
    Operations,
    Purpose, //
};
use crate::{
    bindings,
    device::{
        Provider,
        Unregistered, //
    },
    uverbs::udata::Udata,
    verbs::pd, //
};
use core::ptr;
use kernel::prelude::*;

/// Memory of a process.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// Where it starts in the process.
    pub address: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The address that work requests will use for its first byte.
    pub iova: u64,
}

/// What a process asks to change about a region.
#[non_exhaustive]
pub struct Reregistration<'a, T: Provider> {
    /// Its domain, whether that changes or not.
    pub pd: &'a T::Pd,
    /// Whether it does.
    pub moves: bool,
    /// Other memory.
    pub range: Option<Range>,
    /// Other rights. Memory that was pinned for reading must be pinned again to be written.
    pub access: Option<AccessFlags>,
}

/// Memory regions that a process can change.
pub trait Reregister<T: Provider>: Operations<T> {
    /// Applies `change`, or nothing of it. Returns [`None`] if it was made in place, and otherwise
    /// a region to replace this one, which is then dropped.
    ///
    /// Either way [`Operations::keys`] is asked again.
    fn reregister(
        &self,
        provider: &T,
        udata: Udata<'_>,
        change: &Reregistration<'_, T>,
    ) -> Result<Option<impl PinInit<Self, Error>>>;
}

impl<T: Provider<Mr: Reregister<T>>> Unregistered<T> {
    /// Lets processes change their regions.
    pub fn enable_reregistration(&mut self) {
        self.ops.rereg_user_mr = Some(reregister::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `rereg_user_mr` of a device of `T`.
unsafe extern "C" fn reregister<T: Provider<Mr: Reregister<T>>>(
    mr: *mut bindings::ib_mr,
    flags: c_int,
    address: u64,
    len: u64,
    iova: u64,
    access: c_int,
    pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    let has = |flag: u32| flags as u32 & flag != 0;
    let reregister = || {
        // SAFETY: The region and the domain live for the call, on one device.
        let (old, (provider, domain)) =
            unsafe { (Object::<T>::from_raw(mr), pd::parents::<T>(pd)) };
        // SAFETY: `udata` is the core's.
        let udata = unsafe { Udata::from_raw((*pd).device, udata) }.ok_or(EINVAL)?;
        let change = Reregistration {
            pd: domain,
            moves: has(bindings::IB_MR_REREG_PD),
            range: has(bindings::IB_MR_REREG_TRANS).then_some(Range { address, len, iova }),
            access: has(bindings::IB_MR_REREG_ACCESS).then(|| AccessFlags::from_raw(access)),
        };
        let Some(new) = old.data.reregister(provider, udata, &change)? else {
            let Keys { local, remote } = old.data.keys();
            // SAFETY: The core has the region locked for writing, and the keys are the driver's.
            unsafe { ((*mr).lkey, (*mr).rkey) = (local, remote) };
            return Ok(ptr::null_mut());
        };
        let (iova, len) = match change.range {
            Some(_) => (iova, len),
            // SAFETY: The core has the region locked.
            None => unsafe { ((*mr).iova, (*mr).length) },
        };
        create::<T>(Purpose::User { iova, len }, new)
    };
    reregister().unwrap_or_else(Error::to_ptr)
}
