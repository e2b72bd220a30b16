// SPDX-License-Identifier: GPL-2.0

//! A queue pair: its state, and the checks before a packet reaches either half.

use std::time::Instant;

use log::debug;
use rdma_emu_memory::{GuestMemory, Pieces, Source};

use crate::engine::Shared;
use crate::requester::Requester;
use crate::responder::Responder;
use crate::schedule::Side;
use crate::wire::{Body, Header, IcrcStyle, Psn, Route, Service};
use crate::{
    Attributes, Cause, Counter, Event, GSI_QPN, Mishap, ModifyError, Outcome, Path, PathError,
    Peer, Port, QueueFault, Queues, State, Subject, pkeys_match,
};

/// The size of a management datagram, which is all that the GSI QP takes.
const MAD_SIZE: usize = 256;

/// The most packets in a burst.
const MAX_BURST: u32 = 256;

/// What a queue pair can reach while it works.
pub(crate) struct Context<'a> {
    pub(crate) now: Instant,
    pub(crate) memory: &'a GuestMemory,
    pub(crate) queues: &'a mut dyn Queues,
    pub(crate) shared: &'a mut Shared,
}

impl Context<'_> {
    pub(crate) fn count(&mut self, counter: Counter) {
        self.shared.counters[counter] += 1;
    }
}

/// Logs what has gone wrong, and tells the device.
#[cold]
pub(crate) fn explain(queues: &mut dyn Queues, mishap: Mishap) {
    debug!("{mishap}");
    queues.explain(&mishap);
}

/// A packet was taken in, or else dropped.
pub(crate) type Verdict = Result<(), (Counter, Cause)>;

/// A packet to send. Its payload is in the pieces that the step was given.
pub(crate) struct Outgoing {
    pub(crate) route: Route,
    pub(crate) header: Header,
    /// More than 1 makes it a burst: middle packets of one message, which differ in nothing but
    /// their PSNs, are looped back and checked as one.
    pub(crate) packets: u32,
    pub(crate) loopback: bool,
    pub(crate) icrc: IcrcStyle,
}

/// Packets with no payload, and the numbers of the queue pairs that they are from.
pub(crate) type Answers = Vec<(u32, Outgoing)>;

/// A packet from the wire, or a looped-back one whose payload is still in the sender's memory.
pub(crate) struct Incoming<'a> {
    pub(crate) route: &'a Route,
    pub(crate) header: &'a Header,
    /// As in [`Outgoing`].
    pub(crate) packets: u32,
    pub(crate) payload: Source<'a>,
    /// The queue pair that sent it. On the wire only a datagram says so.
    pub(crate) local_sender: Option<u32>,
}

impl Incoming<'_> {
    /// Describes what has become of the packet at the QP `qpn`.
    pub(crate) fn mishap(&self, qpn: u32, outcome: Outcome, cause: Cause) -> Mishap {
        let sender = match self.header.body {
            Body::Datagram { source_qp, .. } => Some(source_qp),
            _ => self.local_sender,
        };
        let peer = match outcome {
            Outcome::Unsent => Peer {
                mac: self.route.dmac,
                qpn: Some(self.header.dest_qp),
            },
            _ => Peer {
                mac: self.route.smac,
                qpn: sender,
            },
        };
        let subject = Subject::of_packet(&self.header.body, self.payload.size());
        Mishap {
            qpn,
            subject,
            peer: Some(peer),
            outcome,
            cause,
        }
    }
}

/// What one half did with a step.
pub(crate) enum Step {
    /// Nothing, and it will stay so until something wakes it.
    Idle,
    Worked,
    Send(Outgoing),
}

/// Why a half cannot go on.
pub(crate) enum Failure {
    /// A send request completed in error.
    Send,
    /// The responder met an error. One that no completion tells of comes with an event.
    Responder(Option<Event>),
    Queue,
}

impl From<QueueFault> for Failure {
    fn from(_: QueueFault) -> Self {
        Self::Queue
    }
}

/// The part of a queue pair that both halves read.
#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(crate) qpn: u32,
    pub(crate) service: Service,
    pub(crate) pd: u32,
    pub(crate) has_srq: bool,
    pub(crate) attributes: Attributes,
}

impl Config {
    /// Addresses a packet with no payload and no flags.
    pub(crate) fn packet_to(
        &self,
        port: &Port,
        (path, dest_qp): (&Path, u32),
        psn: Psn,
        body: Body,
    ) -> Result<Outgoing, PathError> {
        Ok(Outgoing {
            route: port.route(path, (self.qpn, dest_qp))?,
            header: Header {
                service: self.service,
                dest_qp,
                psn,
                pkey: self.pkey(port),
                solicited: false,
                ack_request: false,
                srq: 0,
                body,
            },
            packets: 1,
            loopback: false,
            icrc: IcrcStyle::Standard,
        })
    }

    /// Addresses a packet to the other end of the connection.
    pub(crate) fn packet(
        &self,
        port: &Port,
        psn: Psn,
        body: Body,
    ) -> Result<Outgoing, ModifyError> {
        let path = self.attributes.path.as_ref().ok_or(ModifyError::NoPath)?;
        Ok(self.packet_to(port, (path, self.attributes.dest_qp), psn, body)?)
    }

    /// Returns how many packets to send at once, if the next `middle` are middle packets.
    pub(crate) fn burst(&self, shared: &Shared, middle: u32) -> u32 {
        let is_local = |path: &Path| shared.direct_loopback && shared.port.has_mac(path.dmac);
        match &self.attributes.path {
            Some(path) if is_local(path) => middle.clamp(1, MAX_BURST),
            _ => 1,
        }
    }

    /// Returns the other end of the connection.
    pub(crate) fn peer(&self) -> Option<Peer> {
        let (path, qpn) = (self.attributes.path?, Some(self.attributes.dest_qp));
        Some(Peer {
            mac: path.dmac,
            qpn,
        })
    }

    fn pkey(&self, port: &Port) -> u16 {
        let index = usize::from(self.attributes.pkey_index);
        port.pkeys.get(index).copied().unwrap_or(0)
    }

    /// Returns the reason to drop `packet`, if its headers do not fit this queue pair.
    fn admit(&self, port: &Port, packet: &Incoming<'_>) -> Verdict {
        let (attributes, header) = (&self.attributes, packet.header);
        // Each end of XRC is only one half of a queue pair.
        let lacks_half = self.service == Service::Xrc && self.has_srq == header.body.is_response();
        if header.service != self.service || lacks_half {
            return Err((Counter::RxDropQpState, Cause::OtherService));
        }
        if !attributes.state.receives() {
            return Err((Counter::RxDropQpState, Cause::State(attributes.state)));
        }
        if !pkeys_match(header.pkey, self.pkey(port)) {
            return Err((
                Counter::RxDropPkey,
                Cause::Pkey(header.pkey, self.pkey(port)),
            ));
        }
        // A datagram too long for a MAD would use up one of the GSI QP's receives for good.
        let limit = match self.qpn {
            GSI_QPN => MAD_SIZE,
            _ => port.mtu.bytes() as usize,
        };
        match header.body {
            Body::Datagram { qkey, .. } if qkey != attributes.qkey => {
                Err((Counter::RxDropQkey, Cause::Qkey(qkey, attributes.qkey)))
            }
            Body::Datagram { .. } if packet.payload.size() > limit => {
                Err((Counter::RxDropMalformed, Cause::Length(0, limit as u32)))
            }
            Body::Datagram { .. } => Ok(()),
            _ => self
                .check_sender(port, packet)
                .map_err(|cause| (Counter::RxDropAddress, cause)),
        }
    }

    /// Checks that `packet` is from the other end of the connection.
    fn check_sender(&self, port: &Port, packet: &Incoming<'_>) -> Result<(), Cause> {
        let (route, dest_qp) = (packet.route, self.attributes.dest_qp);
        let path = self
            .attributes
            .path
            .ok_or(Cause::Path(ModifyError::NoPath))?;
        // Addresses do not tell one process of this guest from another.
        if packet.local_sender.is_some_and(|qpn| qpn != dest_qp) {
            Err(Cause::OtherQp(dest_qp))
        } else if path.dgid != route.sgid {
            Err(Cause::OtherSource(route.sgid, path.dgid))
        } else if !port
            .gid(path.sgid_index)
            .is_ok_and(|gid| gid.is_end_of(route))
        {
            Err(Cause::OtherDestination(route.dgid))
        } else {
            Ok(())
        }
    }
}

pub(crate) struct Qp {
    config: Config,
    requester: Requester,
    responder: Responder,
    established: bool,
    draining: bool,
    requester_wakeup: bool,
}

impl Qp {
    pub(crate) fn new(qpn: u32, service: Service, pd: u32, has_srq: bool) -> Self {
        Self {
            config: Config {
                qpn,
                service,
                pd,
                has_srq,
                attributes: Attributes::default(),
            },
            requester: Requester::default(),
            responder: Responder::default(),
            established: false,
            draining: false,
            requester_wakeup: false,
        }
    }

    pub(crate) fn attributes(&self) -> Attributes {
        Attributes {
            send_psn: self.requester.next_psn(),
            receive_psn: self.responder.expected_psn(),
            ..self.config.attributes
        }
    }

    fn state(&self) -> State {
        self.config.attributes.state
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining && self.state() == State::SendDrain
    }

    /// Changes the attributes, and returns what [`Self::reset`] does if that is the change.
    pub(crate) fn modify(&mut self, new: Attributes, port: &Port) -> Result<Answers, ModifyError> {
        let old = self.config.attributes;
        old.check(&new, self.config.service, port)?;
        if new.state == State::Reset {
            return Ok(self.reset(port));
        }
        self.config.attributes = new;
        match (old.state, new.state) {
            (_, State::Error) => self.responder.abandon_reads(),
            (State::Init, State::ReadyToReceive) => {
                self.responder = Responder::new(new.receive_psn)
            }
            (State::ReadyToReceive, State::ReadyToSend) => {
                self.requester = Requester::new(new.send_psn)
            }
            (State::ReadyToSend, State::SendDrain) => self.draining = true,
            _ => {}
        }
        Ok(Answers::new())
    }

    /// Forgets everything, and returns the answers that were still owed. An owner may leave as
    /// soon as it has seen a message, and the sender must still learn of its success.
    pub(crate) fn reset(&mut self, port: &Port) -> Answers {
        let config = &self.config;
        let answers = self.responder.take_last_answers(config, port);
        let answers = answers.map(|answer| (config.qpn, answer)).collect();
        *self = Self::new(config.qpn, config.service, config.pd, config.has_srq);
        answers
    }

    pub(crate) fn hasten(&mut self) {
        self.requester.hasten();
    }

    pub(crate) fn take_requester_wakeup(&mut self) -> bool {
        std::mem::take(&mut self.requester_wakeup)
    }

    pub(crate) fn responder_has_work(&self) -> bool {
        self.responder.has_output() || self.state() == State::Error
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.requester
            .deadline()
            .filter(|_| self.state() != State::Error)
    }

    pub(crate) fn check_timer(&mut self, context: &mut Context<'_>) {
        if self
            .deadline()
            .is_some_and(|deadline| deadline <= context.now)
        {
            self.requester.expire(context, &self.config);
            self.requester_wakeup = true;
        }
    }

    pub(crate) fn step(
        &mut self,
        context: &mut Context<'_>,
        side: Side,
        payload: &mut Pieces<'_>,
    ) -> Step {
        let (config, state) = (&self.config, self.state());
        let result = match (side, state) {
            (Side::Requester, State::Error | State::SendError) => {
                self.requester.flush(context, config)
            }
            (Side::Requester, State::ReadyToSend | State::SendDrain) => {
                self.requester.step(context, config, payload)
            }
            (Side::Responder, _) if self.responder.has_output() => {
                self.responder.step(context, config, payload)
            }
            (Side::Responder, State::Error) => self.responder.flush(context, config),
            _ => Ok(Step::Idle),
        };
        if self.is_draining() && self.requester.is_empty() {
            self.draining = false;
            if config.attributes.notify_drained {
                context.queues.notify(config.qpn, Event::SendsDrained);
            }
        }
        result.unwrap_or_else(|failure| {
            // A queue that breaks during the flush would be met again and again.
            let stuck = state == State::Error && matches!(failure, Failure::Queue);
            self.fail(context, failure);
            if stuck { Step::Idle } else { Step::Worked }
        })
    }

    /// Takes in a packet, or returns the reason to drop it.
    pub(crate) fn receive(&mut self, context: &mut Context<'_>, packet: &Incoming<'_>) -> Verdict {
        self.config.admit(&context.shared.port, packet)?;
        let config = &self.config;
        let result = if packet.header.body.is_response() {
            self.requester_wakeup = true;
            self.requester.receive(context, config, packet).map(Ok)
        } else {
            let waiting = self.state() == State::ReadyToReceive && config.service != Service::Ud;
            if waiting && !std::mem::replace(&mut self.established, true) {
                context.queues.notify(config.qpn, Event::Established);
            }
            self.responder.receive(context, config, packet)
        };
        result.unwrap_or_else(|failure| {
            self.fail(context, failure);
            Ok(())
        })
    }

    fn fail(&mut self, context: &mut Context<'_>, failure: Failure) {
        if self.state() == State::Error {
            return;
        }
        let (state, event) = match failure {
            Failure::Send if !self.config.service.is_reliable() => (State::SendError, None),
            Failure::Send => (State::Error, None),
            Failure::Responder(event) => (State::Error, event),
            Failure::Queue => (State::Error, Some(Event::Fatal)),
        };
        debug!("qp {}: now in state {state:?}", self.config.qpn);
        self.config.attributes.state = state;
        self.requester_wakeup = true;
        if let Some(event) = event {
            context.queues.notify(self.config.qpn, event);
        }
    }
}
