// SPDX-License-Identifier: GPL-2.0

//! The rings of asynchronous events and of CQ notifications.

use std::collections::{HashSet, VecDeque};

use log::debug;
use rdma_emu_faults::Faults;
use rdma_emu_memory::{GuestMemory, PAGE_SIZE, PageBudget};
use zerocopy::IntoBytes;

use crate::abi;
use crate::faults::{EVENTS, NOTIFICATIONS};
use crate::refusal::{Refusal, ensure};
use crate::ring::{PageDirectory, ResultRing};

const MAX_RING_PAGES: u32 = 1024;

/// An entry of either ring. A CQ notification uses only the first word.
type Entry = [u32; 2];

struct EventRing {
    ring: ResultRing,
    /// Entries wait here for room. None is here twice, so the number of objects bounds them.
    backlog: VecDeque<Entry>,
    in_backlog: HashSet<Entry>,
}

impl EventRing {
    fn new(
        memory: &GuestMemory,
        budget: &PageBudget,
        info: abi::RingPages,
        stride: usize,
        (faults, name): (&Faults, &'static str),
    ) -> Result<Self, Refusal> {
        ensure(
            (2..=MAX_RING_PAGES).contains(&info.num_pages),
            "an event ring's size is out of range",
        )?;
        let slots = (info.num_pages - 1) * (PAGE_SIZE as u32 / stride as u32);
        // The C driver masks indices as if `slots` were a power of two. It is not, and the ring
        // then wraps at the largest power of two that divides it.
        let depth = 1 << slots.trailing_zeros();
        let directory = PageDirectory {
            memory,
            budget,
            address: info.pdir_dma,
            len: info.num_pages,
            max_len: MAX_RING_PAGES,
        };
        Ok(Self {
            ring: ResultRing::new(&directory, depth, stride)?.exposed(faults, name),
            backlog: VecDeque::new(),
            in_backlog: HashSet::new(),
        })
    }

    fn post(&mut self, entry: Entry) {
        if self.in_backlog.insert(entry) {
            self.backlog.push_back(entry);
        }
    }

    /// Returns whether the guest has anything new.
    fn publish(&mut self, memory: &GuestMemory) -> bool {
        let before = self.ring.produced();
        while let Some(&entry) = self.backlog.front() {
            match self.ring.push(memory, entry.as_bytes()) {
                Ok(true) => {}
                Ok(false) => break,
                Err(refusal) => debug!("lost an event: {refusal}"),
            }
            self.backlog.pop_front();
            self.in_backlog.remove(&entry);
        }
        self.ring.produced() != before
    }
}

/// Events on their way to the driver.
pub(crate) struct Events {
    asynchronous: EventRing,
    /// One for each completion vector.
    notifications: Vec<EventRing>,
}

impl Events {
    /// `further` are the notification rings of completion vectors 1 and up.
    pub(crate) fn new(
        memory: &GuestMemory,
        budget: &PageBudget,
        (shared, further): (&abi::SharedRegion, &[abi::RingPages]),
        faults: &Faults,
    ) -> Result<Self, Refusal> {
        let notifications = [&shared.cq_ring_pages]
            .into_iter()
            .chain(further)
            .map(|&info| {
                EventRing::new(
                    memory,
                    budget,
                    info,
                    size_of::<abi::Notification>(),
                    (faults, NOTIFICATIONS),
                )
            });
        Ok(Self {
            asynchronous: EventRing::new(
                memory,
                budget,
                shared.async_ring_pages,
                size_of::<abi::Event>(),
                (faults, EVENTS),
            )?,
            notifications: notifications.collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn report(&mut self, event: u32, handle: u32) {
        self.asynchronous.post([event, handle]);
    }

    pub(crate) fn has_vector(&self, vector: u8) -> bool {
        usize::from(vector) < self.notifications.len()
    }

    /// Announces `cq` on a completion vector that exists.
    pub(crate) fn notify(&mut self, vector: u8, cq: u32) {
        debug!("cq {cq}: notification on completion vector {vector}");
        self.notifications[usize::from(vector)].post([cq, 0]);
    }

    /// Moves what fits into the rings, and returns the interrupt causes to raise.
    pub(crate) fn publish(&mut self, memory: &GuestMemory) -> u32 {
        let cause = |published, cause| if published { cause } else { 0 };
        let mut causes = cause(self.asynchronous.publish(memory), abi::INTR_CAUSE_ASYNC);
        for (vector, ring) in self.notifications.iter_mut().enumerate() {
            causes |= cause(ring.publish(memory), abi::INTR_CAUSE_CQ << vector);
        }
        causes
    }

    pub(crate) fn has_backlog(&self) -> bool {
        let mut rings = self.notifications.iter().chain([&self.asynchronous]);
        rings.any(|ring| !ring.backlog.is_empty())
    }
}
