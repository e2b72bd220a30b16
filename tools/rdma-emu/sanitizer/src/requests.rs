// SPDX-License-Identifier: GPL-2.0

//! The life of a request, and the rules about its memory and its slot.

use std::time::{Duration, Instant};

use rdma_emu_memory::{KeyRole, Regions, Segment};
use rdma_emu_transport::{Action, State};

use crate::queue::{Queue, Start, Tracked};
use crate::reporter::{Place, Site};
use crate::{Call, Checks, Kind, Polled, QueueId, Request, Sanitizer, Ticket, View};

/// A provider waits for us to see this many posts of each call stack.
pub const WATCHED_POSTS: u32 = 8;

/// For all queues together, which can share their pages. That takes about 150 MiB.
const MAX_TRACKED: usize = 500_000;

/// Whether the transport may take a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Now,
    /// [`Sanitizer::run`] will wake the QP.
    Later,
    /// We have seen no further send.
    None,
}

/// Returns the segments without the first `headroom` bytes. Many programs share those on purpose.
fn without(mut headroom: u32, segments: &[Segment]) -> impl Iterator<Item = Segment> {
    segments.iter().map(
        move |&Segment {
                  address,
                  length,
                  key,
              }| {
            let skipped = headroom.min(length);
            headroom -= skipped;
            Segment {
                address: address.saturating_add(skipped.into()),
                length: length - skipped,
                key,
            }
        },
    )
}

impl Sanitizer {
    /// Tells whether [`Self::posted`] has room for more. It has if a send queue could not go on.
    pub fn has_room(&self, id: QueueId) -> bool {
        let is_starved =
            |it: &Queue| matches!(id, QueueId::Send(_)) && it.started == it.outstanding.len();
        self.tracked < MAX_TRACKED || self.queues.get(&id).is_some_and(is_starved)
    }

    /// Checks the next request of a queue.
    pub fn posted(&mut self, id: QueueId, request: Request, view: View<'_>, polled: Polled<'_>) {
        let Some(queue) = self.queues.get_mut(&id) else {
            return;
        };
        let (pd, cq, ordinal) = (queue.pd, queue.cq, queue.posted);
        queue.posted += 1;
        if request.fence {
            queue.fenced = ordinal;
        }
        // What a fence waits for may well change the buffer.
        let is_final = queue
            .outstanding
            .front()
            .is_none_or(|it| it.ordinal >= queue.fenced);
        let call = Call {
            owner: queue.owner,
            stack: request.mark.stack,
        };
        let site = Site {
            call,
            place: Place::Queue(id),
            request: Some((request.id, request.subject)),
        };
        let is_watched = self
            .reporter
            .count_post(call)
            .is_some_and(|posts| posts <= WATCHED_POSTS);
        let (mut snapshot, mut has_question) = (None, false);
        // What is posted to a failed QP only comes back.
        let is_live = match id {
            QueueId::Send(qpn) | QueueId::Receive(qpn) => self
                .qps
                .get(&qpn)
                .is_some_and(|it| it.attributes.state != State::Error),
            QueueId::Shared(_) => true,
        };
        self.take_slot(id, &request, (site, is_live), polled);
        if is_live {
            self.check_keys(&request, &site, view.regions);
            if request.fills() {
                self.claim_memory((id, ordinal), &request, site, view.regions);
            } else if !self.follows_read(id, &request, &site, view.regions)
                && is_final
                && self.has(Checks::BUFFER_CHANGED)
            {
                snapshot = self.snapshots.take(view, pd, &request.segments);
            }
        }
        if let QueueId::Send(qpn) = id {
            has_question = is_live && self.inquire(qpn, &request, site);
            self.cqs.start_awaiting(cq.filter(|_| request.signalled));
        }
        self.tracked += 1;
        let start = Start::Undecided {
            is_watched,
            has_question,
        };
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.outstanding.push_back(Tracked {
                request,
                site,
                ordinal,
                snapshot,
                start,
            });
        }
    }

    fn take_slot(
        &mut self,
        id: QueueId,
        request: &Request,
        (site, is_live): (Site, bool),
        polled: Polled<'_>,
    ) {
        let Some(slots) = self.queues.get_mut(&id).and_then(|it| it.slots.as_mut()) else {
            return;
        };
        // The process may have polled again since the post.
        let polled_at_post = |cq| {
            let now = polled(cq)?;
            let since = request
                .mark
                .polled
                .map_or(0, |then| (now as u16).wrapping_sub(then));
            Some(now.saturating_sub(since.into()))
        };
        if !slots.occupy(
            request.mark.address_handle.map(|it| (it, site)),
            &polled_at_post,
        ) && is_live
        {
            let (rule, whose) = match id {
                QueueId::Send(_) => (Checks::SEND_QUEUE_OVERFLOW, "signalled completion"),
                _ => (Checks::RECEIVE_QUEUE_OVERFLOW, "completion"),
            };
            let size = slots.size;
            self.reporter.report(
                rule,
                &site,
                format_args!(
                    "does not fit a queue of {size}, in which only polling a {whose} makes room"
                ),
            );
        }
    }

    fn check_keys(&self, request: &Request, site: &Site, regions: &Regions) {
        let mut keys = request
            .segments
            .iter()
            .filter(|it| it.length > 0)
            .map(|it| it.key);
        if let Some(key) = keys.find(|&key| regions.role(key) == Some(KeyRole::Remote)) {
            self.reporter.report(
                Checks::RKEY_AS_LKEY,
                site,
                format_args!("has {key:#x} as an lkey, which is the region's rkey"),
            );
        }
    }

    /// Notes the memory that the device is to fill for `request`.
    fn claim_memory(
        &mut self,
        name: (QueueId, u64),
        request: &Request,
        site: Site,
        regions: &Regions,
    ) {
        let Some(queue) = self.queues.get(&name.0) else {
            return;
        };
        // Many programs let the results of atomics that they do not need fall on one word.
        let matters = |site: &Site| {
            site.request
                .is_some_and(|(_, it)| it.action != Action::Atomic)
        };
        let rival = without(queue.headroom, &request.segments)
            .flat_map(|segment| self.targets.under(regions, queue.pd, segment))
            .find(|it| matters(&site) && matters(&it.site));
        if let Some(rival) = rival.map(|it| &it.site) {
            let other = Some(("the other was posted", rival.call));
            self.reporter.report_with(
                Checks::OVERLAP,
                &site,
                other,
                format_args!("shares memory with {rival}, which is outstanding"),
            );
        }
        for segment in without(queue.headroom, &request.segments) {
            self.targets.add(queue.pd, segment, name, site);
        }
    }

    /// Tells whether `request` sends what an earlier read or atomic of its queue is still to bring.
    fn follows_read(&self, id: QueueId, request: &Request, site: &Site, regions: &Regions) -> bool {
        let (QueueId::Send(qpn), Some(queue)) = (id, self.queues.get(&id)) else {
            return false;
        };
        let segments = request.segments.iter();
        let targets = segments.flat_map(|&segment| self.targets.under(regions, queue.pd, segment));
        let Some(read) = targets
            .filter(|it| it.queue == id)
            .max_by_key(|it| it.ordinal)
        else {
            return false;
        };
        if read.ordinal >= queue.fenced {
            let other = Some(("the other was posted", read.site.call));
            let lacks = match self.qps.get(&qpn).map(|it| it.kind) {
                Some(Kind::Efa) => "does not wait for it",
                _ => "has no fence",
            };
            self.reporter.report_with(
                Checks::MISSING_FENCE,
                site,
                other,
                format_args!("uses the target of {}, and {lacks}", read.site),
            );
        }
        true
    }

    /// Takes a request off the record.
    pub(crate) fn retire(&mut self, id: QueueId, index: usize) -> Option<Tracked> {
        let queue = self.queues.get_mut(&id)?;
        let tracked = queue.outstanding.remove(index)?;
        self.tracked -= 1;
        queue.started -= usize::from(index < queue.started);
        if tracked.request.fills() {
            for segment in without(queue.headroom, &tracked.request.segments) {
                self.targets
                    .remove(queue.pd, segment, (id, tracked.ordinal));
            }
        }
        Some(tracked)
    }

    /// Decides whether the transport may take the next send of a QP. If so, it must.
    pub fn start_send(&mut self, qpn: u32, now: Instant) -> Turn {
        let Some(queue) = self.queues.get_mut(&QueueId::Send(qpn)) else {
            return Turn::Now;
        };
        let Some(next) = queue.outstanding.get_mut(queue.started) else {
            return Turn::None;
        };
        if let Start::Undecided {
            is_watched,
            has_question,
        } = next.start
        {
            let delay = if is_watched {
                self.pace.long_delay()
            } else {
                self.pace.delay(now)
            };
            let delay = delay.or(has_question.then_some(Duration::from_nanos(1)));
            self.starts.extend(delay.map(|delay| (now + delay, qpn)));
            next.start = Start::At(now + delay.unwrap_or_default());
        }
        if matches!(next.start, Start::At(time) if time > now) {
            return Turn::Later;
        }
        queue.started += 1;
        Turn::Now
    }

    /// Notes that the transport is done with the send `id`. Returns a ticket for its completion.
    pub fn end_send(
        &mut self,
        qpn: u32,
        id: u64,
        succeeded: bool,
        view: View<'_>,
    ) -> Option<Ticket> {
        let name = QueueId::Send(qpn);
        let queue = self.queues.get(&name)?;
        let index = queue
            .outstanding
            .range(..queue.started)
            .position(|it| it.request.id == id);
        let Tracked {
            request,
            site,
            snapshot,
            ..
        } = self.retire(name, index.unwrap_or(0))?;
        let queue = self.queues.get_mut(&name)?;
        let mut changed = |old| {
            self.snapshots
                .sees_change(view, queue.pd, &request.segments, old)
        };
        if succeeded && snapshot.is_some_and(&mut changed) {
            self.reporter.report(
                Checks::BUFFER_CHANGED,
                &site,
                format_args!("had its buffer changed before it completed"),
            );
        }
        let slots = queue
            .slots
            .as_mut()
            .map_or(0, |it| it.end(request.signalled || !succeeded));
        Some(Ticket {
            qpn,
            queue: name,
            site,
            slots,
            is_awaited: request.signalled,
        })
    }

    /// Notes that the QP `qpn` has taken the oldest request of a receive queue.
    pub fn start_receive(&mut self, id: QueueId, qpn: u32) {
        let taken = self.retire(id, 0).map(|it| (id, it.site));
        if let Some(qp) = self.qps.get_mut(&qpn) {
            qp.filling = taken;
            if let QueueId::Shared(_) = id {
                qp.lenders.insert(id);
            }
        }
    }

    /// Notes that the transport is done with that. Returns a ticket for its completion.
    pub fn end_receive(&mut self, qpn: u32) -> Option<Ticket> {
        let (queue, site) = self.qps.get_mut(&qpn)?.filling.take()?;
        Some(Ticket {
            qpn,
            queue,
            site,
            slots: 1,
            is_awaited: false,
        })
    }
}
