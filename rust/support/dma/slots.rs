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
/// - `size` fits an `E`.
/// - `starts` has a power of two of elements, and `mask` is one less. Each is the address of `size`
///   bytes in `pages`, and is aligned for an `E`.
pub struct Slots<'bound, E> {
    starts: KVVec<*mut u8>,
    mask: u32,
    size: usize,
    pages: Pages<'bound>,
    _entries: PhantomData<fn(E) -> E>,
}

// SAFETY: The pointers are into `pages`, which is `Send`.
unsafe impl<E> Send for Slots<'_, E> {}

// SAFETY: The pointers are used for the same volatile accesses that a shared `pages` allows.
unsafe impl<E> Sync for Slots<'_, E> {}

impl<'bound, E> Slots<'bound, E> {
    /// Allocates `count` zeroed slots of `size` bytes. Both are powers of two, and a slot is at
    /// most a page.
    pub fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        count: u32,
        size: usize,
    ) -> Result<Self> {
        let least = size_of::<E>().max(align_of::<E>());
        if !size.is_power_of_two() || !(least..=PAGE_SIZE).contains(&size) {
            return Err(EINVAL);
        }
        let total = size.checked_mul(count as usize).ok_or(EINVAL)?;
        let pages = Pages::new(dev, sleepable, total)?;
        // INVARIANT: The size was checked, and `starts_in` gives the `count` slots.
        Ok(Self {
            starts: Self::starts_in(&pages, count, size)?,
            mask: count - 1,
            size,
            pages,
            _entries: PhantomData,
        })
    }

    /// Returns the addresses of the first `count` slots, if that is a power of two and they fit.
    ///
    /// `size` divides a page.
    fn starts_in(pages: &Pages<'_>, count: u32, size: usize) -> Result<KVVec<*mut u8>> {
        let room = pages.iter().len() * (PAGE_SIZE / size);
        if !count.is_power_of_two() || count as usize > room {
            return Err(EINVAL);
        }
        let all = pages.iter().flat_map(|page| {
            let offsets = (0..PAGE_SIZE).step_by(size);
            offsets.map(|offset| page.start().wrapping_add(offset))
        });
        let mut starts = KVVec::with_capacity(count as usize, GFP_KERNEL)?;
        for start in all.take(count as usize) {
            starts.push(start, GFP_KERNEL)?;
        }
        Ok(starts)
    }

    /// Changes the number of slots to another power of two that the same pages hold.
    pub fn resize(&mut self, _: Sleepable, count: u32) -> Result {
        // INVARIANT: `starts_in` gives the `count` slots, or nothing changes.
        self.starts = Self::starts_in(&self.pages, count, self.size)?;
        self.mask = count - 1;
        Ok(())
    }

    /// Returns the pages, for the device to be told of.
    pub fn pages(&self) -> &Pages<'bound> {
        &self.pages
    }

    /// Returns the slot `index`, modulo their number.
    #[inline(always)]
    pub fn get(&self, index: u32) -> View<'_, E> {
        // SAFETY: The mask leaves the index of a slot, by the type invariant.
        unsafe {
            View::new(
                *self.starts.get_unchecked((index & self.mask) as usize),
                self.size,
            )
        }
    }
}
