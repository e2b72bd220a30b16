// SPDX-License-Identifier: GPL-2.0

//! What the device claims that it can do, cut down to what its interface can express.

use crate::{
    abi::{
        self,
        DeviceCaps, //
    },
    ring::Shape, //
};
use kernel::prelude::*;
use rdma::{
    device::{
        Attributes,
        Capabilities,
        Capability, //
    },
    roce, //
};

/// The longest scatter list that leaves a work request within a page.
const MAX_SGE: u32 = 128;

/// The deepest work queue. Its pages must also fit the 16 bits that count them.
const MAX_WR: u32 = 1 << 20;

/// Returns the framing that a device of `version` uses, if this driver can drive it.
pub(crate) fn roce_version(version: u32, caps: &DeviceCaps) -> Result<roce::Version> {
    let supported = version >= abi::ROCEV1_VERSION
        && caps.mode == abi::DEVICE_MODE_ROCE
        && caps.phys_port_cnt > 0;
    match caps.gid_types {
        abi::GID_TYPE_FLAG_ROCE_V1 if supported => Ok(roce::Version::V1),
        abi::GID_TYPE_FLAG_ROCE_V2 if supported && version > abi::ROCEV1_VERSION => {
            Ok(roce::Version::V2)
        }
        _ => Err(ENODEV),
    }
}

/// The limits of the extensions that were agreed on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Raised {
    pub(crate) fast_registration_pages: Option<u32>,
    pub(crate) region_pages: Option<u32>,
}

/// Returns how many bytes fit into `pages`, wherever in the first they start.
fn unaligned_size(pages: usize) -> u64 {
    pages.saturating_sub(1) as u64 * abi::PAGE_SIZE as u64 + 1
}

/// Returns the limits that the driver advertises and enforces.
pub(crate) fn attributes(version: u32, caps: &DeviceCaps, raised: Raised) -> Attributes {
    const ATOMICS: u8 = abi::ATOMIC_OP_COMP_SWAP | abi::ATOMIC_OP_FETCH_ADD;
    const FAST_REGISTRATION: u8 =
        abi::BMME_FLAG_LOCAL_INV | abi::BMME_FLAG_REMOTE_INV | abi::BMME_FLAG_FAST_REG_WR;
    const MAX_PAGES: u32 = abi::PAGE_DIR_MAX_PAGES as u32;

    let (max_read_sge, fast_registration_pages) = match version {
        abi::ROCEV1_VERSION => (caps.max_sge, abi::MAX_FAST_REG_PAGES),
        _ => (
            caps.max_sge_rd,
            caps.max_fast_reg_page_list_len.min(abi::MAX_FAST_REG_PAGES),
        ),
    };

    let mut limits = Attributes::default();
    limits.firmware_version = caps.fw_ver;
    limits.system_image_guid = caps.sys_image_guid;
    limits.vendor_id = caps.vendor_id;
    limits.vendor_part_id = crate::PVRDMA_ID;
    limits.hardware_version = caps.hw_ver;
    limits.capabilities = capabilities(caps.device_cap_flags);
    limits.atomics = caps.atomic_ops & ATOMICS == ATOMICS;
    // Page directories have no other size, whatever `page_size_cap` says. ESXi's is no mask.
    limits.page_sizes = abi::PAGE_SIZE as u64;
    limits.max_mr_size = match raised.region_pages {
        Some(pages) => unaligned_size(abi::DEEP_DIR_MAX_PAGES.min(pages as usize)),
        None => unaligned_size(abi::PAGE_DIR_MAX_PAGES).min(caps.max_mr_size),
    };
    if caps.bmme_flags & FAST_REGISTRATION == FAST_REGISTRATION {
        limits.max_fast_registration_pages = raised
            .fast_registration_pages
            .unwrap_or(fast_registration_pages)
            .min(MAX_PAGES);
    }
    limits.max_pd = caps.max_pd;
    limits.max_mr = caps.max_mr;
    limits.max_ah = caps.max_ah;
    limits.max_cq = caps.max_cq;
    limits.max_cqe = caps.max_cqe.min(Shape::MAX_DEPTH);
    limits.max_qp = caps.max_qp.min(abi::CQE_QP_MASK);
    limits.max_qp_wr = caps.max_qp_wr.min(MAX_WR);
    limits.max_send_sge = caps.max_sge.min(MAX_SGE);
    limits.max_recv_sge = limits.max_send_sge;
    limits.max_read_sge = max_read_sge.clamp(1, MAX_SGE).min(limits.max_send_sge);
    limits.max_responder_reads = caps.max_qp_rd_atom.min(u8::MAX.into());
    limits.max_initiator_reads = caps.max_qp_init_rd_atom.min(u8::MAX.into());
    limits.max_srq = caps.max_srq;
    limits.max_srq_wr = caps.max_srq_wr.min(MAX_WR);
    limits.max_srq_sge = caps.max_srq_sge.min(MAX_SGE);
    limits.ack_delay = caps.local_ca_ack_delay;
    limits
}

/// Names something that a device with room for `contexts` cannot be used without.
pub(crate) fn lack(
    limits: &Attributes,
    caps: &DeviceCaps,
    contexts: usize,
) -> Option<&'static str> {
    [
        (
            "queue pairs",
            limits.max_qp.min(limits.max_qp_wr).min(limits.max_send_sge),
        ),
        ("completion queues", limits.max_cq.min(limits.max_cqe)),
        ("protection domains", limits.max_pd),
        ("memory regions", limits.max_mr),
        ("doorbell pages", (contexts > 0).into()),
        ("GIDs", caps.gid_tbl_len),
        ("P_Keys", caps.max_pkeys.into()),
    ]
    .into_iter()
    .find_map(|(what, count)| (count == 0).then_some(what))
}

fn capabilities(flags: u32) -> Capabilities {
    [
        Capability::BadPkeyCounter,
        Capability::BadQkeyCounter,
        Capability::EnforcesAhPort,
        Capability::CurrentQpState,
        Capability::SystemImageGuid,
    ]
    .into_iter()
    .filter(|&capability| flags & capability as u32 != 0)
    .fold(
        Capability::PortActiveEvent | Capability::RnrNak,
        |set, capability| set | capability,
    )
}

/// Rounds `wanted` up to a power of two, as the provider does, unless that is more than `limit`
/// needs.
pub(crate) fn round_up(wanted: u32, limit: u32) -> Result<u32> {
    let most = limit.checked_next_power_of_two();
    wanted
        .checked_next_power_of_two()
        .filter(|&size| Some(size) <= most)
        .ok_or(EINVAL)
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_limits)]
mod tests {
    use super::*;
    use roce::Version::{
        V1,
        V2, //
    };

    #[test]
    fn a_device_has_exactly_one_framing() {
        let framing = |version, gid_types| {
            roce_version(
                version,
                &DeviceCaps {
                    gid_types,
                    phys_port_cnt: 1,
                    ..Default::default()
                },
            )
        };
        assert_eq!([17, 18, 21].map(|version| framing(version, 1)), [Ok(V1); 3]);
        assert_eq!(
            [17, 18, 20].map(|version| framing(version, 2)),
            [Err(ENODEV), Ok(V2), Ok(V2)]
        );
        assert_eq!(
            [framing(16, 1), framing(20, 0), framing(20, 3)],
            [Err(ENODEV); 3]
        );
    }

    #[test]
    fn absurd_limits_are_cut_down() -> Result {
        let caps = DeviceCaps::read_from_bytes(&[0xff; size_of::<DeviceCaps>()]).or(Err(EINVAL))?;
        let limits = attributes(20, &caps, Raised::default());
        assert_eq!(
            (limits.max_qp, limits.max_send_sge, limits.max_read_sge),
            (0xffff, 128, 128)
        );
        assert_eq!(
            (limits.max_mr_size, limits.max_fast_registration_pages),
            ((1 << 30) - 4095, 128)
        );
        let raised = Raised {
            fast_registration_pages: Some(4096),
            region_pages: Some(u32::MAX),
        };
        let limits = attributes(20, &caps, raised);
        assert_eq!(
            (limits.max_mr_size, limits.max_fast_registration_pages),
            ((1 << 39) - 4095, 4096)
        );
        Ok(())
    }

    #[test]
    fn version_17_lacks_two_limits() {
        let caps = DeviceCaps {
            max_sge: 16,
            max_sge_rd: 3,
            bmme_flags: 7,
            ..Default::default()
        };
        let [old, new] = [17, 18].map(|version| attributes(version, &caps, Raised::default()));
        assert_eq!(
            (old.max_read_sge, old.max_fast_registration_pages),
            (16, 128)
        );
        assert_eq!((new.max_read_sge, new.max_fast_registration_pages), (3, 0));
    }

    #[test]
    fn sizes_round_up_within_the_limit() {
        assert_eq!(
            [0, 3, 16].map(|wanted| round_up(wanted, 16)),
            [Ok(1), Ok(4), Ok(16)]
        );
        assert_eq!(
            [17, u32::MAX].map(|wanted| round_up(wanted, 16)),
            [Err(EINVAL); 2]
        );
        assert_eq!(round_up(30, 30), Ok(32));
    }
}
