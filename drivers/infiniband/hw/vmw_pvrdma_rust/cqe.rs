// SPDX-License-Identifier: GPL-2.0

//! The entries of a completion queue.

use crate::{
    abi::{
        self,
        Cqe, //
    },
    convert::Coded, //
};
use kernel::io::{
    io_project,
    io_read,
    Io,
    SysMem, //
};
use rdma::{
    port::Gid,
    wc::{
        Completion,
        Status, //
    },
    wr::{
        Cookie,
        Extra, //
    }, //
};

/// Decodes the field `qp` of an entry.
#[inline]
pub(crate) fn qp_handle(qp: u64) -> u32 {
    // CAST: The rest of the field means nothing.
    qp as u32 & abi::CQE_QP_MASK
}

/// Reads the fields that every entry has.
#[inline]
pub(crate) fn decode(cqe: SysMem<'_, Cqe>) -> Completion {
    let status = match io_read!(cqe, .status) {
        abi::WC_SUCCESS => Status::Success,
        code => failure(code),
    };
    let (qp, cookie) = (io_read!(cqe, .qp), Cookie(io_read!(cqe, .wr_id)));
    let mut completion = Completion::new(qp_handle(qp), cookie, status);
    completion.vendor_error = io_read!(cqe, .vendor_err);
    completion.byte_len = io_read!(cqe, .byte_len);
    completion
}

#[cold]
fn failure(code: u32) -> Status {
    Status::decode(code).unwrap_or(Status::General)
}

/// Adds the fields of a successful receive. `source_gid` reads what follows a large entry's.
#[inline]
pub(crate) fn decode_arrival(
    cqe: SysMem<'_, Cqe>,
    source_gid: impl FnOnce() -> Option<Gid>,
    completion: &mut Completion,
) {
    completion.by_write = io_read!(cqe, .opcode) == abi::WC_RECV_RDMA_WITH_IMM;
    completion.source_qp = io_read!(cqe, .src_qp);
    completion.pkey_index = io_read!(cqe, .pkey_index);
    completion.service_level = io_read!(cqe, .sl);

    let flags = io_read!(cqe, .wc_flags);
    if flags == 0 {
        return;
    }
    let has = |flag| flags & flag != 0;
    if has(abi::WC_WITH_IMM) {
        completion.extra = Extra::Immediate(io_read!(cqe, .imm_data).to_ne_bytes());
    } else if has(abi::WC_WITH_INVALIDATE) {
        completion.extra = Extra::Invalidate(io_read!(cqe, .imm_data));
    }
    completion.has_grh = has(abi::WC_GRH);
    // Without a type, the core works it out from the header.
    if has(abi::WC_WITH_NETWORK_HDR_TYPE) {
        completion.network_type = Coded::decode(io_read!(cqe, .network_hdr_type));
    }
    completion.source_mac = has(abi::WC_WITH_SMAC).then(|| io_project!(cqe, .smac).copy_read());
    // VMware's layout has the flag, but only the extension gives the number a place.
    if has(abi::WC_WITH_VLAN) {
        let [low, high, ..] = io_project!(cqe, .reserved2).copy_read();
        completion.vlan = Some(u16::from_le_bytes([low, high])).filter(|&id| id != 0);
    }
    completion.source_gid = has(abi::WC_WITH_SOURCE_GID).then(source_gid).flatten();
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kernel::macros::kunit_tests(vmw_pvrdma_rust_cqe)]
mod tests {
    use super::*;
    use kernel::{
        io::IoBase,
        prelude::*, //
    };
    use rdma::{
        support::{
            dma::Buffer,
            kunit::with_device, //
        },
        wc::NetworkType::{
            Ipv4,
            Ipv6,
            RoceV1, //
        },
        Sleepable, //
    };

    /// Reads all of `cqe`, as that of a successful receive is read.
    fn decoded(cqe: Cqe, source_gid: Option<Gid>) -> Result<Completion> {
        let mut result = Err(ENODATA);
        with_device(|scope| {
            let memory = Buffer::<Cqe>::new(scope.device(), Sleepable::claim(), size_of::<Cqe>())?;
            memory.write(0, cqe)?;
            let mut completion = decode(memory.as_view());
            decode_arrival(memory.as_view(), || source_gid, &mut completion);
            result = Ok(completion);
            Ok(())
        })?;
        result
    }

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
            let cqe = Cqe {
                network_hdr_type,
                ..with_flags(flags)
            };
            decoded(cqe, None).map(|it| it.network_type)
        };
        let types = [0, 1, 2, 3].map(|raw| of(raw, 1 << 6));
        assert_eq!(types, [Some(RoceV1), Some(Ipv4), Some(Ipv6), None].map(Ok));
        assert_eq!([RoceV1, Ipv4, Ipv6].map(|it| it as u32), [1, 2, 3]);
        assert_eq!([0, 1].map(|flags| of(1, flags)), [Ok(None); 2]);
    }

    #[test]
    fn optional_fields_need_their_flag() -> Result {
        let gid = Some(Gid([7; 16]));
        let bare = decoded(with_flags(0), gid)?;
        assert_eq!(bare, Completion::new(0, Cookie(0), Status::Success));

        let full = decoded(with_flags(1 | (1 << 4) | (1 << 7)), gid)?;
        assert_eq!(
            (full.has_grh, full.source_mac, full.source_gid),
            (true, Some([9; 6]), gid)
        );
        assert_eq!(decoded(with_flags(1 << 7), None)?.source_gid, None);
        Ok(())
    }

    #[test]
    fn one_field_holds_immediate_data_or_a_key() {
        let of = |flags| decoded(with_flags(flags), None).map(|it| it.extra);
        assert_eq!(of(1 << 1), Ok(Extra::Immediate([1, 2, 3, 4])));
        assert_eq!(of(1 << 2), Ok(Extra::Invalidate(0x0403_0201)));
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
            decoded(cqe, None),
            Ok(Completion::new(0xffff, Cookie(42), Status::General))
        );
    }
}
