// SPDX-License-Identifier: GPL-2.0

//! What the device does only for its sanitizer: it reads requests early, and completes them late.

use std::time::Instant;

use rdma_emu_memory::{GuestMemory, Regions};
use rdma_emu_sanitizer::{Late, QueueId, Request, Sanitizer, View};
use rdma_emu_srd::{Completion, Srd};

use crate::limits::{MAX_MR, MAX_QP};
use crate::objects::Objects;

pub(crate) struct Sanitizing {
    pub(crate) sanitizer: Sanitizer,
    pub(crate) late: Late<(u16, Completion)>,
}

impl Sanitizing {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.sanitizer
            .deadline()
            .into_iter()
            .chain(self.late.deadline())
            .min()
    }
}

/// A guest need not say what it has polled.
pub(crate) fn polled(_cq: u32) -> Option<u64> {
    None
}

impl Objects {
    /// Puts new objects under `sanitizer`, and returns the table for their regions.
    pub(crate) fn start_sanitizing(&mut self, mut sanitizer: Sanitizer) -> Regions {
        // Providers index tables with QP numbers, and a key has only 24 bits.
        self.qps.table.shuffle(sanitizer.shuffle(0..MAX_QP));
        let regions = sanitizer.regions(MAX_MR, 0..MAX_MR);
        self.sanitizing = Some(Box::new(Sanitizing {
            sanitizer,
            late: Late::default(),
        }));
        regions
    }

    /// Shows the sanitizer the requests that a QP's doorbells have announced since the last call.
    pub(crate) fn look_ahead(
        &mut self,
        qpn: u32,
        srd: &Srd,
        memory: &GuestMemory,
        send_memory: &GuestMemory,
    ) {
        let (Some(it), Some(qp)) = (&mut self.sanitizing, self.qps.table.get_mut(qpn)) else {
            return;
        };
        let view = View {
            memory,
            regions: srd.regions(),
        };
        // Only a doorbell brings another look, so no send may be left out. They are few enough.
        while let Some(send) = qp.send.peek(|it| it.take_send(send_memory)) {
            let request = match send {
                Ok(send) => {
                    Request::of_srd_send(&send, srd.destination(qp.pd, send.address_handle))
                }
                Err(failed) => Request::unknown(failed.id.into()),
            };
            it.sanitizer
                .posted(QueueId::Send(qpn), request, view, &polled);
        }
        while it.sanitizer.has_room(QueueId::Receive(qpn)) {
            let queue = qp.receive.as_mut();
            let Some(receive) = queue.and_then(|it| it.peek(|it| it.take_receive(memory))) else {
                return;
            };
            let request = receive.map_or_else(|id| Request::unknown(id.into()), Request::from);
            it.sanitizer
                .posted(QueueId::Receive(qpn), request, view, &polled);
        }
    }

    /// Has `check` tell the sanitizer something about the queues whose requests can still run.
    pub(crate) fn sanitize_live(
        &mut self,
        srd: &Srd,
        check: impl FnOnce(&mut Sanitizer, &[QueueId]),
    ) {
        let Some(it) = &mut self.sanitizing else {
            return;
        };
        let is_live = |&qpn: &u32| {
            srd.query_qp(qpn as u16)
                .is_some_and(|(it, _)| it.state.receives())
        };
        let live = self.qps.table.iter().map(|(qpn, _)| qpn).filter(is_live);
        let queues = live.flat_map(|qpn| [QueueId::Send(qpn), QueueId::Receive(qpn)]);
        check(&mut it.sanitizer, &Vec::from_iter(queues));
    }
}
