// SPDX-License-Identifier: GPL-2.0

//! What `Documentation/pvrdma-extensions.rst` adds to the device.

use core::{
    ffi::CStr,
    mem::offset_of, //
};

constants! {
    /// The top half of a word whose bottom half names features.
    EXT_MAGIC: u32 = 0x5258 << 16;
    EXT_MAGIC_MASK: u32 = 0xffff << 16;

    EXT_COUNTERS: u32 = 1 << 0;
    EXT_LARGE_FAST_REG: u32 = 1 << 1;
    EXT_SOURCE_GID: u32 = 1 << 2;
    EXT_LOOPBACK: u32 = 1 << 3;
    EXT_UC: u32 = 1 << 4;
    EXT_QUIET_DOORBELLS: u32 = 1 << 5;
    EXT_LINK: u32 = 1 << 6;
    EXT_KERNEL_SRQ: u32 = 1 << 7;
    EXT_LARGE_MR: u32 = 1 << 8;
    EXT_CQ_VECTORS: u32 = 1 << 9;
    EXT_USER_QUEUES: u32 = 1 << 10;
    EXT_WINDOWS: u32 = 1 << 11;
    EXT_MULTICAST: u32 = 1 << 12;
    EXT_XRC: u32 = 1 << 13;
    EXT_RESHAPE: u32 = 1 << 14;
    EXT_PROMPT_RESPONSES: u32 = 1 << 15;

    REG_EXT_FEATURES: usize = 0x28;
    REG_EXT_FAST_REG_PAGES: usize = 0x2c;
    REG_EXT_LINK_MTU: usize = 0x30;
    REG_EXT_MR_PAGES: usize = 0x34;
    REG_EXT_CQ_VECTORS: usize = 0x38;

    /// Each completion vector has a bit in the interrupt mask, after those of the other two causes.
    MAX_CQ_VECTORS: u32 = 30;

    /// Where in the shared region the rings of completion vectors 1 and up are listed.
    NOTIFICATION_RINGS_OFFSET: usize = 512;

    /// The most pages in a directory of three levels.
    DEEP_DIR_MAX_PAGES: usize = 512 * super::PAGE_DIR_MAX_PAGES;

    CMD_QUERY_COUNTERS: u32 = EXT_MAGIC;

    /// The most values that any device puts in a response.
    MAX_COUNTERS: usize = 64;

    CQ_VECTOR_SHIFT: u32 = CQ_VECTOR_MASK.trailing_zeros();

    LARGE_CQE_SIZE: usize = size_of::<LargeCqe>() => "sizeof(struct pvrdma_large_cqe)";

    /// In the flags of a completion.
    WC_WITH_SOURCE_GID: u32 = 1 << 7;

    /// Where a completion has the VLAN of a tagged datagram, in 16 bits.
    CQE_VLAN_OFFSET: usize = offset_of!(super::Cqe, reserved2);

    /// In place of the VLAN of a GID that has none.
    NO_VLAN: u32 = 0xfff;

    /// In the first reserved byte of an address vector.
    AV_LOOPBACK: u8 = 1 << 0;

    /// In the first page of a queue, the words that say that a ring needs no doorbell.
    QUIET_SEND_OFFSET: usize = 64;
    QUIET_RECEIVE_OFFSET: usize = 128;
}

/// In the order of [`Counters::values`].
pub const COUNTER_NAMES: [&CStr; 28] = [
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

bitfields! {
    /// [`CqOptions::flags`].
    struct CqFlags(u16) {
        0:0 source_gid => bool as CQ_SOURCE_GID;
        /// Its entries are as the kernel's, and have their queue pair's number.
        1:1 extended => bool as CQ_EXTENDED;
        2:2 timestamps => bool as CQ_TIMESTAMPS;
        15:8 vector => u8 as CQ_VECTOR_MASK;
    }
}

layouts! {
    /// The reserved bytes of [`CreateCq`](super::CreateCq).
    struct CqOptions = "cq_options" {
        /// Zero stands for the usual size.
        cqe_size: u16,
        flags: u16,
    }

    /// A completion that has a source GID and a time after the usual fields.
    struct LargeCqe = "large_cqe" {
        base: super::Cqe,
        sgid: [u8; 16],
        timestamp: u64,
        reserved: [u64; 5],
    }

    /// A GID, and the MAC address of its interface. Zero stands for the port's.
    struct LinkBind = "cmd_create_link_bind" {
        base: super::CreateBind,
        mac: [u8; 6],
        reserved: [u8; 2],
    }

    struct QueryCounters = "cmd_query_counters" {}

    struct Counters = "cmd_query_counters_resp" {
        /// How many values the device has. It can know more or fewer than we do.
        count: u32,
        reserved: u32,
        values: [u64; COUNTER_NAMES.len()],
    }
}
