// SPDX-License-Identifier: GPL-2.0

//! Which queue pair works next. Idle ones appear nowhere here, and so cost nothing.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

/// The halves of a queue pair, which take turns separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Requester,
    Responder,
}

/// A queue pair's record of where it is in the [`Schedule`].
#[derive(Default)]
pub(crate) struct Ticket {
    queued: [bool; 2],
    alarm: Option<Instant>,
}

const WAITING_FOR_LINK: usize = 2;

#[derive(Default)]
pub(crate) struct Schedule {
    /// Requesters, responders, and those that wait for the link. Serving the three in rotation
    /// keeps an acknowledgement from queueing behind every busy sender.
    queues: [VecDeque<(u32, Side)>; 3],
    last_served: usize,
    alarms: BTreeSet<(Instant, u32)>,
}

impl Schedule {
    /// Gives a side a turn, unless it is waiting for one already.
    pub(crate) fn wake(&mut self, qpn: u32, side: Side, ticket: &mut Ticket) {
        self.enqueue(side as usize, qpn, side, ticket);
    }

    /// Gives a side a turn once the link has room.
    pub(crate) fn wait_for_link(&mut self, qpn: u32, side: Side, ticket: &mut Ticket) {
        self.enqueue(WAITING_FOR_LINK, qpn, side, ticket);
    }

    fn enqueue(&mut self, queue: usize, qpn: u32, side: Side, ticket: &mut Ticket) {
        if !std::mem::replace(&mut ticket.queued[side as usize], true) {
            self.queues[queue].push_back((qpn, side));
        }
    }

    fn next_queue(&self, congested: bool) -> Option<usize> {
        (1..=self.queues.len())
            .map(|step| (self.last_served + step) % self.queues.len())
            .filter(|&queue| !(congested && queue == WAITING_FOR_LINK))
            .find(|&queue| !self.queues[queue].is_empty())
    }

    pub(crate) fn has_work(&self, congested: bool) -> bool {
        self.next_queue(congested).is_some()
    }

    /// Starts a turn. The side counts as queued until [`Ticket::end_turn`].
    pub(crate) fn next_turn(&mut self, congested: bool) -> Option<(u32, Side)> {
        self.last_served = self.next_queue(congested)?;
        self.queues[self.last_served].pop_front()
    }

    /// Makes sure of an alarm no later than `deadline`. A timer that moves later, as it does with
    /// every packet, leaves its early alarm in place and sets a new one when that rings.
    pub(crate) fn set_alarm(&mut self, qpn: u32, deadline: Option<Instant>, ticket: &mut Ticket) {
        let Some(deadline) = deadline else { return };
        if ticket.alarm.is_none_or(|alarm| deadline < alarm) {
            self.clear_alarm(qpn, ticket);
            self.alarms.insert((deadline, qpn));
            ticket.alarm = Some(deadline);
        }
    }

    pub(crate) fn clear_alarm(&mut self, qpn: u32, ticket: &mut Ticket) {
        if let Some(alarm) = ticket.alarm.take() {
            self.alarms.remove(&(alarm, qpn));
        }
    }

    pub(crate) fn next_alarm(&self) -> Option<(Instant, u32)> {
        self.alarms.first().copied()
    }

    pub(crate) fn forget(&mut self, qpn: u32, mut ticket: Ticket) {
        self.clear_alarm(qpn, &mut ticket);
        if ticket.queued.contains(&true) {
            for queue in &mut self.queues {
                queue.retain(|&(queued, _)| queued != qpn);
            }
        }
    }
}

impl Ticket {
    pub(crate) fn end_turn(&mut self, side: Side) {
        self.queued[side as usize] = false;
    }
}
