// SPDX-License-Identifier: GPL-2.0

//! Packets and their bytes.

use rdma_emu_memory::Segment;
use rdma_emu_transport::wire::Mac;
use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{MAX_RDMA_SIZE, Status, WINDOW};

/// The first of the two that IEEE 802 sets aside for local experiments.
const ETHER_TYPE: u16 = 0x88b5;
const VERSION: u8 = 1;
const RESPONSE: u8 = 0x80;
const HAS_IMMEDIATE: u8 = 1;

/// The most bytes that a packet carries or asks for.
pub const MAX_PAYLOAD: u32 = 8192;

/// What a request asks of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A UD send, which gets no response.
    Datagram = 1,
    Send = 2,
    Write = 3,
    Read = 4,
}

/// A send, or one piece of a read or a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub kind: Kind,
    pub source_qp: u16,
    pub dest_qp: u16,
    pub qkey: u32,
    /// Of a write, only the piece that goes last has it.
    pub immediate: Option<u32>,
    /// All of the read or write. For a send only the length counts.
    pub whole: Segment,
    /// Where in the whole this piece starts.
    pub offset: u32,
    pub size: u32,
}

/// What a packet says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// The sender has no more use for answers to the sequence numbers below `floor`.
    Request {
        floor: u64,
        request: Request,
    },
    Response(Status),
}

/// A packet. A response repeats the epoch and the sequence number of its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    pub source: Mac,
    pub destination: Mac,
    /// Tells one life of the requester from the next.
    pub epoch: u64,
    pub sequence: u64,
    pub body: Body,
    pub payload: &'a [u8],
}

#[derive(Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Header {
    destination: [u8; 6],
    source: [u8; 6],
    ether_type: U16,
    version: u8,
    kind: u8,
    flags: u8,
    status: u8,
    epoch: U64,
    sequence: U64,
    lead: U16,
    size: U16,
    source_qp: U16,
    dest_qp: U16,
    qkey: U32,
    immediate: U32,
    address: U64,
    key: U32,
    length: U32,
    offset: U32,
}

/// Tells whether `frame` is meant for the port at `mac`, however damaged it is otherwise.
pub fn is_for(frame: &[u8], mac: Mac) -> bool {
    frame.starts_with(&mac.0) && frame.get(12..14) == Some(&ETHER_TYPE.to_be_bytes())
}

impl Request {
    /// Tells whether the target needs a receive request for this.
    pub(crate) fn takes_receive(&self) -> bool {
        match self.kind {
            Kind::Datagram | Kind::Send => true,
            Kind::Write => self.immediate.is_some(),
            Kind::Read => false,
        }
    }
}

impl Header {
    fn response(&self) -> Option<Body> {
        use Status::*;
        let possible = [
            Success,
            RemoteBadAddress,
            RemoteAbort,
            RemoteBadQp,
            RemoteNotReady,
            RemoteBadLength,
            RemoteUnknownPeer,
        ];
        let status = possible.into_iter().find(|&it| it as u8 == self.status);
        status.map(Body::Response)
    }

    fn request(&self, payload: &[u8]) -> Option<Body> {
        let kinds = [Kind::Datagram, Kind::Send, Kind::Write, Kind::Read];
        let kind = kinds.into_iter().find(|&it| it as u8 == self.kind)?;
        let (size, length) = (u32::from(self.size.get()), self.length.get());
        let (offset, lead) = (self.offset.get(), u64::from(self.lead.get()));
        let carried = if kind == Kind::Read { 0 } else { size };
        let valid = payload.len() == carried as usize
            && size <= MAX_PAYLOAD
            && length <= MAX_RDMA_SIZE
            && offset.checked_add(size)? <= length
            && (size == length || matches!(kind, Kind::Read | Kind::Write))
            && lead < WINDOW;
        valid.then_some(Body::Request {
            floor: self.sequence.get().checked_sub(lead)?,
            request: Request {
                kind,
                source_qp: self.source_qp.get(),
                dest_qp: self.dest_qp.get(),
                qkey: self.qkey.get(),
                immediate: (self.flags & HAS_IMMEDIATE != 0).then_some(self.immediate.get()),
                whole: Segment {
                    address: self.address.get(),
                    length,
                    key: self.key.get(),
                },
                offset,
                size,
            },
        })
    }
}

impl<'a> Packet<'a> {
    /// Checks and parses an Ethernet frame that has no frame check sequence.
    pub fn decode(frame: &'a [u8]) -> Option<Self> {
        let (checked, crc) = frame.split_last_chunk()?;
        let (header, payload) = Header::read_from_prefix(checked).ok()?;
        let source = Mac(header.source);
        let valid = crc32fast::hash(checked).to_be_bytes() == *crc
            && (header.ether_type.get(), header.version) == (ETHER_TYPE, VERSION)
            && !source.is_multicast();
        valid.then_some(Self {
            source,
            destination: Mac(header.destination),
            epoch: header.epoch.get(),
            sequence: header.sequence.get(),
            body: match header.kind {
                RESPONSE => header.response()?,
                _ => header.request(payload)?,
            },
            payload,
        })
    }

    /// Replaces the contents of `frame` with the packet's Ethernet frame.
    pub fn encode(&self, frame: &mut Vec<u8>) {
        let common = Header {
            destination: self.destination.0,
            source: self.source.0,
            ether_type: ETHER_TYPE.into(),
            version: VERSION,
            epoch: self.epoch.into(),
            sequence: self.sequence.into(),
            ..Default::default()
        };
        let header = match self.body {
            Body::Response(status) => Header {
                kind: RESPONSE,
                status: status as u8,
                ..common
            },
            Body::Request { floor, request } => Header {
                kind: request.kind as u8,
                flags: request.immediate.map_or(0, |_| HAS_IMMEDIATE),
                lead: ((self.sequence - floor) as u16).into(),
                size: (request.size as u16).into(),
                source_qp: request.source_qp.into(),
                dest_qp: request.dest_qp.into(),
                qkey: request.qkey.into(),
                immediate: request.immediate.unwrap_or(0).into(),
                address: request.whole.address.into(),
                key: request.whole.key.into(),
                length: request.whole.length.into(),
                offset: request.offset.into(),
                ..common
            },
        };
        frame.clear();
        frame.extend_from_slice(header.as_bytes());
        frame.extend_from_slice(self.payload);
        frame.extend(crc32fast::hash(frame).to_be_bytes());
    }
}
