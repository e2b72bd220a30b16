// SPDX-License-Identifier: GPL-2.0

//! Why a key did not give access. Each text continues a sentence about a request.

use std::fmt;
use std::ops::Range;

use super::Access;
use crate::DmaFault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AccessError {
    #[error("names key {0:#x}, which no valid region has")]
    UnknownKey(u32),
    #[error("names key {0:#x}, which belongs to another protection domain")]
    OtherDomain(u32),
    #[error("needs {1} of region {0:#x}, which lacks that right")]
    Denied(u32, Access),
    #[error("starts {1} bytes before region {0:#x}")]
    Before(u32, u64),
    #[error("ends {1} bytes past region {0:#x}")]
    Past(u32, u64),
    #[error("has more pages than region {0:#x} was allocated for")]
    TooManyPages(u32),
    #[error("names key {0:#x}, which is not for fast registration")]
    NotFast(u32),
    #[error("names key {0:#x}, which is not a window's")]
    NotWindow(u32),
    #[error("names window {0:#x}, which is bound to another QP")]
    OtherQp(u32),
    #[error("asks of window {0:#x} what its type does not allow")]
    WindowType(u32),
    #[error("names key {0:#x}, which is still valid")]
    StillValid(u32),
    #[error("found {0}")]
    Dma(#[from] DmaFault),
}

/// Checks that `length` bytes at `address` are in the `range` of `key`, and returns their end.
pub(super) fn check_bounds(
    key: u32,
    range: &Range<u64>,
    (address, length): (u64, u64),
) -> Result<u64, AccessError> {
    match address.checked_add(length) {
        _ if address < range.start => Err(AccessError::Before(key, range.start - address)),
        Some(end) if end <= range.end => Ok(end),
        _ => Err(AccessError::Past(
            key,
            address.wrapping_add(length).wrapping_sub(range.end),
        )),
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_empty() {
            true => f.write_str("local reads"),
            false => bitflags::parser::to_writer(self, f),
        }
    }
}
