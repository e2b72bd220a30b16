// SPDX-License-Identifier: GPL-2.0

//! Why the device turns something down.

use rdma_emu_memory::DmaFault;
use rdma_emu_transport::ModifyError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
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
    #[error(transparent)]
    Dma(#[from] DmaFault),
    #[error(transparent)]
    Modify(#[from] ModifyError),
}

impl Refusal {
    /// Returns the code for the `ERR` register: the guest's errno, whatever the host's is.
    pub(crate) fn code(&self) -> u8 {
        match self {
            Self::Exhausted(_) => 12,
            Self::Dma(_) => 14,
            Self::Busy(_) => 16,
            Self::Invalid(_) | Self::Unknown(..) | Self::Modify(_) => 22,
            Self::Unsupported(_) => 95,
        }
    }
}

/// Refuses for `reason` unless `condition` holds.
pub(crate) fn ensure(condition: bool, reason: &'static str) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(Refusal::Invalid(reason))
}
