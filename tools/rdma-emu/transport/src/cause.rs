// SPDX-License-Identifier: GPL-2.0

//! Why a request failed or a packet was dropped. Each text continues a sentence about a request.

use std::net::Ipv6Addr;

use rdma_emu_memory::{Access, AccessError};

use crate::{ModifyError, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    // What a request's own end finds.
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error("was flushed, as its QP was in an error state")]
    Flushed,
    #[error("is invalid: {0}")]
    Invalid(&'static str),
    #[error("needs {0}, which is not supported")]
    Unsupported(&'static str),
    #[error("is no operation for this type of QP")]
    WrongService,
    #[error("must have {0} to {1} bytes")]
    Length(u32, u32),
    #[error("is not allowed, as max_rd_atomic is 0")]
    NoReads,
    #[error("cannot be sent: {0}")]
    Path(ModifyError),
    #[error("names no address handle of its protection domain")]
    NoAddressHandle,
    #[error("got a response that does not fit it")]
    BadResponse,
    #[error("got no answer")]
    NoAnswer,
    #[error("was refused")]
    Refused,
    #[error("is too short for the message that came")]
    TooShort,

    // What the other end finds.
    #[error("found no receive")]
    NoReceive,
    #[error("does not fit a receive of {0} bytes")]
    TooLong(u64),
    #[error("met a receive with too many SGEs")]
    MalformedReceive,
    #[error("met a receive that {0}")]
    ReceiveAccess(AccessError),
    #[error("needs {0} in qp_access_flags")]
    QpAccess(Access),
    #[error("is one more read or atomic than a max_dest_rd_atomic of {0} allows")]
    TooManyReads(u8),
    #[error("has a packet of {0} bytes, which does not go with a path MTU of {1}")]
    PathMtu(usize, u32),
    #[error("names SRQ {0}, which the XRC domain lacks")]
    UnknownSrq(u32),
    #[error("comes from a port that has no address handle")]
    UnknownPeer,
    #[error("names a QP that does not exist")]
    UnknownQp,
    #[error("reached a QP in state {0}")]
    State(State),
    #[error("reached a QP of another type")]
    OtherService,
    #[error("has P_Key {0:#x}, but {1:#x} is expected")]
    Pkey(u16, u16),
    #[error("has Q_Key {0:#x}, but {1:#x} is expected")]
    Qkey(u32, u32),
    #[error("has PSN {0}, but {1} is expected")]
    Sequence(u32, u32),
    #[error("is for GID {0}, which is not the port's or not on that VLAN")]
    UnknownGid(Ipv6Addr),
    #[error("comes from GID {0}, but the connection is with {1}")]
    OtherSource(Ipv6Addr, Ipv6Addr),
    #[error("is for GID {0}, which is not that of the connection's sgid_index")]
    OtherDestination(Ipv6Addr),
    #[error("reached a QP that is connected to QP {0}")]
    OtherQp(u32),

    // What happens on the way, or to a queue.
    #[error("is malformed, or has a wrong checksum")]
    Damaged,
    #[error("does not fit the link's MTU of {0} with its headers")]
    LinkMtu(usize),
    #[error("found the link absent or stalled")]
    NoLink,
    #[error("overran its CQ of {0} entries")]
    Overrun(u32),
    #[error("met a broken queue")]
    BrokenQueue,
}

impl Cause {
    /// Returns `vendor_err` for a request that fails for this. `Documentation/failures.rst` has
    /// the numbers, so they never change.
    pub fn code(&self) -> u8 {
        match self {
            Self::Flushed => 1,
            Self::Invalid(_) => 2,
            Self::Unsupported(_) => 3,
            Self::WrongService => 4,
            Self::Length(..) => 5,
            Self::NoReads => 6,
            Self::Path(_) => 7,
            Self::TooShort => 8,
            Self::Access(AccessError::UnknownKey(_)) => 16,
            Self::Access(AccessError::OtherDomain(_)) => 17,
            Self::Access(AccessError::Denied(..)) => 18,
            Self::Access(AccessError::Before(..) | AccessError::Past(..)) => 19,
            Self::Access(AccessError::StillValid(_)) => 20,
            Self::Access(AccessError::Dma(_)) => 21,
            Self::Access(_) => 22,
            Self::NoAnswer => 32,
            Self::NoReceive => 33,
            Self::Refused => 34,
            Self::BadResponse => 35,
            // The others are about no request of this end.
            _ => 0,
        }
    }
}
