// SPDX-License-Identifier: GPL-2.0

//! Turns a consumer's request into what the ledger records and the driver gets.
//!
//! The driver's part is inlined here, so that each opcode gets a straight path.

use super::{
    Extra,
    Operation,
    ReceiveQueue,
    ReceiveRequest,
    Remote,
    SendFlag,
    SendFlags,
    SendQueue,
    SendRequest,
    Sge, //
};
use crate::{
    ah,
    bindings,
    device::Provider,
    ledger::{
        Entry,
        Record,
        Side, //
    },
    mr,
    object::{
        unlikely,
        Object, //
    },
    qp, //
};
use kernel::prelude::*;

/// A driver's queue, and how to read the requests for it.
pub(super) trait Queue: Copy {
    type Raw: Request;

    /// Hands `wr` to the driver, by way of `book`.
    ///
    /// # Safety
    ///
    /// `wr` must be a consumer's request for this queue. It, and what it names, must not change.
    /// `count` must be the length that it gives for its scatter list.
    unsafe fn submit(self, wr: *const Self::Raw, count: c_int, book: &mut impl Record) -> Result;

    /// Returns whether `wr` has the commonest opcode, of which [`Self::submit_usual`] makes no
    /// test.
    #[inline(always)]
    fn is_usual(self, _wr: &Self::Raw) -> bool {
        true
    }

    /// # Safety
    ///
    /// As for [`Self::submit`], and `wr` must be a usual request with one element.
    #[inline(always)]
    unsafe fn submit_usual(self, wr: *const Self::Raw, book: &mut impl Record) -> Result {
        // SAFETY: The caller meets the same requirements.
        unsafe { self.submit(wr, 1, book) }
    }

    fn ring(self);
}

/// One of a queue pair's own queues.
pub(super) trait OwnQueue: Queue {
    const SIDE: Side;

    fn qp(&self) -> &qp::Header;
}

impl<D: ReceiveQueue> OwnQueue for &Object<bindings::ib_qp, qp::Header, D> {
    const SIDE: Side = Side::Receive;

    #[inline(always)]
    fn qp(&self) -> &qp::Header {
        &self.header
    }
}

impl<T: Provider<Qp: SendQueue<T>>> OwnQueue for Sends<'_, T> {
    const SIDE: Side = Side::Send;

    #[inline(always)]
    fn qp(&self) -> &qp::Header {
        &self.0.header
    }
}

/// What send and receive requests have in common.
pub(super) trait Request {
    fn next(&self) -> *const Self;

    /// Returns the length of the scatter list. An operation that has none may leave anything here.
    fn count(&self) -> c_int;
}

macro_rules! requests {
    ($($raw:ident)+) => {$(
        impl Request for bindings::$raw {
            #[inline(always)]
            fn next(&self) -> *const Self {
                self.next
            }

            #[inline(always)]
            fn count(&self) -> c_int {
                self.num_sge
            }
        }
    )+};
}

requests!(ib_send_wr ib_recv_wr);

/// Borrows a request's scatter list, and adds up its length.
///
/// # Safety
///
/// If `count` is positive, `list` must point to that many elements, which do not change for `'a`.
#[inline(always)]
unsafe fn scatter_list<'a>(
    list: *const bindings::ib_sge,
    count: c_int,
    max: u32,
) -> Result<(&'a [Sge], u32)> {
    // CAST: A negative count becomes one above `MAX_SGE`, which bounds `max`.
    let count = count as u32;
    if count > 1 && count > max {
        return Err(unlikely(EINVAL));
    }
    if count == 0 {
        return Ok((&[], 0));
    }
    // SAFETY: There are `count` elements, and `Sge` has the layout of `ib_sge`.
    let sges: &[Sge] = unsafe { core::slice::from_raw_parts(list.cast(), count as usize) };
    let len = sges
        .iter()
        .fold(0, |len: u32, sge| len.saturating_add(sge.len));
    Ok((sges, len))
}

/// The header of an object with a receive queue.
pub(crate) trait Receiving {
    /// Returns the longest scatter list that the queue takes.
    fn max_sge(&self) -> u32;
}

impl Receiving for qp::Header {
    #[inline(always)]
    fn max_sge(&self) -> u32 {
        self.granted.max_recv_sge
    }
}

impl<C, H: Receiving, D: ReceiveQueue> Queue for &Object<C, H, D> {
    type Raw = bindings::ib_recv_wr;

    #[inline(always)]
    unsafe fn submit(self, wr: *const Self::Raw, count: c_int, book: &mut impl Record) -> Result {
        // SAFETY: The caller vouches for the request and its list.
        let (id, (sges, len)) = unsafe {
            let list = scatter_list((*wr).sg_list, count, self.header.max_sge())?;
            ((*wr).__bindgen_anon_1.wr_id, list)
        };
        let entry = Entry {
            id,
            len,
            opcode: bindings::IB_WC_RECV as u8,
            signalled: true,
        };
        book.record(
            entry,
            #[inline(always)]
            |cookie| self.data.write_receive(&ReceiveRequest { cookie, sges }),
        )
    }

    #[inline(always)]
    fn ring(self) {
        self.data.ring_receive();
    }
}

pub(super) struct Sends<'a, T: Provider>(pub(super) &'a qp::Object<T>);

impl<T: Provider> Clone for Sends<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Provider> Copy for Sends<'_, T> {}

impl<T: Provider<Qp: SendQueue<T>>> Sends<'_, T> {
    /// Submits `wr`, which does `operation` and completes with `opcode`.
    ///
    /// # Safety
    ///
    /// As for [`Queue::submit`].
    #[inline(always)]
    unsafe fn submit_as(
        self,
        (wr, count): (*const bindings::ib_send_wr, c_int),
        book: &mut impl Record,
        operation: Operation<'_, T>,
        opcode: bindings::ib_wc_opcode,
    ) -> Result {
        let qp::Object::<T> { header, data, .. } = self.0;
        // SAFETY: The caller vouches for the request.
        let (id, raw_flags) = unsafe { ((*wr).__bindgen_anon_1.wr_id, (*wr).send_flags) };
        // The scatter list of an inline request holds kernel addresses. None is granted room, and
        // no device offers checksums.
        if raw_flags & (bindings::IB_SEND_INLINE | bindings::IB_SEND_IP_CSUM) as c_int != 0 {
            return Err(unlikely(EINVAL));
        }
        let (sges, len) = match operation {
            Operation::Invalidate(_) | Operation::Register(_) => (&[][..], 0),
            // SAFETY: The caller vouches for the list, which these operations have.
            _ => unsafe { scatter_list((*wr).sg_list, count, header.granted.max_send_sge)? },
        };
        let flags = SendFlags::from_raw(raw_flags);
        let signalled = header.signal_all | flags.contains(SendFlag::Signalled);
        let entry = Entry {
            id,
            len,
            opcode: opcode as u8,
            signalled,
        };
        book.record(
            entry,
            #[inline(always)]
            |cookie| {
                data.write_send(&SendRequest {
                    cookie,
                    operation,
                    flags,
                    sges,
                })
            },
        )
    }
}

impl<T: Provider<Qp: SendQueue<T>>> Queue for Sends<'_, T> {
    type Raw = bindings::ib_send_wr;

    #[inline(always)]
    unsafe fn submit(self, wr: *const Self::Raw, count: c_int, book: &mut impl Record) -> Result {
        use bindings::{
            IB_WC_COMP_SWAP,
            IB_WC_FETCH_ADD,
            IB_WC_LOCAL_INV,
            IB_WC_RDMA_READ,
            IB_WC_RDMA_WRITE,
            IB_WC_REG_MR,
            IB_WC_SEND, //
        };

        let datagram = self.0.header.datagram;
        // SAFETY: The caller vouches for the request. Its opcode and the queue pair's type say
        // which structure it starts, and which member of its union is in use.
        unsafe {
            let opcode = (*wr).opcode;
            let immediate = |with| (opcode == with).then(|| (*wr).ex.imm_data.to_ne_bytes());
            let (rdma, atomic) = (
                wr.cast::<bindings::ib_rdma_wr>(),
                wr.cast::<bindings::ib_atomic_wr>(),
            );
            let remote = || Remote {
                address: (*rdma).remote_addr,
                key: (*rdma).rkey,
            };
            let target = || Remote {
                address: (*atomic).remote_addr,
                key: (*atomic).rkey,
            };

            match opcode {
                bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM if datagram => {
                    let ud = wr.cast::<bindings::ib_ud_wr>();
                    let send = Operation::SendTo {
                        ah: ah::from_raw::<T>((*ud).ah)?,
                        qp_number: (*ud).remote_qpn,
                        qkey: (*ud).remote_qkey,
                        immediate: immediate(bindings::IB_WR_SEND_WITH_IMM),
                    };
                    self.submit_as((wr, count), book, send, IB_WC_SEND)
                }
                bindings::IB_WR_SEND => {
                    self.submit_as((wr, count), book, Operation::Send(Extra::None), IB_WC_SEND)
                }
                bindings::IB_WR_SEND_WITH_IMM => {
                    let extra = Extra::Immediate((*wr).ex.imm_data.to_ne_bytes());
                    self.submit_as((wr, count), book, Operation::Send(extra), IB_WC_SEND)
                }
                bindings::IB_WR_SEND_WITH_INV if !datagram => {
                    let extra = Extra::Invalidate((*wr).ex.invalidate_rkey);
                    self.submit_as((wr, count), book, Operation::Send(extra), IB_WC_SEND)
                }
                bindings::IB_WR_RDMA_WRITE | bindings::IB_WR_RDMA_WRITE_WITH_IMM => {
                    let write = Operation::Write {
                        to: remote(),
                        immediate: immediate(bindings::IB_WR_RDMA_WRITE_WITH_IMM),
                    };
                    self.submit_as((wr, count), book, write, IB_WC_RDMA_WRITE)
                }
                bindings::IB_WR_RDMA_READ => self.submit_as(
                    (wr, count),
                    book,
                    Operation::Read(remote()),
                    IB_WC_RDMA_READ,
                ),
                bindings::IB_WR_ATOMIC_CMP_AND_SWP => {
                    let swap = Operation::CompareSwap {
                        at: target(),
                        compare: (*atomic).compare_add,
                        swap: (*atomic).swap,
                    };
                    self.submit_as((wr, count), book, swap, IB_WC_COMP_SWAP)
                }
                bindings::IB_WR_ATOMIC_FETCH_AND_ADD => {
                    let add = Operation::FetchAdd {
                        at: target(),
                        add: (*atomic).compare_add,
                    };
                    self.submit_as((wr, count), book, add, IB_WC_FETCH_ADD)
                }
                bindings::IB_WR_LOCAL_INV => {
                    let invalidate = Operation::Invalidate((*wr).ex.invalidate_rkey);
                    self.submit_as((wr, count), book, invalidate, IB_WC_LOCAL_INV)
                }
                bindings::IB_WR_REG_MR => {
                    let register = Operation::Register(mr::Registration::from_raw(wr.cast())?);
                    self.submit_as((wr, count), book, register, IB_WC_REG_MR)
                }
                _ => Err(EINVAL),
            }
        }
    }

    #[inline(always)]
    fn is_usual(self, wr: &Self::Raw) -> bool {
        wr.opcode == bindings::IB_WR_SEND && !self.0.header.datagram
    }

    #[inline(always)]
    unsafe fn submit_usual(self, wr: *const Self::Raw, book: &mut impl Record) -> Result {
        // SAFETY: The caller vouches for the request, which is a send on a connection.
        unsafe {
            self.submit_as(
                (wr, 1),
                book,
                Operation::Send(Extra::None),
                bindings::IB_WC_SEND,
            )
        }
    }

    #[inline(always)]
    fn ring(self) {
        self.0.data.ring_send();
    }
}
