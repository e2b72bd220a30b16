// SPDX-License-Identifier: GPL-2.0

//! A request as the rules need it, whichever transport it is for.

use rdma_emu_srd as srd;
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{
    Action, Operation, Peer, ReceiveRequest, Segments, SendRequest, Subject, total_length,
};

/// A work queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QueueId {
    Send(u32),
    Receive(u32),
    Shared(u32),
}

/// What a provider adds to a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub stack: u16,
    /// The low bits of how many entries had been polled from the queue's CQ at the post.
    pub polled: Option<u16>,
    pub address_handle: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: u64,
    pub subject: Subject,
    /// Its local memory. Inline data has none.
    pub segments: Segments,
    pub signalled: bool,
    pub fence: bool,
    pub remote_key: Option<u32>,
    /// Unless its QP is connected.
    pub destination: Option<Peer>,
    pub mark: Mark,
}

impl Request {
    /// Returns one that the device could make no sense of.
    pub fn unknown(id: u64) -> Self {
        Self {
            id,
            subject: Subject::UNKNOWN,
            segments: Segments::new(),
            signalled: true,
            fence: false,
            remote_key: None,
            destination: None,
            mark: Mark::default(),
        }
    }

    /// Converts a request of EFA's, whose address handle leads to `destination`.
    pub fn of_srd_send(request: &srd::SendRequest, destination: Option<Mac>) -> Self {
        Self {
            subject: request.subject(),
            segments: request.segments().into(),
            remote_key: (request.opcode != srd::Opcode::Send).then_some(request.remote.key),
            destination: destination.map(|mac| request.peer(mac)),
            mark: Mark {
                address_handle: Some(request.address_handle.into()),
                ..Mark::default()
            },
            ..Self::unknown(request.id.into())
        }
    }

    /// Tells whether the device writes to its segments.
    pub(crate) fn fills(&self) -> bool {
        matches!(
            self.subject.action,
            Action::Receive | Action::Read | Action::Atomic
        )
    }

    /// Tells whether a packet leaves for it.
    pub(crate) fn travels(&self) -> bool {
        use Action::*;
        matches!(
            self.subject.action,
            Send | Write | Read | Atomic | AtomicWrite | Flush
        )
    }
}

impl From<SendRequest> for Request {
    fn from(request: SendRequest) -> Self {
        let (remote_key, destination) = match request.operation {
            Operation::Write { key, .. }
            | Operation::Read { key, .. }
            | Operation::Atomic { key, .. }
            | Operation::AtomicWrite { key, .. } => (Some(key), None),
            Operation::Flush(flush) => (Some(flush.target.key), None),
            Operation::SendTo(to, _) if !to.loopback => (
                None,
                Some(Peer {
                    mac: to.path.dmac,
                    qpn: Some(to.dest_qp),
                }),
            ),
            _ => (None, None),
        };
        Self {
            subject: (&request).into(),
            signalled: request.signalled,
            fence: request.fence,
            remote_key,
            destination,
            segments: request.segments,
            ..Self::unknown(request.id)
        }
    }
}

impl From<ReceiveRequest> for Request {
    fn from(request: ReceiveRequest) -> Self {
        Self {
            subject: (&request).into(),
            segments: request.segments.unwrap_or_default(),
            ..Self::unknown(request.id)
        }
    }
}

impl From<srd::ReceiveRequest> for Request {
    fn from(request: srd::ReceiveRequest) -> Self {
        Self {
            subject: Subject::new(Action::Receive, total_length(&request.segments)),
            segments: request
                .segments
                .into_iter()
                .filter(|it| it.length > 0)
                .collect(),
            ..Self::unknown(request.id.into())
        }
    }
}
