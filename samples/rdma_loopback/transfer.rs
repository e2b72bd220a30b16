// SPDX-License-Identifier: GPL-2.0

//! Moves one message between two queue pairs.

use crate::{
    endpoint::Endpoint,
    request::{
        Message,
        ReceiveRequest,
        SendRequest,
        MAX_MESSAGE, //
    }, //
};
use kernel::prelude::*;
use rdma::{
    mr::Access,
    wc::Status,
    wr::{
        Extra,
        Remote, //
    }, //
};

/// The most bytes in one copy, during which interrupts are off.
pub(crate) const PIECE: usize = 4096;

/// The error is the status for the sender. The peer has had its own by then.
type Outcome<T = ()> = Result<T, Status>;

pub(crate) struct Transfer<'a> {
    pub(crate) request: SendRequest,
    pub(crate) local: &'a Endpoint,
    pub(crate) peer: &'a Endpoint,
}

fn advance(mut place: Remote, bytes: u32) -> Remote {
    place.address = place.address.wrapping_add(bytes.into());
    place
}

impl Transfer<'_> {
    /// Nothing has happened if this gives [`Status::RnrRetriesExceeded`], so it can be run again.
    pub(crate) fn run(&self, message: Message, buffer: &mut [u8]) -> Outcome {
        match message {
            _ if self.request.len > MAX_MESSAGE => Err(Status::LocalLength),
            Message::Send(extra) => self.send(extra, buffer),
            Message::Write(to, None) => self.write(to, buffer),
            Message::Write(to, Some(immediate)) => {
                self.next_receive()?;
                self.write(to, buffer)?;
                self.peer
                    .complete_receive(&self.request, Extra::Immediate(immediate), true);
                Ok(())
            }
            Message::Read(from) => self.read(from, buffer),
        }
    }

    fn send(&self, extra: Extra, buffer: &mut [u8]) -> Outcome {
        let (peer, receive) = (self.peer, self.next_receive()?);
        if self.request.len > receive.len {
            peer.fail_receive(Status::LocalLength);
            return Err(Status::RemoteInvalidRequest);
        }
        self.for_each_piece(buffer, |offset, piece| {
            self.gather(offset, piece)?;
            peer.payloads
                .write(receive.cookie, offset, piece)
                .map_err(|_| {
                    peer.fail_receive(Status::LocalProtection);
                    Status::RemoteOperation
                })
        })?;
        if let Extra::Invalidate(key) = extra {
            self.at_peer(peer.payloads.invalidate_for_peer(key))?;
        }
        peer.complete_receive(&self.request, extra, false);
        Ok(())
    }

    fn write(&self, to: Remote, buffer: &mut [u8]) -> Outcome {
        let payloads = &self.peer.payloads;
        self.require(Access::RemoteWrite)?;
        self.check_end(to, |end| payloads.write_for_peer(end, &[]))?;
        self.for_each_piece(buffer, |offset, piece| {
            self.gather(offset, piece)?;
            self.at_peer(payloads.write_for_peer(advance(to, offset), piece))
        })
    }

    fn read(&self, from: Remote, buffer: &mut [u8]) -> Outcome {
        let payloads = &self.peer.payloads;
        self.require(Access::RemoteRead)?;
        self.check_end(from, |end| payloads.read_for_peer(end, &mut []))?;
        self.for_each_piece(buffer, |offset, piece| {
            self.at_peer(payloads.read_for_peer(advance(from, offset), piece))?;
            let scattered = self
                .local
                .payloads
                .write(self.request.cookie, offset, piece);
            scattered.or(Err(Status::LocalProtection))
        })
    }

    fn for_each_piece(
        &self,
        buffer: &mut [u8],
        copy: impl Fn(u32, &mut [u8]) -> Outcome,
    ) -> Outcome {
        let len = self.request.len;
        (0..len)
            .step_by(PIECE)
            .try_for_each(|offset| copy(offset, &mut buffer[..PIECE.min((len - offset) as usize)]))
    }

    fn gather(&self, offset: u32, piece: &mut [u8]) -> Outcome {
        let gathered = self.request.read(&self.local.payloads, offset, piece);
        gathered.or(Err(Status::LocalProtection))
    }

    fn next_receive(&self) -> Outcome<ReceiveRequest> {
        let receive = self.peer.queues.lock().receives.peek();
        receive.ok_or(Status::RnrRetriesExceeded)
    }

    fn require(&self, access: Access) -> Outcome {
        self.at_peer(self.peer.allows(access).then_some(()).ok_or(EACCES))
    }

    /// Refuses a message that ends out of bounds before any is copied. An empty one needs no key.
    fn check_end(&self, start: Remote, probe: impl FnOnce(Remote) -> Result) -> Outcome {
        match self.request.len {
            0 => Ok(()),
            len => self.at_peer(probe(advance(start, len))),
        }
    }

    /// Fails both sides if the peer has not allowed an `access`.
    fn at_peer(&self, access: Result) -> Outcome {
        access.map_err(|_| {
            self.peer.refuse_access();
            Status::RemoteAccess
        })
    }
}
