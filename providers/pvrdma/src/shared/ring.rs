// SPDX-License-Identifier: GPL-2.0

//! Rings of entries between a process and the device.
//!
//! Indices count to twice the depth. Each ring keeps its own index to itself, and masks the other,
//! so nothing that is written to the shared page leads outside the buffer.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::{FromZeros, IntoBytes};

use super::{Buffer, full_barrier};
use crate::abi::{self, Cqe, LargeCqe, PAGE_SIZE, RingIndices, RingState, Sge};
use crate::errno::{EINVAL, EIO, Result, ensure};

/// How large a ring is. Both numbers are powers of two, as in the driver and the device.
#[derive(Clone, Copy)]
pub struct Shape {
    depth: u32,
    stride: usize,
}

impl Shape {
    /// Makes room for `entries` of `size` bytes, if those are within `limit`.
    pub fn new(entries: u32, limit: u32, size: usize) -> Result<Self> {
        ensure(entries <= limit.min(1 << 30) && size <= PAGE_SIZE, EINVAL)?;
        Ok(Self {
            depth: entries.next_power_of_two(),
            stride: size.next_power_of_two(),
        })
    }

    pub fn depth(self) -> u32 {
        self.depth
    }

    pub fn stride(self) -> usize {
        self.stride
    }

    pub fn pages(self) -> usize {
        (self.depth as usize * self.stride).div_ceil(PAGE_SIZE)
    }
}

/// `entries` are `shape.pages()` of `buffer`, which no other ring has.
struct Ring {
    buffer: Arc<Buffer>,
    entries: NonNull<u8>,
    indices: usize,
    shape: Shape,
}

// SAFETY: The entries belong to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    ///
    /// No other ring may have any of the pages from `first_page` on that `shape` takes.
    unsafe fn new(buffer: Arc<Buffer>, indices: usize, first_page: usize, shape: Shape) -> Self {
        let all = buffer.entries();
        assert!((first_page + shape.pages()) * PAGE_SIZE <= all.len());
        // SAFETY: That is within the buffer.
        let entries = unsafe { all.cast().add(first_page * PAGE_SIZE) };
        Self {
            buffer,
            entries,
            indices,
            shape,
        }
    }

    fn alone(buffer: Buffer, shape: Shape) -> Self {
        // SAFETY: Nothing else has the buffer.
        unsafe { Self::new(buffer.into(), offset_of!(RingState, rx), 0, shape) }
    }

    fn head(&self) -> &AtomicU32 {
        self.buffer
            .word(self.indices + offset_of!(RingIndices, cons_head))
    }

    fn tail(&self) -> &AtomicU32 {
        self.buffer
            .word(self.indices + offset_of!(RingIndices, prod_tail))
    }

    fn wrap(&self, index: u32) -> u32 {
        index & (2 * self.shape.depth - 1)
    }

    /// Returns where `len` bytes at `offset` of an entry are.
    fn place(&self, index: u32, offset: usize, len: usize) -> NonNull<u8> {
        assert!(
            offset
                .checked_add(len)
                .is_some_and(|end| end <= self.shape.stride)
        );
        let slot = (index & (self.shape.depth - 1)) as usize;
        // SAFETY: The slot is one of the ring's, and the offset is within it.
        unsafe { self.entries.add(slot * self.shape.stride + offset) }
    }

    fn write(&mut self, index: u32, offset: usize, bytes: &[u8]) {
        let place = self.place(index, offset, bytes.len());
        // SAFETY: `place` has room, and only this ring writes there.
        unsafe {
            place
                .as_ptr()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
    }

    /// Copies out the start of an entry that the device has published.
    fn read(&self, index: u32, bytes: &mut [u8]) {
        let place = self.place(index, 0, bytes.len());
        // SAFETY: `place` has as many bytes, which the driver has pinned and so are there. A device
        // that still changes them can only tear the copy: they are plain bytes, read just once.
        unsafe {
            place
                .as_ptr()
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len())
        };
    }
}

/// A ring that the process fills. Entries are written one by one, and published together.
pub struct WorkRing {
    ring: Ring,
    /// Where the device says that it needs no doorbell.
    quiet_word: usize,
    published: u32,
    /// The entry that is being written.
    next: u32,
}

impl WorkRing {
    fn new(ring: Ring, quiet_word: usize) -> Self {
        // A queue that the device has moved does not start at zero.
        let next = ring.wrap(ring.tail().load(Acquire));
        Self {
            ring,
            quiet_word,
            published: next,
            next,
        }
    }

    /// Returns the ring of a shared receive queue.
    pub fn shared(buffer: Buffer, shape: Shape) -> Self {
        Self::new(Ring::alone(buffer, shape), abi::QUIET_RECEIVE_OFFSET)
    }

    /// Returns the rings of a queue pair.
    pub fn pair(buffer: Buffer, send: Shape, receive: Option<Shape>) -> (Self, Option<Self>) {
        let buffer = Arc::new(buffer);
        // SAFETY: Nothing else has the buffer, and the other ring starts after this one.
        let sends = unsafe { Ring::new(buffer.clone(), offset_of!(RingState, tx), 0, send) };
        let receives = receive.map(|shape| {
            // SAFETY: As above.
            unsafe { Ring::new(buffer, offset_of!(RingState, rx), send.pages(), shape) }
        });
        (
            Self::new(sends, abi::QUIET_SEND_OFFSET),
            receives.map(|ring| Self::new(ring, abi::QUIET_RECEIVE_OFFSET)),
        )
    }

    pub fn shape(&self) -> Shape {
        self.ring.shape
    }

    pub fn has_room(&self) -> bool {
        let head = self.ring.head().load(Acquire);
        self.ring.wrap(self.next.wrapping_sub(head)) < self.ring.shape.depth
    }

    /// Puts `bytes` at `offset` of the next entry, for which there must be room.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.ring.write(self.next, offset, bytes);
    }

    /// Does the same for a scatter list. One entry at a time needs no call of `memcpy`.
    pub fn write_segments(&mut self, offset: usize, segments: &[Sge]) {
        for (index, segment) in segments.iter().enumerate() {
            self.write(offset + index * size_of::<Sge>(), segment.as_bytes());
        }
    }

    pub fn finish_entry(&mut self) {
        self.next = self.ring.wrap(self.next + 1);
    }

    /// Hands the finished entries to the device, and returns whether that needs a doorbell.
    pub fn publish(&mut self) -> bool {
        if std::mem::replace(&mut self.published, self.next) == self.next {
            return false;
        }
        self.ring.tail().store(self.next, Release);
        // The device clears the word and then reads the index, with a fence of its own between.
        full_barrier();
        self.ring.buffer.word(self.quiet_word).load(Relaxed) == 0
    }

    /// Forgets the entries that are not published.
    pub fn discard(&mut self) {
        self.next = self.published;
    }

    /// Empties a ring that the device has stopped using.
    pub fn clear(&mut self) {
        (self.published, self.next) = (0, 0);
        self.ring.tail().store(0, Release);
        self.ring.head().store(0, Release);
    }
}

/// A ring that the device fills.
pub struct CompletionRing {
    ring: Ring,
    head: u32,
    /// Counts the entries that have left it, for a sanitizer.
    pub tally: Option<Arc<AtomicU32>>,
}

impl CompletionRing {
    pub fn new(buffer: Buffer, shape: Shape) -> Self {
        let ring = Ring::alone(buffer, shape);
        // A queue that the device has moved does not start at zero.
        let head = ring.wrap(ring.head().load(Acquire));
        Self {
            ring,
            head,
            tally: None,
        }
    }

    pub fn shape(&self) -> Shape {
        self.ring.shape
    }

    fn count(&self) -> Result<u32> {
        let count = self
            .ring
            .wrap(self.ring.tail().load(Acquire).wrapping_sub(self.head));
        ensure(count <= self.ring.shape.depth, EIO).map(|()| count)
    }

    /// Copies an entry out. What a small one lacks is zero.
    fn entry(&self, index: u32) -> LargeCqe {
        let mut entry = LargeCqe::new_zeroed();
        match self.ring.shape.stride == size_of::<Cqe>() {
            true => self.ring.read(index, entry.base.as_mut_bytes()),
            false => self.ring.read(index, entry.as_mut_bytes()),
        }
        entry
    }

    fn release(&mut self, count: u32) {
        self.head = self.ring.wrap(self.head + count);
        self.ring.head().store(self.head, Release);
        if let Some(tally) = &self.tally {
            tally.store(tally.load(Relaxed).wrapping_add(count), Release);
        }
    }

    /// Takes the oldest entry.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<LargeCqe>> {
        if self.count()? == 0 {
            return Ok(None);
        }
        let entry = self.entry(self.head);
        self.release(1);
        Ok(Some(entry))
    }

    /// Removes the entries for which `keep` says no. The others stay in order.
    ///
    /// The device may be adding entries, so the survivors move toward the tail.
    pub fn retain(&mut self, keep: impl Fn(&Cqe) -> bool) {
        let (stride, mut removed) = (self.ring.shape.stride, 0);
        for index in (self.head..self.head + self.count().unwrap_or(0)).rev() {
            let entry = self.entry(index);
            if !keep(&entry.base) {
                removed += 1;
            } else if removed > 0 {
                self.ring
                    .write(index + removed, 0, &entry.as_bytes()[..stride]);
            }
        }
        if removed > 0 {
            self.release(removed);
        }
    }
}
