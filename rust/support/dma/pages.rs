// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory that need not be contiguous.

use super::Buffer;
use crate::Sleepable;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

const ADDRESSES_PER_PAGE: usize = PAGE_SIZE / size_of::<u64>();

/// The size is in the type, so that the compiler can drop the checks of offsets that it bounds.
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
        self.iter().map(Page::dma_address)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Page<'bound>> {
        self.0.iter()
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

    /// Copies out the value at `offset`, as [`Buffer::read`] does. It must not cross a page.
    #[inline]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Result<T> {
        self.locate(offset)
            .and_then(|(page, offset)| page.read(offset))
    }

    /// Copies `value` in at `offset`, as [`Buffer::write`] does. It must not cross a page.
    #[inline]
    pub fn write<T: IntoBytes>(&self, offset: usize, value: T) -> Result {
        self.locate(offset)
            .and_then(|(page, offset)| page.write(offset, value))
    }

    /// Fills the pages from their start with `addresses`, and returns how many those were.
    pub fn fill(&self, mut addresses: impl Iterator<Item = u64>) -> Result<usize> {
        let mut count = 0;
        for page in self.iter().map(Page::view) {
            for index in 0..ADDRESSES_PER_PAGE {
                let Some(address) = addresses.next() else {
                    return Ok(count + index);
                };
                page.write(index * size_of::<u64>(), address)?;
            }
            count += ADDRESSES_PER_PAGE;
        }
        addresses.next().map_or(Ok(count), |_| Err(EINVAL))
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
}
