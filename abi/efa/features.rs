// SPDX-License-Identifier: GPL-2.0

//! What the device says about itself.

use super::admin::ControlBuffer;

constants! {
    ADMIN_DEVICE_ATTR: u8 = 1;
    ADMIN_AENQ_CONFIG: u8 = 2;
    ADMIN_NETWORK_ATTR: u8 = 3;
    ADMIN_QUEUE_ATTR_1: u8 = 4;
    ADMIN_HW_HINTS: u8 = 5;
    ADMIN_HOST_INFO: u8 = 6;
    ADMIN_EVENT_QUEUE_ATTR: u8 = 7;
    ADMIN_QUEUE_ATTR_2: u8 = 9;
}

bitfields! {
    /// [`DeviceFeature::device_caps`].
    struct DeviceCaps(u32) {
        0:0 rdma_read => bool as ADMIN_FEATURE_DEVICE_ATTR_DESC_RDMA_READ_MASK;
        1:1 rnr_retry => bool as ADMIN_FEATURE_DEVICE_ATTR_DESC_RNR_RETRY_MASK;
        2:2 data_polling_128 => bool = "ADMIN_FEATURE_DEVICE_ATTR_DESC_DATA_POLLING_128_MASK";
        3:3 rdma_write => bool as ADMIN_FEATURE_DEVICE_ATTR_DESC_RDMA_WRITE_MASK;
        4:4 unsolicited_writes => bool
            = "ADMIN_FEATURE_DEVICE_ATTR_DESC_UNSOLICITED_WRITE_RECV_MASK";
    }
}

layouts! {
    struct FeatureId = "admin_get_set_feature_common_desc" {
        reserved0: u8,
        feature_id: u8,
        reserved16: u16,
    }

    struct GetFeature = "admin_get_feature_cmd" {
        control_buffer: ControlBuffer,
        feature_common: FeatureId,
        raw: [u32; 11],
    }

    struct SetFeature = "admin_set_feature_cmd" {
        control_buffer: ControlBuffer,
        feature_common: FeatureId,
        u: [u32; 11],
    }

    struct DeviceFeature = "admin_feature_device_attr_desc" {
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

    struct QueueFeature = "admin_feature_queue_attr_desc_1" {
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

    struct MoreQueueFeature = "admin_feature_queue_attr_desc_2" {
        inline_buf_size_ex: u16,
        reserved: [u8; 6],
        supported_event_counter_qp_events: u32,
        max_event_counters: u32,
        event_counter_max_val: u64,
    }

    struct EventQueueFeature = "admin_event_queue_attr_desc" {
        max_eq: u32,
        max_eq_depth: u32,
        event_bitmask: u32,
    }

    struct NoticeFeature = "admin_feature_aenq_desc" {
        supported_groups: u32,
        enabled_groups: u32,
    }

    struct NetworkFeature = "admin_feature_network_attr_desc" {
        addr: [u8; 16],
        mtu: u32,
    }

    struct HintsFeature = "admin_hw_hints" {
        mmio_read_timeout: u16,
        driver_watchdog_timeout: u16,
        admin_completion_timeout: u16,
        poll_interval: u16,
    }
}
