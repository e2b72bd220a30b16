// SPDX-License-Identifier: GPL-2.0

//! The objects that the guest has created, and the transport's view of their queues.

use std::time::Instant;

use log::debug;
use rdma_emu_faults::Faults;
use rdma_emu_memory::{GuestMemory, PageBudget, Regions};
use rdma_emu_model::{Handles, Refusal};
use rdma_emu_sanitizer::{Journal, Oversight, QueueId, Sanitizer, Ticket, Turn, View};
use rdma_emu_srd::{Completion, Queues, ReceiveRequest, SendRequest, Side, Status};
use rdma_emu_transport::Mishap;

use crate::abi;
use crate::cq::Cq;
use crate::events::EventQueue;
use crate::faults;
use crate::limits::*;
use crate::sanitizing::Sanitizing;
use crate::send_memory::Allocations;
use crate::wqe::WorkQueue;

/// A user context.
#[derive(Default)]
pub(crate) struct Uar {
    /// Its CQs. Each of its QPs needs one of them.
    pub(crate) users: u32,
    pub(crate) send_queues: Allocations,
}

#[derive(Default)]
pub(crate) struct Pd {
    pub(crate) users: u32,
}

pub(crate) struct Qp {
    pub(crate) uar: u32,
    pub(crate) pd: u32,
    pub(crate) send: WorkQueue,
    /// Where the send queue is in its BAR.
    pub(crate) send_offset: u64,
    pub(crate) receive: Option<WorkQueue>,
    pub(crate) send_cq: u32,
    pub(crate) receive_cq: u32,
}

pub(crate) struct Objects {
    pub(crate) budget: PageBudget,
    pub(crate) uars: Handles<Uar>,
    pub(crate) pds: Handles<Pd>,
    pub(crate) eqs: Handles<EventQueue>,
    pub(crate) cqs: Handles<Cq>,
    /// By number.
    pub(crate) qps: Handles<Qp>,
    journal: Journal,
    pub(crate) sanitizing: Option<Box<Sanitizing>>,
}

impl Objects {
    pub(crate) fn new(oversight: &Oversight) -> Self {
        Self {
            budget: PageBudget::new(MAX_PAGES),
            uars: Handles::new("UAR", 0..MAX_UAR),
            pds: Handles::new("PD", 0..MAX_PD),
            eqs: Handles::new("EQ", 0..MAX_EQ.into()),
            cqs: Handles::new("CQ", 0..MAX_CQ),
            qps: Handles::new("QP", 0..MAX_QP),
            journal: oversight.journal.clone(),
            sanitizing: None,
        }
    }

    /// Has `tell` tell the sanitizer something, if there is one.
    pub(crate) fn sanitize(&mut self, tell: impl FnOnce(&mut Sanitizer)) {
        if let Some(sanitizing) = &mut self.sanitizing {
            tell(&mut sanitizing.sanitizer);
        }
    }

    /// Returns a CQ's event queue. A driver that shuts down destroys those before their CQs.
    pub(crate) fn event_queue(&mut self, cq: u32) -> Option<&mut EventQueue> {
        self.eqs.table.get_mut(self.cqs.table.get(cq)?.eq?)
    }

    pub(crate) fn notify(&mut self, cq: u32) {
        if let Some(queue) = self.event_queue(cq) {
            queue.report(abi::ADMIN_EQE_EVENT_TYPE_COMPLETION, cq as u16);
        }
    }
}

pub(crate) struct GuestQueues<'a> {
    pub(crate) objects: &'a mut Objects,
    pub(crate) memory: &'a GuestMemory,
    pub(crate) send_memory: &'a GuestMemory,
    pub(crate) faults: &'a Faults,
    pub(crate) now: Instant,
}

impl GuestQueues<'_> {
    fn write(&mut self, qpn: u16, completion: &Completion) {
        debug!("qp {qpn}: {completion:x?}");
        if let Err(refusal) = self.try_write(qpn, completion) {
            debug!("lost the completion: {refusal}");
        }
    }

    /// Writes the completions that the sanitizer has held back: those that are due, or `all`.
    pub(crate) fn write_late(&mut self, all: bool) {
        let (sanitizing, now) = (self.objects.sanitizing.as_mut(), (!all).then_some(self.now));
        for (qpn, completion) in sanitizing
            .map(|it| it.late.release(now))
            .unwrap_or_default()
        {
            self.write(qpn, &completion);
        }
    }

    fn try_write(&mut self, qpn: u16, completion: &Completion) -> Result<(), Refusal> {
        let qp = self.objects.qps.get(qpn.into())?;
        let handle = match completion.side {
            Side::Send => qp.send_cq,
            Side::Receive(_) => qp.receive_cq,
        };
        let cq = self.objects.cqs.get(handle)?;
        let mut entry = cq.entry(qpn, completion);
        let sanitizing = self
            .objects
            .sanitizing
            .as_mut()
            .filter(|_| completion.status != Status::Success);
        if let Some(random) = sanitizing.and_then(|it| it.sanitizer.rubbish()) {
            let cqe = &mut entry.base;
            (cqe.length, cqe.src_qp_num, cqe.imm) =
                (random.u16(1..), random.u16(1..), random.u32(1..));
        }
        faults::falsify_completion(self.faults, completion.side, &mut entry);
        if cq.push(self.memory, qpn, &entry)? {
            self.objects.notify(handle);
        }
        Ok(())
    }
}

impl Queues for GuestQueues<'_> {
    fn next_send(&mut self, qpn: u16) -> Option<Result<SendRequest, Completion>> {
        let turn = self
            .objects
            .sanitizing
            .as_mut()
            .map(|it| it.sanitizer.start_send(qpn.into(), self.now));
        let qp = self
            .objects
            .qps
            .table
            .get_mut(qpn.into())
            .filter(|_| turn.is_none_or(|it| it == Turn::Now))?;
        let request = qp.send.take_send(self.send_memory)?;
        Some(request.inspect(|request| debug!("qp {qpn}: {request:x?}")))
    }

    fn next_receive(&mut self, qpn: u16) -> Option<Result<ReceiveRequest, u16>> {
        let qp = self.objects.qps.table.get_mut(qpn.into())?;
        let request = qp.receive.as_mut()?.take_receive(self.memory)?;
        self.objects
            .sanitize(|it| it.start_receive(QueueId::Receive(qpn.into()), qpn.into()));
        Some(request.inspect(|request| debug!("qp {qpn}: {request:x?}")))
    }

    fn complete(&mut self, qpn: u16, completion: Completion, regions: &Regions) {
        let (view, is_send) = (
            View {
                memory: self.memory,
                regions,
            },
            completion.side == Side::Send,
        );
        let Some(Sanitizing { sanitizer, late }) = self.objects.sanitizing.as_deref_mut() else {
            return self.write(qpn, &completion);
        };
        let has_failed = completion.status != Status::Success;
        // The tickets are for a device that sees polls.
        let _: Option<Ticket> = match is_send {
            true => sanitizer.end_send(qpn.into(), completion.id.into(), !has_failed, view),
            false => sanitizer.end_receive(qpn.into()),
        };
        let (lane, until) = ((qpn.into(), is_send), || sanitizer.lateness(self.now));
        for (qpn, completion) in late.admit(lane, (qpn, completion), has_failed, until) {
            self.write(qpn, &completion);
        }
    }

    fn explain(&mut self, mishap: &Mishap) {
        self.objects.journal.explain(mishap);
        self.objects.sanitize(|it| it.explain(mishap));
    }
}
