// SPDX-License-Identifier: GPL-2.0

//! Send requests in progress, and the pieces that they travel in.

use std::time::Duration;

use rdma_emu_memory::{Access, GuestMemory, Regions};
use rdma_emu_transport::Cause;
use rdma_emu_transport::wire::Mac;

use crate::engine::Shared;
use crate::qp::{ENDLESS_RETRIES, Qp};
use crate::wire::{Kind, Request};
use crate::work::{Rejection, part};
use crate::{Data, MAX_RDMA_SIZE, Opcode, SendRequest, Service, Status};

/// A Q_Key with this bit stands for the sender's own.
const CONTROLLED_QKEY: u32 = 1 << 31;

/// The wait for a receiver that is not ready, which doubles up to 32 ms.
const FIRST_RNR_DELAY: Duration = Duration::from_millis(1);
const RNR_DOUBLINGS: u8 = 5;

/// The QP's number, and a serial number that is never used again.
pub(crate) type OperationId = (u16, u64);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// It has pieces to send.
    Sending,
    /// The piece that tells the receiver waits until all others have arrived.
    Fenced,
    /// All pieces are on their way.
    Sent,
}

pub(crate) struct Operation {
    pub(crate) work: SendRequest,
    pub(crate) pd: u32,
    pub(crate) destination: Mac,
    /// Whether its pieces are delivered inside the port, and never become frames.
    pub(crate) is_direct: bool,
    pub(crate) stage: Stage,
    /// Describes the whole, as if it were one piece.
    pub(crate) whole: Request,
    unsent: u32,
    in_flight: u32,
    rnr_retry: u8,
    refusals: u8,
}

impl Operation {
    /// Checks a request as far as its own port can.
    pub(crate) fn new(
        shared: &Shared,
        qpn: u16,
        qp: &Qp,
        work: SendRequest,
    ) -> Result<Self, Rejection> {
        let (kind, limit) = match (qp.service, work.opcode, work.data) {
            (Service::Ud, Opcode::Send, _) => (Kind::Datagram, shared.options.mtu),
            (Service::Srd, Opcode::Send, _) => (Kind::Send, shared.options.mtu),
            (Service::Ud, ..) | (_, _, Data::Inline { .. }) => {
                return Err((Status::Unsupported, Cause::WrongService));
            }
            (_, Opcode::Write, _) => (Kind::Write, MAX_RDMA_SIZE),
            (_, Opcode::Read, _) if work.immediate.is_none() => (Kind::Read, MAX_RDMA_SIZE),
            (_, Opcode::Read, _) => return Err((Status::Unsupported, Cause::WrongService)),
        };
        let destination = shared
            .address_handles
            .destination(qp.pd, work.address_handle);
        let destination = destination.ok_or((Status::BadAddressHandle, Cause::NoAddressHandle))?;
        let length = work.length();
        if length > limit.into() {
            return Err((Status::BadLength, Cause::Length(0, limit)));
        }
        if work.opcode != Opcode::Send && length != u64::from(work.remote.length) {
            return Err((
                Status::BadLength,
                Cause::Invalid("its two ends differ in length"),
            ));
        }
        let length = length as u32;
        let whole = Request {
            kind,
            source_qp: qpn,
            dest_qp: work.dest_qp,
            qkey: match work.qkey & CONTROLLED_QKEY {
                0 => work.qkey,
                _ => qp.attributes.qkey,
            },
            immediate: work.immediate,
            whole: part(work.remote, 0, length),
            offset: 0,
            size: length,
        };
        let operation = Self {
            work,
            pd: qp.pd,
            destination,
            is_direct: destination == shared.options.mac,
            stage: Stage::Sending,
            whole,
            unsent: length,
            in_flight: 0,
            rnr_retry: qp.attributes.rnr_retry,
            refusals: 0,
        };
        operation.check_memory(&shared.regions)?;
        Ok(operation)
    }

    /// Returns the protection domain and the rights that its local memory is used with.
    pub(crate) fn local_access(&self) -> (u32, Access) {
        match self.work.opcode {
            Opcode::Read => (self.pd, Access::LOCAL_WRITE),
            Opcode::Send | Opcode::Write => (self.pd, Access::empty()),
        }
    }

    pub(crate) fn check_memory(&self, regions: &Regions) -> Result<(), Rejection> {
        let (pd, access) = self.local_access();
        let mut segments = self.work.segments().iter();
        let checked = segments.try_for_each(|&segment| regions.check(pd, segment, access));
        checked.map_err(|error| (Status::BadLocalKey, error.into()))
    }

    /// Cuts off a piece of at most `limit` bytes, unless the next one must wait.
    pub(crate) fn next_piece(&mut self, limit: u32, backwards: bool) -> Option<Request> {
        let size = self.unsent.min(limit);
        let is_last = size == self.unsent;
        if is_last && self.whole.takes_receive() && self.in_flight > 0 {
            self.stage = Stage::Fenced;
            return None;
        }
        let offset = match backwards {
            true => self.unsent - size,
            false => self.whole.size - self.unsent,
        };
        self.unsent -= size;
        self.in_flight += 1;
        if is_last {
            self.stage = Stage::Sent;
        }
        Some(Request {
            immediate: self.whole.immediate.filter(|_| is_last),
            offset,
            size,
            ..self.whole
        })
    }

    /// Returns the bytes that `piece` carries, in `buffer`.
    pub(crate) fn payload<'a>(
        &self,
        regions: &Regions,
        memory: &GuestMemory,
        piece: &Request,
        buffer: &'a mut [u8],
    ) -> Result<&'a [u8], Status> {
        if piece.kind == Kind::Read {
            return Ok(&[]);
        }
        let payload = &mut buffer[..piece.size as usize];
        match &self.work.data {
            Data::Inline { bytes, .. } => payload.copy_from_slice(&bytes[..payload.len()]),
            Data::Registered(list) => regions
                .gather(memory, self.local_access(), list, piece.offset, payload)
                .or(Err(Status::BadLocalKey))?,
        }
        Ok(payload)
    }

    /// Notes that a piece has arrived, and tells whether none is in flight now.
    pub(crate) fn arrived(&mut self) -> bool {
        self.in_flight -= 1;
        self.in_flight == 0
    }

    /// Takes back the last piece, which found no receive request. Returns when to try again.
    pub(crate) fn refused(&mut self, piece: &Request) -> Option<Duration> {
        if self.rnr_retry != ENDLESS_RETRIES && self.refusals >= self.rnr_retry {
            return None;
        }
        let delay = FIRST_RNR_DELAY * (1 << self.refusals.min(RNR_DOUBLINGS));
        self.refusals = self.refusals.saturating_add(1);
        (self.stage, self.unsent, self.in_flight) = (Stage::Sending, piece.size, 0);
        Some(delay)
    }
}
