// SPDX-License-Identifier: GPL-2.0

//! Send queues. `ibv_post_send` and `ibv_wr_*` build their requests in the same steps: begin, give
//! it data and a destination, finish, and at last publish.

mod operation;

use zerocopy::IntoBytes;

use crate::abi::{self, SendWqe, Sge};
use crate::errno::{EINVAL, EIO, ENOMEM, Result, ensure};
use crate::sanitizer::Marker;
use crate::shared::{Doorbell, Shape, WorkRing};
use crate::sys;
pub use operation::{Opcodes, Operation};

const HEADER_SIZE: usize = size_of::<SendWqe>();

/// The device numbers these as the verbs do.
const FLAGS: u32 = sys::IBV_SEND_FENCE | sys::IBV_SEND_SIGNALED | sys::IBV_SEND_SOLICITED;

/// Returns the shape for what is `wanted`, and how much inline data then fits.
pub fn shape(wanted: &sys::ibv_qp_cap, max_wr: u32, max_sge: u32) -> Result<(Shape, u32)> {
    let fits = wanted.max_send_sge <= max_sge && wanted.max_inline_data <= abi::MAX_INLINE_DATA;
    ensure(fits, EINVAL)?;
    let list = wanted.max_send_sge.max(1) as usize * size_of::<Sge>();
    let size = HEADER_SIZE + list.max(wanted.max_inline_data as usize);
    let shape = Shape::new(wanted.max_send_wr, max_wr, size)?;
    Ok((
        shape,
        abi::MAX_INLINE_DATA.min((shape.stride() - HEADER_SIZE) as u32),
    ))
}

/// What each request for a peer must say about that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    Connected,
    Datagram,
    SharedQueue,
}

/// The request that is being built. Its data is in the ring already.
struct Draft {
    header: SendWqe,
    is_addressed: bool,
    /// What a sanitizer wants in `num_sge` and `total_len`.
    mark: (u32, u32),
}

pub struct SendQueue {
    ring: WorkRing,
    doorbell: Doorbell,
    opcodes: Opcodes,
    addressing: Addressing,
    max_sge: u32,
    max_inline_data: u32,
    draft: Option<Draft>,
    pub marker: Option<Marker>,
    /// How the steps since `ibv_wr_start` have gone.
    batch: Result,
}

impl SendQueue {
    pub fn new(
        ring: WorkRing,
        doorbell: Doorbell,
        opcodes: Opcodes,
        granted: &sys::ibv_qp_init_attr_ex,
    ) -> Self {
        Self {
            ring,
            doorbell,
            opcodes,
            addressing: match granted.qp_type {
                sys::IBV_QPT_UD => Addressing::Datagram,
                sys::IBV_QPT_XRC_SEND => Addressing::SharedQueue,
                _ => Addressing::Connected,
            },
            max_sge: granted.cap.max_send_sge,
            max_inline_data: granted.cap.max_inline_data,
            draft: None,
            marker: None,
            batch: Ok(()),
        }
    }

    pub fn addressing(&self) -> Addressing {
        self.addressing
    }

    /// Finishes the last request, and starts another. `flags` are those of the verbs.
    #[inline]
    pub fn begin(&mut self, wr_id: u64, flags: u32, operation: Operation) -> Result {
        self.finish()?;
        let Operation {
            opcode,
            extra,
            operands,
        } = operation;
        let is_known = self.opcodes.has(opcode) && flags & !(FLAGS | sys::IBV_SEND_INLINE) == 0;
        ensure(is_known, EINVAL)?;
        ensure(self.ring.has_room(), ENOMEM)?;
        let mut mark = (0, 0);
        if let Some(marker) = &mut self.marker {
            marker.mark(&mut mark.0, &mut mark.1);
        }
        self.draft = Some(Draft {
            mark,
            header: SendWqe {
                wr_id,
                opcode,
                send_flags: flags & FLAGS,
                ex: extra,
                wr: operands,
                ..Default::default()
            },
            is_addressed: self.addressing == Addressing::Connected || Opcodes::LOCAL.has(opcode),
        });
        Ok(())
    }

    /// Tells whether the request is of a kind that has data. Programs leave rubbish in the others.
    pub fn takes_data(&self) -> bool {
        self.draft
            .as_ref()
            .is_some_and(|it| Opcodes::WITH_DATA.has(it.header.opcode))
    }

    pub fn set_segments(&mut self, segments: &[Sge]) -> Result {
        let header = &mut self.draft.as_mut().ok_or(EINVAL)?.header;
        ensure(segments.len() <= self.max_sge as usize, EINVAL)?;
        self.ring.write_segments(HEADER_SIZE, segments);
        header.num_sge = segments.len() as u32;
        header.send_flags &= !abi::SEND_INLINE;
        Ok(())
    }

    /// Copies `parts` into the request.
    pub fn set_inline_data<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]>) -> Result {
        let header = &mut self.draft.as_mut().ok_or(EINVAL)?.header;
        ensure(Opcodes::OUTBOUND.has(header.opcode), EINVAL)?;
        let mut len = 0;
        for part in parts {
            ensure(part.len() <= self.max_inline_data as usize - len, EINVAL)?;
            self.ring.write(HEADER_SIZE + len, part);
            len += part.len();
        }
        header.total_len = len as u32;
        header.send_flags |= abi::SEND_INLINE;
        Ok(())
    }

    fn address(&mut self, addressing: Addressing) -> Result<&mut SendWqe> {
        let draft = self
            .draft
            .as_mut()
            .filter(|_| self.addressing == addressing)
            .ok_or(EINVAL)?;
        draft.is_addressed = true;
        Ok(&mut draft.header)
    }

    pub fn set_destination(&mut self, operands: abi::DatagramOperands) -> Result {
        self.address(Addressing::Datagram)?.wr = zerocopy::transmute!(operands);
        Ok(())
    }

    pub fn set_shared_queue(&mut self, number: u32) -> Result {
        self.address(Addressing::SharedQueue)?.reserved = number;
        Ok(())
    }

    /// Adds the request that is being built, if there is one, to those that wait to be published.
    pub fn finish(&mut self) -> Result {
        if let Some(draft) = &mut self.draft {
            ensure(draft.is_addressed, EINVAL)?;
            draft.header.num_sge |= draft.mark.0;
            draft.header.total_len |= draft.mark.1;
            self.ring.write(0, draft.header.as_bytes());
            self.ring.finish_entry();
            self.draft = None;
        }
        Ok(())
    }

    /// Hands the finished requests to the device, and drops an unfinished one.
    #[inline]
    pub fn publish(&mut self) {
        self.draft = None;
        if self.ring.publish() {
            self.doorbell.ring();
        }
        self.marker.iter_mut().for_each(Marker::published);
    }

    /// Takes a step whose caller cannot be told of a failure. After one, no other is taken.
    pub fn in_batch(&mut self, step: impl FnOnce(&mut Self) -> Result) {
        if self.batch.is_ok() {
            // This is what a panic leaves.
            self.batch = Err(EIO);
            self.batch = step(self);
        }
    }

    /// Publishes all of a batch, or none of it.
    pub fn complete_batch(&mut self) -> Result {
        let outcome = self.batch.and_then(|()| self.finish());
        if outcome.is_ok() {
            self.publish();
        }
        self.abort_batch();
        outcome
    }

    pub fn abort_batch(&mut self) {
        (self.draft, self.batch) = (None, Ok(()));
        self.ring.discard();
    }

    /// Empties the queue, which the device has stopped using.
    pub fn clear(&mut self) {
        self.ring.clear();
    }
}
