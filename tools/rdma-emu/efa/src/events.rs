// SPDX-License-Identifier: GPL-2.0

//! Event queues, which tell the driver of CQs that have completions.

use std::collections::VecDeque;
use std::mem::offset_of;

use log::debug;
use rdma_emu_pci::Bus;
use zerocopy::IntoBytes;

use crate::abi;
use crate::ring::Ring;

/// The driver never says what it has consumed, and any process can cause events at will.
///
/// So events wait here until the queue is armed, each CQ's only once. The driver arms it after
/// each interrupt, which may be a late one: two batches can be unread, and each takes half the ring.
pub(crate) struct EventQueue {
    ring: Ring,
    vector: u8,
    pub(crate) armed: bool,
    /// The type and the CQ of each event.
    waiting: VecDeque<(u32, u16)>,
}

impl EventQueue {
    pub(crate) fn new(ring: Ring, vector: u8) -> Self {
        Self {
            ring,
            vector,
            armed: false,
            waiting: VecDeque::new(),
        }
    }

    pub(crate) fn report(&mut self, kind: u32, cq: u16) {
        if !self.waiting.contains(&(kind, cq)) {
            self.waiting.push_back((kind, cq));
        }
    }

    /// Drops what waits for a CQ that is gone.
    pub(crate) fn forget(&mut self, cq: u16) {
        self.waiting.retain(|&(_, other)| other != cq);
    }

    pub(crate) fn has_backlog(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn publish(&mut self, bus: &mut Bus) {
        if !(self.armed && self.has_backlog()) {
            return;
        }
        let batch = self.waiting.len().min(self.ring.depth.div_ceil(2) as usize);
        for (kind, cqn) in self.waiting.drain(..batch) {
            debug!("cq {cqn}: event of type {kind}");
            let phase = self.ring.phase().into();
            let entry = abi::Event {
                common: abi::EventHeader { phase, kind }.into_raw(),
                reserved: 0,
                u: abi::CompletionEvent {
                    cqn,
                    ..Default::default()
                },
            };
            let last = offset_of!(abi::Event, common);
            if let Err(fault) = self.ring.publish(&bus.memory, entry.as_bytes(), last) {
                debug!("lost the event: {fault}");
            }
        }
        self.armed = false;
        bus.interrupts.raise(1 << self.vector);
    }
}
