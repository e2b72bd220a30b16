// SPDX-License-Identifier: GPL-2.0

//! All that is on its way to one destination.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use crate::WINDOW;
use crate::operation::OperationId;
use crate::wire::Request;

/// A needless retransmission does no harm, so the first comes early.
const FIRST_TIMEOUT: Duration = Duration::from_millis(10);

/// The waits stop growing early. Only many tries tell a lossy wire from a peer that is gone.
const MAX_DOUBLINGS: u32 = 3;

/// A peer that lets this many pass in silence is given up, after 5.27 s.
const MAX_TIMEOUTS: u32 = 68;

/// Operations that have something to send: in order for each QP, and the QPs in turn.
#[derive(Default)]
pub(crate) struct Lanes {
    /// No lane is empty.
    serials: BTreeMap<u16, VecDeque<u64>>,
    last_served: u16,
}

impl Lanes {
    pub(crate) fn is_empty(&self) -> bool {
        self.serials.is_empty()
    }

    pub(crate) fn push_back(&mut self, (qpn, serial): OperationId) {
        self.serials.entry(qpn).or_default().push_back(serial);
    }

    pub(crate) fn push_front(&mut self, (qpn, serial): OperationId) {
        self.serials.entry(qpn).or_default().push_front(serial);
    }

    pub(crate) fn pop(&mut self) -> Option<OperationId> {
        let later = self.serials.range((Excluded(self.last_served), Unbounded));
        let qpn = *later.chain(&self.serials).next()?.0;
        let lane = self.serials.get_mut(&qpn)?;
        let serial = lane.pop_front()?;
        if lane.is_empty() {
            self.serials.remove(&qpn);
        }
        self.last_served = qpn;
        Some((qpn, serial))
    }

    pub(crate) fn forget(&mut self, qpn: u16) {
        self.serials.remove(&qpn);
    }
}

/// A request that has no answer yet.
#[derive(Clone, Copy)]
pub(crate) struct Flight {
    pub(crate) operation: OperationId,
    pub(crate) piece: Request,
}

pub(crate) struct Flow {
    pub(crate) lanes: Lanes,
    /// By sequence number.
    pub(crate) flights: BTreeMap<u64, Flight>,
    /// Those among them that are to be sent again.
    pub(crate) overdue: VecDeque<u64>,
    pub(crate) next_sequence: u64,
    /// When the oldest flight is overdue.
    pub(crate) alarm: Option<Instant>,
    /// How often that has happened since the last answer.
    pub(crate) timeouts: u32,
    pub(crate) has_answered: bool,
    /// Whether it is in line for a turn.
    pub(crate) scheduled: bool,
}

impl Flow {
    pub(crate) fn new(next_sequence: u64) -> Self {
        Self {
            lanes: Lanes::default(),
            flights: BTreeMap::new(),
            overdue: VecDeque::new(),
            next_sequence,
            alarm: None,
            timeouts: 0,
            has_answered: false,
            scheduled: false,
        }
    }

    /// Returns the lowest sequence number that may still need an answer.
    pub(crate) fn floor(&self) -> u64 {
        let oldest = self.flights.keys().next();
        oldest.copied().unwrap_or(self.next_sequence)
    }

    pub(crate) fn has_room(&self) -> bool {
        self.next_sequence - self.floor() < WINDOW
    }

    pub(crate) fn can_send(&self) -> bool {
        !self.overdue.is_empty() || (!self.lanes.is_empty() && self.has_room())
    }

    pub(crate) fn is_idle(&self) -> bool {
        !self.scheduled && self.alarm.is_none() && self.lanes.is_empty()
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.timeouts >= MAX_TIMEOUTS
    }

    pub(crate) fn timeout(&self) -> Duration {
        FIRST_TIMEOUT * (1 << self.timeouts.min(MAX_DOUBLINGS))
    }
}
