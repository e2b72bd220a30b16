// SPDX-License-Identifier: GPL-2.0

//! The entries of a ring.

use super::{
    Pages,
    View, //
};
use crate::Sleepable;
use core::marker::PhantomData;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

/// A power of two of equal slots in [`Pages`]. Each starts with an `E`.
///
/// # Invariants
///
/// - `size` is a power of two, at most a page, that fits an `E`.
/// - `mask` is a multiple of `size`, and the offset of a byte in `pages`.
/// - `starts` has the address of each of `pages`.
pub struct Slots<'bound, E> {
    starts: KVVec<*mut u8>,
    size: usize,
    mask: usize,
    pages: Pages<'bound>,
    _entries: PhantomData<fn(E) -> E>,
}

// SAFETY: The pointers are into `pages`, which is `Send`.
unsafe impl<E> Send for Slots<'_, E> {}

// SAFETY: The pointers are used for the same volatile accesses that a shared `pages` allows.
unsafe impl<E> Sync for Slots<'_, E> {}

impl<'bound, E> Slots<'bound, E> {
    /// Allocates `count` zeroed slots of `size` bytes. Both are powers of two, and a slot is at most
    /// a page.
    pub fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        count: u32,
        size: usize,
    ) -> Result<Self> {
        let least = size_of::<E>().max(align_of::<E>());
        if !count.is_power_of_two()
            || !size.is_power_of_two()
            || !(least..=PAGE_SIZE).contains(&size)
        {
            return Err(EINVAL);
        }
        let total = size.checked_mul(count as usize).ok_or(EINVAL)?;
        let pages = Pages::new(dev, sleepable, total)?;
        let mut starts = KVVec::with_capacity(pages.iter().len(), GFP_KERNEL)?;
        for page in pages.iter() {
            starts.push(page.start(), GFP_KERNEL)?;
        }
        // INVARIANT: The size was checked, and `mask` is the offset of the last slot.
        Ok(Self {
            starts,
            size,
            mask: total - size,
            pages,
            _entries: PhantomData,
        })
    }

    /// Returns the pages, for the device to be told of.
    pub fn pages(&self) -> &Pages<'bound> {
        &self.pages
    }

    /// Returns the slot `index`, modulo their number.
    #[inline(always)]
    pub fn get(&self, index: u32) -> View<'_, E> {
        let offset = (index as usize).wrapping_mul(self.size) & self.mask;
        // SAFETY: `offset` is at most `mask`, so its page exists. It is a multiple of `size`, so the
        // slot is aligned and ends in that page.
        unsafe {
            let page = *self.starts.get_unchecked(offset / PAGE_SIZE);
            View::new(page.add(offset % PAGE_SIZE), self.size)
        }
    }
}
