// SPDX-License-Identifier: GPL-2.0

//! The functions of `ibv_wr_post(3)`. The send queue is locked from `start` to `complete` or
//! `abort`, and the verb's contract allows the others only in between.

use std::ffi::{c_int, c_void};
use std::iter::once;

use super::ah;
use super::call::{array, guard, status};
use super::post::{binding, bytes, segments};
use super::qp::Qp;
use crate::abi::{self, Sge};
use crate::errno::{EINVAL, EOPNOTSUPP, Result, ensure};
use crate::send::{Operation, SendQueue};
use crate::sys::{self, ibv_qp_ex};

/// # Safety
///
/// `qp` must be ours, and this thread must be between `start` and the end of its batch.
unsafe fn locked(qp: *mut ibv_qp_ex, action: impl FnOnce(&mut SendQueue) -> Result) -> Result {
    // SAFETY: So the thread holds the lock.
    unsafe {
        Qp::data(qp)
            .sends
            .as_ref()
            .ok_or(EINVAL)?
            .while_held(action)
    }
}

/// # Safety
///
/// As for [`locked`].
unsafe fn step(qp: *mut ibv_qp_ex, step: impl FnOnce(&mut SendQueue) -> Result) {
    let action = |queue: &mut SendQueue| {
        queue.in_batch(step);
        Ok(())
    };
    // SAFETY: The caller vouches for it. The batch remembers a failure.
    let _ = guard(|| unsafe { locked(qp, action) });
}

/// # Safety
///
/// As for [`locked`].
unsafe fn finish(qp: *mut ibv_qp_ex, action: impl FnOnce(&mut SendQueue) -> Result) -> c_int {
    // SAFETY: The caller vouches for it.
    let outcome = status(|| unsafe { locked(qp, action) });
    // SAFETY: As above, and this ends the batch.
    unsafe { Qp::data(qp).sends.iter().for_each(|it| it.release()) };
    outcome
}

unsafe extern "C" fn start(qp: *mut ibv_qp_ex) {
    // SAFETY: By the verb's contract, and a queue pair never moves.
    unsafe { Qp::data(qp).sends.iter().for_each(|it| it.acquire()) };
}

unsafe extern "C" fn complete(qp: *mut ibv_qp_ex) -> c_int {
    // SAFETY: By the verb's contract.
    let is_open = unsafe { Qp::data(qp) }.open_sends().is_some();
    let complete = |queue: &mut SendQueue| {
        queue.in_batch(|_| ensure(is_open, EINVAL));
        queue.complete_batch()
    };
    // SAFETY: As above.
    unsafe { finish(qp, complete) }
}

unsafe extern "C" fn abort(qp: *mut ibv_qp_ex) {
    let abort = |queue: &mut SendQueue| {
        queue.abort_batch();
        Ok(())
    };
    // SAFETY: By the verb's contract.
    unsafe { finish(qp, abort) };
}

/// Makes a function that begins a request for `$operation`, which is a `Result`.
macro_rules! begin {
    (|| $operation:expr) => { begin!(| | $operation) };
    (|$($argument:ident: $type:ty),*| $operation:expr) => {{
        unsafe extern "C" fn begin(qp: *mut ibv_qp_ex, $($argument: $type),*) {
            // SAFETY: By the verb's contract.
            let (id, flags) = unsafe { ((*qp).wr_id, (*qp).wr_flags) };
            let begin = |queue: &mut SendQueue| queue.begin(id, flags, $operation?);
            // SAFETY: As above.
            unsafe { step(qp, begin) }
        }
        Some(begin)
    }};
}

/// Makes a function that adds something to the request in `$queue`.
macro_rules! set {
    (|$queue:ident, $($argument:ident: $type:ty),*| $action:expr) => {{
        unsafe extern "C" fn set(qp: *mut ibv_qp_ex, $($argument: $type),*) {
            let set = |$queue: &mut SendQueue| $action;
            // SAFETY: By the verb's contract.
            unsafe { step(qp, set) }
        }
        Some(set)
    }};
}

fn flush(
    (rkey, remote_addr): (u32, u64),
    len: usize,
    placement: u8,
    level: u8,
) -> Result<Operation> {
    let whole_region = u32::from(level) == sys::IBV_FLUSH_MR;
    let is_known = (1..=abi::FLUSH_GLOBAL | abi::FLUSH_PERSISTENT).contains(&placement);
    ensure(
        is_known && (whole_region || u32::from(level) == sys::IBV_FLUSH_RANGE),
        EINVAL,
    )?;
    Ok(Operation::flush(abi::FlushOperands {
        remote_addr,
        rkey,
        length: if whole_region {
            0
        } else {
            len.try_into().or(Err(EINVAL))?
        },
        // The device numbers these as the verbs do.
        placement,
        whole_region: whole_region.into(),
        reserved: [0; 6],
    }))
}

fn plain(opcode: u32, extra: u32) -> Result<Operation> {
    Ok(Operation::plain(opcode, extra))
}

fn rdma(opcode: u32, at: (u32, u64), immediate: u32) -> Result<Operation> {
    Ok(Operation::rdma(opcode, at, immediate))
}

fn atomic(opcode: u32, at: (u32, u64), compare_add: u64, swap: u64) -> Result<Operation> {
    Ok(Operation::atomic(opcode, at, compare_add, swap))
}

pub fn install(qp: &mut ibv_qp_ex) {
    qp.wr_start = Some(start);
    qp.wr_complete = Some(complete);
    qp.wr_abort = Some(abort);

    qp.wr_send = begin!(|| plain(abi::WR_SEND, 0));
    qp.wr_send_imm = begin!(|data: u32| plain(abi::WR_SEND_WITH_IMM, data));
    qp.wr_send_inv = begin!(|key: u32| plain(abi::WR_SEND_WITH_INV, key));
    qp.wr_local_inv = begin!(|key: u32| plain(abi::WR_LOCAL_INV, key));
    qp.wr_rdma_read = begin!(|key: u32, at: u64| rdma(abi::WR_RDMA_READ, (key, at), 0));
    qp.wr_rdma_write = begin!(|key: u32, at: u64| rdma(abi::WR_RDMA_WRITE, (key, at), 0));
    qp.wr_rdma_write_imm = begin!(|key: u32, at: u64, data: u32| {
        rdma(abi::WR_RDMA_WRITE_WITH_IMM, (key, at), data)
    });
    qp.wr_atomic_cmp_swp = begin!(|key: u32, at: u64, compare: u64, swap: u64| {
        atomic(abi::WR_ATOMIC_CMP_AND_SWP, (key, at), compare, swap)
    });
    qp.wr_atomic_fetch_add = begin!(|key: u32, at: u64, addend: u64| {
        atomic(abi::WR_ATOMIC_FETCH_AND_ADD, (key, at), addend, 0)
    });
    qp.wr_atomic_write = begin!(|key: u32, at: u64, data: *const c_void| {
        // SAFETY: By the verb's contract, these are eight bytes.
        let data = unsafe { data.cast::<[u8; 8]>().as_ref() };
        data.map(|&data| Operation::atomic_write((key, at), data))
            .ok_or(EINVAL)
    });
    qp.wr_flush = begin!(|key: u32, at: u64, len: usize, placement: u8, level: u8| {
        flush((key, at), len, placement, level)
    });
    qp.wr_bind_mw = begin!(
        |mw: *mut sys::ibv_mw, key: u32, info: *const sys::ibv_mw_bind_info| {
            // SAFETY: By the verb's contract.
            unsafe { binding(mw, sys::IBV_MW_TYPE_2, key, &*info) }
        }
    );
    qp.wr_send_tso =
        begin!(|_header: *mut c_void, _len: u16, _mss: u16| Err::<Operation, _>(EOPNOTSUPP));

    qp.wr_set_sge = set!(|queue, lkey: u32, addr: u64, length: u32| {
        queue.set_segments(&[Sge { addr, length, lkey }])
    });
    qp.wr_set_sge_list = set!(|queue, len: usize, list: *const sys::ibv_sge| {
        // SAFETY: By the verb's contract.
        queue.set_segments(unsafe { segments(list, len) }?)
    });
    qp.wr_set_inline_data = set!(|queue, start: *mut c_void, len: usize| {
        // SAFETY: By the verb's contract.
        queue.set_inline_data(once(unsafe { bytes(start.cast(), len) }))
    });
    qp.wr_set_inline_data_list = set!(|queue, len: usize, list: *const sys::ibv_data_buf| {
        // SAFETY: By the verb's contract, for the list and for each of its buffers.
        let parts = unsafe {
            array(list, len)?
                .iter()
                .map(|it| bytes(it.addr.cast(), it.length))
        };
        queue.set_inline_data(parts)
    });
    qp.wr_set_ud_addr = set!(|queue, ah: *mut sys::ibv_ah, number: u32, qkey: u32| {
        // SAFETY: By the verb's contract.
        queue.set_destination(unsafe { ah::destination(ah, number, qkey) }?)
    });
    qp.wr_set_xrc_srqn = set!(|queue, number: u32| queue.set_shared_queue(number));
}
