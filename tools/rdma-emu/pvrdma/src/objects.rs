// SPDX-License-Identifier: GPL-2.0

//! The objects that the guest has created.

use std::time::Instant;

use rdma_emu_faults::Faults;
use rdma_emu_memory::PageBudget;
use rdma_emu_model::Handles;
use rdma_emu_sanitizer::{Journal, Owner, Sanitizer};
use rdma_emu_transport::GSI_QPN;
use rdma_emu_transport::wire::Service;

use crate::cq::Cq;
use crate::events::Events;
use crate::lead::Lead;
use crate::limits::*;
use crate::refusal::Refusal;
use crate::ring::WorkRing;
use crate::sanitizing::Sanitizing;
use crate::wqe::Writer;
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
    /// The QPs whose send rings are watched.
    pub(crate) watched: Vec<u32>,
    pub(crate) lead: Lead,
    pub(crate) journal: Journal,
    pub(crate) sanitizing: Option<Box<Sanitizing>>,
    started: Instant,
}

impl Objects {
    pub(crate) fn new(
        (version, features): (u32, Features),
        profile: Profile,
        budget: PageBudget,
        events: Events,
        (faults, journal): (Faults, Journal),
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
            watched: Vec::new(),
            lead: Lead::default(),
            journal,
            sanitizing: None,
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
        // A handle that no QP can have must not pass for a number.
        let slot = handle.min(abi::CQE_QP_MASK) + Self::qpn_offset(self.version);
        self.qps.table.handle(slot)
    }

    pub(crate) fn qp_handle(&self, qpn: u32) -> u32 {
        self.qps.table.slot(qpn).unwrap_or(qpn) - Self::qpn_offset(self.version)
    }

    /// Has `tell` tell the sanitizer something, if there is one.
    pub(crate) fn sanitize(&mut self, tell: impl FnOnce(&mut Sanitizer)) {
        if let Some(sanitizing) = &mut self.sanitizing {
            tell(&mut sanitizing.sanitizer);
        }
    }

    /// Tells whether the requests of `context` can have marks for the sanitizer.
    pub(crate) fn has_marks(&self, context: u32) -> bool {
        self.sanitizing.is_some() && context != KERNEL_CONTEXT
    }

    pub(crate) fn owner(&self, context: u32) -> Owner {
        match context == KERNEL_CONTEXT && !self.passes_for_kernel(FIRST_USER_PAGE) {
            true => Owner::Kernel,
            false => Owner::Context(context),
        }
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

    /// Returns a context's count of users.
    pub(crate) fn context(&mut self, handle: u32) -> Result<&mut u32, Refusal> {
        let context = self
            .contexts
            .get_mut(handle as usize)
            .and_then(Option::as_mut);
        context.ok_or(Refusal::Unknown("context", handle))
    }
}
