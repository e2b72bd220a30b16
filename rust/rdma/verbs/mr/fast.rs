// SPDX-License-Identifier: GPL-2.0

//! Regions that a kernel consumer registers with a work request.

use super::{
    create,
    AccessFlags,
    KernelOperations,
    Object,
    Purpose, //
};
use crate::{
    bindings,
    common::object::status,
    device::{
        Provider,
        Unregistered, //
    },
    support::sync::Sleepable,
    verbs::pd, //
};
use kernel::{
    prelude::*,
    sync::atomic::Relaxed, //
};

/// Memory regions that a work request registers: see [`Registration`].
pub trait FastOperations<T: Provider>: KernelOperations<T> {
    /// Creates a region with room for `max_pages` pages, which is not zero.
    fn allocate(
        provider: &T,
        sleepable: Sleepable,
        pd: &T::Pd,
        max_pages: u32,
    ) -> impl PinInit<Self, Error>;

    /// Stores the DMA address of page `index` for the next registration.
    fn set_page(&self, index: u32, address: u64) -> Result;
}

/// The operands of a fast registration.
#[non_exhaustive]
pub struct Registration<'a, T: Provider> {
    /// The region, which has been given its pages.
    pub mr: &'a T::Mr,
    /// The region's new key.
    pub key: u32,
    /// What may be done to it.
    pub access: AccessFlags,
    /// The address of its first byte.
    pub iova: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The size of its pages.
    pub page_size: u32,
    /// The number of its pages.
    pub pages: u32,
}

impl<'a, T: Provider> Registration<'a, T> {
    /// # Safety
    ///
    /// `request` must be valid. Its region must be null, or be on a device of `T` and not be
    /// changed or destroyed during `'a`.
    pub(crate) unsafe fn from_raw(request: *const bindings::ib_reg_wr) -> Result<Self> {
        // SAFETY: `request` is valid.
        let (mr, key, access) = unsafe { ((*request).mr, (*request).key, (*request).access) };
        if mr.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: `create` succeeded for `mr`.
        let object = unsafe { Object::<T>::from_raw(mr) };
        // SAFETY: The region stays as it is.
        let (iova, len, page_size) = unsafe { ((*mr).iova, (*mr).length, (*mr).page_size) };
        if object.header.max_pages == 0 {
            return Err(EINVAL);
        }
        Ok(Self {
            mr: &object.data,
            key,
            access: AccessFlags::from_raw(access),
            iova,
            len,
            page_size,
            pages: object.header.pages.load(Relaxed),
        })
    }
}

impl<T: Provider<Mr: FastOperations<T>>> Unregistered<T> {
    /// Lets kernel consumers register memory with work requests, and invalidate it.
    pub fn enable_fast_registration(&mut self) {
        self.ops.alloc_mr = Some(allocate::<T>);
        self.ops.map_mr_sg = Some(map::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `alloc_mr` of a device of `T`.
unsafe extern "C" fn allocate<T: Provider<Mr: FastOperations<T>>>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    max_pages: u32,
) -> *mut bindings::ib_mr {
    if kind != bindings::ib_mr_type::IB_MR_TYPE_MEM_REG || max_pages == 0 {
        return EINVAL.to_ptr();
    }
    // SAFETY: The domain lives for the call.
    let ((provider, pd), purpose) =
        unsafe { (pd::parents::<T>(pd), Purpose::kernel(pd, max_pages)) };
    let data = T::Mr::allocate(provider, Sleepable::claim(), pd, max_pages);
    create::<T>(purpose, data).unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, as `map_mr_sg` of a device of `T`.
unsafe extern "C" fn map<T: Provider<Mr: FastOperations<T>>>(
    mr: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The region lives for the call.
    let header = unsafe { &Object::<T>::from_raw(mr).header };
    header.pages.store(0, Relaxed);
    header.consumer.iter().for_each(|it| it.unmap());
    // SAFETY: The arguments are passed on as they came.
    let mapped =
        unsafe { bindings::ib_sg_to_pages(mr, list, entries, offset, Some(add_page::<T>)) };
    if let Some(region) = header.consumer.as_ref().filter(|_| mapped >= 0) {
        // SAFETY: The core has just set these to what it gave `add_page`.
        unsafe { region.set_extent((*mr).iova, (*mr).length, (*mr).page_size) };
    }
    mapped
}

/// # Safety
///
/// Only `ib_sg_to_pages` may call this, for [`map`].
unsafe extern "C" fn add_page<T: Provider<Mr: FastOperations<T>>>(
    mr: *mut bindings::ib_mr,
    address: u64,
) -> c_int {
    status(|| {
        // SAFETY: `create` succeeded for `mr`.
        let object = unsafe { Object::<T>::from_raw(mr) };
        let index = object.header.pages.load(Relaxed);
        if index >= object.header.max_pages {
            return Err(ENOMEM);
        }
        object.data.set_page(index, address)?;
        if let Some(region) = &object.header.consumer {
            // SAFETY: This is the consumer's next page.
            unsafe { region.add_page(address) }?;
        }
        object.header.pages.store(index + 1, Relaxed);
        Ok(())
    })
}
