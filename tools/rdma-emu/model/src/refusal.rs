// SPDX-License-Identifier: GPL-2.0

//! Why a device turns something down.

use rdma_emu_memory::DmaFault;
use rdma_emu_transport::ModifyError;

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

/// Refuses for `reason` unless `condition` holds.
pub fn ensure(condition: bool, reason: &'static str) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(Refusal::Invalid(reason))
}
