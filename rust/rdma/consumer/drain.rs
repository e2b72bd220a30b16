// SPDX-License-Identifier: GPL-2.0

//! Waiting until a consumer's queue is empty.
//!
//! The core's own drain gives up if the queue is full, and the consumer then frees requests that
//! are still outstanding. A driver could bring that about, so this one makes room.

use super::ledger::Side;
use crate::{
    bindings,
    support::sync::Sleepable, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    time::{
        delay::fsleep,
        Delta, //
    },
    types::Opaque, //
};

/// Between two looks at a queue that has no handler to wake us.
const PAUSE: Delta = Delta::from_millis(1);

/// A last request. Its handler runs after those of all earlier ones.
#[pin_data]
#[repr(C)]
struct Marker {
    cqe: Opaque<bindings::ib_cqe>,
    #[pin]
    handled: Opaque<bindings::completion>,
}

impl Marker {
    fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            cqe: Opaque::new(bindings::ib_cqe {
                done: Some(Self::handle),
            }),
            // SAFETY: The place is valid, and pinned.
            handled <- Opaque::ffi_init(|place| unsafe { bindings::init_completion(place) }),
        })
    }

    /// # Safety
    ///
    /// `wc` must be the completion of a marker that is waited for.
    unsafe extern "C" fn handle(_: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: The ID is the address of the marker, which lives until it is completed here.
        unsafe {
            let marker = (*wc).__bindgen_anon_1.wr_cqe.cast::<Self>();
            bindings::complete(Opaque::cast_into(&raw const (*marker).handled));
        }
    }

    /// # Safety
    ///
    /// `qp` must be a live queue pair of a consumer's. After a success, the marker must stay until
    /// it is handled.
    unsafe fn post(&self, qp: *mut bindings::ib_qp, side: Side) -> Result {
        let wr_cqe = ptr::from_ref(self).cast_mut().cast();
        let (mut send, mut receive) = <(bindings::ib_rdma_wr, bindings::ib_recv_wr)>::default();
        (send.wr.opcode, send.wr.__bindgen_anon_1.wr_cqe) = (bindings::IB_WR_RDMA_WRITE, wr_cqe);
        // Or a later completion could pass over it.
        send.wr.send_flags = bindings::IB_SEND_SIGNALED as c_int;
        receive.__bindgen_anon_1.wr_cqe = wr_cqe;

        // SAFETY: A live queue pair has a registered device, whose operations do not change.
        let ops = unsafe { &(*(*qp).device).ops };
        let (post_send, post_recv) = ops.post_send.zip(ops.post_recv).ok_or(EINVAL)?;
        to_result(match side {
            // SAFETY: The request is a whole write, and the caller keeps what its ID points to.
            Side::Send => unsafe { post_send(qp, (&raw const send).cast(), &mut ptr::null()) },
            // SAFETY: The caller keeps what its ID points to.
            Side::Receive => unsafe { post_recv(qp, &receive, &mut ptr::null()) },
        })
    }
}

/// Fails `qp`, and returns once the handlers of all requests on its `side` have run.
///
/// If the queue is full, `flush` must have its requests completed without the driver.
///
/// # Safety
///
/// `qp` must be a live queue pair of a consumer's, which has asked for a drain of that side. The
/// side must have room for a request when it is empty.
pub(super) unsafe fn drain(_: Sleepable, qp: *mut bindings::ib_qp, side: Side, flush: impl Fn()) {
    let mut failed = bindings::ib_qp_attr {
        qp_state: bindings::IB_QPS_ERR,
        ..Default::default()
    };
    // SAFETY: The queue pair is live. `Qp::modify` lets this change succeed whatever the driver says.
    unsafe { bindings::ib_modify_qp(qp, &mut failed, bindings::IB_QP_STATE as c_int) };

    // SAFETY: A consumer's queue pair has both queues, and they outlive it.
    let (cq, context) = unsafe {
        let cq = [(*qp).send_cq, (*qp).recv_cq][side as usize];
        (cq, (*cq).poll_ctx)
    };
    let is_direct = context == bindings::IB_POLL_DIRECT;
    let pause = || {
        fsleep(PAUSE);
        if is_direct {
            // SAFETY: The queue is live, and a consumer that drains leaves polling it to the drain.
            unsafe { bindings::ib_process_cq_direct(cq, -1) };
        }
    };

    pin_init::stack_pin_init!(let marker = Marker::new());
    // SAFETY: The caller vouches for the queue pair, and a success is followed by the wait below.
    while let Err(error) = unsafe { marker.post(qp, side) } {
        if error != ENOMEM {
            return;
        }
        // The device owes nothing for unsignalled requests that have succeeded.
        flush();
        pause();
    }
    // SAFETY: The completion is initialised.
    while is_direct && !unsafe { bindings::completion_done(marker.handled.get()) } {
        pause();
    }
    // SAFETY: As above.
    unsafe { bindings::wait_for_completion(marker.handled.get()) };
}
