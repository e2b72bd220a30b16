// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, but for posting to them.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::call::{Message, command, pointer, status};
use super::context::Context;
use super::domain::Home;
use super::object::Object;
use crate::abi;
use crate::errno::{EINVAL, EOPNOTSUPP, Result, ensure};
use crate::receive::{self, ReceiveQueue};
use crate::sanitizer::{Marker, Summons};
use crate::shared::{Lock, Shape, WorkRing};
use crate::sys::{
    self, ibv_context, ibv_pd, ibv_srq, ibv_srq_attr, ibv_srq_init_attr_ex, verbs_srq,
};

pub struct Queue {
    pub requests: Lock<ReceiveQueue>,
    handle: u32,
    /// Under a sanitizer, what it holds. That is just what was asked for.
    size: AtomicU32,
    home: Home,
}

impl Queue {
    /// Under a sanitizer, has the queue hold `size` and says so in `attr`.
    fn grant(&self, context: &Context, size: u32, attr: &mut ibv_srq_attr) {
        if let Some(sanitizer) = &context.sanitizer {
            attr.max_wr = size.max(1);
            self.size.store(attr.max_wr, Relaxed);
            sanitizer.note(abi::NOTE_SRQ_SIZE, &[self.handle, attr.max_wr]);
        }
    }
}

pub type Srq = Object<verbs_srq, Queue>;

/// # Safety
///
/// The arguments must be as for `ibv_create_srq_ex`.
unsafe fn new(
    raw_context: *mut ibv_context,
    attr: &mut ibv_srq_init_attr_ex,
) -> Result<*mut ibv_srq> {
    let has = |bit| attr.comp_mask & bit != 0;
    ensure(has(sys::IBV_SRQ_INIT_ATTR_PD) && !attr.pd.is_null(), EINVAL)?;
    // SAFETY: The caller vouches for both.
    let (context, home) = unsafe { (Context::of(raw_context), Home::of(attr.pd)) };
    match has(sys::IBV_SRQ_INIT_ATTR_TYPE).then_some(attr.srq_type) {
        None | Some(sys::IBV_SRQT_BASIC) => {}
        Some(sys::IBV_SRQT_XRC) => {
            context.require(abi::EXT_XRC)?;
            ensure(!attr.xrcd.is_null() && !attr.cq.is_null(), EINVAL)?;
        }
        Some(_) => return Err(EOPNOTSUPP),
    }
    let (limits, wanted) = (&context.limits, attr.attr);
    attr.attr.max_wr = context.depth_for(wanted.max_wr, limits.max_srq_wr);
    let shape = receive::shape(
        (attr.attr.max_wr, limits.max_srq_wr as u32),
        (wanted.max_sge, limits.max_srq_sge as u32),
    )?;
    let buffer = home.buffer([shape], sys::PVRDMADV_RES_TYPE_SRQ)?;
    let (mut request, mut response) = (
        Message::with(buffer.request()),
        Message::with(abi::SrqResponse::default()),
    );
    Srq::create(|raw| {
        // SAFETY: The caller vouches for the rest, and `raw` is ours to fill.
        unsafe {
            ((*raw).srq.pd, (*raw).srq.srq_context) = (attr.pd, attr.srq_context);
            command!(ibv_cmd_create_srq_ex(raw_context, raw, attr; request, response))?;
        }
        let (ring, handle) = (WorkRing::shared(buffer, shape), response.driver.srqn);
        let requests = ReceiveQueue {
            ring,
            max_sge: wanted.max_sge.max(1),
            doorbell: None,
            marker: context
                .sanitizer
                .as_ref()
                .map(|it| Marker::new(it, Summons::SharedQueue(handle), None)),
        };
        // SAFETY: Only verbs on the queue take the lock.
        let requests = unsafe { home.lock(requests) };
        let queue = Queue {
            requests,
            handle,
            size: 0.into(),
            home: home.clone(),
        };
        queue.grant(context, wanted.max_wr, &mut attr.attr);
        Ok(queue)
    })
}

pub unsafe extern "C" fn create(
    pd: *mut ibv_pd,
    attr: *mut sys::ibv_srq_init_attr,
) -> *mut ibv_srq {
    // SAFETY: By the verb's contract.
    let (context, plain) = unsafe { ((*pd).context, &mut *attr) };
    let mut attr = ibv_srq_init_attr_ex {
        srq_context: plain.srq_context,
        attr: plain.attr,
        comp_mask: sys::IBV_SRQ_INIT_ATTR_PD,
        pd,
        ..Default::default()
    };
    // SAFETY: As above.
    pointer(|| unsafe { new(context, &mut attr) }.inspect(|_| plain.attr = attr.attr))
}

pub unsafe extern "C" fn create_extended(
    context: *mut ibv_context,
    attr: *mut ibv_srq_init_attr_ex,
) -> *mut ibv_srq {
    // SAFETY: By the verb's contract.
    pointer(|| unsafe { new(context, &mut *attr) })
}

pub unsafe extern "C" fn number(srq: *mut ibv_srq, out: *mut u32) -> c_int {
    let srq = srq.cast::<verbs_srq>();
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        ensure((*srq).srq_type == sys::IBV_SRQT_XRC, EOPNOTSUPP).map(|()| out.write((*srq).srq_num))
    })
}

pub unsafe extern "C" fn modify(srq: *mut ibv_srq, attr: *mut ibv_srq_attr, mask: c_int) -> c_int {
    // SAFETY: By the verb's contract.
    let (context, queue, attr) =
        unsafe { (Context::of((*srq).context), Srq::data(srq), &mut *attr) };
    if mask == 0 {
        return 0;
    } else if mask as u32 & sys::IBV_SRQ_MAX_WR == 0 {
        let mut request = Message::with(());
        // SAFETY: As above.
        return status(|| unsafe { command!(ibv_cmd_modify_srq(srq, attr, mask; request)) });
    }
    // The device carries the waiting requests over, so none may be posted meanwhile.
    let resize = |requests: &mut ReceiveQueue| {
        let wanted = attr.max_wr;
        attr.max_wr = context.depth_for(wanted, context.limits.max_srq_wr);
        let shape = Shape::new(
            attr.max_wr,
            context.limits.max_srq_wr as u32,
            requests.ring.shape().stride(),
        )?;
        let buffer = queue.home.buffer([shape], sys::PVRDMADV_RES_TYPE_SRQ)?;
        let mut request = Message::with(buffer.request());
        // SAFETY: By the verb's contract.
        unsafe { command!(ibv_cmd_modify_srq(srq, attr, mask; request)) }?;
        (requests.ring, attr.max_wr) = (WorkRing::shared(buffer, shape), shape.depth());
        queue.grant(context, wanted, attr);
        Ok(())
    };
    status(|| {
        context
            .require(abi::EXT_RESHAPE)
            .and_then(|()| queue.requests.with(resize))
    })
}

pub unsafe extern "C" fn query(srq: *mut ibv_srq, out: *mut ibv_srq_attr) -> c_int {
    let mut request = Message::with(());
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        command!(ibv_cmd_query_srq(srq, out; request))?;
        if let size @ 1.. = Srq::data(srq).size.load(Relaxed) {
            (*out).max_wr = size;
        }
        Ok(())
    })
}

pub unsafe extern "C" fn destroy(srq: *mut ibv_srq) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe { Srq::destroy(srq, sys::ibv_cmd_destroy_srq) })
}
