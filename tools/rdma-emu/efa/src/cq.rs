// SPDX-License-Identifier: GPL-2.0

//! Completion queues. The guest need not say what it has consumed, so an overrun goes unseen.

use std::mem::offset_of;

use rdma_emu_memory::{DmaFault, GuestMemory};
use rdma_emu_srd::{Completion, Opcode, Side, gid_of};
use zerocopy::IntoBytes;

use crate::abi;
use crate::ring::Ring;

pub(crate) struct Cq {
    /// One for each sub-CQ.
    pub(crate) rings: Vec<Ring>,
    pub(crate) uar: u32,
    /// The event queue that its notifications go to.
    pub(crate) eq: Option<u32>,
    /// Whether an entry has the GID of a sender that is unknown.
    pub(crate) names_senders: bool,
    pub(crate) armed: bool,
    pub(crate) users: u32,
}

impl Cq {
    /// Asks for a notification of the entries after `consumed`. Returns whether it is due now.
    pub(crate) fn arm(&mut self, consumed: u16) -> bool {
        let positions = self.rings.iter().map(|ring| ring.position as u16);
        self.armed = positions.fold(0, u16::wrapping_add) == consumed;
        !self.armed
    }

    /// Returns the sub-CQ that a QP's completions go to.
    pub(crate) fn sub_cq_of(&self, qpn: u16) -> usize {
        usize::from(qpn) % self.rings.len()
    }

    pub(crate) fn entry(&self, qpn: u16, completion: &Completion) -> abi::LargeCqe {
        let phase = self.rings[self.sub_cq_of(qpn)].phase();
        let mut entry = abi::LargeCqe::default();
        let (queue, received) = match completion.side {
            Side::Send => (abi::IO_SEND_QUEUE, None),
            Side::Receive(received) => (abi::IO_RECV_QUEUE, received),
        };
        let immediate = received.and_then(|received| received.immediate);
        entry.base.common = abi::CqeHeader {
            req_id: completion.id,
            status: completion.status as u8,
            flags: abi::CqeFlags {
                phase,
                queue,
                has_immediate: immediate.is_some(),
                opcode: completion.opcode as u8,
            }
            .into_raw(),
            qp_num: qpn,
        };
        if let Some(received) = received {
            entry.base.length = received.length as u16;
            entry.base.ah = received.address_handle.unwrap_or(abi::UNKNOWN_AH);
            entry.base.src_qp_num = received.source_qp;
            entry.base.imm = immediate.unwrap_or(0);
            // A write's sender is always known, so the two never need the same bytes.
            if completion.opcode == Opcode::Write {
                entry.u[..2].copy_from_slice(&received.length.to_le_bytes()[2..]);
            } else if self.names_senders && received.address_handle.is_none() {
                entry.u = gid_of(received.source).octets();
            }
        }
        entry
    }

    /// Writes as much of `entry` as the ring has room for. Returns whether to notify.
    pub(crate) fn push(
        &mut self,
        memory: &GuestMemory,
        qpn: u16,
        entry: &abi::LargeCqe,
    ) -> Result<bool, DmaFault> {
        let sub_cq = self.sub_cq_of(qpn);
        self.rings[sub_cq].publish(memory, entry.as_bytes(), offset_of!(abi::CqeHeader, flags))?;
        Ok(std::mem::take(&mut self.armed))
    }
}
