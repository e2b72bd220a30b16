// SPDX-License-Identifier: GPL-2.0

//! Rings of entries between the driver and the device.
//!
//! Both indices of a ring are in shared memory. Each operation reads them once and checks them, and
//! gives [`EIO`] if they make no sense. Callers serialise the operations on one ring.

use crate::abi::{
    self,
    RingIndices,
    RingState,
    PAGE_SIZE, //
};
use core::mem::offset_of;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*,
    sync::barrier::{
        mb,
        Full, //
    }, //
};
use rdma::{
    support::dma::{
        Shared,
        Slots,
        View, //
    },
    Sleepable, //
};

/// How large a ring is, be it the kernel's or a process's.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) depth: u32,
    pub(crate) stride: u32,
}

impl Shape {
    /// The most entries, which keeps indices and sizes far from overflowing.
    pub(crate) const MAX_DEPTH: u32 = 1 << 22;

    /// Makes room for at least `depth` entries of `entry_size` bytes.
    ///
    /// Both are rounded up to powers of two, as the device does.
    pub(crate) fn new(depth: u32, entry_size: usize) -> Result<Self> {
        if depth > Self::MAX_DEPTH || entry_size > PAGE_SIZE {
            return Err(EINVAL);
        }
        let (depth, stride) = (depth.next_power_of_two(), entry_size.next_power_of_two());
        stride.checked_mul(depth as usize).ok_or(EINVAL)?;
        Ok(Self {
            depth,
            stride: stride.try_into()?,
        })
    }

    /// Returns the shape with `depth`, if that is no smaller and the same pages hold it.
    pub(crate) fn deepened(self, depth: u32) -> Option<Self> {
        let deeper = Self::new(depth, self.stride as usize).ok()?;
        (deeper.depth == depth && depth >= self.depth && deeper.pages() == self.pages())
            .then_some(deeper)
    }

    /// Returns the number of pages that the entries take.
    pub(crate) fn pages(&self) -> usize {
        (self.depth as usize * self.stride as usize).div_ceil(PAGE_SIZE)
    }
}

/// The first page of a queue, which has the indices of its rings.
pub(crate) type Header<'bound> = Shared<'bound, [u32; PAGE_SIZE / size_of::<u32>()]>;

/// A ring of the kernel's, whose entries start with an `E`. A send queue has indices of its own.
pub(crate) struct Ring<'bound, E, const SEND: bool = false> {
    header: Header<'bound>,
    slots: Slots<'bound, E>,
    depth: u32,
    /// Indices count to twice the depth.
    index_mask: u32,
    /// All ones if the device has quiet doorbells, and otherwise zero.
    quiet_mask: u32,
}

impl<'bound, E, const SEND: bool> Ring<'bound, E, SEND> {
    const INDICES: usize = if SEND {
        offset_of!(RingState, tx)
    } else {
        offset_of!(RingState, rx)
    };
    const HEAD: usize = Self::INDICES + offset_of!(RingIndices, cons_head);
    const TAIL: usize = Self::INDICES + offset_of!(RingIndices, prod_tail);
    const QUIET: usize = if SEND {
        abi::QUIET_SEND_OFFSET
    } else {
        abi::QUIET_RECEIVE_OFFSET
    };

    pub(crate) fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        header: &Header<'bound>,
        shape: Shape,
        quiet: bool,
    ) -> Result<Self> {
        Ok(Self {
            header: header.clone(),
            slots: Slots::new(dev, sleepable, shape.depth, shape.stride as usize)?,
            depth: shape.depth,
            index_mask: 2 * shape.depth - 1,
            quiet_mask: if quiet { u32::MAX } else { 0 },
        })
    }

    /// Gives an unused ring another depth, which its pages must hold.
    pub(crate) fn set_depth(&mut self, sleepable: Sleepable, depth: u32) -> Result {
        self.slots.resize(sleepable, depth)?;
        (self.depth, self.index_mask) = (depth, 2 * depth - 1);
        Ok(())
    }

    /// Returns the DMA addresses of the pages of the entries.
    pub(crate) fn pages(&self) -> impl Iterator<Item = u64> + use<'_, 'bound, E, SEND> {
        self.slots.pages().dma_addresses()
    }

    /// Returns the indices of the oldest entry, and of the next to come.
    #[inline(always)]
    fn indices(&self) -> Result<(u32, u32)> {
        let header = self.header.view();
        let (head, tail) = (header.acquire(Self::HEAD)?, header.acquire(Self::TAIL)?);
        let count = tail.wrapping_sub(head) & self.index_mask;
        if (head | tail) > self.index_mask || count > self.depth {
            return Err(EIO);
        }
        Ok((head, tail))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> Result<bool> {
        self.indices().map(|(head, tail)| head == tail)
    }

    /// Has `write` fill the next entry, and hands that to the device. A full ring gives [`ENOMEM`].
    #[inline(always)]
    pub(crate) fn produce(&self, write: impl FnOnce(View<'_, E>) -> Result) -> Result {
        let header = self.header.view();
        let (head, tail) = (header.acquire(Self::HEAD)?, header.acquire(Self::TAIL)?);
        if (head | tail) > self.index_mask
            || tail.wrapping_sub(head) & self.index_mask >= self.depth
        {
            return Err(self.why_no_room());
        }
        write(self.slots.get(tail))?;
        header.release(Self::TAIL, tail.wrapping_add(1) & self.index_mask)
    }

    #[cold]
    fn why_no_room(&self) -> Error {
        self.indices().err().unwrap_or(ENOMEM)
    }

    /// Returns whether the device has quiet doorbells.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.quiet_mask != 0
    }

    /// Returns whether the device will see the new entries without a doorbell.
    #[inline(always)]
    pub(crate) fn is_watched(&self) -> bool {
        // The device clears the word and then reads the index, with a barrier of its own between.
        mb(Full);
        self.header
            .view()
            .read(Self::QUIET)
            .is_ok_and(|word: u32| word & self.quiet_mask != 0)
    }

    /// Shows `take` each entry, oldest first, for as long as it returns that it took it.
    ///
    /// Entries that arrive meanwhile wait for the next call. Returns how many others are left.
    #[inline(always)]
    pub(crate) fn consume(&self, mut take: impl FnMut(View<'_, E>) -> bool) -> Result<u32> {
        let (mut head, tail) = self.indices()?;
        if head == tail {
            return Ok(0);
        }
        while head != tail && take(self.slots.get(head)) {
            head = head.wrapping_add(1) & self.index_mask;
        }
        self.release(head)?;
        Ok(tail.wrapping_sub(head) & self.index_mask)
    }

    /// Removes the entries for which `keep` says no. The others stay in order.
    ///
    /// The device may be adding entries, so the survivors move toward the tail, an `E` at a time.
    pub(crate) fn retain(&self, mut keep: impl FnMut(&E) -> bool) -> Result
    where
        E: FromBytes + IntoBytes,
    {
        let (head, tail) = self.indices()?;
        let (count, mut removed) = (tail.wrapping_sub(head) & self.index_mask, 0);
        for index in (head..head + count).rev() {
            let (from, to) = (self.slots.get(index), self.slots.get(index + removed));
            if !keep(&from.read(0)?) {
                removed += 1;
            } else if removed > 0 {
                let offsets = (0..PAGE_SIZE).step_by(size_of::<E>());
                for (offset, piece) in offsets.map_while(|at| Some((at, from.read::<E>(at).ok()?)))
                {
                    to.write(offset, piece)?;
                }
            }
        }
        self.release((head + removed) & self.index_mask)
    }

    /// Gives up on the entries of a ring whose indices made no sense.
    pub(crate) fn skip_all(&self) -> Result {
        self.release(self.header.view().read::<u32>(Self::TAIL)? & self.index_mask)
    }

    /// Lets the device reuse the entries before `head`.
    #[inline(always)]
    fn release(&self, head: u32) -> Result {
        self.header.view().release(Self::HEAD, head)
    }

    /// Empties a ring that the device has stopped using.
    pub(crate) fn reset(&self) -> Result {
        self.header
            .view()
            .write(Self::INDICES, RingIndices::default())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_ring)]
mod tests {
    use super::*;
    use rdma::support::kunit::with_device;

    type Numbers<'bound> = Ring<'bound, u64>;

    /// Runs `test` on a ring of four entries that span two pages.
    fn with_ring(test: impl FnOnce(&Numbers<'_>) -> Result) -> Result {
        with_device(|scope| {
            let (dev, sleepable) = (scope.device(), Sleepable::claim());
            test(&Ring::new(
                dev,
                sleepable,
                &Header::new(dev, sleepable)?,
                Shape::new(4, 2048)?,
                true,
            )?)
        })
    }

    fn push(ring: &Numbers<'_>, value: u64) -> Result {
        ring.produce(|entry| entry.write(0, value).and(entry.write(2040, value)))
    }

    fn pop(ring: &Numbers<'_>, most: usize) -> Result<KVec<u64>> {
        let mut values = KVec::new();
        ring.consume(|entry| {
            values.len() < most
                && entry
                    .read(2040)
                    .is_ok_and(|it| values.push(it, GFP_KERNEL).is_ok())
        })?;
        Ok(values)
    }

    #[test]
    fn sizes_round_up_to_powers_of_two() -> Result {
        let (large, small) = (Shape::new(100, 96)?, Shape::new(0, 32)?);
        assert_eq!((large.depth, large.stride, large.pages()), (128, 128, 4));
        assert_eq!((small.depth, small.pages()), (1, 1));
        assert_eq!(
            (Ring::<u64, true>::TAIL, Numbers::TAIL, Numbers::HEAD),
            (0, 8, 12)
        );
        assert!(Shape::new(u32::MAX, 64).is_err() && Shape::new(1, 4097).is_err());
        Ok(())
    }

    #[test]
    fn entries_stay_in_order_over_many_laps() -> Result {
        with_ring(|ring| {
            for first in (0..30).step_by(3) {
                (first..first + 3).try_for_each(|value| push(ring, value))?;
                assert_eq!(pop(ring, 1)?, [first]);
                assert_eq!(pop(ring, 9)?, [first + 1, first + 2]);
                assert_eq!(ring.is_empty(), Ok(true));
            }
            Ok(())
        })
    }

    #[test]
    fn what_is_left_is_counted_across_the_wrap() -> Result {
        with_ring(|ring| {
            ring.header.view().write(Numbers::INDICES, [6u32, 6])?;
            (1..=4).try_for_each(|value| push(ring, value))?;
            assert_eq!(ring.consume(|_| false), Ok(4));
            assert_eq!(ring.consume(|entry| entry.read(0) == Ok(1u64)), Ok(3));
            assert_eq!([(); 2].map(|()| ring.consume(|_| true)), [Ok(0); 2]);
            Ok(())
        })
    }

    #[test]
    fn a_full_ring_refuses() -> Result {
        with_ring(|ring| {
            assert_eq!(ring.produce(|_| Err(EINVAL)), Err(EINVAL));
            (0..4).try_for_each(|value| push(ring, value))?;
            assert_eq!(push(ring, 4), Err(ENOMEM));
            assert_eq!(ring.header.view().read(Numbers::TAIL), Ok(4u32));
            assert_eq!(pop(ring, 9)?, [0, 1, 2, 3]);
            Ok(())
        })
    }

    #[test]
    fn bad_indices_are_errors() -> Result {
        with_ring(|ring| {
            for indices in [[8, 0], [0, 8], [u32::MAX, 0], [0, u32::MAX], [5, 0]] {
                ring.header.view().write(Numbers::INDICES, indices)?;
                assert_eq!(push(ring, 1), Err(EIO));
                assert_eq!(pop(ring, 1).err(), Some(EIO));
                assert_eq!(ring.retain(|_| false), Err(EIO));
            }
            ring.skip_all()?;
            assert_eq!(ring.is_empty(), Ok(true));
            Ok(())
        })
    }

    #[test]
    fn retain_keeps_order_across_the_wrap() -> Result {
        with_ring(|ring| {
            ring.header.view().write(Numbers::INDICES, [6u32, 6])?;
            (1..=4).try_for_each(|value| push(ring, value))?;
            ring.retain(|value| value % 2 == 1)?;
            push(ring, 5)?;
            assert_eq!(pop(ring, 9)?, [1, 3, 5]);
            Ok(())
        })
    }

    #[test]
    fn each_ring_has_its_own_quiet_word() -> Result {
        with_ring(|ring| {
            ring.header.view().write(64, 1u32)?;
            assert!(!ring.is_watched());
            ring.header.view().write(128, 1u32)?;
            assert!(ring.is_watched());
            Ok(())
        })
    }
}
