// SPDX-License-Identifier: GPL-2.0

//! One send request on its way, and the packets that it becomes.

use rdma_emu_memory::{Access, AccessError, Pieces, Segment, Source};

use crate::qp::{Config, Context, Incoming, Outgoing, explain};
use crate::wire::{Body, Extra, IcrcStyle, Position, Psn, Service};
use crate::work::total_length;
use crate::{
    Cause, MAX_MESSAGE_SIZE, Mishap, Operation, Outcome, Peer, QueueFault, SendCompletion,
    SendRequest, Status,
};

const ATOMIC_SIZE: u32 = 8;
const CONTROLLED_QKEY: u32 = 1 << 31;

pub(super) struct Work {
    pub(super) request: SendRequest,
    pub(super) length: u32,
    /// The place of its first packet among all of the queue pair's.
    pub(super) first: u64,
    /// How many PSNs it takes. Local operations and refused requests take none.
    pub(super) packets: u32,
    /// A local operation has yet to be carried out.
    pub(super) pending: bool,
    /// The request completes with this status once all before it have completed.
    pub(super) failure: Option<Rejection>,
    /// That of its latest packet.
    icrc: IcrcStyle,
}

/// How a request fails, and why.
pub(super) type Rejection = (Status, Cause);

/// Checks a request before any of it is sent, and returns its length.
fn check(context: &Context<'_>, config: &Config, request: &SendRequest) -> Result<u32, Rejection> {
    use {Extra::Invalidate, Operation as Op, Service::*};

    let any_length = 0..=MAX_MESSAGE_SIZE;
    // XRC has the operations of RC.
    let service = if config.service == Xrc {
        Rc
    } else {
        config.service
    };
    let (lengths, access) = match (service, &request.operation) {
        (_, &Op::Refused(status, cause)) => return Err((status, cause)),
        (Rc | Uc, Op::Register { .. } | Op::Invalidate(_) | Op::Bind(_)) => return Ok(0),
        (Rc, Op::Send(_)) => (any_length, Access::empty()),
        (Rc | Uc, Op::Send(extra) | Op::Write { extra, .. }) if !matches!(extra, Invalidate(_)) => {
            (any_length, Access::empty())
        }
        (Ud, Op::SendTo(_, extra)) if !matches!(extra, Invalidate(_)) => {
            let mtu = context.shared.port.active_mtu();
            (0..=mtu.bytes(), Access::empty())
        }
        (Rc, Op::Read { .. } | Op::Atomic { .. } | Op::AtomicWrite { .. })
            if config.attributes.max_reads == 0 =>
        {
            return Err((Status::LocalOperation, Cause::NoReads));
        }
        (Rc, Op::AtomicWrite { .. } | Op::Flush(_)) => return Ok(0),
        (Rc, Op::Read { .. }) => (any_length, Access::LOCAL_WRITE),
        (Rc, Op::Atomic { .. }) => (ATOMIC_SIZE..=ATOMIC_SIZE, Access::LOCAL_WRITE),
        _ => return Err((Status::LocalOperation, Cause::WrongService)),
    };
    let inline = request.inline.map(|inline| inline.length.into());
    let length = inline.unwrap_or_else(|| total_length(&request.segments));
    let length = u32::try_from(length).ok().filter(|it| lengths.contains(it));
    let length = length.ok_or((
        Status::LocalLength,
        Cause::Length(*lengths.start(), *lengths.end()),
    ))?;
    for &segment in &request.segments {
        let checked = context.shared.regions.check(config.pd, segment, access);
        checked.map_err(|error| (Status::LocalProtection, error.into()))?;
    }
    Ok(length)
}

impl Work {
    pub(super) fn new(
        context: &Context<'_>,
        config: &Config,
        request: SendRequest,
        first: u64,
    ) -> Self {
        let checked = check(context, config, &request);
        let is_local = matches!(
            request.operation,
            Operation::Register { .. } | Operation::Invalidate(_) | Operation::Bind(_)
        );
        let packets = match checked {
            Ok(_) if config.service == Service::Ud => 1,
            Ok(length) if !is_local => config.attributes.mtu.packets(length),
            _ => 0,
        };
        Self {
            request,
            length: checked.unwrap_or(0),
            first,
            packets,
            pending: is_local,
            failure: checked.err(),
            icrc: IcrcStyle::Standard,
        }
    }

    /// Returns a request that was never started, and takes no PSN.
    pub(super) fn unstarted(request: SendRequest) -> Self {
        Self {
            request,
            length: 0,
            first: 0,
            packets: 0,
            pending: false,
            failure: None,
            icrc: IcrcStyle::Standard,
        }
    }

    pub(super) fn mishap(&self, config: &Config, outcome: Outcome, cause: Cause) -> Mishap {
        let peer = match self.request.operation {
            Operation::SendTo(to, _) => Some(Peer {
                mac: to.path.dmac,
                qpn: Some(to.dest_qp),
            }),
            _ => config.peer(),
        };
        Mishap {
            qpn: config.qpn,
            subject: (&self.request).into(),
            peer,
            outcome,
            cause,
        }
    }

    /// Hands the request back to the device.
    pub(super) fn complete(
        self,
        context: &mut Context<'_>,
        config: &Config,
        failure: Option<Rejection>,
    ) -> Result<(), QueueFault> {
        let (status, vendor_error) = failure.map_or((Status::Success, 0), |(status, cause)| {
            let outcome = Outcome::Failed {
                id: self.request.id,
                status: status.name(),
            };
            explain(context.queues, self.mishap(config, outcome, cause));
            (status, cause.code())
        });
        let Self {
            request, length, ..
        } = self;
        let completion = SendCompletion {
            request,
            status,
            vendor_error,
            length,
        };
        context
            .queues
            .complete_send(config.qpn, completion, &context.shared.regions)
    }

    pub(super) fn end(&self) -> u64 {
        self.first + u64::from(self.packets)
    }

    /// Tells whether only a response of its own, and no acknowledgement, can complete the request.
    pub(super) fn fetches(&self) -> bool {
        matches!(
            self.request.operation,
            Operation::Read { .. }
                | Operation::Atomic { .. }
                | Operation::AtomicWrite { .. }
                | Operation::Flush(_)
        )
    }

    /// Nothing tells whether the peer is Soft-RoCE, so a flush tries each style in turn.
    pub(super) fn icrc_for_retry(&mut self) -> IcrcStyle {
        self.icrc = match (&self.request.operation, self.icrc) {
            (Operation::Flush(_), IcrcStyle::Standard) => IcrcStyle::SoftRoceFlush,
            _ => IcrcStyle::Standard,
        };
        self.icrc
    }

    /// Counts the middle packets from `sequence` on, if that is one.
    fn middle(&self, sequence: u64) -> u32 {
        match sequence == self.first {
            true => 0,
            false => (self.end() - sequence - 1) as u32,
        }
    }

    /// Returns the offset and length of the data in `packets` packets from `sequence` on.
    fn part(&self, config: &Config, sequence: u64, packets: u32) -> (u32, u32) {
        let mtu = config.attributes.mtu.bytes();
        let offset = (sequence - self.first) as u32 * mtu;
        match sequence + 1 == self.end() {
            true => (offset, self.length - offset),
            false => (offset, packets * mtu),
        }
    }

    /// Carries out a local operation.
    pub(super) fn execute(&mut self, context: &mut Context<'_>, config: &Config) {
        let regions = &mut context.shared.regions;
        let result = match &mut self.request.operation {
            Operation::Invalidate(key) => regions
                .invalidate(config.pd, *key, None)
                .map_err(|error| (Status::LocalProtection, error.into())),
            Operation::Bind(window) => regions
                .bind(config.pd, config.qpn, window)
                .map_err(|error| (Status::MemoryManagement, error.into())),
            Operation::Register { key, mapping } => mapping.take().map_or(Ok(()), |mapping| {
                let registered = regions.register(config.pd, *key, mapping);
                registered.map_err(|error| (Status::MemoryManagement, error.into()))
            }),
            _ => Ok(()),
        };
        self.pending = false;
        self.failure = result.err();
    }

    /// Builds the packet at `sequence`, or a burst of at most `room`. For a read, the packet asks
    /// for all the rest.
    pub(super) fn packet(
        &self,
        context: &Context<'_>,
        config: &Config,
        (sequence, psn): (u64, Psn),
        room: u32,
        payload: &mut Pieces<'_>,
    ) -> Result<Outgoing, Rejection> {
        let packets = match self.fetches() {
            true => 1,
            false => config.burst(context.shared, self.middle(sequence).min(room)),
        };
        let (offset, length) = self.part(config, sequence, packets);
        let (starts, ends) = (sequence == self.first, sequence + 1 == self.end());
        let at_end = |extra| if ends { extra } else { Extra::None };
        let rest = |address: u64, key| Segment {
            address: address.wrapping_add(offset.into()),
            length: self.length - offset,
            key,
        };

        let body = match self.request.operation {
            Operation::Send(extra) => Body::Send {
                position: Position::new(starts, ends),
                extra: at_end(extra),
            },
            Operation::SendTo(to, extra) => Body::Datagram {
                qkey: match to.qkey & CONTROLLED_QKEY {
                    0 => to.qkey,
                    _ => config.attributes.qkey,
                },
                source_qp: config.qpn,
                extra,
            },
            Operation::Write {
                address,
                key,
                extra,
            } => Body::Write {
                target: starts.then(|| rest(address, key)),
                ends,
                extra: at_end(extra),
            },
            Operation::Read { address, key } => Body::Read(rest(address, key)),
            Operation::Atomic {
                address,
                key,
                operation,
            } => Body::Atomic {
                address,
                key,
                operation,
            },
            Operation::AtomicWrite { address, key, data } => Body::AtomicWrite {
                target: Segment {
                    address,
                    length: ATOMIC_SIZE,
                    key,
                },
                data,
            },
            Operation::Flush(flush) => Body::Flush(flush),
            Operation::Register { .. }
            | Operation::Invalidate(_)
            | Operation::Bind(_)
            | Operation::Refused(..) => {
                return Err((Status::LocalOperation, Cause::WrongService));
            }
        };

        let port = &context.shared.port;
        let addressed = match &self.request.operation {
            Operation::SendTo(to, _) => config
                .packet_to(port, (&to.path, to.dest_qp & 0xff_ffff), psn, body)
                .map(|outgoing| Outgoing {
                    loopback: to.loopback,
                    ..outgoing
                })
                .map_err(Into::into),
            _ => config.packet(port, psn, body),
        };
        let mut outgoing =
            addressed.map_err(|error| (Status::LocalOperation, Cause::Path(error)))?;

        if config.service == Service::Xrc {
            outgoing.header.srq = self.request.remote_srq & 0xff_ffff;
        }
        if !self.fetches() {
            self.locate(context, config, (offset, length as usize), payload)
                .map_err(|error| (Status::LocalProtection, error.into()))?;
            let plain_write = matches!(
                body,
                Body::Write {
                    extra: Extra::None,
                    ..
                }
            );
            outgoing.header.solicited = self.request.solicited && ends && !plain_write;
            outgoing.packets = packets;
        }
        Ok(outgoing)
    }

    /// Adds `len` bytes of the message, from `offset` on, to `payload`.
    fn locate(
        &self,
        context: &Context<'_>,
        config: &Config,
        (offset, len): (u32, usize),
        payload: &mut Pieces<'_>,
    ) -> Result<(), AccessError> {
        let (regions, local) = (&context.shared.regions, (config.pd, Access::empty()));
        match self.request.inline {
            Some(inline) => Ok(payload.push(inline.bus_address + u64::from(offset), len)?),
            None => regions.locate(local, &self.request.segments, (offset, len), payload),
        }
    }

    /// Stores the data of the response at `sequence`.
    pub(super) fn store(
        &self,
        context: &Context<'_>,
        config: &Config,
        sequence: u64,
        &Incoming {
            header,
            packets,
            payload,
            ..
        }: &Incoming<'_>,
    ) -> Result<(), Rejection> {
        let (offset, length) = self.part(config, sequence, packets);
        let fits =
            payload.size() == length as usize && (packets == 1 || packets <= self.middle(sequence));
        let word;
        // Responders differ in whether a resumed read starts with FIRST or MIDDLE, so only the
        // length is checked.
        let data = match (&self.request.operation, &header.body) {
            (Operation::Read { .. }, Body::ReadResponse { .. }) if fits => payload,
            (Operation::AtomicWrite { .. } | Operation::Flush(_), Body::ReadResponse { .. })
                if fits =>
            {
                return Ok(());
            }
            (Operation::Atomic { .. }, Body::AtomicAck { original, .. }) => {
                word = original.to_le_bytes();
                Source::Host(&word)
            }
            _ => return Err((Status::BadResponse, Cause::BadResponse)),
        };
        let (regions, local) = (&context.shared.regions, (config.pd, Access::LOCAL_WRITE));
        regions
            .scatter_from(context.memory, local, &self.request.segments, offset, data)
            .map_err(|error| (Status::LocalProtection, error.into()))
    }
}
