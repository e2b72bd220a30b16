// SPDX-License-Identifier: GPL-2.0

//! The entries of the admin queues and the event queues.

// No C header has these two.
/// From this version of the admin queue on, completions have a checksum.
pub const CHECKSUM_VERSION: u32 = 2;
/// From this one on, a command is a [`LongEntry`], and has one too.
pub const LONG_VERSION: u32 = 3;

constants! {
    ADMIN_SUCCESS: u8 = 0;
    ADMIN_RESOURCE_ALLOCATION_FAILURE: u8 = 1;
    ADMIN_UNSUPPORTED_OPCODE: u8 = 3;
    ADMIN_MALFORMED_REQUEST: u8 = 4;
    ADMIN_ILLEGAL_PARAMETER: u8 = 5;
    ADMIN_UNKNOWN_ERROR: u8 = 6;
    ADMIN_RESOURCE_BUSY: u8 = 7;

    ADMIN_FATAL_ERROR: u16 = 1;
    ADMIN_WARNING: u16 = 2;
    ADMIN_NOTIFICATION: u16 = 3;
    ADMIN_KEEP_ALIVE: u16 = 4;

    ADMIN_EQE_EVENT_TYPE_COMPLETION: u32 = 0;
}

bitfields! {
    /// [`CommandHeader::command_id`] and [`CompletionHeader::command`].
    struct CommandId(u16) {
        11:0 id as ADMIN_AQ_COMMON_DESC_COMMAND_ID_MASK;
    }

    /// [`CommandHeader::flags`].
    struct CommandFlags(u8) {
        0:0 phase => bool = "ADMIN_AQ_COMMON_DESC_PHASE_MASK";
        /// The body points to a [`ControlBuffer`].
        1:1 has_buffer => bool as ADMIN_AQ_COMMON_DESC_CTRL_DATA_MASK;
        /// That buffer lists the pieces of the data.
        2:2 is_indirect => bool as ADMIN_AQ_COMMON_DESC_CTRL_DATA_INDIRECT_MASK;
    }

    /// [`CompletionHeader::flags`], [`NoticeHeader::flags`] and the low byte of [`Event::common`].
    struct EntryFlags(u8) {
        0:0 phase => bool = "ADMIN_ACQ_COMMON_DESC_PHASE_MASK";
    }

    /// [`Event::common`].
    struct EventHeader(u32) {
        0:0 phase = "ADMIN_EQE_PHASE_MASK";
        8:1 kind = "ADMIN_EQE_EVENT_TYPE_MASK";
    }
}

layouts! {
    /// A 64-bit value where the device wants it aligned to four bytes only.
    struct Address = "common_mem_addr" {
        mem_addr_low: u32,
        mem_addr_high: u32,
    }

    struct ControlBuffer = "admin_ctrl_buff_info" {
        length: u32,
        address: Address,
    }

    struct CommandHeader = "admin_aq_common_desc" {
        command_id: u16,
        opcode: u8,
        flags: u8,
    }

    struct ShortEntry = "admin_aq_entry" {
        aq_common_descriptor: CommandHeader,
        request_payload: [u32; 15],
    }

    struct LongHeader = "admin_aq_common_desc_v2" {
        common: CommandHeader,
        checksum: u16,
        payload_ver: u8,
        reserved: [u8; 5],
    }

    struct LongEntry = "admin_aq_entry_v2" {
        aq_common_descriptor: LongHeader,
        request_payload: [u32; 29],
    }

    struct CompletionHeader = "admin_acq_common_desc" {
        command: u16,
        status: u8,
        flags: u8,
        checksum: u16,
        reserved: u16,
    }

    struct Completion = "admin_acq_entry" {
        acq_common_descriptor: CompletionHeader,
        response_specific_data: [u32; 14],
    }

    struct NoticeHeader = "admin_aenq_common_desc" {
        group: u16,
        syndrome: u16,
        flags: u8,
        reserved1: [u8; 3],
        timestamp_low: u32,
        timestamp_high: u32,
    }

    /// An entry of the queue of asynchronous event notifications.
    struct Notice = "admin_aenq_entry" {
        aenq_common_desc: NoticeHeader,
        inline_data_w4: [u32; 12],
    }

    struct CompletionEvent = "admin_comp_event" {
        cqn: u16,
        reserved: u16,
        reserved2: u32,
    }

    struct Event = "admin_eqe" {
        common: u32,
        reserved: u32,
        u: CompletionEvent,
    }
}

impl From<u64> for Address {
    fn from(address: u64) -> Self {
        Self {
            mem_addr_low: address as u32,
            mem_addr_high: (address >> 32) as u32,
        }
    }
}

impl From<Address> for u64 {
    fn from(address: Address) -> Self {
        (u64::from(address.mem_addr_high) << 32) | u64::from(address.mem_addr_low)
    }
}
