// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory that need not be contiguous.

use super::Buffer;
use crate::support::sync::Sleepable;
use core::ptr;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    io::{
        io_project,
        Io,
        SysMem, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

const ADDRESSES_PER_PAGE: usize = PAGE_SIZE / size_of::<u64>();

type Page<'bound> = Buffer<'bound, [u64; ADDRESSES_PER_PAGE]>;

/// Zeroed pages that the driver addresses as one range, and the device one by one.
#[derive(Default)]
pub struct Pages<'bound>(KVVec<Page<'bound>>);

impl<'bound> Pages<'bound> {
    /// Allocates at least `size` bytes.
    pub fn new(dev: &'bound Device<Bound>, sleepable: Sleepable, size: usize) -> Result<Self> {
        let count = size.div_ceil(PAGE_SIZE);
        let mut pages = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            pages.push(Page::new(dev, sleepable, PAGE_SIZE)?, GFP_KERNEL)?;
        }
        Ok(Self(pages))
    }

    /// Returns the address at which the device sees each page, in order.
    pub fn dma_addresses(&self) -> impl ExactSizeIterator<Item = u64> + use<'_, 'bound> {
        self.0.iter().map(Page::dma_address)
    }

    /// Returns the page that holds the byte at `offset`, and the byte's place in it.
    #[inline]
    fn locate(&self, offset: usize) -> Result<(&Page<'bound>, usize)> {
        Ok((
            self.0.get(offset / PAGE_SIZE).ok_or(EINVAL)?,
            offset % PAGE_SIZE,
        ))
    }

    /// Returns the address at which the device sees the byte at `offset`.
    pub fn dma_address(&self, offset: usize) -> Result<u64> {
        self.locate(offset)
            .map(|(page, offset)| page.dma_address() + offset as u64)
    }

    /// Returns the entry of a ring at `offset`.
    ///
    /// That is rounded down to a multiple of the least power of two that holds an `H`, which aligns
    /// the `H` and keeps it within its page.
    #[inline]
    pub fn entry<H: FromBytes + IntoBytes>(&self, offset: usize) -> Result<Entry<'_, H>> {
        const_assert!(size_of::<H>() > 0 && size_of::<H>() <= PAGE_SIZE);
        let (page, offset) = self.locate(offset & !(size_of::<H>().next_power_of_two() - 1))?;
        let head = page.bytes().as_ptr().cast::<H>().wrapping_byte_add(offset);
        // INVARIANT: `rest` ends with the page.
        Ok(Entry {
            // SAFETY: The `H` is aligned and within the page, which is borrowed.
            head: unsafe { SysMem::new(head) },
            rest: PAGE_SIZE - size_of::<H>() - offset,
        })
    }

    /// Copies out the value at `offset`. It must not cross a page.
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Result<T> {
        let (page, offset) = self.locate(offset)?;
        page.read(offset)
    }

    /// Copies `value` in at `offset`. It must not cross a page.
    pub fn write<T: FromBytes + IntoBytes>(&self, offset: usize, value: T) -> Result {
        let (page, offset) = self.locate(offset)?;
        page.write(offset, value)
    }

    /// Fills the pages from their start with `addresses`, and returns how many those were.
    pub fn fill(&self, mut addresses: impl Iterator<Item = u64>) -> Result<usize> {
        let mut count = 0;
        for page in &self.0 {
            for index in 0..ADDRESSES_PER_PAGE {
                let Some(address) = addresses.next() else {
                    return Ok(count + index);
                };
                io_project!(page, [try: index]).copy_write(address);
            }
            count += ADDRESSES_PER_PAGE;
        }
        addresses.next().map_or(Ok(count), |_| Err(EINVAL))
    }
}

/// An `H` in [`Pages`], and what follows it.
///
/// # Invariants
///
/// `rest` bytes of the same page follow `head`.
pub struct Entry<'a, H> {
    head: SysMem<'a, H>,
    rest: usize,
}

impl<'a, H> Entry<'a, H> {
    /// Returns the `H`.
    #[inline]
    pub fn head(&self) -> SysMem<'a, H> {
        self.head
    }

    /// Returns the rest of the page, as far as it holds whole `T`s.
    #[inline]
    pub fn tail<T: FromBytes + IntoBytes>(&self) -> SysMem<'a, [T]> {
        const_assert!(align_of::<T>() <= align_of::<H>() && size_of::<T>() > 0);
        let first = self.head.as_ptr().wrapping_add(1).cast();
        let tail = ptr::slice_from_raw_parts_mut(first, self.rest / size_of::<T>());
        // SAFETY: These are within the page by the type invariant, and as aligned as an `H`.
        unsafe { SysMem::new(tail) }
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_pages)]
mod tests {
    use super::*;
    use crate::support::kunit::with_device;

    #[test]
    fn addresses_are_counted_up_to_the_last_place() -> Result {
        with_device(|scope| {
            let pages = Pages::new(scope.device(), Sleepable::claim(), 2 * PAGE_SIZE)?;
            let fill = |count: usize| pages.fill((1..).take(count));
            let room = 2 * ADDRESSES_PER_PAGE;
            for count in [0, 1, room / 2, room / 2 + 1, room - 1] {
                assert_eq!(fill(count), Ok(count));
                assert_eq!(pages.read(count * size_of::<u64>()), Ok(0u64));
            }
            assert_eq!([room, room + 1].map(fill), [Ok(room), Err(EINVAL)]);
            assert_eq!(pages.read(2 * PAGE_SIZE - 8), Ok(room as u64));
            assert_eq!(pages.write(PAGE_SIZE - 8, [0u64; 2]), Err(EINVAL));
            Ok(())
        })
    }

    #[test]
    fn an_entry_stays_within_its_page() -> Result {
        with_device(|scope| {
            let pages = Pages::new(scope.device(), Sleepable::claim(), 2 * PAGE_SIZE)?;
            let entry = |offset| pages.entry::<[u64; 3]>(offset);
            let words_after = |offset| entry(offset).map(|it| it.tail::<u32>().len());
            assert_eq!(
                [0, PAGE_SIZE - 32, PAGE_SIZE - 1, 2 * PAGE_SIZE].map(words_after),
                [Ok(PAGE_SIZE / 4 - 6), Ok(2), Ok(2), Err(EINVAL)]
            );

            let last = entry(2 * PAGE_SIZE - 32)?;
            last.head().copy_write([1, 2, 3]);
            io_project!(last.tail::<u64>(), [try: 0]).copy_write(4);
            assert_eq!(pages.read(2 * PAGE_SIZE - 32), Ok([1u64, 2, 3, 4]));
            Ok(())
        })
    }
}
