// SPDX-License-Identifier: GPL-2.0

//! The pages of a queue.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;

use crate::abi::{PAGE_SIZE, QueueRequest};
use crate::errno::{EINVAL, ENOMEM, Errno, Result, ensure};
use crate::sys::{self, ibv_parent_domain_init_attr, ibv_pd};

/// What an allocator returns to leave a buffer to us.
const USE_DEFAULT: usize = usize::MAX;

/// A program's own allocator, from a parent domain.
#[derive(Clone, Copy)]
pub struct Allocator {
    pd: *mut ibv_pd,
    context: *mut c_void,
    alloc: unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, usize, u64) -> *mut c_void,
    free: unsafe extern "C" fn(*mut ibv_pd, *mut c_void, *mut c_void, u64),
}

// SAFETY: The verbs let any thread create a queue, so its functions must allow for that.
unsafe impl Send for Allocator {}
// SAFETY: As above.
unsafe impl Sync for Allocator {}

impl Allocator {
    /// # Safety
    ///
    /// The functions in `attr` must do as `ibv_alloc_parent_domain(3)` says, and the parent domain
    /// `pd` must outlast all buffers from the result.
    pub unsafe fn new(pd: *mut ibv_pd, attr: &ibv_parent_domain_init_attr) -> Result<Self> {
        let has_context = attr.comp_mask & sys::IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT != 0;
        Ok(Self {
            pd,
            context: if has_context {
                attr.pd_context
            } else {
                ptr::null_mut()
            },
            alloc: attr.alloc.ok_or(EINVAL)?,
            free: attr.free.ok_or(EINVAL)?,
        })
    }
}

/// Whole pages, of which the first has the indices of rings and starts out as zeroes.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// Who frees it, and what it was said to be for. Without one it is a mapping.
    owner: Option<(Allocator, u64)>,
}

// SAFETY: The memory belongs to no thread.
unsafe impl Send for Buffer {}
// SAFETY: Safe code reaches it only through atomics.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates a page for indices and `pages` more. `resource` is a `pvrdmadv_resource_type`.
    pub fn new(pages: usize, allocator: Option<Allocator>, resource: u32) -> Result<Self> {
        let len = (1 + pages) * PAGE_SIZE;
        let resource = (u64::from(sys::RDMA_DRIVER_VMW_PVRDMA) << 32) | u64::from(resource);
        let given = allocator.map(|it| {
            // SAFETY: The maker of the allocator vouched for the function.
            (it, unsafe {
                (it.alloc)(it.pd, it.context, len, PAGE_SIZE, resource)
            })
        });
        let Some((allocator, start)) = given.filter(|(_, start)| start.addr() != USE_DEFAULT)
        else {
            return Self::map(len);
        };
        let start = NonNull::new(start.cast()).ok_or(ENOMEM)?;
        let buffer = Self {
            start,
            len,
            owner: Some((allocator, resource)),
        };
        ensure(start.addr().get() % PAGE_SIZE == 0, EINVAL)?;
        // SAFETY: The allocator has given us at least a page.
        unsafe { start.write_bytes(0, PAGE_SIZE) };
        Ok(buffer)
    }

    fn map(len: usize) -> Result<Self> {
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        // SAFETY: A new mapping replaces nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        Ok(Self {
            start: start.ok_or_else(Errno::last)?,
            len,
            owner: None,
        })
    }

    /// Describes the buffer to the driver.
    pub fn request(&self) -> QueueRequest {
        QueueRequest {
            buf_addr: self.start.as_ptr().expose_provenance() as u64,
            buf_size: self.len as u32,
            reserved: 0,
        }
    }

    /// Returns the word at `offset` of the first page.
    pub(super) fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: The mask leaves an aligned word in the first page, which is initialised and which
        // we use only through atomics.
        unsafe {
            self.start
                .add(offset & (PAGE_SIZE - size_of::<u32>()))
                .cast()
                .as_ref()
        }
    }

    /// Returns the pages after the first.
    pub(super) fn entries(&self) -> NonNull<[u8]> {
        // SAFETY: There is at least one page.
        NonNull::slice_from_raw_parts(unsafe { self.start.add(PAGE_SIZE) }, self.len - PAGE_SIZE)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let start = self.start.as_ptr().cast();
        match self.owner {
            // SAFETY: The memory is from this allocator, and we are done with it.
            Some((it, resource)) => unsafe { (it.free)(it.pd, it.context, start, resource) },
            // SAFETY: The mapping is ours, and we are done with it.
            None => _ = unsafe { libc::munmap(start, self.len) },
        }
    }
}
