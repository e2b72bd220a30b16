// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, but for posting to them.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::builder;
use super::call::{Message, check, command, pointer, status};
use super::context::Context;
use super::cq::Cq;
use super::domain::Home;
use super::object::Object;
use crate::abi::{self, PAGE_SIZE, QpDoorbell};
use crate::errno::{EINVAL, EOPNOTSUPP, Result, ensure};
use crate::receive::{self, ReceiveQueue};
use crate::sanitizer::{Marker, Summons};
use crate::send::{self, Opcodes, SendQueue};
use crate::shared::{Buffer, Lock, Shape, WorkRing};
use crate::sys::{self, ibv_context, ibv_pd, ibv_qp, ibv_qp_attr, ibv_qp_init_attr_ex, verbs_qp};

const KNOWN_FIELDS: u32 = sys::IBV_QP_INIT_ATTR_PD
    | sys::IBV_QP_INIT_ATTR_XRCD
    | sys::IBV_QP_INIT_ATTR_CREATE_FLAGS
    | sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

/// The default is that of an XRC target, which has no queues.
#[derive(Default)]
pub struct Queues {
    pub sends: Option<Lock<SendQueue>>,
    receives: Option<Lock<ReceiveQueue>>,
    /// What the program last asked for. It is outside the locks, as a program may fail a queue pair
    /// while it posts.
    state: AtomicU32,
    /// Of the two queues, under a sanitizer.
    sizes: Option<[u32; 2]>,
    _home: Option<Home>,
}

impl Queues {
    /// Under a sanitizer, each queue holds just what was asked for.
    fn grant(&self, cap: &mut sys::ibv_qp_cap) {
        [cap.max_send_wr, cap.max_recv_wr] =
            self.sizes.unwrap_or([cap.max_send_wr, cap.max_recv_wr]);
    }

    /// Returns the send queue, if the queue pair has been ready to send, or has failed.
    pub fn open_sends(&self) -> Option<&Lock<SendQueue>> {
        self.sends
            .as_ref()
            .filter(|_| self.state.load(Relaxed) >= sys::IBV_QPS_RTS)
    }

    /// Returns the receive queue, unless the queue pair is reset.
    pub fn open_receives(&self) -> Option<&Lock<ReceiveQueue>> {
        self.receives
            .as_ref()
            .filter(|_| self.state.load(Relaxed) != sys::IBV_QPS_RESET)
    }
}

pub type Qp = Object<verbs_qp, Queues>;

fn request(buffer: &Buffer, sends: Shape) -> abi::ExtendedQpRequest {
    let (whole, sbuf_size) = (buffer.request(), ((1 + sends.pages()) * PAGE_SIZE) as u32);
    let base = abi::QpRequest {
        sbuf_addr: whole.buf_addr,
        sbuf_size,
        rbuf_addr: whole.buf_addr + u64::from(sbuf_size),
        rbuf_size: whole.buf_size - sbuf_size,
        qp_addr: 0,
    };
    abi::ExtendedQpRequest {
        base,
        flags: abi::USER_QP_EXTENDED,
        reserved: 0,
    }
}

/// Creates a queue pair that has a send queue, and changes the sizes in `attr` to its own.
///
/// # Safety
///
/// The arguments must be as for `ibv_create_qp_ex`.
unsafe fn with_queues(
    raw_context: *mut ibv_context,
    attr: &mut ibv_qp_init_attr_ex,
) -> Result<*mut ibv_qp> {
    // SAFETY: The caller vouches for it.
    let context = unsafe { Context::of(raw_context) };
    let opcodes = Opcodes::of_type(attr.qp_type, context.features)?;
    let has_builder = attr.comp_mask & sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0;
    ensure(
        !has_builder || attr.send_ops_flags & !opcodes.as_flags() == 0,
        EOPNOTSUPP,
    )?;
    let receives = attr.qp_type != sys::IBV_QPT_XRC_SEND;
    if !receives {
        (attr.recv_cq, attr.srq) = (null_mut(), null_mut());
    }
    let has_pd = attr.comp_mask & sys::IBV_QP_INIT_ATTR_PD != 0 && !attr.pd.is_null();
    ensure(
        has_pd && !attr.send_cq.is_null() && receives != attr.recv_cq.is_null(),
        EINVAL,
    )?;

    let (max_wr, max_sge) = (
        context.limits.max_qp_wr as u32,
        context.limits.max_sge as u32,
    );
    let sizes = [attr.cap.max_send_wr, attr.cap.max_recv_wr];
    [attr.cap.max_send_wr, attr.cap.max_recv_wr] =
        sizes.map(|it| context.depth_for(it, context.limits.max_qp_wr));
    let (send_shape, max_inline_data) = send::shape(&attr.cap, max_wr, max_sge)?;
    let receive_shape = (receives && attr.srq.is_null())
        .then(|| {
            receive::shape(
                (attr.cap.max_recv_wr, max_wr),
                (attr.cap.max_recv_sge, max_sge),
            )
        })
        .transpose()?;
    attr.cap.max_inline_data = max_inline_data;
    // SAFETY: The caller vouches for the domain.
    let home = unsafe { Home::of(attr.pd) };
    let buffer = home.buffer(
        receive_shape.into_iter().chain([send_shape]),
        sys::PVRDMADV_RES_TYPE_QP,
    )?;
    let mut request = Message::with(request(&buffer, send_shape));
    let mut response = Message::with(abi::QpResponse::default());
    Qp::create(|raw| {
        // SAFETY: The caller vouches for the rest, and `raw` is ours to fill.
        unsafe { command!(ibv_cmd_create_qp_ex2(raw_context, raw, attr; request, response)) }?;
        if has_builder {
            // SAFETY: Nothing else has the queue pair yet.
            builder::install(unsafe { &mut *raw.cast() });
            // SAFETY: As above.
            unsafe { (*raw).comp_mask |= sys::VERBS_QP_EX };
        }
        let doorbell = |send: bool| {
            let value = QpDoorbell {
                handle: response.driver.qp_handle,
                send,
                receive: !send,
            };
            // SAFETY: Only verbs on the queue pair ring it, while its context is open.
            unsafe {
                context
                    .doorbells
                    .doorbell(abi::UAR_QP_OFFSET, value.into_raw())
            }
        };
        let (send_ring, receive_ring) = WorkRing::pair(buffer, send_shape, receive_shape);
        let marker = |send: bool, cq: *mut sys::ibv_cq| {
            // SAFETY: The caller vouches for the CQ of each queue that the QP has.
            let vigil = unsafe { Cq::data(cq) }.vigil.as_ref();
            Some(Marker::new(
                context.sanitizer.as_ref()?,
                Summons::Doorbell(doorbell(send)),
                vigil,
            ))
        };
        let mut sends = SendQueue::new(send_ring, doorbell(true), opcodes, attr);
        sends.marker = marker(true, attr.send_cq);
        let receives = receive_ring.map(|ring| ReceiveQueue {
            ring,
            max_sge: attr.cap.max_recv_sge,
            doorbell: Some(doorbell(false)),
            marker: marker(false, attr.recv_cq),
        });
        // SAFETY: Only verbs on the queue pair take the locks.
        let (sends, receives) = unsafe { (home.lock(sends), receives.map(|it| home.lock(it))) };
        let queues = Queues {
            sends: Some(sends),
            receives,
            state: sys::IBV_QPS_RESET.into(),
            sizes: context.sanitizer.as_ref().map(|_| {
                [
                    sizes[0].max(1),
                    receive_shape.map_or(0, |_| sizes[1].max(1)),
                ]
            }),
            _home: Some(home.clone()),
        };
        if let Some(sanitizer) = &context.sanitizer {
            queues.grant(&mut attr.cap);
            let sizes = [
                response.driver.qp_handle,
                attr.cap.max_send_wr,
                attr.cap.max_recv_wr,
            ];
            sanitizer.note(abi::NOTE_QP_SIZES, &sizes);
        }
        Ok(queues)
    })
}

/// # Safety
///
/// The arguments must be as for `ibv_create_qp_ex`, with the type of an XRC target.
unsafe fn xrc_target(
    context: *mut ibv_context,
    attr: &mut ibv_qp_init_attr_ex,
) -> Result<*mut ibv_qp> {
    // SAFETY: The caller vouches for it.
    unsafe { Context::of(context) }.require(abi::EXT_XRC)?;
    ensure(!attr.xrcd.is_null(), EINVAL)?;
    // A target has no use for a domain, but librdmacm takes its own from it.
    if attr.comp_mask & sys::IBV_QP_INIT_ATTR_PD == 0 {
        attr.pd = null_mut();
    }
    (attr.srq, attr.cap) = (null_mut(), Default::default());
    (attr.send_cq, attr.recv_cq) = (null_mut(), null_mut());
    let (mut request, mut response) = (Message::with(()), Message::with(()));
    Qp::create(|raw| {
        // SAFETY: As above, and `raw` is ours to fill.
        unsafe { command!(ibv_cmd_create_qp_ex2(context, raw, attr; request, response)) }?;
        Ok(Queues::default())
    })
}

/// Creates a queue pair, and says its sizes in `granted`.
///
/// # Safety
///
/// The first two arguments must be as for `ibv_create_qp_ex`.
unsafe fn new(
    context: *mut ibv_context,
    asked: ibv_qp_init_attr_ex,
    granted: *mut sys::ibv_qp_cap,
) -> Result<*mut ibv_qp> {
    ensure(asked.comp_mask & !KNOWN_FIELDS == 0, EOPNOTSUPP)?;
    let create = if asked.qp_type == sys::IBV_QPT_XRC_RECV {
        xrc_target
    } else {
        with_queues
    };
    // Each of these keeps the number of an ending queue pair from coming again: the kernel refuses
    // one that is in use.
    let mut rejects = Vec::new();
    let outcome = loop {
        let mut attr = asked;
        // SAFETY: The caller vouches for both.
        let qp = match unsafe { create(context, &mut attr) } {
            Ok(qp) => qp,
            error => break error,
        };
        // SAFETY: As above, and the queue pair has just been made.
        let (ending, number) = unsafe { (&Context::of(context).ending_qps, (*qp).qp_num) };
        if !ending.contains(number) {
            // SAFETY: The caller vouches for it.
            unsafe { granted.write(attr.cap) };
            break Ok(qp);
        }
        rejects.push(qp);
    };
    // They have no completions, and a purge would need the CQ while the program may be polling it.
    for qp in rejects {
        // SAFETY: Nothing else has it. A device that fails this leaves it to the context's end.
        let _ = unsafe { end(qp, || {}) };
    }
    outcome
}

pub unsafe extern "C" fn create(pd: *mut ibv_pd, attr: *mut sys::ibv_qp_init_attr) -> *mut ibv_qp {
    // SAFETY: By the verb's contract.
    let sys::ibv_qp_init_attr {
        qp_context,
        send_cq,
        recv_cq,
        srq,
        cap,
        qp_type,
        sq_sig_all,
    } = unsafe { *attr };
    let comp_mask = sys::IBV_QP_INIT_ATTR_PD;
    let extended = ibv_qp_init_attr_ex {
        qp_context,
        send_cq,
        recv_cq,
        srq,
        cap,
        qp_type,
        sq_sig_all,
        comp_mask,
        pd,
        ..Default::default()
    };
    // SAFETY: As above.
    pointer(|| unsafe { new((*pd).context, extended, &raw mut (*attr).cap) })
}

pub unsafe extern "C" fn create_extended(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
) -> *mut ibv_qp {
    // An older program's structure is shorter, so what the mask does not name is not read.
    let mut copy = ibv_qp_init_attr_ex::default();
    // SAFETY: By the verb's contract. All versions have the fields up to `xrcd`.
    unsafe {
        let len = std::mem::offset_of!(ibv_qp_init_attr_ex, create_flags);
        (&raw mut copy)
            .cast::<u8>()
            .copy_from_nonoverlapping(attr.cast(), len);
    }
    if copy.comp_mask & sys::IBV_QP_INIT_ATTR_CREATE_FLAGS != 0 {
        // SAFETY: The mask names it.
        copy.create_flags = unsafe { (*attr).create_flags };
    }
    if copy.comp_mask & sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0 {
        // SAFETY: As above.
        copy.send_ops_flags = unsafe { (*attr).send_ops_flags };
    }
    pointer(|| {
        ensure(
            copy.create_flags & !sys::IBV_QP_CREATE_BLOCK_SELF_MCAST_LB == 0,
            EOPNOTSUPP,
        )?;
        // SAFETY: By the verb's contract.
        unsafe { new(context, copy, &raw mut (*attr).cap) }
    })
}

pub unsafe extern "C" fn open(
    context: *mut ibv_context,
    attr: *mut sys::ibv_qp_open_attr,
) -> *mut ibv_qp {
    const SIZE: c_int = size_of::<verbs_qp>() as c_int;

    let (mut request, mut response) = (Message::with(()), Message::with(()));
    pointer(|| {
        Qp::create(|raw| {
            // SAFETY: By the verb's contract, and `raw` is ours to fill.
            unsafe { command!(ibv_cmd_open_qp(context, raw, SIZE, attr; request, response)) }?;
            Ok(Queues::default())
        })
    })
}

/// Removes the completions of a queue pair that the device has stopped.
///
/// # Safety
///
/// `qp` must be ours, and not yet freed.
unsafe fn purge(qp: *mut ibv_qp) {
    // SAFETY: These fields do not change.
    let (cqs, number) = unsafe { ([(*qp).send_cq, (*qp).recv_cq], (*qp).qp_num) };
    for cq in cqs.into_iter().filter(|cq| !cq.is_null()) {
        // SAFETY: A completion queue outlasts the verbs on its queue pairs.
        unsafe { Cq::data(cq) }.purge(number);
    }
}

pub unsafe extern "C" fn modify(qp: *mut ibv_qp, attr: *mut ibv_qp_attr, mask: c_int) -> c_int {
    let mut request = Message::with(());
    status(|| {
        // SAFETY: By the verb's contract.
        unsafe { command!(ibv_cmd_modify_qp(qp, attr, mask; request)) }?;
        if mask as u32 & sys::IBV_QP_STATE != 0 {
            // SAFETY: As above.
            let (queues, state) = unsafe { (Qp::data(qp), (*attr).qp_state) };
            queues.state.store(state, Relaxed);
            if state == sys::IBV_QPS_RESET {
                queues.sends.iter().for_each(|it| it.with(SendQueue::clear));
                queues
                    .receives
                    .iter()
                    .for_each(|it| it.with(|it| it.ring.clear()));
                // SAFETY: As above.
                unsafe { purge(qp) };
            }
        }
        Ok(())
    })
}

pub unsafe extern "C" fn query(
    qp: *mut ibv_qp,
    attr: *mut ibv_qp_attr,
    mask: c_int,
    init: *mut sys::ibv_qp_init_attr,
) -> c_int {
    let mut request = Message::with(());
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        command!(ibv_cmd_query_qp(qp, attr, mask, init; request))?;
        Qp::data(qp).grant(&mut (*attr).cap);
        Qp::data(qp).grant(&mut (*init).cap);
        Ok(())
    })
}

/// Destroys a queue pair in the kernel, runs `tidy`, and frees it.
///
/// # Safety
///
/// `qp` must be ours, and not be used again after a success.
unsafe fn end(qp: *mut ibv_qp, tidy: impl FnOnce()) -> Result {
    // SAFETY: The caller vouches for it, and its context outlasts it.
    let (context, number) = unsafe { (Context::of((*qp).context), (*qp).qp_num) };
    context.ending_qps.during(number, || {
        // SAFETY: As above.
        check(unsafe { sys::ibv_cmd_destroy_qp(qp) })?;
        context.note_destruction();
        tidy();
        // SAFETY: It is gone from the kernel.
        unsafe { Qp::free(qp) };
        Ok(())
    })
}

pub unsafe extern "C" fn destroy(qp: *mut ibv_qp) -> c_int {
    // SAFETY: By the verb's contract. `end` frees it only afterwards.
    status(|| unsafe { end(qp, || purge(qp)) })
}
