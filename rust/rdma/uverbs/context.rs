// SPDX-License-Identifier: GPL-2.0

//! User contexts.

use super::{
    mmap::Mapping,
    udata::Udata, //
};
use crate::{
    bindings,
    common::{
        allocation,
        object::{
            self,
            no_header,
            status, //
        }, //
    },
    support::sync::Sleepable, //
};
use kernel::{
    page::PAGE_SHIFT,
    prelude::*, //
};

/// A process's handle on a device whose provider is a `T`.
///
/// When the device is removed, the context and its objects are dropped and its mappings are cut off
/// without waiting for the process.
pub trait Operations<T>: Send + Sync + Sized {
    /// Creates a context.
    fn create(provider: &T, udata: Udata<'_>) -> impl PinInit<Self, Error>;

    /// Says what the process gets for mapping `len` bytes at `offset` of the device file.
    fn mmap(&self, sleepable: Sleepable, offset: u64, len: usize) -> Result<Mapping>;
}

pub(crate) type Object<D> = object::Object<bindings::ib_ucontext, (), D>;

pub(crate) fn install<T, D: Operations<T>>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ucontext = Object::<D>::SIZE;
    ops.alloc_ucontext = Some(create::<T, D>);
    ops.dealloc_ucontext = Some(destroy::<D>);
    ops.disassociate_ucontext = Some(disassociate);
    ops.mmap = Some(mmap::<T, D>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_ucontext` of a device of `T` with contexts of `D`.
unsafe extern "C" fn create<T, D: Operations<T>>(
    context: *mut bindings::ib_ucontext,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device, which is registered, and passes its own `udata`.
        let (provider, udata) = unsafe {
            let device = (*context).device;
            (
                allocation::provider::<T>(device),
                Udata::from_raw(device, udata),
            )
        };
        let data = D::create(provider, udata.ok_or(EINVAL)?);
        // SAFETY: The core allocated `size_ib_ucontext` bytes, and keeps them until `destroy`.
        unsafe { Object::<D>::init(context, data, no_header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `dealloc_ucontext` of a device with contexts of `D`.
unsafe extern "C" fn destroy<D>(context: *mut bindings::ib_ucontext) {
    // SAFETY: `create` succeeded, and this is the core's last call on the context.
    unsafe { Object::<D>::destroy(context) }
}

/// The core answers this itself, but only for a driver that has the callback.
pub(crate) extern "C" fn query(
    _: *mut bindings::ib_ucontext,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    0
}

/// The core cuts off the mappings of BARs, and those of memory hold references to their pages.
extern "C" fn disassociate(_: *mut bindings::ib_ucontext) {}

/// # Safety
///
/// Only the core may call this, as `mmap` of a device with contexts of `D`.
unsafe extern "C" fn mmap<T, D: Operations<T>>(
    context: *mut bindings::ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    status(|| {
        // SAFETY: The context lives for the call.
        let object = unsafe { Object::<D>::from_raw(context) };
        // SAFETY: The VMA is being set up, and is ours for the call.
        let (area, page) = unsafe { (kernel::mm::virt::VmaNew::from_raw(vma), (*vma).vm_pgoff) };
        let len = area.end() - area.start();
        let offset = (page as u64).checked_mul(1 << PAGE_SHIFT).ok_or(EINVAL)?;

        let mapping = object.data.mmap(Sleepable::claim(), offset, len)?;
        // SAFETY: These are this callback's arguments, and its result.
        unsafe { mapping.make(context, area) }
    })
}
