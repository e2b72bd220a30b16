// SPDX-License-Identifier: GPL-2.0

//! Entries of the admin queues and of event queues.

use super::layout::{constants, structures};

/// The size of a response, of an asynchronous event, and of a command before version 0.3.
pub const ADMIN_ENTRY_SIZE: usize = 64;
pub const LARGE_COMMAND_SIZE: usize = 128;

constants! {
    u8 {
        ADMIN_CREATE_QP = 1,
        ADMIN_MODIFY_QP = 2,
        ADMIN_QUERY_QP = 3,
        ADMIN_DESTROY_QP = 4,
        ADMIN_CREATE_AH = 5,
        ADMIN_DESTROY_AH = 6,
        ADMIN_REG_MR = 7,
        ADMIN_DEREG_MR = 8,
        ADMIN_CREATE_CQ = 9,
        ADMIN_DESTROY_CQ = 10,
        ADMIN_GET_FEATURE = 11,
        ADMIN_SET_FEATURE = 12,
        ADMIN_GET_STATS = 13,
        ADMIN_ALLOC_PD = 14,
        ADMIN_DEALLOC_PD = 15,
        ADMIN_ALLOC_UAR = 16,
        ADMIN_DEALLOC_UAR = 17,
        ADMIN_CREATE_EQ = 18,
        ADMIN_DESTROY_EQ = 19,

        ADMIN_SUCCESS = 0,
        ADMIN_RESOURCE_ALLOCATION_FAILURE = 1,
        ADMIN_UNSUPPORTED_OPCODE = 3,
        ADMIN_MALFORMED_REQUEST = 4,
        ADMIN_ILLEGAL_PARAMETER = 5,
        ADMIN_UNKNOWN_ERROR = 6,
        ADMIN_RESOURCE_BUSY = 7,

        ADMIN_AQ_COMMON_DESC_CTRL_DATA_MASK = 1 << 1,
        ADMIN_AQ_COMMON_DESC_CTRL_DATA_INDIRECT_MASK = 1 << 2,
    }
    u16 {
        ADMIN_AQ_COMMON_DESC_COMMAND_ID_MASK = 0xfff,

        ADMIN_FATAL_ERROR = 1,
        ADMIN_WARNING = 2,
        ADMIN_NOTIFICATION = 3,
        ADMIN_KEEP_ALIVE = 4,
    }
    u32 {
        ADMIN_EQE_PHASE_MASK = 0x1,
        ADMIN_EQE_EVENT_TYPE_MASK = 0x1fe,
        ADMIN_EQE_EVENT_TYPE_COMPLETION = 0,
    }
}

structures! {
    Address = "struct efa_common_mem_addr" {
        mem_addr_low: u32,
        mem_addr_high: u32,
    }
    ControlBuffer = "struct efa_admin_ctrl_buff_info" {
        length: u32,
        address: Address,
    }
    CommandHeader = "struct efa_admin_aq_common_desc" {
        command_id: u16,
        opcode: u8,
        flags: u8,
    }
    LargeCommandHeader = "struct efa_admin_aq_common_desc_v2" {
        common: CommandHeader,
        checksum: u16,
        payload_ver: u8,
        reserved: [u8; 5],
    }
    ResponseHeader = "struct efa_admin_acq_common_desc" {
        command: u16,
        status: u8,
        flags: u8,
        checksum: u16,
        reserved: u16,
    }
    Response = "struct efa_admin_acq_entry" {
        acq_common_descriptor: ResponseHeader,
        response_specific_data: [u32; 14],
    }
    AsyncEventHeader = "struct efa_admin_aenq_common_desc" {
        group: u16,
        syndrome: u16,
        flags: u8,
        reserved1: [u8; 3],
        timestamp_low: u32,
        timestamp_high: u32,
    }
    AsyncEvent = "struct efa_admin_aenq_entry" {
        aenq_common_desc: AsyncEventHeader,
        inline_data_w4: [u32; 12],
    }
    CompletionEvent = "struct efa_admin_comp_event" {
        cqn: u16,
        reserved: u16,
        reserved2: u32,
    }
    Eqe = "struct efa_admin_eqe" {
        common: u32,
        reserved: u32,
        u: CompletionEvent,
    }
}

impl From<Address> for u64 {
    fn from(address: Address) -> Self {
        super::address(address.mem_addr_low, address.mem_addr_high)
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

/// Returns the checksum of a command or a response whose own checksum field is 0.
pub fn checksum(entry: &[u8]) -> u16 {
    const CRC: crc::Crc<u16> = crc::Crc::<u16>::new(&crc::CRC_16_USB);
    CRC.checksum(entry)
}
