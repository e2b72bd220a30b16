// SPDX-License-Identifier: GPL-2.0

//! What a port does with a request. Wire and loopback meet here, before any check.

use rdma_emu_memory::{Access, AccessError, Segment};
use rdma_emu_transport::wire::{GRH_SIZE, Mac};
use rdma_emu_transport::{Action, Cause, Mishap, Outcome, Peer, Subject, total_length};

use crate::engine::Shared;
use crate::history::History;
use crate::wire::{Body, Kind, Packet, Request};
use crate::work::{Rejection, explain, part};
use crate::{Completion, Environment, Opcode, ReceiveRequest, Received, Service, Side, Status};

/// The requester's end of the bytes that a request moves.
pub(crate) enum Bytes<'a> {
    Brought(&'a [u8]),
    Wanted(&'a mut [u8]),
    /// In the same guest, for a read or a write that loops back.
    Local((u32, Access), Segment),
}

impl Shared {
    /// Carries out a request from the wire and answers it. Returns `None` if it is dropped.
    pub(crate) fn respond(
        &mut self,
        env: &mut Environment<'_>,
        (history, floor): (&mut History, u64),
        packet: &Packet<'_>,
        request: &Request,
        buffer: &mut [u8],
    ) -> Option<()> {
        let (source, brought) = (packet.source, Bytes::Brought(packet.payload));
        let (status, payload) = match request.kind {
            Kind::Datagram => {
                self.execute(env, source, request, brought);
                return Some(());
            }
            // Reading twice does no harm, which saves remembering the bytes.
            Kind::Read => {
                let wanted = &mut buffer[..request.size as usize];
                match self.execute(env, source, request, Bytes::Wanted(wanted)) {
                    Status::Success => (Status::Success, &*wanted),
                    status => (status, &[][..]),
                }
            }
            Kind::Send | Kind::Write => {
                let sender = (source, packet.epoch);
                let outcome = history.outcome(env.now, sender, floor, packet.sequence)?;
                let status =
                    outcome.get_or_insert_with(|| self.execute(env, source, request, brought));
                (*status, &[][..])
            }
        };
        let response = Packet {
            source: packet.destination,
            destination: source,
            body: Body::Response(status),
            payload,
            ..*packet
        };
        self.transmit(env.link, &response);
        Some(())
    }

    /// Carries out a request, and returns what its sender is to be told.
    pub(crate) fn execute(
        &mut self,
        env: &mut Environment<'_>,
        source: Mac,
        request: &Request,
        bytes: Bytes<'_>,
    ) -> Status {
        let Err((status, cause)) = self.try_execute(env, source, request, bytes) else {
            return Status::Success;
        };
        let (action, outcome) = match request.kind {
            Kind::Datagram => (Action::Send, Outcome::Dropped),
            Kind::Send => (Action::Send, Outcome::Refused),
            Kind::Read => (Action::Read, Outcome::Refused),
            Kind::Write => (Action::Write, Outcome::Refused),
        };
        // A sender that tries again explains that itself.
        if (outcome, status) != (Outcome::Refused, Status::RemoteNotReady) {
            let (qpn, subject) = (
                request.dest_qp.into(),
                Subject::new(action, request.whole.length),
            );
            let peer = Some(Peer {
                mac: source,
                qpn: Some(request.source_qp.into()),
            });
            explain(
                env.queues,
                Mishap {
                    qpn,
                    subject,
                    peer,
                    outcome,
                    cause,
                },
            );
        }
        self.statistics.rx_drops += 1;
        status
    }

    fn try_execute(
        &mut self,
        env: &mut Environment<'_>,
        source: Mac,
        request: &Request,
        bytes: Bytes<'_>,
    ) -> Result<(), Rejection> {
        let pd = self.admit(request)?;
        let address_handle = self.address_handles.number(pd, source);
        let rdma = match request.kind {
            Kind::Read => Some((pd, Access::REMOTE_READ)),
            Kind::Write => Some((pd, Access::REMOTE_WRITE)),
            Kind::Datagram | Kind::Send => None,
        };
        if let Some((_, access)) = rdma {
            address_handle.ok_or((Status::RemoteUnknownPeer, Cause::UnknownPeer))?;
            // Each piece answers for the whole, so that a bad range changes nothing.
            let checked = self.regions.check(pd, request.whole, access);
            checked.map_err(remote_fault)?;
        }
        let mut receive = None;
        if request.takes_receive() {
            let next = env.queues.next_receive(request.dest_qp);
            receive = Some(next.ok_or((Status::RemoteNotReady, Cause::NoReceive))?);
        }

        let headroom = match request.kind {
            Kind::Datagram => GRH_SIZE as u32,
            _ => 0,
        };
        // What the receiver is told, and what the sender is.
        let result = match (receive, rdma, bytes) {
            (Some(Err(_)), ..) => Err((
                (Status::Unsupported, Status::Unsupported.cause()),
                (Status::RemoteAbort, Cause::MalformedReceive),
            )),
            (Some(Ok(work)), None, Bytes::Brought(message)) => {
                self.fill(env, pd, &work, headroom, message)
            }
            (_, Some(access), bytes) => self
                .transfer(env, access, request, bytes)
                .map_err(|error| ((Status::BadLocalKey, error.into()), remote_fault(error))),
            (_, None, _) => unreachable!("a send brings its bytes and takes a receive request"),
        };

        if let Some(receive) = receive {
            let received = Received {
                length: headroom + request.whole.length,
                source,
                source_qp: request.source_qp,
                address_handle,
                immediate: request.immediate,
            };
            let completion = Completion {
                id: receive.map_or_else(|id| id, |work| work.id),
                opcode: rdma.map_or(Opcode::Send, |_| Opcode::Write),
                status: result.map_or_else(|((status, _), _)| status, |()| Status::Success),
                side: Side::Receive(Some(received)),
            };
            self.statistics.recv_wrs += u64::from(result.is_ok());
            if let Err(((_, cause), _)) = result {
                let length = receive.ok().map(|work| total_length(&work.segments));
                let subject = Subject {
                    action: Action::Receive,
                    length,
                };
                explain(
                    env.queues,
                    completion.mishap(request.dest_qp, subject, None, cause),
                );
            }
            env.queues
                .complete(request.dest_qp, completion, &self.regions);
        }
        result.map_err(|(_, for_sender)| for_sender)
    }

    /// Returns the protection domain of the queue pair that `request` may reach.
    fn admit(&mut self, request: &Request) -> Result<u32, Rejection> {
        let service = match request.kind {
            Kind::Datagram => Service::Ud,
            _ => Service::Srd,
        };
        let qp = self.qps.get(&request.dest_qp);
        let cause = match qp {
            None => Cause::UnknownQp,
            Some(qp) if qp.service != service => Cause::OtherService,
            Some(qp) if !qp.attributes.state.receives() => Cause::State(qp.attributes.state),
            Some(qp) if qp.attributes.qkey != request.qkey => {
                self.statistics.qkey_viol += 1;
                Cause::Qkey(request.qkey, qp.attributes.qkey)
            }
            Some(qp) => return Ok(qp.pd),
        };
        Err((Status::RemoteBadQp, cause))
    }

    /// Puts a message into a receive request, after `headroom` bytes that stay as they are.
    fn fill(
        &mut self,
        env: &Environment<'_>,
        pd: u32,
        work: &ReceiveRequest,
        headroom: u32,
        message: &[u8],
    ) -> Result<(), (Rejection, Rejection)> {
        let (length, room) = (message.len() as u64, total_length(&work.segments));
        if u64::from(headroom) + length > room {
            return Err((
                (Status::BadLength, Cause::TooShort),
                (Status::RemoteBadLength, Cause::TooLong(room)),
            ));
        }
        let access = (pd, Access::LOCAL_WRITE);
        self.regions
            .scatter(env.memory, access, &work.segments, headroom, message)
            .map_err(|error| {
                (
                    (Status::BadLocalKey, error.into()),
                    (Status::RemoteAbort, Cause::ReceiveAccess(error)),
                )
            })?;
        self.statistics.recv_bytes += length;
        Ok(())
    }

    /// Moves a piece of a read or a write.
    fn transfer(
        &mut self,
        env: &Environment<'_>,
        access: (u32, Access),
        request: &Request,
        bytes: Bytes<'_>,
    ) -> Result<(), AccessError> {
        let (regions, memory) = (&self.regions, env.memory);
        let ours = part(request.whole, request.offset, request.size);
        let is_read = request.kind == Kind::Read;
        match bytes {
            Bytes::Brought(data) => regions.scatter(memory, access, &[ours], 0, data),
            Bytes::Wanted(buffer) => regions.gather(memory, access, &[ours], 0, buffer),
            Bytes::Local(rights, theirs) if is_read => {
                regions.copy(memory, (access, ours), (rights, theirs))
            }
            Bytes::Local(rights, theirs) => regions.copy(memory, (rights, theirs), (access, ours)),
        }?;
        *match is_read {
            true => &mut self.statistics.read_resp_bytes,
            false => &mut self.statistics.write_recv_bytes,
        } += u64::from(request.size);
        Ok(())
    }
}

fn remote_fault(error: AccessError) -> Rejection {
    (Status::RemoteBadAddress, error.into())
}
