// SPDX-License-Identifier: GPL-2.0

//! The driver's files in a device's sysfs directory.

use crate::bindings;
use core::ptr;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// A read-only file with one constant line.
#[derive(Clone, Copy)]
pub struct File {
    /// The file's name.
    pub name: &'static CStr,
    /// The line, without its newline.
    pub text: &'static CStr,
}

#[repr(C)]
struct Attribute {
    raw: Opaque<bindings::device_attribute>,
    text: &'static CStr,
}

/// Files in the form that sysfs takes.
///
/// # Invariants
///
/// `raw` points to `_pointers`, which point to `_attributes` and end with null. None of the three
/// allocations changes.
pub(super) struct Group {
    raw: KBox<Opaque<bindings::attribute_group>>,
    _pointers: KVec<*mut bindings::attribute>,
    _attributes: KVec<Attribute>,
}

// SAFETY: The group owns what it points to, apart from static strings.
unsafe impl Send for Group {}

// SAFETY: Nothing changes a group once it is built.
unsafe impl Sync for Group {}

impl Group {
    pub(super) fn new(files: &[File]) -> Result<Self> {
        let mut attributes = KVec::with_capacity(files.len(), GFP_KERNEL)?;
        for file in files {
            let raw = Opaque::uninit();
            // SAFETY: `raw` is valid for writes and may move, and the name is static.
            unsafe { bindings::device_attr_init(raw.get(), file.name.as_char_ptr(), Some(show)) };
            attributes.push(
                Attribute {
                    raw,
                    text: file.text,
                },
                GFP_KERNEL,
            )?;
        }

        let mut pointers = KVec::with_capacity(files.len() + 1, GFP_KERNEL)?;
        for attribute in &attributes {
            // CAST: Each of the three structures starts with the next.
            pointers.push(ptr::from_ref(attribute).cast_mut().cast(), GFP_KERNEL)?;
        }
        pointers.push(ptr::null_mut(), GFP_KERNEL)?;

        let raw = KBox::new(Opaque::uninit(), GFP_KERNEL)?;
        // SAFETY: `raw` is valid for writes.
        unsafe { bindings::attribute_group_init(raw.get(), pointers.as_mut_ptr()) };
        // INVARIANT: Moving the vectors leaves their elements in place.
        Ok(Self {
            raw,
            _pointers: pointers,
            _attributes: attributes,
        })
    }

    pub(super) fn as_raw(&self) -> *const bindings::attribute_group {
        self.raw.get()
    }
}

/// # Safety
///
/// Only sysfs may call this, for an attribute of a [`Group`].
unsafe extern "C" fn show(
    _: *mut bindings::device,
    attribute: *mut bindings::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: `attribute` starts an `Attribute`, which outlives its file. `page` is the buffer from
    // sysfs, and the format takes one C string.
    let len = unsafe {
        let text = (*attribute.cast::<Attribute>()).text;
        bindings::sysfs_emit(page, c"%s\n".as_char_ptr(), text.as_char_ptr())
    };
    len as isize
}
