// SPDX-License-Identifier: GPL-2.0

//! Entries of work and completion queues.

use super::layout::{constants, structures};

constants! {
    u32 {
        WR_RDMA_WRITE = 0,
        WR_RDMA_WRITE_WITH_IMM = 1,
        WR_SEND = 2,
        WR_SEND_WITH_IMM = 3,
        WR_RDMA_READ = 4,
        WR_ATOMIC_CMP_AND_SWP = 5,
        WR_ATOMIC_FETCH_AND_ADD = 6,
        WR_SEND_WITH_INV = 8,
        WR_LOCAL_INV = 10,
        WR_FAST_REG_MR = 11,

        SEND_FENCE = 1 << 0,
        SEND_SIGNALED = 1 << 1,
        SEND_SOLICITED = 1 << 2,
        SEND_INLINE = 1 << 3,
        SEND_IP_CSUM = 1 << 4,

        WC_SEND = 0,
        WC_RDMA_WRITE = 1,
        WC_RDMA_READ = 2,
        WC_COMP_SWAP = 3,
        WC_FETCH_ADD = 4,
        WC_LOCAL_INV = 7,
        WC_FAST_REG_MR = 8,
        WC_RECV = 128,
        WC_RECV_RDMA_WITH_IMM = 129,

        WC_GRH = 1 << 0,
        WC_WITH_IMM = 1 << 1,
        WC_WITH_INVALIDATE = 1 << 2,
        WC_WITH_SMAC = 1 << 4,
        WC_WITH_VLAN = 1 << 5,
        WC_WITH_NETWORK_HDR_TYPE = 1 << 6,
    }
    u8 {
        NETWORK_ROCE_V1 = 0,
        NETWORK_IPV4 = 1,
        NETWORK_IPV6 = 2,
    }
}

structures! {
    Sge = "struct pvrdma_sge" {
        addr: u64,
        length: u32,
        lkey: u32,
    }
    RecvWqe = "struct pvrdma_rq_wqe_hdr" {
        wr_id: u64,
        num_sge: u32,
        total_len: u32,
    }
    SendWqe = "struct pvrdma_sq_wqe_hdr" {
        wr_id: u64,
        num_sge: u32,
        total_len: u32,
        opcode: u32,
        send_flags: u32,
        ex: [u8; 4],
        reserved: u32,
        wr: [u64; 6],
    }
    RdmaWr = "__typeof__(((struct pvrdma_sq_wqe_hdr *)0)->wr.rdma)" {
        remote_addr: u64,
        rkey: u32,
        reserved: u32,
    }
    AtomicWr = "__typeof__(((struct pvrdma_sq_wqe_hdr *)0)->wr.atomic)" {
        remote_addr: u64,
        compare_add: u64,
        swap: u64,
        rkey: u32,
        reserved: u32,
    }
    FastRegWr = "__typeof__(((struct pvrdma_sq_wqe_hdr *)0)->wr.fast_reg)" {
        iova_start: u64,
        pl_pdir_dma: u64,
        page_shift: u32,
        page_list_len: u32,
        length: u32,
        access_flags: u32,
        rkey: u32,
        reserved: u32,
    }
    UdWr = "__typeof__(((struct pvrdma_sq_wqe_hdr *)0)->wr.ud)" {
        remote_qpn: u32,
        remote_qkey: u32,
        av: Av,
    }
    Av = "struct pvrdma_av" {
        port_pd: u32,
        sl_tclass_flowlabel: u32,
        dgid: [u8; 16],
        src_path_bits: u8,
        gid_index: u8,
        stat_rate: u8,
        hop_limit: u8,
        dmac: [u8; 6],
        reserved: [u8; 6],
    }
    Cqe = "struct pvrdma_cqe" {
        wr_id: u64,
        qp: u64,
        opcode: u32,
        status: u32,
        byte_len: u32,
        imm_data: [u8; 4],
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

/// The transport's enums go into the guest's structures by a cast.
#[test]
fn the_transport_numbers_as_the_c_headers_do() {
    use rdma_emu_memory::Access;
    use rdma_emu_transport::{Mtu, State, Status};

    let claims = [
        ("WC_SUCCESS", Status::Success as u32),
        ("WC_LOC_LEN_ERR", Status::LocalLength as u32),
        ("WC_LOC_QP_OP_ERR", Status::LocalOperation as u32),
        ("WC_LOC_PROT_ERR", Status::LocalProtection as u32),
        ("WC_WR_FLUSH_ERR", Status::Flushed as u32),
        ("WC_MW_BIND_ERR", Status::MemoryManagement as u32),
        ("WC_BAD_RESP_ERR", Status::BadResponse as u32),
        ("WC_REM_INV_REQ_ERR", Status::RemoteInvalidRequest as u32),
        ("WC_REM_ACCESS_ERR", Status::RemoteAccess as u32),
        ("WC_REM_OP_ERR", Status::RemoteOperation as u32),
        ("WC_RETRY_EXC_ERR", Status::RetriesExceeded as u32),
        ("WC_RNR_RETRY_EXC_ERR", Status::RnrRetriesExceeded as u32),
        ("QPS_RESET", State::Reset as u32),
        ("QPS_INIT", State::Init as u32),
        ("QPS_RTR", State::ReadyToReceive as u32),
        ("QPS_RTS", State::ReadyToSend as u32),
        ("QPS_SQD", State::SendDrain as u32),
        ("QPS_SQE", State::SendError as u32),
        ("QPS_ERR", State::Error as u32),
        ("MTU_256", Mtu::Bytes256 as u32),
        ("MTU_4096", Mtu::Bytes4096 as u32),
        ("ACCESS_LOCAL_WRITE", Access::LOCAL_WRITE.bits()),
        ("ACCESS_REMOTE_WRITE", Access::REMOTE_WRITE.bits()),
        ("ACCESS_REMOTE_READ", Access::REMOTE_READ.bits()),
        ("ACCESS_REMOTE_ATOMIC", Access::REMOTE_ATOMIC.bits()),
    ];
    let claims = claims.map(|(name, value)| format!("PVRDMA_{name} == {value}"));
    rdma_emu_model::layout::assert_in_c(&super::layout::headers(), &claims);
}
