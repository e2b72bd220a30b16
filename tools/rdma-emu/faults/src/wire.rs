// SPDX-License-Identifier: GPL-2.0

//! What can happen to the frames that a device sends, to others or to itself.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::{Faults, Field, Kind};

/// The link is down for as long as this [holds](Faults::holds).
pub static LINK_DOWN: Kind = Kind::new("link-down");
static LOSS: Kind = Kind::new("loss");
static CORRUPT: Kind = Kind::new("corrupt");
static DUPLICATE: Kind = Kind::new("duplicate");
static DELAY: Kind = Kind::new("delay").with(&[Field::new("ms", 0, size_of::<u16>())]);
static REORDER: Kind = Kind::new("reorder");

pub(crate) static KINDS: [&Kind; 6] = [&LINK_DOWN, &LOSS, &CORRUPT, &DUPLICATE, &DELAY, &REORDER];

const DEFAULT_DELAY_MS: u64 = 10;

/// How long a frame waits for another to overtake it.
const REORDER_PATIENCE: Duration = Duration::from_millis(2);

/// Senders wait while this many bytes are under way. Frames beyond the second limit are lost.
const CONGESTED_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 16 << 20;

const MAC_SIZE: usize = 6;
const ETHERNET_HEADER_SIZE: usize = 14;

/// Tells whether a frame is addressed to its own sender.
pub fn is_looped_back(frame: &[u8]) -> bool {
    frame.get(..MAC_SIZE) == frame.get(MAC_SIZE..2 * MAC_SIZE)
}

/// A frame on its way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Vec<u8>,
    /// The QP that sent it to its own port. No header says so, and a receiver has to know.
    pub local_sender: Option<u32>,
}

/// A stretch of wire that frames enter, and may leave. It has no clock of its own.
pub struct Impairment {
    faults: Faults,
    /// By when they leave, and then by when they came.
    under_way: BTreeMap<(Instant, u64), Frame>,
    entered: u64,
    /// Frames that wait to be overtaken, and until when.
    lagging: Vec<Frame>,
    patience: Option<Instant>,
    bytes: usize,
}

impl Impairment {
    /// Returns an empty wire that follows the rules in `faults`.
    pub fn new(faults: Faults) -> Self {
        Self {
            faults,
            under_way: BTreeMap::new(),
            entered: 0,
            lagging: Vec::new(),
            patience: None,
            bytes: 0,
        }
    }

    /// Tells whether frames must come this way. Otherwise they may go straight to their goal.
    #[inline]
    pub fn is_active(&self) -> bool {
        let on_the_wire = |rule: &crate::rule::Rule| KINDS.iter().any(|it| rule.awaits(it, None));
        self.bytes > 0 || self.faults.any(on_the_wire)
    }

    /// Tells whether senders should wait until [`Self::deadline`].
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.bytes >= CONGESTED_BYTES
    }

    /// Takes an Ethernet frame from the device.
    pub fn enter(&mut self, now: Instant, frame: &[u8], local_sender: Option<u32>) {
        let fires = |kind| self.faults.fire(kind).is_some();
        let bits = 8 * ETHERNET_HEADER_SIZE..8 * frame.len();
        if fires(&LINK_DOWN) || fires(&LOSS) || bits.is_empty() || self.bytes >= MAX_BYTES {
            return;
        }
        let mut frame = Frame {
            bytes: frame.to_vec(),
            local_sender,
        };
        if let Some(mut hit) = self.faults.fire(&CORRUPT) {
            let bit = hit.rng.usize(bits);
            frame.bytes[bit / 8] ^= 1 << (bit % 8);
        }
        let delay = self.faults.fire(&DELAY);
        let delay = delay.map_or(0, |hit| hit.value("ms").unwrap_or(DEFAULT_DELAY_MS));
        let due = now + Duration::from_millis(delay);

        if self.faults.fire(&DUPLICATE).is_some() {
            self.bytes += frame.bytes.len();
            self.schedule(due, frame.clone());
        }
        self.bytes += frame.bytes.len();
        if self.faults.fire(&REORDER).is_some() {
            self.lagging.push(frame);
            self.patience.get_or_insert(due + REORDER_PATIENCE);
        } else {
            self.schedule(due, frame);
            self.release_lagging(due);
        }
    }

    /// Returns the next frame that has reached the far end.
    pub fn leave(&mut self, now: Instant) -> Option<Frame> {
        if let Some(due) = self.patience.filter(|&due| due <= now) {
            self.release_lagging(due);
        }
        let first = self.under_way.first_entry()?;
        let frame = (first.key().0 <= now).then(|| first.remove())?;
        self.bytes -= frame.bytes.len();
        Some(frame)
    }

    /// Returns when [`Self::leave`] next has a frame.
    pub fn deadline(&self) -> Option<Instant> {
        let first = self.under_way.keys().next().map(|&(due, _)| due);
        first.into_iter().chain(self.patience).min()
    }

    fn schedule(&mut self, due: Instant, frame: Frame) {
        self.entered += 1;
        self.under_way.insert((due, self.entered), frame);
    }

    /// The last comes first, so that even a run of lagging frames changes its order.
    fn release_lagging(&mut self, due: Instant) {
        self.patience = None;
        while let Some(frame) = self.lagging.pop() {
            self.schedule(due, frame);
        }
    }
}
