// SPDX-License-Identifier: GPL-2.0

//! Entries of work and completion queues.

use super::layout::{constants, structures};

/// In a completion: the receiver has no address handle for the sender.
pub const UNKNOWN_AH: u16 = 0xffff;

constants! {
    u8 {
        IO_SEND_QUEUE = 1,
        IO_RECV_QUEUE = 2,

        IO_SEND = 0,
        IO_RDMA_READ = 1,
        IO_RDMA_WRITE = 2,

        IO_TX_META_DESC_OP_TYPE_MASK = 0xf,
        IO_TX_META_DESC_HAS_IMM_MASK = 1 << 4,
        IO_TX_META_DESC_INLINE_MSG_MASK = 1 << 5,
        IO_TX_META_DESC_META_EXTENSION_MASK = 1 << 6,
        IO_TX_META_DESC_META_DESC_MASK = 1 << 7,
        IO_TX_META_DESC_FIRST_MASK = 1 << 2,
        IO_TX_META_DESC_LAST_MASK = 1 << 3,
        IO_TX_META_DESC_COMP_REQ_MASK = 1 << 4,

        IO_CDESC_COMMON_PHASE_MASK = 1 << 0,
        IO_CDESC_COMMON_Q_TYPE_MASK = 3 << 1,
        IO_CDESC_COMMON_HAS_IMM_MASK = 1 << 3,
        IO_CDESC_COMMON_OP_TYPE_MASK = 7 << 4,
    }
    u32 {
        IO_TX_BUF_DESC_LKEY_MASK = 0xff_ffff,
        IO_RX_DESC_LKEY_MASK = 0xff_ffff,
        IO_RX_DESC_FIRST_MASK = 1 << 30,
        IO_RX_DESC_LAST_MASK = 1 << 31,
    }
}

structures! {
    SendHeader = "struct efa_io_tx_meta_desc" {
        req_id: u16,
        ctrl1: u8,
        ctrl2: u8,
        dest_qp_num: u16,
        length: u16,
        immediate_data: u32,
        ah: u16,
        ctrl3: u8,
        reserved: u8,
        qkey: u32,
        reserved2: [u8; 6],
        req_id_ex: [u16; 3],
    }
    SendBuffer = "struct efa_io_tx_buf_desc" {
        length: u32,
        lkey: u32,
        buf_addr_lo: u32,
        buf_addr_hi: u32,
    }
    RemoteBuffer = "struct efa_io_remote_mem_addr" {
        length: u32,
        rkey: u32,
        buf_addr_lo: u32,
        buf_addr_hi: u32,
    }
    RdmaBuffers = "struct efa_io_rdma_req" {
        remote_mem: RemoteBuffer,
        local_mem: SendBuffer,
    }
    SendWqe = "struct efa_io_tx_wqe" {
        meta: SendHeader,
        data: [u8; 32],
    }
    ReceiveDescriptor = "struct efa_io_rx_desc" {
        buf_addr_lo: u32,
        buf_addr_hi: u32,
        req_id: u16,
        length: u16,
        lkey_ctrl: u32,
    }
    CqeHeader = "struct efa_io_cdesc_common" {
        req_id: u16,
        status: u8,
        flags: u8,
        qp_num: u16,
    }
    Cqe = "struct efa_io_rx_cdesc" {
        common: CqeHeader,
        length: u16,
        ah: u16,
        src_qp_num: u16,
        imm: u32,
    }
    LargeCqe = "struct efa_io_rx_cdesc_ex" {
        base: Cqe,
        u: [u8; 16],
    }
}

#[test]
fn the_transport_has_the_numbers_of_the_c_headers() {
    use rdma_emu_srd::{MAX_INLINE, MAX_SEND_SEGMENTS, Opcode, Status::*};

    let statuses = [
        ("OK", Success),
        ("FLUSHED", Flushed),
        ("LOCAL_ERROR_UNSUPPORTED_OP", Unsupported),
        ("LOCAL_ERROR_INVALID_AH", BadAddressHandle),
        ("LOCAL_ERROR_INVALID_LKEY", BadLocalKey),
        ("LOCAL_ERROR_BAD_LENGTH", BadLength),
        ("REMOTE_ERROR_BAD_ADDRESS", RemoteBadAddress),
        ("REMOTE_ERROR_ABORT", RemoteAbort),
        ("REMOTE_ERROR_BAD_DEST_QPN", RemoteBadQp),
        ("REMOTE_ERROR_RNR", RemoteNotReady),
        ("REMOTE_ERROR_BAD_LENGTH", RemoteBadLength),
        ("REMOTE_ERROR_BAD_STATUS", RemoteBadStatus),
        ("LOCAL_ERROR_UNRESP_REMOTE", Unresponsive),
        ("REMOTE_ERROR_UNKNOWN_PEER", RemoteUnknownPeer),
        ("LOCAL_ERROR_UNREACH_REMOTE", Unreachable),
    ];
    let others = [
        ("SEND", Opcode::Send as usize),
        ("RDMA_READ", Opcode::Read as usize),
        ("RDMA_WRITE", Opcode::Write as usize),
        ("TX_DESC_NUM_BUFS", MAX_SEND_SEGMENTS),
        ("TX_DESC_INLINE_MAX_SIZE", MAX_INLINE),
    ];
    let claims = [
        &statuses.map(|(name, it)| format!("EFA_IO_COMP_STATUS_{name} == {}", it as u8))[..],
        &others.map(|(name, value)| format!("EFA_IO_{name} == {value}")),
    ];
    rdma_emu_model::layout::assert_in_c(&super::layout::headers(), &claims.concat());
}
