// SPDX-License-Identifier: GPL-2.0

//! Work requests and their completions.

use rdma_emu_memory::{Regions, Segment};
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Action, Cause, Mishap, Outcome, Peer, Subject, total_length};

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

impl Status {
    /// Returns the name of what rdma-core makes of this.
    fn name(self) -> &'static str {
        match self {
            Self::Success => "SUCCESS",
            Self::Flushed => "WR_FLUSH_ERR",
            Self::Unsupported | Self::BadAddressHandle => "LOC_QP_OP_ERR",
            Self::BadLocalKey => "LOC_PROT_ERR",
            Self::BadLength => "LOC_LEN_ERR",
            Self::RemoteBadAddress => "REM_ACCESS_ERR",
            Self::RemoteAbort => "REM_ABORT_ERR",
            Self::RemoteBadQp => "REM_INV_RD_REQ_ERR",
            Self::RemoteNotReady => "RNR_RETRY_EXC_ERR",
            Self::RemoteBadLength => "REM_INV_REQ_ERR",
            Self::RemoteBadStatus => "BAD_RESP_ERR",
            Self::Unresponsive | Self::Unreachable => "RESP_TIMEOUT_ERR",
            Self::RemoteUnknownPeer => "REM_OP_ERR",
        }
    }

    /// Returns as much of the cause as this shows.
    pub(crate) fn cause(self) -> Cause {
        match self {
            Self::Flushed => Cause::Flushed,
            Self::Unsupported => Cause::Invalid("its descriptor is malformed"),
            Self::BadLocalKey => Cause::Invalid("its memory is out of the device's reach"),
            Self::RemoteNotReady => Cause::NoReceive,
            Self::RemoteBadStatus => Cause::BadResponse,
            Self::Unresponsive | Self::Unreachable => Cause::NoAnswer,
            _ => Cause::Refused,
        }
    }
}

/// How a request fails, and why.
pub(crate) type Rejection = (Status, Cause);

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

    /// Reports the end of a request. The `regions` are lent for a sanitizer.
    fn complete(&mut self, qpn: u16, completion: Completion, regions: &Regions);

    /// Says what has gone wrong, before any completion for it.
    fn explain(&mut self, mishap: &Mishap);
}

/// Logs what has gone wrong, and tells the device.
#[cold]
pub(crate) fn explain(queues: &mut dyn Queues, mishap: Mishap) {
    log::debug!("{mishap}");
    queues.explain(&mishap);
}

impl Completion {
    /// Describes the failure that this is of a request on `qpn`.
    pub(crate) fn mishap(
        &self,
        qpn: u16,
        subject: Subject,
        peer: Option<Peer>,
        cause: Cause,
    ) -> Mishap {
        let outcome = Outcome::Failed {
            id: self.id.into(),
            status: self.status.name(),
        };
        Mishap {
            qpn: qpn.into(),
            subject,
            peer,
            outcome,
            cause,
        }
    }

    /// Describes a failure of which nothing else is known.
    pub(crate) fn bare_mishap(&self, qpn: u16) -> Mishap {
        let action = match self.side {
            Side::Send => self.opcode.into(),
            Side::Receive(_) => Action::Receive,
        };
        self.mishap(
            qpn,
            Subject {
                action,
                length: None,
            },
            None,
            self.status.cause(),
        )
    }
}

impl From<Opcode> for Action {
    fn from(opcode: Opcode) -> Self {
        match opcode {
            Opcode::Send => Self::Send,
            Opcode::Read => Self::Read,
            Opcode::Write => Self::Write,
        }
    }
}

impl SendRequest {
    /// Returns the segments of its local bytes, unless those are inline.
    pub fn segments(&self) -> &[Segment] {
        match &self.data {
            Data::Inline { .. } => &[],
            Data::Registered(segments) => segments,
        }
    }

    pub(crate) fn length(&self) -> u64 {
        match self.data {
            Data::Inline { length, .. } => length.into(),
            Data::Registered(_) => total_length(self.segments()),
        }
    }

    /// Describes it to a user.
    pub fn subject(&self) -> Subject {
        Subject::new(self.opcode.into(), self.length())
    }

    /// Returns its other end, which is at `mac`.
    pub fn peer(&self, mac: Mac) -> Peer {
        Peer {
            mac,
            qpn: Some(self.dest_qp.into()),
        }
    }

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
