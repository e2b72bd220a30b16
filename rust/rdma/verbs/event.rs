// SPDX-License-Identifier: GPL-2.0

//! Events that a device reports on its own.
//!
//! Each object comes with a handle to report its events through, which a driver keeps where its
//! interrupt handlers find it. A handle may outlive its object, and then does nothing.
//!
//! Reporting does not sleep. It runs the consumer's handler, which may call verbs: so do not report
//! from inside a verb of the same object, or with a lock held that a verb takes.

mod listeners;

pub use self::listeners::Listeners;
pub use crate::device::events::{
    DeviceEvents,
    PortEvent, //
};

use super::{
    cq,
    qp, //
};
use crate::{
    bindings,
    common::gate::Gate, //
};
use kernel::sync::Arc;

c_enum! {
    /// What can happen to a queue pair.
    #[non_exhaustive]
    pub enum QpEvent {
        /// It failed, with no completion to say why.
        Fatal = IB_EVENT_QP_FATAL,
        /// It received an invalid request.
        RequestError = IB_EVENT_QP_REQ_ERR,
        /// It received a request that was not allowed.
        AccessError = IB_EVENT_QP_ACCESS_ERR,
        /// It received its first packet before it was ready to send.
        Established = IB_EVENT_COMM_EST,
        /// Its send queue has drained.
        SendQueueDrained = IB_EVENT_SQ_DRAINED,
        /// It will take no more requests from its shared receive queue.
        LastRequestReached = IB_EVENT_QP_LAST_WQE_REACHED,
    }
}

c_enum! {
    /// What can happen to a shared receive queue.
    #[non_exhaustive]
    pub enum SrqEvent {
        /// It failed.
        Error = IB_EVENT_SRQ_ERR,
        /// It holds fewer requests than its limit.
        LimitReached = IB_EVENT_SRQ_LIMIT_REACHED,
    }
}

type Element = bindings::ib_event__bindgen_ty_1;

/// Calls the `event_handler` of the object behind a gate, if it has one.
macro_rules! report {
    ($gate:expr, $object:ident, $context:ident, $event:expr $(, unless $unwanted:expr)?) => {
        $gate.pass(|$object| {
            $(if $unwanted {
                return;
            })?
            let event = $event;
            // SAFETY: The object is valid, by the gate's invariant.
            let (handler, device) = unsafe { ((*$object).event_handler, (*$object).device) };
            let element = Element { $object };
            if let Some(handler) = handler {
                // SAFETY: Its handlers may be called, by the same invariant.
                unsafe { handler(&mut bindings::ib_event { device, element, event }, (*$object).$context) };
            }
        })
    };
}

/// Reports the events of a completion queue.
#[derive(Clone)]
pub struct CqEvents(pub(super) Arc<Gate<bindings::ib_cq>>);

impl CqEvents {
    /// Reports the completion that the queue was armed for.
    pub fn completion(&self) {
        // SAFETY: The queue is valid, by the gate's invariant, and its lock serialises the calls.
        self.0.pass(|cq| unsafe { cq::notify(cq) });
    }

    /// Reports that the queue has overrun, or failed otherwise.
    pub fn error(&self) {
        report!(self.0, cq, cq_context, bindings::IB_EVENT_CQ_ERR);
    }
}

/// Reports the events of a queue pair, from its first change of state on.
#[derive(Clone)]
pub struct QpEvents(pub(super) Arc<Gate<bindings::ib_qp>>);

impl QpEvents {
    /// Reports `event`. A kernel consumer gets [`QpEvent::Established`] only while it connects the
    /// queue pair.
    pub fn report(&self, event: QpEvent) {
        let is_late = |qp| {
            // SAFETY: The queue pair is valid while its gate is open.
            let consumer = unsafe { qp::header(qp) }.consumer.as_ref();
            event == QpEvent::Established && consumer.is_some_and(|it| !it.is_connecting())
        };
        report!(self.0, qp, qp_context, event.as_raw(), unless is_late(qp));
    }
}

/// Reports the events of a shared receive queue.
#[derive(Clone)]
pub struct SrqEvents(pub(super) Arc<Gate<bindings::ib_srq>>);

impl SrqEvents {
    /// Reports `event`.
    pub fn report(&self, event: SrqEvent) {
        report!(self.0, srq, srq_context, event.as_raw());
    }
}
