// SPDX-License-Identifier: GPL-2.0

//! How the guest learns of a refusal.

pub(crate) use rdma_emu_model::{Refusal, ensure};

/// Returns the code for the `ERR` register: the guest's errno, whatever the host's is.
pub(crate) fn errno(refusal: &Refusal) -> u8 {
    match refusal {
        Refusal::Fault(code) => *code,
        Refusal::Exhausted(_) => 12,
        Refusal::Dma(_) => 14,
        Refusal::Busy(_) => 16,
        Refusal::Invalid(_) | Refusal::Unknown(..) | Refusal::Modify(_) => 22,
        Refusal::Unsupported(_) => 95,
    }
}
