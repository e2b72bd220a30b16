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

// SAFETY: Shared references only read the `ib_umem`, which does not change.
unsafe impl Sync for Umem<'_> {}

impl<'bound> Umem<'bound> {
    /// Pins the pages that hold `len` bytes at `address` of the calling process.
    ///
    /// `dev` must be the parent of the RDMA device that is being called. The pages count against the
    /// process's limit of locked memory.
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
        // SAFETY: The device is registered and the current task is a process, by the same invariant.
        let raw = unsafe { bindings::ib_umem_get_va(device, address, len, access.as_raw()) };

        // INVARIANT: `dev` is the device's parent, as checked above.
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            // SAFETY: The device is registered.
            _device: unsafe { Reference::new(device) },
            _bound: PhantomData,
        })
    }

    /// Returns the number of pages, partial ones included.
    pub fn page_count(&self) -> usize {
        // SAFETY: `raw` is valid, by the type invariant.
        unsafe { bindings::ib_umem_num_pages(self.raw.as_ptr()) }
    }

    /// Returns the DMA address of each page, in the process's order.
    #[allow(clippy::useless_conversion)] // `dma_addr_t` has 32 bits on some machines.
    pub fn pages(&self) -> impl Iterator<Item = u64> + '_ {
        let mut cursor = bindings::ib_block_iter::default();
        // SAFETY: `raw` is valid, by the type invariant.
        unsafe { bindings::rdma_umem_block_iter_start(&mut cursor, self.raw.as_ptr(), PAGE_SIZE) };
        core::iter::from_fn(move || {
            // SAFETY: The cursor points into the scatterlist of `self`, which the iterator borrows,
            // and `fuse` stops it at the end.
            unsafe {
                bindings::rdma_umem_block_iter_next(&mut cursor)
                    .then(|| bindings::rdma_block_iter_dma_address(&mut cursor).into())
            }
        })
        .fuse()
    }
}

impl Drop for Umem<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` is ours, and its device and that one's parent are valid, by the invariant.
        unsafe { bindings::ib_umem_release(self.raw.as_ptr()) }
    }
}
