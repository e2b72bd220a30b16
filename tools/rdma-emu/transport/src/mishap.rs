// SPDX-License-Identifier: GPL-2.0

//! What went wrong, in terms that tell a user which request it was.

use std::fmt;

use crate::wire::{Body, Mac, Position};
use crate::{Cause, Operation, ReceiveRequest, SendRequest, total_length};

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Send,
    Write,
    Read,
    Atomic,
    AtomicWrite,
    Flush,
    Bind,
    Register,
    Invalidate,
    Receive,
    Response,
    Unknown,
}

/// A request, or what a packet shows of one. It reads as "RDMA write of 64 bytes".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    pub action: Action,
    pub length: Option<u64>,
}

/// The other end of a request or a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer {
    pub mac: Mac,
    /// A connected QP's packets do not say which QP has sent them.
    pub qpn: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The request `id` completes with a status, which is named as in the verbs.
    Failed { id: u64, status: &'static str },
    /// The request `id` will be tried again.
    Delayed { id: u64 },
    /// A peer's request was turned down, and the peer is told.
    Refused,
    /// A peer's packet was thrown away.
    Dropped,
    /// A packet for a peer did not leave.
    Unsent,
    /// The QP goes into the error state with no completion to say why.
    Stopped,
}

/// What befell the QP `qpn`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mishap {
    pub qpn: u32,
    pub subject: Subject,
    pub peer: Option<Peer>,
    pub outcome: Outcome,
    pub cause: Cause,
}

impl Subject {
    pub const UNKNOWN: Self = Self {
        action: Action::Unknown,
        length: None,
    };

    pub fn new(action: Action, length: impl Into<u64>) -> Self {
        Self {
            action,
            length: Some(length.into()),
        }
    }

    fn bare(action: Action) -> Self {
        Self {
            action,
            length: None,
        }
    }

    pub(crate) fn of_packet(body: &Body, payload: usize) -> Self {
        match *body {
            Body::Send {
                position: Position::Only,
                ..
            }
            | Body::Datagram { .. } => Self::new(Action::Send, payload as u64),
            Body::Send { .. } => Self::bare(Action::Send),
            Body::Write { target, .. } => Self {
                action: Action::Write,
                length: target.map(|it| it.length.into()),
            },
            Body::Read(source) => Self::new(Action::Read, source.length),
            Body::Atomic { .. } => Self::bare(Action::Atomic),
            Body::AtomicWrite { .. } => Self::bare(Action::AtomicWrite),
            Body::Flush(_) => Self::bare(Action::Flush),
            _ => Self::bare(Action::Response),
        }
    }
}

impl From<&SendRequest> for Subject {
    fn from(request: &SendRequest) -> Self {
        let action = match request.operation {
            Operation::Send(_) | Operation::SendTo(..) => Action::Send,
            Operation::Write { .. } => Action::Write,
            Operation::Read { .. } => Action::Read,
            Operation::Atomic { .. } => Action::Atomic,
            Operation::AtomicWrite { .. } => return Self::bare(Action::AtomicWrite),
            Operation::Flush(_) => return Self::bare(Action::Flush),
            Operation::Bind(_) => return Self::bare(Action::Bind),
            Operation::Register { .. } => return Self::bare(Action::Register),
            Operation::Invalidate(_) => return Self::bare(Action::Invalidate),
            Operation::Refused(..) => return Self::UNKNOWN,
        };
        let inline = request.inline.map(|inline| inline.length.into());
        Self::new(
            action,
            inline.unwrap_or_else(|| total_length(&request.segments)),
        )
    }
}

impl From<&ReceiveRequest> for Subject {
    fn from(request: &ReceiveRequest) -> Self {
        Self {
            action: Action::Receive,
            length: request.segments.as_deref().map(total_length),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.action {
            Action::Send => "send",
            Action::Write => "RDMA write",
            Action::Read => "RDMA read",
            Action::Atomic => "atomic",
            Action::AtomicWrite => "atomic write",
            Action::Flush => "flush",
            Action::Bind => "bind",
            Action::Register => "registration",
            Action::Invalidate => "invalidation",
            Action::Receive => "receive",
            Action::Response => "response",
            Action::Unknown => "request",
        })?;
        match self.length {
            None => Ok(()),
            Some(1) => f.write_str(" of 1 byte"),
            Some(length) => write!(f, " of {length} bytes"),
        }
    }
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            qpn,
            subject,
            outcome,
            cause,
            ..
        } = self;
        write!(f, "qp {qpn}: {outcome:x?}: {subject} {cause}")
    }
}
