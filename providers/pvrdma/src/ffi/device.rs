// SPDX-License-Identifier: GPL-2.0

//! How libibverbs finds the provider, and which devices that takes.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{mem, ptr};

use super::call::{guard, pointer};
use super::context;
use super::object::Object;
use crate::abi::UVERBS_ABI_VERSION;
use crate::sys::{self, verbs_device, verbs_device_ops, verbs_match_ent, verbs_sysfs_dev};

type Device = Object<verbs_device, ()>;

/// The driver has this file in sysfs only if it and the device have agreed on user queues.
const MARKER: &str = "user_queues";

/// Tables that have pointers, and that nobody changes.
#[repr(transparent)]
struct Constant<T>(T);

// SAFETY: They are only read.
unsafe impl<T> Sync for Constant<T> {}

const fn match_entry(kind: u32) -> verbs_match_ent {
    let driver_id = sys::RDMA_DRIVER_VMW_PVRDMA as u64;
    verbs_match_ent {
        driver_data: ptr::null_mut(),
        u: sys::verbs_match_ent__bindgen_ty_1 { driver_id },
        vendor: 0,
        device: 0,
        kind: kind as u8,
    }
}

static MATCHES: Constant<[verbs_match_ent; 2]> = Constant([
    match_entry(sys::VERBS_MATCH_DRIVER_ID),
    match_entry(sys::VERBS_MATCH_SENTINEL),
]);

static OPERATIONS: Constant<verbs_device_ops> = Constant(verbs_device_ops {
    name: c"pvrdma".as_ptr(),
    match_min_abi_version: UVERBS_ABI_VERSION,
    match_max_abi_version: UVERBS_ABI_VERSION,
    match_table: MATCHES.0.as_ptr(),
    static_providers: ptr::null_mut(),
    match_device: Some(wants),
    alloc_context: Some(context::create),
    import_context: Some(context::import),
    alloc_device: Some(allocate),
    uninit_device: Some(free),
});

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = register;

/// The structures that libibverbs shares with providers change even while the number in their file
/// names stays, so this keeps out of any release but the one that it was built for.
extern "C" fn register() {
    if guard(|| Ok(is_our_release())) == Ok(true) {
        // SAFETY: The table is laid out as this release expects, and lasts for ever.
        unsafe { sys::verbs_register_driver(&OPERATIONS.0) }
    }
}

/// # Safety
///
/// `text` must be a C string that lives for `'a`.
unsafe fn path<'a>(text: *const libc::c_char) -> &'a Path {
    // SAFETY: The caller vouches for it.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).as_ref()
}

fn is_our_release() -> bool {
    // SAFETY: The structure has only pointers.
    let mut found: libc::Dl_info = unsafe { mem::zeroed() };
    // SAFETY: `found` is ours to fill.
    if unsafe { libc::dladdr(sys::verbs_uninit_context as *const _, &mut found) } == 0 {
        return false;
    }
    // SAFETY: On success this names a library, which is one that we depend on.
    let library = unsafe { path(found.dli_fname) }
        .canonicalize()
        .unwrap_or_default();
    // Such as libibverbs.so.1.14.56.1, for rdma-core 56.1.
    let name = library
        .file_name()
        .and_then(OsStr::to_str)
        .unwrap_or_default();
    name.split('.').nth(4) == env!("RDMA_CORE_VERSION").split('.').next()
}

unsafe extern "C" fn wants(found: *mut verbs_sysfs_dev) -> bool {
    // SAFETY: libibverbs has described a device, and looked it up in `MATCHES`.
    let (entry, directory) = unsafe { ((*found).match_, path((*found).ibdev_path.as_ptr())) };
    guard(|| Ok(!entry.is_null() && directory.join(MARKER).exists())) == Ok(true)
}

extern "C" fn allocate(_: *mut verbs_sysfs_dev) -> *mut verbs_device {
    pointer(|| Device::create(|_| Ok(())))
}

unsafe extern "C" fn free(device: *mut verbs_device) {
    // SAFETY: The device is from `allocate`, and libibverbs is done with it.
    unsafe { Device::free(device) }
}

/// # Safety
///
/// `device` must be a live device of any provider.
pub unsafe fn is_ours(device: *mut sys::ibv_device) -> bool {
    // SAFETY: Each device is the start of a `verbs_device`, whose table never changes.
    let operations = unsafe { (*device.cast::<verbs_device>()).ops };
    ptr::eq(operations, &OPERATIONS.0)
}
