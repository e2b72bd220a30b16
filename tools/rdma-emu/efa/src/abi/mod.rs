// SPDX-License-Identifier: GPL-2.0

//! The device's interface to the guest, with the names of the kernel's C headers.

mod admin;
mod commands;
mod features;
mod layout;
mod queues;
mod registers;

pub use admin::*;
pub use commands::*;
pub use features::*;
pub use queues::*;
pub use registers::*;

const _: () = assert!(cfg!(target_endian = "little"), "the ABI is little-endian");

/// Returns the bits of `word` that `mask` selects, moved to the bottom.
pub const fn field(word: u32, mask: u32) -> u32 {
    (word & mask) >> mask.trailing_zeros()
}

/// Returns a word with `value` in the bits that `mask` selects.
pub const fn with_field(mask: u32, value: u32) -> u32 {
    (value << mask.trailing_zeros()) & mask
}

/// Joins the halves of an address.
pub const fn address(low: u32, high: u32) -> u64 {
    ((high as u64) << 32) | low as u64
}
