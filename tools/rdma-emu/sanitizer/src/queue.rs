// SPDX-License-Identifier: GPL-2.0

//! The requests of a work queue that the device has seen, and is not done with.

use std::collections::VecDeque;
use std::time::Instant;

use crate::reporter::Site;
use crate::slots::Slots;
use crate::snapshot::Snapshot;
use crate::{Owner, Request};

pub(crate) struct Tracked {
    pub(crate) request: Request,
    pub(crate) site: Site,
    /// How many its queue had before it.
    pub(crate) ordinal: u64,
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) start: Start,
}

/// When a send may start.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    Undecided {
        /// Its process has waited for us to see it, so a change of its buffer is sure to show.
        is_watched: bool,
        /// A question must leave before it.
        has_question: bool,
    },
    At(Instant),
}

pub(crate) struct Queue {
    pub(crate) owner: Owner,
    pub(crate) pd: u32,
    /// A shared queue's completions go to many.
    pub(crate) cq: Option<u32>,
    /// The bytes at the start of each receive that are for a datagram's header.
    pub(crate) headroom: u32,
    /// Oldest first. A receive leaves when its message begins.
    pub(crate) outstanding: VecDeque<Tracked>,
    /// How many of those the transport has taken.
    pub(crate) started: usize,
    pub(crate) posted: u64,
    /// The ordinal of the latest request with a fence.
    pub(crate) fenced: u64,
    /// Unless the device cannot see polls.
    pub(crate) slots: Option<Slots>,
}

impl Queue {
    pub(crate) fn new(owner: Owner, pd: u32, cq: Option<u32>, size: Option<u32>) -> Self {
        Self {
            owner,
            pd,
            cq,
            headroom: 0,
            outstanding: VecDeque::new(),
            started: 0,
            posted: 0,
            fenced: 0,
            slots: size.map(Slots::new),
        }
    }

    /// Returns the first request that names the region whose handle is `region`.
    pub(crate) fn user_of_region(&self, region: u32) -> Option<&Site> {
        let names = |it: &&Tracked| {
            let mut segments = it.request.segments.iter().filter(|it| it.length > 0);
            segments.any(|it| rdma_emu_memory::Regions::handle(it.key) == region)
        };
        self.outstanding.iter().find(names).map(|it| &it.site)
    }

    /// Returns the first request that names an address handle, and is not known to have ended.
    pub(crate) fn user_of_address(&self, handle: u32) -> Option<&Site> {
        let names = |it: &&Tracked| it.request.mark.address_handle == Some(handle);
        match &self.slots {
            Some(slots) => slots.user_of_address(handle),
            None => self.outstanding.iter().find(names).map(|it| &it.site),
        }
    }
}
