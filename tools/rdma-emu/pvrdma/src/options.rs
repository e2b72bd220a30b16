// SPDX-License-Identifier: GPL-2.0

//! What kind of PVRDMA device to be, and the capabilities that follow.

use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_transport::wire::{Mac, Version};
use rdma_emu_transport::{MAX_READS, MIN_ACK_TIMEOUT, Mtu, Port};

use crate::abi;
use crate::limits::*;
use crate::refusal::Refusal;

pub(crate) const VENDOR_ID: u16 = 0x15ad;
pub(crate) const DEVICE_ID: u16 = 0x0820;

const DEFAULT_PKEY: u16 = 0xffff;

bitflags::bitflags! {
    /// The extensions, as the low half of a feature word.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Features: u32 {
        const COUNTERS = abi::EXT_COUNTERS;
        const LARGE_FAST_REG = abi::EXT_LARGE_FAST_REG;
        const SOURCE_GID = abi::EXT_SOURCE_GID;
        const LOOPBACK = abi::EXT_LOOPBACK;
        const UC = abi::EXT_UC;
        const QUIET_DOORBELLS = abi::EXT_QUIET_DOORBELLS;
        const LINK = abi::EXT_LINK;
        const KERNEL_SRQ = abi::EXT_KERNEL_SRQ;
        const LARGE_MR = abi::EXT_LARGE_MR;
        const CQ_VECTORS = abi::EXT_CQ_VECTORS;
        const USER_QUEUES = abi::EXT_USER_QUEUES;
        const WINDOWS = abi::EXT_WINDOWS;
        const MULTICAST = abi::EXT_MULTICAST;
        const XRC = abi::EXT_XRC;
        const RESHAPE = abi::EXT_RESHAPE;
        const PROMPT_RESPONSES = abi::EXT_PROMPT_RESPONSES;
    }
}

impl Features {
    pub(crate) fn require(self, feature: Self) -> Result<(), Refusal> {
        match self.contains(feature) {
            true => Ok(()),
            false => Err(Refusal::Unsupported("an extension that was not negotiated")),
        }
    }

    pub(crate) fn max_fast_reg_pages(self) -> u32 {
        match self.contains(Self::LARGE_FAST_REG) {
            true => LARGE_FAST_REG_PAGES,
            false => abi::MAX_FAST_REG_PAGES,
        }
    }
}

/// Which of the freedoms that the C driver leaves to a device it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Default,
    /// ESXi's limits, and the opposite choice wherever a driver might lean on the default's.
    Esxi,
}

impl Profile {
    pub(crate) fn max_qp(self) -> u32 {
        match self {
            Self::Default => MAX_QP,
            Self::Esxi => 32768,
        }
    }

    pub(crate) fn max_qp_wr(self) -> u32 {
        match self {
            Self::Default => MAX_WR,
            Self::Esxi => 1024,
        }
    }
}

/// The device's fixed properties.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The paired NIC's address.
    pub mac: Mac,
    /// From 17 to 20. A driver accepts version 17 only with RoCEv1.
    pub version: u32,
    pub roce: Version,
    pub mtu: Mtu,
    /// The extensions on offer.
    pub features: Features,
    pub profile: Profile,
}

impl Options {
    pub(crate) fn gid_type(&self) -> u8 {
        match self.roce {
            Version::V1 => abi::GID_TYPE_FLAG_ROCE_V1,
            Version::V2 => abi::GID_TYPE_FLAG_ROCE_V2,
        }
    }

    pub(crate) fn port(&self, mac: Mac) -> Port {
        Port {
            mac,
            version: self.roce,
            mtu: self.mtu,
            link_mtu: usize::MAX,
            gids: Vec::new(),
            pkeys: vec![DEFAULT_PKEY],
        }
    }

    pub(crate) fn capabilities(&self) -> abi::DeviceCaps {
        let guid = self.mac.eui64();
        let since_18 = |value| {
            if self.version >= abi::ROCEV2_VERSION {
                value
            } else {
                0
            }
        };
        let (max_mr_size, page_size_cap) = match self.profile {
            // A directory holds this much wherever in its first page a region starts.
            Profile::Default => (
                (abi::PAGE_DIR_MAX_PAGES as u64 - 1) * PAGE_SIZE + 1,
                PAGE_SIZE,
            ),
            Profile::Esxi => (u32::MAX.into(), 0xc),
        };
        abi::DeviceCaps {
            fw_ver: 1 << 32,
            node_guid: guid,
            sys_image_guid: guid,
            max_mr_size,
            page_size_cap,
            device_cap_flags2: match self.features.bits() {
                0 => 0,
                bits => abi::EXT_MAGIC | bits,
            },
            vendor_id: VENDOR_ID.into(),
            vendor_part_id: DEVICE_ID.into(),
            hw_ver: 1,
            max_qp: self.profile.max_qp(),
            max_qp_wr: self.profile.max_qp_wr(),
            max_sge: MAX_SGE,
            max_sge_rd: since_18(MAX_SGE),
            max_cq: MAX_CQ,
            max_cqe: MAX_CQE,
            max_mr: MAX_MR,
            max_pd: MAX_PD,
            max_qp_rd_atom: MAX_READS.into(),
            max_res_rd_atom: self.profile.max_qp() * u32::from(MAX_READS),
            max_qp_init_rd_atom: MAX_READS.into(),
            max_ah: MAX_AH,
            max_srq: MAX_SRQ,
            max_srq_wr: MAX_WR,
            max_srq_sge: MAX_SGE,
            max_uar: MAX_UAR,
            gid_tbl_len: GID_TABLE_LEN,
            max_pkeys: 1,
            local_ca_ack_delay: MIN_ACK_TIMEOUT,
            phys_port_cnt: 1,
            mode: abi::DEVICE_MODE_ROCE,
            atomic_ops: abi::ATOMIC_OP_COMP_SWAP | abi::ATOMIC_OP_FETCH_ADD,
            bmme_flags: abi::BMME_FLAG_LOCAL_INV
                | abi::BMME_FLAG_REMOTE_INV
                | abi::BMME_FLAG_FAST_REG_WR,
            gid_types: self.gid_type(),
            max_fast_reg_page_list_len: since_18(abi::MAX_FAST_REG_PAGES),
            ..Default::default()
        }
    }
}
