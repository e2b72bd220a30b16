// SPDX-License-Identifier: GPL-2.0

//! Buffers that are scattered over guest pages.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The size of the pages in a [`PageList`].
pub const PAGE_SIZE: u64 = 4096;

/// Limits how many page addresses a guest can make the device remember.
#[derive(Clone, Debug)]
pub struct PageBudget(Arc<AtomicUsize>);

impl PageBudget {
    /// Returns a budget of `pages` pages.
    pub fn new(pages: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(pages)))
    }

    /// Returns a list of `count` zero addresses, charged to the budget until it is dropped.
    pub fn allocate(&self, count: usize) -> Option<PageList> {
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(count)
            })
            .ok()?;
        Some(PageList {
            pages: vec![0; count].into(),
            budget: self.clone(),
        })
    }
}

/// The bus addresses of a buffer's pages.
pub struct PageList {
    pages: Box<[u64]>,
    budget: PageBudget,
}

impl PageList {
    /// Gives access to the addresses, to fill them in. Offsets within a page are ignored.
    pub fn addresses_mut(&mut self) -> &mut [u64] {
        &mut self.pages
    }

    /// Returns the buffer's size in bytes.
    pub fn size(&self) -> u64 {
        self.pages.len() as u64 * PAGE_SIZE
    }

    /// Returns the bus address of the byte at `offset`, which must be below [`Self::size`].
    pub fn address(&self, offset: u64) -> u64 {
        (self.pages[(offset / PAGE_SIZE) as usize] & !(PAGE_SIZE - 1)) | (offset % PAGE_SIZE)
    }

    /// Splits `len` bytes from `offset` on where their pages are not adjacent, giving each part's
    /// bus address and its place among those bytes.
    pub(crate) fn parts(
        &self,
        offset: u64,
        len: usize,
    ) -> impl Iterator<Item = (u64, Range<usize>)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            (done < len).then(|| {
                let (start, at) = (done, offset + done as u64);
                let address = self.address(at);
                let follows = |place: usize| {
                    let next = address.checked_add((place - start) as u64);
                    next == Some(self.address(offset + place as u64))
                };
                done += (PAGE_SIZE - at % PAGE_SIZE) as usize;
                while done < len && follows(done) {
                    done += PAGE_SIZE as usize;
                }
                (address, start..len.min(done))
            })
        })
    }
}

impl std::fmt::Debug for PageList {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{} pages]", self.pages.len())
    }
}

impl Drop for PageList {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.pages.len(), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_a_list_refunds_it() {
        let budget = PageBudget::new(3);
        let list = budget.allocate(2).unwrap();
        assert!(budget.allocate(2).is_none());
        drop(list);
        assert!(budget.allocate(3).is_some());
    }

    #[test]
    fn parts_follow_the_pages() {
        let mut list = PageBudget::new(2).allocate(2).unwrap();
        list.addresses_mut().copy_from_slice(&[0x9000, 0x2000]);
        let parts: Vec<_> = list.parts(4090, 10).collect();
        assert_eq!(parts, [(0x9ffa, 0..6), (0x2000, 6..10)]);
    }

    #[test]
    fn adjacent_pages_are_one_part_unless_the_bus_wraps() {
        let mut list = PageBudget::new(4).allocate(4).unwrap();
        list.addresses_mut()
            .copy_from_slice(&[!0xfff, 0, 0x1000, 0x2000]);
        let parts: Vec<_> = list.parts(4095, 0x2002).collect();
        assert_eq!(parts, [(u64::MAX, 0..1), (0, 1..0x2002)]);
    }
}
