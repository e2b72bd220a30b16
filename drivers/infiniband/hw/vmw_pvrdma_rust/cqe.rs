// SPDX-License-Identifier: GPL-2.0

//! The entries of a completion queue.

use crate::{
    abi::{
        self,
        Cqe, //
    },
    convert::Coded,
    ring::Entry, //
};
use kernel::{
    io::Io,
    prelude::*, //
};
use rdma::{
    port::Gid,
    support::dma::value_at,
    wc::{
        Completion,
        Status, //
    },
    wr::{
        Cookie,
        Extra, //
    }, //
};

#[inline]
pub(crate) fn qp_handle(cqe: &Cqe) -> u32 {
    // CAST: The rest of the field means nothing.
    cqe.qp as u32 & abi::CQE_QP_MASK
}

/// Copies `entry` out. Its words take fewer reads than its fields, of which many are bytes.
#[inline]
pub(crate) fn read(entry: Entry<'_>) -> Result<Cqe> {
    let words: [u64; size_of::<Cqe>() / size_of::<u64>()] = value_at(entry, 0)?.copy_read();
    Cqe::read_from_bytes(words.as_bytes()).or(Err(EINVAL))
}

/// Decodes `cqe`. `source_gid` reads what follows it in a large entry.
#[inline]
pub(crate) fn decode(cqe: &Cqe, source_gid: impl FnOnce() -> Option<Gid>) -> Completion {
    let status = Status::decode(cqe.status).unwrap_or(Status::General);
    let mut completion = Completion::new(qp_handle(cqe), Cookie(cqe.wr_id), status);
    completion.vendor_error = cqe.vendor_err;
    completion.byte_len = cqe.byte_len;
    completion.by_write = cqe.opcode == abi::WC_RECV_RDMA_WITH_IMM;
    completion.source_qp = cqe.src_qp;
    completion.pkey_index = cqe.pkey_index;
    completion.service_level = cqe.sl;
    if cqe.wc_flags != 0 {
        add_flagged(&mut completion, cqe, source_gid);
    }
    completion
}

/// Adds the fields that count only with their flag.
fn add_flagged(completion: &mut Completion, cqe: &Cqe, source_gid: impl FnOnce() -> Option<Gid>) {
    let has = |flag| cqe.wc_flags & flag != 0;
    if has(abi::WC_WITH_IMM) {
        completion.extra = Extra::Immediate(cqe.imm_data.to_ne_bytes());
    } else if has(abi::WC_WITH_INVALIDATE) {
        completion.extra = Extra::Invalidate(cqe.imm_data);
    }
    completion.has_grh = has(abi::WC_GRH);
    // Without a type, the core works it out from the header.
    completion.network_type =
        Coded::decode(cqe.network_hdr_type).filter(|_| has(abi::WC_WITH_NETWORK_HDR_TYPE));
    completion.source_mac = has(abi::WC_WITH_SMAC).then_some(cqe.smac);
    // VMware's layout has the flag, but only the extension gives the number a place.
    let [low, high, ..] = cqe.reserved2;
    completion.vlan =
        Some(u16::from_le_bytes([low, high])).filter(|&id| has(abi::WC_WITH_VLAN) && id != 0);
    completion.source_gid = has(abi::WC_WITH_SOURCE_GID).then(source_gid).flatten();
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_cqe)]
mod tests {
    use super::*;
    use rdma::wc::NetworkType::{
        Ipv4,
        Ipv6,
        RoceV1, //
    };

    fn with_flags(wc_flags: u32) -> Cqe {
        Cqe {
            wc_flags,
            imm_data: 0x0403_0201,
            smac: [9; 6],
            ..Default::default()
        }
    }

    #[test]
    fn header_types_are_mapped_by_name() {
        let of = |network_hdr_type, flags| {
            decode(
                &Cqe {
                    network_hdr_type,
                    ..with_flags(flags)
                },
                || None,
            )
            .network_type
        };
        let types = [0, 1, 2, 3].map(|raw| of(raw, 1 << 6));
        assert_eq!(types, [Some(RoceV1), Some(Ipv4), Some(Ipv6), None]);
        assert_eq!([RoceV1, Ipv4, Ipv6].map(|it| it as u32), [1, 2, 3]);
        assert_eq!(of(1, 0), None);
    }

    #[test]
    fn optional_fields_need_their_flag() {
        let gid = Some(Gid([7; 16]));
        let bare = decode(&with_flags(0), || gid);
        assert_eq!(bare, Completion::new(0, Cookie(0), Status::Success));

        let full = decode(&with_flags(1 | (1 << 4) | (1 << 7)), || gid);
        assert_eq!(
            (full.has_grh, full.source_mac, full.source_gid),
            (true, Some([9; 6]), gid)
        );
        assert_eq!(decode(&with_flags(1 << 7), || None).source_gid, None);
    }

    #[test]
    fn one_field_holds_immediate_data_or_a_key() {
        assert_eq!(
            decode(&with_flags(1 << 1), || None).extra,
            Extra::Immediate([1, 2, 3, 4])
        );
        assert_eq!(
            decode(&with_flags(1 << 2), || None).extra,
            Extra::Invalidate(0x0403_0201)
        );
    }

    #[test]
    fn garbage_becomes_a_general_error() {
        let cqe = Cqe {
            qp: u64::MAX,
            status: 999,
            opcode: 999,
            wr_id: 42,
            ..Default::default()
        };
        assert_eq!(
            decode(&cqe, || None),
            Completion::new(0xffff, Cookie(42), Status::General)
        );
    }
}
