// SPDX-License-Identifier: GPL-2.0

//! The lives of objects, and the rules about their ends.

use rdma_emu_memory::{AccessError, Regions};
use rdma_emu_transport::wire::GRH_SIZE;
use rdma_emu_transport::{Attributes, Cause, Mishap, Outcome, Peer, State};
use rustc_hash::FxHashSet;

use crate::queue::Queue;
use crate::reporter::{Place, Site};
use crate::slots::Slots;
use crate::{Call, Checks, Owner, Polled, QueueId, Sanitizer};

const MAX_ORPHANS: usize = 64;
const UNLIMITED_RNR_RETRIES: u8 = 7;

/// The kinds of QP that differ in their rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Reliable,
    Unreliable,
    Datagram,
    /// It has no connections and no fences, and fails a send to a QP that is not ready.
    Efa,
}

pub struct NewQp {
    pub owner: Owner,
    pub kind: Kind,
    pub pd: u32,
    /// For each queue of its own, the CQ, and the size if the device sees polls.
    pub sends: Option<(u32, Option<u32>)>,
    pub receives: Option<(u32, Option<u32>)>,
    /// Whether each receive starts with room for a datagram's header.
    pub has_headers: bool,
}

pub(crate) struct Qp {
    pub(crate) kind: Kind,
    /// As its owner has set them, and so with the first PSNs.
    pub(crate) attributes: Attributes,
    /// It has never been out of reset.
    pub(crate) is_new: bool,
    pub(crate) has_sent: bool,
    /// The peers, and their keys, that it has asked about.
    pub(crate) asked: FxHashSet<(Peer, Option<u32>)>,
    /// The receive that a message has begun on.
    pub(crate) filling: Option<(QueueId, Site)>,
    /// The shared queues that it has taken from.
    pub(crate) lenders: FxHashSet<QueueId>,
}

impl Qp {
    fn new(kind: Kind, is_new: bool) -> Self {
        Self {
            kind,
            attributes: Attributes::default(),
            is_new,
            has_sent: false,
            asked: Default::default(),
            filling: None,
            lenders: Default::default(),
        }
    }

    pub(crate) fn peer(&self) -> Option<Peer> {
        let path = self
            .attributes
            .path
            .filter(|_| self.kind != Kind::Datagram)?;
        Some(Peer {
            mac: path.dmac,
            qpn: Some(self.attributes.dest_qp),
        })
    }
}

impl Sanitizer {
    /// Counts a QP, a CQ or a region that `owner` has created.
    pub fn count_creation(&mut self, owner: Owner) {
        self.reporter
            .process(owner)
            .into_iter()
            .for_each(|it| it.objects += 1);
    }

    /// Counts one that it has asked to destroy.
    pub fn count_destruction(&mut self, owner: Owner) {
        if let Some(process) = self.reporter.process(owner) {
            process.objects = process.objects.saturating_sub(1);
        }
    }

    pub fn destroy_context(&mut self, owner: Owner) {
        if let Some(count @ 1..) = self.reporter.process(owner).map(|it| it.objects) {
            let site = Site {
                call: Call { owner, stack: 0 },
                place: Place::Context,
                request: None,
            };
            let rule = Checks::OBJECTS_LEFT;
            self.reporter.report(
                rule,
                &site,
                format_args!("left {count} of its QPs, CQs and regions to the kernel"),
            );
        }
        self.reporter.forget(owner);
        self.orphans.retain(|(_, site)| site.call.owner != owner);
    }

    pub fn create_qp(&mut self, qpn: u32, new: &NewQp) {
        self.count_creation(new.owner);
        self.qps.insert(qpn, Qp::new(new.kind, true));
        for (id, shape) in [
            (QueueId::Send(qpn), new.sends),
            (QueueId::Receive(qpn), new.receives),
        ] {
            let Some((cq, size)) = shape else { continue };
            let mut queue = Queue::new(new.owner, new.pd, Some(cq), size);
            if new.has_headers && id == QueueId::Receive(qpn) {
                queue.headroom = GRH_SIZE as u32;
            }
            self.queues.insert(id, queue);
        }
    }

    pub fn modify_qp(&mut self, qpn: u32, mut new: Attributes) {
        if new.state == State::Reset {
            return self.reset_qp(qpn);
        }
        let Some(qp) = self.qps.get_mut(&qpn) else {
            return;
        };
        if qp.attributes.state != State::Init {
            new.receive_psn = qp.attributes.receive_psn;
        }
        if qp.attributes.state != State::ReadyToReceive {
            new.send_psn = qp.attributes.send_psn;
        }
        (qp.attributes, qp.is_new) = (new, false);
    }

    fn reset_qp(&mut self, qpn: u32) {
        let Some(qp) = self.qps.get_mut(&qpn) else {
            return;
        };
        let old = std::mem::replace(qp, Qp::new(qp.kind, qp.is_new));
        for id in old.lenders {
            if let Some(slots) = self.queues.get_mut(&id).and_then(|it| it.slots.as_mut()) {
                slots.release(qpn, old.filling.is_some_and(|(from, _)| from == id).into());
            }
        }
        self.empty(QueueId::Send(qpn));
        self.empty(QueueId::Receive(qpn));
    }

    fn empty(&mut self, id: QueueId) {
        while let Some(tracked) = self.retire(id, 0) {
            if let (QueueId::Send(_), true) = (id, tracked.request.signalled) {
                self.cqs
                    .stop_awaiting(self.queues.get(&id).and_then(|it| it.cq));
            }
        }
        if let Some(slots) = self.queues.get_mut(&id).and_then(|it| it.slots.as_mut()) {
            *slots = Slots::new(slots.size);
        }
    }

    pub fn destroy_qp(&mut self, qpn: u32) {
        self.reset_qp(qpn);
        self.qps.remove(&qpn);
        self.queues.remove(&QueueId::Send(qpn));
        self.queues.remove(&QueueId::Receive(qpn));
    }

    pub fn create_srq(&mut self, srq: u32, owner: Owner, pd: u32, size: u32) {
        self.queues.insert(
            QueueId::Shared(srq),
            Queue::new(owner, pd, None, Some(size)),
        );
    }

    pub fn destroy_srq(&mut self, srq: u32) {
        self.empty(QueueId::Shared(srq));
        self.queues.remove(&QueueId::Shared(srq));
    }

    /// Learns how many requests a queue has been said to hold.
    pub fn resize_queue(&mut self, id: QueueId, size: u32) {
        if let Some(slots) = self.queues.get_mut(&id).and_then(|it| it.slots.as_mut()) {
            slots.size = size;
        }
    }

    fn user_of_region(&self, region: u32, live: &[QueueId]) -> Option<Site> {
        let mut queues = live.iter().filter_map(|id| self.queues.get(id));
        queues.find_map(|it| it.user_of_region(region)).copied()
    }

    /// Checks a `call` to destroy the region of `key`, against the `live` queues that can use it.
    pub fn destroy_region(&self, key: u32, call: Call, live: &[QueueId]) {
        if let Some(site) = self.user_of_region(Regions::handle(key), live) {
            let (rule, other) = (Checks::REGION_IN_USE, Some(("deregistered", call)));
            self.reporter.report_with(
                rule,
                &site,
                other,
                format_args!("is outstanding as its region {key:#x} is deregistered"),
            );
        }
    }

    /// Notes the end of a region. That may be the kernel clearing up after a process, in an order
    /// of its own, so a request is at fault only if it comes to fail for the key.
    pub fn lose_region(&mut self, region: u32, live: &[QueueId]) {
        let site = self.user_of_region(region, live);
        if let Some(site) = site.filter(|it| self.reporter.process(it.call.owner).is_none()) {
            self.orphans.truncate(MAX_ORPHANS - 1);
            self.orphans.push_front((region, site));
        }
    }

    /// Checks the end of an address handle, against the `live` queues that can still use it.
    pub fn destroy_address_handle(
        &mut self,
        handle: u32,
        call: Option<Call>,
        live: &[QueueId],
        polled: Polled<'_>,
    ) {
        for id in live {
            let Some(queue) = self.queues.get_mut(id) else {
                continue;
            };
            while queue.user_of_address(handle).is_some()
                && queue.slots.as_mut().is_some_and(|it| it.free_one(polled))
            {}
            if let Some(site) = queue.user_of_address(handle) {
                let (rule, other) = (Checks::AH_IN_USE, call.map(|call| ("destroyed", call)));
                return self.reporter.report_with(
                    rule,
                    site,
                    other,
                    format_args!("is outstanding as its address handle is destroyed"),
                );
            }
        }
    }

    /// Learns what has gone wrong in the transport.
    pub fn explain(&mut self, mishap: &Mishap) {
        match (mishap.outcome, mishap.cause) {
            (Outcome::Failed { .. }, Cause::Access(AccessError::UnknownKey(key))) => {
                let orphan = self
                    .orphans
                    .iter()
                    .find(|(region, _)| *region == Regions::handle(key));
                if let Some((_, site)) = orphan {
                    self.reporter.report(
                        Checks::REGION_IN_USE,
                        site,
                        format_args!("was outstanding as its region {key:#x} was deregistered"),
                    );
                }
            }
            (Outcome::Failed { .. } | Outcome::Delayed { .. }, Cause::NoReceive) => {
                let qp = self
                    .qps
                    .get(&mishap.qpn)
                    .filter(|it| it.kind == Kind::Reliable);
                let retries = qp
                    .map(|it| it.attributes.rnr_retry)
                    .filter(|&it| it != UNLIMITED_RNR_RETRIES);
                let oldest = self
                    .queues
                    .get(&QueueId::Send(mishap.qpn))
                    .and_then(|it| it.outstanding.front());
                if let Some((retries, oldest)) = retries.zip(oldest) {
                    self.reporter.report(
                        Checks::NO_RECEIVE,
                        &oldest.site,
                        format_args!("found no receive, and rnr_retry is only {retries}"),
                    );
                }
            }
            _ => {}
        }
    }
}
