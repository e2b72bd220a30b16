// SPDX-License-Identifier: GPL-2.0

//! Work queues, and their entries as the transport wants them.

use log::debug;
use rdma_emu_memory::{GuestMemory, Segment};
use rdma_emu_model::{Refusal, ensure};
use rdma_emu_srd::{Completion, Data, Opcode, ReceiveRequest, SendRequest, Side, Status};
use zerocopy::{FromBytes, IntoBytes, transmute};

use crate::abi;
use crate::ring::Ring;

/// A ring that the guest fills.
pub(crate) struct WorkQueue {
    ring: Ring,
    /// What the last doorbell said.
    producer: u16,
    /// The position up to which the sanitizer has seen the ring.
    seen: u32,
}

impl WorkQueue {
    pub(crate) fn new(ring: Ring) -> Self {
        Self {
            ring,
            producer: 0,
            seen: 0,
        }
    }

    pub(crate) fn reset(&mut self) {
        (self.ring.position, self.producer, self.seen) = (0, 0, 0);
    }

    /// Has `take` read the first request that is neither taken nor seen by this.
    pub(crate) fn peek<T>(&mut self, take: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = Self { ..*self };
        if self.seen.wrapping_sub(self.ring.position) <= self.ring.depth {
            ahead.ring.position = self.seen;
        }
        // A doorbell can also take entries back.
        let is_announced = ahead.ring.announced(self.producer) <= self.ring.depth;
        let request = is_announced.then(|| take(&mut ahead))?;
        self.seen = ahead.ring.position;
        request
    }

    pub(crate) fn ring_doorbell(&mut self, producer: u16) -> Result<(), Refusal> {
        let fits = self.ring.announced(producer) <= self.ring.depth;
        ensure(fits, "it announces more entries than the queue holds")?;
        self.producer = producer;
        Ok(())
    }

    /// Copies the next entry out. One that cannot be read comes as zeros, which no valid one is.
    fn take<T: FromBytes + IntoBytes>(&mut self, memory: &GuestMemory) -> Option<T> {
        (self.ring.announced(self.producer) > 0).then(|| {
            memory
                .read_value(self.ring.advance())
                .unwrap_or_else(|fault| {
                    debug!("refused: {fault}");
                    T::new_zeroed()
                })
        })
    }

    pub(crate) fn take_send(
        &mut self,
        memory: &GuestMemory,
    ) -> Option<Result<SendRequest, Completion>> {
        let wqe: abi::SendWqe = self.take(memory)?;
        let opcode = match abi::SendKind::from_raw(wqe.meta.ctrl1).opcode {
            abi::IO_SEND => Some(Opcode::Send),
            abi::IO_RDMA_READ => Some(Opcode::Read),
            abi::IO_RDMA_WRITE => Some(Opcode::Write),
            _ => None,
        };
        let request = opcode.and_then(|opcode| decode_send(&wqe, opcode));
        Some(request.ok_or_else(|| {
            debug!("refused: {wqe:x?}");
            Completion {
                id: wqe.meta.req_id,
                opcode: opcode.unwrap_or(Opcode::Send),
                status: Status::Unsupported,
                side: Side::Send,
            }
        }))
    }

    /// A request runs from a descriptor that is marked first to one that is marked last.
    pub(crate) fn take_receive(
        &mut self,
        memory: &GuestMemory,
    ) -> Option<Result<ReceiveRequest, u16>> {
        let first: abi::ReceiveDescriptor = self.take(memory)?;
        let mut request = ReceiveRequest {
            id: first.req_id,
            ..Default::default()
        };
        let valid_first =
            Some(first).filter(|it| abi::ReceiveControl::from_raw(it.lkey_ctrl).first);
        for index in 0..request.segments.len() {
            let next = if index == 0 {
                valid_first
            } else {
                self.take(memory)
            };
            let Some(descriptor) = next else { break };
            let control = abi::ReceiveControl::from_raw(descriptor.lkey_ctrl);
            request.segments[index] = Segment {
                address: abi::address(descriptor.buf_addr_lo, descriptor.buf_addr_hi),
                length: descriptor.length.into(),
                key: control.key,
            };
            if control.last {
                return Some(Ok(request));
            }
        }
        Some(Err(request.id))
    }
}

fn local_segment(buffer: abi::SendBuffer) -> Segment {
    Segment {
        address: abi::address(buffer.buf_addr_lo, buffer.buf_addr_hi),
        length: buffer.length,
        key: buffer.lkey & abi::IO_TX_BUF_DESC_LKEY_MASK,
    }
}

/// The phase bit goes unchecked: rdma-core does not restart it when a QP is reset.
fn decode_send(&abi::SendWqe { meta, data }: &abi::SendWqe, opcode: Opcode) -> Option<SendRequest> {
    let kind = abi::SendKind::from_raw(meta.ctrl1);
    let marks = abi::SendMarks::from_raw(meta.ctrl2);
    if !(kind.is_header && marks.first && marks.last && marks.signaled) || kind.is_extension {
        return None;
    }

    let length = usize::from(meta.length);
    let registered = |buffers: &[abi::SendBuffer]| {
        let used = buffers.get(..length)?;
        let segment = |index| {
            used.get(index)
                .copied()
                .map(local_segment)
                .unwrap_or_default()
        };
        Some(Data::Registered(std::array::from_fn(segment)))
    };
    let (buffers, rdma): ([abi::SendBuffer; 2], abi::RdmaBuffers) =
        (transmute!(data), transmute!(data));
    let mut remote = Segment::default();
    let data = if kind.is_inline {
        Data::Inline {
            bytes: data,
            length: data.get(..length)?.len() as u8,
        }
    } else if opcode == Opcode::Send {
        registered(&buffers)?
    } else {
        remote = Segment {
            address: abi::address(rdma.remote_mem.buf_addr_lo, rdma.remote_mem.buf_addr_hi),
            length: rdma.remote_mem.length,
            key: rdma.remote_mem.rkey,
        };
        registered(&[rdma.local_mem])?
    };
    Some(SendRequest {
        id: meta.req_id,
        opcode,
        address_handle: meta.ah,
        dest_qp: meta.dest_qp_num,
        qkey: meta.qkey,
        immediate: kind.has_immediate.then_some(meta.immediate_data),
        data,
        remote,
    })
}
