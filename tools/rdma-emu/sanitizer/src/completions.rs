// SPDX-License-Identifier: GPL-2.0

//! The rules about CQs: their size, and sleeping on them.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::reporter::{Place, Site};
use crate::slots::Written;
use crate::{Call, Checks, Owner, Polled, QueueId, Sanitizer};

/// A program that has not polled this long after arming is taken to sleep.
const SLEEP: Duration = Duration::from_secs(2);

/// Goes with a completion until that is written.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub(crate) qpn: u32,
    pub(crate) queue: QueueId,
    pub(crate) site: Site,
    pub(crate) slots: u64,
    /// It is that of a signalled send.
    pub(crate) is_awaited: bool,
}

/// A CQ as it is armed.
pub struct Arming {
    pub polled: u64,
    pub unread: u32,
    pub is_for_all: bool,
    /// The device raises an event at once, for entries that it has not announced.
    pub notifies: bool,
}

/// What a NIC could have completed just before a CQ was armed, and would raise no event for.
#[derive(Clone, Copy, PartialEq)]
enum Exposure {
    Nothing,
    Entries(u32),
    Sends,
    /// Unless what comes is the answer to a later post.
    Receives,
}

struct Cq {
    owner: Owner,
    size: u32,
    /// The signalled sends whose completions are still to be written.
    awaited: u64,
    exposure: Exposure,
}

/// A CQ that is armed, and holds entries that will raise no event.
struct Stranded {
    polled: u64,
    deadline: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Cqs {
    all: FxHashMap<u32, Cq>,
    stranded: FxHashMap<u32, Stranded>,
}

impl Cqs {
    pub(crate) fn start_awaiting(&mut self, cq: Option<u32>) {
        cq.and_then(|cq| self.all.get_mut(&cq))
            .into_iter()
            .for_each(|it| it.awaited += 1);
    }

    pub(crate) fn stop_awaiting(&mut self, cq: Option<u32>) {
        if let Some(cq) = cq.and_then(|cq| self.all.get_mut(&cq)) {
            cq.awaited = cq.awaited.saturating_sub(1);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.stranded.values().filter_map(|it| it.deadline).min()
    }
}

impl Sanitizer {
    pub fn create_cq(&mut self, cq: u32, owner: Owner, size: u32) {
        self.count_creation(owner);
        self.cqs.all.insert(
            cq,
            Cq {
                owner,
                size,
                awaited: 0,
                exposure: Exposure::Nothing,
            },
        );
    }

    /// Learns how many entries a CQ has been said to hold.
    pub fn resize_cq(&mut self, cq: u32, size: u32) {
        self.cqs
            .all
            .get_mut(&cq)
            .into_iter()
            .for_each(|it| it.size = size);
    }

    pub fn destroy_cq(&mut self, cq: u32) {
        self.cqs.all.remove(&cq);
        self.cqs.stranded.remove(&cq);
    }

    /// Notes a completion for `cq`, which has had `position` entries and holds `unread`.
    pub fn written(&mut self, ticket: &Ticket, cq: u32, (position, unread): (u64, u32)) {
        let &Ticket {
            qpn,
            queue,
            site,
            slots,
            is_awaited,
        } = ticket;
        self.cqs.stop_awaiting(is_awaited.then_some(cq));
        self.cqs.stranded.remove(&cq);
        if let Some(size) = self
            .cqs
            .all
            .get(&cq)
            .map(|it| it.size)
            .filter(|&size| unread >= size)
        {
            self.reporter.report(
                Checks::CQ_OVERFLOW,
                &site,
                format_args!("completes to a full CQ, whose size is {size}"),
            );
        }
        if let Some(queue) = self.queues.get_mut(&queue).and_then(|it| it.slots.as_mut()) {
            queue.await_poll(Written {
                qpn,
                cq,
                position,
                slots,
            });
        }
    }

    pub fn arm(&mut self, handle: u32, arming: &Arming) {
        let Some(cq) = self.cqs.all.get_mut(&handle) else {
            return;
        };
        let &Arming {
            polled,
            unread,
            is_for_all,
            notifies,
        } = arming;
        cq.exposure = match is_for_all {
            true if unread > 0 => Exposure::Entries(unread),
            true if cq.awaited > 0 => Exposure::Sends,
            // Programs arm a new CQ before their peer can send.
            _ if polled > 0 => Exposure::Receives,
            _ => Exposure::Nothing,
        };
        if is_for_all && unread > 0 && !notifies {
            self.cqs.stranded.insert(
                handle,
                Stranded {
                    polled,
                    deadline: None,
                },
            );
        }
    }

    /// Learns that `call` has waited for an event of a CQ which it has not polled since arming.
    pub fn woke_unpolled(&mut self, handle: u32, call: Call, has_posted_since: bool) {
        let Some(cq) = self
            .cqs
            .all
            .get(&handle)
            .filter(|it| it.owner == call.owner)
        else {
            return;
        };
        let (rule, site) = (
            Checks::MISSED_POLL,
            Site {
                call,
                place: Place::Cq(handle),
                request: None,
            },
        );
        let when = match cq.exposure {
            Exposure::Entries(_) => "it held completions",
            Exposure::Sends => "a send was outstanding",
            Exposure::Receives if !has_posted_since => "a message could come",
            _ => return,
        };
        self.reporter.report(
            rule,
            &site,
            format_args!("was armed while {when}, and then slept on with no poll"),
        );
    }

    pub(crate) fn find_sleepers(&mut self, now: Instant, polled: Polled<'_>) {
        let Cqs { all, stranded } = &mut self.cqs;
        if stranded.is_empty() {
            return;
        }
        stranded.retain(|&handle, it| {
            let Some(cq) = all.get(&handle).filter(|_| polled(handle) == Some(it.polled)) else {
                return false;
            };
            let is_due = *it.deadline.get_or_insert(now + SLEEP) <= now;
            if let (true, Exposure::Entries(count)) = (is_due, cq.exposure) {
                let site = Site { call: Call { owner: cq.owner, stack: 0 }, place: Place::Cq(handle), request: None };
                self.reporter.report(Checks::MISSED_POLL, &site, format_args!("was armed and then not polled, so no event comes for the {count} that it holds"));
            }
            !is_due
        });
    }
}
