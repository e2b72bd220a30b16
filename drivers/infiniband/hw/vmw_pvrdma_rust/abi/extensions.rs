// SPDX-License-Identifier: GPL-2.0

//! What `Documentation/pvrdma-extensions.rst` adds to the device.

use core::ffi::CStr;

/// The top half of a word whose bottom half names features.
pub(crate) const EXT_MAGIC: u32 = 0x5258 << 16;

pub(crate) const EXT_COUNTERS: u32 = 1 << 0;
pub(crate) const EXT_LARGE_FAST_REG: u32 = 1 << 1;
pub(crate) const EXT_SOURCE_GID: u32 = 1 << 2;
pub(crate) const EXT_LOOPBACK: u32 = 1 << 3;
pub(crate) const EXT_UC: u32 = 1 << 4;
pub(crate) const EXT_QUIET_DOORBELLS: u32 = 1 << 5;
pub(crate) const EXT_LINK: u32 = 1 << 6;
pub(crate) const EXT_KERNEL_SRQ: u32 = 1 << 7;
pub(crate) const EXT_LARGE_MR: u32 = 1 << 8;
pub(crate) const EXT_CQ_VECTORS: u32 = 1 << 9;

pub(crate) const REG_EXT_FEATURES: usize = 0x28;
pub(crate) const REG_EXT_FAST_REG_PAGES: usize = 0x2c;
pub(crate) const REG_EXT_LINK_MTU: usize = 0x30;
pub(crate) const REG_EXT_MR_PAGES: usize = 0x34;
pub(crate) const REG_EXT_CQ_VECTORS: usize = 0x38;

/// Each completion vector has a bit in the interrupt mask, after those of the other two causes.
pub(crate) const MAX_CQ_VECTORS: u32 = 30;

/// Where in the shared region the rings of completion vectors 1 and up are listed.
pub(crate) const NOTIFICATION_RINGS_OFFSET: usize = 512;

/// The most pages in a directory of three levels.
pub(crate) const DEEP_DIR_MAX_PAGES: usize = 512 * super::PAGE_DIR_MAX_PAGES;

pub(crate) const CMD_QUERY_COUNTERS: u32 = EXT_MAGIC;

/// In the flags of [`CreateCq`](super::CreateCq).
pub(crate) const CQ_SOURCE_GID: u16 = 1 << 0;

/// The high byte of those flags is the completion vector.
pub(crate) const CQ_VECTOR_SHIFT: u32 = 8;

/// The size of a completion that has a source GID after the usual fields.
pub(crate) const LARGE_CQE_SIZE: usize = 128;

/// In the flags of a completion.
pub(crate) const WC_WITH_SOURCE_GID: u32 = 1 << 7;

/// In the first reserved byte of an address vector.
pub(crate) const AV_LOOPBACK: u8 = 1 << 0;

/// In the first page of a queue, the words that say that a ring needs no doorbell.
pub(crate) const QUIET_SEND_OFFSET: usize = 64;
pub(crate) const QUIET_RECEIVE_OFFSET: usize = 128;

/// In the order of [`Counters::values`].
pub(crate) const COUNTER_NAMES: [&CStr; 28] = [
    c"tx_packets",
    c"tx_bytes",
    c"rx_packets",
    c"rx_bytes",
    c"loopback_packets",
    c"loopback_bytes",
    c"loopback_by_flag",
    c"loopback_by_mac",
    c"retransmitted_packets",
    c"ack_timeouts",
    c"rnr_naks_sent",
    c"rnr_naks_received",
    c"sequence_naks_sent",
    c"sequence_naks_received",
    c"duplicate_requests",
    c"rx_drop_malformed",
    c"rx_drop_icrc",
    c"rx_drop_unknown_qp",
    c"rx_drop_qp_state",
    c"rx_drop_address",
    c"rx_drop_pkey",
    c"rx_drop_qkey",
    c"rx_drop_no_receive",
    c"rx_drop_sequence",
    c"rx_drop_access",
    c"tx_drop_link",
    c"tx_drop_mtu",
    c"rx_drop_mtu",
];

layouts! {
    /// A GID, and the MAC address of its interface. Zero stands for the port's.
    struct LinkBind {
        base: super::CreateBind,
        mac: [u8; 6],
        reserved: [u8; 2],
    }

    struct QueryCounters {}

    struct Counters {
        /// How many values the device has. It can know more or fewer than we do.
        count: u32,
        reserved: u32,
        values: [u64; COUNTER_NAMES.len()],
    }
}
