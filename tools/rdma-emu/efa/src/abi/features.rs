// SPDX-License-Identifier: GPL-2.0

//! Commands that ask about the device, and their responses.

use super::ControlBuffer;
use super::layout::{constants, structures};

constants! {
    u8 {
        ADMIN_DEVICE_ATTR = 1,
        ADMIN_AENQ_CONFIG = 2,
        ADMIN_NETWORK_ATTR = 3,
        ADMIN_QUEUE_ATTR_1 = 4,
        ADMIN_HW_HINTS = 5,
        ADMIN_HOST_INFO = 6,
        ADMIN_EVENT_QUEUE_ATTR = 7,

        ADMIN_GET_STATS_TYPE_BASIC = 0,
        ADMIN_GET_STATS_TYPE_MESSAGES = 1,
        ADMIN_GET_STATS_TYPE_RDMA_READ = 2,
        ADMIN_GET_STATS_TYPE_RDMA_WRITE = 3,
        ADMIN_GET_STATS_TYPE_NETWORK = 4,
        ADMIN_GET_STATS_SCOPE_ALL = 0,
    }
    u32 {
        ADMIN_FEATURE_DEVICE_ATTR_DESC_RDMA_READ_MASK = 1 << 0,
        ADMIN_FEATURE_DEVICE_ATTR_DESC_RNR_RETRY_MASK = 1 << 1,
        ADMIN_FEATURE_DEVICE_ATTR_DESC_RDMA_WRITE_MASK = 1 << 3,
    }
}

structures! {
    FeatureHeader = "struct efa_admin_get_set_feature_common_desc" {
        reserved0: u8,
        feature_id: u8,
        reserved16: u16,
    }
    GetFeature = "struct efa_admin_get_feature_cmd" {
        control_buffer: ControlBuffer,
        feature_common: FeatureHeader,
        raw: [u32; 11],
    }
    SetFeature = "struct efa_admin_set_feature_cmd" {
        control_buffer: ControlBuffer,
        feature_common: FeatureHeader,
        u: [u32; 11],
    }
    DeviceAttr = "struct efa_admin_feature_device_attr_desc" {
        supported_features: u64,
        page_size_cap: u64,
        fw_version: u32,
        admin_api_version: u32,
        device_version: u32,
        db_bar: u16,
        phys_addr_width: u8,
        virt_addr_width: u8,
        device_caps: u32,
        max_rdma_size: u32,
        guid: [u8; 8],
        max_link_speed_gbps: u16,
        reserved0: u16,
        reserved1: u32,
    }
    QueueAttr = "struct efa_admin_feature_queue_attr_desc_1" {
        max_qp: u32,
        max_sq_depth: u32,
        inline_buf_size: u32,
        max_rq_depth: u32,
        max_cq: u32,
        max_cq_depth: u32,
        sub_cqs_per_cq: u16,
        min_sq_depth: u16,
        max_wr_send_sges: u16,
        max_wr_recv_sges: u16,
        max_mr: u32,
        max_mr_pages: u32,
        max_pd: u32,
        max_ah: u32,
        max_llq_size: u32,
        max_wr_rdma_sges: u16,
        max_tx_batch: u16,
    }
    EventQueueAttr = "struct efa_admin_event_queue_attr_desc" {
        max_eq: u32,
        max_eq_depth: u32,
        event_bitmask: u32,
    }
    AenqConfig = "struct efa_admin_feature_aenq_desc" {
        supported_groups: u32,
        enabled_groups: u32,
    }
    NetworkAttr = "struct efa_admin_feature_network_attr_desc" {
        addr: [u8; 16],
        mtu: u32,
    }
    Hints = "struct efa_admin_hw_hints" {
        mmio_read_timeout: u16,
        driver_watchdog_timeout: u16,
        admin_completion_timeout: u16,
        poll_interval: u16,
    }
    GetStats = "struct efa_admin_aq_get_stats_cmd" {
        control_buffer: ControlBuffer,
        r#type: u8,
        scope: u8,
        scope_modifier: u16,
    }
    BasicStats = "struct efa_admin_basic_stats" {
        tx_bytes: u64,
        tx_pkts: u64,
        rx_bytes: u64,
        rx_pkts: u64,
        rx_drops: u64,
        qkey_viol: u64,
    }
    MessageStats = "struct efa_admin_messages_stats" {
        send_bytes: u64,
        send_wrs: u64,
        recv_bytes: u64,
        recv_wrs: u64,
    }
    ReadStats = "struct efa_admin_rdma_read_stats" {
        read_wrs: u64,
        read_bytes: u64,
        read_wr_err: u64,
        read_resp_bytes: u64,
    }
    WriteStats = "struct efa_admin_rdma_write_stats" {
        write_wrs: u64,
        write_bytes: u64,
        write_wr_err: u64,
        write_recv_bytes: u64,
    }
    NetworkStats = "struct efa_admin_network_stats" {
        retrans_bytes: u64,
        retrans_pkts: u64,
        retrans_timeout_events: u64,
        unresponsive_remote_events: u64,
        impaired_remote_conn_events: u64,
    }
}
