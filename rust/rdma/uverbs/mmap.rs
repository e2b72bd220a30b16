// SPDX-License-Identifier: GPL-2.0

//! What a process maps through the device file.
//!
//! A driver describes a mapping, and this module checks and makes it. Removing the device cuts off
//! the mappings of its BARs. Those of memory stay, but the device no longer reaches them.

use crate::{
    bindings,
    support::{
        dma::UserPages,
        mm::SharedMemory,
        pci,
        sync::Sleepable, //
    }, //
};
use kernel::{
    error::to_result,
    mm::virt::{
        flags,
        VmaNew, //
    },
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex, //
    }, //
};

/// What a process may map.
#[derive(Clone)]
#[non_exhaustive]
pub enum Mapping {
    /// Uncached pages, such as a doorbell page, in a memory BAR of the PCI device that does the
    /// DMA.
    Bar {
        /// The BAR's number.
        index: u32,
        /// Where the mapping starts in the BAR.
        offset: u64,
    },
    /// The same, with writes that the CPU may combine and reorder.
    WriteCombiningBar {
        /// The BAR's number.
        index: u32,
        /// Where the mapping starts in the BAR.
        offset: u64,
    },
    /// The whole of a [`UserBuffer`](crate::support::dma::UserBuffer).
    Memory(UserPages),
    /// The start of memory that the driver itself accesses, such as a software device's queue.
    Shared(SharedMemory),
}

impl Mapping {
    /// Makes the mapping in `area`.
    ///
    /// # Safety
    ///
    /// `context` and `area` must be the arguments of the running `mmap` callback, which must return
    /// this result.
    pub(crate) unsafe fn make(&self, context: *mut bindings::ib_ucontext, area: &VmaNew) -> Result {
        if area.flags() & flags::SHARED == 0 {
            return Err(EINVAL);
        }
        let (vma, len) = (area.as_ptr(), area.end() - area.start());
        // SAFETY: The VMA is valid.
        let prot = unsafe { bindings::vma_page_prot(vma) };
        let (index, offset, prot) = match *self {
            Self::Bar { index, offset } => {
                // SAFETY: The function only computes.
                (index, offset, unsafe { bindings::pgprot_noncached(prot) })
            }
            Self::WriteCombiningBar { index, offset } => {
                // SAFETY: The function only computes.
                (index, offset, unsafe {
                    bindings::pgprot_writecombine(prot)
                })
            }
            Self::Memory(ref pages) => return pages.insert_into(area),
            Self::Shared(ref memory) => return memory.map_into(area),
        };

        // SAFETY: The context's device is registered.
        let parent = unsafe { (*(*context).device).dma_device };
        if parent.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The device that does the DMA is bound while the RDMA device is registered.
        let parent = unsafe { kernel::device::Device::from_raw(parent) };
        let pdev = pci::from_device(parent).ok_or(EINVAL)?;
        let pfn = (pci::bar_pages(pdev, index, offset, len as u64)? >> PAGE_SHIFT).try_into()?;
        // SAFETY: The pages are the device's own. The core cuts the mapping off before the device
        // is unregistered. Nothing can fail after this.
        to_result(unsafe {
            bindings::rdma_user_mmap_io(context, vma, pfn, len, prot, core::ptr::null_mut())
        })
    }
}

#[derive(Default)]
struct Offers {
    next_offset: u64,
    by_offset: RBTree<u64, (Mapping, usize)>,
}

/// The mappings that one context has on offer, for a provider that learns their offsets from verbs.
///
/// The core's own table of these needs each entry to be removed before its context is destroyed,
/// which safe code cannot promise.
///
/// # Examples
///
/// ```
/// use kernel::{page::PAGE_SIZE, prelude::*};
/// use rdma::{mmap::{Entry, Mapping, Table}, Udata};
///
/// fn offer_doorbell(table: &Table, udata: Udata<'_>) -> Result<Entry> {
///     let doorbell = Mapping::Bar { index: 2, offset: 0 };
///     let entry = table.offer(udata.sleepable(), doorbell, PAGE_SIZE)?;
///     udata.respond(&entry.offset())?;
///     Ok(entry)
/// }
/// ```
pub struct Table(Arc<Mutex<Offers>>);

impl Table {
    /// Creates an empty table.
    pub fn new(_: Sleepable) -> Result<Self> {
        let (name, key) = lock_class!(c"rdma::mmap::Table");
        Arc::pin_init(Mutex::new(Offers::default(), name, key), GFP_KERNEL).map(Self)
    }

    /// Offers `len` bytes of `mapping` at an offset that has never been used.
    pub fn offer(&self, _: Sleepable, mapping: Mapping, len: usize) -> Result<Entry> {
        let mut offers = self.0.lock();
        let offset = offers.next_offset;
        offers.next_offset = offset.checked_add(PAGE_SIZE as u64).ok_or(ENOMEM)?;
        offers
            .by_offset
            .try_create_and_insert(offset, (mapping, len), GFP_KERNEL)?;
        Ok(Entry {
            offers: self.0.clone(),
            offset,
        })
    }

    /// Answers [`mmap`](crate::context::Operations::mmap). All but a whole entry gives [`EINVAL`].
    pub fn find(&self, _: Sleepable, offset: u64, len: usize) -> Result<Mapping> {
        match self.0.lock().by_offset.get(&offset) {
            Some((mapping, offered)) if *offered == len => Ok(mapping.clone()),
            _ => Err(EINVAL),
        }
    }
}

/// An offer in a [`Table`]. Dropping it may sleep, and leaves existing mappings as they are.
pub struct Entry {
    offers: Arc<Mutex<Offers>>,
    offset: u64,
}

impl Entry {
    /// Returns the offset that the process passes to `mmap`.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.offers.lock().by_offset.remove(&self.offset);
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_mmap)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_whole_and_only_while_it_lasts() -> Result {
        let sleepable = Sleepable::claim();
        let table = Table::new(sleepable)?;
        let offer = |index| table.offer(sleepable, Mapping::Bar { index, offset: 0 }, PAGE_SIZE);
        let find = |offset, len| match table.find(sleepable, offset, len) {
            Ok(Mapping::Bar { index, .. }) => Some(index),
            _ => None,
        };

        let (first, second) = (offer(1)?, offer(2)?);
        let offsets = [first.offset(), second.offset()];
        assert_eq!(offsets.map(|it| find(it, PAGE_SIZE)), [Some(1), Some(2)]);
        assert_eq!(find(offsets[0], 2 * PAGE_SIZE), None);
        drop(second);
        let _third = offer(3)?;
        assert_eq!(offsets.map(|it| find(it, PAGE_SIZE)), [Some(1), None]);
        Ok(())
    }
}
