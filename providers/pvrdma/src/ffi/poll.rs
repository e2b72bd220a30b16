// SPDX-License-Identifier: GPL-2.0

//! Polling a completion queue, in the plain and in the extended way.

use std::ffi::c_int;

use super::call::{guard, status};
use super::cq::{Cq, Entries};
use crate::abi::LargeCqe;
use crate::completion;
use crate::errno::{EINVAL, ENOENT, Result, ensure};
use crate::sanitizer::Vigil;
use crate::sys::{self, ibv_cq, ibv_cq_ex, ibv_wc};

pub unsafe extern "C" fn poll(cq: *mut ibv_cq, room: c_int, out: *mut ibv_wc) -> c_int {
    let take = |entries: &mut Entries| {
        for count in 0..room {
            match entries.ring.pop() {
                // SAFETY: By the verb's contract, `out` has `room` places.
                Ok(Some(entry)) => unsafe {
                    out.add(count as usize)
                        .write(completion::work_completion(&entry.base))
                },
                Ok(None) if count == 0 => {
                    entries.pauses.count_empty_poll();
                    return Ok(0);
                }
                // What has been taken must not be lost. The next call meets the error again.
                Err(error) if count == 0 => return Err(error),
                _ => return Ok(count),
            }
        }
        Ok(room.max(0))
    };
    // SAFETY: By the verb's contract.
    let queue = unsafe { Cq::data(cq) };
    queue.vigil.iter().for_each(Vigil::polling);
    guard(|| queue.entries.with(take)).unwrap_or_else(|error| -error.0)
}

/// Makes the next entry the current one. A poll is empty only if its first entry is missing.
///
/// # Safety
///
/// `cq` must be ours, and this thread must have its entries to itself.
unsafe fn advance(cq: *mut ibv_cq_ex, is_first: bool) -> Result {
    let take = |entries: &mut Entries| {
        let Some(entry) = entries.ring.pop()? else {
            if is_first {
                entries.pauses.count_empty_poll();
            }
            return Err(ENOENT);
        };
        entries.current = entry;
        Ok((
            entries.current.base.wr_id,
            completion::status(&entries.current.base),
        ))
    };
    // SAFETY: The caller vouches for the entries, which these two fields go with.
    unsafe { ((*cq).wr_id, (*cq).status) = Cq::data(cq).entries.while_held(take)? };
    Ok(())
}

unsafe extern "C" fn start(cq: *mut ibv_cq_ex, attr: *mut sys::ibv_poll_cq_attr) -> c_int {
    // SAFETY: By the verb's contract.
    let (queue, attr) = unsafe { (Cq::data(cq), attr.as_ref()) };
    queue.vigil.iter().for_each(Vigil::polling);
    if !queue.is_single_threaded {
        // SAFETY: A queue never moves.
        unsafe { queue.entries.acquire() };
    }
    let outcome = status(|| {
        ensure(attr.is_none_or(|it| it.comp_mask == 0), EINVAL)?;
        // SAFETY: The entries are now this thread's.
        unsafe { advance(cq, true) }
    });
    if outcome != 0 {
        // SAFETY: As above. The program calls no `end` after a failure.
        unsafe { end(cq) };
    }
    outcome
}

unsafe extern "C" fn next(cq: *mut ibv_cq_ex) -> c_int {
    // SAFETY: By the verb's contract, `start` has succeeded and `end` has not come.
    status(|| unsafe { advance(cq, false) })
}

unsafe extern "C" fn end(cq: *mut ibv_cq_ex) {
    // SAFETY: As in `next`.
    let queue = unsafe { Cq::data(cq) };
    if !queue.is_single_threaded {
        // SAFETY: So `start` has taken the lock.
        unsafe { queue.entries.release() }
    }
}

/// Returns what `read` makes of the current entry.
///
/// # Safety
///
/// `cq` must be ours, and this thread must be between `ibv_start_poll` and `ibv_end_poll` on it.
pub unsafe fn current<T>(cq: *mut ibv_cq_ex, read: impl FnOnce(&LargeCqe) -> T) -> T {
    // SAFETY: So the thread has the entries to itself.
    unsafe { Cq::data(cq).entries.while_held(|it| read(&it.current)) }
}

/// Makes a function that reads one thing from the current entry.
macro_rules! reader {
    ($type:ty, $read:expr) => {{
        unsafe extern "C" fn read(cq: *mut ibv_cq_ex) -> $type {
            let read: fn(&LargeCqe) -> $type = $read;
            // SAFETY: By the verb's contract.
            unsafe { current(cq, read) }
        }
        Some(read)
    }};
}

pub fn install(cq: &mut ibv_cq_ex) {
    cq.start_poll = Some(start);
    cq.next_poll = Some(next);
    cq.end_poll = Some(end);
    cq.read_opcode = reader!(sys::ibv_wc_opcode, |it| completion::opcode(&it.base));
    cq.read_vendor_err = reader!(u32, |it| it.base.vendor_err);
    cq.read_byte_len = reader!(u32, |it| it.base.byte_len);
    cq.read_imm_data = reader!(u32, |it| it.base.imm_data);
    cq.read_qp_num = reader!(u32, |it| completion::qp_number(&it.base));
    cq.read_src_qp = reader!(u32, |it| it.base.src_qp);
    cq.read_wc_flags = reader!(u32, |it| completion::flags(&it.base));
    cq.read_sl = reader!(u8, |it| completion::service_level(&it.base));
    cq.read_completion_ts = reader!(u64, |it| it.timestamp);
    // RoCE has no LIDs.
    cq.read_slid = reader!(u32, |_| 0);
    cq.read_dlid_path_bits = reader!(u8, |_| 0);
}
