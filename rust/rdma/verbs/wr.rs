// SPDX-License-Identifier: GPL-2.0

//! Work requests of kernel consumers.
//!
//! Posting does not sleep. For each queue, one request is written at a time, with interrupts off.
//! The doorbell is rung once for a list, also when the list fails part of the way. A driver gets no
//! receive before its queue pair has left reset, and no send before it is ready to send or has
//! failed.
//!
//! Once a consumer has moved its queue pair to the error state, it relies on a completion for
//! whatever it posts. If the driver refuses such a request, all requests are flushed without the
//! driver.

mod decode;
mod post;

pub(super) use self::post::{
    install_kernel,
    post_shared,
    ring_for_user, //
};
pub use crate::{
    common::request::{
        Cookie,
        Extra,
        Remote,
        Sge, //
    },
    consumer::Payloads, //
};

use super::{
    ah,
    mr, //
};
use crate::{
    bindings,
    device::{
        Provider,
        Unregistered, //
    }, //
};
use kernel::prelude::*;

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
        ah: ah::Ref<'a, T>,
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
    /// The bytes of a send or a write that has them in place of local memory, with
    /// [`Unregistered::enable_kernel_inline_data`].
    pub inline: Option<Inline<'a>>,
}

/// Bytes that a consumer may change as soon as their request is posted.
///
/// # Invariants
///
/// For `'a`, each of `pieces` has the kernel's address of readable bytes, and together they have
/// `len`.
#[derive(Clone, Copy)]
pub struct Inline<'a> {
    pieces: &'a [Sge],
    len: u32,
}

impl Inline<'_> {
    /// Returns how many bytes there are, which is at most what the queue pair was granted.
    pub fn size(&self) -> usize {
        self.len as usize
    }

    /// Copies them to the start of `out`. Too little room gives [`EMSGSIZE`].
    pub fn copy_to(&self, mut out: &mut [u8]) -> Result {
        for piece in self.pieces.iter().filter(|it| it.len > 0) {
            let (to, rest) = out
                .split_at_mut_checked(piece.len as usize)
                .ok_or(EMSGSIZE)?;
            let from = core::ptr::with_exposed_provenance(piece.address as usize);
            // SAFETY: The piece is readable by the type invariant, and `to` is as long.
            unsafe { bindings::memcpy(to.as_mut_ptr().cast(), from, to.len()) };
            out = rest;
        }
        Ok(())
    }
}

impl<T: Provider> Unregistered<T> {
    /// Grants kernel consumers the inline data that the driver grants, and has their requests
    /// carry that in [`SendRequest::inline`].
    pub fn enable_kernel_inline_data(&mut self) {
        self.kernel_inline_data = true;
    }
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
