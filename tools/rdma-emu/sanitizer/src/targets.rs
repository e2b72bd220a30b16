// SPDX-License-Identifier: GPL-2.0

//! The memory that outstanding receives, reads and atomics are to fill.

use std::collections::BTreeMap;

use rdma_emu_memory::{Regions, Segment};

use crate::QueueId;
use crate::reporter::Site;

const MAX_CANDIDATES: usize = 8;

pub(crate) struct Target {
    segment: Segment,
    pub(crate) queue: QueueId,
    pub(crate) ordinal: u64,
    pub(crate) site: Site,
}

/// By protection domain and first address. None overlaps another.
#[derive(Default)]
pub(crate) struct Targets(BTreeMap<(u32, u64), Target>);

fn end(segment: Segment) -> u64 {
    segment.address.saturating_add(segment.length.into())
}

impl Targets {
    fn at_addresses(&self, pd: u32, segment: Segment) -> impl Iterator<Item = &Target> {
        let earlier = self
            .0
            .range((pd, 0)..(pd, end(segment)))
            .rev()
            .map(|(_, it)| it);
        // The limit keeps a request that spans many from taking long.
        earlier
            .take(MAX_CANDIDATES)
            .take_while(move |it| segment.length > 0 && end(it.segment) > segment.address)
    }

    /// Returns the targets that share a byte with `segment`.
    pub(crate) fn under<'a>(
        &'a self,
        regions: &'a Regions,
        pd: u32,
        segment: Segment,
    ) -> impl Iterator<Item = &'a Target> {
        // Two regions can give different memory the same addresses.
        self.at_addresses(pd, segment).filter(move |it| {
            let address = it.segment.address.max(segment.address);
            let [ours, theirs] =
                [segment.key, it.segment.key].map(|key| regions.bus_address(pd, key, address));
            ours.is_some() && ours == theirs
        })
    }

    /// Adds a target, unless another has any of its addresses.
    pub(crate) fn add(
        &mut self,
        pd: u32,
        segment: Segment,
        (queue, ordinal): (QueueId, u64),
        site: Site,
    ) {
        if segment.length > 0 && self.at_addresses(pd, segment).next().is_none() {
            self.0.insert(
                (pd, segment.address),
                Target {
                    segment,
                    queue,
                    ordinal,
                    site,
                },
            );
        }
    }

    pub(crate) fn remove(&mut self, pd: u32, segment: Segment, request: (QueueId, u64)) {
        let place = (pd, segment.address);
        if self
            .0
            .get(&place)
            .is_some_and(|it| (it.queue, it.ordinal) == request)
        {
            self.0.remove(&place);
        }
    }
}
