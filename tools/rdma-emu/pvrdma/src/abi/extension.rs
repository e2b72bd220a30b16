// SPDX-License-Identifier: GPL-2.0

//! What the extensions add to the interface.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The top half of a feature word.
pub const MAGIC: u32 = 0x5258 << 16;
pub const MAGIC_MASK: u32 = 0xffff << 16;

pub const REG_FEATURES: u64 = 0x28;
pub const REG_FAST_REG_PAGES: u64 = 0x2c;

pub const CMD_QUERY_COUNTERS: u32 = MAGIC;

pub const CQ_FLAG_SOURCE_GID: u16 = 1 << 0;
pub const WC_WITH_SOURCE_GID: u32 = 1 << 7;

/// In `reserved[0]` of an address vector.
pub const AV_LOOPBACK: u8 = 1 << 0;

/// Where in the page of a ring's indices the word is that waives its doorbells.
pub const QUIET_SEND: u64 = 64;
pub const QUIET_RECEIVE: u64 = 128;

/// A completion entry of 128 bytes.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct LargeCqe {
    pub base: super::Cqe,
    pub sgid: [u8; 16],
    pub reserved: [u64; 6],
}
