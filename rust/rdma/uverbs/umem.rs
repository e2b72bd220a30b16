// SPDX-License-Identifier: GPL-2.0

//! A process's memory, pinned for a device.
//!
//! C header: [`include/rdma/ib_umem.h`](srctree/include/rdma/ib_umem.h)

use crate::{
    bindings,
    device::Reference,
    mr::AccessFlags,
    support::scope::raw_device,
    Udata, //
};
use core::{
    marker::PhantomData,
    ptr::NonNull, //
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

/// User pages that are pinned and mapped for DMA. Dropping them may sleep.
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
/// `raw` is ours, and came from `ib_umem_get_va` on `_device`, whose parent is bound for `'bound`.
pub struct Umem<'bound> {
    raw: NonNull<bindings::ib_umem>,
    _device: Reference,
    _bound: PhantomData<&'bound Device<Bound>>,
}

// SAFETY: Any task may release an `ib_umem`, which keeps its own reference to the address space.
unsafe impl Send for Umem<'_> {}

// SAFETY: Shared references only read the `ib_umem`.
unsafe impl Sync for Umem<'_> {}

impl<'bound> Umem<'bound> {
    /// Pins the pages that hold `len` bytes at `address` of the calling process.
    ///
    /// `dev` must be the parent of the RDMA device that is being called. The pages count against
    /// the process's limit of locked memory.
    pub fn pin(
        dev: &'bound Device<Bound>,
        udata: Udata<'_>,
        address: u64,
        len: u64,
        access: AccessFlags,
    ) -> Result<Self> {
        let device = udata.device();
        // SAFETY: The device is registered, by the invariant of `Udata`.
        if unsafe { (*device).dma_device } != raw_device(dev) || len == 0 {
            return Err(EINVAL);
        }
        let (address, len) = (address.try_into()?, len.try_into()?);
        // SAFETY: The device is registered and the current task is a process, by the same
        // invariant.
        let raw = unsafe { bindings::ib_umem_get_va(device, address, len, access.as_raw()) };

        // INVARIANT: `dev` is the device's parent, as checked above.
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            // SAFETY: The device is registered.
            _device: unsafe { Reference::new(device) },
            _bound: PhantomData,
        })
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
        // SAFETY: `raw` is valid by the type invariant, and nothing else reads its `iova`
        // meanwhile.
        match unsafe { bindings::ib_umem_find_best_pgsz(self.raw.as_ptr(), sizes, iova) } {
            0 => Err(EOPNOTSUPP),
            size => Ok(self.blocks_of(size)),
        }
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
        // SAFETY: `raw` is ours, and its device and that one's parent are valid, by the invariant.
        unsafe { bindings::ib_umem_release(self.raw.as_ptr()) }
    }
}
