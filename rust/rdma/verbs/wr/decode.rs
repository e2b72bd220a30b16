// SPDX-License-Identifier: GPL-2.0

//! Turns a consumer's request into what the ledger records and the driver gets.

use super::{
    Extra,
    Inline,
    Operation,
    Remote,
    SendFlag,
    SendFlags,
    SendRequest,
    Sge, //
};
use crate::{
    bindings,
    consumer::Entry,
    device::Provider,
    verbs::{
        ah,
        mr,
        qp, //
    }, //
};
use core::marker::PhantomData;
use kernel::prelude::*;

/// Borrows a request's scatter list, and adds up its length.
///
/// # Safety
///
/// If `count` is positive, `list` must point to that many elements, which do not change for `'a`.
#[inline]
unsafe fn scatter_list<'a>(
    list: *const bindings::ib_sge,
    count: c_int,
    max: u32,
) -> Option<(&'a [Sge], u32)> {
    // CAST: A negative count becomes one above `MAX_SGE`, which bounds `max`.
    let sges: &[Sge] = match count as u32 {
        0 => &[],
        count @ 2.. if count > max => return None,
        // SAFETY: There are `count` elements, and `Sge` has the layout of `ib_sge`.
        count => unsafe { core::slice::from_raw_parts(list.cast(), count as usize) },
    };
    let lengths = sges.iter().map(|sge| sge.len);
    Some((sges, lengths.reduce(u32::saturating_add).unwrap_or(0)))
}

/// # Safety
///
/// `wr` must be a consumer's request. It and its scatter list must not change for `'a`.
#[inline]
pub(super) unsafe fn receive<'a>(
    wr: *const bindings::ib_recv_wr,
    max_sge: u32,
) -> Option<(Entry, &'a [Sge])> {
    // SAFETY: The caller vouches for the request and its list.
    let (sges, len) = unsafe { scatter_list((*wr).sg_list, (*wr).num_sge, max_sge) }?;
    let entry = Entry {
        // SAFETY: Both members of the union are eight bytes that the consumer has set.
        id: unsafe { (*wr).__bindgen_anon_1.wr_id },
        len,
        opcode: bindings::IB_WC_RECV as u8,
        signalled: true,
        abandoned: false,
    };
    Some((entry, sges))
}

/// A consumer's send request. Its opcode, and whether it is a datagram, say which structure it
/// starts and which of its fields are set.
///
/// # Invariants
///
/// `raw` is a request for a queue pair on a device of `T`. For `'a`, neither it nor what it names
/// changes.
pub(super) struct Send<'a, T> {
    raw: *const bindings::ib_send_wr,
    _request: PhantomData<&'a T>,
}

impl<'a, T: Provider> Send<'a, T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariant.
    #[inline]
    pub(super) unsafe fn new(raw: *const bindings::ib_send_wr) -> Self {
        // INVARIANT: The caller vouches for it.
        Self {
            raw,
            _request: PhantomData,
        }
    }

    #[inline]
    fn opcode(&self) -> bindings::ib_wr_opcode {
        // SAFETY: The request is valid, by the type invariant.
        unsafe { (*self.raw).opcode }
    }

    /// Returns the immediate data of an opcode that has some.
    #[inline]
    fn immediate(&self) -> Option<[u8; 4]> {
        match self.opcode() {
            bindings::IB_WR_SEND_WITH_IMM | bindings::IB_WR_RDMA_WRITE_WITH_IMM => {
                // SAFETY: These opcodes have this member of the union.
                Some(unsafe { (*self.raw).ex.imm_data }.to_ne_bytes())
            }
            _ => None,
        }
    }

    /// Sets `operation` to what the request does, and returns the opcode of its completion.
    #[inline]
    fn operation(
        &self,
        kind: qp::Type,
        operation: &mut Operation<'a, T>,
    ) -> Option<bindings::ib_wc_opcode> {
        let opcode = self.opcode();
        Some(match opcode {
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM if kind.is_datagram() => {
                let ud = self.raw.cast::<bindings::ib_ud_wr>();
                // SAFETY: A send on such a queue pair starts an `ib_ud_wr`.
                let (ah, qp_number, qkey) =
                    unsafe { ((*ud).ah, (*ud).remote_qpn, (*ud).remote_qkey) };
                *operation = Operation::SendTo {
                    // SAFETY: The handle is on the same device and lives for `'a`, by the type
                    // invariant.
                    ah: unsafe { ah::Ref::if_kernel(ah) }?,
                    qp_number,
                    qkey,
                    immediate: self.immediate(),
                };
                bindings::IB_WC_SEND
            }
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM => {
                let extra = self.immediate().map_or(Extra::None, Extra::Immediate);
                *operation = Operation::Send(extra);
                bindings::IB_WC_SEND
            }
            bindings::IB_WR_SEND_WITH_INV if !kind.is_datagram() => {
                // SAFETY: This opcode has this member of the union.
                let key = unsafe { (*self.raw).ex.invalidate_rkey };
                *operation = Operation::Send(Extra::Invalidate(key));
                bindings::IB_WC_SEND
            }
            bindings::IB_WR_RDMA_WRITE
            | bindings::IB_WR_RDMA_WRITE_WITH_IMM
            | bindings::IB_WR_RDMA_READ => {
                let rdma = self.raw.cast::<bindings::ib_rdma_wr>();
                // SAFETY: A request with one of these opcodes starts an `ib_rdma_wr`.
                let (address, key) = unsafe { ((*rdma).remote_addr, (*rdma).rkey) };
                let (to, immediate) = (Remote { address, key }, self.immediate());
                if opcode == bindings::IB_WR_RDMA_READ {
                    *operation = Operation::Read(to);
                    bindings::IB_WC_RDMA_READ
                } else {
                    *operation = Operation::Write { to, immediate };
                    bindings::IB_WC_RDMA_WRITE
                }
            }
            bindings::IB_WR_ATOMIC_CMP_AND_SWP | bindings::IB_WR_ATOMIC_FETCH_AND_ADD => {
                let atomic = self.raw.cast::<bindings::ib_atomic_wr>();
                // SAFETY: A request with one of these opcodes starts an `ib_atomic_wr`.
                let (address, key, first) =
                    unsafe { ((*atomic).remote_addr, (*atomic).rkey, (*atomic).compare_add) };
                let at = Remote { address, key };
                if opcode == bindings::IB_WR_ATOMIC_FETCH_AND_ADD {
                    *operation = Operation::FetchAdd { at, add: first };
                    bindings::IB_WC_FETCH_ADD
                } else {
                    // SAFETY: As above, and this opcode has a second operand.
                    let (compare, swap) = (first, unsafe { (*atomic).swap });
                    *operation = Operation::CompareSwap { at, compare, swap };
                    bindings::IB_WC_COMP_SWAP
                }
            }
            bindings::IB_WR_LOCAL_INV => {
                // SAFETY: This opcode has this member of the union.
                *operation = Operation::Invalidate(unsafe { (*self.raw).ex.invalidate_rkey });
                bindings::IB_WC_LOCAL_INV
            }
            bindings::IB_WR_REG_MR => {
                // SAFETY: A request with this opcode starts an `ib_reg_wr`. Its region is on the
                // same device and stays as it is, by the type invariant.
                let registration = unsafe { mr::Registration::from_raw(self.raw.cast()) };
                *operation = Operation::Register(registration.ok()?);
                bindings::IB_WC_REG_MR
            }
            _ => return None,
        })
    }

    /// Fills in a new `request` for the driver, but for its cookie, and returns what to record.
    ///
    /// Returned by value, it would cost every request the fields of the largest operation.
    #[inline]
    pub(super) fn decode(
        &self,
        qp: &qp::Header,
        request: &mut SendRequest<'a, T>,
    ) -> Option<Entry> {
        let opcode = self.operation(qp.kind, &mut request.operation)?;
        // SAFETY: The request is valid, and both members of the union are eight bytes.
        let (id, raw_flags) =
            unsafe { ((*self.raw).__bindgen_anon_1.wr_id, (*self.raw).send_flags) };
        let (sges, len) = match opcode {
            bindings::IB_WC_LOCAL_INV | bindings::IB_WC_REG_MR => (&[][..], 0),
            // SAFETY: The other operations have a list, which does not change for `'a`.
            _ => unsafe {
                scatter_list(
                    (*self.raw).sg_list,
                    (*self.raw).num_sge,
                    qp.granted.max_send_sge,
                )
            }?,
        };
        (request.flags, request.sges) = (SendFlags::from_raw(raw_flags), sges);

        // No device offers checksums.
        if raw_flags & (bindings::IB_SEND_INLINE | bindings::IB_SEND_IP_CSUM) as c_int != 0 {
            let has_data = matches!(opcode, bindings::IB_WC_SEND | bindings::IB_WC_RDMA_WRITE);
            let fits = qp.granted.max_inline_data > 0 && len <= qp.granted.max_inline_data;
            if raw_flags & bindings::IB_SEND_IP_CSUM as c_int != 0 || !has_data || !fits {
                return None;
            }
            // INVARIANT: The list of an inline request has the kernel's addresses.
            (request.sges, request.inline) = (&[], Some(Inline { pieces: sges, len }));
        }
        Some(Entry {
            id,
            len,
            opcode: opcode as u8,
            signalled: qp.signal_all | request.flags.contains(SendFlag::Signalled),
            abandoned: false,
        })
    }
}
