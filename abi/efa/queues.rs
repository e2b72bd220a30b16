// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions, which pass between a process and the device.

/// In a completion: the receiver has no address handle for the sender. No C header has it.
pub const UNKNOWN_AH: u16 = 0xffff;

constants! {
    IO_SEND_QUEUE: u8 = 1;
    IO_RECV_QUEUE: u8 = 2;

    IO_SEND: u8 = 0;
    IO_RDMA_READ: u8 = 1;
    IO_RDMA_WRITE: u8 = 2;

    IO_TX_DESC_NUM_BUFS: usize = 2;
    IO_TX_DESC_INLINE_MAX_SIZE: usize = 32;
    IO_TX_BUF_DESC_LKEY_MASK: u32 = 0xff_ffff;

    IO_COMP_STATUS_OK: u8 = 0;
    IO_COMP_STATUS_FLUSHED: u8 = 1;
    IO_COMP_STATUS_LOCAL_ERROR_UNSUPPORTED_OP: u8 = 3;
    IO_COMP_STATUS_LOCAL_ERROR_INVALID_AH: u8 = 4;
    IO_COMP_STATUS_LOCAL_ERROR_INVALID_LKEY: u8 = 5;
    IO_COMP_STATUS_LOCAL_ERROR_BAD_LENGTH: u8 = 6;
    IO_COMP_STATUS_REMOTE_ERROR_BAD_ADDRESS: u8 = 7;
    IO_COMP_STATUS_REMOTE_ERROR_ABORT: u8 = 8;
    IO_COMP_STATUS_REMOTE_ERROR_BAD_DEST_QPN: u8 = 9;
    IO_COMP_STATUS_REMOTE_ERROR_RNR: u8 = 10;
    IO_COMP_STATUS_REMOTE_ERROR_BAD_LENGTH: u8 = 11;
    IO_COMP_STATUS_REMOTE_ERROR_BAD_STATUS: u8 = 12;
    IO_COMP_STATUS_LOCAL_ERROR_UNRESP_REMOTE: u8 = 13;
    IO_COMP_STATUS_REMOTE_ERROR_UNKNOWN_PEER: u8 = 14;
    IO_COMP_STATUS_LOCAL_ERROR_UNREACH_REMOTE: u8 = 15;
}

bitfields! {
    /// [`SendHeader::ctrl1`].
    struct SendKind(u8) {
        3:0 opcode as IO_TX_META_DESC_OP_TYPE_MASK;
        4:4 has_immediate => bool as IO_TX_META_DESC_HAS_IMM_MASK;
        5:5 is_inline => bool as IO_TX_META_DESC_INLINE_MSG_MASK;
        6:6 is_extension => bool as IO_TX_META_DESC_META_EXTENSION_MASK;
        7:7 is_header => bool as IO_TX_META_DESC_META_DESC_MASK;
    }

    /// [`SendHeader::ctrl2`].
    struct SendMarks(u8) {
        2:2 first => bool as IO_TX_META_DESC_FIRST_MASK;
        3:3 last => bool as IO_TX_META_DESC_LAST_MASK;
        4:4 signaled => bool as IO_TX_META_DESC_COMP_REQ_MASK;
    }

    /// [`ReceiveDescriptor::lkey_ctrl`].
    struct ReceiveControl(u32) {
        23:0 key as IO_RX_DESC_LKEY_MASK;
        30:30 first => bool as IO_RX_DESC_FIRST_MASK;
        31:31 last => bool as IO_RX_DESC_LAST_MASK;
    }

    /// [`CqeHeader::flags`].
    struct CqeFlags(u8) {
        0:0 phase as IO_CDESC_COMMON_PHASE_MASK;
        2:1 queue as IO_CDESC_COMMON_Q_TYPE_MASK;
        3:3 has_immediate => bool as IO_CDESC_COMMON_HAS_IMM_MASK;
        6:4 opcode as IO_CDESC_COMMON_OP_TYPE_MASK;
    }

    /// Only a process rings it, so no header of the kernel has its fields.
    struct CqDoorbell(u32) {
        15:0 consumed => u16;
        31:31 arm => bool;
    }
}

layouts! {
    struct SendHeader = "io_tx_meta_desc" {
        req_id: u16,
        ctrl1: u8,
        ctrl2: u8,
        dest_qp_num: u16,
        /// In bytes if the data is inline, and otherwise in buffers.
        length: u16,
        immediate_data: u32,
        ah: u16,
        ctrl3: u8,
        reserved: u8,
        qkey: u32,
        reserved2: [u8; 6],
        req_id_ex: [u16; 3],
    }

    struct SendBuffer = "io_tx_buf_desc" {
        length: u32,
        lkey: u32,
        buf_addr_lo: u32,
        buf_addr_hi: u32,
    }

    struct RemoteBuffer = "io_remote_mem_addr" {
        length: u32,
        rkey: u32,
        buf_addr_lo: u32,
        buf_addr_hi: u32,
    }

    struct RdmaBuffers = "io_rdma_req" {
        remote_mem: RemoteBuffer,
        local_mem: SendBuffer,
    }

    struct SendWqe = "io_tx_wqe" {
        meta: SendHeader,
        /// Inline bytes, two [`SendBuffer`]s, or [`RdmaBuffers`].
        data: [u8; 32],
    }

    struct ReceiveDescriptor = "io_rx_desc" {
        buf_addr_lo: u32,
        buf_addr_hi: u32,
        req_id: u16,
        length: u16,
        lkey_ctrl: u32,
    }

    struct CqeHeader = "io_cdesc_common" {
        req_id: u16,
        status: u8,
        flags: u8,
        qp_num: u16,
    }

    struct Cqe = "io_rx_cdesc" {
        common: CqeHeader,
        length: u16,
        ah: u16,
        src_qp_num: u16,
        imm: u32,
    }

    struct LargeCqe = "io_rx_cdesc_ex" {
        base: Cqe,
        /// The high half of a write's length, or the GID of an unknown sender.
        u: [u8; 16],
    }
}
