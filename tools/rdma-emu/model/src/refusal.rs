// SPDX-License-Identifier: GPL-2.0

//! Why a device turns something down.

use std::sync::{Mutex, PoisonError};

use rdma_emu_memory::DmaFault;
use rdma_emu_transport::{Cause, ModifyError};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("there is no {0} with handle {1}")]
    Unknown(&'static str, u32),
    #[error("the {0} is still in use")]
    Busy(&'static str),
    #[error("no more {0} can be had")]
    Exhausted(&'static str),
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    /// With the code that the guest is to see.
    #[error("a fault was injected")]
    Fault(u8),
    #[error(transparent)]
    Dma(#[from] DmaFault),
    #[error(transparent)]
    Modify(#[from] ModifyError),
}

impl Refusal {
    /// Returns this as the cause of a request's failure.
    pub fn cause(&self) -> Cause {
        match *self {
            Self::Invalid(reason) => Cause::Invalid(reason),
            Self::Unsupported(feature) => Cause::Unsupported(feature),
            Self::Dma(fault) => Cause::Access(fault.into()),
            _ => Cause::Invalid("the device has no room for it"),
        }
    }
}

/// Refuses for `reason` unless `condition` holds.
pub fn ensure(condition: bool, reason: &'static str) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(Refusal::Invalid(reason))
}

/// Logs that a request on QP `qpn` failed for want of `feature`, which its status cannot say.
///
/// Each feature is logged once, so that a guest cannot fill the host's disk.
pub fn report_unsupported(qpn: u32, feature: &'static str) {
    static REPORTED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

    let mut reported = REPORTED.lock().unwrap_or_else(PoisonError::into_inner);
    if !reported.contains(&feature) {
        reported.push(feature);
        log::warn!(
            "failed a request on QP {qpn}: {}",
            Refusal::Unsupported(feature)
        );
    }
}
