// SPDX-License-Identifier: GPL-2.0

//! Work requests and their completions.

use rdma_emu_memory::Segment;
use rdma_emu_transport::wire::Mac;

use crate::{MAX_INLINE, MAX_RECEIVE_SEGMENTS, MAX_SEND_SEGMENTS};

/// How a request ended, numbered as EFA does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Flushed = 1,
    Unsupported = 3,
    BadAddressHandle = 4,
    BadLocalKey = 5,
    BadLength = 6,
    RemoteBadAddress = 7,
    /// The receive request that the message met was at fault.
    RemoteAbort = 8,
    RemoteBadQp = 9,
    RemoteNotReady = 10,
    RemoteBadLength = 11,
    /// The peer's answer makes no sense for the request.
    RemoteBadStatus = 12,
    /// The peer has stopped answering.
    Unresponsive = 13,
    /// The peer has no address handle for us, which reads and writes need.
    RemoteUnknownPeer = 14,
    /// The peer has never answered.
    Unreachable = 15,
}

/// What a request does, numbered as EFA does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Send = 0,
    Read = 1,
    Write = 2,
}

/// The local bytes of a send request.
#[derive(Clone, Copy, Debug)]
pub enum Data {
    /// The first `length` of `bytes`. Only a send has these.
    Inline { bytes: [u8; MAX_INLINE], length: u8 },
    /// Unused segments are empty. A read or a write uses the first.
    Registered([Segment; MAX_SEND_SEGMENTS]),
}

/// An entry of a send queue.
#[derive(Clone, Copy, Debug)]
pub struct SendRequest {
    pub id: u16,
    pub opcode: Opcode,
    pub address_handle: u16,
    pub dest_qp: u16,
    pub qkey: u32,
    pub immediate: Option<u32>,
    pub data: Data,
    /// What a read or a write reaches at the peer.
    pub remote: Segment,
}

/// An entry of a receive queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReceiveRequest {
    pub id: u16,
    /// Unused segments are empty.
    pub segments: [Segment; MAX_RECEIVE_SEGMENTS],
}

/// What a receive request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    pub length: u32,
    pub source: Mac,
    pub source_qp: u16,
    /// The handle that the receiver's protection domain has for `source`.
    pub address_handle: Option<u16>,
    pub immediate: Option<u32>,
}

/// The queue that a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Send,
    /// With nothing if the request was flushed.
    Receive(Option<Received>),
}

/// The end of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub id: u16,
    pub opcode: Opcode,
    pub status: Status,
    pub side: Side,
}

/// A device's work and completion queues, by QP number.
pub trait Queues {
    /// Takes the next send request. One that makes no sense comes as its completion.
    fn next_send(&mut self, qpn: u16) -> Option<Result<SendRequest, Completion>>;

    /// Takes the next receive request. One that makes no sense comes as its ID.
    fn next_receive(&mut self, qpn: u16) -> Option<Result<ReceiveRequest, u16>>;

    /// Reports the end of a request.
    fn complete(&mut self, qpn: u16, completion: Completion);
}

impl SendRequest {
    pub(crate) fn completion(&self, status: Status) -> Completion {
        Completion {
            id: self.id,
            opcode: self.opcode,
            status,
            side: Side::Send,
        }
    }
}

/// Returns `length` bytes of `whole`, from `offset` on.
pub(crate) fn part(whole: Segment, offset: u32, length: u32) -> Segment {
    Segment {
        // An address that saturates is out of every region's bounds.
        address: whole.address.saturating_add(offset.into()),
        length,
        key: whole.key,
    }
}
