// SPDX-License-Identifier: GPL-2.0

//! The driver's private exchange with userspace.
//!
//! C header: [`include/rdma/uverbs_ioctl.h`](srctree/include/rdma/uverbs_ioctl.h)

use crate::{
    bindings,
    support::sync::Sleepable, //
};
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use zerocopy::Immutable;

/// The request and the response that a userspace provider exchanges with its driver.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::Udata;
///
/// #[derive(FromBytes, IntoBytes)]
/// #[repr(C)]
/// struct Request {
///     address: u64,
///     /// Older providers do not send this.
///     flags: u64,
/// }
///
/// fn exchange(udata: Udata<'_>, handle: u32) -> Result<Request> {
///     let request = udata.request(core::mem::offset_of!(Request, flags))?;
///     udata.respond(&handle)?;
///     Ok(request)
/// }
/// ```
///
/// # Invariants
///
/// For `'a`, the current task is running a user's command on `device`, and `raw` is that command's
/// driver data.
#[derive(Clone, Copy)]
pub struct Udata<'a> {
    raw: NonNull<bindings::ib_udata>,
    device: *mut bindings::ib_device,
    sleepable: Sleepable,
    _command: PhantomData<&'a ()>,
}

impl Udata<'_> {
    /// Returns [`None`] for a null `udata`, which stands for a caller in the kernel.
    ///
    /// # Safety
    ///
    /// Any other `udata` must be what the core passed to the running callback on `device`, and the
    /// result must not outlive that callback.
    pub(crate) unsafe fn from_raw(
        device: *mut bindings::ib_device,
        udata: *mut bindings::ib_udata,
    ) -> Option<Self> {
        // INVARIANT: The core passes driver data only from a user's command.
        NonNull::new(udata).map(|raw| Self {
            raw,
            device,
            sleepable: Sleepable::claim(),
            _command: PhantomData,
        })
    }

    pub(crate) fn device(&self) -> *mut bindings::ib_device {
        self.device
    }

    /// Returns whether the command has the core's attribute `id`.
    pub(crate) fn has_attribute(&self, id: u32) -> bool {
        let is_in_range = id < 1 << (bindings::UVERBS_API_ATTR_KEY_BITS - 1);
        // SAFETY: `raw` is part of a command's attribute bundle, which has a bit for such an `id`.
        is_in_range && unsafe { bindings::ib_udata_has_attr(self.raw.as_ptr(), id) }
    }

    /// Returns proof that the call may sleep.
    pub fn sleepable(&self) -> Sleepable {
        self.sleepable
    }

    /// Copies the request in.
    ///
    /// One of fewer than `min_len` bytes gives [`EINVAL`]. A short one is padded with zeroes. A
    /// long one gives [`EOPNOTSUPP`] unless the excess is zero.
    pub fn request<R: FromBytes + IntoBytes>(&self, min_len: usize) -> Result<R> {
        let mut request = R::new_zeroed();
        let bytes = request.as_mut_bytes();
        // SAFETY: `raw` is valid by the type invariant, and `bytes` can take any `bytes.len()`
        // bytes.
        to_result(unsafe {
            bindings::_ib_copy_validate_udata_in(
                self.raw.as_ptr(),
                bytes.as_mut_ptr().cast(),
                bytes.len(),
                min_len,
            )
        })?;
        Ok(request)
    }

    /// Copies in the start of the request, padded with zeroes, and ignores whatever follows.
    ///
    /// This is for a handshake, whose response says which parts were understood.
    pub fn request_prefix<R: FromBytes + IntoBytes>(&self) -> Result<R> {
        let mut request = R::new_zeroed();
        let (raw, bytes) = (self.raw.as_ptr(), request.as_mut_bytes());
        // SAFETY: `raw` is valid by the type invariant, and `bytes` can take any `bytes.len()`
        // bytes.
        to_result(unsafe {
            bindings::ib_copy_from_udata(
                bytes.as_mut_ptr().cast(),
                raw,
                bytes.len().min((*raw).inlen),
            )
        })?;
        Ok(request)
    }

    /// Returns how many bytes of response the provider has room for.
    pub fn response_len(&self) -> usize {
        // SAFETY: `raw` is valid, by the type invariant.
        unsafe { (*self.raw.as_ptr()).outlen }
    }

    /// Copies `response` out, cut or padded with zeroes to [`Self::response_len`].
    pub fn respond<R: IntoBytes + Immutable>(&self, response: &R) -> Result {
        let bytes = response.as_bytes();
        // SAFETY: `raw` is valid by the type invariant, and `bytes` is valid for reads.
        to_result(unsafe {
            bindings::_ib_respond_udata(self.raw.as_ptr(), bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// Serves a verb that has no request and no response: checks the one and clears the other.
    pub fn exchange_nothing(&self) -> Result {
        // SAFETY: `raw` is valid, by the type invariant.
        to_result(unsafe { bindings::ib_no_udata_io(self.raw.as_ptr()) })
    }
}

/// Has `prepare` answer the driver data of a destroy callback, if there is any to answer.
///
/// The core passes some only for a process's own command to destroy the object. Only then does it
/// keep an object whose callback fails.
///
/// # Safety
///
/// `udata` must be the argument of the running destroy callback on `device`.
pub(crate) unsafe fn before_destroy(
    device: *mut bindings::ib_device,
    udata: *mut bindings::ib_udata,
    prepare: impl FnOnce(Udata<'_>) -> Result,
) -> Result {
    // SAFETY: A device that has objects is valid, and its operations do not change.
    let is_robust = unsafe { (*device).ops.uverbs_robust_udata() } != 0;
    // SAFETY: `udata` is null or valid.
    let has_data = unsafe { udata.as_ref() }.is_some_and(|it| it.inlen != 0 || it.outlen != 0);
    if !is_robust || !has_data {
        return Ok(());
    }
    // SAFETY: With data in it, `udata` is that of a process's command.
    unsafe { Udata::from_raw(device, udata) }.map_or(Ok(()), prepare)
}
