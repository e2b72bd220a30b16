// SPDX-License-Identifier: GPL-2.0

//! The BAR that holds the send queues.
//!
//! A process can keep a queue mapped after destroying its QP. So each user context has a part of
//! the BAR to itself, which goes to another only when the context is gone.

use std::fs::File;
use std::io;
use std::ops::Range;

use rdma_emu_memory::{GuestMemory, PAGE_SIZE};
use rdma_emu_model::Refusal;
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};

use crate::limits::{MAX_UAR, SEND_MEMORY_PER_UAR};

pub(crate) const SIZE: u64 = MAX_UAR as u64 * SEND_MEMORY_PER_UAR as u64;

pub(crate) struct SendMemory {
    pub(crate) file: File,
    /// The file's contents, by offset.
    pub(crate) contents: GuestMemory,
}

impl SendMemory {
    pub(crate) fn new() -> io::Result<Self> {
        let file = File::from(memfd_create("send-queues", MemfdFlags::CLOEXEC)?);
        file.set_len(SIZE)?;
        let mut contents = GuestMemory::default();
        contents.map(0..SIZE, file.try_clone()?, 0, true)?;
        contents.set_bus_master(true);
        Ok(Self { file, contents })
    }

    /// Zeroes a part, so that no process sees another's requests, and frees the host's memory.
    pub(crate) fn clear(&self, part: Range<u64>) -> Result<(), Refusal> {
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let cleared = fallocate(&self.file, mode, part.start, part.end - part.start);
        cleared.map_err(|_| Refusal::Exhausted("send queue memory"))
    }
}

/// Returns the part that belongs to a user context.
pub(crate) fn part_of(uar: u32) -> Range<u64> {
    let size = u64::from(SEND_MEMORY_PER_UAR);
    u64::from(uar) * size..u64::from(uar + 1) * size
}

/// The queues in one context's part, in order.
#[derive(Default)]
pub(crate) struct Allocations(Vec<Range<u64>>);

impl Allocations {
    /// Returns the offset of the first free pages in `part` that hold `size` bytes.
    pub(crate) fn allocate(&mut self, part: Range<u64>, size: u64) -> Result<u64, Refusal> {
        let size = size.next_multiple_of(PAGE_SIZE);
        let starts = std::iter::once(part.start).chain(self.0.iter().map(|used| used.end));
        let ends = self.0.iter().map(|used| used.start).chain([part.end]);
        let gap = starts
            .zip(ends)
            .enumerate()
            .find(|(_, (start, end))| end - start >= size);
        let (index, (start, _)) = gap.ok_or(Refusal::Exhausted("send queue memory"))?;
        self.0.insert(index, start..start + size);
        Ok(start)
    }

    pub(crate) fn free(&mut self, offset: u64) {
        self.0.retain(|used| used.start != offset);
    }
}
