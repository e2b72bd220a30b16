// SPDX-License-Identifier: GPL-2.0

//! Turns a consumer's request into what the ledger records and the driver gets.

use super::{
    Cookie,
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
) -> Result<(&'a [Sge], u32)> {
    // CAST: A negative count becomes one above `MAX_SGE`, which bounds `max`.
    let sges: &[Sge] = match count as u32 {
        0 => &[],
        count if count > max.max(1) => return Err(EINVAL),
        // SAFETY: There are `count` elements, and `Sge` has the layout of `ib_sge`.
        count => unsafe { core::slice::from_raw_parts(list.cast(), count as usize) },
    };
    Ok((
        sges,
        sges.iter().fold(0, |len, sge| sge.len.saturating_add(len)),
    ))
}

/// # Safety
///
/// `wr` must be a consumer's request. It and its scatter list must not change for `'a`.
#[inline]
pub(super) unsafe fn receive<'a>(
    wr: *const bindings::ib_recv_wr,
    max_sge: u32,
) -> Result<(Entry, &'a [Sge])> {
    // SAFETY: The caller vouches for the request and its list.
    let (sges, len) = unsafe { scatter_list((*wr).sg_list, (*wr).num_sge, max_sge) }?;
    let entry = Entry {
        // SAFETY: Both members of the union are eight bytes that the consumer has set.
        id: unsafe { (*wr).__bindgen_anon_1.wr_id },
        len,
        opcode: bindings::IB_WC_RECV as u8,
        signalled: true,
    };
    Ok((entry, sges))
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

    /// Returns the immediate data, or the key to invalidate, of an opcode that has one.
    #[inline]
    fn extra(&self) -> Extra {
        match self.opcode() {
            bindings::IB_WR_SEND_WITH_IMM | bindings::IB_WR_RDMA_WRITE_WITH_IMM => {
                // SAFETY: These opcodes have this member of the union.
                Extra::Immediate(unsafe { (*self.raw).ex.imm_data }.to_ne_bytes())
            }
            bindings::IB_WR_SEND_WITH_INV | bindings::IB_WR_LOCAL_INV => {
                // SAFETY: These opcodes have this member of the union.
                Extra::Invalidate(unsafe { (*self.raw).ex.invalidate_rkey })
            }
            _ => Extra::None,
        }
    }

    /// Returns what the request does, and the opcode of its completion.
    #[inline]
    fn operation(&self, kind: qp::Type) -> Result<(Operation<'a, T>, bindings::ib_wc_opcode)> {
        let (extra, opcode) = (self.extra(), self.opcode());
        let immediate = match extra {
            Extra::Immediate(data) => Some(data),
            _ => None,
        };
        Ok(match (opcode, extra) {
            (bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM, _) if kind.is_datagram() => {
                let ud = self.raw.cast::<bindings::ib_ud_wr>();
                // SAFETY: A send on such a queue pair starts an `ib_ud_wr`.
                let (ah, qp_number, qkey) =
                    unsafe { ((*ud).ah, (*ud).remote_qpn, (*ud).remote_qkey) };
                // SAFETY: The handle is on the same device and lives for `'a`, by the type invariant.
                let ah = unsafe { ah::Ref::if_kernel(ah) }.ok_or(EINVAL)?;
                (
                    Operation::SendTo {
                        ah,
                        qp_number,
                        qkey,
                        immediate,
                    },
                    bindings::IB_WC_SEND,
                )
            }
            (
                bindings::IB_WR_SEND
                | bindings::IB_WR_SEND_WITH_IMM
                | bindings::IB_WR_SEND_WITH_INV,
                _,
            ) if !kind.is_datagram() => (Operation::Send(extra), bindings::IB_WC_SEND),
            (
                bindings::IB_WR_RDMA_WRITE
                | bindings::IB_WR_RDMA_WRITE_WITH_IMM
                | bindings::IB_WR_RDMA_READ,
                _,
            ) => {
                let rdma = self.raw.cast::<bindings::ib_rdma_wr>();
                // SAFETY: A request with one of these opcodes starts an `ib_rdma_wr`.
                let (address, key) = unsafe { ((*rdma).remote_addr, (*rdma).rkey) };
                let to = Remote { address, key };
                match opcode {
                    bindings::IB_WR_RDMA_READ => (Operation::Read(to), bindings::IB_WC_RDMA_READ),
                    _ => (
                        Operation::Write { to, immediate },
                        bindings::IB_WC_RDMA_WRITE,
                    ),
                }
            }
            (bindings::IB_WR_ATOMIC_CMP_AND_SWP | bindings::IB_WR_ATOMIC_FETCH_AND_ADD, _) => {
                let atomic = self.raw.cast::<bindings::ib_atomic_wr>();
                // SAFETY: A request with one of these opcodes starts an `ib_atomic_wr`.
                let (address, key, first) =
                    unsafe { ((*atomic).remote_addr, (*atomic).rkey, (*atomic).compare_add) };
                let at = Remote { address, key };
                if opcode == bindings::IB_WR_ATOMIC_FETCH_AND_ADD {
                    (
                        Operation::FetchAdd { at, add: first },
                        bindings::IB_WC_FETCH_ADD,
                    )
                } else {
                    // SAFETY: As above, and this opcode has a second operand.
                    let swap = unsafe { (*atomic).swap };
                    (
                        Operation::CompareSwap {
                            at,
                            compare: first,
                            swap,
                        },
                        bindings::IB_WC_COMP_SWAP,
                    )
                }
            }
            (bindings::IB_WR_LOCAL_INV, Extra::Invalidate(key)) => {
                (Operation::Invalidate(key), bindings::IB_WC_LOCAL_INV)
            }
            (bindings::IB_WR_REG_MR, _) => {
                // SAFETY: A request with this opcode starts an `ib_reg_wr`. Its region is on the same
                // device and stays as it is, by the type invariant.
                let registration = unsafe { mr::Registration::from_raw(self.raw.cast()) }?;
                (Operation::Register(registration), bindings::IB_WC_REG_MR)
            }
            _ => return Err(EINVAL),
        })
    }

    /// Returns what to record of the request, and what the driver gets once that has a cookie.
    #[inline]
    pub(super) fn decode(&self, qp: &qp::Header) -> Result<(Entry, SendRequest<'a, T>)> {
        let (operation, opcode) = self.operation(qp.kind)?;
        // SAFETY: The request is valid, and both members of the union are eight bytes.
        let (id, raw_flags) =
            unsafe { ((*self.raw).__bindgen_anon_1.wr_id, (*self.raw).send_flags) };
        let (sges, len) = match operation {
            Operation::Invalidate(_) | Operation::Register(_) => (&[][..], 0),
            // SAFETY: The other operations have a list, which does not change for `'a`.
            _ => unsafe {
                scatter_list(
                    (*self.raw).sg_list,
                    (*self.raw).num_sge,
                    qp.granted.max_send_sge,
                )
            }?,
        };
        let flags = SendFlags::from_raw(raw_flags);
        let mut request = SendRequest {
            cookie: Cookie::default(),
            operation,
            flags,
            sges,
            inline: None,
        };

        // No device offers checksums.
        if raw_flags & (bindings::IB_SEND_INLINE | bindings::IB_SEND_IP_CSUM) as c_int != 0 {
            let has_data = matches!(opcode, bindings::IB_WC_SEND | bindings::IB_WC_RDMA_WRITE);
            let fits = qp.granted.max_inline_data > 0 && len <= qp.granted.max_inline_data;
            if raw_flags & bindings::IB_SEND_IP_CSUM as c_int != 0 || !has_data || !fits {
                return Err(EINVAL);
            }
            // INVARIANT: The list of an inline request has the kernel's addresses.
            (request.sges, request.inline) = (&[], Some(Inline { pieces: sges, len }));
        }
        let signalled = qp.signal_all | flags.contains(SendFlag::Signalled);
        Ok((
            Entry {
                id,
                len,
                opcode: opcode as u8,
                signalled,
            },
            request,
        ))
    }
}
