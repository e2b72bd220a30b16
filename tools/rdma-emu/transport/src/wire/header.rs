// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand transport headers: the BTH, and those that its opcode calls for.

use rdma_emu_memory::Segment;

use super::{Atomic, Body, Extra, Flush, Position, Psn, Syndrome};

pub(super) const BTH_SIZE: usize = 12;

/// A transport service, numbered as in the top three bits of an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Rc = 0,
    Uc = 1,
    Ud = 3,
    Xrc = 5,
}

impl Service {
    /// Tells whether packets are acknowledged and retried.
    pub fn is_reliable(self) -> bool {
        matches!(self, Self::Rc | Self::Xrc)
    }
}

impl Syndrome {
    fn encode(self) -> u8 {
        match self {
            // The credit count says that there is no end-to-end flow control.
            Self::Ack => 0x1f,
            Self::ReceiverNotReady(delay) => 0x20 | (delay & 0x1f),
            Self::SequenceError => 0x60,
            Self::InvalidRequest => 0x61,
            Self::AccessError => 0x62,
            Self::OperationalError => 0x63,
        }
    }

    fn decode(byte: u8) -> Option<Self> {
        Some(match byte {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::ReceiverNotReady(byte & 0x1f),
            0x60 => Self::SequenceError,
            0x61 => Self::InvalidRequest,
            0x62 => Self::AccessError,
            0x63 => Self::OperationalError,
            _ => return None,
        })
    }
}

/// A packet's transport headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub service: Service,
    pub dest_qp: u32,
    pub psn: Psn,
    pub pkey: u16,
    pub solicited: bool,
    pub ack_request: bool,
    /// The shared receive queue that an XRC request is for. It is 0 in all other packets.
    pub srq: u32,
    pub body: Body,
}

// The low five bits of an opcode.
const SEND_FIRST: u8 = 0x00;
const SEND_ONLY: u8 = 0x04;
const SEND_ONLY_IMMEDIATE: u8 = 0x05;
const WRITE_FIRST: u8 = 0x06;
const WRITE_ONLY_IMMEDIATE: u8 = 0x0b;
const READ_REQUEST: u8 = 0x0c;
const READ_RESPONSE_FIRST: u8 = 0x0d;
const READ_RESPONSE_ONLY: u8 = 0x10;
const ACKNOWLEDGE: u8 = 0x11;
const ATOMIC_ACKNOWLEDGE: u8 = 0x12;
const COMPARE_SWAP: u8 = 0x13;
const FETCH_ADD: u8 = 0x14;
const SEND_LAST_INVALIDATE: u8 = 0x16;
const SEND_ONLY_INVALIDATE: u8 = 0x17;
const FLUSH: u8 = 0x1c;
const ATOMIC_WRITE: u8 = 0x1d;

const PLACEMENT_MASK: u8 = 0x0f;
const FLUSH_WHOLE_REGION: u8 = 0x10;

const SOLICITED: u8 = 0x80;
/// Set by a QP with no alternate path. RoCE never has one, so the bit is ignored on receipt.
const MIGRATED: u8 = 0x40;
const HEADER_VERSION: u8 = 0x0f;
const ACK_REQUEST: u8 = 0x80;

/// Sends and writes each have six opcodes in a row.
fn message_opcode(first: u8, position: Position, extra: Extra) -> u8 {
    let immediate = u8::from(extra != Extra::None);
    match position {
        Position::First => first,
        Position::Middle => first + 1,
        Position::Last => first + 2 + immediate,
        Position::Only => first + 4 + immediate,
    }
}

/// Returns how many zero bytes follow a payload.
pub(super) fn padding(payload_len: usize) -> usize {
    payload_len.wrapping_neg() % 4
}

impl Header {
    /// Returns the BTH's opcode.
    pub fn opcode(&self) -> u8 {
        let operation = match self.body {
            Body::Send {
                position,
                extra: Extra::Invalidate(_),
            } => match position {
                Position::Only => SEND_ONLY_INVALIDATE,
                _ => SEND_LAST_INVALIDATE,
            },
            Body::Send { position, extra } => message_opcode(SEND_FIRST, position, extra),
            Body::Write {
                target,
                ends,
                extra,
            } => message_opcode(WRITE_FIRST, Position::new(target.is_some(), ends), extra),
            Body::Datagram { extra, .. } => message_opcode(SEND_FIRST, Position::Only, extra),
            Body::Read(_) => READ_REQUEST,
            Body::Atomic {
                operation: Atomic::CompareSwap { .. },
                ..
            } => COMPARE_SWAP,
            Body::Atomic { .. } => FETCH_ADD,
            Body::AtomicWrite { .. } => ATOMIC_WRITE,
            Body::Flush(_) => FLUSH,
            Body::ReadResponse { position, .. } => READ_RESPONSE_FIRST + position as u8,
            Body::Ack { .. } => ACKNOWLEDGE,
            Body::AtomicAck { .. } => ATOMIC_ACKNOWLEDGE,
        };
        ((self.service as u8) << 5) | operation
    }

    fn names_srq(&self) -> bool {
        self.service == Service::Xrc && !self.body.is_response()
    }

    /// Returns the size of the BTH and the headers after it.
    pub(super) fn size(&self) -> usize {
        let extra = |extra| if extra == Extra::None { 0 } else { 4 };
        BTH_SIZE
            + if self.names_srq() { 4 } else { 0 }
            + match self.body {
                Body::Send { extra: it, .. } => extra(it),
                Body::Write {
                    target, extra: it, ..
                } => target.map_or(0, |_| 16) + extra(it),
                Body::Read(_) => 16,
                Body::Atomic { .. } => 28,
                Body::AtomicWrite { .. } => 24,
                Body::Flush(_) => 20,
                Body::ReadResponse {
                    position: Position::Middle,
                    ..
                } => 0,
                Body::ReadResponse { .. } | Body::Ack { .. } => 4,
                Body::AtomicAck { .. } => 12,
                Body::Datagram { extra: it, .. } => 8 + extra(it),
            }
    }

    /// Appends the headers of a packet with `payload_len` bytes of payload.
    pub(super) fn encode(&self, payload_len: usize, out: &mut Vec<u8>) {
        let solicited = if self.solicited { SOLICITED } else { 0 };
        let pad = (padding(payload_len) as u8) << 4;
        out.extend([self.opcode(), solicited | MIGRATED | pad]);
        out.extend(self.pkey.to_be_bytes());
        let mut out = Writer(out);
        out.byte_and_24_bits(0, self.dest_qp);
        out.byte_and_24_bits(
            if self.ack_request { ACK_REQUEST } else { 0 },
            self.psn.get(),
        );

        if self.names_srq() {
            out.byte_and_24_bits(0, self.srq);
        }
        match self.body {
            Body::Send { extra, .. } => out.extra(extra),
            Body::Write { target, extra, .. } => {
                if let Some(target) = target {
                    out.reth(target);
                }
                out.extra(extra);
            }
            Body::Read(source) => out.reth(source),
            Body::AtomicWrite { target, data } => {
                out.reth(target);
                out.0.extend(data);
            }
            Body::Flush(flush) => {
                let level = if flush.whole_region {
                    FLUSH_WHOLE_REGION
                } else {
                    0
                };
                out.0
                    .extend([0, 0, 0, level | (flush.placement & PLACEMENT_MASK)]);
                out.reth(flush.target);
            }
            Body::Atomic {
                address,
                key,
                operation,
            } => {
                let (operand, compare) = match operation {
                    Atomic::CompareSwap { compare, swap } => (swap, compare),
                    Atomic::FetchAdd(addend) => (addend, 0),
                };
                out.0.extend(address.to_be_bytes());
                out.0.extend(key.to_be_bytes());
                out.0.extend(operand.to_be_bytes());
                out.0.extend(compare.to_be_bytes());
            }
            Body::ReadResponse {
                position: Position::Middle,
                ..
            } => {}
            Body::ReadResponse { msn, .. } => out.aeth(Syndrome::Ack, msn),
            Body::Ack { syndrome, msn } => out.aeth(syndrome, msn),
            Body::AtomicAck { msn, original } => {
                out.aeth(Syndrome::Ack, msn);
                out.0.extend(original.to_be_bytes());
            }
            Body::Datagram {
                qkey,
                source_qp,
                extra,
            } => {
                out.0.extend(qkey.to_be_bytes());
                out.byte_and_24_bits(0, source_qp);
                out.extra(extra);
            }
        }
    }

    /// Splits the bytes from the BTH up to the ICRC into headers and payload.
    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let mut reader = Reader(bytes);
        let [opcode, flags] = reader.take()?;
        let pkey = u16::from_be_bytes(reader.take()?);
        let (_, dest_qp) = reader.byte_and_24_bits()?;
        let (ack_request, psn) = reader.byte_and_24_bits()?;

        let mut srq = 0;
        let (service, body) = match (opcode >> 5, opcode & 0x1f) {
            (0, operation) => (Service::Rc, reader.body(operation)?),
            (1, operation @ ..=WRITE_ONLY_IMMEDIATE) => (Service::Uc, reader.body(operation)?),
            (3, operation @ (SEND_ONLY | SEND_ONLY_IMMEDIATE)) => {
                let qkey = reader.u32()?;
                let (_, source_qp) = reader.byte_and_24_bits()?;
                let (_, extra) = reader.message_end(operation - SEND_FIRST)?;
                (
                    Service::Ud,
                    Body::Datagram {
                        qkey,
                        source_qp,
                        extra,
                    },
                )
            }
            (5, operation) => {
                if !(READ_RESPONSE_FIRST..=ATOMIC_ACKNOWLEDGE).contains(&operation) {
                    (_, srq) = reader.byte_and_24_bits()?;
                }
                (Service::Xrc, reader.body(operation)?)
            }
            _ => return None,
        };
        let payload_len = reader.0.len().checked_sub(usize::from((flags >> 4) & 3))?;
        let valid = flags & HEADER_VERSION == 0
            && reader.0.len() % 4 == 0
            && (payload_len == 0 || body.has_payload());
        let header = Self {
            service,
            dest_qp,
            psn: Psn::new(psn),
            pkey,
            solicited: flags & SOLICITED != 0,
            ack_request: ack_request & ACK_REQUEST != 0,
            srq,
            body,
        };
        valid.then_some((header, &reader.0[..payload_len]))
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn byte_and_24_bits(&mut self, byte: u8, value: u32) {
        let [_, high, middle, low] = value.to_be_bytes();
        self.0.extend([byte, high, middle, low]);
    }

    fn aeth(&mut self, syndrome: Syndrome, msn: u32) {
        self.byte_and_24_bits(syndrome.encode(), msn);
    }

    fn reth(&mut self, segment: Segment) {
        self.0.extend(segment.address.to_be_bytes());
        self.0.extend(segment.key.to_be_bytes());
        self.0.extend(segment.length.to_be_bytes());
    }

    fn extra(&mut self, extra: Extra) {
        match extra {
            Extra::None => {}
            Extra::Immediate(data) => self.0.extend(data),
            Extra::Invalidate(key) => self.0.extend(key.to_be_bytes()),
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_be_bytes)
    }

    fn byte_and_24_bits(&mut self) -> Option<(u8, u32)> {
        self.u32()
            .map(|word| ((word >> 24) as u8, word & 0xff_ffff))
    }

    fn reth(&mut self) -> Option<Segment> {
        let (address, key, length) = (self.u64()?, self.u32()?, self.u32()?);
        Some(Segment {
            address,
            length,
            key,
        })
    }

    /// Reads an AETH that must be positive, and returns its MSN.
    fn positive_aeth(&mut self) -> Option<u32> {
        let (syndrome, msn) = self.byte_and_24_bits()?;
        (Syndrome::decode(syndrome)? == Syndrome::Ack).then_some(msn)
    }

    /// Undoes [`message_opcode`]: tells whether the message ends here, and with what.
    fn message_end(&mut self, index: u8) -> Option<(bool, Extra)> {
        Some(match index {
            0 | 1 => (false, Extra::None),
            2 | 4 => (true, Extra::None),
            _ => (true, Extra::Immediate(self.take()?)),
        })
    }

    fn body(&mut self, operation: u8) -> Option<Body> {
        let starts = |index| matches!(index, 0 | 4 | 5);
        Some(match operation {
            SEND_FIRST..=SEND_ONLY_IMMEDIATE => {
                let (ends, extra) = self.message_end(operation)?;
                Body::Send {
                    position: Position::new(starts(operation), ends),
                    extra,
                }
            }
            SEND_LAST_INVALIDATE | SEND_ONLY_INVALIDATE => Body::Send {
                position: Position::new(operation == SEND_ONLY_INVALIDATE, true),
                extra: Extra::Invalidate(self.u32()?),
            },
            WRITE_FIRST..=WRITE_ONLY_IMMEDIATE => {
                let index = operation - WRITE_FIRST;
                let target = if starts(index) {
                    Some(self.reth()?)
                } else {
                    None
                };
                let (ends, extra) = self.message_end(index)?;
                Body::Write {
                    target,
                    ends,
                    extra,
                }
            }
            READ_REQUEST => Body::Read(self.reth()?),
            ATOMIC_WRITE => Body::AtomicWrite {
                target: self.reth()?,
                data: self.take()?,
            },
            FLUSH => {
                let [.., bits] = self.take::<4>()?;
                let whole_region = match (bits >> 4) & 3 {
                    0 => false,
                    1 => true,
                    _ => return None,
                };
                Body::Flush(Flush {
                    target: self.reth()?,
                    placement: bits & PLACEMENT_MASK,
                    whole_region,
                })
            }
            COMPARE_SWAP | FETCH_ADD => {
                let (address, key) = (self.u64()?, self.u32()?);
                let (operand, compare) = (self.u64()?, self.u64()?);
                let operation = match operation {
                    COMPARE_SWAP => Atomic::CompareSwap {
                        compare,
                        swap: operand,
                    },
                    _ => Atomic::FetchAdd(operand),
                };
                Body::Atomic {
                    address,
                    key,
                    operation,
                }
            }
            READ_RESPONSE_FIRST..=READ_RESPONSE_ONLY => {
                let index = operation - READ_RESPONSE_FIRST;
                let position = Position::new(matches!(index, 0 | 3), index >= 2);
                let msn = match position {
                    Position::Middle => 0,
                    _ => self.positive_aeth()?,
                };
                Body::ReadResponse { position, msn }
            }
            ACKNOWLEDGE => {
                let (syndrome, msn) = self.byte_and_24_bits()?;
                Body::Ack {
                    syndrome: Syndrome::decode(syndrome)?,
                    msn,
                }
            }
            ATOMIC_ACKNOWLEDGE => Body::AtomicAck {
                msn: self.positive_aeth()?,
                original: self.u64()?,
            },
            _ => return None,
        })
    }
}
