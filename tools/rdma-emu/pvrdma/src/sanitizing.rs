// SPDX-License-Identifier: GPL-2.0

//! What the device does only for its sanitizer: it reads requests early, and completes them late.

use std::collections::HashMap;
use std::time::Instant;

use rdma_emu_memory::{GuestMemory, Regions};
use rdma_emu_model::Handles;
use rdma_emu_sanitizer::{Arming, Kind, Late, Mark, NewQp, QueueId, Request, Sanitizer, View};
use rdma_emu_transport::wire::Service;
use rdma_emu_transport::{GSI_QPN, Link, Transport};

use crate::abi;
use crate::cq::{Cq, spoil};
use crate::limits::MAX_MR;
use crate::notifier::Arm;
use crate::objects::{Objects, Qp, Receives};
use crate::queues::Finished;
use crate::wqe::{SendReader, read_receive};

/// For QPs, and for the upper 24 bits of keys. The highest QP number is for multicast.
const LARGE_NUMBERS: std::ops::Range<u32> = 0x80_0000..0xc0_0000;

const _: () = assert!(abi::WATCHED_POSTS == rdma_emu_sanitizer::WATCHED_POSTS);

pub(crate) struct Sanitizing {
    pub(crate) sanitizer: Sanitizer,
    late: Late<Finished>,
    /// The words of each context's unfinished note.
    pub(crate) notes: HashMap<u32, Vec<u32>>,
}

impl Sanitizing {
    /// Returns the completions that are to be written at once.
    pub(crate) fn admit(
        &mut self,
        now: Instant,
        is_send: bool,
        mut finished: Finished,
    ) -> Vec<Finished> {
        let (cqe, sanitizer) = (&mut finished.entry.base, &mut self.sanitizer);
        let has_failed = cqe.status != abi::WC_SUCCESS;
        if has_failed {
            sanitizer
                .rubbish()
                .into_iter()
                .for_each(|random| spoil(cqe, random));
        }
        let is_watched = finished.qpn != GSI_QPN;
        self.late
            .admit((finished.qpn, is_send), finished, has_failed, || {
                is_watched.then(|| sanitizer.lateness(now))?
            })
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.sanitizer
            .deadline()
            .into_iter()
            .chain(self.late.deadline())
            .min()
    }
}

pub(crate) fn polled(cqs: &Handles<Cq>, memory: &GuestMemory, cq: u32) -> Option<u64> {
    cqs.table.get(cq)?.ring.consumed(memory)
}

impl Objects {
    /// Puts new objects under `sanitizer`, and returns the table for their regions.
    pub(crate) fn start_sanitizing(&mut self, mut sanitizer: Sanitizer) -> Regions {
        // Before that version a QP's number is also its handle, which has to be small.
        if self.version >= abi::QPHANDLE_VERSION {
            self.qps.table.shuffle(sanitizer.shuffle(LARGE_NUMBERS));
        }
        let regions = sanitizer.regions(MAX_MR, LARGE_NUMBERS);
        let (late, notes) = Default::default();
        self.sanitizing = Some(Box::new(Sanitizing {
            sanitizer,
            late,
            notes,
        }));
        regions
    }

    pub(crate) fn run_sanitizer(
        &mut self,
        transport: &mut Transport,
        memory: &GuestMemory,
        link: &mut dyn Link,
        now: Instant,
    ) {
        if let Some(it) = &mut self.sanitizing {
            it.sanitizer
                .run(transport, link, now, &|cq| polled(&self.cqs, memory, cq));
            self.write_late(memory, Some(now));
        }
    }

    /// Writes the completions that are due `now`, or else all.
    pub(crate) fn write_late(&mut self, memory: &GuestMemory, now: Option<Instant>) {
        for finished in self
            .sanitizing
            .as_mut()
            .map(|it| it.late.release(now))
            .unwrap_or_default()
        {
            // A CQ that fails says so itself, and stops the QP at its next completion.
            let _ = self.write(memory, finished);
        }
    }

    /// Shows the sanitizer the requests that have been posted to `queue` since the last call.
    #[inline]
    pub(crate) fn look_ahead(&mut self, queue: QueueId, view: View<'_>) {
        // The core's management datagrams are not the user's.
        if self.sanitizing.is_some()
            && !matches!(queue, QueueId::Send(GSI_QPN) | QueueId::Receive(GSI_QPN))
        {
            while self
                .sanitizing
                .as_ref()
                .is_some_and(|it| it.sanitizer.has_room(queue))
            {
                let Some(request) = self.peek(queue, view.memory) else {
                    return;
                };
                let Some(it) = &mut self.sanitizing else {
                    return;
                };
                it.sanitizer.posted(queue, request, view, &|cq| {
                    polled(&self.cqs, view.memory, cq)
                });
            }
        }
    }

    fn peek(&mut self, queue: QueueId, memory: &GuestMemory) -> Option<Request> {
        let (ring, pd) = match queue {
            QueueId::Send(qpn) => {
                let Qp { sends, service, .. } = self.qps.table.get_mut(qpn)?;
                let (sends, budget, features) = (sends.as_mut()?, &self.budget, self.features);
                let entry = sends.ring.peek(memory)?;
                let read = SendReader {
                    memory,
                    budget,
                    features,
                }
                .read((qpn, *service), sends, entry);
                return Some(read.map_or(Request::unknown(0), |(it, mark)| Request {
                    mark,
                    ..it.into()
                }));
            }
            QueueId::Receive(qpn) => match self.qps.table.get_mut(qpn)? {
                Qp {
                    receives: Receives::Own { ring, .. },
                    pd,
                    ..
                } => (ring, *pd),
                _ => return None,
            },
            QueueId::Shared(srq) => self
                .srqs
                .table
                .get_mut(srq)
                .map(|it| (&mut it.ring, it.pd))?,
        };
        let entry = ring.peek(memory)?;
        Some(
            read_receive(memory, ring, entry, pd).map_or(Request::unknown(0), |(it, mark)| {
                // A shared queue has no CQ whose polls its provider could count.
                let polled = mark.polled.filter(|_| !matches!(queue, QueueId::Shared(_)));
                Request {
                    mark: Mark { polled, ..mark },
                    ..it.into()
                }
            }),
        )
    }

    /// Looks ahead in both queues of a QP.
    pub(crate) fn look_at_qp(&mut self, qpn: u32, view: View<'_>) {
        self.look_ahead(QueueId::Send(qpn), view);
        self.look_ahead(QueueId::Receive(qpn), view);
    }

    /// Returns the queues whose requests can still be carried out, and looks ahead in them.
    pub(crate) fn live_queues(
        &mut self,
        transport: &Transport,
        memory: &GuestMemory,
    ) -> Vec<QueueId> {
        let is_live = |&(qpn, _): &(u32, &Qp)| {
            transport
                .query_qp(qpn)
                .is_some_and(|it| it.state.receives())
        };
        let (mut own, mut shared) = (Vec::new(), std::collections::BTreeSet::new());
        for (qpn, qp) in self.qps.table.iter().filter(is_live) {
            own.extend([QueueId::Send(qpn), QueueId::Receive(qpn)]);
            match qp.receives {
                Receives::Shared { srq, .. } => shared.extend([srq]),
                Receives::Xrc { .. } => {
                    let srqs = self.srqs.table.iter();
                    shared.extend(
                        srqs.filter_map(|(handle, it)| (it.xrc?.domain == qp.pd).then_some(handle)),
                    );
                }
                _ => {}
            }
        }
        own.extend(shared.into_iter().map(QueueId::Shared));
        let view = View {
            memory,
            regions: transport.regions(),
        };
        own.iter().for_each(|&queue| self.look_ahead(queue, view));
        own
    }

    pub(crate) fn introduce_qp(&mut self, qpn: u32) {
        let Some(qp) = self.qps.table.get(qpn).filter(|_| qpn != GSI_QPN) else {
            return;
        };
        let new = NewQp {
            owner: self.owner(qp.context),
            kind: match qp.service {
                Service::Rc | Service::Xrc => Kind::Reliable,
                Service::Uc => Kind::Unreliable,
                Service::Ud => Kind::Datagram,
            },
            pd: qp.pd,
            sends: qp.sends.as_ref().map(|it| (it.cq, Some(it.ring.depth()))),
            receives: match &qp.receives {
                Receives::Own { ring, cq } => Some((*cq, Some(ring.depth()))),
                _ => None,
            },
            has_headers: qp.service == Service::Ud,
        };
        self.sanitize(|it| it.create_qp(qpn, &new));
    }

    /// Tells the sanitizer that a CQ has just been armed, and whether that `notifies`.
    pub(crate) fn note_arming(
        &mut self,
        memory: &GuestMemory,
        handle: u32,
        arm: Arm,
        notifies: bool,
    ) {
        let (Some(it), Some(Cq { ring, .. })) = (&mut self.sanitizing, self.cqs.table.get(handle))
        else {
            return;
        };
        if let Some(polled) = ring.consumed(memory) {
            let (unread, is_for_all) = ((ring.produced() - polled) as u32, arm == Arm::Any);
            it.sanitizer.arm(
                handle,
                &Arming {
                    polled,
                    unread,
                    is_for_all,
                    notifies,
                },
            );
        }
    }
}
