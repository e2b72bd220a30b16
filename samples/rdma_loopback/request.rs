// SPDX-License-Identifier: GPL-2.0

//! What is kept of a work request while it waits.
//!
//! The scatter list is not among it: [`Payloads`] finds that by the cookie.

use crate::{
    fifo::Fifo,
    Loopback, //
};
use kernel::prelude::*;
use rdma::wr::{
    self,
    Cookie,
    Extra,
    Operation,
    Payloads,
    Remote,
    SendFlag,
    Sge, //
};

/// A message is copied in one go, and holds up all others meanwhile.
pub(crate) const MAX_MESSAGE: u32 = 1 << 24;
pub(crate) const MAX_INLINE: u32 = 64;

/// What a request does at the peer.
#[derive(Clone, Copy)]
pub(crate) enum Message {
    Send(Extra),
    Write(Remote, Option<[u8; 4]>),
    Read(Remote),
}

#[derive(Clone, Copy)]
pub(crate) struct SendRequest {
    pub(crate) cookie: Cookie,
    /// A registration or an invalidation has none.
    pub(crate) message: Option<Message>,
    pub(crate) len: u32,
    pub(crate) signalled: bool,
    pub(crate) solicited: bool,
    inline: Option<[u8; MAX_INLINE as usize]>,
}

#[derive(Clone, Copy)]
pub(crate) struct ReceiveRequest {
    pub(crate) cookie: Cookie,
    pub(crate) len: u32,
}

/// The waiting requests of a queue pair.
pub(crate) struct Queues {
    pub(crate) sends: Fifo<SendRequest>,
    pub(crate) receives: Fifo<ReceiveRequest>,
}

fn total_len(sges: &[Sge]) -> u32 {
    sges.iter().fold(0, |len, it| len.saturating_add(it.len))
}

impl SendRequest {
    pub(crate) fn new(
        posted: &wr::SendRequest<'_, Loopback<'_>>,
        signal_all: bool,
    ) -> Result<Self> {
        let message = match posted.operation {
            Operation::Send(extra) => Some(Message::Send(extra)),
            Operation::Write { to, immediate } => Some(Message::Write(to, immediate)),
            Operation::Read(from) => Some(Message::Read(from)),
            Operation::Register(_) | Operation::Invalidate(_) => None,
            _ => return Err(EINVAL),
        };
        let mut request = Self {
            cookie: posted.cookie,
            message,
            len: total_len(posted.sges),
            signalled: signal_all || posted.flags.contains(SendFlag::Signalled),
            solicited: posted.flags.contains(SendFlag::Solicited),
            inline: None,
        };
        if let Some(inline) = posted.inline {
            inline.copy_to(request.inline.insert([0; MAX_INLINE as usize]))?;
            request.len = inline.size().try_into()?;
        }
        Ok(request)
    }

    /// Reads the bytes at `offset` of a send or a write.
    pub(crate) fn read(&self, payloads: &Payloads, offset: u32, out: &mut [u8]) -> Result {
        let Some(bytes) = &self.inline else {
            return payloads.read(self.cookie, offset, out);
        };
        let start = offset as usize;
        out.copy_from_slice(bytes.get(start..start + out.len()).ok_or(EMSGSIZE)?);
        Ok(())
    }
}

impl ReceiveRequest {
    pub(crate) fn new(posted: &wr::ReceiveRequest<'_>) -> Self {
        Self {
            cookie: posted.cookie,
            len: total_len(posted.sges),
        }
    }
}
