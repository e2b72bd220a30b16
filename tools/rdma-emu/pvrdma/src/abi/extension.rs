// SPDX-License-Identifier: GPL-2.0

//! What the extensions add to the interface.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The top half of a feature word.
pub const MAGIC: u32 = 0x5258 << 16;
pub const MAGIC_MASK: u32 = 0xffff << 16;

pub const REG_FEATURES: u64 = 0x28;
pub const REG_FAST_REG_PAGES: u64 = 0x2c;
pub const REG_LINK_MTU: u64 = 0x30;
pub const REG_MR_PAGES: u64 = 0x34;
pub const REG_CQ_VECTORS: u64 = 0x38;

/// Where in the shared region the notification rings of completion vectors 1 and up are listed.
pub const NOTIFICATION_RINGS: u64 = 512;

/// The most pages that a directory of three levels lists.
pub const DEEP_DIR_MAX_PAGES: u32 = 512 * super::PAGE_DIR_MAX_PAGES;

/// In the `vlan` of a GID that has none.
pub const NO_VLAN: u32 = 0xfff;

pub const CMD_QUERY_COUNTERS: u32 = MAGIC;

pub const CQ_FLAG_SOURCE_GID: u16 = 1 << 0;
/// The high byte of a CQ's flags is its completion vector.
pub const CQ_VECTOR_SHIFT: u32 = 8;
pub const WC_WITH_SOURCE_GID: u32 = 1 << 7;

/// In `reserved[0]` of an address vector.
pub const AV_LOOPBACK: u8 = 1 << 0;

/// Where in the page of a ring's indices the word is that waives its doorbells.
pub const QUIET_SEND: u64 = 64;
pub const QUIET_RECEIVE: u64 = 128;

/// A GID, and the MAC of the interface that it belongs to. Zero stands for the port's.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct LinkBind {
    pub base: super::CreateBind,
    pub mac: [u8; 6],
    pub reserved: [u8; 2],
}

/// A completion entry of 128 bytes.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct LargeCqe {
    pub base: super::Cqe,
    pub sgid: [u8; 16],
    pub reserved: [u64; 6],
}
