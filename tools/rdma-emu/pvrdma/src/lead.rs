// SPDX-License-Identifier: GPL-2.0

//! Completions that come before the doorbell of their request.
//!
//! The device can find a request while its doorbell is still on the way, and so is an arming that
//! was posted before it. The program may have polled the completion by the time that arrives. It is
//! owed an event all the same.

/// Whether the device is ahead of the send doorbells.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Lead {
    /// Tells one lead from the next.
    doorbells: u64,
    is_ahead: bool,
}

impl Lead {
    /// Notes that a request was taken whose doorbell is yet to come.
    pub(crate) fn begin(&mut self) {
        self.is_ahead = true;
    }

    /// Notes a send doorbell. An arming that comes after it was also made after it.
    pub(crate) fn end(&mut self) {
        (self.doorbells, self.is_ahead) = (self.doorbells + 1, false);
    }
}

/// The entries that a CQ has got during one lead.
#[derive(Default)]
pub(crate) struct EarlyEntries {
    lead: Lead,
    count: u32,
}

impl EarlyEntries {
    /// Counts an entry, if it is early.
    pub(crate) fn add(&mut self, lead: Lead) {
        let count = self.during(lead).saturating_add(lead.is_ahead.into());
        *self = Self { lead, count };
    }

    /// Returns how many of the latest entries came during `lead`.
    pub(crate) fn during(&self, lead: Lead) -> u32 {
        if self.lead == lead { self.count } else { 0 }
    }
}
