// SPDX-License-Identifier: GPL-2.0

//! When a completion queue notifies. Entries are counted from the queue's first.

/// Which completions an armed CQ reports. Arming for more overrides arming for less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arm {
    Solicited,
    Any,
}

#[derive(Default)]
pub(crate) struct Notifier {
    armed: Option<Arm>,
    produced: u64,
    /// How many entries had been produced at the last notification.
    announced: u64,
    /// How many had been produced with the last solicited or failed one.
    solicited: u64,
}

impl Notifier {
    /// Arms a CQ that has `unread` entries, and returns whether to notify at once.
    ///
    /// A driver arms and then polls, but a posted doorbell can arrive after that poll. An entry
    /// written in between would never be reported, so one that no notification has covered and
    /// that is still unread counts as new.
    pub(crate) fn arm(&mut self, arm: Arm, unread: u32) -> bool {
        self.armed = self.armed.max(Some(arm));
        let consumed = self.produced.saturating_sub(unread.into());
        self.announced = self.announced.max(consumed);
        self.take_notification()
    }

    /// Counts an entry that the guest can now see, and returns whether to notify.
    pub(crate) fn add(&mut self, solicited: bool) -> bool {
        self.produced += 1;
        if solicited {
            self.solicited = self.produced;
        }
        self.take_notification()
    }

    fn take_notification(&mut self) -> bool {
        let due = match self.armed {
            None => false,
            Some(Arm::Solicited) => self.solicited > self.announced,
            Some(Arm::Any) => self.produced > self.announced,
        };
        if due {
            (self.armed, self.announced) = (None, self.produced);
        }
        due
    }
}
