// SPDX-License-Identifier: GPL-2.0

//! The events of a device and its ports.

use super::fixed;
use crate::{
    bindings,
    common::allocation::Reference, //
};
use kernel::prelude::*;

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

/// Reports the events of a device and its ports, while the device is registered.
#[derive(Clone)]
pub struct DeviceEvents(Reference);

impl DeviceEvents {
    pub(super) fn new(device: Reference) -> Self {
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
                fixed(device).consumers.fail();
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
            if !unsafe { fixed(device) }.port_events.allow() {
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
        element: bindings::ib_event__bindgen_ty_1 { port_num },
        event,
    };
    // SAFETY: The event is copied into a work item, for which unregistration waits.
    unsafe { bindings::ib_dispatch_event(&event) }
}
