// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel shares with a process.
//!
//! C header: [`include/linux/vmalloc.h`](srctree/include/linux/vmalloc.h)

use super::sync::Sleepable;
use crate::bindings;
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::to_result,
    io::{
        IoBase,
        SysMem,
        SysMemBackend, //
    },
    mm::virt::VmaNew,
    page::page_align,
    prelude::*,
    sync::Arc, //
};

/// # Invariants
///
/// `start` is ours, and came from `vmalloc_user` for `size`, which is whole pages.
struct Area {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: Any thread may free the area.
unsafe impl Send for Area {}

// SAFETY: The content is only accessed as `SysMem`, which allows for races.
unsafe impl Sync for Area {}

impl Drop for Area {
    fn drop(&mut self) {
        // SAFETY: The area is ours, by the type invariant. Each mapping has references of its own
        // to the pages.
        unsafe { bindings::vfree(self.start.as_ptr().cast()) }
    }
}

/// Zeroed pages for a queue between a software device and a process. Dropping the last clone may
/// sleep.
///
/// The process can change any byte at any time, so copy a value out before checking it.
///
/// # Examples
///
/// ```
/// use kernel::{io::{io_project, Io}, prelude::*};
/// use rdma::support::mm::SharedMemory;
///
/// fn request(queue: &SharedMemory, offset: usize) -> Result<[u64; 2]> {
///     Ok(io_project!(queue, [try: offset..]).try_cast()?.copy_read())
/// }
/// ```
#[derive(Clone)]
pub struct SharedMemory(Arc<Area>);

impl SharedMemory {
    /// Allocates at least `size` bytes, which is not zero.
    pub fn new(_: Sleepable, size: usize) -> Result<Self> {
        let size = page_align(size).filter(|&size| size > 0).ok_or(EINVAL)?;
        // SAFETY: Any size but zero is allowed, and the caller can sleep.
        let start = NonNull::new(unsafe { bindings::vmalloc_user(size) }.cast()).ok_or(ENOMEM)?;
        // INVARIANT: The area was just allocated.
        Ok(Self(Arc::new(Area { start, size }, GFP_KERNEL)?))
    }

    /// Fills `area` from the start of the memory, which must be at least as large.
    pub(crate) fn map_into(&self, area: &VmaNew) -> Result {
        let start = self.0.start.as_ptr().cast();
        // SAFETY: The VMA is being set up. The memory is from `vmalloc_user`, and the function
        // checks its size.
        to_result(unsafe { bindings::remap_vmalloc_range(area.as_ptr(), start, 0) })
    }
}

impl<'a> IoBase<'a> for &'a SharedMemory {
    type Backend = SysMemBackend;
    type Target = [u8];

    #[inline]
    fn as_view(self) -> SysMem<'a, [u8]> {
        // SAFETY: The area has that many initialised bytes, and lives while it is borrowed.
        unsafe {
            SysMem::new(ptr::slice_from_raw_parts_mut(
                self.0.start.as_ptr(),
                self.0.size,
            ))
        }
    }
}
