// SPDX-License-Identifier: GPL-2.0

//! The send rings that the device looks at without waiting for a doorbell.

use std::collections::VecDeque;

use rdma_emu_memory::GuestMemory;
use rdma_emu_model::Handles;
use rdma_emu_transport::Transport;

use crate::objects::Qp;

/// Bounds what one look costs, however many QPs there are.
const MAX_WATCHED: usize = 16;

/// The QPs whose send doorbells have rung since the device last slept, earliest first.
#[derive(Default)]
pub(crate) struct Watched(VecDeque<u32>);

/// The watched QPs, with all that watching them takes.
pub(crate) struct Watcher<'a> {
    pub(crate) watched: &'a mut Watched,
    pub(crate) qps: &'a mut Handles<Qp>,
    pub(crate) transport: &'a mut Transport,
    pub(crate) memory: &'a GuestMemory,
}

impl Watched {
    /// Keeps a later QP of the same number from passing for watched.
    pub(crate) fn forget(&mut self, qpn: u32) {
        self.0.retain(|&watched| watched != qpn);
    }
}

impl Watcher<'_> {
    /// Watches a QP, if need be in place of another.
    pub(crate) fn start(&mut self, qpn: u32) {
        if self.watched.0.contains(&qpn) {
            return;
        }
        if self.watched.0.len() == MAX_WATCHED {
            self.stop_earliest();
        }
        if let Some(ring) = self.qps.table.get_mut(qpn).and_then(Qp::send_ring) {
            ring.waive_doorbells(self.memory);
            self.watched.0.push_back(qpn);
        }
    }

    /// Wakes the QPs that have new requests, and returns whether there are any.
    pub(crate) fn look(&mut self) -> bool {
        let mut found = false;
        for &qpn in &self.watched.0 {
            let ring = self.qps.table.get_mut(qpn).and_then(Qp::send_ring);
            if ring.is_some_and(|ring| ring.was_refilled(self.memory)) {
                self.transport.wake(qpn);
                found = true;
            }
        }
        found
    }

    /// Asks for doorbells on every ring, and returns whether a last look found requests.
    pub(crate) fn stop(&mut self) -> bool {
        (0..self.watched.0.len()).fold(false, |found, _| found | self.stop_earliest())
    }

    fn stop_earliest(&mut self) -> bool {
        let Some(qpn) = self.watched.0.pop_front() else {
            return false;
        };
        let ring = self.qps.table.get_mut(qpn).and_then(Qp::send_ring);
        let found = ring.is_some_and(|ring| {
            ring.demand_doorbells(self.memory);
            !ring.is_dry(self.memory)
        });
        if found {
            self.transport.wake(qpn);
        }
        found
    }
}
