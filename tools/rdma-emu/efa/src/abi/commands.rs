// SPDX-License-Identifier: GPL-2.0

//! Commands that manage objects, and their responses.

use zerocopy::little_endian::U64;

use super::Address;
use super::layout::{constants, structures};

/// A chunk of an indirect page list has this many addresses, and then the next chunk's place.
pub const ADDRESSES_PER_CHUNK: usize = 510;

constants! {
    u8 {
        ADMIN_QP_TYPE_UD = 1,
        ADMIN_QP_TYPE_SRD = 2,

        ADMIN_REG_MR_CMD_PHYS_PAGE_SIZE_SHIFT_MASK = 0x3f,
        ADMIN_REG_MR_CMD_LOCAL_WRITE_ENABLE_MASK = 1 << 0,
        ADMIN_REG_MR_CMD_REMOTE_WRITE_ENABLE_MASK = 1 << 1,
        ADMIN_REG_MR_CMD_REMOTE_READ_ENABLE_MASK = 1 << 2,
        ADMIN_REG_MR_RESP_RECV_IC_ID_MASK = 1 << 0,
        ADMIN_REG_MR_RESP_RDMA_READ_IC_ID_MASK = 1 << 1,
        ADMIN_REG_MR_RESP_RDMA_RECV_IC_ID_MASK = 1 << 2,

        ADMIN_CREATE_CQ_CMD_INTERRUPT_MODE_ENABLED_MASK = 1 << 5,
        ADMIN_CREATE_CQ_CMD_CQ_ENTRY_SIZE_WORDS_MASK = 0x1f,
        ADMIN_CREATE_CQ_CMD_SET_SRC_ADDR_MASK = 1 << 5,
    }
    u32 {
        ADMIN_QP_STATE_RESET = 0,
        ADMIN_QP_STATE_INIT = 1,
        ADMIN_QP_STATE_RTR = 2,
        ADMIN_QP_STATE_RTS = 3,
        ADMIN_QP_STATE_SQD = 4,
        ADMIN_QP_STATE_ERR = 6,

        ADMIN_MODIFY_QP_CMD_QP_STATE_MASK = 1 << 0,
        ADMIN_MODIFY_QP_CMD_CUR_QP_STATE_MASK = 1 << 1,
        ADMIN_MODIFY_QP_CMD_QKEY_MASK = 1 << 2,
        ADMIN_MODIFY_QP_CMD_SQ_PSN_MASK = 1 << 3,
        ADMIN_MODIFY_QP_CMD_SQ_DRAINED_ASYNC_NOTIFY_MASK = 1 << 4,
        ADMIN_MODIFY_QP_CMD_RNR_RETRY_MASK = 1 << 5,

        ADMIN_CREATE_CQ_RESP_DB_VALID_MASK = 1 << 0,
        ADMIN_CREATE_EQ_CMD_COMPLETION_EVENTS_MASK = 1 << 0,
    }
}

structures! {
    QpSize = "struct efa_admin_qp_alloc_size" {
        send_queue_ring_size: u32,
        send_queue_depth: u32,
        recv_queue_ring_size: u32,
        recv_queue_depth: u32,
    }
    CreateQp = "struct efa_admin_create_qp_cmd" {
        pd: u16,
        qp_type: u8,
        flags: u8,
        sq_base_addr: Address,
        rq_base_addr: Address,
        send_cq_idx: u32,
        recv_cq_idx: u32,
        sq_l_key: u32,
        rq_l_key: u32,
        qp_alloc_size: QpSize,
        uar: u16,
        sl: u8,
        reserved: u8,
        reserved2: u32,
    }
    CreateQpResp = "struct efa_admin_create_qp_resp" + 8 {
        qp_handle: u32,
        qp_num: u16,
        reserved: u16,
        send_sub_cq_idx: u16,
        recv_sub_cq_idx: u16,
        sq_db_offset: u32,
        rq_db_offset: u32,
        llq_descriptors_offset: u32,
    }
    ModifyQp = "struct efa_admin_modify_qp_cmd" {
        modify_mask: u32,
        qp_handle: u32,
        qp_state: u32,
        cur_qp_state: u32,
        qkey: u32,
        sq_psn: u32,
        sq_drained_async_notify: u8,
        rnr_retry: u8,
        reserved2: u16,
    }
    QueryQp = "struct efa_admin_query_qp_cmd" {
        qp_handle: u32,
    }
    QueryQpResp = "struct efa_admin_query_qp_resp" + 8 {
        qp_state: u32,
        qkey: u32,
        sq_psn: u32,
        sq_draining: u8,
        rnr_retry: u8,
        reserved2: u16,
    }
    DestroyQp = "struct efa_admin_destroy_qp_cmd" {
        qp_handle: u32,
    }
    CreateAh = "struct efa_admin_create_ah_cmd" {
        dest_addr: [u8; 16],
        pd: u16,
        reserved: u16,
    }
    CreateAhResp = "struct efa_admin_create_ah_resp" + 8 {
        ah: u16,
        reserved: u16,
    }
    DestroyAh = "struct efa_admin_destroy_ah_cmd" {
        ah: u16,
        pd: u16,
    }
    RegMr = "struct efa_admin_reg_mr_cmd" {
        pd: u16,
        reserved16_w1: u16,
        pbl: [U64; 4],
        mr_length: U64,
        flags: u8,
        permissions: u8,
        reserved16_w5: u16,
        page_num: u32,
        iova: U64,
    }
    RegMrResp = "struct efa_admin_reg_mr_resp" + 8 {
        l_key: u32,
        r_key: u32,
        validity: u8,
        recv_ic_id: u8,
        rdma_read_ic_id: u8,
        rdma_recv_ic_id: u8,
    }
    DeregMr = "struct efa_admin_dereg_mr_cmd" {
        l_key: u32,
    }
    CreateCq = "struct efa_admin_create_cq_cmd" {
        cq_caps_1: u8,
        cq_caps_2: u8,
        sub_cq_depth: u16,
        eqn: u16,
        reserved: u16,
        cq_ba: Address,
        l_key: u32,
        num_sub_cqs: u16,
        uar: u16,
    }
    CreateCqResp = "struct efa_admin_create_cq_resp" + 8 {
        cq_idx: u16,
        sub_cq_actual_depth: u16,
        db_offset: u32,
        flags: u32,
    }
    DestroyCq = "struct efa_admin_destroy_cq_cmd" {
        cq_idx: u16,
        reserved1: u16,
    }
    AllocPdResp = "struct efa_admin_alloc_pd_resp" + 8 {
        pd: u16,
        reserved: u16,
    }
    DeallocPd = "struct efa_admin_dealloc_pd_cmd" {
        pd: u16,
        reserved: u16,
    }
    AllocUarResp = "struct efa_admin_alloc_uar_resp" + 8 {
        uar: u16,
        reserved: u16,
    }
    DeallocUar = "struct efa_admin_dealloc_uar_cmd" {
        uar: u16,
        reserved: u16,
    }
    CreateEq = "struct efa_admin_create_eq_cmd" {
        depth: u16,
        msix_vec: u8,
        caps: u8,
        ba: Address,
        event_bitmask: u32,
        reserved: u32,
    }
    CreateEqResp = "struct efa_admin_create_eq_resp" + 8 {
        eqn: u16,
        reserved: u16,
    }
    DestroyEq = "struct efa_admin_destroy_eq_cmd" {
        eqn: u16,
        reserved: u16,
    }
}
