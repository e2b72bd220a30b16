// SPDX-License-Identifier: GPL-2.0

//! The interfaces to the device and to the userspace provider.
//!
//! A constant has its C name without `EFA_`, and a structure gives its C name without `efa_`. A
//! test checks every value and offset against the C headers.

mod commands;
mod features;
mod queues;
mod registers;
mod user;

pub(crate) use self::{
    commands::*,
    features::*,
    queues::*,
    registers::*,
    user::*, //
};

impl From<u64> for Address {
    fn from(address: u64) -> Self {
        Self {
            mem_addr_low: address as u32,
            mem_addr_high: (address >> 32) as u32,
        }
    }
}

/// Returns the field of `word` that `mask` covers.
pub(crate) const fn field(word: u32, mask: u32) -> u32 {
    (word & mask) >> mask.trailing_zeros()
}

/// Moves `value` to the field that `mask` covers.
pub(crate) const fn in_field(value: u32, mask: u32) -> u32 {
    (value << mask.trailing_zeros()) & mask
}

/// Returns `flag` if it is `wanted`, and otherwise no bits.
pub(crate) fn flag_if<F: Default>(wanted: bool, flag: F) -> F {
    if wanted {
        flag
    } else {
        F::default()
    }
}
