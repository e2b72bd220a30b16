// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that a device and a process share.

use crate::{
    bindings,
    support::{
        scope::raw_device,
        sync::Sleepable, //
    }, //
};
use core::ptr::NonNull;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    error::to_result,
    mm::virt::VmaNew,
    page::{
        page_align,
        PAGE_SIZE, //
    },
    prelude::*,
    sync::Arc, //
};

/// # Invariants
///
/// `start` is ours, and came from `alloc_pages_exact` for `size`, which is whole pages.
struct Run {
    start: NonNull<c_void>,
    size: usize,
}

// SAFETY: Any thread may free pages.
unsafe impl Send for Run {}

// SAFETY: The kernel does not access the content.
unsafe impl Sync for Run {}

impl Drop for Run {
    fn drop(&mut self) {
        // SAFETY: The pages are ours, by the type invariant. Each mapping has references of its
        // own.
        unsafe { bindings::free_pages_exact(self.start.as_ptr(), self.size) }
    }
}

/// The pages of a [`UserBuffer`], for a process to map.
#[derive(Clone)]
pub struct UserPages(Arc<Run>);

impl UserPages {
    /// Fills `area`, which must be just as large.
    pub(crate) fn insert_into(&self, area: &VmaNew) -> Result {
        let Run { start, size } = *self.0;
        if area.end() - area.start() != size {
            return Err(EINVAL);
        }
        (0..size).step_by(PAGE_SIZE).try_for_each(|offset| {
            // SAFETY: The offset is in both the run and the VMA, which is being set up. Each page
            // of the run has a reference count of its own, and holds nothing of the kernel's.
            to_result(unsafe {
                let page = start.as_ptr().byte_add(offset);
                bindings::vm_insert_virt(area.as_ptr(), area.start() + offset, page)
            })
        })
    }
}

/// Zeroed, contiguous pages that a device accesses by DMA, and a process through a mapping.
///
/// Nothing synchronises the two, so the device must be cache coherent and reach all memory.
///
/// # Invariants
///
/// `pages` is mapped for `dev` at `address`, in both directions.
pub struct UserBuffer<'bound> {
    dev: &'bound Device<Bound>,
    pages: UserPages,
    address: bindings::dma_addr_t,
}

impl<'bound> UserBuffer<'bound> {
    /// Allocates at least `size` bytes, which is not zero. Too many give [`ENOMEM`], quietly.
    pub fn new(dev: &'bound Device<Bound>, _: Sleepable, size: usize) -> Result<Self> {
        let size = page_align(size).filter(|&size| size > 0).ok_or(EINVAL)?;
        // SAFETY: Any size is allowed, and the caller can sleep.
        let start = unsafe { bindings::alloc_user_pages(size) };
        // INVARIANT: The pages were just allocated.
        let run = Run {
            start: NonNull::new(start).ok_or(ENOMEM)?,
            size,
        };
        let pages = UserPages(Arc::new(run, GFP_KERNEL)?);

        // SAFETY: The device is bound, and the pages are in the linear map and outlive the mapping.
        let address = unsafe {
            let address = bindings::dma_map_single(raw_device(dev), start, size, BOTH_WAYS);
            to_result(bindings::dma_mapping_error(raw_device(dev), address)).map(|()| address)?
        };
        // INVARIANT: The pages were just mapped.
        Ok(Self {
            dev,
            pages,
            address,
        })
    }

    /// Returns the address at which the device sees the buffer.
    #[allow(clippy::useless_conversion)] // `dma_addr_t` has 32 bits on some machines.
    pub fn dma_address(&self) -> u64 {
        self.address.into()
    }

    /// Returns the buffer's size, which is whole pages.
    pub fn size(&self) -> usize {
        self.pages.0.size
    }

    /// Returns the pages. They can outlast the buffer, but the device then cannot reach them.
    pub fn pages(&self) -> UserPages {
        self.pages.clone()
    }
}

const BOTH_WAYS: bindings::dma_data_direction = bindings::DMA_BIDIRECTIONAL;

impl Drop for UserBuffer<'_> {
    fn drop(&mut self) {
        let dev = raw_device(self.dev);
        // SAFETY: This is the mapping of the type invariant, and the device is still bound.
        unsafe { bindings::dma_unmap_single(dev, self.address, self.size(), BOTH_WAYS) }
    }
}
