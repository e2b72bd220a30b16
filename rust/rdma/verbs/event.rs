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

use crate::{
    bindings,
    cq,
    device::{
        self,
        Reference, //
    },
    qp, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};

c_enum! {
    /// What can happen to a port.
    #[non_exhaustive]
    pub enum PortEvent {
        /// It became active.
        Active = IB_EVENT_PORT_ACTIVE,
        /// It went down.
        Error = IB_EVENT_PORT_ERR,
        /// Its P_Key table changed.
        PkeyChange = IB_EVENT_PKEY_CHANGE,
        /// Its GID table changed.
        GidChange = IB_EVENT_GID_CHANGE,
        /// Its LID changed.
        LidChange = IB_EVENT_LID_CHANGE,
        /// Its subnet manager changed.
        SmChange = IB_EVENT_SM_CHANGE,
        /// The subnet manager asks its clients to register again.
        ClientReregister = IB_EVENT_CLIENT_REREGISTER,
    }
}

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

/// Reports the events of a device and its ports, while the device is registered.
#[derive(Clone)]
pub struct DeviceEvents(Reference);

impl DeviceEvents {
    pub(crate) fn new(device: Reference) -> Self {
        Self(device)
    }

    /// Reports that the device has failed for good, and has stopped using memory.
    ///
    /// From now on the requests of kernel consumers are flushed without the driver. Unlike the
    /// other events, this one may be reported from anywhere.
    pub fn fatal(&self) {
        self.while_registered(|device| {
            // SAFETY: The device is registered, and every device has a port 1.
            unsafe {
                device::fixed(device).flusher.flush_all();
                dispatch(device, 1, bindings::IB_EVENT_DEVICE_FATAL);
            }
        });
    }

    /// Reports `event` for `port`. A port that does not exist gives [`EINVAL`].
    ///
    /// The core queues these without limit, so more than 100 in five seconds give [`EBUSY`].
    pub fn port(&self, port: u32, event: PortEvent) -> Result {
        let report = |device: *mut bindings::ib_device| {
            // SAFETY: The device is registered.
            if !unsafe { bindings::rdma_is_port_valid(device, port) } {
                return Err(EINVAL);
            }
            // SAFETY: The device is registered.
            if !unsafe { device::fixed(device) }.port_events.allow() {
                return Err(EBUSY);
            }
            // SAFETY: The device is registered, and has the port.
            unsafe { dispatch(device, port, event.as_raw()) };
            Ok(())
        };
        self.while_registered(report).unwrap_or(Ok(()))
    }

    /// Runs `report` if the device is registered, and keeps it so until that returns.
    fn while_registered<R>(&self, report: impl FnOnce(*mut bindings::ib_device) -> R) -> Option<R> {
        let device = self.0.as_raw();
        // SAFETY: The reference keeps `device` valid.
        unsafe { bindings::ib_device_try_get(device) }.then(|| {
            let result = report(device);
            // SAFETY: This gives back what `ib_device_try_get` took.
            unsafe { bindings::ib_device_put(device) };
            result
        })
    }
}

/// # Safety
///
/// `device` must stay registered for the call, and have the port `port_num`.
unsafe fn dispatch(
    device: *mut bindings::ib_device,
    port_num: u32,
    event: bindings::ib_event_type,
) {
    let event = bindings::ib_event {
        device,
        element: Element { port_num },
        event,
    };
    // SAFETY: The event is copied into a work item, for which unregistration waits.
    unsafe { bindings::ib_dispatch_event(&event) }
}

struct Target<C>(*mut C);

// SAFETY: The core lets any thread call an object's handlers.
unsafe impl<C> Send for Target<C> {}

/// Lets events through to an object while it is open. Closing waits for one that is under way.
///
/// # Invariants
///
/// The target is null, or an object of this crate whose handlers may be called.
#[pin_data]
pub(crate) struct Gate<C> {
    #[pin]
    target: SpinLockIrq<Target<C>>,
}

impl<C> Gate<C> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let (name, key) = lock_class!(c"rdma::event::Gate");
        // INVARIANT: The target is null.
        let gate = pin_init!(Self {
            target <- SpinLockIrq::new(Target(ptr::null_mut()), name, key),
        });
        Arc::pin_init(gate, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `object` must be fully created, and the gate must be closed before it is destroyed.
    pub(crate) unsafe fn open(&self, object: *mut C) {
        // INVARIANT: The caller vouches for `object`.
        self.target.lock().0 = object;
    }

    pub(crate) fn close(&self) {
        self.target.lock().0 = ptr::null_mut();
    }

    /// Runs `deliver`, one caller at a time, if the gate is open.
    pub(crate) fn pass(&self, deliver: impl FnOnce(*mut C)) {
        let target = self.target.lock();
        if !target.0.is_null() {
            deliver(target.0);
        }
    }
}

/// Calls the `event_handler` of the object behind a gate, if it has one.
macro_rules! report {
    ($gate:expr, $object:ident, $context:ident, $event:expr $(, unless $unwanted:expr)?) => {
        $gate.pass(|$object| {
            $(if $unwanted {
                return;
            })?
            let event = $event;
            // SAFETY: The object is valid and its handlers may be called, by the gate's invariant.
            unsafe {
                if let Some(handler) = (*$object).event_handler {
                    let mut event = bindings::ib_event {
                        device: (*$object).device,
                        element: Element { $object },
                        event,
                    };
                    handler(&mut event, (*$object).$context);
                }
            }
        })
    };
}

/// Reports the events of a completion queue.
#[derive(Clone)]
pub struct CqEvents(pub(crate) Arc<Gate<bindings::ib_cq>>);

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
pub struct QpEvents(pub(crate) Arc<Gate<bindings::ib_qp>>);

impl QpEvents {
    /// Reports `event`. [`QpEvent::Established`] is dropped unless the queue pair is being
    /// connected.
    pub fn report(&self, event: QpEvent) {
        // Consumers pass that event to their connection, which they destroy after the drain.
        let is_late = |qp| {
            // SAFETY: The queue pair is valid while its gate is open.
            event == QpEvent::Established && !unsafe { qp::header(qp) }.is_connecting()
        };
        report!(self.0, qp, qp_context, event.as_raw(), unless is_late(qp));
    }
}

/// Reports the events of a shared receive queue.
#[derive(Clone)]
pub struct SrqEvents(pub(crate) Arc<Gate<bindings::ib_srq>>);

impl SrqEvents {
    /// Reports `event`.
    pub fn report(&self, event: SrqEvent) {
        report!(self.0, srq, srq_context, event.as_raw());
    }
}
