// SPDX-License-Identifier: GPL-2.0

//! How full a work queue would be on a NIC, whose provider frees a slot only in a poll.

use std::collections::VecDeque;

use crate::Polled;
use crate::reporter::Site;

/// A completion in a CQ.
pub(crate) struct Written {
    pub(crate) qpn: u32,
    pub(crate) cq: u32,
    /// How many entries the CQ had had before it.
    pub(crate) position: u64,
    /// The slots that it frees: its own, and those of the unsignalled requests before it.
    pub(crate) slots: u64,
}

pub(crate) struct Slots {
    pub(crate) size: u32,
    occupied: u64,
    freed: u64,
    /// Requests that have ended since the last that had a completion.
    unreported: u64,
    unpolled: VecDeque<Written>,
    /// The datagrams that hold slots: their ordinals, and their address handles.
    addressed: VecDeque<(u64, u32, Site)>,
}

impl Slots {
    pub(crate) fn new(size: u32) -> Self {
        Self {
            size,
            occupied: 0,
            freed: 0,
            unreported: 0,
            unpolled: VecDeque::new(),
            addressed: VecDeque::new(),
        }
    }

    fn is_overfull(&self) -> bool {
        self.occupied.saturating_sub(self.freed) > self.size.into()
    }

    /// Takes a slot, and returns whether there was one.
    pub(crate) fn occupy(&mut self, address: Option<(u32, Site)>, polled: Polled<'_>) -> bool {
        if self.addressed.len() > self.size as usize {
            self.addressed.pop_front();
        }
        self.addressed
            .extend(address.map(|(handle, site)| (self.occupied, handle, site)));
        self.occupied += 1;
        while self.is_overfull() && self.free_one(polled) {}
        !self.is_overfull()
    }

    /// Frees the slots of a completion that has been polled, if there is one.
    pub(crate) fn free_one(&mut self, polled: Polled<'_>) -> bool {
        // A CQ's entries are polled in order, so only the first of a run needs a look.
        let mut last = None;
        let is_polled = |it: &Written| {
            last.replace(it.cq) != Some(it.cq)
                && polled(it.cq).is_none_or(|count| it.position < count)
        };
        let found = self.unpolled.iter().position(is_polled);
        let found = found.and_then(|index| self.unpolled.remove(index));
        found.map(|it| self.freed += it.slots).is_some()
    }

    /// Notes the end of a request. Returns the slots that its completion frees, if it has one.
    pub(crate) fn end(&mut self, is_reported: bool) -> u64 {
        self.unreported += 1;
        if is_reported {
            std::mem::take(&mut self.unreported)
        } else {
            0
        }
    }

    pub(crate) fn await_poll(&mut self, written: Written) {
        self.unpolled.push_back(written);
    }

    /// Frees the slots that the completions of a QP hold, and `more`, as that QP has gone.
    pub(crate) fn release(&mut self, qpn: u32, more: u64) {
        let own = self.unpolled.iter().filter(|it| it.qpn == qpn);
        self.freed += more + own.map(|it| it.slots).sum::<u64>();
        self.unpolled.retain(|it| it.qpn != qpn);
    }

    pub(crate) fn user_of_address(&self, handle: u32) -> Option<&Site> {
        let mut holders = self
            .addressed
            .iter()
            .filter(|(ordinal, ..)| *ordinal >= self.freed);
        holders.find(|it| it.1 == handle).map(|(.., site)| site)
    }
}
