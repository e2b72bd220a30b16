// SPDX-License-Identifier: GPL-2.0

//! The commands that create and change objects, and their responses after the common header.

use super::admin::Address;

constants! {
    ADMIN_CREATE_QP: u8 = 1;
    ADMIN_MODIFY_QP: u8 = 2;
    ADMIN_QUERY_QP: u8 = 3;
    ADMIN_DESTROY_QP: u8 = 4;
    ADMIN_CREATE_AH: u8 = 5;
    ADMIN_DESTROY_AH: u8 = 6;
    ADMIN_REG_MR: u8 = 7;
    ADMIN_DEREG_MR: u8 = 8;
    ADMIN_CREATE_CQ: u8 = 9;
    ADMIN_DESTROY_CQ: u8 = 10;
    ADMIN_GET_FEATURE: u8 = 11;
    ADMIN_SET_FEATURE: u8 = 12;
    ADMIN_GET_STATS: u8 = 13;
    ADMIN_ALLOC_PD: u8 = 14;
    ADMIN_DEALLOC_PD: u8 = 15;
    ADMIN_ALLOC_UAR: u8 = 16;
    ADMIN_DEALLOC_UAR: u8 = 17;
    ADMIN_CREATE_EQ: u8 = 18;
    ADMIN_DESTROY_EQ: u8 = 19;

    ADMIN_QP_TYPE_UD: u8 = 1;
    ADMIN_QP_TYPE_SRD: u8 = 2;

    ADMIN_QP_STATE_RESET: u32 = 0;
    ADMIN_QP_STATE_INIT: u32 = 1;
    ADMIN_QP_STATE_RTR: u32 = 2;
    ADMIN_QP_STATE_RTS: u32 = 3;
    ADMIN_QP_STATE_SQD: u32 = 4;
    ADMIN_QP_STATE_SQE: u32 = 5;
    ADMIN_QP_STATE_ERR: u32 = 6;

    /// A chunk of an indirect page list has this many addresses, and then the next chunk's place.
    ADDRESSES_PER_CHUNK: usize = 510
        => "(4096 - sizeof(struct efa_admin_ctrl_buff_info)) / sizeof(u64)";
}

bitfields! {
    /// [`CreateQp::flags`].
    struct QpFlags(u8) {
        2:2 unsolicited_writes => bool = "ADMIN_CREATE_QP_CMD_UNSOLICITED_WRITE_RECV_MASK";
    }

    /// [`ModifyQp::modify_mask`]: the attributes that are given.
    struct QpChanges(u32) {
        0:0 state => bool as ADMIN_MODIFY_QP_CMD_QP_STATE_MASK;
        1:1 current_state => bool as ADMIN_MODIFY_QP_CMD_CUR_QP_STATE_MASK;
        2:2 qkey => bool as ADMIN_MODIFY_QP_CMD_QKEY_MASK;
        3:3 send_psn => bool as ADMIN_MODIFY_QP_CMD_SQ_PSN_MASK;
        4:4 notify_drained => bool as ADMIN_MODIFY_QP_CMD_SQ_DRAINED_ASYNC_NOTIFY_MASK;
        5:5 rnr_retries => bool as ADMIN_MODIFY_QP_CMD_RNR_RETRY_MASK;
    }

    /// [`RegisterMr::flags`].
    struct MrFlags(u8) {
        5:0 page_shift as ADMIN_REG_MR_CMD_PHYS_PAGE_SIZE_SHIFT_MASK;
    }

    /// [`RegisterMr::permissions`].
    struct Permissions(u8) {
        0:0 local_write => bool as ADMIN_REG_MR_CMD_LOCAL_WRITE_ENABLE_MASK;
        1:1 remote_write => bool as ADMIN_REG_MR_CMD_REMOTE_WRITE_ENABLE_MASK;
        2:2 remote_read => bool as ADMIN_REG_MR_CMD_REMOTE_READ_ENABLE_MASK;
    }

    /// [`RegisteredMr::validity`]: the interconnects that are named.
    struct Interconnects(u8) {
        0:0 receive => bool as ADMIN_REG_MR_RESP_RECV_IC_ID_MASK;
        1:1 rdma_read => bool as ADMIN_REG_MR_RESP_RDMA_READ_IC_ID_MASK;
        2:2 rdma_receive => bool as ADMIN_REG_MR_RESP_RDMA_RECV_IC_ID_MASK;
    }

    /// [`CreateCq::cq_caps_1`].
    struct CqMode(u8) {
        5:5 interrupts => bool as ADMIN_CREATE_CQ_CMD_INTERRUPT_MODE_ENABLED_MASK;
    }

    /// [`CreatedCq::flags`].
    struct CreatedCqFlags(u32) {
        0:0 has_doorbell => bool as ADMIN_CREATE_CQ_RESP_DB_VALID_MASK;
    }

    /// [`CreateEq::caps`].
    struct EventFormat(u8) {
        4:0 words = "ADMIN_CREATE_EQ_CMD_ENTRY_SIZE_WORDS_MASK";
    }

    /// [`CreateEq::event_bitmask`].
    struct EventKinds(u32) {
        0:0 completions => bool as ADMIN_CREATE_EQ_CMD_COMPLETION_EVENTS_MASK;
    }

    /// What the entries of a new completion queue are like.
    struct CqeFormat(u8) {
        4:0 words = "ADMIN_CREATE_CQ_CMD_CQ_ENTRY_SIZE_WORDS_MASK";
        /// An entry has the GID of a sender that no address handle stands for.
        5:5 source_gid => bool as ADMIN_CREATE_CQ_CMD_SET_SRC_ADDR_MASK;
    }
}

layouts! {
    struct QpSizes = "admin_qp_alloc_size" {
        send_queue_ring_size: u32,
        send_queue_depth: u32,
        recv_queue_ring_size: u32,
        recv_queue_depth: u32,
    }

    struct CreateQp = "admin_create_qp_cmd" {
        pd: u16,
        qp_type: u8,
        flags: u8,
        sq_base_addr: Address,
        rq_base_addr: Address,
        send_cq_idx: u32,
        recv_cq_idx: u32,
        sq_l_key: u32,
        rq_l_key: u32,
        qp_alloc_size: QpSizes,
        uar: u16,
        sl: u8,
        reserved: u8,
        reserved2: u32,
    }

    struct CreatedQp = "admin_create_qp_resp" {
        qp_handle: u32,
        qp_num: u16,
        reserved: u16,
        send_sub_cq_idx: u16,
        recv_sub_cq_idx: u16,
        sq_db_offset: u32,
        rq_db_offset: u32,
        llq_descriptors_offset: u32,
    }

    struct ModifyQp = "admin_modify_qp_cmd" {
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

    struct QueryQp = "admin_query_qp_cmd" {
        qp_handle: u32,
    }

    struct QueriedQp = "admin_query_qp_resp" {
        qp_state: u32,
        qkey: u32,
        sq_psn: u32,
        sq_draining: u8,
        rnr_retry: u8,
        reserved2: u16,
    }

    struct DestroyQp = "admin_destroy_qp_cmd" {
        qp_handle: u32,
    }

    struct CreateAh = "admin_create_ah_cmd" {
        dest_addr: [u8; 16],
        pd: u16,
        reserved: u16,
    }

    struct CreatedAh = "admin_create_ah_resp" {
        ah: u16,
        reserved: u16,
    }

    struct DestroyAh = "admin_destroy_ah_cmd" {
        ah: u16,
        pd: u16,
    }

    struct RegisterMr = "admin_reg_mr_cmd" {
        pd: u16,
        reserved16_w1: u16,
        /// The addresses of up to four pages, or a control buffer that lists more.
        pbl: [Address; 4],
        mr_length: Address,
        flags: u8,
        permissions: u8,
        reserved16_w5: u16,
        page_num: u32,
        iova: Address,
    }

    struct RegisteredMr = "admin_reg_mr_resp" {
        l_key: u32,
        r_key: u32,
        validity: u8,
        recv_ic_id: u8,
        rdma_read_ic_id: u8,
        rdma_recv_ic_id: u8,
    }

    struct DeregisterMr = "admin_dereg_mr_cmd" {
        l_key: u32,
    }

    struct CreateCq = "admin_create_cq_cmd" {
        cq_caps_1: u8,
        /// [`CqeFormat`].
        cq_caps_2: u8,
        sub_cq_depth: u16,
        eqn: u16,
        reserved: u16,
        cq_ba: Address,
        l_key: u32,
        num_sub_cqs: u16,
        uar: u16,
    }

    struct CreatedCq = "admin_create_cq_resp" {
        cq_idx: u16,
        sub_cq_actual_depth: u16,
        db_offset: u32,
        flags: u32,
    }

    struct DestroyCq = "admin_destroy_cq_cmd" {
        cq_idx: u16,
        reserved1: u16,
    }

    struct AllocatedPd = "admin_alloc_pd_resp" {
        pd: u16,
        reserved: u16,
    }

    struct DeallocatePd = "admin_dealloc_pd_cmd" {
        pd: u16,
        reserved: u16,
    }

    struct AllocatedUar = "admin_alloc_uar_resp" {
        uar: u16,
        reserved: u16,
    }

    struct DeallocateUar = "admin_dealloc_uar_cmd" {
        uar: u16,
        reserved: u16,
    }

    struct CreateEq = "admin_create_eq_cmd" {
        depth: u16,
        msix_vec: u8,
        caps: u8,
        ba: Address,
        event_bitmask: u32,
        reserved: u32,
    }

    struct CreatedEq = "admin_create_eq_resp" {
        eqn: u16,
        reserved: u16,
    }

    struct DestroyEq = "admin_destroy_eq_cmd" {
        eqn: u16,
        reserved: u16,
    }
}
