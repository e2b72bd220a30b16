// SPDX-License-Identifier: GPL-2.0

//! Commands and their responses. Each of those follows a header, which is left out here.

constants! {
    CMD_QUERY_PORT: u32 = 0;
    CMD_QUERY_PKEY: u32 = 1;
    CMD_CREATE_PD: u32 = 2;
    CMD_DESTROY_PD: u32 = 3;
    CMD_CREATE_MR: u32 = 4;
    CMD_DESTROY_MR: u32 = 5;
    CMD_CREATE_CQ: u32 = 6;
    CMD_DESTROY_CQ: u32 = 8;
    CMD_CREATE_QP: u32 = 9;
    CMD_MODIFY_QP: u32 = 10;
    CMD_QUERY_QP: u32 = 11;
    CMD_DESTROY_QP: u32 = 12;
    CMD_CREATE_UC: u32 = 13;
    CMD_DESTROY_UC: u32 = 14;
    CMD_CREATE_BIND: u32 = 15;
    CMD_DESTROY_BIND: u32 = 16;
    CMD_CREATE_SRQ: u32 = 17;
    CMD_MODIFY_SRQ: u32 = 18;
    CMD_QUERY_SRQ: u32 = 19;
    CMD_DESTROY_SRQ: u32 = 20;
    /// Turns a command's number into that of its response.
    CMD_FIRST_RESP: u32 = 1 << 31;

    MTU_256: u32 = 1;
    MTU_512: u32 = 2;
    MTU_1024: u32 = 3;
    MTU_2048: u32 = 4;
    MTU_4096: u32 = 5;

    PORT_DOWN: u32 = 1;
    PORT_INIT: u32 = 2;
    PORT_ARMED: u32 = 3;
    PORT_ACTIVE: u32 = 4;
    PORT_ACTIVE_DEFER: u32 = 5;

    PORT_CM_SUP: u32 = 1 << 16;

    WIDTH_1X: u8 = 1;
    WIDTH_4X: u8 = 2;
    WIDTH_8X: u8 = 4;
    WIDTH_12X: u8 = 8;

    SPEED_SDR: u8 = 1;
    SPEED_DDR: u8 = 2;
    SPEED_QDR: u8 = 4;
    SPEED_FDR10: u8 = 8;
    SPEED_FDR: u8 = 16;
    SPEED_EDR: u8 = 32;

    MR_FLAG_DMA: u32 = 1 << 0;
    MR_FLAG_FRMR: u32 = 1 << 1;

    ACCESS_LOCAL_WRITE: u32 = 1 << 0;
    ACCESS_REMOTE_WRITE: u32 = 1 << 1;
    ACCESS_REMOTE_READ: u32 = 1 << 2;
    ACCESS_REMOTE_ATOMIC: u32 = 1 << 3;
    ACCESS_MW_BIND: u32 = 1 << 4;
    ZERO_BASED: u32 = 1 << 5;
    ACCESS_ON_DEMAND: u32 = 1 << 6;

    QPT_GSI: u8 = 1;
    QPT_RC: u8 = 2;
    QPT_UC: u8 = 3;
    QPT_UD: u8 = 4;

    QPS_RESET: u32 = 0;
    QPS_INIT: u32 = 1;
    QPS_RTR: u32 = 2;
    QPS_RTS: u32 = 3;
    QPS_SQD: u32 = 4;
    QPS_SQE: u32 = 5;
    QPS_ERR: u32 = 6;

    MIG_MIGRATED: u32 = 0;
    MIG_REARM: u32 = 1;
    MIG_ARMED: u32 = 2;

    AH_GRH: u8 = 1;

    QP_STATE: u32 = 1 << 0;
    QP_CUR_STATE: u32 = 1 << 1;
    QP_EN_SQD_ASYNC_NOTIFY: u32 = 1 << 2;
    QP_ACCESS_FLAGS: u32 = 1 << 3;
    QP_PKEY_INDEX: u32 = 1 << 4;
    QP_PORT: u32 = 1 << 5;
    QP_QKEY: u32 = 1 << 6;
    QP_AV: u32 = 1 << 7;
    QP_PATH_MTU: u32 = 1 << 8;
    QP_TIMEOUT: u32 = 1 << 9;
    QP_RETRY_CNT: u32 = 1 << 10;
    QP_RNR_RETRY: u32 = 1 << 11;
    QP_RQ_PSN: u32 = 1 << 12;
    QP_MAX_QP_RD_ATOMIC: u32 = 1 << 13;
    QP_ALT_PATH: u32 = 1 << 14;
    QP_MIN_RNR_TIMER: u32 = 1 << 15;
    QP_SQ_PSN: u32 = 1 << 16;
    QP_MAX_DEST_RD_ATOMIC: u32 = 1 << 17;
    QP_PATH_MIG_STATE: u32 = 1 << 18;
    QP_CAP: u32 = 1 << 19;
    QP_DEST_QPN: u32 = 1 << 20;
    QP_ATTR_MASK_MAX: u32 = 1 << 20;

    /// The mask of [`ModifySrq`] that sets the limit. The device numbers it as the verbs do.
    SRQ_LIMIT: u32 = 1 << 1 => "IB_SRQ_LIMIT";
}

layouts! {
    struct CommandHeader = "cmd_hdr" {
        response: u64,
        cmd: u32,
        reserved: u32,
    }

    struct ResponseHeader = "cmd_resp_hdr" {
        response: u64,
        ack: u32,
        err: u8,
        reserved: [u8; 3],
    }

    /// The commands that destroy the other kinds of object have this layout too.
    struct Destroy = "cmd_destroy_pd" {
        pd_handle: u32,
        reserved: [u8; 4],
    }

    struct QueryPort = "cmd_query_port" {
        port_num: u8,
        reserved: [u8; 7],
    }

    struct PortAttr = "port_attr" {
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

    struct QueryPkey = "cmd_query_pkey" {
        port_num: u8,
        index: u8,
        reserved: [u8; 6],
    }

    struct Pkey = "cmd_query_pkey_resp" {
        pkey: u16,
        reserved: [u8; 6],
    }

    struct CreateBind = "cmd_create_bind" {
        mtu: u32,
        vlan: u32,
        index: u32,
        new_gid: [u8; 16],
        gid_type: u8,
        reserved: [u8; 3],
    }

    struct DestroyBind = "cmd_destroy_bind" {
        index: u32,
        dest_gid: [u8; 16],
        reserved: [u8; 4],
    }

    struct CreateContext = "cmd_create_uc" {
        pfn64: u64,
    }

    struct CreatedContext = "cmd_create_uc_resp" {
        ctx_handle: u32,
        reserved: [u8; 4],
    }

    struct CreatePd = "cmd_create_pd" {
        ctx_handle: u32,
        reserved: [u8; 4],
    }

    struct CreatedPd = "cmd_create_pd_resp" {
        pd_handle: u32,
        reserved: [u8; 4],
    }

    struct CreateMr = "cmd_create_mr" {
        /// The address by which work requests know the first byte.
        start: u64,
        length: u64,
        pdir_dma: u64,
        pd_handle: u32,
        access_flags: u32,
        flags: u32,
        nchunks: u32,
    }

    struct CreatedMr = "cmd_create_mr_resp" {
        mr_handle: u32,
        lkey: u32,
        rkey: u32,
        reserved: [u8; 4],
    }

    struct CreateCq = "cmd_create_cq" {
        pdir_dma: u64,
        ctx_handle: u32,
        cqe: u32,
        nchunks: u32,
        /// With extensions, [`CqOptions`](super::CqOptions).
        reserved: [u16; 2],
    }

    struct CreatedCq = "cmd_create_cq_resp" {
        cq_handle: u32,
        cqe: u32,
    }

    struct SrqAttr = "srq_attr" {
        max_wr: u32,
        max_sge: u32,
        srq_limit: u32,
        reserved: u32,
    }

    struct CreateSrq = "cmd_create_srq" {
        pdir_dma: u64,
        pd_handle: u32,
        nchunks: u32,
        attrs: SrqAttr,
        srq_type: u8,
        reserved: [u8; 7],
    }

    struct CreatedSrq = "cmd_create_srq_resp" {
        srqn: u32,
        reserved: [u8; 4],
    }

    struct ModifySrq = "cmd_modify_srq" {
        srq_handle: u32,
        attr_mask: u32,
        attrs: SrqAttr,
    }

    struct QuerySrq = "cmd_query_srq" {
        srq_handle: u32,
        reserved: [u8; 4],
    }

    struct CreateQp = "cmd_create_qp" {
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
        /// The pages of the send queue, without the header page.
        send_chunks: u16,
        max_atomic_arg: u16,
        sq_sig_all: u8,
        qp_type: u8,
        is_srq: u8,
        reserved: [u8; 3],
    }

    /// The response before [`QPHANDLE_VERSION`](super::QPHANDLE_VERSION).
    struct CreatedQpWithoutHandle = "cmd_create_qp_resp" {
        qpn: u32,
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }

    struct CreatedQp = "cmd_create_qp_resp_v2" {
        qpn: u32,
        qp_handle: u32,
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }

    struct QpCap = "qp_cap" {
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
        reserved: u32,
    }

    struct GlobalRoute = "global_route" {
        dgid: [u8; 16],
        flow_label: u32,
        sgid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
        reserved: u8,
    }

    struct AhAttr = "ah_attr" {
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

    struct QpAttr = "qp_attr" {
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

    struct ModifyQp = "cmd_modify_qp" {
        qp_handle: u32,
        attr_mask: u32,
        attrs: QpAttr,
    }

    struct QueryQp = "cmd_query_qp" {
        qp_handle: u32,
        attr_mask: u32,
    }
}
