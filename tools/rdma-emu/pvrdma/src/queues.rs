// SPDX-License-Identifier: GPL-2.0

//! The transport's view of the guest's queues.

use log::debug;
use rdma_emu_memory::GuestMemory;
use rdma_emu_transport::wire::Service;
use rdma_emu_transport::{
    Event, QueueFault, Queues, ReceiveCompletion, ReceiveRequest, SendCompletion, SendRequest,
    Status,
};

use crate::Features;
use crate::abi::{self, LargeCqe};
use crate::cq::{Cq, Reader, send_entry};
use crate::objects::{FIRST_USER_PAGE, KERNEL_CONTEXT, Objects, Receives};
use crate::refusal::Refusal;
use crate::wqe::{SendReader, take_receive};

/// The queues of [`Objects`], with the memory that they are in.
pub(crate) struct GuestQueues<'a> {
    pub(crate) objects: &'a mut Objects,
    pub(crate) memory: &'a GuestMemory,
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
}

impl Objects {
    /// Returns who reads the completions of `cq`.
    fn reader(&self, cq: &Cq) -> Reader {
        let is_kernel = cq.context == KERNEL_CONTEXT && !self.passes_for_kernel(FIRST_USER_PAGE);
        match is_kernel || cq.flags.extended {
            true => Reader::Informed {
                knows_vlans: self.features.contains(Features::LINK),
            },
            false => Reader::StockProvider,
        }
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

    fn complete(
        &mut self,
        memory: &GuestMemory,
        (qpn, handle): (u32, u32),
        mut entry: LargeCqe,
        solicited: bool,
    ) -> Result<(), Refusal> {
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
        let push = |notify, _| Ok(notify | cq.push(memory, &entry, solicited)?);
        let pushed = copies.and_then(|copies| (0..copies).try_fold(false, push));
        let notify = pushed.inspect_err(|_| {
            if !std::mem::replace(&mut cq.failed, true) {
                self.events.report(abi::EVENT_CQ_ERR, handle);
            }
        })?;
        if notify {
            self.events.notify(flags.vector, handle);
        }
        Ok(())
    }
}

impl Queues for GuestQueues<'_> {
    fn next_send(&mut self, qpn: u32) -> Result<Option<SendRequest>, QueueFault> {
        self.guard(qpn, |objects, memory| {
            let reader = SendReader {
                memory,
                budget: &objects.budget,
                features: objects.features,
            };
            let request = reader.take(qpn, objects.qps.get(qpn)?)?;
            Ok(request.inspect(|request| debug!("qp {qpn}: WQE {request:x?}")))
        })
    }

    fn next_receive(&mut self, qpn: u32) -> Result<Option<ReceiveRequest>, QueueFault> {
        self.guard(qpn, |objects, memory| {
            let qp = objects.qps.get(qpn)?;
            let request = match qp.receives {
                Receives::Own { ref mut ring, .. } => take_receive(memory, ring, qp.pd)?,
                Receives::Shared { srq, .. } => objects.take_shared_receive(memory, srq)?,
                Receives::Xrc { .. } | Receives::None => None,
            };
            Ok(request.inspect(|request| debug!("qp {qpn}: WQE {request:x?}")))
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
    ) -> Result<Option<ReceiveRequest>, QueueFault> {
        if self.xrc_pd(qpn, srq).is_none() {
            return Ok(None);
        }
        self.guard(qpn, |objects, memory| {
            let request = objects.take_shared_receive(memory, srq)?;
            let filling = request.as_ref().map(|_| srq);
            objects.qps.get(qpn)?.receives = Receives::Xrc { filling };
            Ok(request.inspect(|request| debug!("qp {qpn}: WQE of srq {srq} {request:x?}")))
        })
    }

    fn prepare_flush(&mut self, qpn: u32) {
        let qp = self.objects.qps.table.get(qpn);
        if let Some(Receives::Own { ring, .. }) = qp.map(|qp| &qp.receives) {
            ring.demand_doorbells(self.memory);
        }
    }

    fn complete_send(&mut self, qpn: u32, completion: SendCompletion) -> Result<(), QueueFault> {
        self.guard(qpn, |objects, memory| {
            let Some(sends) = &mut objects.qps.get(qpn)?.sends else {
                return Ok(());
            };
            // First, so that whoever sees the completion also finds room for another request.
            sends.ring.release(memory)?;
            let (cq, SendCompletion { request, status, length }) = (sends.cq, &completion);
            if !request.signalled && *status == Status::Success {
                return Ok(());
            }
            let id = request.id;
            debug!("qp {qpn}: CQE on cq {cq}: SendCompletion {{ id: {id:x}, status: {status:?}, length: {length:x} }}");
            objects.complete(memory, (qpn, cq), send_entry(&completion), false)
        })
    }

    fn complete_receive(
        &mut self,
        qpn: u32,
        completion: ReceiveCompletion,
    ) -> Result<(), QueueFault> {
        self.guard(qpn, |objects, memory| {
            let qp = objects.qps.get(qpn)?;
            let is_datagram = qp.service == Service::Ud;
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
            let entry =
                queue.receive_entry(&completion, is_datagram.then(|| objects.reader(queue)));
            let solicited = completion.result.is_ok_and(|received| received.solicited);
            objects.complete(memory, (qpn, cq), entry, solicited)
        })
    }

    fn notify(&mut self, qpn: u32, event: Event) {
        debug!("qp {qpn}: event {event:?}");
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
}
