// SPDX-License-Identifier: GPL-2.0

//! Commands and responses. Each is declared without the header that comes before it.

use super::layout::{constants, structures};

constants! {
    u32 {
        CMD_QUERY_PORT = 0,
        CMD_QUERY_PKEY = 1,
        CMD_CREATE_PD = 2,
        CMD_DESTROY_PD = 3,
        CMD_CREATE_MR = 4,
        CMD_DESTROY_MR = 5,
        CMD_CREATE_CQ = 6,
        CMD_DESTROY_CQ = 8,
        CMD_CREATE_QP = 9,
        CMD_MODIFY_QP = 10,
        CMD_QUERY_QP = 11,
        CMD_DESTROY_QP = 12,
        CMD_CREATE_UC = 13,
        CMD_DESTROY_UC = 14,
        CMD_CREATE_BIND = 15,
        CMD_DESTROY_BIND = 16,
        CMD_CREATE_SRQ = 17,
        CMD_MODIFY_SRQ = 18,
        CMD_QUERY_SRQ = 19,
        CMD_DESTROY_SRQ = 20,
        CMD_FIRST_RESP = 1 << 31,

        MR_FLAG_DMA = 1 << 0,
        MR_FLAG_FRMR = 1 << 1,
        ZERO_BASED = 1 << 5,
        ACCESS_ON_DEMAND = 1 << 6,

        PORT_DOWN = 1,
        PORT_ACTIVE = 4,
        PORT_CM_SUP = 1 << 16,
        MIG_MIGRATED = 0,

        QP_STATE = 1 << 0,
        QP_EN_SQD_ASYNC_NOTIFY = 1 << 2,
        QP_ACCESS_FLAGS = 1 << 3,
        QP_PKEY_INDEX = 1 << 4,
        QP_PORT = 1 << 5,
        QP_QKEY = 1 << 6,
        QP_AV = 1 << 7,
        QP_PATH_MTU = 1 << 8,
        QP_TIMEOUT = 1 << 9,
        QP_RETRY_CNT = 1 << 10,
        QP_RNR_RETRY = 1 << 11,
        QP_RQ_PSN = 1 << 12,
        QP_MAX_QP_RD_ATOMIC = 1 << 13,
        QP_ALT_PATH = 1 << 14,
        QP_MIN_RNR_TIMER = 1 << 15,
        QP_SQ_PSN = 1 << 16,
        QP_MAX_DEST_RD_ATOMIC = 1 << 17,
        QP_PATH_MIG_STATE = 1 << 18,
        QP_CAP = 1 << 19,
        QP_DEST_QPN = 1 << 20,
    }
    u8 {
        QPT_GSI = 1,
        QPT_RC = 2,
        QPT_UC = 3,
        QPT_UD = 4,
        WIDTH_4X = 2,
        SPEED_EDR = 32,
    }
}

structures! {
    CommandHeader = "struct pvrdma_cmd_hdr" {
        response: u64,
        cmd: u32,
        reserved: u32,
    }
    ResponseHeader = "struct pvrdma_cmd_resp_hdr" {
        response: u64,
        ack: u32,
        err: u8,
        reserved: [u8; 3],
    }

    QueryPort = "struct pvrdma_cmd_query_port" + 16 {
        port_num: u8,
    }
    PortAttr = "struct pvrdma_port_attr" {
        state: u32,
        max_mtu: u32,
        active_mtu: u32,
        gid_tbl_len: u32,
        port_cap_flags: u32,
        max_msg_sz: u32,
        bad_pkey_cntr: u32,
        qkey_viol_cntr: u32,
        pkey_tbl_len: u16,
        lid: u16,
        sm_lid: u16,
        lmc: u8,
        max_vl_num: u8,
        sm_sl: u8,
        subnet_timeout: u8,
        init_type_reply: u8,
        active_width: u8,
        active_speed: u8,
        phys_state: u8,
        reserved: [u8; 2],
    }
    QueryPkey = "struct pvrdma_cmd_query_pkey" + 16 {
        port_num: u8,
        index: u8,
    }
    CreateBind = "struct pvrdma_cmd_create_bind" + 16 {
        mtu: u32,
        vlan: u32,
        index: u32,
        new_gid: [u8; 16],
        gid_type: u8,
        reserved: [u8; 3],
    }
    CreateUc = "struct pvrdma_cmd_create_uc" + 16 {
        pfn64: u64,
    }
    CreatePd = "struct pvrdma_cmd_create_pd" + 16 {
        ctx_handle: u32,
    }

    CreateMr = "struct pvrdma_cmd_create_mr" + 16 {
        start: u64,
        length: u64,
        pdir_dma: u64,
        pd_handle: u32,
        access_flags: u32,
        flags: u32,
        nchunks: u32,
    }
    CreateMrResp = "struct pvrdma_cmd_create_mr_resp" + 16 {
        mr_handle: u32,
        lkey: u32,
        rkey: u32,
    }

    CreateCq = "struct pvrdma_cmd_create_cq" + 16 {
        pdir_dma: u64,
        ctx_handle: u32,
        cqe: u32,
        nchunks: u32,
        reserved: [u16; 2],
    }
    CreateCqResp = "struct pvrdma_cmd_create_cq_resp" + 16 {
        cq_handle: u32,
        cqe: u32,
    }

    SrqAttr = "struct pvrdma_srq_attr" {
        max_wr: u32,
        max_sge: u32,
        srq_limit: u32,
        reserved: u32,
    }
    CreateSrq = "struct pvrdma_cmd_create_srq" + 16 {
        pdir_dma: u64,
        pd_handle: u32,
        nchunks: u32,
        attrs: SrqAttr,
        srq_type: u8,
        reserved: [u8; 7],
    }
    ModifySrq = "struct pvrdma_cmd_modify_srq" + 16 {
        srq_handle: u32,
        attr_mask: u32,
        attrs: SrqAttr,
    }

    CreateQp = "struct pvrdma_cmd_create_qp" + 16 {
        pdir_dma: u64,
        pd_handle: u32,
        send_cq_handle: u32,
        recv_cq_handle: u32,
        srq_handle: u32,
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
        lkey: u32,
        access_flags: u32,
        total_chunks: u16,
        send_chunks: u16,
        max_atomic_arg: u16,
        sq_sig_all: u8,
        qp_type: u8,
        is_srq: u8,
        reserved: [u8; 3],
    }
    CreateQpResp = "struct pvrdma_cmd_create_qp_resp" + 16 {
        qpn: u32,
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }
    CreateQpRespV2 = "struct pvrdma_cmd_create_qp_resp_v2" + 16 {
        qpn: u32,
        qp_handle: u32,
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }
    QpCap = "struct pvrdma_qp_cap" {
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
        reserved: u32,
    }
    GlobalRoute = "struct pvrdma_global_route" {
        dgid: [u8; 16],
        flow_label: u32,
        sgid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
        reserved: u8,
    }
    AhAttr = "struct pvrdma_ah_attr" {
        grh: GlobalRoute,
        dlid: u16,
        vlan_id: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        ah_flags: u8,
        port_num: u8,
        dmac: [u8; 6],
        reserved: u8,
    }
    QpAttr = "struct pvrdma_qp_attr" {
        qp_state: u32,
        cur_qp_state: u32,
        path_mtu: u32,
        path_mig_state: u32,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        pkey_index: u16,
        alt_pkey_index: u16,
        en_sqd_async_notify: u8,
        sq_draining: u8,
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        alt_port_num: u8,
        alt_timeout: u8,
        reserved: [u8; 5],
        cap: QpCap,
        ah_attr: AhAttr,
        alt_ah_attr: AhAttr,
    }
    ModifyQp = "struct pvrdma_cmd_modify_qp" + 16 {
        qp_handle: u32,
        attr_mask: u32,
        attrs: QpAttr,
    }
}

/// The bit in [`ModifySrq::attr_mask`] that sets the limit. The C driver passes on the core's.
pub const SRQ_LIMIT: u32 = 1 << 1;
