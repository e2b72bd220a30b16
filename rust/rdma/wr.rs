// SPDX-License-Identifier: GPL-2.0

//! Work requests of kernel consumers.
//!
//! Posting does not sleep. For each queue, one request is written at a time, with interrupts off.
//! The doorbell is rung once for a list, also when the list fails part of the way.
//!
//! Once a consumer has moved its queue pair to the error state, it relies on a completion for whatever
//! it posts. If the driver refuses such a request, all requests are flushed without the driver.

use crate::{
    ah,
    bindings,
    device::Provider,
    ledger::{
        Entry,
        Ledger, //
    },
    mr,
    qp, //
};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::SpinLockIrq, //
};

/// The longest scatter list. The core's arithmetic overflows with lengths far beyond it.
pub(crate) const MAX_SGE: u32 = u16::MAX as u32;

/// Stands for a work request, from its posting to its completion.
///
/// A driver passes it through the device, and returns it in a [`Completion`](crate::wc::Completion).
/// It is checked there, so any value is safe: one that is not outstanding completes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cookie(pub u64);

/// An element of a scatter list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Sge {
    /// Where the bytes are in the region.
    pub address: u64,
    /// How many there are.
    pub len: u32,
    /// The region's local key.
    pub key: u32,
}

static_assert!(size_of::<Sge>() == size_of::<bindings::ib_sge>());
static_assert!(align_of::<Sge>() == align_of::<bindings::ib_sge>());
static_assert!(offset_of!(Sge, len) == offset_of!(bindings::ib_sge, length));
static_assert!(offset_of!(Sge, key) == offset_of!(bindings::ib_sge, lkey));

c_flags! {
    /// How a send request is carried out.
    pub struct SendFlags;

    /// One option of a send request.
    pub enum SendFlag {
        /// Wait for earlier reads and atomic operations.
        Fence = IB_SEND_FENCE,
        /// Report success too.
        Signalled = IB_SEND_SIGNALED,
        /// Wake a receiver that waits for solicited completions.
        Solicited = IB_SEND_SOLICITED,
    }
}

/// A value that travels beside a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extra {
    /// There is none.
    #[default]
    None,
    /// Immediate data, in network order.
    Immediate([u8; 4]),
    /// A key that the receiver invalidates.
    Invalidate(u32),
}

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// The address in the region.
    pub address: u64,
    /// The region's remote key.
    pub key: u32,
}

/// What a send request does.
///
/// Only sends depend on the type of the queue pair. It is the driver's to refuse the others where
/// they make no sense, bearing in mind that `ib_drain_sq` posts a write to any failed queue pair.
#[non_exhaustive]
pub enum Operation<'a, T: Provider> {
    /// Sends a message on a connection.
    Send(Extra),
    /// Sends a datagram.
    SendTo {
        /// Where the peer is.
        ah: &'a T::KernelAh,
        /// Its queue pair's number.
        qp_number: u32,
        /// Its Q_Key. With the top bit set, the sender's own is meant.
        qkey: u32,
        /// Immediate data, in network order.
        immediate: Option<[u8; 4]>,
    },
    /// Writes to a peer's memory.
    Write {
        /// Where to.
        to: Remote,
        /// Immediate data, in network order.
        immediate: Option<[u8; 4]>,
    },
    /// Reads from a peer's memory.
    Read(Remote),
    /// Replaces eight bytes of a peer's memory if they are as expected.
    CompareSwap {
        /// Which bytes.
        at: Remote,
        /// What they must be.
        compare: u64,
        /// What they become.
        swap: u64,
    },
    /// Adds to eight bytes of a peer's memory.
    FetchAdd {
        /// Which bytes.
        at: Remote,
        /// What is added.
        add: u64,
    },
    /// Invalidates the local region with this key.
    Invalidate(u32),
    /// Registers a local region.
    Register(mr::Registration<'a, T>),
}

/// A request for a send queue.
#[non_exhaustive]
pub struct SendRequest<'a, T: Provider> {
    /// What its completion must carry.
    pub cookie: Cookie,
    /// What it does.
    pub operation: Operation<'a, T>,
    /// How it does that.
    pub flags: SendFlags,
    /// The local memory, in no more elements than the queue was granted.
    pub sges: &'a [Sge],
}

/// A request for a receive queue.
#[non_exhaustive]
pub struct ReceiveRequest<'a> {
    /// What its completion must carry.
    pub cookie: Cookie,
    /// The local memory, in no more elements than the queue was granted.
    pub sges: &'a [Sge],
}

/// The send queue of a kernel queue pair.
pub trait SendQueue<T: Provider> {
    /// Adds `request` to the queue, which has fewer outstanding requests than it was granted.
    fn write_send(&self, request: &SendRequest<'_, T>) -> Result;

    /// Tells the device of new requests.
    fn ring_send(&self);
}

/// The receive queue of a kernel queue pair, or a kernel shared receive queue.
pub trait ReceiveQueue {
    /// Adds `request` to the queue, which has fewer outstanding requests than it was granted.
    fn write_receive(&self, request: &ReceiveRequest<'_>) -> Result;

    /// Tells the device of new requests.
    fn ring_receive(&self);
}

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
    let sges: &[Sge] = match u32::try_from(count) {
        Ok(0) => &[],
        // SAFETY: There are `count` elements, and `Sge` has the layout of `ib_sge`.
        Ok(count) if count <= max => unsafe {
            core::slice::from_raw_parts(list.cast(), count as usize)
        },
        _ => return Err(EINVAL),
    };
    Ok((
        sges,
        sges.iter()
            .fold(0, |len: u32, sge| len.saturating_add(sge.len)),
    ))
}

/// Returns what `wr` does, and the opcode of its completion.
///
/// # Safety
///
/// `wr` must be a consumer's request for a queue pair on a device of `T`, and `datagram` must say
/// whether that has a datagram type. The request and what it names must not change for `'a`.
#[inline]
unsafe fn operation<'a, T: Provider>(
    wr: *const bindings::ib_send_wr,
    datagram: bool,
) -> Result<(Operation<'a, T>, bindings::ib_wc_opcode)> {
    // SAFETY: `wr` is valid. Its opcode and the queue pair's type say which structure it starts, and
    // which member of its union is in use.
    unsafe {
        let opcode = (*wr).opcode;
        let immediate = || {
            matches!(
                opcode,
                bindings::IB_WR_SEND_WITH_IMM | bindings::IB_WR_RDMA_WRITE_WITH_IMM
            )
            .then(|| (*wr).ex.imm_data.to_ne_bytes())
        };
        let remote = || {
            let wr = wr.cast::<bindings::ib_rdma_wr>();
            Remote {
                address: (*wr).remote_addr,
                key: (*wr).rkey,
            }
        };
        let atomic = wr.cast::<bindings::ib_atomic_wr>();
        let target = || Remote {
            address: (*atomic).remote_addr,
            key: (*atomic).rkey,
        };

        Ok(match opcode {
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM if datagram => {
                let wr = wr.cast::<bindings::ib_ud_wr>();
                let send = Operation::SendTo {
                    ah: ah::from_raw::<T>((*wr).ah)?,
                    qp_number: (*wr).remote_qpn,
                    qkey: (*wr).remote_qkey,
                    immediate: immediate(),
                };
                (send, bindings::IB_WC_SEND)
            }
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM => {
                let extra = immediate().map_or(Extra::None, Extra::Immediate);
                (Operation::Send(extra), bindings::IB_WC_SEND)
            }
            bindings::IB_WR_SEND_WITH_INV if !datagram => {
                let extra = Extra::Invalidate((*wr).ex.invalidate_rkey);
                (Operation::Send(extra), bindings::IB_WC_SEND)
            }
            bindings::IB_WR_RDMA_WRITE | bindings::IB_WR_RDMA_WRITE_WITH_IMM => {
                let write = Operation::Write {
                    to: remote(),
                    immediate: immediate(),
                };
                (write, bindings::IB_WC_RDMA_WRITE)
            }
            bindings::IB_WR_RDMA_READ => (Operation::Read(remote()), bindings::IB_WC_RDMA_READ),
            bindings::IB_WR_ATOMIC_CMP_AND_SWP => {
                let (compare, swap) = ((*atomic).compare_add, (*atomic).swap);
                (
                    Operation::CompareSwap {
                        at: target(),
                        compare,
                        swap,
                    },
                    bindings::IB_WC_COMP_SWAP,
                )
            }
            bindings::IB_WR_ATOMIC_FETCH_AND_ADD => {
                let add = (*atomic).compare_add;
                (
                    Operation::FetchAdd { at: target(), add },
                    bindings::IB_WC_FETCH_ADD,
                )
            }
            bindings::IB_WR_LOCAL_INV => (
                Operation::Invalidate((*wr).ex.invalidate_rkey),
                bindings::IB_WC_LOCAL_INV,
            ),
            bindings::IB_WR_REG_MR => {
                let registration = mr::Registration::from_raw(wr.cast())?;
                (Operation::Register(registration), bindings::IB_WC_REG_MR)
            }
            _ => return Err(EINVAL),
        })
    }
}

/// A list of requests, linked through the first field of each.
trait Linked {}
impl Linked for bindings::ib_send_wr {}
impl Linked for bindings::ib_recv_wr {}
static_assert!(offset_of!(bindings::ib_send_wr, next) == 0);
static_assert!(offset_of!(bindings::ib_recv_wr, next) == 0);

/// Where a list is posted to.
pub(crate) struct Queue<'a> {
    /// Missing unless the queue is a kernel consumer's.
    pub(crate) ledger: Option<&'a SpinLockIrq<Ledger>>,
    pub(crate) max_sge: u32,
    /// Missing for a shared receive queue.
    pub(crate) qp: Option<&'a qp::Header>,
}

impl Queue<'_> {
    /// Posts the list at `first`, up to the first request that fails.
    ///
    /// # Safety
    ///
    /// `first` must be null or start a valid list, and `failed` must be valid for writes.
    #[inline]
    unsafe fn post<W: Linked, R>(
        &self,
        (first, failed): (*const W, *mut *const W),
        decode: impl Fn(*const W, Cookie) -> Result<(R, Entry)>,
        write: impl Fn(&R) -> Result,
        ring: impl FnOnce(),
    ) -> c_int {
        let (mut wr, mut written, mut flushing) = (first, false, false);
        let result = self.ledger.ok_or(EINVAL).and_then(|ledger| {
            // A completion may free its request, so none is let through until the list has been read.
            let mut ledger = ledger.lock();
            flushing = ledger.is_flushing();
            while !wr.is_null() {
                ledger.record(|cookie| {
                    let (request, entry) = decode(wr, cookie)?;
                    match (!flushing).then(|| write(&request)) {
                        Some(Ok(())) => written = true,
                        Some(Err(error)) if !self.qp.is_some_and(qp::Header::is_failing) => {
                            return Err(error);
                        }
                        _ => flushing = true,
                    }
                    Ok(entry)
                })?;
                // SAFETY: `wr` is valid, and starts with the link.
                wr = unsafe { wr.cast::<*const W>().read() };
            }
            Ok(())
        });
        if written {
            ring();
        }
        if let (true, Some(qp)) = (flushing, self.qp) {
            qp.flush();
        }
        if let Err(error) = result {
            // SAFETY: `failed` is valid for writes.
            unsafe { failed.write(wr) };
            return error.to_errno();
        }
        0
    }
}

/// Posts the receive requests at `first` to `driver`.
///
/// # Safety
///
/// `first` and `failed` must be the arguments of a callback that posts receive requests.
#[inline]
pub(crate) unsafe fn post_receives(
    driver: &impl ReceiveQueue,
    queue: &Queue<'_>,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    let decode = |wr: *const bindings::ib_recv_wr, cookie| {
        // SAFETY: The consumer leaves the request alone until it completes or the callback returns.
        let (id, (sges, len)) = unsafe {
            let list = scatter_list((*wr).sg_list, (*wr).num_sge, queue.max_sge)?;
            ((*wr).__bindgen_anon_1.wr_id, list)
        };
        let entry = Entry {
            id,
            len,
            opcode: bindings::IB_WC_RECV,
            signalled: true,
        };
        Ok((ReceiveRequest { cookie, sges }, entry))
    };
    let (write, ring) = (|it: &_| driver.write_receive(it), || driver.ring_receive());
    // SAFETY: The core's callers pass a valid list, and a place for the failed request.
    unsafe { queue.post((first, failed), decode, write, ring) }
}

pub(crate) fn install<T: Provider<Qp: SendQueue<T> + ReceiveQueue>>(
    ops: &mut bindings::ib_device_ops,
) {
    ops.post_send = Some(post_send::<T>);
    ops.post_recv = Some(post_recv::<T>);
}

/// # Safety
///
/// Only the core may call this, as `post_send` of a device of `T`.
unsafe extern "C" fn post_send<T: Provider<Qp: SendQueue<T>>>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    failed: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The queue pair lives for the call.
    let qp::Object::<T> { header, data, .. } = unsafe { qp::Object::<T>::from_raw(qp) };
    let queue = Queue {
        ledger: header.send_ledger(),
        max_sge: header.granted.max_send_sge,
        qp: Some(header),
    };

    let decode = |wr: *const bindings::ib_send_wr, cookie| {
        // SAFETY: The consumer leaves the request, and what it names, alone until it completes or
        // the callback returns.
        let (id, raw_flags, (operation, opcode)) = unsafe {
            let operation = operation::<T>(wr, header.kind.is_datagram())?;
            ((*wr).__bindgen_anon_1.wr_id, (*wr).send_flags, operation)
        };
        // The scatter list of an inline request holds kernel addresses. None is granted room.
        if raw_flags & bindings::IB_SEND_INLINE as c_int != 0 {
            return Err(EINVAL);
        }
        let (sges, len) = match operation {
            Operation::Invalidate(_) | Operation::Register(_) => (&[][..], 0),
            // SAFETY: As above.
            _ => unsafe { scatter_list((*wr).sg_list, (*wr).num_sge, queue.max_sge)? },
        };
        let flags = SendFlags::from_raw(raw_flags);
        let signalled = header.signal_all || flags.contains(SendFlag::Signalled);
        let entry = Entry {
            id,
            len,
            opcode,
            signalled,
        };
        Ok((
            SendRequest {
                cookie,
                operation,
                flags,
                sges,
            },
            entry,
        ))
    };
    let (write, ring) = (|it: &_| data.write_send(it), || data.ring_send());
    // SAFETY: The core's callers pass a valid list, and a place for the failed request.
    unsafe { queue.post((first, failed), decode, write, ring) }
}

/// # Safety
///
/// Only the core may call this, as `post_recv` of a device of `T`.
unsafe extern "C" fn post_recv<T: Provider<Qp: ReceiveQueue>>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue pair lives for the call.
    let qp::Object::<T> { header, data, .. } = unsafe { qp::Object::<T>::from_raw(qp) };
    let queue = Queue {
        ledger: header.receive_ledger(),
        max_sge: header.granted.max_recv_sge,
        qp: Some(header),
    };
    // SAFETY: The list is this callback's.
    unsafe { post_receives(data, &queue, first, failed) }
}
