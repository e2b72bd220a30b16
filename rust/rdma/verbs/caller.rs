// SPDX-License-Identifier: GPL-2.0

//! Who calls a verb.

use crate::{
    bindings,
    device::Provider,
    support::sync::Sleepable,
    uverbs::{
        context,
        udata::Udata, //
    }, //
};
use kernel::prelude::*;
use zerocopy::Immutable;

/// The caller of a verb that may sleep.
pub enum Caller<'a, T: Provider> {
    /// A consumer in the kernel.
    Kernel(Sleepable),
    /// A process, with its context on the device.
    User(Udata<'a>, &'a T::Context),
}

impl<T: Provider> Clone for Caller<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Provider> Copy for Caller<'_, T> {}

impl<'a, T: Provider> Caller<'a, T> {
    /// # Safety
    ///
    /// `udata` must be null, or meet the requirements of [`Udata::from_raw`] for a device of `T`
    /// and for a command that comes after the context's creation.
    pub(crate) unsafe fn from_raw(
        device: *mut bindings::ib_device,
        udata: *mut bindings::ib_udata,
    ) -> Result<Self> {
        // SAFETY: The caller meets the same requirements.
        let Some(user) = (unsafe { Udata::from_raw(device, udata) }) else {
            return Ok(Self::Kernel(Sleepable::claim()));
        };
        // SAFETY: `udata` is part of the command's attribute bundle.
        let context = unsafe { bindings::rdma_udata_to_ucontext(udata) };
        if context.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The context is on a device of `T`, and lasts for the command.
        let context = unsafe { context::Object::<T::Context>::from_raw(context) };
        Ok(Self::User(user, &context.data))
    }

    /// Refuses a process that brings a buffer of its own for a queue, in one of the attributes
    /// `ids`. The device would know nothing of it.
    pub(super) fn refuse_own_buffers(&self, ids: &[u32]) -> Result {
        match self {
            Self::User(udata, _) if ids.iter().any(|&id| udata.has_attribute(id)) => {
                Err(EOPNOTSUPP)
            }
            _ => Ok(()),
        }
    }

    /// Returns proof that the call may sleep.
    pub fn sleepable(&self) -> Sleepable {
        match self {
            Self::Kernel(sleepable) => *sleepable,
            Self::User(udata, _) => udata.sleepable(),
        }
    }

    /// Returns the context of a calling process.
    pub fn context(&self) -> Option<&'a T::Context> {
        match self {
            Self::Kernel(_) => None,
            Self::User(_, context) => Some(context),
        }
    }

    /// Sends `response` to a calling process, as [`Udata::respond`] does.
    pub fn respond<R: IntoBytes + Immutable>(&self, response: &R) -> Result {
        match self {
            Self::Kernel(_) => Ok(()),
            Self::User(udata, _) => udata.respond(response),
        }
    }
}
