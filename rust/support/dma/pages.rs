// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory that need not be contiguous.

use super::{
    value_at,
    Buffer, //
};
use crate::support::sync::Sleepable;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    dma::CoherentView,
    io::{
        io_project,
        Io, //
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

    /// Returns the bytes from `offset` to the end of their page.
    #[inline]
    pub fn bytes_from(&self, offset: usize) -> Result<CoherentView<'_, [u8]>> {
        let (page, offset) = self.locate(offset)?;
        Ok(io_project!(page.bytes(), [try: offset..]))
    }

    /// Copies out the value at `offset`. It must not cross a page.
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Result<T> {
        value_at(self.bytes_from(offset)?, 0).map(Io::copy_read)
    }

    /// Copies `value` in at `offset`. It must not cross a page.
    pub fn write<T: FromBytes + IntoBytes>(&self, offset: usize, value: T) -> Result {
        value_at(self.bytes_from(offset)?, 0).map(|place| place.copy_write(value))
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
