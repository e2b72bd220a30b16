// SPDX-License-Identifier: GPL-2.0

//! Work requests of kernel consumers.
//!
//! Posting does not sleep. For each queue, one request is written at a time, with interrupts off.
//! The doorbell is rung once for a list, also when the list fails part of the way. A driver gets no
//! receive before its queue pair has left reset, and no send before it is ready to send or has
//! failed.
//!
//! Mark the methods here `#[inline(always)]`: what they do for other opcodes then costs nothing.
//!
//! Once a consumer has moved its queue pair to the error state, it relies on a completion for
//! whatever it posts. If the driver refuses such a request, all requests are flushed without the
//! driver.

mod decode;
mod post;

pub(crate) use self::{
    decode::Receiving,
    post::{
        install,
        post_shared, //
    }, //
};

use crate::{
    bindings,
    device::Provider,
    mr, //
};
use core::mem::offset_of;
use kernel::prelude::*;

/// The longest scatter list. The core's arithmetic overflows with lengths far beyond it.
pub(crate) const MAX_SGE: u32 = u16::MAX as u32;

/// Stands for a work request, from its posting to its completion.
///
/// A driver passes it through the device, and returns it in a
/// [`Completion`](crate::wc::Completion). It is checked there, so any value is safe: one that is
/// not outstanding completes nothing.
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
    /// The local memory, in one element or at most as many as the queue was granted.
    pub sges: &'a [Sge],
}

/// A request for a receive queue.
#[non_exhaustive]
pub struct ReceiveRequest<'a> {
    /// What its completion must carry.
    pub cookie: Cookie,
    /// The local memory, in one element or at most as many as the queue was granted.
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
