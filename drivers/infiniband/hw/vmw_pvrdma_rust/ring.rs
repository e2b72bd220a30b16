// SPDX-License-Identifier: GPL-2.0

//! Rings of entries between the driver and the device.
//!
//! Both indices of a ring are in shared memory. Each operation reads them once and checks them, and
//! gives [`EIO`] if they make no sense. Callers serialise the operations on one ring.

use crate::{
    abi::{
        RingIndices,
        RingState,
        PAGE_SIZE, //
    },
    memory::Memory, //
};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::barrier::{
        dma_mb,
        Full,
        Read,
        Write, //
    }, //
};

/// Where a ring is in a queue's [`Memory`], and how large.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    indices: usize,
    first_page: usize,
    depth: u32,
    stride: usize,
}

impl Ring {
    /// The most entries, which keeps indices and sizes far from overflowing.
    pub(crate) const MAX_DEPTH: u32 = 1 << 22;

    /// Lays out a ring after the header page, for at least `depth` entries of `entry_size` bytes.
    ///
    /// Both are rounded up to powers of two, as the device does.
    pub(crate) fn new(depth: u32, entry_size: usize) -> Result<Self> {
        if depth > Self::MAX_DEPTH || entry_size > PAGE_SIZE {
            return Err(EINVAL);
        }
        let (depth, stride) = (depth.next_power_of_two(), entry_size.next_power_of_two());
        stride.checked_mul(depth as usize).ok_or(EINVAL)?;
        Ok(Self {
            indices: offset_of!(RingState, rx),
            first_page: 1,
            depth,
            stride,
        })
    }

    /// Makes this a send queue, which has a pair of indices of its own.
    pub(crate) fn for_sending(self) -> Self {
        Self {
            indices: offset_of!(RingState, tx),
            ..self
        }
    }

    /// Moves the entries behind those of `other`.
    pub(crate) fn after(self, other: &Self) -> Self {
        Self {
            first_page: other.end_page(),
            ..self
        }
    }

    pub(crate) fn depth(&self) -> u32 {
        self.depth
    }

    pub(crate) fn stride(&self) -> u32 {
        // CAST: It is at most a page.
        self.stride as u32
    }

    /// Returns the number of pages that the entries take.
    pub(crate) fn pages(&self) -> usize {
        (self.depth as usize * self.stride).div_ceil(PAGE_SIZE)
    }

    /// Returns the number of pages up to the end of the entries.
    pub(crate) fn end_page(&self) -> usize {
        self.first_page + self.pages()
    }

    #[inline]
    fn head_offset(&self) -> usize {
        self.indices + offset_of!(RingIndices, cons_head)
    }

    #[inline]
    fn tail_offset(&self) -> usize {
        self.indices + offset_of!(RingIndices, prod_tail)
    }

    #[inline]
    fn wrap(&self, index: u32) -> u32 {
        index & (2 * self.depth - 1)
    }

    #[inline]
    fn entry_offset(&self, index: u32) -> usize {
        self.first_page * PAGE_SIZE + (index & (self.depth - 1)) as usize * self.stride
    }

    /// Returns the index of the oldest entry, and how many there are.
    #[inline]
    fn occupancy(&self, memory: &Memory<'_>) -> Result<(u32, u32)> {
        let head: u32 = memory.read(self.head_offset())?;
        let tail: u32 = memory.read(self.tail_offset())?;
        let count = self.wrap(tail.wrapping_sub(head));
        if (head | tail) >= 2 * self.depth || count > self.depth {
            return Err(EIO);
        }
        Ok((head, count))
    }

    #[inline]
    pub(crate) fn is_empty(&self, memory: &Memory<'_>) -> Result<bool> {
        Ok(self.occupancy(memory)?.1 == 0)
    }

    /// Has `write` fill the entry at the offset that it gets, and hands that to the device.
    ///
    /// A full ring gives [`ENOMEM`].
    #[inline]
    pub(crate) fn produce(
        &self,
        memory: &Memory<'_>,
        write: impl FnOnce(usize) -> Result,
    ) -> Result {
        let (head, count) = self.occupancy(memory)?;
        if count == self.depth {
            return Err(ENOMEM);
        }
        write(self.entry_offset(head + count))?;
        dma_mb(Write);
        memory.write(self.tail_offset(), self.wrap(head + count + 1))
    }

    /// Shows `take` the offset of each entry, oldest first, for as long as it returns that it took it.
    ///
    /// Entries that arrive meanwhile wait for the next call. Returns how many were taken.
    #[inline]
    pub(crate) fn consume(
        &self,
        memory: &Memory<'_>,
        mut take: impl FnMut(usize) -> Result<bool>,
    ) -> Result<u32> {
        let (head, count) = self.occupancy(memory)?;
        dma_mb(Read);
        let mut taken = 0;
        while taken < count && take(self.entry_offset(head + taken))? {
            taken += 1;
        }
        if taken > 0 {
            self.release(memory, head + taken)?;
        }
        Ok(taken)
    }

    /// Removes the entries for whose offset `keep` says no. The others stay in order.
    ///
    /// The device may be adding entries, so the survivors move toward the tail, in pieces of a `Piece`.
    pub(crate) fn retain<Piece: FromBytes + IntoBytes>(
        &self,
        memory: &Memory<'_>,
        mut keep: impl FnMut(usize) -> Result<bool>,
    ) -> Result {
        let (head, count) = self.occupancy(memory)?;
        dma_mb(Read);
        let mut removed = 0;
        for index in (head..head + count).rev() {
            let (from, to) = (self.entry_offset(index), self.entry_offset(index + removed));
            if !keep(from)? {
                removed += 1;
            } else if removed > 0 {
                for piece in (0..self.stride).step_by(size_of::<Piece>()) {
                    memory.write(to + piece, memory.read::<Piece>(from + piece)?)?;
                }
            }
        }
        self.release(memory, head + removed)
    }

    /// Gives up on the entries of a ring whose indices made no sense.
    pub(crate) fn skip_all(&self, memory: &Memory<'_>) -> Result {
        self.release(memory, memory.read(self.tail_offset())?)
    }

    /// Lets the device reuse the entries before `head`.
    #[inline]
    fn release(&self, memory: &Memory<'_>, head: u32) -> Result {
        dma_mb(Full);
        memory.write(self.head_offset(), self.wrap(head))
    }

    /// Empties a ring that the device has stopped using.
    pub(crate) fn reset(&self, memory: &Memory<'_>) -> Result {
        memory.write(self.indices, RingIndices::default())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_ring)]
mod tests {
    use super::*;
    use rdma::{
        support::kunit::with_device,
        Sleepable, //
    };

    /// Runs `test` on a ring of four entries that span two pages.
    fn with_ring(test: impl FnOnce(&Ring, &Memory<'_>) -> Result) -> Result {
        with_device(|scope| {
            let ring = Ring::new(4, 2048)?;
            test(
                &ring,
                &Memory::allocate(scope.device(), Sleepable::claim(), ring.end_page())?,
            )
        })
    }

    fn push(ring: &Ring, memory: &Memory<'_>, value: u64) -> Result {
        ring.produce(memory, |offset| memory.write(offset + 1024, value))
    }

    fn pop(ring: &Ring, memory: &Memory<'_>, most: usize) -> Result<KVec<u64>> {
        let mut values = KVec::new();
        ring.consume(memory, |offset| {
            let room = values.len() < most;
            if room {
                values.push(memory.read(offset + 1024)?, GFP_KERNEL)?;
            }
            Ok(room)
        })?;
        Ok(values)
    }

    #[test]
    fn sizes_round_up_to_powers_of_two() -> Result {
        let send = Ring::new(100, 96)?.for_sending();
        let receive = Ring::new(0, 32)?.after(&send);
        assert_eq!((send.depth(), send.stride(), send.pages()), (128, 128, 4));
        assert_eq!(
            (receive.depth(), receive.entry_offset(0), receive.end_page()),
            (1, 5 * 4096, 6)
        );
        assert_eq!(
            (
                send.tail_offset(),
                receive.tail_offset(),
                receive.head_offset()
            ),
            (0, 8, 12)
        );
        assert!(Ring::new(u32::MAX, 64).is_err() && Ring::new(1, 4097).is_err());
        Ok(())
    }

    #[test]
    fn entries_stay_in_order_over_many_laps() -> Result {
        with_ring(|ring, memory| {
            for first in (0..30).step_by(3) {
                (first..first + 3).try_for_each(|value| push(ring, memory, value))?;
                assert_eq!(pop(ring, memory, 1)?, [first]);
                assert_eq!(pop(ring, memory, 9)?, [first + 1, first + 2]);
                assert_eq!(ring.is_empty(memory), Ok(true));
            }
            Ok(())
        })
    }

    #[test]
    fn a_full_ring_refuses() -> Result {
        with_ring(|ring, memory| {
            assert_eq!(ring.produce(memory, |_| Err(EINVAL)), Err(EINVAL));
            (0..4).try_for_each(|value| push(ring, memory, value))?;
            assert_eq!(push(ring, memory, 4), Err(ENOMEM));
            assert_eq!(memory.read(ring.tail_offset()), Ok(4u32));
            assert_eq!(pop(ring, memory, 9)?, [0, 1, 2, 3]);
            Ok(())
        })
    }

    #[test]
    fn bad_indices_are_errors() -> Result {
        with_ring(|ring, memory| {
            for (prod_tail, cons_head) in [(8, 0), (0, 8), (u32::MAX, 0), (0, u32::MAX), (5, 0)] {
                memory.write(
                    ring.indices,
                    RingIndices {
                        prod_tail,
                        cons_head,
                    },
                )?;
                assert_eq!(push(ring, memory, 1), Err(EIO));
                assert_eq!(pop(ring, memory, 1).err(), Some(EIO));
                assert_eq!(ring.retain::<u64>(memory, |_| Ok(false)), Err(EIO));
            }
            ring.skip_all(memory)?;
            assert_eq!(ring.is_empty(memory), Ok(true));
            Ok(())
        })
    }

    #[test]
    fn retain_keeps_order_across_the_wrap() -> Result {
        with_ring(|ring, memory| {
            memory.write(
                ring.indices,
                RingIndices {
                    prod_tail: 6,
                    cons_head: 6,
                },
            )?;
            (1..=4).try_for_each(|value| push(ring, memory, value))?;
            ring.retain::<u64>(memory, |offset| {
                Ok(memory.read::<u64>(offset + 1024)? % 2 == 1)
            })?;
            push(ring, memory, 5)?;
            assert_eq!(pop(ring, memory, 9)?, [1, 3, 5]);
            Ok(())
        })
    }
}
