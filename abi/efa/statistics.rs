// SPDX-License-Identifier: GPL-2.0

//! What the device counts.

use super::admin::ControlBuffer;

constants! {
    ADMIN_GET_STATS_TYPE_BASIC: u8 = 0;
    ADMIN_GET_STATS_TYPE_MESSAGES: u8 = 1;
    ADMIN_GET_STATS_TYPE_RDMA_READ: u8 = 2;
    ADMIN_GET_STATS_TYPE_RDMA_WRITE: u8 = 3;
    ADMIN_GET_STATS_TYPE_NETWORK: u8 = 4;
    ADMIN_GET_STATS_SCOPE_ALL: u8 = 0;
}

layouts! {
    struct GetStatistics = "admin_aq_get_stats_cmd" {
        control_buffer: ControlBuffer,
        r#type: u8,
        scope: u8,
        scope_modifier: u16,
    }

    struct BasicStatistics = "admin_basic_stats" {
        tx_bytes: u64,
        tx_pkts: u64,
        rx_bytes: u64,
        rx_pkts: u64,
        rx_drops: u64,
        qkey_viol: u64,
    }

    struct MessageStatistics = "admin_messages_stats" {
        send_bytes: u64,
        send_wrs: u64,
        recv_bytes: u64,
        recv_wrs: u64,
    }

    struct ReadStatistics = "admin_rdma_read_stats" {
        read_wrs: u64,
        read_bytes: u64,
        read_wr_err: u64,
        read_resp_bytes: u64,
    }

    struct WriteStatistics = "admin_rdma_write_stats" {
        write_wrs: u64,
        write_bytes: u64,
        write_wr_err: u64,
        write_recv_bytes: u64,
    }

    struct NetworkStatistics = "admin_network_stats" {
        retrans_bytes: u64,
        retrans_pkts: u64,
        retrans_timeout_events: u64,
        unresponsive_remote_events: u64,
        impaired_remote_conn_events: u64,
    }
}
