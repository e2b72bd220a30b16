// SPDX-License-Identifier: GPL-2.0

//! How the completions of a kernel consumer's queue pair find their requests.

use super::{
    Capacity,
    Type, //
};
use crate::{
    bindings,
    cq::{
        Member,
        Membership,
        Stage, //
    },
    device,
    ledger::{
        Ledger,
        SharedLedger, //
    }, //
};
use kernel::prelude::*;

/// # Invariants
///
/// This is dropped with its queue pair, which is on `device`.
pub(super) struct Tracking {
    device: *mut bindings::ib_device,
    pub(super) send: SharedLedger,
    /// Missing with a shared receive queue.
    pub(super) receive: Option<SharedLedger>,
    /// The second is there if receives complete to a queue of their own.
    memberships: [Option<Membership>; 2],
}

impl Tracking {
    /// # Safety
    ///
    /// `qp` must be in its create callback, with both completion queues. `shared` must be the ledger
    /// of its shared receive queue, if it has one. The result must be dropped with the queue pair.
    pub(super) unsafe fn new(
        qp: *mut bindings::ib_qp,
        kind: Type,
        handle: u32,
        granted: Capacity,
        shared: Option<SharedLedger>,
    ) -> Result<Self> {
        // SAFETY: The core has set these, and nobody else has the queue pair yet.
        let (device, send_cq, recv_cq, port) =
            unsafe { ((*qp).device, (*qp).send_cq, (*qp).recv_cq, (*qp).port) };
        let join = |cq, ledgers| {
            let member = Member {
                stage: Stage::New,
                owner: qp.addr(),
                port,
                datagram: kind.is_datagram(),
                ledgers,
            };
            // SAFETY: The queue is on the same device, and the core counts the queue pair as a user.
            unsafe { Membership::new(cq, handle, member) }.map(Some)
        };

        let send = Ledger::in_order(granted.max_send_wr)?.share()?;
        let receive = match shared {
            Some(_) => None,
            None => Some(Ledger::in_order(granted.max_recv_wr)?.share()?),
        };
        let (sends, receives) = (Some(send.clone()), shared.or(receive.clone()));
        let memberships = if send_cq == recv_cq {
            [join(send_cq, [sends, receives])?, None]
        } else {
            [
                join(send_cq, [sends, None])?,
                join(recv_cq, [receives, None])?,
            ]
        };
        // INVARIANT: The caller drops this in time.
        Ok(Self {
            device,
            send,
            receive,
            memberships,
        })
    }

    pub(super) fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.memberships.iter().flatten()
    }

    /// Completes all requests as flushed, without the driver, until the queue pair is reset.
    pub(super) fn flush(&self) {
        self.memberships().for_each(Membership::flush);
        // SAFETY: A device is registered while it has a queue pair.
        unsafe { device::fixed(self.device) }.flusher.wake();
    }
}
