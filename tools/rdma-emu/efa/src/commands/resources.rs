// SPDX-License-Identifier: GPL-2.0

//! User contexts, protection domains, address handles, and completion and event queues.

use rdma_emu_model::{Refusal, ensure};

use super::{Commands, Outcome, done, reply};
use crate::abi;
use crate::cq::Cq;
use crate::doorbell::Doorbell;
use crate::events::EventQueue;
use crate::limits::{MAX_CQ_DEPTH, MAX_EQ, MAX_EQ_DEPTH};
use crate::objects::{Pd, Uar};
use crate::ring::Ring;
use crate::sanitizing::polled;
use crate::send_memory::part_of;

const WORD: usize = size_of::<u32>();

impl Commands<'_> {
    pub(super) fn allocate_uar(&mut self) -> Outcome {
        let uar = self.objects.uars.insert(Uar::default())?;
        if let Err(refusal) = self.send_memory.clear(part_of(uar)) {
            self.objects.uars.table.remove(uar);
            return Err(refusal);
        }
        reply(abi::AllocatedUar {
            uar: uar as u16,
            reserved: 0,
        })
    }

    pub(super) fn deallocate_uar(&mut self, command: abi::DeallocateUar) -> Outcome {
        self.objects
            .uars
            .remove(command.uar.into(), |uar| uar.users)?;
        // This only spares the host: the next owner gets the part cleared in any case.
        let _ = self.send_memory.clear(part_of(command.uar.into()));
        done()
    }

    pub(super) fn allocate_pd(&mut self) -> Outcome {
        let pd = self.objects.pds.insert(Pd::default())? as u16;
        reply(abi::AllocatedPd { pd, reserved: 0 })
    }

    pub(super) fn deallocate_pd(&mut self, command: abi::DeallocatePd) -> Outcome {
        self.objects.pds.remove(command.pd.into(), |pd| pd.users)?;
        done()
    }

    pub(super) fn create_ah(&mut self, command: abi::CreateAh) -> Outcome {
        let pd = self.objects.pds.get(command.pd.into())?;
        let handles = self.srd.address_handles_mut();
        let ah = handles.acquire(command.pd.into(), command.dest_addr.into())?;
        pd.users += 1;
        reply(abi::CreatedAh { ah, reserved: 0 })
    }

    pub(super) fn destroy_ah(&mut self, command: abi::DestroyAh) -> Outcome {
        let pd = self.objects.pds.get(command.pd.into())?;
        self.srd
            .release_address_handle(command.pd.into(), command.ah)?;
        pd.users -= 1;
        if self
            .srd
            .destination(command.pd.into(), command.ah)
            .is_none()
        {
            let handle = command.ah.into();
            self.objects.sanitize_live(self.srd, |it, live| {
                it.destroy_address_handle(handle, None, live, &polled)
            });
        }
        done()
    }

    pub(super) fn create_cq(&mut self, command: abi::CreateCq) -> Outcome {
        const INTERRUPTS: u8 = abi::ADMIN_CREATE_CQ_CMD_INTERRUPT_MODE_ENABLED_MASK;
        let format = abi::CqeFormat::from_raw(command.cq_caps_2);
        if command.cq_caps_1 & !INTERRUPTS != 0 || command.cq_caps_2 != format.into_raw() {
            return Err(Refusal::Unsupported("that kind of CQ"));
        }
        let names_senders = format.source_gid;
        let entry_size = usize::from(format.words) * WORD;
        ensure(
            entry_size == size_of::<abi::LargeCqe>()
                || (entry_size == size_of::<abi::Cqe>() && !names_senders),
            "the entry size is wrong",
        )?;
        let (sub_cqs, depth) = (self.options.profile.sub_cqs, command.sub_cq_depth);
        ensure(
            command.num_sub_cqs == sub_cqs,
            "the number of sub-CQs is wrong",
        )?;
        let rings = (0..sub_cqs).map(|index| {
            let offset = u64::from(index) * u64::from(depth) * entry_size as u64;
            let base = u64::from(command.cq_ba).saturating_add(offset);
            Ring::new(base, depth.into(), MAX_CQ_DEPTH, entry_size)
        });
        let rings = rings.collect::<Result<_, _>>()?;
        let eq = (command.cq_caps_1 & INTERRUPTS != 0).then_some(command.eqn.into());
        if let Some(eq) = eq {
            self.objects.eqs.get(eq)?;
        }

        let uar = command.uar.into();
        let owner = self.objects.uars.get(uar)?;
        let cq = self.objects.cqs.insert(Cq {
            rings,
            uar,
            eq,
            names_senders,
            armed: false,
            users: 0,
        })?;
        owner.users += 1;
        reply(abi::CreatedCq {
            cq_idx: cq as u16,
            sub_cq_actual_depth: depth.max(self.options.profile.least_stated_cq_depth),
            db_offset: Doorbell::Cq(cq).offset(uar),
            // Without a doorbell, polling costs no trap.
            flags: eq.map_or(0, |_| abi::ADMIN_CREATE_CQ_RESP_DB_VALID_MASK),
        })
    }

    pub(super) fn destroy_cq(&mut self, command: abi::DestroyCq) -> Outcome {
        let cq = self
            .objects
            .cqs
            .remove(command.cq_idx.into(), |cq| cq.users)?;
        if let Some(queue) = cq.eq.and_then(|eq| self.objects.eqs.table.get_mut(eq)) {
            queue.forget(command.cq_idx);
        }
        self.objects.uars.get(cq.uar)?.users -= 1;
        done()
    }

    pub(super) fn create_eq(&mut self, command: abi::CreateEq) -> Outcome {
        let entry_size = usize::from(command.caps) * WORD;
        ensure(
            entry_size == size_of::<abi::Event>(),
            "the entry size is wrong",
        )?;
        ensure(
            u16::from(command.msix_vec) <= MAX_EQ,
            "there is no such vector",
        )?;
        ensure(
            command.event_bitmask == abi::ADMIN_CREATE_EQ_CMD_COMPLETION_EVENTS_MASK,
            "an EQ is for completion events",
        )?;
        let ring = Ring::new(
            command.ba.into(),
            command.depth.into(),
            MAX_EQ_DEPTH,
            entry_size,
        )?;
        let eqn = self
            .objects
            .eqs
            .insert(EventQueue::new(ring, command.msix_vec))? as u16;
        reply(abi::CreatedEq { eqn, reserved: 0 })
    }

    pub(super) fn destroy_eq(&mut self, command: abi::DestroyEq) -> Outcome {
        self.objects.eqs.remove(command.eqn.into(), |_| 0)?;
        done()
    }
}
