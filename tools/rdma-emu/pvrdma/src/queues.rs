// SPDX-License-Identifier: GPL-2.0

//! The transport's view of the guest's queues.

use std::time::Instant;

use log::debug;
use rdma_emu_memory::{GuestMemory, Regions};
use rdma_emu_sanitizer::{Owner, QueueId, Ticket, Turn, View};
use rdma_emu_transport::wire::Service;
use rdma_emu_transport::{
    Cause, Event, Mishap, Outcome, QueueFault, Queues, ReceiveCompletion, ReceiveRequest,
    SendCompletion, SendRequest, Status, Subject,
};

use crate::Features;
use crate::abi::{self, LargeCqe};
use crate::cq::{Cq, Reader, send_entry};
use crate::objects::{Objects, Qp, Receives, Sends};
use crate::refusal::Refusal;
use crate::wqe::{SendReader, take_receive};

/// A completion of the QP `qpn`, on its way into `cq`.
pub(crate) struct Finished {
    pub(crate) qpn: u32,
    pub(crate) cq: u32,
    pub(crate) entry: LargeCqe,
    pub(crate) solicited: bool,
    pub(crate) ticket: Option<Ticket>,
}

/// The queues of [`Objects`], with the memory that they are in.
pub(crate) struct GuestQueues<'a> {
    pub(crate) objects: &'a mut Objects,
    pub(crate) memory: &'a GuestMemory,
    pub(crate) now: Instant,
}

impl GuestQueues<'_> {
    /// Runs `action`, and logs why a queue broke if it did.
    fn guard<T>(
        &mut self,
        qpn: u32,
        action: impl FnOnce(&mut Objects, &GuestMemory) -> Result<T, Refusal>,
    ) -> Result<T, QueueFault> {
        action(self.objects, self.memory).map_err(|refusal| {
            debug!("qp {qpn}: a queue is broken: {refusal}");
            QueueFault
        })
    }

    /// Like [`Self::guard`], for taking a request from a ring.
    fn take<T>(
        &mut self,
        qpn: u32,
        action: impl FnOnce(&mut Objects, &GuestMemory) -> Result<T, Refusal>,
    ) -> Result<T, QueueFault> {
        self.guard(qpn, action)
            .inspect_err(|_| self.objects.explain_stop(qpn, Cause::BrokenQueue))
    }
}

impl Objects {
    /// Returns who reads the completions of `cq`.
    fn reader(&self, cq: &Cq) -> Reader {
        match self.owner(cq.context) == Owner::Kernel || cq.flags.extended {
            true => Reader::Informed {
                knows_vlans: self.features.contains(Features::LINK),
            },
            false => Reader::StockProvider,
        }
    }

    #[cold]
    fn explain_stop(&self, qpn: u32, cause: Cause) {
        let (subject, outcome) = (Subject::UNKNOWN, Outcome::Stopped);
        self.journal.explain(&Mishap {
            qpn,
            subject,
            peer: None,
            outcome,
            cause,
        });
    }

    /// Has the QP `qpn` take a request from its own ring, or from a shared one.
    fn take_receive(
        &mut self,
        view: View<'_>,
        queue: QueueId,
        qpn: u32,
    ) -> Result<Option<ReceiveRequest>, Refusal> {
        self.look_ahead(queue, view);
        let request = match queue {
            QueueId::Shared(srq) => self.take_shared_receive(view.memory, srq)?,
            _ => match self.qps.get(qpn)? {
                Qp {
                    receives: Receives::Own { ring, .. },
                    pd,
                    ..
                } => take_receive(view.memory, ring, *pd)?,
                _ => None,
            },
        };
        Ok(request.inspect(|request| {
            debug!("qp {qpn}: WQE {request:x?}");
            self.sanitize(|it| it.start_receive(queue, qpn));
        }))
    }

    fn take_shared_receive(
        &mut self,
        memory: &GuestMemory,
        handle: u32,
    ) -> Result<Option<ReceiveRequest>, Refusal> {
        let srq = self.srqs.get(handle)?;
        let request = take_receive(memory, &mut srq.ring, srq.pd).inspect_err(|_| {
            if !std::mem::replace(&mut srq.failed, true) {
                self.events.report(abi::EVENT_SRQ_ERR, handle);
            }
        })?;
        if request.is_some() && srq.ring.waiting(memory).is_ok_and(|left| left < srq.limit) {
            debug!("srq {handle}: event LimitReached");
            srq.limit = 0;
            self.events.report(abi::EVENT_SRQ_LIMIT_REACHED, handle);
        }
        Ok(request)
    }

    /// Writes a completion, unless the sanitizer holds it back.
    fn complete(
        &mut self,
        memory: &GuestMemory,
        now: Instant,
        is_send: bool,
        finished: Finished,
    ) -> Result<(), Refusal> {
        match &mut self.sanitizing {
            None => self.write(memory, finished),
            Some(it) => it
                .admit(now, is_send, finished)
                .into_iter()
                .map(|it| self.write(memory, it))
                // One CQ's overflow must not cost the other its completions.
                .reduce(Result::and)
                .unwrap_or(Ok(())),
        }
    }

    pub(crate) fn write(
        &mut self,
        memory: &GuestMemory,
        finished: Finished,
    ) -> Result<(), Refusal> {
        let Finished {
            qpn,
            cq: handle,
            mut entry,
            solicited,
            ticket,
        } = finished;
        let Cq { ring, failed, .. } = self.cqs.peek(handle)?;
        if let Some(ticket) = ticket.as_ref().filter(|_| !failed) {
            let state = (ring.produced(), ring.unread(memory).unwrap_or(0));
            self.sanitize(|it| it.written(ticket, handle, state));
        }
        entry.base.qp = self.qp_handle(qpn).into();
        let flags = self.cqs.get(handle)?.flags;
        if flags.extended {
            entry.base.qp |= u64::from(qpn) << abi::CQE_QP_NUMBER_SHIFT;
        }
        if flags.timestamps {
            entry.timestamp = self.clock();
        }
        let copies = self.admit_completion(&mut entry.base);
        let cq = self.cqs.get(handle)?;
        let push = |notify, _| Ok(notify | cq.push(memory, &entry, solicited, self.lead)?);
        let pushed = copies.and_then(|copies| (0..copies).try_fold(false, push));
        match pushed {
            Ok(true) => self.events.notify(flags.vector, handle),
            Ok(false) => {}
            Err(_) => {
                let depth = cq.ring.depth();
                let is_full = cq.ring.unread(memory).is_ok_and(|unread| unread == depth);
                if !std::mem::replace(&mut cq.failed, true) {
                    self.events.report(abi::EVENT_CQ_ERR, handle);
                }
                self.explain_stop(
                    qpn,
                    if is_full {
                        Cause::Overrun(depth)
                    } else {
                        Cause::BrokenQueue
                    },
                );
            }
        }
        pushed.map(drop)
    }
}

impl Queues for GuestQueues<'_> {
    fn next_send(
        &mut self,
        qpn: u32,
        regions: &Regions,
    ) -> Result<Option<SendRequest>, QueueFault> {
        let now = self.now;
        self.take(qpn, |objects, memory| {
            objects.look_ahead(QueueId::Send(qpn), View { memory, regions });
            let turn = objects
                .sanitizing
                .as_mut()
                .map(|it| it.sanitizer.start_send(qpn, now));
            let qp = objects.qps.get(qpn)?;
            let reader = SendReader {
                memory,
                budget: &objects.budget,
                features: objects.features,
            };
            let request = match (turn, qp.send_ring()) {
                (Some(Turn::Later), _) => None,
                (Some(Turn::None), Some(ring)) => ring.run_dry(memory).map(|()| None)?,
                _ => reader.take(qpn, qp)?,
            };
            if request.is_some() && qp.send_ring().is_some_and(|it| it.awaits_doorbell()) {
                objects.lead.begin();
            }
            Ok(request.inspect(|request| debug!("qp {qpn}: WQE {request:x?}")))
        })
    }

    fn next_receive(
        &mut self,
        qpn: u32,
        regions: &Regions,
    ) -> Result<Option<ReceiveRequest>, QueueFault> {
        self.take(qpn, |objects, memory| {
            let queue = match objects.qps.peek(qpn)?.receives {
                Receives::Shared { srq, .. } => QueueId::Shared(srq),
                _ => QueueId::Receive(qpn),
            };
            objects.take_receive(View { memory, regions }, queue, qpn)
        })
    }

    fn xrc_pd(&mut self, qpn: u32, srq: u32) -> Option<u32> {
        let (qp, srq) = (
            self.objects.qps.table.get(qpn)?,
            self.objects.srqs.table.get(srq)?,
        );
        let is_target = matches!(qp.receives, Receives::Xrc { .. });
        (is_target && srq.xrc?.domain == qp.pd).then_some(srq.pd)
    }

    fn next_xrc_receive(
        &mut self,
        qpn: u32,
        srq: u32,
        regions: &Regions,
    ) -> Result<Option<ReceiveRequest>, QueueFault> {
        if self.xrc_pd(qpn, srq).is_none() {
            return Ok(None);
        }
        self.take(qpn, |objects, memory| {
            let request =
                objects.take_receive(View { memory, regions }, QueueId::Shared(srq), qpn)?;
            let filling = request.as_ref().map(|_| srq);
            objects.qps.get(qpn)?.receives = Receives::Xrc { filling };
            Ok(request)
        })
    }

    fn prepare_flush(&mut self, qpn: u32) {
        let qp = self.objects.qps.table.get(qpn);
        if let Some(Receives::Own { ring, .. }) = qp.map(|qp| &qp.receives) {
            ring.demand_doorbells(self.memory);
        }
    }

    fn complete_send(
        &mut self,
        qpn: u32,
        completion: SendCompletion,
        regions: &Regions,
    ) -> Result<(), QueueFault> {
        let SendCompletion { status, length, .. } = completion;
        let (id, now, succeeded) = (completion.request.id, self.now, status == Status::Success);
        self.guard(qpn, |objects, memory| {
            let sanitizer = objects.sanitizing.as_mut().map(|it| &mut it.sanitizer);
            let ticket = sanitizer.and_then(|it| it.end_send(qpn, id, succeeded, View { memory, regions }));
            let Some(Sends { ring, cq, .. }) = &mut objects.qps.get(qpn)?.sends else {
                return Ok(());
            };
            // First, so that whoever sees the completion also finds room for another request.
            ring.release(memory)?;
            if succeeded && !completion.request.signalled {
                return Ok(());
            }
            let (cq, entry) = (*cq, send_entry(&completion));
            debug!("qp {qpn}: CQE on cq {cq}: SendCompletion {{ id: {id:x}, status: {status:?}, length: {length:x} }}");
            objects.complete(memory, now, true, Finished { qpn, cq, entry, solicited: false, ticket })
        })
    }

    fn complete_receive(
        &mut self,
        qpn: u32,
        completion: ReceiveCompletion,
    ) -> Result<(), QueueFault> {
        let now = self.now;
        self.guard(qpn, |objects, memory| {
            let ticket = objects
                .sanitizing
                .as_mut()
                .and_then(|it| it.sanitizer.end_receive(qpn));
            let qp = objects.qps.get(qpn)?;
            let (is_datagram, is_xrc) = (qp.service == Service::Ud, qp.service == Service::Xrc);
            let cq = match &mut qp.receives {
                Receives::Own { cq, .. } | Receives::Shared { cq, .. } => Some(*cq),
                Receives::Xrc { filling } => {
                    let srq = filling.take().and_then(|srq| objects.srqs.table.get(srq));
                    srq.and_then(|srq| srq.xrc).map(|xrc| xrc.cq)
                }
                Receives::None => None,
            };
            // A request can outlast its XRC SRQ, and is then nobody's.
            let Some(cq) = cq else { return Ok(()) };
            debug!("qp {qpn}: CQE on cq {cq}: {completion:x?}");
            let queue = objects.cqs.peek(cq)?;
            let mut entry =
                queue.receive_entry(&completion, is_datagram.then(|| objects.reader(queue)));
            if is_xrc {
                entry.base.wc_flags |= abi::WC_XRC;
            }
            let solicited = completion.result.is_ok_and(|received| received.solicited);
            objects.complete(
                memory,
                now,
                false,
                Finished {
                    qpn,
                    cq,
                    entry,
                    solicited,
                    ticket,
                },
            )
        })
    }

    fn notify(&mut self, qpn: u32, event: Event) {
        debug!("qp {qpn}: event {event:?}");
        // Some events promise that no completion follows.
        self.objects.write_late(self.memory, None);
        let event = match event {
            Event::Fatal => abi::EVENT_QP_FATAL,
            Event::InvalidRequest => abi::EVENT_QP_REQ_ERR,
            Event::AccessViolation => abi::EVENT_QP_ACCESS_ERR,
            Event::Established => abi::EVENT_COMM_EST,
            Event::SendsDrained => abi::EVENT_SQ_DRAINED,
            Event::LastReceive => abi::EVENT_QP_LAST_WQE_REACHED,
        };
        let handle = self.objects.qp_handle(qpn);
        self.objects.events.report(event, handle);
    }

    fn explain(&mut self, mishap: &Mishap) {
        self.objects.journal.explain(mishap);
        self.objects.sanitize(|it| it.explain(mishap));
    }
}
