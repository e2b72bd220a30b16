// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows. The provider keeps nothing of its own about them.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::call::{Message, check, command, pointer, status};
use super::context::Context;
use super::object::Object;
use crate::abi;
use crate::sys::{self, ibv_mr, ibv_mw, ibv_pd, verbs_mr};

type Mr = Object<verbs_mr, ()>;
type Mw = Object<ibv_mw, ()>;

pub unsafe extern "C" fn register(
    pd: *mut ibv_pd,
    start: *mut c_void,
    len: usize,
    iova: u64,
    access: c_int,
) -> *mut ibv_mr {
    let (mut request, mut response) = (Message::with(()), Message::with(()));
    // SAFETY: By the verb's contract, and `raw` is ours to fill.
    let fill = |raw| unsafe {
        command!(ibv_cmd_reg_mr(pd, start, len, iova, access, raw; request, response))
    };
    pointer(|| Mr::create(fill))
}

pub unsafe extern "C" fn register_dma_buf(
    pd: *mut ibv_pd,
    offset: u64,
    len: usize,
    iova: u64,
    fd: c_int,
    access: c_int,
) -> *mut ibv_mr {
    // SAFETY: By the verb's contract, and `raw` is ours to fill.
    let fill = |raw| unsafe {
        sys::ibv_cmd_reg_dmabuf_mr(pd, offset, len, iova, fd, access, raw, ptr::null_mut())
    };
    pointer(|| Mr::create(|raw| check(fill(raw))))
}

pub unsafe extern "C" fn reregister(
    mr: *mut verbs_mr,
    flags: c_int,
    pd: *mut ibv_pd,
    start: *mut c_void,
    len: usize,
    access: c_int,
) -> c_int {
    let (mut request, mut response) = (Message::with(()), Message::with(()));
    let (flags, iova) = (flags as u32, start.addr() as u64);
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        command!(ibv_cmd_rereg_mr(mr, flags, start, len, iova, access, pd; request, response))
    })
}

pub unsafe extern "C" fn deregister(mr: *mut verbs_mr) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        if let Some(sanitizer) = &Context::of((*mr).ibv_mr.context).sanitizer {
            sanitizer.note_call(abi::NOTE_DESTROY_REGION, (*mr).ibv_mr.lkey, None);
        }
        Mr::destroy(mr, sys::ibv_cmd_dereg_mr)
    })
}

pub unsafe extern "C" fn import(pd: *mut ibv_pd, handle: u32) -> *mut ibv_mr {
    // SAFETY: By the verb's contract, and `raw` is ours to fill.
    pointer(|| Mr::create(|raw| check(unsafe { sys::ibv_cmd_query_mr(pd, raw, handle) })))
}

pub unsafe extern "C" fn unimport(mr: *mut ibv_mr) {
    // SAFETY: By the verb's contract.
    unsafe { Mr::free(mr) }
}

pub unsafe extern "C" fn create_window(pd: *mut ibv_pd, kind: sys::ibv_mw_type) -> *mut ibv_mw {
    let (mut request, mut response) = (Message::with(()), Message::with(()));
    pointer(|| {
        // SAFETY: By the verb's contract.
        unsafe { Context::of((*pd).context) }.require(abi::EXT_WINDOWS)?;
        // SAFETY: As above, and `raw` is ours to fill.
        Mw::create(|raw| unsafe { command!(ibv_cmd_alloc_mw(pd, kind, raw; request, response)) })
    })
}

pub unsafe extern "C" fn destroy_window(mw: *mut ibv_mw) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe { Mw::destroy(mw, sys::ibv_cmd_dealloc_mw) })
}
