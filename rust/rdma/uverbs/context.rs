// SPDX-License-Identifier: GPL-2.0

//! User contexts.

use crate::{
    bindings,
    device::{
        self,
        Provider, //
    },
    mmap::Mapping,
    object::{
        self,
        no_header,
        status, //
    },
    Sleepable,
    Udata, //
};
use kernel::{
    page::PAGE_SHIFT,
    prelude::*, //
};

/// A process's handle on a device.
///
/// When the device is removed, the context and its objects are dropped and its mappings are cut off
/// without waiting for the process.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a context.
    fn create(provider: &T, udata: Udata<'_>) -> impl PinInit<Self, Error>;

    /// Says what the process gets for mapping `len` bytes at `offset` of the device file.
    fn mmap(&self, sleepable: Sleepable, offset: u64, len: usize) -> Result<Mapping>;
}

pub(crate) type Object<T> = object::Object<bindings::ib_ucontext, (), <T as Provider>::Context>;

pub(crate) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ucontext = Object::<T>::SIZE;
    ops.alloc_ucontext = Some(create::<T>);
    ops.dealloc_ucontext = Some(destroy::<T>);
    ops.disassociate_ucontext = Some(disassociate);
    ops.mmap = Some(mmap::<T>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_ucontext` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    context: *mut bindings::ib_ucontext,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device, which is registered, and passes its own `udata`.
        let (provider, udata) = unsafe {
            let device = (*context).device;
            (
                device::provider::<T>(device),
                Udata::from_raw(device, udata),
            )
        };
        let data = T::Context::create(provider, udata.ok_or(EINVAL)?);
        // SAFETY: The core allocated `size_ib_ucontext` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(context, data, no_header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `dealloc_ucontext` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(context: *mut bindings::ib_ucontext) {
    // SAFETY: `create` succeeded, and this is the core's last call on the context.
    unsafe { Object::<T>::destroy(context) }
}

/// The core does all the work, as every mapping of the device comes from `rdma_user_mmap_io`.
extern "C" fn disassociate(_: *mut bindings::ib_ucontext) {}

/// # Safety
///
/// Only the core may call this, as `mmap` of a device of `T`.
unsafe extern "C" fn mmap<T: Provider>(
    context: *mut bindings::ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    status(|| {
        // SAFETY: The context lives for the call.
        let object = unsafe { Object::<T>::from_raw(context) };
        // SAFETY: The VMA is being set up, and is ours for the call.
        let (area, page) = unsafe { (kernel::mm::virt::VmaNew::from_raw(vma), (*vma).vm_pgoff) };
        let len = area.end() - area.start();
        let offset = (page as u64).checked_mul(1 << PAGE_SHIFT).ok_or(EINVAL)?;

        let mapping = object.data.mmap(Sleepable::claim(), offset, len)?;
        // SAFETY: These are this callback's arguments, and its result.
        unsafe { mapping.make(context, area) }
    })
}
