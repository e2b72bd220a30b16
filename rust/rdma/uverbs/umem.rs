// SPDX-License-Identifier: GPL-2.0

//! A process's memory, pinned for a device.
//!
//! C header: [`include/rdma/ib_umem.h`](srctree/include/rdma/ib_umem.h)

use super::udata::Udata;
use crate::{
    bindings,
    common::{
        access::AccessFlags,
        allocation::Reference, //
    },
    support::scope::raw_device, //
};
use core::{
    marker::PhantomData,
    ops::Range,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*, //
};

/// A process's pages or a dma-buf, pinned and mapped for DMA. Dropping them may sleep.
///
/// # Examples
///
/// ```
/// use kernel::{device::{Bound, Device}, prelude::*};
/// use rdma::{mr::Access, umem::Umem, Udata};
///
/// fn pin_page<'a>(dev: &'a Device<Bound>, udata: Udata<'_>, at: u64) -> Result<(Umem<'a>, u64)> {
///     let umem = Umem::pin(dev, udata, at, 1, Access::LocalWrite.into())?;
///     let dma_address = umem.pages().next().ok_or(EINVAL)?;
///     Ok((umem, dma_address))
/// }
/// ```
///
/// # Invariants
///
/// `raw` is ours, and was pinned for `_device`. If that does DMA, the device that does it is bound
/// for `'bound`. `places` is empty, or has the kernel's address of each page.
pub struct Umem<'bound> {
    raw: NonNull<bindings::ib_umem>,
    places: KVVec<u64>,
    _device: Reference,
    _bound: PhantomData<&'bound Device<Bound>>,
}

// SAFETY: Any task may release an `ib_umem`, which keeps its own reference to the address space.
unsafe impl Send for Umem<'_> {}

// SAFETY: Shared references only read the `ib_umem`.
unsafe impl Sync for Umem<'_> {}

/// Returns whether `device` does DMA. Only then can it use a dma-buf.
///
/// # Safety
///
/// `device` must be registered.
unsafe fn does_dma(device: *mut bindings::ib_device) -> bool {
    // SAFETY: The device is valid, and the field does not change.
    !unsafe { (*device).dma_device }.is_null()
}

impl<'bound> Umem<'bound> {
    /// Has `get` pin `len` bytes for the device that is being called.
    ///
    /// # Safety
    ///
    /// `get` must return null, an error pointer, or a new `ib_umem` of the device that it is given.
    unsafe fn new(
        dev: &'bound Device<Bound>,
        udata: Udata<'_>,
        len: u64,
        get: impl FnOnce(*mut bindings::ib_device, usize) -> *mut bindings::ib_umem,
    ) -> Result<Self> {
        let device = udata.device();
        // SAFETY: The device is registered, by the invariant of `Udata`.
        let parents = unsafe {
            [
                (*device).dma_device,
                (*bindings::ib_device_dev(device)).parent,
            ]
        };
        if !parents.contains(&raw_device(dev)) || len == 0 {
            return Err(EINVAL);
        }
        let raw = from_err_ptr(get(device, len.try_into()?))?;
        // INVARIANT: `dev` does the DMA, or is the parent, which is bound only while that one is.
        let mut umem = Self {
            raw: NonNull::new(raw).ok_or(EINVAL)?,
            places: KVVec::new(),
            // SAFETY: The device is registered.
            _device: unsafe { Reference::new(device) },
            _bound: PhantomData,
        };
        // The core counts pages from this field, and sets it only for a process's own memory.
        // SAFETY: `raw` is valid, and nobody else has it yet.
        unsafe { (*raw).iova = (*raw).address as u64 };
        // SAFETY: The device is registered.
        if !unsafe { does_dma(device) } {
            let mut places = KVVec::with_capacity(umem.pages().len(), GFP_KERNEL)?;
            umem.pages()
                .try_for_each(|it| places.push(it, GFP_KERNEL))?;
            // INVARIANT: Without DMA, a DMA address is the kernel's.
            umem.places = places;
        }
        Ok(umem)
    }

    /// Pins the pages that hold `len` bytes at `address` of the calling process.
    ///
    /// `dev` must be the device of the scope that the RDMA device is in, or its DMA device. The
    /// pages count against the process's limit of locked memory.
    pub fn pin(
        dev: &'bound Device<Bound>,
        udata: Udata<'_>,
        address: u64,
        len: u64,
        access: AccessFlags,
    ) -> Result<Self> {
        let (address, access) = (address.try_into()?, access.as_raw());
        // SAFETY: The device is registered and the current task is a process, by the invariant of
        // `Udata`.
        let get = |device, len| unsafe { bindings::ib_umem_get_va(device, address, len, access) };
        // SAFETY: `get` returns what the core has pinned.
        unsafe { Self::new(dev, udata, len, get) }
    }

    /// Pins `len` bytes at `offset` of the calling process's dma-buf `fd`.
    ///
    /// `dev` is as for [`Self::pin`]. A software device gets [`EOPNOTSUPP`].
    pub fn pin_dma_buf(
        dev: &'bound Device<Bound>,
        udata: Udata<'_>,
        (fd, offset): (i32, u64),
        len: u64,
        access: AccessFlags,
    ) -> Result<Self> {
        // SAFETY: The device is registered, by the invariant of `Udata`.
        if !unsafe { does_dma(udata.device()) } {
            return Err(EOPNOTSUPP);
        }
        let (offset, access) = (offset.try_into()?, access.as_raw());
        // SAFETY: The device is registered and does DMA, and the current task is a process.
        let get = |it, len| unsafe { bindings::ib_umem_get_dmabuf(it, offset, len, fd, access) };
        // SAFETY: `get` returns what the core has pinned.
        unsafe { Self::new(dev, udata, len, get) }
    }

    /// Pins `len` bytes of the buffer that the attribute `id` describes, which can be a dma-buf.
    ///
    /// # Safety
    ///
    /// `bundle` must be that of the command of `udata`, whose method has such an attribute.
    pub(crate) unsafe fn pin_attribute(
        dev: &'bound Device<Bound>,
        udata: Udata<'_>,
        (bundle, id): (*mut bindings::uverbs_attr_bundle, u16),
        len: u64,
        access: AccessFlags,
    ) -> Result<Self> {
        // SAFETY: The device is registered, by the invariant of `Udata`.
        if !unsafe { does_dma(udata.device()) } {
            return Err(EOPNOTSUPP);
        }
        let access = access.as_raw();
        // SAFETY: The device is registered and does DMA, and the caller vouches for the attribute.
        let get = |it, len| unsafe { bindings::ib_umem_get_attr(it, bundle, id, len, access) };
        // SAFETY: `get` returns what the core has pinned.
        unsafe { Self::new(dev, udata, len, get) }
    }

    /// Copies out the bytes at `offset` from the first that was pinned. This does not sleep.
    ///
    /// Bytes beyond the end give [`EFAULT`], and any but a software device gets [`EOPNOTSUPP`].
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result {
        self.for_each_piece(offset, out.len(), |place, range| {
            let to = &mut out[range];
            // SAFETY: The piece is pinned, and as long as `to`. C's copy allows for races.
            unsafe { bindings::memcpy(to.as_mut_ptr().cast(), place, to.len()) };
        })
    }

    /// Copies `bytes` in, as [`Self::read`] copies out. Read-only memory gives [`EACCES`].
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result {
        if self.inner().writable() == 0 {
            return Err(EACCES);
        }
        self.for_each_piece(offset, bytes.len(), |place, range| {
            let from = &bytes[range];
            // SAFETY: The piece is pinned for writing, and as long as `from`.
            unsafe { bindings::memcpy(place, from.as_ptr().cast(), from.len()) };
        })
    }

    fn inner(&self) -> &bindings::ib_umem {
        // SAFETY: `raw` is valid by the type invariant, and only `blocks` changes it.
        unsafe { self.raw.as_ref() }
    }

    /// Shows `copy` where each page's share of `len` bytes at `offset` is, and which bytes it has.
    fn for_each_piece(
        &self,
        offset: usize,
        len: usize,
        mut copy: impl FnMut(*mut c_void, Range<usize>),
    ) -> Result {
        let umem = self.inner();
        if self.places.is_empty() {
            return Err(EOPNOTSUPP);
        } else if offset.checked_add(len).is_none_or(|end| end > umem.length) {
            return Err(EFAULT);
        }
        let mut done = 0;
        while done < len {
            let at = umem.address % PAGE_SIZE + offset + done;
            let page = usize::try_from(*self.places.get(at / PAGE_SIZE).ok_or(EFAULT)?)?;
            let end = len.min(done + PAGE_SIZE - at % PAGE_SIZE);
            copy(
                ptr::with_exposed_provenance_mut(page + at % PAGE_SIZE),
                done..end,
            );
            done = end;
        }
        Ok(())
    }

    /// Returns the DMA address of each page, partial ones included.
    pub fn pages(&self) -> Blocks<'_> {
        self.blocks_of(PAGE_SIZE)
    }

    /// Returns the DMA addresses of the fewest blocks that cover the memory, if it starts at
    /// `iova`.
    ///
    /// `sizes` has a bit for each size of block that the device can use. If none fits, or `iova` is
    /// at another offset in its block than the memory is, gives [`EOPNOTSUPP`].
    pub fn blocks(&mut self, sizes: u64, iova: u64) -> Result<Blocks<'_>> {
        // CAST: Sizes beyond a word are of no use.
        let sizes = sizes as c_ulong;
        let raw = self.raw.as_ptr();
        // SAFETY: `raw` is valid by the type invariant, and nothing else reads its `iova`
        // meanwhile.
        let size = unsafe { bindings::ib_umem_find_best_pgsz(raw, sizes, iova) };
        let blocks = (size != 0).then(|| self.blocks_of(size));
        // The core counts the pages to refund from this field, which it has just changed.
        // SAFETY: As above.
        unsafe { (*raw).iova = (*raw).address as u64 };
        blocks.ok_or(EOPNOTSUPP)
    }

    /// `size` is a power of two.
    fn blocks_of(&self, size: usize) -> Blocks<'_> {
        let mut cursor = bindings::ib_block_iter::default();
        // SAFETY: `raw` is valid, by the type invariant.
        unsafe { bindings::rdma_umem_block_iter_start(&mut cursor, self.raw.as_ptr(), size) };
        // INVARIANT: The cursor was just started on `self`.
        Blocks {
            left: cursor.__sg_numblocks,
            cursor,
            size,
            _umem: PhantomData,
        }
    }
}

/// The DMA addresses of a [`Umem`]'s blocks, which are of one size, in the process's order.
///
/// # Invariants
///
/// `cursor` is on the scatterlist of a [`Umem`] that is borrowed for `'a`.
pub struct Blocks<'a> {
    cursor: bindings::ib_block_iter,
    left: usize,
    size: usize,
    _umem: PhantomData<&'a ()>,
}

impl Blocks<'_> {
    /// Returns the size of a block, which is a power of two.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Iterator for Blocks<'_> {
    type Item = u64;

    #[inline]
    #[allow(clippy::useless_conversion)] // `dma_addr_t` has 32 bits on some machines.
    fn next(&mut self) -> Option<u64> {
        self.left = self.left.checked_sub(1)?;
        // SAFETY: The scatterlist is valid by the type invariant, and the cursor stops at its end.
        let found = unsafe { bindings::__rdma_block_iter_next(&mut self.cursor) };
        found.then(|| u64::from(self.cursor.__dma_addr) & (self.size as u64).wrapping_neg())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Blocks<'_> {}

impl Drop for Umem<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` is ours, and its devices are valid, by the type invariant.
        unsafe { bindings::ib_umem_release(self.raw.as_ptr()) }
    }
}
