// SPDX-License-Identifier: GPL-2.0

//! Places the data of sends and writes, the same way for every service.

use rdma_emu_memory::{Access, AccessError, Segment, Source};

use crate::qp::{Config, Context, Incoming, explain};
use crate::wire::{Body, Extra, GRH_SIZE, Position, Service};
use crate::work::total_length;
use crate::{
    Cause, MAX_MESSAGE_SIZE, Mishap, Outcome, QueueFault, ReceiveCompletion, ReceiveRequest,
    Received, Status,
};

/// Why a request was not carried out.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    NotReady,
    Invalid(Cause),
    Access(AccessError),
    /// The receive request has only so many bytes.
    TooLong(u64),
    MalformedReceive,
    ReceiveAccess(AccessError),
    Queue,
}

impl Refusal {
    pub(super) const fn invalid(reason: &'static str) -> Self {
        Self::Invalid(Cause::Invalid(reason))
    }

    pub(super) fn cause(self) -> Cause {
        match self {
            Self::NotReady => Cause::NoReceive,
            Self::Invalid(cause) => cause,
            Self::Access(error) => Cause::Access(error),
            Self::TooLong(room) => Cause::TooLong(room),
            Self::MalformedReceive => Cause::MalformedReceive,
            Self::ReceiveAccess(error) => Cause::ReceiveAccess(error),
            Self::Queue => Cause::BrokenQueue,
        }
    }
}

impl From<AccessError> for Refusal {
    fn from(error: AccessError) -> Self {
        Self::Access(error)
    }
}

impl From<QueueFault> for Refusal {
    fn from(_: QueueFault) -> Self {
        Self::Queue
    }
}

/// Checks that the queue pair and the key let the peer do `access` to all of `segment`.
///
/// Returns those bytes as their region has them, and the access to ask of that.
pub(super) fn check_remote(
    context: &Context<'_>,
    config: &Config,
    segment: Segment,
    access: Access,
) -> Result<(Segment, Access), Refusal> {
    check_qp(config, access)?;
    if segment.length > MAX_MESSAGE_SIZE {
        return Err(Refusal::Invalid(Cause::Length(0, MAX_MESSAGE_SIZE)));
    }
    let regions = &context.shared.regions;
    let (segment, access) = regions.through_window((config.pd, config.qpn), segment, access)?;
    regions.check(config.pd, segment, access)?;
    Ok((segment, access))
}

pub(super) fn check_qp(config: &Config, access: Access) -> Result<(), Refusal> {
    match config.attributes.access.contains(access) {
        true => Ok(()),
        false => Err(Refusal::Invalid(Cause::QpAccess(access))),
    }
}

/// A message of which the first packets have arrived.
#[derive(Clone, Copy)]
struct Partial {
    /// `None` for a send.
    target: Option<Segment>,
    offset: u32,
}

#[derive(Default)]
pub(super) struct Inbound {
    partial: Option<Partial>,
    /// Taken from the receive queue. If its message is abandoned, the next one gets it.
    request: Option<ReceiveRequest>,
    /// The shared queue that the latest XRC packet named.
    srq: u32,
}

impl Inbound {
    pub(super) fn is_mid_message(&self) -> bool {
        self.partial.is_some()
    }

    pub(super) fn abandon_message(&mut self) {
        self.partial = None;
    }

    /// Makes sure of a receive request, if there is one to be had.
    pub(super) fn request(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
    ) -> Result<Option<&ReceiveRequest>, QueueFault> {
        if self.request.is_none() {
            let (queues, regions) = (&mut context.queues, &context.shared.regions);
            self.request = match config.service {
                Service::Xrc => queues.next_xrc_receive(config.qpn, self.srq, regions)?,
                _ => queues.next_receive(config.qpn, regions)?,
            };
        }
        Ok(self.request.as_ref())
    }

    /// Completes the receive request in use. Returns whether there was one.
    pub(super) fn complete(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        result: Result<Received, (Status, Cause)>,
    ) -> Result<bool, QueueFault> {
        let Some(request) = self.request.take() else {
            return Ok(false);
        };
        let (qpn, id, mut vendor_error) = (config.qpn, request.id, 0);
        let result = result.map_err(|(status, cause)| {
            let outcome = Outcome::Failed {
                id,
                status: status.name(),
            };
            let (subject, peer) = ((&request).into(), config.peer());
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
            vendor_error = cause.code();
            status
        });
        context.queues.complete_receive(
            qpn,
            ReceiveCompletion {
                id,
                result,
                vendor_error,
            },
        )?;
        Ok(true)
    }

    /// Places a packet of a send or a write. After [`Refusal::NotReady`] it may be given again.
    pub(super) fn place(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        packet: &Incoming<'_>,
    ) -> Result<(), Refusal> {
        if std::mem::replace(&mut self.srq, packet.header.srq) != self.srq && self.is_mid_message()
        {
            return Err(Refusal::invalid(
                "the message changes its shared receive queue",
            ));
        }
        let mut source_qp = config.attributes.dest_qp;
        let (message, ends, extra) = match packet.header.body {
            Body::Datagram {
                source_qp: source,
                extra,
                ..
            } => {
                source_qp = source;
                self.fill_request(context, config, GRH_SIZE as u32, packet.payload)?;
                let grh = packet.route.grh(packet.header, packet.payload.size());
                self.fill_request(context, config, 0, Source::Host(&grh))?;
                (
                    Partial {
                        target: None,
                        offset: GRH_SIZE as u32,
                    },
                    true,
                    extra,
                )
            }
            Body::Send { position, extra } => {
                let message = self.continue_message(config, packet, position, None)?;
                self.fill_request(context, config, message.offset, packet.payload)?;
                (message, position.ends(), extra)
            }
            Body::Write {
                target,
                ends,
                extra,
            } => {
                let position = Position::new(target.is_some(), ends);
                let message = self.continue_message(config, packet, position, target)?;
                if extra != Extra::None {
                    self.request(context, config)?.ok_or(Refusal::NotReady)?;
                }
                write(context, config, message, packet.payload, ends)?;
                (message, ends, extra)
            }
            _ => return Err(Refusal::invalid("the packet carries no message")),
        };

        let length = message.offset + packet.payload.size() as u32;
        self.partial = (!ends).then_some(Partial {
            offset: length,
            ..message
        });
        if let Extra::Invalidate(key) = extra {
            context
                .shared
                .regions
                .invalidate(config.pd, key, Some(config.qpn))?;
        }
        let is_write = message.target.is_some();
        if ends && (!is_write || extra != Extra::None) {
            let received = Received {
                length,
                is_write,
                extra,
                solicited: packet.header.solicited,
                source_qp,
                pkey_index: config.attributes.pkey_index,
                route: *packet.route,
            };
            self.complete(context, config, Ok(received))?;
        }
        Ok(())
    }

    /// Checks a packet's size and place, and returns the message that it belongs to.
    fn continue_message(
        &self,
        config: &Config,
        packet: &Incoming<'_>,
        position: Position,
        target: Option<Segment>,
    ) -> Result<Partial, Refusal> {
        let full = (packet.packets * config.attributes.mtu.bytes()) as usize;
        let shortest = match position {
            Position::First | Position::Middle => full,
            Position::Last => 1,
            Position::Only => 0,
        };
        if !(shortest..=full).contains(&packet.payload.size()) {
            let size = packet.payload.size() / packet.packets as usize;
            return Err(Refusal::Invalid(Cause::PathMtu(
                size,
                config.attributes.mtu.bytes(),
            )));
        }
        let is_write = matches!(packet.header.body, Body::Write { .. });
        match (self.partial, position.starts()) {
            (None, true) => Ok(Partial { target, offset: 0 }),
            (Some(partial), false) if partial.target.is_some() == is_write => Ok(partial),
            _ => Err(Refusal::invalid(
                "the opcode does not follow from the last one",
            )),
        }
    }

    fn fill_request(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        offset: u32,
        data: Source<'_>,
    ) -> Result<(), Refusal> {
        let request = self.request(context, config)?.ok_or(Refusal::NotReady)?;
        let segments = request.segments.as_ref().ok_or(Refusal::MalformedReceive)?;
        let room = total_length(segments).min(MAX_MESSAGE_SIZE.into());
        if u64::from(offset) + data.size() as u64 > room {
            return Err(Refusal::TooLong(room));
        }
        let (regions, local) = (&context.shared.regions, (request.pd, Access::LOCAL_WRITE));
        regions
            .scatter_from(context.memory, local, segments, offset, data)
            .map_err(Refusal::ReceiveAccess)
    }
}

fn write(
    context: &Context<'_>,
    config: &Config,
    message: Partial,
    data: Source<'_>,
    ends: bool,
) -> Result<(), Refusal> {
    let target = message.target.unwrap_or_default();
    let (target, access) = check_remote(context, config, target, Access::REMOTE_WRITE)?;
    let end = message.offset + data.size() as u32;
    if end > target.length || ends != (end == target.length) {
        return Err(Refusal::invalid("the write is not as long as it announced"));
    }
    let (regions, remote) = (&context.shared.regions, (config.pd, access));
    Ok(regions.scatter_from(context.memory, remote, &[target], message.offset, data)?)
}
