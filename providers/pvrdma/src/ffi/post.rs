// SPDX-License-Identifier: GPL-2.0

//! Posting lists of requests. Those before a bad one run, and it and the rest do not.

use std::ffi::c_int;
use std::{ptr, slice};

use super::ah;
use super::call::{array, status};
use super::qp::Qp;
use super::srq::Srq;
use crate::abi::{self, Sge};
use crate::errno::{EINVAL, Result, ensure};
use crate::receive::ReceiveQueue;
use crate::send::{Addressing, Operation, SendQueue};
use crate::shared::Lock;
use crate::sys::{self, ibv_mw, ibv_mw_bind_info, ibv_qp, ibv_recv_wr, ibv_send_wr, ibv_sge};

/// The part of a window's key that its owner chooses.
const KEY_TAG: u32 = 0xff;

/// # Safety
///
/// As for [`array`].
pub unsafe fn segments<'a>(list: *const ibv_sge, len: impl TryInto<usize>) -> Result<&'a [Sge]> {
    const { assert!(size_of::<Sge>() == size_of::<ibv_sge>()) };
    // SAFETY: The caller vouches for the list, whose entries have the device's layout.
    unsafe { array(list.cast(), len) }
}

/// # Safety
///
/// Unless `len` is zero, as many bytes must be at `start` for all of `'a`.
pub unsafe fn bytes<'a>(start: *const u8, len: usize) -> &'a [u8] {
    if len == 0 {
        return &[];
    }
    // SAFETY: The caller vouches for them.
    unsafe { slice::from_raw_parts(start, len) }
}

/// Returns the request that binds `mw`, which must be of type `kind`, under the tag of `key`.
///
/// # Safety
///
/// `mw`, and the region in `info`, must be null or alive.
pub unsafe fn binding(
    mw: *mut ibv_mw,
    kind: sys::ibv_mw_type,
    key: u32,
    info: &ibv_mw_bind_info,
) -> Result<Operation> {
    // SAFETY: The caller vouches for both.
    let (mw, mr) = unsafe { (mw.as_ref().ok_or(EINVAL)?, info.mr.as_ref()) };
    ensure(
        mw.type_ == kind && (mr.is_some() || info.length == 0),
        EINVAL,
    )?;
    Ok(Operation::bind(abi::BindOperands {
        address: info.addr,
        length: info.length,
        key: (mw.rkey & !KEY_TAG) | (key & KEY_TAG),
        region_key: mr.map_or(0, |mr| mr.lkey),
        // The device numbers these as the verbs do.
        access_flags: info.mw_access_flags,
        reserved: 0,
    }))
}

/// Reads only the fields that go with the opcode, as an older program's request lacks the last.
///
/// # Safety
///
/// `wr` must be a request as `ibv_post_send` takes it.
unsafe fn operation(wr: *const ibv_send_wr) -> Result<Operation> {
    // SAFETY: Each of these reads a member of a union that the opcode below names.
    let (opcode, extra, rdma, atomic, bind) = unsafe {
        (
            (*wr).opcode,
            || (*wr).__bindgen_anon_1.imm_data,
            || ((*wr).wr.rdma.rkey, (*wr).wr.rdma.remote_addr),
            || &(*wr).wr.atomic,
            || &(*wr).__bindgen_anon_2.bind_mw,
        )
    };
    let on_word = |opcode| {
        let it = atomic();
        Operation::atomic(opcode, (it.rkey, it.remote_addr), it.compare_add, it.swap)
    };
    Ok(match opcode {
        sys::IBV_WR_SEND => Operation::plain(abi::WR_SEND, 0),
        sys::IBV_WR_SEND_WITH_IMM => Operation::plain(abi::WR_SEND_WITH_IMM, extra()),
        sys::IBV_WR_SEND_WITH_INV => Operation::plain(abi::WR_SEND_WITH_INV, extra()),
        sys::IBV_WR_LOCAL_INV => Operation::plain(abi::WR_LOCAL_INV, extra()),
        sys::IBV_WR_RDMA_WRITE => Operation::rdma(abi::WR_RDMA_WRITE, rdma(), 0),
        sys::IBV_WR_RDMA_WRITE_WITH_IMM => {
            Operation::rdma(abi::WR_RDMA_WRITE_WITH_IMM, rdma(), extra())
        }
        sys::IBV_WR_RDMA_READ => Operation::rdma(abi::WR_RDMA_READ, rdma(), 0),
        sys::IBV_WR_ATOMIC_CMP_AND_SWP => on_word(abi::WR_ATOMIC_CMP_AND_SWP),
        sys::IBV_WR_ATOMIC_FETCH_AND_ADD => on_word(abi::WR_ATOMIC_FETCH_AND_ADD),
        // SAFETY: The caller vouches for the window and the region.
        sys::IBV_WR_BIND_MW => unsafe {
            binding(
                bind().mw,
                sys::IBV_MW_TYPE_2,
                bind().rkey,
                &bind().bind_info,
            )
        }?,
        // The structure has no place for the operands of a flush or an atomic write.
        _ => return Err(EINVAL),
    })
}

/// # Safety
///
/// `wr` must be a request as `ibv_post_send` takes it.
unsafe fn add_send(queue: &mut SendQueue, wr: *const ibv_send_wr) -> Result {
    // SAFETY: The caller vouches for the request.
    let (id, flags, operation) = unsafe { ((*wr).wr_id, (*wr).send_flags, operation(wr)?) };
    queue.begin(id, flags, operation)?;
    if !queue.takes_data() {
        return queue.finish();
    }
    // SAFETY: As above.
    let list = unsafe { segments((*wr).sg_list, (*wr).num_sge) }?;
    if flags & sys::IBV_SEND_INLINE == 0 {
        queue.set_segments(list)?;
    } else {
        // SAFETY: With that flag, the list has addresses in this process.
        let part = |it: &Sge| unsafe {
            bytes(
                ptr::with_exposed_provenance(it.addr as usize),
                it.length as usize,
            )
        };
        queue.set_inline_data(list.iter().map(part))?;
    }
    match queue.addressing() {
        Addressing::Connected => {}
        Addressing::Datagram => {
            // SAFETY: A request for such a queue pair has this member.
            let to = unsafe { (*wr).wr.ud };
            // SAFETY: The caller vouches for the handle.
            queue.set_destination(unsafe {
                ah::destination(to.ah, to.remote_qpn, to.remote_qkey)
            }?)?;
        }
        Addressing::SharedQueue => {
            // SAFETY: A request for such a queue pair has this member.
            queue.set_shared_queue(unsafe { (*wr).qp_type.xrc.remote_srqn })?
        }
    }
    queue.finish()
}

/// Has `add` take each request of a list and return the next, and then has `publish` post them.
///
/// # Safety
///
/// `bad` must be null, or ours to fill.
unsafe fn post<Q, W>(
    queue: Option<&Lock<Q>>,
    (mut wr, bad): (*mut W, *mut *mut W),
    add: impl Fn(&mut Q, *mut W) -> Result<*mut W>,
    publish: fn(&mut Q),
) -> c_int {
    let outcome = status(|| {
        queue.ok_or(EINVAL)?.with(|queue| {
            let mut outcome = Ok(());
            while !wr.is_null() && outcome.is_ok() {
                outcome = add(queue, wr).map(|next| wr = next);
            }
            publish(queue);
            outcome
        })
    });
    if outcome != 0 && !bad.is_null() {
        // SAFETY: The caller vouches for it.
        unsafe { bad.write(wr) };
    }
    outcome
}

pub unsafe extern "C" fn send(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    let add = |queue: &mut _, wr: *mut ibv_send_wr| {
        // SAFETY: By the verb's contract, for each request of the list.
        unsafe { add_send(queue, wr).map(|()| (*wr).next) }
    };
    // SAFETY: By the verb's contract.
    unsafe {
        post(
            Qp::data(qp).open_sends(),
            (first, bad),
            add,
            SendQueue::publish,
        )
    }
}

/// # Safety
///
/// `list` must be the last two arguments of `ibv_post_recv`.
unsafe fn post_receives(
    queue: Option<&Lock<ReceiveQueue>>,
    list: (*mut ibv_recv_wr, *mut *mut ibv_recv_wr),
) -> c_int {
    let add = |queue: &mut ReceiveQueue, wr: *mut ibv_recv_wr| {
        // SAFETY: The caller vouches for each request of the list.
        let (wr, list) = unsafe { (&*wr, segments((*wr).sg_list, (*wr).num_sge)?) };
        queue.add(wr.wr_id, list).map(|()| wr.next)
    };
    // SAFETY: The caller vouches for the place of the bad one.
    unsafe { post(queue, list, add, ReceiveQueue::publish) }
}

pub unsafe extern "C" fn receive(
    qp: *mut ibv_qp,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: By the verb's contract.
    unsafe { post_receives(Qp::data(qp).open_receives(), (first, bad)) }
}

pub unsafe extern "C" fn shared_receive(
    srq: *mut sys::ibv_srq,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: By the verb's contract.
    unsafe { post_receives(Some(&Srq::data(srq).requests), (first, bad)) }
}

/// Binds a window of type 1, whose next key is ours to choose.
pub unsafe extern "C" fn bind_window(
    qp: *mut ibv_qp,
    mw: *mut ibv_mw,
    bind: *mut sys::ibv_mw_bind,
) -> c_int {
    // SAFETY: By the verb's contract.
    let (queues, old, bind) = unsafe { (Qp::data(qp), (*mw).rkey, &*bind) };
    let key = (old & !KEY_TAG) | (old.wrapping_add(1) & KEY_TAG);
    status(|| {
        // SAFETY: As above.
        let operation = unsafe { binding(mw, sys::IBV_MW_TYPE_1, key, &bind.bind_info) }?;
        queues.open_sends().ok_or(EINVAL)?.with(|queue| {
            queue.begin(bind.wr_id, bind.send_flags, operation)?;
            queue.finish().map(|()| queue.publish())
        })?;
        // SAFETY: As above.
        unsafe { (*mw).rkey = key };
        Ok(())
    })
}
