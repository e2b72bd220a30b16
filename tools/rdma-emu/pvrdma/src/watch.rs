// SPDX-License-Identifier: GPL-2.0

//! The send rings that the device looks at without waiting for a doorbell.

use rdma_emu_memory::GuestMemory;
use rdma_emu_model::Handles;
use rdma_emu_transport::Transport;

use crate::objects::Qp;

/// A ring is watched until this many looks have found nothing new. Together they cost about as much
/// as the doorbell that they might spare.
const LOOKS: u32 = 1024;

/// The watched QPs, with all that watching them takes.
pub(crate) struct Watcher<'a> {
    /// Can also have the numbers of QPs that were destroyed since the last look.
    pub(crate) watched: &'a mut Vec<u32>,
    pub(crate) qps: &'a mut Handles<Qp>,
    pub(crate) transport: &'a mut Transport,
    pub(crate) memory: &'a GuestMemory,
}

impl Watcher<'_> {
    /// Watches a QP whose send doorbell has come.
    pub(crate) fn start(&mut self, qpn: u32) {
        if let Some(ring) = self.qps.table.get_mut(qpn).and_then(Qp::send_ring) {
            if ring.looks_left == 0 {
                ring.waive_doorbells(self.memory);
                self.watched.push(qpn);
            }
            (ring.looks_left, ring.was_rung) = (LOOKS, true);
        }
    }

    /// Wakes the QPs that have new requests, and returns whether there are any.
    pub(crate) fn look(&mut self) -> bool {
        self.look_and_spend(1)
    }

    /// Asks for doorbells on every ring, and returns whether a last look found requests.
    pub(crate) fn stop(&mut self) -> bool {
        self.look_and_spend(u32::MAX)
    }

    /// `looks` is how many each ring loses.
    fn look_and_spend(&mut self, looks: u32) -> bool {
        let mut found = false;
        self.watched.retain(|&qpn| {
            let Some(ring) = self.qps.table.get_mut(qpn).and_then(Qp::send_ring) else {
                return false;
            };
            ring.looks_left = ring.looks_left.saturating_sub(looks);
            let is_last = ring.looks_left == 0;
            let has_news = if is_last {
                ring.demand_doorbells(self.memory);
                !ring.is_dry(self.memory)
            } else {
                ring.was_refilled(self.memory)
            };
            if has_news {
                ring.looks_left = if is_last { 0 } else { LOOKS };
                self.transport.wake(qpn);
                found = true;
            }
            !is_last
        });
        found
    }
}
