// SPDX-License-Identifier: GPL-2.0

//! Checksums that show whether a send's buffer has changed.

use rdma_emu_memory::{Access, Segment};
use rdma_emu_transport::total_length;

use crate::View;

/// The bytes at each end of a message that are always summed.
const END: u32 = 256;

/// The middles of messages are summed for this many bytes at once, and then for a share of all.
const MAX_CREDIT: u64 = 64 << 20;
const SHARE: u64 = 32;

const CHUNK: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Snapshot {
    is_whole: bool,
    sum: u32,
}

pub(crate) struct Camera {
    credit: u64,
    buffer: Box<[u8]>,
}

impl Default for Camera {
    fn default() -> Self {
        Self {
            credit: MAX_CREDIT,
            buffer: vec![0; CHUNK].into(),
        }
    }
}

impl Camera {
    /// Returns `None` if there are no bytes, or the device could not read them.
    pub(crate) fn take(&mut self, view: View<'_>, pd: u32, list: &[Segment]) -> Option<Snapshot> {
        let length = total_length(list);
        let middle = length.checked_sub(1)?.saturating_sub(2 * u64::from(END));
        let is_whole = middle <= self.credit;
        self.credit -= if is_whole { middle } else { 0 };
        self.sum(view, pd, list, is_whole)
    }

    /// Tells whether the bytes are known to differ from those of `old`, once they are sent.
    pub(crate) fn sees_change(
        &mut self,
        view: View<'_>,
        pd: u32,
        list: &[Segment],
        old: Snapshot,
    ) -> bool {
        self.credit = MAX_CREDIT.min(self.credit + total_length(list) / SHARE);
        self.sum(view, pd, list, old.is_whole)
            .is_some_and(|new| new != old)
    }

    fn sum(
        &mut self,
        view: View<'_>,
        pd: u32,
        list: &[Segment],
        is_whole: bool,
    ) -> Option<Snapshot> {
        let length = u32::try_from(total_length(list)).ok()?;
        let parts = match is_whole {
            true => [0..length, 0..0],
            false => [0..END, length - END..length],
        };
        let mut hasher = crc32fast::Hasher::new();
        for part in parts {
            for offset in part.clone().step_by(CHUNK) {
                let chunk = &mut self.buffer[..CHUNK.min((part.end - offset) as usize)];
                view.regions
                    .gather(view.memory, (pd, Access::empty()), list, offset, chunk)
                    .ok()?;
                hasher.update(chunk);
            }
        }
        Some(Snapshot {
            is_whole,
            sum: hasher.finalize(),
        })
    }
}
