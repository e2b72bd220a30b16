// SPDX-License-Identifier: GPL-2.0

//! What the userspace provider exchanges with the driver.

constants! {
    UVERBS_ABI_VERSION: u32 = 1;

    ALLOC_UCONTEXT_CMD_SUPP_CAPS_TX_BATCH: u32 = 1 << 0;
    ALLOC_UCONTEXT_CMD_SUPP_CAPS_MIN_SQ_WR: u32 = 1 << 1;
    USER_CMDS_SUPP_UDATA_QUERY_DEVICE: u32 = 1 << 0;
    USER_CMDS_SUPP_UDATA_CREATE_AH: u32 = 1 << 1;

    CREATE_CQ_WITH_COMPLETION_CHANNEL: u8 = 1 << 0;
    CREATE_CQ_WITH_SGID: u8 = 1 << 1;
    CREATE_CQ_RESP_DB_OFF: u32 = 1 << 0;

    QP_DRIVER_TYPE_SRD: u32 = 0;
    CREATE_QP_WITH_UNSOLICITED_WRITE_RECV: u16 = 1 << 0;

    IB_METHOD_MR_QUERY: u16 = 0x1000;
    IB_ATTR_QUERY_MR_HANDLE: u16 = 0x1000;
    IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY: u16 = 0x1001;
    IB_ATTR_QUERY_MR_RESP_RECV_IC_ID: u16 = 0x1002;
    IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID: u16 = 0x1003;
    IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID: u16 = 0x1004;
}

bitfields! {
    /// [`DeviceResponse::device_caps`].
    struct OfferedCaps(u32) {
        0:0 rdma_read => bool = "QUERY_DEVICE_CAPS_RDMA_READ";
        1:1 rnr_retry => bool = "QUERY_DEVICE_CAPS_RNR_RETRY";
        2:2 cq_notifications => bool = "QUERY_DEVICE_CAPS_CQ_NOTIFICATIONS";
        3:3 source_gids => bool = "QUERY_DEVICE_CAPS_CQ_WITH_SGID";
        4:4 data_polling_128 => bool = "QUERY_DEVICE_CAPS_DATA_POLLING_128";
        5:5 rdma_write => bool = "QUERY_DEVICE_CAPS_RDMA_WRITE";
        6:6 unsolicited_writes => bool = "QUERY_DEVICE_CAPS_UNSOLICITED_WRITE_RECV";
    }

    /// In [`IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY`].
    struct OfferedInterconnects(u16) {
        0:0 receive => bool = "QUERY_MR_VALIDITY_RECV_IC_ID";
        1:1 rdma_read => bool = "QUERY_MR_VALIDITY_RDMA_READ_IC_ID";
        2:2 rdma_receive => bool = "QUERY_MR_VALIDITY_RDMA_RECV_IC_ID";
    }
}

layouts! {
    struct ContextRequest = "ibv_alloc_ucontext_cmd" {
        supported_caps: u32,
        reserved_20: [u8; 4],
    }

    struct ContextResponse = "ibv_alloc_ucontext_resp" {
        comp_mask: u32,
        cmds_supp_udata_mask: u32,
        sub_cqs_per_cq: u16,
        inline_buf_size: u16,
        max_llq_size: u32,
        max_tx_batch: u16,
        min_sq_wr: u16,
        inline_buf_size_ex: u16,
        reserved_b0: [u8; 2],
    }

    struct DeviceResponse = "ibv_ex_query_device_resp" {
        comp_mask: u32,
        max_sq_wr: u32,
        max_rq_wr: u32,
        max_sq_sge: u16,
        max_rq_sge: u16,
        max_rdma_size: u32,
        device_caps: u32,
    }

    struct PdResponse = "ibv_alloc_pd_resp" {
        comp_mask: u32,
        pdn: u16,
        reserved_30: [u8; 2],
    }

    struct AhResponse = "ibv_create_ah_resp" {
        comp_mask: u32,
        efa_address_handle: u16,
        reserved_30: [u8; 2],
    }

    struct CqRequest = "ibv_create_cq" {
        comp_mask: u32,
        cq_entry_size: u32,
        num_sub_cqs: u16,
        flags: u8,
        reserved_58: [u8; 5],
    }

    struct CqResponse = "ibv_create_cq_resp" {
        comp_mask: u32,
        reserved_20: [u8; 4],
        q_mmap_key: u64,
        q_mmap_size: u64,
        cq_idx: u16,
        reserved_d0: [u8; 2],
        db_off: u32,
        db_mmap_key: u64,
    }

    struct QpRequest = "ibv_create_qp" {
        comp_mask: u32,
        rq_ring_size: u32,
        sq_ring_size: u32,
        driver_qp_type: u32,
        flags: u16,
        sl: u8,
        reserved_98: [u8; 5],
    }

    struct QpResponse = "ibv_create_qp_resp" {
        comp_mask: u32,
        rq_db_offset: u32,
        sq_db_offset: u32,
        llq_desc_offset: u32,
        rq_mmap_key: u64,
        rq_mmap_size: u64,
        rq_db_mmap_key: u64,
        sq_db_mmap_key: u64,
        llq_desc_mmap_key: u64,
        send_sub_cq_idx: u16,
        recv_sub_cq_idx: u16,
        reserved_1e0: [u8; 4],
    }
}
