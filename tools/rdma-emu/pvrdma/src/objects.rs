// SPDX-License-Identifier: GPL-2.0

//! The objects that the guest has created, and the transport's view of their queues.

use std::time::Instant;

use log::debug;
use rdma_emu_faults::Faults;
use rdma_emu_memory::{GuestMemory, PageBudget};
use rdma_emu_model::Handles;
use rdma_emu_transport::wire::Service;
use rdma_emu_transport::{
    Event, GSI_QPN, QueueFault, Queues, ReceiveCompletion, ReceiveRequest, SendCompletion,
    SendRequest, Status,
};

use crate::abi::LargeCqe;
use crate::cq::{Cq, Reader, send_entry};
use crate::events::Events;
use crate::limits::*;
use crate::refusal::Refusal;
use crate::ring::WorkRing;
use crate::watch::Watched;
use crate::wqe::{SendReader, Writer, take_receive};
use crate::{Features, Profile, abi};

/// A context's handle is the index of its doorbell page, and the first page is the kernel's.
pub(crate) const KERNEL_CONTEXT: u32 = 0;
pub(crate) const FIRST_USER_PAGE: u32 = 1;

pub(crate) struct Pd {
    pub(crate) context: u32,
    pub(crate) users: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct XrcSrq {
    /// The PD that stands for its XRC domain.
    pub(crate) domain: u32,
    pub(crate) cq: u32,
}

pub(crate) struct Srq {
    pub(crate) pd: u32,
    pub(crate) xrc: Option<XrcSrq>,
    pub(crate) users: u32,
    pub(crate) ring: WorkRing,
    /// Falling below this many requests is an event. 0 is disarmed.
    pub(crate) limit: u32,
    pub(crate) failed: bool,
}

pub(crate) struct Sends {
    pub(crate) ring: WorkRing,
    pub(crate) cq: u32,
    pub(crate) signal_all: bool,
    pub(crate) writer: Writer,
}

pub(crate) enum Receives {
    Own {
        ring: WorkRing,
        cq: u32,
    },
    Shared {
        srq: u32,
        cq: u32,
    },
    /// An XRC target, and the SRQ of the request that it has taken and not yet completed.
    Xrc {
        filling: Option<u32>,
    },
    /// An XRC initiator.
    None,
}

pub(crate) struct Qp {
    pub(crate) service: Service,
    pub(crate) context: u32,
    /// That of an XRC target stands for its XRC domain.
    pub(crate) pd: u32,
    /// An XRC target has none.
    pub(crate) sends: Option<Sends>,
    pub(crate) receives: Receives,
    /// Its datagrams for a group that it is in come back to it.
    pub(crate) hears_itself: bool,
    /// As the guest gave it, for queries.
    pub(crate) address: abi::AhAttr,
}

impl Qp {
    pub(crate) fn send_ring(&mut self) -> Option<&mut WorkRing> {
        self.sends.as_mut().map(|sends| &mut sends.ring)
    }
}

pub(crate) struct Objects {
    /// The lower of the device's and the driver's.
    pub(crate) version: u32,
    pub(crate) features: Features,
    pub(crate) profile: Profile,
    pub(crate) budget: PageBudget,
    pub(crate) events: Events,
    pub(crate) faults: Faults,
    /// A fatal fault has stopped the device until its next reset.
    pub(crate) halted: bool,
    /// What the driver was last told.
    pub(crate) link_down: bool,
    /// For each context that exists, how many PDs and CQs it has.
    pub(crate) contexts: Vec<Option<u32>>,
    pub(crate) pds: Handles<Pd>,
    pub(crate) cqs: Handles<Cq>,
    pub(crate) srqs: Handles<Srq>,
    /// By number, which is not always the handle.
    pub(crate) qps: Handles<Qp>,
    pub(crate) watched: Watched,
    started: Instant,
}

impl Objects {
    pub(crate) fn new(
        (version, features): (u32, Features),
        profile: Profile,
        budget: PageBudget,
        events: Events,
        faults: Faults,
    ) -> Self {
        let mut contexts = vec![None; MAX_UAR as usize];
        contexts[KERNEL_CONTEXT as usize] = Some(0);
        Self {
            version,
            features,
            profile,
            budget,
            events,
            faults,
            halted: false,
            link_down: false,
            contexts,
            pds: Handles::new("PD", 0..MAX_PD),
            cqs: Handles::new("CQ", 0..MAX_CQ),
            srqs: Handles::new("SRQ", 0..MAX_SRQ),
            qps: Handles::new(
                "QP",
                GSI_QPN + 1..profile.max_qp() + Self::qpn_offset(version),
            ),
            watched: Watched::default(),
            started: Instant::now(),
        }
    }

    /// Returns the nanoseconds that timestamps count.
    pub(crate) fn clock(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// No QP has number 0, so where handles may differ from numbers, they start one lower and
    /// every handle below the cap is of use. Handle 0, which users must not get, is the GSI QP's.
    fn qpn_offset(version: u32) -> u32 {
        u32::from(version >= abi::QPHANDLE_VERSION)
    }

    pub(crate) fn qp_number(&self, handle: u32) -> u32 {
        handle.saturating_add(Self::qpn_offset(self.version))
    }

    pub(crate) fn qp_handle(&self, qpn: u32) -> u32 {
        qpn - Self::qpn_offset(self.version)
    }

    /// Tells whether whoever posts to a context's rings leaves out the doorbells that are waived.
    pub(crate) fn has_quiet_doorbells(&self, context: u32, is_extended: bool) -> bool {
        (context == KERNEL_CONTEXT || is_extended)
            && self.features.contains(Features::QUIET_DOORBELLS)
    }

    /// Tells whether a process has the doorbell `page`, and the same handle as the kernel. The
    /// device then cannot tell the two apart.
    pub(crate) fn passes_for_kernel(&self, page: u32) -> bool {
        self.profile == Profile::Esxi
            && page == FIRST_USER_PAGE
            && self.contexts[page as usize].is_some()
    }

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

    /// Returns a context's count of users.
    pub(crate) fn context(&mut self, handle: u32) -> Result<&mut u32, Refusal> {
        let context = self
            .contexts
            .get_mut(handle as usize)
            .and_then(Option::as_mut);
        context.ok_or(Refusal::Unknown("context", handle))
    }
}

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
