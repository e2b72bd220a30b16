// SPDX-License-Identifier: GPL-2.0

//! Work requests, completions and events, free of any device's formats.

use rdma_emu_memory::{Mapping, Regions, Segment, Window};
use smallvec::SmallVec;

use crate::wire::{Atomic, Extra, Flush, Route};
use crate::{Cause, Mishap, Path};

/// A scatter/gather list.
pub type Segments = SmallVec<[Segment; 2]>;

/// Adds up the lengths of a scatter list.
pub fn total_length(segments: &[Segment]) -> u64 {
    segments
        .iter()
        .map(|segment| u64::from(segment.length))
        .sum()
}

/// How a work request ended, numbered as in the verbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    LocalLength = 1,
    LocalOperation = 2,
    LocalProtection = 4,
    Flushed = 5,
    MemoryManagement = 6,
    BadResponse = 7,
    RemoteInvalidRequest = 9,
    RemoteAccess = 10,
    RemoteOperation = 11,
    RetriesExceeded = 12,
    RnrRetriesExceeded = 13,
}

impl Status {
    /// Returns the name in the verbs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "SUCCESS",
            Self::LocalLength => "LOC_LEN_ERR",
            Self::LocalOperation => "LOC_QP_OP_ERR",
            Self::LocalProtection => "LOC_PROT_ERR",
            Self::Flushed => "WR_FLUSH_ERR",
            Self::MemoryManagement => "MW_BIND_ERR",
            Self::BadResponse => "BAD_RESP_ERR",
            Self::RemoteInvalidRequest => "REM_INV_REQ_ERR",
            Self::RemoteAccess => "REM_ACCESS_ERR",
            Self::RemoteOperation => "REM_OP_ERR",
            Self::RetriesExceeded => "RETRY_EXC_ERR",
            Self::RnrRetriesExceeded => "RNR_RETRY_EXC_ERR",
        }
    }
}

/// Where a UD send goes.
#[derive(Clone, Copy, Debug)]
pub struct Datagram {
    pub path: Path,
    pub dest_qp: u32,
    /// With the top bit set, the sending QP's own Q_Key goes out instead.
    pub qkey: u32,
    /// Delivers to the own port, whatever the path's MAC.
    pub loopback: bool,
}

/// What a send request asks for.
#[derive(Debug)]
pub enum Operation {
    Send(Extra),
    SendTo(Datagram, Extra),
    Write {
        address: u64,
        key: u32,
        extra: Extra,
    },
    Read {
        address: u64,
        key: u32,
    },
    Atomic {
        address: u64,
        key: u32,
        operation: Atomic,
    },
    AtomicWrite {
        address: u64,
        key: u32,
        data: [u8; 8],
    },
    Flush(Flush),
    Bind(Window),
    /// The transport takes the mapping out when it registers it.
    Register {
        key: u32,
        mapping: Option<Mapping>,
    },
    Invalidate(u32),
    /// A request that the device model refused. It fails when its turn comes.
    Refused(Status, Cause),
}

/// Data that is in a send queue's entry, where it stays until its request completes.
#[derive(Clone, Copy, Debug)]
pub struct Inline {
    pub bus_address: u64,
    pub length: u32,
}

/// An entry of a send queue.
#[derive(Debug)]
pub struct SendRequest {
    pub id: u64,
    pub signalled: bool,
    pub solicited: bool,
    /// Waits for earlier reads and atomics.
    pub fence: bool,
    pub operation: Operation,
    pub segments: Segments,
    /// Takes the place of the segments of a send or a write.
    pub inline: Option<Inline>,
    /// The peer's shared receive queue, for XRC.
    pub remote_srq: u32,
}

/// An entry of a receive queue.
#[derive(Debug)]
pub struct ReceiveRequest {
    pub id: u64,
    /// The protection domain of the keys. A shared queue's need not be the QP's.
    pub pd: u32,
    /// `None` if the device model could not make sense of the list.
    pub segments: Option<Segments>,
}

/// The end of a send request.
#[derive(Debug)]
pub struct SendCompletion {
    pub request: SendRequest,
    pub status: Status,
    /// [`Cause::code`], after a failure.
    pub vendor_error: u8,
    pub length: u32,
}

/// A message that arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// For a datagram, this includes the network header before it.
    pub length: u32,
    /// The message was an RDMA write, and only its immediate data is for the receive request.
    pub is_write: bool,
    pub extra: Extra,
    pub solicited: bool,
    pub source_qp: u32,
    pub pkey_index: u16,
    pub route: Route,
}

/// The end of a receive request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceiveCompletion {
    pub id: u64,
    pub result: Result<Received, Status>,
    /// [`Cause::code`], after a failure.
    pub vendor_error: u8,
}

/// News about a QP that belongs to no work request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A queue broke, and the QP is in the error state.
    Fatal,
    /// The peer sent an invalid request, and the QP is in the error state.
    InvalidRequest,
    /// The peer broke an access rule, and the QP is in the error state.
    AccessViolation,
    /// The first packet arrived before the QP was ready to send.
    Established,
    SendsDrained,
    /// The QP will take no more requests from its shared receive queue.
    LastReceive,
}

/// A queue is corrupt, unreachable or overrun. That is fatal to the QP which met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueFault;

/// A device's work and completion queues, by QP number.
///
/// The `regions` are lent for a sanitizer, which looks at the memory that requests name.
pub trait Queues {
    /// Takes the next send request.
    fn next_send(&mut self, qpn: u32, regions: &Regions)
    -> Result<Option<SendRequest>, QueueFault>;

    /// Takes the next receive request, from the shared queue if the QP has one.
    fn next_receive(
        &mut self,
        qpn: u32,
        regions: &Regions,
    ) -> Result<Option<ReceiveRequest>, QueueFault>;

    /// Returns the protection domain of the shared queue `srq`, if the XRC target `qpn` may use it.
    fn xrc_pd(&mut self, _qpn: u32, _srq: u32) -> Option<u32> {
        None
    }

    /// Takes the next request of such a queue. The target's next completion is that request's.
    fn next_xrc_receive(
        &mut self,
        _qpn: u32,
        _srq: u32,
        _regions: &Regions,
    ) -> Result<Option<ReceiveRequest>, QueueFault> {
        Ok(None)
    }

    /// Warns that the QP's own receive queue is about to be flushed. Requests that are posted to
    /// it afterwards are flushed only when the QP is woken.
    fn prepare_flush(&mut self, _qpn: u32) {}

    /// Ends the oldest send request. Unsignalled ones come here too.
    fn complete_send(
        &mut self,
        qpn: u32,
        completion: SendCompletion,
        regions: &Regions,
    ) -> Result<(), QueueFault>;

    /// Ends a receive request.
    fn complete_receive(
        &mut self,
        qpn: u32,
        completion: ReceiveCompletion,
    ) -> Result<(), QueueFault>;

    /// Reports an event.
    fn notify(&mut self, qpn: u32, event: Event);

    /// Says what has gone wrong, before any completion for it.
    fn explain(&mut self, mishap: &Mishap);
}
