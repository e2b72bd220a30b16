// SPDX-License-Identifier: GPL-2.0

//! How the completions of a kernel consumer's queue pair find their requests.

use crate::qp::{
    Capacity,
    State,
    Type, //
};
use crate::{
    bindings,
    cq::{
        Flusher,
        Member,
        Membership, //
    },
    device,
    ledger::{
        Ledger,
        Mode,
        SharedPool,
        Side, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// # Invariants
///
/// This is dropped with its queue pair, which is on `device`.
pub(crate) struct Tracking {
    device: *mut bindings::ib_device,
    /// The second is there if receives complete to a queue of their own.
    memberships: [Option<Membership>; 2],
}

/// By [`Side`]. A process's queue pair has neither, and one with a shared receive queue the first.
pub(crate) type Ledgers = [Option<Arc<Ledger>>; 2];

impl Tracking {
    /// # Safety
    ///
    /// `qp` must be in its create callback, with both completion queues. `pool` must be that of its
    /// shared receive queue, if it has one. The result must be dropped with the queue pair.
    pub(crate) unsafe fn new(
        qp: *mut bindings::ib_qp,
        kind: Type,
        handle: u32,
        granted: Capacity,
        pool: Option<SharedPool>,
    ) -> Result<(Self, Ledgers)> {
        // SAFETY: The core has set these, and nobody else has the queue pair yet.
        let (device, send_cq, recv_cq, port) =
            unsafe { ((*qp).device, (*qp).send_cq, (*qp).recv_cq, (*qp).port) };
        let join = |cq, ledgers, pool| {
            let member = Member::new(qp, port, kind.is_datagram(), ledgers, pool);
            // SAFETY: The queue is on the same device, and the core counts the queue pair as a
            // user.
            unsafe { Membership::new(cq, handle, member) }.map(Some)
        };

        let (send, sends) = Ledger::new(Side::Send, granted.max_send_wr)?;
        let own = pool
            .is_none()
            .then(|| Ledger::new(Side::Receive, granted.max_recv_wr));
        let (receive, receives) = own.transpose()?.unzip();
        let memberships = if send_cq == recv_cq {
            [join(send_cq, [Some(sends), receives], pool)?, None]
        } else {
            [
                join(send_cq, [Some(sends), None], None)?,
                join(recv_cq, [None, receives], pool)?,
            ]
        };
        // INVARIANT: The caller drops this in time.
        Ok((
            Self {
                device,
                memberships,
            },
            [Some(send), receive],
        ))
    }

    pub(crate) fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.memberships.iter().flatten()
    }

    fn flusher(&self) -> &Flusher {
        // SAFETY: A device is registered while it has a queue pair.
        &unsafe { device::fixed(self.device) }.flusher
    }

    /// Completes all requests as flushed, without the driver, until the queue pair is reset.
    pub(crate) fn flush(&self) {
        self.memberships().for_each(Membership::flush);
        self.flusher().wake();
    }

    /// Follows the queue pair into `state`, which its driver has accepted.
    pub(crate) fn follow(&self, ledgers: &Ledgers, state: State) {
        let enter = |ledgers: &[Option<Arc<Ledger>>], mode| {
            ledgers.iter().flatten().for_each(|it| it.enter(mode))
        };
        match state {
            State::Reset => self.memberships().for_each(Membership::purge),
            State::Init | State::ReadyToReceive => {
                enter(&ledgers[Side::Receive as usize..], Mode::Open)
            }
            State::ReadyToSend | State::SendQueueDrain | State::SendQueueError => {
                enter(ledgers, Mode::Open)
            }
            State::Error => {
                enter(ledgers, Mode::Failing);
                self.memberships().for_each(Membership::expect_flush);
                self.flusher().watch();
            }
        }
    }
}
