// SPDX-License-Identifier: GPL-2.0

//! Rings, work requests and completions.

constants! {
    WR_RDMA_WRITE: u32 = 0;
    WR_RDMA_WRITE_WITH_IMM: u32 = 1;
    WR_SEND: u32 = 2;
    WR_SEND_WITH_IMM: u32 = 3;
    WR_RDMA_READ: u32 = 4;
    WR_ATOMIC_CMP_AND_SWP: u32 = 5;
    WR_ATOMIC_FETCH_AND_ADD: u32 = 6;
    WR_SEND_WITH_INV: u32 = 8;
    WR_LOCAL_INV: u32 = 10;
    WR_FAST_REG_MR: u32 = 11;

    SEND_FENCE: u32 = 1 << 0;
    SEND_SIGNALED: u32 = 1 << 1;
    SEND_SOLICITED: u32 = 1 << 2;
    SEND_INLINE: u32 = 1 << 3;
    SEND_IP_CSUM: u32 = 1 << 4;

    WC_SUCCESS: u32 = 0;
    WC_LOC_LEN_ERR: u32 = 1;
    WC_LOC_QP_OP_ERR: u32 = 2;
    WC_LOC_PROT_ERR: u32 = 4;
    WC_WR_FLUSH_ERR: u32 = 5;
    WC_MW_BIND_ERR: u32 = 6;
    WC_BAD_RESP_ERR: u32 = 7;
    WC_LOC_ACCESS_ERR: u32 = 8;
    WC_REM_INV_REQ_ERR: u32 = 9;
    WC_REM_ACCESS_ERR: u32 = 10;
    WC_REM_OP_ERR: u32 = 11;
    WC_RETRY_EXC_ERR: u32 = 12;
    WC_RNR_RETRY_EXC_ERR: u32 = 13;
    WC_REM_ABORT_ERR: u32 = 16;
    WC_FATAL_ERR: u32 = 19;
    WC_RESP_TIMEOUT_ERR: u32 = 20;

    WC_SEND: u32 = 0;
    WC_RDMA_WRITE: u32 = 1;
    WC_RDMA_READ: u32 = 2;
    WC_COMP_SWAP: u32 = 3;
    WC_FETCH_ADD: u32 = 4;
    WC_LOCAL_INV: u32 = 7;
    WC_FAST_REG_MR: u32 = 8;
    WC_RECV: u32 = 128;
    WC_RECV_RDMA_WITH_IMM: u32 = 129;

    WC_GRH: u32 = 1 << 0;
    WC_WITH_IMM: u32 = 1 << 1;
    WC_WITH_INVALIDATE: u32 = 1 << 2;
    WC_WITH_SMAC: u32 = 1 << 4;
    WC_WITH_VLAN: u32 = 1 << 5;
    WC_WITH_NETWORK_HDR_TYPE: u32 = 1 << 6;

    NETWORK_ROCE_V1: u8 = 0;
    NETWORK_IPV4: u8 = 1;
    NETWORK_IPV6: u8 = 2;
}

/// The bits of [`Cqe::qp`] that hold the handle. No C header has it.
pub const CQE_QP_MASK: u32 = 0xffff;

bitfields! {
    /// What an address vector belongs to. No C header has its fields.
    struct PortPd(u32) {
        23:0 pd;
        31:24 port => u8;
    }

    /// How the packets to an address are marked. No C header has the first two fields.
    struct Flow(u32) {
        19:0 label;
        27:20 traffic_class => u8;
        /// Only with [`EXT_LINK`](super::EXT_LINK).
        31:28 service_level = "AV_SL_MASK";
    }
}

layouts! {
    /// The indices of a ring. They count to twice its length, so that full differs from empty.
    struct RingIndices = "ring" {
        prod_tail: u32,
        cons_head: u32,
    }

    /// The start of the first page of every queue. Only a send queue uses `tx`.
    struct RingState = "ring_state" {
        tx: RingIndices,
        rx: RingIndices,
    }

    struct Sge = "sge" {
        addr: u64,
        length: u32,
        lkey: u32,
    }

    /// A receive request, before its scatter list.
    struct ReceiveWqe = "rq_wqe_hdr" {
        wr_id: u64,
        num_sge: u32,
        total_len: u32,
    }

    /// A send request, before its scatter list.
    struct SendWqe = "sq_wqe_hdr" {
        wr_id: u64,
        num_sge: u32,
        total_len: u32,
        opcode: u32,
        send_flags: u32,
        /// Immediate data in network order, or the key to invalidate.
        ex: u32,
        reserved: u32,
        /// The operands that go with the opcode.
        wr: [u64; 6],
    }

    struct RdmaOperands = "sq_wqe_hdr.wr.rdma" {
        remote_addr: u64,
        rkey: u32,
        reserved: [u8; 4],
    }

    struct AtomicOperands = "sq_wqe_hdr.wr.atomic" {
        remote_addr: u64,
        compare_add: u64,
        swap: u64,
        rkey: u32,
        reserved: u32,
    }

    struct FastRegOperands = "sq_wqe_hdr.wr.fast_reg" {
        iova_start: u64,
        pl_pdir_dma: u64,
        page_shift: u32,
        page_list_len: u32,
        length: u32,
        access_flags: u32,
        rkey: u32,
        reserved: u32,
    }

    struct AddressVector = "av" {
        /// [`PortPd`].
        port_pd: u32,
        /// [`Flow`].
        sl_tclass_flowlabel: u32,
        dgid: [u8; 16],
        src_path_bits: u8,
        gid_index: u8,
        stat_rate: u8,
        hop_limit: u8,
        dmac: [u8; 6],
        reserved: [u8; 6],
    }

    struct DatagramOperands = "sq_wqe_hdr.wr.ud" {
        remote_qpn: u32,
        remote_qkey: u32,
        av: AddressVector,
    }

    struct Cqe = "cqe" {
        wr_id: u64,
        qp: u64,
        opcode: u32,
        status: u32,
        byte_len: u32,
        /// Immediate data in network order, or the key that was invalidated.
        imm_data: u32,
        src_qp: u32,
        wc_flags: u32,
        vendor_err: u32,
        pkey_index: u16,
        slid: u16,
        sl: u8,
        dlid_path_bits: u8,
        port_num: u8,
        smac: [u8; 6],
        network_hdr_type: u8,
        reserved2: [u8; 6],
    }
}
