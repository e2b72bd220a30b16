// SPDX-License-Identifier: GPL-2.0

//! Completion queues that tell a kernel consumer each sender's GID.
//!
//! `struct ib_wc` has no field for it, so this module exports two C functions, which work on the
//! devices of all drivers. Those that lack [`Operations`] give [`EOPNOTSUPP`].
//!
//! C header: `include/rdma/ib_source_gid.h`

use super::cq;
use crate::{
    bindings,
    common::object::status,
    device::{
        registration::is_ours,
        Provider,
        Unregistered, //
    },
    support::sync::Sleepable, //
};
use kernel::{
    error::from_err_ptr,
    prelude::*, //
};

/// A completion queue that can report source GIDs.
pub trait Operations<T: Provider>: cq::KernelOperations<T> {
    /// Creates a kernel consumer's queue whose receive completions carry a
    /// [`source_gid`](crate::wc::Completion::source_gid).
    fn create_with_source_gids(
        provider: &T,
        sleepable: Sleepable,
        request: cq::Request,
    ) -> impl PinInit<Self, Error>;
}

/// Carries the wish through `ib_create_cq`. Only our own devices get to see this creation flag.
const FLAG: u32 = 1 << 31;

impl<T: Provider<Cq: Operations<T>>> Unregistered<T> {
    /// Lets kernel consumers ask for the source GID of what they receive.
    pub fn enable_source_gids(&mut self) {
        cq::install_create::<T>(&mut self.ops, create::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `create_cq` of a device of `T` that also has `create_user_cq`.
unsafe extern "C" fn create<T: Provider<Cq: Operations<T>>>(
    cq: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The attributes are valid for the call.
    let mut plain = unsafe { attr.read() };
    if plain.flags & FLAG == 0 {
        // SAFETY: The arguments are passed on as they came.
        return unsafe { cq::create_plain::<T>(cq, attr, bundle) };
    }
    plain.flags &= !FLAG;

    let sleepable = Sleepable::claim();
    let construct =
        |provider, request| T::Cq::create_with_source_gids(provider, sleepable, request);
    // SAFETY: The arguments are this callback's, and processes go to `create_user_cq`.
    status(|| unsafe { cq::create_for_kernel::<T, _>(cq, &plain, true, construct) })
}

/// # Safety
///
/// `device` must be registered, and the caller must be able to sleep.
#[no_mangle]
unsafe extern "C" fn ib_create_source_gid_cq(
    device: *mut bindings::ib_device,
    context: *mut c_void,
    entries: c_int,
) -> *mut bindings::ib_cq {
    let create = || {
        if !is_ours(device) {
            return Err(EOPNOTSUPP);
        }
        let attr = bindings::ib_cq_init_attr {
            cqe: u32::try_from(entries)
                .ok()
                .filter(|&entries| entries > 0)
                .ok_or(EINVAL)?,
            comp_vector: 0,
            flags: FLAG,
        };
        let owner = c"rust_rdma".as_char_ptr();
        // SAFETY: Each of our devices has a `create_cq`.
        let cq = unsafe { bindings::__ib_create_cq(device, None, None, context, &attr, owner) };
        let cq = from_err_ptr(cq)?;
        // SAFETY: A new queue is ours alone.
        unsafe { (*cq).poll_ctx = bindings::IB_POLL_DIRECT };
        Ok(cq)
    };
    create().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// `cq` must be a live queue, and `wcs` and `gids` must each have room for `count` elements.
#[no_mangle]
unsafe extern "C" fn ib_poll_source_gid_cq(
    cq: *mut bindings::ib_cq,
    count: c_int,
    wcs: *mut bindings::ib_wc,
    gids: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: A live queue is valid, and has our header if its device is ours.
    let poll = unsafe { is_ours((*cq).device).then(|| cq::header(cq).poll_with_gids) };
    let Some(poll) = poll.flatten() else {
        return EOPNOTSUPP.to_errno();
    };
    // SAFETY: The function was made for the queue's driver, and the caller vouches for the room.
    unsafe { poll(cq, count, wcs, gids) }
}
