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
    io::{
        io_read,
        io_write, //
    },
    prelude::*,
    sync::{
        barrier::{
            dma_mb,
            mb,
            Full,
            Read,
            Write, //
        },
        Arc, //
    }, //
};
use rdma::{
    support::dma::{
        Buffer,
        Entry,
        Pages, //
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

const WORD: usize = size_of::<u32>();

/// The first page of a queue, which has the indices of its rings.
pub(crate) type Header<'bound> = Arc<Buffer<'bound, [u32; PAGE_SIZE / WORD]>>;

pub(crate) fn new_header(dev: &Device<Bound>, sleepable: Sleepable) -> Result<Header<'_>> {
    Ok(Arc::new(
        Buffer::new(dev, sleepable, PAGE_SIZE)?,
        GFP_KERNEL,
    )?)
}

/// A ring of the kernel's. A send queue has indices of its own.
pub(crate) struct Ring<'bound, const SEND: bool = false> {
    header: Header<'bound>,
    entries: Pages<'bound>,
    shape: Shape,
    /// Whether the device has quiet doorbells.
    pub(crate) quiet: bool,
}

impl<'bound, const SEND: bool> Ring<'bound, SEND> {
    const INDICES: usize = if SEND {
        offset_of!(RingState, tx)
    } else {
        offset_of!(RingState, rx)
    };

    // These three count the header's words.
    const HEAD: usize = (Self::INDICES + offset_of!(RingIndices, cons_head)) / WORD;
    const TAIL: usize = (Self::INDICES + offset_of!(RingIndices, prod_tail)) / WORD;
    const QUIET: usize = if SEND {
        abi::QUIET_SEND_OFFSET / WORD
    } else {
        abi::QUIET_RECEIVE_OFFSET / WORD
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
            entries: Pages::new(dev, sleepable, shape.pages() * PAGE_SIZE)?,
            shape,
            quiet,
        })
    }

    #[inline]
    pub(crate) fn stride(&self) -> usize {
        self.shape.stride as usize
    }

    /// Gives an unused ring the shape that [`Shape::deepened`] made of its own.
    pub(crate) fn deepen(&mut self, shape: Shape) {
        self.shape = shape;
    }

    /// Returns the DMA addresses of the pages of the entries.
    pub(crate) fn pages(&self) -> impl Iterator<Item = u64> + use<'_, 'bound, SEND> {
        self.entries.dma_addresses()
    }

    /// Indices count to twice the depth.
    #[inline]
    fn wrap(&self, index: u32) -> u32 {
        index & (self.shape.depth << 1).wrapping_sub(1)
    }

    /// Returns where the entry `index` is in its pages.
    #[inline]
    fn offset(&self, index: u32) -> usize {
        (index & self.shape.depth.wrapping_sub(1)) as usize * self.shape.stride as usize
    }

    /// Returns the index of the oldest entry, and how many there are.
    #[inline]
    fn contents(&self) -> Result<(u32, u32)> {
        let head = io_read!(&*self.header, [build: Self::HEAD]);
        let tail = io_read!(&*self.header, [build: Self::TAIL]);
        let count = self.wrap(tail.wrapping_sub(head));
        if head | tail > self.wrap(u32::MAX) || count > self.shape.depth {
            return Err(EIO);
        }
        Ok((head, count))
    }

    #[inline]
    pub(crate) fn len(&self) -> Result<usize> {
        self.contents().map(|(_, count)| count as usize)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> Result<bool> {
        self.len().map(|len| len == 0)
    }

    /// Has `write` fill the next entry, and hands that to the device. A full ring gives [`ENOMEM`].
    #[inline]
    pub(crate) fn produce<H: FromBytes + IntoBytes>(
        &self,
        write: impl FnOnce(Entry<'_, H>) -> Result,
    ) -> Result {
        let (head, count) = self.contents()?;
        // The writes depend on this test, so they cannot pass the read of the device's index.
        if count == self.shape.depth {
            return Err(ENOMEM);
        }
        let tail = head.wrapping_add(count);
        let next = self.wrap(tail.wrapping_add(1));
        write(self.entries.entry(self.offset(tail))?)?;
        // The device must see the entry before the index.
        dma_mb(Write);
        io_write!(&*self.header, [build: Self::TAIL], next);
        Ok(())
    }

    /// Returns whether the device will see the new entries without a doorbell.
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        if !self.quiet {
            return false;
        }
        // The device clears the word and then reads the index, with a barrier of its own between.
        mb(Full);
        io_read!(&*self.header, [build: Self::QUIET]) != 0
    }

    /// Gives `take` each entry, oldest first, for as long as it returns that it wants another.
    ///
    /// Entries that arrive meanwhile wait for the next call.
    #[inline]
    pub(crate) fn consume<H: FromBytes + IntoBytes>(
        &self,
        mut take: impl FnMut(Entry<'_, H>) -> bool,
    ) -> Result {
        let (mut head, count) = self.contents()?;
        if count == 0 {
            return Ok(());
        }
        // The entries are read after the index that announced them.
        dma_mb(Read);
        let tail = head.wrapping_add(count);
        loop {
            let entry = self.entries.entry(self.offset(head))?;
            head = head.wrapping_add(1);
            if !take(entry) || head == tail {
                break;
            }
        }
        self.release(head);
        Ok(())
    }

    /// Removes the entries for which `keep` says no. The others stay in order.
    ///
    /// The device may be adding entries, so the survivors move toward the tail.
    pub(crate) fn retain<E: FromBytes + IntoBytes>(
        &self,
        mut keep: impl FnMut(&E) -> bool,
    ) -> Result {
        let ((head, count), mut removed) = (self.contents()?, 0);
        // The entries are read after the index that announced them.
        dma_mb(Read);
        for index in (head..head + count).rev() {
            let (from, to) = (self.offset(index), self.offset(index + removed));
            if !keep(&self.entries.read(from)?) {
                removed += 1;
            } else if removed > 0 {
                for part in (0..self.shape.stride as usize).step_by(size_of::<E>()) {
                    self.entries
                        .write::<E>(to + part, self.entries.read(from + part)?)?;
                }
            }
        }
        self.release(head + removed);
        Ok(())
    }

    /// Gives up on the entries of a ring whose indices made no sense.
    pub(crate) fn skip_all(&self) {
        self.release(io_read!(&*self.header, [build: Self::TAIL]));
    }

    /// Lets the device reuse the entries before `head`.
    #[inline]
    fn release(&self, head: u32) {
        // The driver must have finished with them.
        dma_mb(Full);
        io_write!(&*self.header, [build: Self::HEAD], self.wrap(head));
    }

    /// Empties a ring that the device has stopped using.
    pub(crate) fn reset(&self) -> Result {
        self.header.write(Self::INDICES, RingIndices::default())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_ring)]
mod tests {
    use super::*;
    use kernel::io::Io;
    use rdma::support::kunit::with_device;

    type Numbers<'bound> = Ring<'bound>;

    /// The last word of an entry, among those that follow its first.
    const LAST: usize = 254;

    /// Runs `test` on a ring of four entries that span two pages.
    fn with_ring(test: impl FnOnce(&Numbers<'_>) -> Result) -> Result {
        with_device(|scope| {
            let (dev, sleepable) = (scope.device(), Sleepable::claim());
            test(&Ring::new(
                dev,
                sleepable,
                &new_header(dev, sleepable)?,
                Shape::new(4, 2048)?,
                true,
            )?)
        })
    }

    fn push(ring: &Numbers<'_>, value: u64) -> Result {
        ring.produce(|entry: Entry<'_, u64>| {
            entry.head().write_val(value);
            io_write!(entry.tail::<u64>(), [try: LAST], value);
            Ok(())
        })
    }

    fn pop(ring: &Numbers<'_>, most: usize) -> Result<KVec<u64>> {
        let mut values = KVec::new();
        ring.consume(|entry: Entry<'_, u64>| {
            let value = io_read!(entry.tail::<u64>(), [panic: LAST]);
            values.push(value, GFP_KERNEL).is_ok() && values.len() < most
        })?;
        Ok(values)
    }

    #[test]
    fn sizes_round_up_to_powers_of_two() -> Result {
        let (large, small) = (Shape::new(100, 96)?, Shape::new(0, 32)?);
        assert_eq!((large.depth, large.stride, large.pages()), (128, 128, 4));
        assert_eq!((small.depth, small.pages()), (1, 1));
        assert_eq!(
            (Ring::<true>::TAIL, Numbers::TAIL, Numbers::HEAD),
            (0, 2, 3)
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
    fn what_is_not_taken_stays_across_the_wrap() -> Result {
        with_ring(|ring| {
            ring.header.write(Numbers::INDICES, [6u32, 6])?;
            (1..=4).try_for_each(|value| push(ring, value))?;
            assert_eq!(pop(ring, 1)?, [1]);
            assert_eq!(pop(ring, 9)?, [2, 3, 4]);
            Ok(())
        })
    }

    #[test]
    fn a_full_ring_refuses() -> Result {
        with_ring(|ring| {
            assert_eq!(ring.produce::<u64>(|_| Err(EINVAL)), Err(EINVAL));
            (0..4).try_for_each(|value| push(ring, value))?;
            assert_eq!(push(ring, 4), Err(ENOMEM));
            assert_eq!(ring.header.read(Numbers::TAIL * WORD), Ok(4u32));
            assert_eq!(pop(ring, 9)?, [0, 1, 2, 3]);
            Ok(())
        })
    }

    #[test]
    fn bad_indices_are_errors() -> Result {
        with_ring(|ring| {
            for indices in [[8, 0], [0, 8], [u32::MAX, 0], [0, u32::MAX], [5, 0]] {
                ring.header.write(Numbers::INDICES, indices)?;
                assert_eq!(push(ring, 1), Err(EIO));
                assert_eq!(pop(ring, 1).err(), Some(EIO));
                assert_eq!(ring.retain::<u64>(|_| false), Err(EIO));
            }
            ring.skip_all();
            assert_eq!(ring.is_empty(), Ok(true));
            Ok(())
        })
    }

    #[test]
    fn retain_keeps_order_across_the_wrap() -> Result {
        with_ring(|ring| {
            ring.header.write(Numbers::INDICES, [6u32, 6])?;
            (1..=4).try_for_each(|value| push(ring, value))?;
            ring.retain(|value: &u64| value % 2 == 1)?;
            push(ring, 5)?;
            assert_eq!(pop(ring, 9)?, [1, 3, 5]);
            Ok(())
        })
    }

    #[test]
    fn each_ring_has_its_own_quiet_word() -> Result {
        with_ring(|ring| {
            ring.header.write(64, 1u32)?;
            assert!(!ring.is_watched());
            ring.header.write(128, 1u32)?;
            assert!(ring.is_watched());
            Ok(())
        })
    }
}
