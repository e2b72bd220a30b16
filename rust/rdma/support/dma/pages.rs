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

/// Zeroed pages that the driver addresses as one range, and the device one by one.
#[derive(Default)]
pub struct Pages<'bound>(KVVec<Buffer<'bound>>);

impl<'bound> Pages<'bound> {
    /// Allocates at least `size` bytes.
    pub fn new(dev: &'bound Device<Bound>, sleepable: Sleepable, size: usize) -> Result<Self> {
        let count = size.div_ceil(PAGE_SIZE);
        let mut pages = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            pages.push(Buffer::new(dev, sleepable, PAGE_SIZE)?, GFP_KERNEL)?;
        }
        Ok(Self(pages))
    }

    /// Returns the address at which the device sees each page, in order.
    pub fn dma_addresses(&self) -> impl ExactSizeIterator<Item = u64> + use<'_, 'bound> {
        self.iter().map(Buffer::dma_address)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Buffer<'bound>> {
        self.0.iter()
    }

    /// Returns the page that holds the byte at `offset`, and the byte's place in it.
    #[inline]
    fn locate(&self, offset: usize) -> Result<(&Buffer<'bound>, usize)> {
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
        for page in self.iter() {
            for (offset, address) in (0..PAGE_SIZE).step_by(size_of::<u64>()).zip(&mut addresses) {
                page.write(offset, address)?;
                count += 1;
            }
        }
        addresses.next().map_or(Ok(count), |_| Err(EINVAL))
    }
}
