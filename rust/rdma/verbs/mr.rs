// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

mod fast;
pub(crate) mod method;
mod reregister;

pub use self::{
    fast::{
        FastOperations,
        Registration, //
    },
    reregister::{
        Range,
        Reregister,
        Reregistration, //
    }, //
};
pub use crate::common::access::{
    Access,
    AccessFlags, //
};

use super::{
    pd,
    restrack::{
        self,
        Details, //
    }, //
};
use crate::{
    bindings,
    common::object::{
        self,
        status, //
    },
    consumer,
    device::{
        self,
        Provider,
        Unregistered, //
    },
    support::sync::Sleepable,
    uverbs::udata::{
        before_destroy,
        Udata, //
    }, //
};
use core::mem::MaybeUninit;
use kernel::{
    prelude::*,
    sync::atomic::Atomic, //
};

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

    /// Gives the device's own record of this, for `rdma -r resource`.
    fn dump(&self, _raw: restrack::Raw<'_>) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Answers the driver data of a process's command to destroy this, which an error refuses.
    ///
    /// It is called only if there is any, and only with
    /// [`enable_robust_udata`](crate::device::Unregistered::enable_robust_udata).
    fn prepare_destroy(&self, udata: Udata<'_>) -> Result {
        udata.exchange_nothing()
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

/// The part of a dma-buf that a process asks to register.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DmaBufRegion {
    /// The process's file descriptor for the dma-buf.
    pub fd: i32,
    /// Where the region starts in that.
    pub offset: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The address that work requests will use for its first byte.
    pub iova: u64,
    /// What may be done to it.
    pub access: AccessFlags,
}

/// Memory regions of dma-bufs, such as a GPU's memory.
pub trait DmaBufOperations<T: Provider>: Operations<T> {
    /// Registers one, which [`Umem::pin_dma_buf`](crate::umem::Umem::pin_dma_buf) can pin.
    fn register_dma_buf(
        provider: &T,
        udata: Udata<'_>,
        pd: &T::Pd,
        region: &DmaBufRegion,
    ) -> impl PinInit<Self, Error>;
}

struct Header {
    /// Zero, unless the region is for fast registration.
    max_pages: u32,
    pages: Atomic<u32>,
    /// There for a kernel consumer on a software device.
    consumer: Option<consumer::Region>,
}

type Object<T> = object::Object<bindings::ib_mr, Header, <T as Provider>::Mr>;

restrack::callbacks!(ib_mr, Provider<Mr: Operations<T>>);

pub(super) fn install<T: Provider<Mr: Operations<T>>>(ops: &mut bindings::ib_device_ops) {
    ops.reg_user_mr = Some(register::<T>);
    ops.dereg_mr = Some(destroy::<T>);
    ops.fill_res_mr_entry = Some(describe::<T>);
    ops.fill_res_mr_entry_raw = Some(dump::<T>);
}

pub(super) fn install_kernel<T: Provider<Mr: KernelOperations<T>>>(
    ops: &mut bindings::ib_device_ops,
) {
    ops.get_dma_mr = Some(for_dma::<T>);
}

impl<T: Provider<Mr: DmaBufOperations<T>>> Unregistered<T> {
    /// Lets processes register dma-bufs.
    pub fn enable_dma_bufs(&mut self) {
        self.ops.reg_user_mr_dmabuf = Some(register_dma_buf::<T>);
    }
}

/// What a new region is for.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    User {
        iova: u64,
        len: u64,
    },
    /// `max_pages` is zero for a region of DMA addresses.
    Kernel {
        device: &'a consumer::Device,
        max_pages: u32,
    },
}

impl<'a> Purpose<'a> {
    /// # Safety
    ///
    /// `pd` must be a domain on one of our devices, and live for `'a`.
    unsafe fn kernel(pd: *mut bindings::ib_pd, max_pages: u32) -> Self {
        // SAFETY: A device is in its scope while it has objects.
        let device = &unsafe { device::fixed((*pd).device) }.consumers;
        Self::Kernel { device, max_pages }
    }
}

/// Unlike other objects, regions are allocated by their driver.
fn create<T: Provider<Mr: Operations<T>>>(
    purpose: Purpose<'_>,
    data: impl PinInit<T::Mr, Error>,
) -> Result<*mut bindings::ib_mr> {
    let mut memory = KBox::<Object<T>>::new_uninit(GFP_KERNEL)?;
    let mr = memory.as_mut_ptr().cast::<bindings::ib_mr>();
    // SAFETY: The allocation starts with an `ib_mr`, which the core expects to be zeroed.
    unsafe { mr.write_bytes(0, 1) };

    let header = |data: &T::Mr| {
        let Keys { local, remote } = data.keys();
        // SAFETY: Nothing else has `mr` yet.
        unsafe { ((*mr).lkey, (*mr).rkey) = (local, remote) };
        let (max_pages, consumer) = match purpose {
            Purpose::User { iova, len } => {
                // SAFETY: As above.
                unsafe { ((*mr).iova, (*mr).length) = (iova, len) };
                (0, None)
            }
            Purpose::Kernel { device, max_pages } => {
                (max_pages, device.new_region([local, remote], max_pages)?)
            }
        };
        Ok(Ok(Header {
            max_pages,
            pages: Atomic::new(0),
            consumer,
        }))
    };
    // SAFETY: The allocation fits, and is leaked on success so that only `destroy` frees it.
    unsafe { Object::<T>::init(mr, data, header) }?;
    Ok(KBox::into_raw(memory).cast())
}

/// # Safety
///
/// Only the core may call this, as `reg_user_mr` of a device of `T`.
unsafe extern "C" fn register<T: Provider<Mr: Operations<T>>>(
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
    let data = T::Mr::register(provider, udata, domain, &region);
    create::<T>(Purpose::User { iova, len }, data).unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, as `reg_user_mr_dmabuf` of a device of `T`.
unsafe extern "C" fn register_dma_buf<T: Provider<Mr: DmaBufOperations<T>>>(
    pd: *mut bindings::ib_pd,
    offset: u64,
    len: u64,
    iova: u64,
    fd: c_int,
    access: c_int,
    dma_handle: *mut bindings::ib_dmah,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> *mut bindings::ib_mr {
    // SAFETY: The domain lives for the call.
    let (provider, domain) = unsafe { pd::parents::<T>(pd) };
    // SAFETY: The core passes a process's command on the domain's device.
    let udata = unsafe { Udata::from_raw((*pd).device, bindings::uverbs_driver_udata(bundle)) };
    let (Some(udata), true) = (udata, dma_handle.is_null()) else {
        return EOPNOTSUPP.to_ptr();
    };
    let region = DmaBufRegion {
        fd,
        offset,
        len,
        iova,
        access: AccessFlags::from_raw(access),
    };
    let data = T::Mr::register_dma_buf(provider, udata, domain, &region);
    create::<T>(Purpose::User { iova, len }, data).unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, as `get_dma_mr` of a device of `T`.
unsafe extern "C" fn for_dma<T: Provider<Mr: KernelOperations<T>>>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    // SAFETY: The domain lives for the call.
    let ((provider, pd), purpose) = unsafe { (pd::parents::<T>(pd), Purpose::kernel(pd, 0)) };
    let data = T::Mr::for_dma(
        provider,
        Sleepable::claim(),
        pd,
        AccessFlags::from_raw(access),
    );
    create::<T>(purpose, data).unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, as `dereg_mr` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider<Mr: Operations<T>>>(
    mr: *mut bindings::ib_mr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: `create` succeeded.
        let data = unsafe { &Object::<T>::from_raw(mr).data };
        // SAFETY: The arguments are this callback's, and the core has set the device.
        unsafe { before_destroy((*mr).device, udata, |it| data.prepare_destroy(it)) }?;
        // SAFETY: This is the core's last call on the region.
        unsafe { Object::<T>::destroy(mr) };
        // SAFETY: `mr` is the box that `create` leaked.
        drop(unsafe { KBox::<MaybeUninit<Object<T>>>::from_raw(mr.cast()) });
        Ok(())
    })
}
