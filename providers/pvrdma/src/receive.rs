// SPDX-License-Identifier: GPL-2.0

//! Receive queues, shared or not.

use zerocopy::IntoBytes;

use crate::abi::{ReceiveWqe, Sge};
use crate::errno::{EINVAL, ENOMEM, Result, ensure};
use crate::sanitizer::Marker;
use crate::shared::{Doorbell, Shape, WorkRing};

/// Returns the shape for `entries` with `max_sge` each. Both come with the device's limit.
pub fn shape(entries: (u32, u32), max_sge: (u32, u32)) -> Result<Shape> {
    ensure(max_sge.0 <= max_sge.1, EINVAL)?;
    let size = size_of::<ReceiveWqe>() + max_sge.0.max(1) as usize * size_of::<Sge>();
    Shape::new(entries.0, entries.1, size)
}

pub struct ReceiveQueue {
    pub ring: WorkRing,
    pub max_sge: u32,
    /// A shared queue needs none.
    pub doorbell: Option<Doorbell>,
    pub marker: Option<Marker>,
}

impl ReceiveQueue {
    /// Adds a request, which waits for [`Self::publish`].
    pub fn add(&mut self, wr_id: u64, segments: &[Sge]) -> Result {
        ensure(segments.len() <= self.max_sge as usize, EINVAL)?;
        ensure(self.ring.has_room(), ENOMEM)?;
        let mut header = ReceiveWqe {
            wr_id,
            num_sge: segments.len() as u32,
            total_len: 0,
        };
        if let Some(marker) = &mut self.marker {
            marker.mark(&mut header.num_sge, &mut header.total_len);
        }
        self.ring.write(0, header.as_bytes());
        self.ring.write_segments(size_of::<ReceiveWqe>(), segments);
        self.ring.finish_entry();
        Ok(())
    }

    pub fn publish(&mut self) {
        if self.ring.publish() {
            self.doorbell.into_iter().for_each(Doorbell::ring);
        }
        self.marker.iter_mut().for_each(Marker::published);
    }
}
