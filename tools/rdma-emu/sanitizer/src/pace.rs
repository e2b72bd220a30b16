// SPDX-License-Identifier: GPL-2.0

//! Being late, as a NIC may be, within a share of the time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

const MICROSECONDS: Range<u64> = 100..2000;

/// For a request whose process is being watched: longer than an emulated CPU takes for a few lines.
const LONG_MICROSECONDS: Range<u64> = 2000..4000;

/// All other delays add up to this much at once, and then to a share of the time.
const MAX_BUDGET: Duration = Duration::from_millis(50);
const SHARE: u32 = 8;

pub(crate) struct Pace {
    is_on: bool,
    random: fastrand::Rng,
    budget: Duration,
    refilled: Option<Instant>,
}

impl Pace {
    pub(crate) fn new(is_on: bool, seed: u64) -> Self {
        Self {
            is_on,
            random: fastrand::Rng::with_seed(seed),
            budget: MAX_BUDGET,
            refilled: None,
        }
    }

    pub(crate) fn long_delay(&mut self) -> Option<Duration> {
        self.is_on
            .then(|| Duration::from_micros(self.random.u64(LONG_MICROSECONDS)))
    }

    /// Sparse traffic is always late, and dense traffic now and then.
    pub(crate) fn delay(&mut self, now: Instant) -> Option<Duration> {
        if let Some(then) = self.refilled.replace(now).filter(|&then| then != now) {
            self.budget = MAX_BUDGET.min(self.budget + now.saturating_duration_since(then) / SHARE);
        }
        let can_afford = self.is_on && self.budget >= Duration::from_micros(MICROSECONDS.end);
        // Otherwise the same step of each round of a program could get all the delays.
        if !can_afford || (self.budget < MAX_BUDGET / 2 && self.random.u8(..4) != 0) {
            return None;
        }
        let delay = Duration::from_micros(self.random.u64(MICROSECONDS));
        self.budget -= delay;
        Some(delay)
    }
}

/// A QP's number, and whether its send queue is meant.
type Lane = (u32, bool);

/// Completions that are held back. Those of one work queue keep their order, and no others do.
pub struct Late<T> {
    lanes: FxHashMap<Lane, Vec<T>>,
    timers: BTreeSet<(Instant, Lane)>,
}

impl<T> Default for Late<T> {
    fn default() -> Self {
        Self {
            lanes: Default::default(),
            timers: Default::default(),
        }
    }
}

impl<T> Late<T> {
    /// Returns what is to be written now. A success may wait: behind others, or `until` a time.
    ///
    /// A failure follows all of its QP's at once, or flushes could overtake and hide their cause.
    pub fn admit(
        &mut self,
        lane @ (qpn, _): Lane,
        completion: T,
        has_failed: bool,
        until: impl FnOnce() -> Option<Instant>,
    ) -> Vec<T> {
        if has_failed {
            let held = [true, false].map(|is_send| self.lanes.remove(&(qpn, is_send)));
            return held
                .into_iter()
                .flatten()
                .flatten()
                .chain([completion])
                .collect();
        }
        if !self.lanes.contains_key(&lane) {
            let Some(time) = until() else {
                return vec![completion];
            };
            self.timers.insert((time, lane));
        }
        self.lanes.entry(lane).or_default().push(completion);
        Vec::new()
    }

    /// Takes those that are due `now`, or else all.
    pub fn release(&mut self, now: Option<Instant>) -> Vec<T> {
        let mut due = Vec::new();
        while let Some(&(_, lane)) = self
            .timers
            .first()
            .filter(|(time, _)| now.is_none_or(|now| *time <= now))
        {
            self.timers.pop_first();
            due.extend(self.lanes.remove(&lane).into_iter().flatten());
        }
        due
    }

    /// Returns when the next is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.timers.first().map(|&(time, _)| time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_neither_overtakes_nor_is_overtaken() {
        let (mut late, soon) = (Late::default(), || Some(Instant::now()));
        assert!(late.admit((1, false), "received", false, soon).is_empty());
        assert!(late.admit((2, true), "another's", false, soon).is_empty());
        assert_eq!(
            late.admit((1, true), "cause", true, soon),
            ["received", "cause"]
        );
        assert_eq!(late.admit((1, false), "flushed", true, soon), ["flushed"]);
        assert_eq!(late.release(None), ["another's"]);
    }
}
