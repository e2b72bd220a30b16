// SPDX-License-Identifier: GPL-2.0

//! Address handles. The kernel resolves each address, and the driver encodes it.

use std::ffi::c_int;

use super::call::{Message, command, pointer, status};
use super::context::Context;
use super::object::Object;
use crate::abi::{self, AddressVector, DatagramOperands, ExtendedAhResponse};
use crate::errno::{EINVAL, Result, ensure};
use crate::sys::{self, ibv_ah, ibv_pd};

pub type Ah = Object<ibv_ah, AddressVector>;

pub unsafe extern "C" fn create(pd: *mut ibv_pd, attr: *mut sys::ibv_ah_attr) -> *mut ibv_ah {
    let mut response = Message::with(ExtendedAhResponse::default());
    pointer(|| {
        Ah::create(|raw| {
            // SAFETY: By the verb's contract, and `raw` is ours to fill.
            unsafe { command!(ibv_cmd_create_ah(pd, raw, attr; response)) }?;
            // SAFETY: The command has filled both fields.
            let (context, handle) = unsafe { (Context::of((*raw).context), (*raw).handle) };
            let mut av = response.driver.av;
            if context.sanitizer.is_some() {
                av.reserved[abi::AV_HANDLE_OFFSET..].copy_from_slice(&handle.to_le_bytes());
            }
            Ok(av)
        })
    })
}

pub unsafe extern "C" fn destroy(ah: *mut ibv_ah) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        if let Some(sanitizer) = &Context::of((*ah).context).sanitizer {
            sanitizer.note_call(abi::NOTE_DESTROY_AH, (*ah).handle, None);
        }
        Ah::destroy(ah, sys::ibv_cmd_destroy_ah)
    })
}

/// # Safety
///
/// `ah` must be null, or ours and alive.
pub unsafe fn destination(
    ah: *mut ibv_ah,
    remote_qpn: u32,
    remote_qkey: u32,
) -> Result<DatagramOperands> {
    ensure(!ah.is_null(), EINVAL)?;
    // SAFETY: The caller vouches for it.
    let av = *unsafe { Ah::data(ah) };
    Ok(DatagramOperands {
        remote_qpn,
        remote_qkey,
        av,
    })
}
