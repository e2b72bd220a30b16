// SPDX-License-Identifier: GPL-2.0

//! What became of each sender's recent requests, so that none takes effect twice.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdma_emu_transport::wire::Mac;

use crate::{MAX_PEERS, Status, WINDOW};

/// A sender that has been silent for this long has long given up on all that it sent.
const MEMORY: Duration = Duration::from_secs(60);

/// Looking for such senders takes a while, and a flood of new ones must not cause it each time.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

struct Sender {
    floor: u64,
    /// For the sequence numbers from `floor` on, modulo the window.
    outcomes: [Option<Status>; WINDOW as usize],
    heard: Instant,
}

#[derive(Default)]
pub(crate) struct History {
    /// By address and epoch.
    senders: HashMap<(Mac, u64), Sender>,
    next_sweep: Option<Instant>,
}

impl History {
    /// Returns the place for the outcome of a request, unless it must be dropped.
    pub(crate) fn outcome(
        &mut self,
        now: Instant,
        sender: (Mac, u64),
        floor: u64,
        sequence: u64,
    ) -> Option<&mut Option<Status>> {
        if !self.senders.contains_key(&sender) && !self.make_room(now) {
            return None;
        }
        let sender = self.senders.entry(sender).or_insert_with(|| Sender {
            floor,
            outcomes: [None; WINDOW as usize],
            heard: now,
        });
        for settled in (sender.floor..floor).take(WINDOW as usize) {
            sender.outcomes[(settled % WINDOW) as usize] = None;
        }
        sender.floor = sender.floor.max(floor);
        sender.heard = now;
        (sequence >= sender.floor).then(|| &mut sender.outcomes[(sequence % WINDOW) as usize])
    }

    fn make_room(&mut self, now: Instant) -> bool {
        if self.senders.len() >= MAX_PEERS && self.next_sweep.is_none_or(|time| time <= now) {
            self.senders.retain(|_, sender| now < sender.heard + MEMORY);
            self.next_sweep = Some(now + SWEEP_INTERVAL);
        }
        self.senders.len() < MAX_PEERS
    }
}
