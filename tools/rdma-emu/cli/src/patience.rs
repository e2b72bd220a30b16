// SPDX-License-Identifier: GPL-2.0

//! How long to keep looking for work before going to sleep.
//!
//! Waking a thread takes tens of microseconds, part of them the guest's. Staying awake saves that
//! if work comes soon. On a host with no core to spare it only keeps the guest from making any. A
//! guest that polls does the same to the device, so there it is asked to pause.

use std::time::{Duration, Instant};

/// The longest wait for more work. The guest tests of wakeups aim at it.
const WAIT: Duration = Duration::from_micros(200);

/// While waiting is in vain, it is still tried once in this many times.
const MAX_PENALTY: u32 = 63;

/// Traffic on the wire keeps two guests and two devices busy. With fewer cores, a device that waits
/// for an answer can be on the core that its peer needs to make one.
const CORES_FOR_WIRE: usize = 4;

/// The wire counts as busy for this long after a frame: a few turns of the host's scheduler.
const WIRE_PAUSE: Duration = Duration::from_millis(10);

/// While the wire is busy. Under TCG, so many empty polls take about as long as a pause.
const POLLS_WHEN_CROWDED: u32 = 96;

/// At other times a pause only tells the guest whether that has changed.
const POLLS_OTHERWISE: u32 = 1 << 16;

#[derive(Default)]
enum State {
    #[default]
    Resting,
    Working,
    WaitingUntil(Instant),
}

#[derive(Default)]
pub(crate) struct Patience {
    state: State,
    /// How many waits to leave out after the next one that is in vain.
    penalty: u32,
    left_out: u32,
    few_cores: bool,
    crowded_until: Option<Instant>,
}

impl Patience {
    pub(crate) fn new(cores: usize) -> Self {
        Self {
            few_cores: cores < CORES_FOR_WIRE,
            ..Self::default()
        }
    }

    /// Notes that work has come from the wire.
    pub(crate) fn reward_frame(&mut self, now: Instant) {
        self.crowded_until = self.few_cores.then_some(now + WIRE_PAUSE);
        self.reward();
    }

    /// Notes that there was work.
    pub(crate) fn reward(&mut self) {
        if let State::WaitingUntil(_) = self.state {
            self.penalty = 0;
        }
        self.state = State::Working;
    }

    fn is_crowded(&self, now: Instant) -> bool {
        self.crowded_until.is_some_and(|end| now < end)
    }

    /// Returns after how many empty polls a guest should let go of its core, or 0 for never.
    pub(crate) fn polls_between_pauses(&self, now: Instant) -> u32 {
        match (self.few_cores, self.is_crowded(now)) {
            (false, _) => 0,
            (true, false) => POLLS_OTHERWISE,
            (true, true) => POLLS_WHEN_CROWDED,
        }
    }

    /// Tells whether to stay awake, now that there is no work.
    pub(crate) fn lasts(&mut self, now: Instant) -> bool {
        self.state = match self.state {
            State::Resting => State::Resting,
            State::Working if self.is_crowded(now) => State::Resting,
            State::Working if self.left_out > 0 => {
                self.left_out -= 1;
                State::Resting
            }
            State::Working => State::WaitingUntil(now + WAIT),
            State::WaitingUntil(end) if now < end => State::WaitingUntil(end),
            State::WaitingUntil(_) => {
                self.left_out = self.penalty;
                self.penalty = MAX_PENALTY.min(2 * self.penalty + 1);
                State::Resting
            }
        };
        !matches!(self.state, State::Resting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Does some work and finds no more. Returns whether there was a wait.
    fn waits_in_vain(patience: &mut Patience) -> bool {
        let now = Instant::now();
        patience.reward();
        let waited = patience.lasts(now);
        assert_eq!(patience.lasts(now + WAIT / 2), waited);
        assert!(!patience.lasts(now + WAIT));
        waited
    }

    #[test]
    fn only_work_starts_a_wait() {
        let mut patience = Patience::default();
        assert!(!patience.lasts(Instant::now()));
        assert!(waits_in_vain(&mut patience));
        assert!(!patience.lasts(Instant::now()));
    }

    #[test]
    fn a_small_host_does_not_wait_while_the_wire_is_busy() {
        let start = Instant::now();
        for (cores, waits) in [(1, false), (3, false), (4, true)] {
            let mut patience = Patience::new(cores);
            patience.reward_frame(start);
            assert_eq!(patience.lasts(start), waits);
            patience.reward();
            assert_eq!(patience.lasts(start + WIRE_PAUSE / 2), waits);
            patience.reward();
            assert!(patience.lasts(start + WIRE_PAUSE));
        }
    }

    #[test]
    fn only_a_small_host_asks_for_pauses_and_for_many_while_the_wire_is_busy() {
        let start = Instant::now();
        for (cores, polls) in [(3, [96, 65_536]), (4, [0, 0])] {
            let mut patience = Patience::new(cores);
            patience.reward_frame(start);
            let moments = [start, start + WIRE_PAUSE];
            assert_eq!(moments.map(|it| patience.polls_between_pauses(it)), polls);
        }
    }

    #[test]
    fn waits_in_vain_become_rare_until_one_pays() {
        let mut patience = Patience::default();
        let waits = Vec::from_iter((0..192).filter(|_| waits_in_vain(&mut patience)));
        assert_eq!(waits, [0, 1, 3, 7, 15, 31, 63, 127, 191]);

        (0..MAX_PENALTY).for_each(|_| assert!(!waits_in_vain(&mut patience)));
        patience.reward();
        assert!(patience.lasts(Instant::now()));
        assert!(waits_in_vain(&mut patience) && waits_in_vain(&mut patience));
    }
}
