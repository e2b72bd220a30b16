// SPDX-License-Identifier: GPL-2.0

//! The doorbell BAR. Each user context has pages of its own, with a word for every queue.

use rdma_emu_memory::PAGE_SIZE;
use rdma_emu_model::{Refusal, ensure};
use rdma_emu_srd::Srd;

use crate::abi;
use crate::limits::{MAX_CQ, MAX_QP, MAX_UAR};
use crate::objects::Objects;

const WORD: u32 = size_of::<u32>() as u32;
const FIRST_RECEIVE: u32 = MAX_QP;
const FIRST_CQ: u32 = 2 * MAX_QP;
const BYTES_PER_UAR: u32 = (FIRST_CQ + MAX_CQ) * WORD;
pub(crate) const SIZE: u64 = (MAX_UAR * BYTES_PER_UAR) as u64;

const _: () = assert!(BYTES_PER_UAR as u64 % PAGE_SIZE == 0 && SIZE.is_power_of_two());

/// A queue, by its handle.
#[derive(Clone, Copy)]
pub(crate) enum Doorbell {
    Send(u32),
    Receive(u32),
    Cq(u32),
}

impl Doorbell {
    /// Returns where in the BAR `uar` rings this.
    pub(crate) fn offset(self, uar: u32) -> u32 {
        let index = match self {
            Self::Send(qp) => qp,
            Self::Receive(qp) => FIRST_RECEIVE + qp,
            Self::Cq(cq) => FIRST_CQ + cq,
        };
        uar * BYTES_PER_UAR + index * WORD
    }

    /// The reverse of [`Self::offset`].
    pub(crate) fn at(offset: u32) -> (Self, u32) {
        let doorbell = match offset % BYTES_PER_UAR / WORD {
            index @ ..FIRST_RECEIVE => Self::Send(index),
            index @ ..FIRST_CQ => Self::Receive(index - FIRST_RECEIVE),
            index => Self::Cq(index - FIRST_CQ),
        };
        (doorbell, offset / BYTES_PER_UAR)
    }

    /// A CQ's doorbell is also rung after each poll, which tells the device nothing that it uses.
    pub(crate) fn ignores(self, value: u32) -> bool {
        matches!(self, Self::Cq(_)) && !abi::CqDoorbell::from_raw(value).arm
    }

    pub(crate) fn ring(
        self,
        objects: &mut Objects,
        srd: &mut Srd,
        uar: u32,
        value: u32,
    ) -> Result<(), Refusal> {
        let check_owner = |owner| ensure(owner == uar, "it is another context's");
        match self {
            Self::Send(handle) | Self::Receive(handle) => {
                let qp = objects.qps.get(handle)?;
                check_owner(qp.uar)?;
                let queue = match self {
                    Self::Send(_) => Some(&mut qp.send),
                    _ => qp.receive.as_mut(),
                };
                let queue = queue.ok_or(Refusal::Invalid("the QP has no receive queue"))?;
                queue.ring_doorbell(value as u16)?;
                srd.wake(handle as u16);
            }
            Self::Cq(handle) => {
                let cq = objects.cqs.get(handle)?;
                check_owner(cq.uar)?;
                let doorbell = abi::CqDoorbell::from_raw(value);
                if doorbell.arm && cq.arm(doorbell.consumed) {
                    objects.notify(handle);
                }
            }
        }
        Ok(())
    }
}
