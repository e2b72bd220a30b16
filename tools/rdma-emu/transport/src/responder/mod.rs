// SPDX-License-Identifier: GPL-2.0

//! The receiving half of a queue pair: sequence checks, acknowledgements, reads and atomics.

mod inbound;
mod single;

use std::borrow::Cow;
use std::collections::VecDeque;

use rdma_emu_memory::{Access, Pieces, Segment};

use crate::qp::{Config, Context, Failure, Incoming, Outgoing, Step, Verdict, explain};
use crate::wire::{Body, Position, Psn, Service, Syndrome};
use crate::{Action, Cause, Counter, Event, MAX_READS, Mishap, Outcome, Port, Status, Subject};
use inbound::{Inbound, Refusal, check_remote};
use single::Answer;

/// The most answers that wait to be sent, those to duplicates included.
const MAX_RESPONSES: usize = 2 * MAX_READS as usize;

#[derive(Clone, Copy)]
enum Data {
    /// What is left to read. The key is checked again for each packet.
    Read {
        rest: Segment,
        started: bool,
        pd: u32,
    },
    Single(Answer),
}

/// Returns `config` as it applies to `packet`. An XRC target borrows the domain of each request's
/// shared queue.
fn config_for<'a>(
    context: &mut Context<'_>,
    config: &'a Config,
    packet: &Incoming<'_>,
) -> Result<Cow<'a, Config>, Refusal> {
    if config.service != Service::Xrc {
        return Ok(Cow::Borrowed(config));
    }
    let pd = context.queues.xrc_pd(config.qpn, packet.header.srq);
    let pd = pd.ok_or(Refusal::Invalid(Cause::UnknownSrq(packet.header.srq)))?;
    Ok(Cow::Owned(Config { pd, ..*config }))
}

/// Explains what has come of answering the peer, when no packet is at hand.
fn explain_own(
    context: &mut Context<'_>,
    config: &Config,
    action: Action,
    outcome: Outcome,
    cause: Cause,
) {
    let (qpn, subject, peer) = (
        config.qpn,
        Subject {
            action,
            length: None,
        },
        config.peer(),
    );
    explain(
        context.queues,
        Mishap {
            qpn,
            subject,
            peer,
            outcome,
            cause,
        },
    );
}

/// The answer to a read, an atomic or a flush, or the rest of it.
#[derive(Clone, Copy)]
struct Response {
    psn: Psn,
    /// The PSN after its last.
    end: Psn,
    msn: u32,
    data: Data,
    /// It answers a duplicate, which may be a stray that nobody waits for.
    repeated: bool,
}

#[derive(Default)]
pub(crate) struct Responder {
    expected: Psn,
    /// The number of messages completed.
    msn: u32,
    inbound: Inbound,
    /// In PSN order.
    responses: VecDeque<Response>,
    /// The latest atomics and flushes. A duplicate gets the same answer, and is not run again.
    atomics: VecDeque<Response>,
    /// Follows the responses. A later one replaces it, which coalesces acknowledgements.
    reply: Option<(Psn, Syndrome)>,
    /// The last packet of a send or write. An ACK never names a read's PSN, because Soft-RoCE
    /// would take that for the read's completion.
    last_placed: Option<Psn>,
    /// The peer has been told to go back, and need not hear it for each packet on its way.
    nak_sent: bool,
    last_receive_reported: bool,
}

impl Responder {
    pub(crate) fn new(expected: Psn) -> Self {
        Self {
            expected,
            ..Self::default()
        }
    }

    pub(crate) fn expected_psn(&self) -> Psn {
        self.expected
    }

    pub(crate) fn has_output(&self) -> bool {
        self.reply.is_some() || !self.responses.is_empty()
    }

    /// Stops reading memory for the peer. What came before the first such read is still answered.
    pub(crate) fn abandon_reads(&mut self) {
        let is_read = |response: &Response| matches!(response.data, Data::Read { .. });
        if let Some(first) = self.responses.iter().position(is_read) {
            self.responses.truncate(first);
            // The read's response was to acknowledge the sends before it.
            self.reply = self.reply.or(self.acknowledgement());
        }
    }

    /// Returns all that is left to say without reading memory.
    pub(crate) fn take_last_answers(
        &mut self,
        config: &Config,
        port: &Port,
    ) -> impl Iterator<Item = Outgoing> {
        self.abandon_reads();
        let atomics = self.responses.drain(..).filter_map(|response| {
            let Response { psn, msn, data, .. } = response;
            match data {
                Data::Single(answer) => Some((psn, answer.body(msn))),
                Data::Read { .. } => None,
            }
        });
        let (reply, msn) = (self.reply.take(), self.msn);
        atomics
            .chain(reply.map(|(psn, syndrome)| (psn, Body::Ack { syndrome, msn })))
            .filter_map(|(psn, body)| config.packet(port, psn, body).ok())
    }

    /// Takes in a request.
    pub(crate) fn receive(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        packet: &Incoming<'_>,
    ) -> Result<Verdict, Failure> {
        if !config.service.is_reliable() {
            return self.receive_unreliable(context, config, packet);
        }
        let out_of_order = || Cause::Sequence(packet.header.psn.get(), self.expected.get());
        match packet.header.psn - self.expected {
            0 => {}
            Psn::HALF.. => {
                context.count(Counter::DuplicateRequests);
                // Nothing has come yet, so this repeats nothing.
                if self.last_placed.is_none() && self.msn == 0 {
                    let mishap = packet.mishap(config.qpn, Outcome::Dropped, out_of_order());
                    explain(context.queues, mishap);
                }
                self.repeat(context, config, packet);
                return Ok(Ok(()));
            }
            _ => {
                let cause = out_of_order();
                if !self.nak_sent {
                    self.nak(Syndrome::SequenceError);
                }
                return Ok(Err((Counter::RxDropSequence, cause)));
            }
        }

        if std::mem::take(&mut self.nak_sent) {
            self.reply = self.reply.and(self.acknowledgement());
        }
        let Err(refusal) = self.execute(context, config, packet) else {
            return Ok(Ok(()));
        };
        let (syndrome, event) = match refusal {
            Refusal::NotReady => {
                self.nak(Syndrome::ReceiverNotReady(config.attributes.min_rnr_timer));
                return Ok(Ok(()));
            }
            Refusal::Invalid(_) => (Syndrome::InvalidRequest, Some(Event::InvalidRequest)),
            Refusal::Access(_) => (Syndrome::AccessError, Some(Event::AccessViolation)),
            Refusal::TooLong(_) => (Syndrome::InvalidRequest, None),
            Refusal::MalformedReceive | Refusal::ReceiveAccess(_) => {
                (Syndrome::OperationalError, None)
            }
            Refusal::Queue => (Syndrome::OperationalError, Some(Event::Fatal)),
        };
        explain(
            context.queues,
            packet.mishap(config.qpn, Outcome::Refused, refusal.cause()),
        );
        self.nak(syndrome);
        self.fail_receive(context, config, &refusal)?;
        Err(Failure::Responder(event))
    }

    fn receive_unreliable(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        packet: &Incoming<'_>,
    ) -> Result<Verdict, Failure> {
        let starts = match packet.header.body {
            Body::Send { position, .. } => position.starts(),
            Body::Write { target, .. } => target.is_some(),
            _ => true,
        };
        if starts || packet.header.psn != self.expected {
            self.inbound.abandon_message();
        }
        let expected = std::mem::replace(&mut self.expected, packet.header.psn + packet.packets);
        if !starts && !self.inbound.is_mid_message() {
            let cause = match packet.header.psn.get() {
                psn if psn == expected.get() => Cause::Invalid("its message is dropped already"),
                psn => Cause::Sequence(psn, expected.get()),
            };
            return Ok(Err((Counter::RxDropSequence, cause)));
        }

        let Err(refusal) = self.inbound.place(context, config, packet) else {
            return Ok(Ok(()));
        };
        self.inbound.abandon_message();
        self.fail_receive(context, config, &refusal)?;
        // Only the owner's own mistakes stop the queue pair. A sender's cost one message.
        match refusal {
            Refusal::NotReady => Ok(Err((Counter::RxDropNoReceive, refusal.cause()))),
            Refusal::Invalid(cause) => Ok(Err((Counter::RxDropMalformed, cause))),
            Refusal::Access(_) => Ok(Err((Counter::RxDropAccess, refusal.cause()))),
            Refusal::TooLong(_) => {
                explain(
                    context.queues,
                    packet.mishap(config.qpn, Outcome::Dropped, refusal.cause()),
                );
                Ok(Ok(()))
            }
            Refusal::MalformedReceive | Refusal::ReceiveAccess(_) => Err(Failure::Responder(None)),
            Refusal::Queue => Err(Failure::Queue),
        }
    }

    /// Completes the receive request in error, if the refusal is about it.
    fn fail_receive(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        refusal: &Refusal,
    ) -> Result<(), Failure> {
        let rejection = match *refusal {
            Refusal::TooLong(_) => (Status::LocalLength, Cause::TooShort),
            Refusal::MalformedReceive => (
                Status::LocalOperation,
                Cause::Invalid("it has too many SGEs"),
            ),
            Refusal::ReceiveAccess(error) => (Status::LocalProtection, error.into()),
            _ => return Ok(()),
        };
        self.inbound.complete(context, config, Err(rejection))?;
        Ok(())
    }

    fn acknowledgement(&self) -> Option<(Psn, Syndrome)> {
        self.last_placed.map(|psn| (psn, Syndrome::Ack))
    }

    fn nak(&mut self, syndrome: Syndrome) {
        self.reply = Some((self.expected, syndrome));
        self.nak_sent = true;
    }

    /// Carries out the reliable request that was expected.
    fn execute(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        packet: &Incoming<'_>,
    ) -> Result<(), Refusal> {
        let (psn, next_msn) = (self.expected, self.msn.wrapping_add(1));
        let config = &*config_for(context, config, packet)?;
        let (data, packets) = match packet.header.body {
            Body::Read(source) => {
                self.check_room(config)?;
                check_remote(context, config, source, Access::REMOTE_READ)?;
                let data = Data::Read {
                    rest: source,
                    started: false,
                    pd: config.pd,
                };
                (data, config.attributes.mtu.packets(source.length))
            }
            Body::Atomic {
                address,
                key,
                operation,
            } => {
                self.check_room(config)?;
                let original = single::atomic(context, config, (address, key), operation)?;
                (Data::Single(Answer::Atomic(original)), 1)
            }
            Body::AtomicWrite { target, data } => {
                self.check_room(config)?;
                single::write(context, config, target, data)?;
                (Data::Single(Answer::AtomicWrite), 1)
            }
            Body::Flush(flush) => {
                // Soft-RoCE does not count these against the limit of reads.
                if self.inbound.is_mid_message() || self.responses.len() >= MAX_RESPONSES {
                    return Err(Refusal::invalid(
                        "a flush interrupts a message, or is one too many",
                    ));
                }
                single::flush(context, config, flush)?;
                (Data::Single(Answer::Flush), 1)
            }
            _ => {
                self.inbound.place(context, config, packet)?;
                let ends = !self.inbound.is_mid_message();
                self.last_placed = Some(psn + (packet.packets - 1));
                self.expected = psn + packet.packets;
                if ends {
                    self.msn = next_msn;
                }
                if ends || packet.header.ack_request {
                    self.reply = self.acknowledgement();
                }
                return Ok(());
            }
        };

        (self.msn, self.expected) = (next_msn, psn + packets);
        let response = Response {
            psn,
            end: self.expected,
            msn: self.msn,
            data,
            repeated: false,
        };
        self.responses.push_back(response);
        // The response acknowledges all before it.
        self.reply = None;
        if let Data::Single(_) = data {
            self.atomics.truncate(usize::from(MAX_READS) - 1);
            self.atomics.push_front(response);
        }
        Ok(())
    }

    /// Checks that a read or an atomic may start now.
    fn check_room(&self, config: &Config) -> Result<(), Refusal> {
        if self.inbound.is_mid_message() {
            return Err(Refusal::invalid("a read or atomic interrupts a message"));
        }
        // NICs and Soft-RoCE round the limits of both ends up to a power of two.
        let limit = match config.attributes.max_peer_reads {
            0 => 0,
            limit => limit.next_power_of_two(),
        };
        let counts =
            |it: &&Response| !it.repeated && !matches!(it.data, Data::Single(Answer::Flush));
        if self.responses.iter().filter(counts).count() >= limit.into() {
            return Err(Refusal::Invalid(Cause::TooManyReads(
                config.attributes.max_peer_reads,
            )));
        }
        Ok(())
    }

    /// Answers a duplicate. A bad one is ignored, for it may be old and harmless.
    fn repeat(&mut self, context: &mut Context<'_>, config: &Config, packet: &Incoming<'_>) {
        let psn = packet.header.psn;
        let age = |psn| self.expected - psn;
        let response = match packet.header.body {
            Body::Read(source) => {
                let Ok(config) = &config_for(context, config, packet) else {
                    return;
                };
                let packets = config.attributes.mtu.packets(source.length);
                let allowed = check_remote(context, config, source, Access::REMOTE_READ).is_ok();
                let data = Data::Read {
                    rest: source,
                    started: false,
                    pd: config.pd,
                };
                (allowed && packets <= age(psn)).then_some(Response {
                    psn,
                    end: psn + packets,
                    msn: self.msn,
                    data,
                    repeated: true,
                })
            }
            Body::Atomic { .. } | Body::AtomicWrite { .. } | Body::Flush(_) => {
                let saved = self.atomics.iter().find(|response| response.psn == psn);
                saved.map(|&response| Response {
                    repeated: true,
                    ..response
                })
            }
            _ => {
                self.reply = self.reply.or(self.acknowledgement());
                None
            }
        };
        let Some(response) = response else { return };

        let index = self
            .responses
            .partition_point(|queued| age(queued.end) > age(response.end));
        let has_room = self.responses.len() < MAX_RESPONSES;
        match self.responses.get_mut(index) {
            Some(queued) if queued.end == response.end => {
                *queued = Response {
                    repeated: queued.repeated,
                    ..response
                }
            }
            _ if has_room => self.responses.insert(index, response),
            _ => {}
        }
    }

    /// Sends the next packet of a response, or else the reply.
    pub(crate) fn step(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        payload: &mut Pieces<'_>,
    ) -> Result<Step, Failure> {
        let (psn, body, packets) = if let Some(mut response) = self.responses.pop_front() {
            let psn = response.psn;
            match response.next_packet(context, config, payload) {
                Ok(body) => {
                    if response.psn != response.end {
                        self.responses.push_front(response);
                    }
                    (psn, body, response.psn - psn)
                }
                Err(_) if response.repeated => return Ok(Step::Worked),
                Err(refusal) => {
                    explain_own(
                        context,
                        config,
                        Action::Read,
                        Outcome::Refused,
                        refusal.cause(),
                    );
                    self.responses.clear();
                    self.reply = Some((psn, Syndrome::AccessError));
                    return Err(Failure::Responder(Some(Event::AccessViolation)));
                }
            }
        } else if let Some((psn, syndrome)) = self.reply.take() {
            match syndrome {
                Syndrome::ReceiverNotReady(_) => context.count(Counter::RnrNaksSent),
                Syndrome::SequenceError => context.count(Counter::SequenceNaksSent),
                _ => {}
            }
            let msn = self.msn;
            (psn, Body::Ack { syndrome, msn }, 1)
        } else {
            return Ok(Step::Idle);
        };

        Ok(match config.packet(&context.shared.port, psn, body) {
            Ok(outgoing) => Step::Send(Outgoing {
                packets,
                ..outgoing
            }),
            Err(error) => {
                explain_own(
                    context,
                    config,
                    Action::Response,
                    Outcome::Unsent,
                    Cause::Path(error),
                );
                Step::Worked
            }
        })
    }

    /// Flushes one receive request. Those in a shared queue are left to its other users.
    pub(crate) fn flush(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
    ) -> Result<Step, Failure> {
        if !config.has_srq {
            context.queues.prepare_flush(config.qpn);
            self.inbound.request(context, config)?;
        }
        let flushed =
            self.inbound
                .complete(context, config, Err((Status::Flushed, Cause::Flushed)));
        let has_one_srq = config.has_srq && config.service != Service::Xrc;
        if has_one_srq && !std::mem::replace(&mut self.last_receive_reported, true) {
            context.queues.notify(config.qpn, Event::LastReceive);
        }
        Ok(if flushed? { Step::Worked } else { Step::Idle })
    }
}

impl Response {
    /// Returns the body of the next packet or burst.
    fn next_packet(
        &mut self,
        context: &Context<'_>,
        config: &Config,
        payload: &mut Pieces<'_>,
    ) -> Result<Body, Refusal> {
        let packets = match self.data {
            Data::Read { started: true, .. } if !self.repeated => {
                config.burst(context.shared, self.end - self.psn - 1)
            }
            _ => 1,
        };
        self.psn = self.psn + packets;
        let msn = self.msn;
        let (rest, started, pd) = match &mut self.data {
            Data::Single(answer) => return Ok(answer.body(msn)),
            Data::Read { rest, started, pd } => (rest, started, pd),
        };
        let length = rest.length.min(packets * config.attributes.mtu.bytes());
        let regions = &context.shared.regions;
        let (source, access) =
            regions.through_window((*pd, config.qpn), *rest, Access::REMOTE_READ)?;
        regions.locate((*pd, access), &[source], (0, length as usize), payload)?;
        rest.address += u64::from(length);
        rest.length -= length;
        let position = Position::new(!std::mem::replace(started, true), self.psn == self.end);
        Ok(Body::ReadResponse { position, msn })
    }
}
