// SPDX-License-Identifier: GPL-2.0

//! What packets ask and answer, apart from how that is laid out.

use rdma_emu_memory::Segment;

/// A packet's place in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    First,
    Middle,
    Last,
    Only,
}

impl Position {
    pub(crate) fn new(starts: bool, ends: bool) -> Self {
        match (starts, ends) {
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    pub(crate) fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    pub(crate) fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// What the last packet of a message tells the receiver besides its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    None,
    /// Immediate data, which nobody on the way interprets.
    Immediate([u8; 4]),
    /// A key to invalidate. Only reliable sends have one.
    Invalidate(u32),
}

/// An atomic operation on a 64-bit word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    CompareSwap { compare: u64, swap: u64 },
    FetchAdd(u64),
}

/// What a flush makes sure of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flush {
    pub target: Segment,
    /// Four bits, of which bit 0 is global visibility, and bit 1 persistence.
    pub placement: u8,
    /// Only the target's key counts.
    pub whole_region: bool,
}

/// The verdict in an acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndrome {
    Ack,
    /// With the code of the time to wait.
    ReceiverNotReady(u8),
    SequenceError,
    InvalidRequest,
    AccessError,
    OperationalError,
}

/// What a packet is, with the contents of its extended headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Send {
        position: Position,
        extra: Extra,
    },
    /// A packet that starts a write names the whole `target`.
    Write {
        target: Option<Segment>,
        ends: bool,
        extra: Extra,
    },
    Read(Segment),
    Atomic {
        address: u64,
        key: u32,
        operation: Atomic,
    },
    /// Like a flush, it is answered by an empty read response.
    AtomicWrite {
        target: Segment,
        data: [u8; 8],
    },
    Flush(Flush),
    ReadResponse {
        position: Position,
        msn: u32,
    },
    Ack {
        syndrome: Syndrome,
        msn: u32,
    },
    AtomicAck {
        msn: u32,
        original: u64,
    },
    Datagram {
        qkey: u32,
        source_qp: u32,
        extra: Extra,
    },
}

impl Body {
    pub(crate) fn is_response(&self) -> bool {
        matches!(
            self,
            Self::ReadResponse { .. } | Self::Ack { .. } | Self::AtomicAck { .. }
        )
    }

    pub(super) fn has_payload(&self) -> bool {
        matches!(
            self,
            Self::Send { .. }
                | Self::Write { .. }
                | Self::ReadResponse { .. }
                | Self::Datagram { .. }
        )
    }
}
