// SPDX-License-Identifier: GPL-2.0

//! The functions of `pvrdmadv.h`. Unlike the verbs, these can be given another provider's objects.

use std::ffi::c_int;

use super::ah::Ah;
use super::call::{array, pointer, status};
use super::context::{Context, copy_out};
use super::{cq, device, poll};
use crate::errno::{EINVAL, ENOENT, EOPNOTSUPP, Result, ensure};
use crate::sys::{self, ibv_context, ibv_cq_ex, pvrdmadv_cq, pvrdmadv_cq_init_attr};
use crate::{abi, completion};

/// # Safety
///
/// `context` must be open for `'a`, on any device.
unsafe fn ours<'a>(context: *mut ibv_context) -> Result<&'a Context> {
    // SAFETY: The caller vouches for it, and a context on our device is ours.
    unsafe { device::is_ours((*context).device).then(|| Context::of(context)) }.ok_or(EOPNOTSUPP)
}

/// # Safety
///
/// `out` must have `size` bytes.
unsafe fn answer<T>(value: T, out: *mut T, size: u32) -> Result {
    ensure(size as usize >= size_of::<T>(), EINVAL)?;
    // SAFETY: The caller vouches for it.
    unsafe { copy_out(&value, out, size as usize) };
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_is_supported(device: *mut sys::ibv_device) -> bool {
    // SAFETY: By the function's manual page.
    unsafe { device::is_ours(device) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_query_device(
    context: *mut ibv_context,
    out: *mut sys::pvrdmadv_device_attr,
    size: u32,
) -> c_int {
    status(|| {
        // SAFETY: By the function's manual page.
        let features = unsafe { ours(context) }?.features;
        let caps = [
            (abi::EXT_SOURCE_GID, sys::PVRDMADV_DEVICE_CAPS_SOURCE_GID),
            (abi::EXT_LOOPBACK, sys::PVRDMADV_DEVICE_CAPS_LOOPBACK),
            (
                abi::EXT_QUIET_DOORBELLS,
                sys::PVRDMADV_DEVICE_CAPS_QUIET_DOORBELLS,
            ),
        ];
        let attr = sys::pvrdmadv_device_attr {
            comp_mask: 0,
            device_caps: caps
                .iter()
                .filter(|it| features & it.0 != 0)
                .map(|it| it.1)
                .sum(),
            max_inline_data: abi::MAX_INLINE_DATA,
        };
        // SAFETY: As above.
        unsafe { answer(attr, out, size) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_query_ah(
    ah: *mut sys::ibv_ah,
    out: *mut sys::pvrdmadv_ah_attr,
    size: u32,
) -> c_int {
    status(|| {
        // SAFETY: By the function's manual page, and a handle of our context is ours.
        let vector = unsafe { ours((*ah).context).map(|_| Ah::data(ah)) }?;
        let loops_back = vector.reserved[0] & abi::AV_LOOPBACK != 0;
        let flags = if loops_back {
            sys::PVRDMADV_AH_LOOPBACK as u16
        } else {
            0
        };
        // SAFETY: As above.
        unsafe {
            answer(
                sys::pvrdmadv_ah_attr {
                    comp_mask: 0,
                    flags,
                    dmac: vector.dmac,
                },
                out,
                size,
            )
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_create_cq(
    raw_context: *mut ibv_context,
    attr: *mut sys::ibv_cq_init_attr_ex,
    own: *mut pvrdmadv_cq_init_attr,
    size: u32,
) -> *mut ibv_cq_ex {
    pointer(|| {
        // SAFETY: By the function's manual page.
        let (context, attr, bytes) =
            unsafe { (ours(raw_context)?, &*attr, array(own.cast::<u8>(), size)?) };
        let newer = bytes
            .get(size_of::<pvrdmadv_cq_init_attr>()..)
            .ok_or(EINVAL)?;
        // SAFETY: It has been found to be long enough.
        let pvrdmadv_cq_init_attr {
            comp_mask,
            wc_flags,
        } = unsafe { *own };
        let unknown = comp_mask | (wc_flags & !u64::from(sys::PVRDMADV_WC_EX_WITH_SGID));
        ensure(
            unknown == 0 && newer.iter().all(|&byte| byte == 0),
            EOPNOTSUPP,
        )?;
        if wc_flags != 0 {
            context.require(abi::EXT_SOURCE_GID)?;
        }
        // SAFETY: The arguments are those of `ibv_create_cq_ex`, which would take the last step.
        unsafe {
            let cq = cq::new(raw_context, attr, wc_flags != 0)?;
            sys::verbs_init_cq(cq, raw_context, attr.channel, attr.cq_context);
            Ok(cq.cast())
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_cq_from_ibv_cq_ex(cq: *mut ibv_cq_ex) -> *mut pvrdmadv_cq {
    // SAFETY: By the function's manual page.
    pointer(|| unsafe { ours((*cq).context) }.map(|_| cq.cast()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_wc_read_sgid(cq: *mut pvrdmadv_cq, out: *mut sys::ibv_gid) -> c_int {
    let read =
        |it: &abi::LargeCqe| (it.base.wc_flags & abi::WC_WITH_SOURCE_GID != 0).then_some(it.sgid);
    status(|| {
        // SAFETY: By the function's manual page, `cq` is one of ours that is being polled.
        let raw = unsafe { poll::current(cq.cast(), read) }.ok_or(ENOENT)?;
        // SAFETY: By the function's manual page.
        unsafe { out.write(sys::ibv_gid { raw }) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvrdmadv_wc_read_network_type(
    cq: *mut pvrdmadv_cq,
    out: *mut sys::pvrdmadv_network_type,
) -> c_int {
    let read = |it: &abi::LargeCqe| completion::network_type(&it.base);
    // SAFETY: As above.
    status(|| unsafe { poll::current(cq.cast(), read).map(|kind| out.write(kind)) }.ok_or(ENOENT))
}
