// SPDX-License-Identifier: GPL-2.0

//! Completion queues that tell a kernel consumer each sender's GID.
//!
//! `struct ib_wc` has no field for it, so this module exports two C functions, which work on the
//! devices of all drivers. Those that lack [`Operations`] give [`EOPNOTSUPP`].
//!
//! C header: `include/rdma/ib_source_gid.h`

use crate::{
    bindings,
    cq::{
        self,
        KernelCalls, //
    },
    device::{
        self,
        Provider, //
    },
    object::status,
    Sleepable, //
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

pub(crate) fn install<T: Provider<Cq: Operations<T>>>(ops: &mut bindings::ib_device_ops) {
    ops.create_cq = Some(create::<T>);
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
        return unsafe { cq::create_for_kernel::<T>(cq, attr, bundle) };
    }
    plain.flags &= !FLAG;

    let calls = KernelCalls::new::<T>(Some(cq::poll_with_gids::<T>));
    // SAFETY: The arguments are this callback's, and processes go to `create_user_cq`.
    status(|| unsafe {
        cq::create::<T, _>(cq, &plain, Some(calls), |provider, request| {
            T::Cq::create_with_source_gids(provider, Sleepable::claim(), request)
        })
    })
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
        // SAFETY: The device is registered.
        if !unsafe { device::is_ours(device) } {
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
        // SAFETY: Each of our devices has a `create_cq`. A new queue is ours alone.
        unsafe {
            let cq = from_err_ptr(bindings::__ib_create_cq(
                device, None, None, context, &attr, owner,
            ))?;
            (*cq).poll_ctx = bindings::IB_POLL_DIRECT;
            Ok(cq)
        }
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
    // SAFETY: A live queue has a registered device, and has our header if that device is ours.
    let calls = unsafe { device::is_ours((*cq).device).then(|| cq::header(cq).kernel) };
    let Some(poll) = calls.flatten().and_then(|it| it.poll_with_gids) else {
        return EOPNOTSUPP.to_errno();
    };
    // SAFETY: The function was made for the queue's driver, and the caller vouches for the room.
    unsafe { poll(cq, count, wcs, gids) }
}
