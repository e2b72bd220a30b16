// SPDX-License-Identifier: GPL-2.0

//! What kind of EFA device to be, and the attributes that follow.

use rdma_emu_srd::{MAX_INLINE, MAX_RDMA_SIZE, MAX_RECEIVE_SEGMENTS, MAX_SEND_SEGMENTS, gid_of};

use crate::limits::*;
use crate::{Profile, abi};

pub(crate) const VENDOR_ID: u16 = 0x1d0f;
/// The first model with both RDMA reads and writes.
pub(crate) const DEVICE_ID: u16 = 0xefa2;
pub(crate) const DOORBELL_BAR: usize = 4;

/// A region's pages may have any size from 4 KiB to 1 GiB.
pub(crate) const PAGE_SIZES: u64 = (2 << 30) - (4 << 10);

pub(crate) const EVENT_GROUPS: u32 = (1 << abi::ADMIN_FATAL_ERROR)
    | (1 << abi::ADMIN_WARNING)
    | (1 << abi::ADMIN_NOTIFICATION)
    | (1 << abi::ADMIN_KEEP_ALIVE);

const FEATURES: u64 = (1 << abi::ADMIN_DEVICE_ATTR)
    | (1 << abi::ADMIN_AENQ_CONFIG)
    | (1 << abi::ADMIN_NETWORK_ATTR)
    | (1 << abi::ADMIN_QUEUE_ATTR_1)
    | (1 << abi::ADMIN_HW_HINTS)
    | (1 << abi::ADMIN_HOST_INFO)
    | (1 << abi::ADMIN_EVENT_QUEUE_ATTR);

/// The device's fixed properties.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub port: rdma_emu_srd::Options,
    /// The minor version of the admin interface, from 1 to 3.
    pub version: u8,
    pub profile: Profile,
}

impl Options {
    pub(crate) fn device_attributes(&self) -> abi::DeviceFeature {
        abi::DeviceFeature {
            supported_features: FEATURES,
            page_size_cap: PAGE_SIZES,
            admin_api_version: 1,
            db_bar: DOORBELL_BAR as u16,
            phys_addr_width: u64::BITS as u8,
            virt_addr_width: u64::BITS as u8,
            device_caps: abi::ADMIN_FEATURE_DEVICE_ATTR_DESC_RDMA_READ_MASK
                | abi::ADMIN_FEATURE_DEVICE_ATTR_DESC_RNR_RETRY_MASK
                | abi::ADMIN_FEATURE_DEVICE_ATTR_DESC_RDMA_WRITE_MASK,
            max_rdma_size: MAX_RDMA_SIZE,
            guid: self.port.mac.eui64(),
            max_link_speed_gbps: 100,
            ..Default::default()
        }
    }

    pub(crate) fn network_attributes(&self) -> abi::NetworkFeature {
        abi::NetworkFeature {
            addr: gid_of(self.port.mac).octets(),
            mtu: self.port.mtu,
        }
    }

    pub(crate) fn queue_attributes(&self) -> abi::QueueFeature {
        abi::QueueFeature {
            max_qp: MAX_QP,
            max_sq_depth: MAX_SQ_DEPTH,
            inline_buf_size: MAX_INLINE as u32,
            max_rq_depth: MAX_RQ_DEPTH,
            max_cq: MAX_CQ,
            max_cq_depth: MAX_CQ_DEPTH,
            sub_cqs_per_cq: self.profile.sub_cqs,
            min_sq_depth: MIN_SQ_DEPTH,
            max_wr_send_sges: MAX_SEND_SEGMENTS as u16,
            max_wr_recv_sges: MAX_RECEIVE_SEGMENTS as u16,
            max_mr: MAX_MR,
            max_mr_pages: self.profile.stated_mr_pages,
            max_pd: MAX_PD,
            max_ah: MAX_AH as u32,
            max_llq_size: MAX_SQ_DEPTH * size_of::<abi::SendWqe>() as u32,
            max_wr_rdma_sges: 1,
            // No limit.
            max_tx_batch: 0,
        }
    }
}

pub(crate) const EVENT_QUEUE_ATTRIBUTES: abi::EventQueueFeature = abi::EventQueueFeature {
    max_eq: MAX_EQ as u32,
    max_eq_depth: MAX_EQ_DEPTH,
    event_bitmask: abi::ADMIN_CREATE_EQ_CMD_COMPLETION_EVENTS_MASK,
};
