// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    bindings,
    device::Provider,
    object::{
        self,
        status, //
    },
    pd,
    restrack::{
        self,
        Details, //
    },
    Sleepable,
    Udata, //
};
use core::mem::MaybeUninit;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

c_flags! {
    /// What may be done to a region, or through a queue pair. Optional hints are left out.
    pub struct AccessFlags;

    /// One kind of access. Local reads are always allowed.
    pub enum Access {
        /// The device may write for the local side.
        LocalWrite = IB_ACCESS_LOCAL_WRITE,
        /// A peer may write.
        RemoteWrite = IB_ACCESS_REMOTE_WRITE,
        /// A peer may read.
        RemoteRead = IB_ACCESS_REMOTE_READ,
        /// A peer may use atomic operations.
        RemoteAtomic = IB_ACCESS_REMOTE_ATOMIC,
        /// Memory windows may be bound.
        BindWindow = IB_ACCESS_MW_BIND,
        /// Addresses are offsets into the region.
        ZeroBased = IB_ZERO_BASED,
    }
}

/// The keys that name a region in work requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keys {
    /// For scatter lists.
    pub local: u32,
    /// For peers.
    pub remote: u32,
}

/// The memory that a process asks to register.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct UserRegion {
    /// Where it starts in the process.
    pub address: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The address that work requests will use for its first byte.
    pub iova: u64,
    /// What may be done to it.
    pub access: AccessFlags,
}

/// A memory region.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Registers a process's memory, which [`Umem`](crate::umem::Umem) can pin.
    fn register(
        provider: &T,
        udata: Udata<'_>,
        pd: &T::Pd,
        region: &UserRegion,
    ) -> impl PinInit<Self, Error>;

    /// Returns the keys that the region was created with.
    fn keys(&self) -> Keys;

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
    }
}

/// Memory regions of kernel consumers.
pub trait KernelOperations<T: Provider>: Operations<T> {
    /// Creates a region in which addresses are DMA addresses.
    fn for_dma(
        provider: &T,
        sleepable: Sleepable,
        pd: &T::Pd,
        access: AccessFlags,
    ) -> impl PinInit<Self, Error>;
}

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
        // SAFETY: `create` succeeded for `mr`, which stays as it is.
        let (object, iova, len, page_size) = unsafe {
            (
                Object::<T>::from_raw(mr),
                (*mr).iova,
                (*mr).length,
                (*mr).page_size,
            )
        };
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

struct Header {
    /// Zero, unless the region is for fast registration.
    max_pages: u32,
    pages: Atomic<u32>,
}

type Object<T> = object::Object<bindings::ib_mr, Header, <T as Provider>::Mr>;

restrack::described!(ib_mr);

/// Returns the driver's part of `mr`.
///
/// # Safety
///
/// `mr` must be a region on a device of `T`, which lives for `'a`.
pub(crate) unsafe fn from_raw<'a, T: Provider>(mr: *mut bindings::ib_mr) -> &'a T::Mr {
    // SAFETY: `create` succeeded for `mr`.
    &unsafe { Object::<T>::from_raw(mr) }.data
}

pub(crate) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.reg_user_mr = Some(register::<T>);
    ops.dereg_mr = Some(destroy::<T>);
    ops.fill_res_mr_entry = Some(restrack::fill::<_, T>);
}

pub(crate) fn install_kernel<T: Provider<Mr: KernelOperations<T>>>(
    ops: &mut bindings::ib_device_ops,
) {
    ops.get_dma_mr = Some(for_dma::<T>);
}

pub(crate) fn install_fast<T: Provider<Mr: FastOperations<T>>>(ops: &mut bindings::ib_device_ops) {
    ops.alloc_mr = Some(allocate::<T>);
    ops.map_mr_sg = Some(map::<T>);
}

/// Unlike other objects, regions are allocated by their driver.
fn create<T: Provider>(
    max_pages: u32,
    data: impl PinInit<T::Mr, Error>,
) -> Result<*mut bindings::ib_mr> {
    let mut memory = KBox::<Object<T>>::new_uninit(GFP_KERNEL)?;
    let mr = memory.as_mut_ptr().cast::<bindings::ib_mr>();
    // SAFETY: The allocation starts with an `ib_mr`, which the core expects to be zeroed.
    unsafe { mr.write_bytes(0, 1) };

    let header = |data: &T::Mr| {
        let keys = data.keys();
        // SAFETY: Nothing else has `mr` yet.
        unsafe { ((*mr).lkey, (*mr).rkey) = (keys.local, keys.remote) };
        Ok(Ok(Header {
            max_pages,
            pages: Atomic::new(0),
        }))
    };
    // SAFETY: The allocation fits, and is leaked on success so that only `destroy` frees it.
    unsafe { Object::<T>::init(mr, data, header) }?;
    Ok(KBox::into_raw(memory).cast())
}

/// # Safety
///
/// Only the core may call this, as `reg_user_mr` of a device of `T`.
unsafe extern "C" fn register<T: Provider>(
    pd: *mut bindings::ib_pd,
    address: u64,
    len: u64,
    iova: u64,
    access: c_int,
    dma_handle: *mut bindings::ib_dmah,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // SAFETY: The domain lives for the call, and `udata` is the core's.
    let ((provider, domain), udata) =
        unsafe { (pd::parents::<T>(pd), Udata::from_raw((*pd).device, udata)) };
    let (Some(udata), true) = (udata, dma_handle.is_null()) else {
        return EOPNOTSUPP.to_ptr();
    };
    let region = UserRegion {
        address,
        len,
        iova,
        access: AccessFlags::from_raw(access),
    };
    create::<T>(0, T::Mr::register(provider, udata, domain, &region)).unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, as `get_dma_mr` of a device of `T`.
unsafe extern "C" fn for_dma<T: Provider<Mr: KernelOperations<T>>>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    // SAFETY: The domain lives for the call.
    let (provider, pd) = unsafe { pd::parents::<T>(pd) };
    let data = T::Mr::for_dma(
        provider,
        Sleepable::claim(),
        pd,
        AccessFlags::from_raw(access),
    );
    create::<T>(0, data).unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, as `alloc_mr` of a device of `T`.
unsafe extern "C" fn allocate<T: Provider<Mr: FastOperations<T>>>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    max_pages: u32,
) -> *mut bindings::ib_mr {
    if kind != bindings::IB_MR_TYPE_MEM_REG || max_pages == 0 {
        return EINVAL.to_ptr();
    }
    // SAFETY: The domain lives for the call.
    let (provider, pd) = unsafe { pd::parents::<T>(pd) };
    let data = T::Mr::allocate(provider, Sleepable::claim(), pd, max_pages);
    create::<T>(max_pages, data).unwrap_or_else(Error::to_ptr)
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
    // SAFETY: The region lives for the call, and the other arguments are passed on as they came.
    unsafe {
        Object::<T>::from_raw(mr).header.pages.store(0, Relaxed);
        bindings::ib_sg_to_pages(mr, list, entries, offset, Some(add_page::<T>))
    }
}

/// # Safety
///
/// `mr` must be a region on a device of `T`, which lives for the call.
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
        object.header.pages.store(index + 1, Relaxed);
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `dereg_mr` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    mr: *mut bindings::ib_mr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `mr` is the box that `create` leaked, and this is the core's last use of it.
    unsafe {
        Object::<T>::destroy(mr);
        drop(KBox::<MaybeUninit<Object<T>>>::from_raw(mr.cast()));
    }
    0
}
