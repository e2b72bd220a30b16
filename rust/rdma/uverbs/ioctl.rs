// SPDX-License-Identifier: GPL-2.0

//! Methods that a driver adds to the uverbs ioctl interface.
//!
//! C header: [`include/rdma/uverbs_ioctl.h`](srctree/include/rdma/uverbs_ioctl.h)

use crate::{
    bindings,
    support::sync::Sleepable, //
};
use core::marker::PhantomData;
use kernel::{
    error::to_result,
    prelude::*, //
};
use zerocopy::Immutable;

/// The first of the numbers that belong to drivers, both for methods and for attributes.
pub const DRIVER_IDS: u16 = bindings::UVERBS_API_NS_FLAG as u16;

const MAX_METHODS: u16 = bindings::UVERBS_API_METHOD_KEY_NUM_DRIVER as u16;
const MAX_ATTRIBUTES: u16 = (1 << (bindings::UVERBS_API_ATTR_KEY_BITS - 1)) - 1;

/// An attribute through which a method returns a value. The caller must have room for it.
#[derive(Clone, Copy)]
pub struct Output {
    id: u16,
    len: usize,
}

impl Output {
    /// Describes the attribute `id`, which holds a `V`.
    pub const fn of<V: IntoBytes>(id: u16) -> Self {
        Self {
            id,
            len: size_of::<V>(),
        }
    }
}

/// A process's call of a method.
///
/// # Invariants
///
/// For `'a`, the current task is running the method of `bundle`, whose outputs are `outputs`.
pub struct Call<'a> {
    bundle: *mut bindings::uverbs_attr_bundle,
    outputs: &'static [Output],
    sleepable: Sleepable,
    _command: PhantomData<&'a ()>,
}

impl Call<'_> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant for as long as the result exists.
    pub(crate) unsafe fn new(
        bundle: *mut bindings::uverbs_attr_bundle,
        outputs: &'static [Output],
    ) -> Self {
        // INVARIANT: The caller vouches for it.
        Self {
            bundle,
            outputs,
            sleepable: Sleepable::claim(),
            _command: PhantomData,
        }
    }

    /// Returns proof that the call may sleep.
    pub fn sleepable(&self) -> Sleepable {
        self.sleepable
    }

    /// Returns `value` in the attribute `id`. Unless that is an output of this size, gives
    /// [`EINVAL`].
    pub fn write<V: IntoBytes + Immutable>(&self, id: u16, value: &V) -> Result {
        let bytes = value.as_bytes();
        if !self
            .outputs
            .iter()
            .any(|it| (it.id, it.len) == (id, bytes.len()))
        {
            return Err(EINVAL);
        }
        // SAFETY: The bundle is valid and `id` is one of its outputs, by the type invariant.
        to_result(unsafe {
            bindings::uverbs_copy_to(self.bundle, id.into(), bytes.as_ptr().cast(), bytes.len())
        })
    }
}

/// Returns the place of `id` among a driver's `limit` numbers. The core indexes bitmaps by these
/// without checking them.
fn index(id: u16, limit: u16) -> Result<u16> {
    id.checked_sub(DRIVER_IDS)
        .filter(|&it| it < limit)
        .ok_or(EINVAL)
}

fn mandatory(id: u16, kind: bindings::uverbs_attr_type) -> bindings::uverbs_attr_def {
    let mut attribute = bindings::uverbs_attr_def {
        id,
        ..Default::default()
    };
    attribute.attr.type_ = kind as u8;
    attribute.attr.set_mandatory(1);
    attribute
}

/// Describes an attribute that points to `len` bytes.
fn pointer(
    id: u16,
    kind: bindings::uverbs_attr_type,
    len: usize,
) -> Result<bindings::uverbs_attr_def> {
    let mut attribute = mandatory(id, kind);
    attribute.attr.u.ptr.len = len.try_into()?;
    attribute.attr.u.ptr.min_len = len.try_into()?;
    Ok(attribute)
}

type Handler = unsafe extern "C" fn(*mut bindings::uverbs_attr_bundle) -> c_int;

/// One method in the form that the core takes. Each field points into the next.
pub(crate) struct Method {
    object: KBox<bindings::uverbs_object_def>,
    _list: KBox<*const bindings::uverbs_method_def>,
    method: KBox<bindings::uverbs_method_def>,
    _pointers: KVec<*const bindings::uverbs_attr_def>,
    _attributes: KVec<bindings::uverbs_attr_def>,
}

impl Method {
    /// Describes the driver's method `id`, on the `object` that the attribute `handle` names.
    pub(crate) fn on_object(
        object: u16,
        id: u16,
        handle: u16,
        outputs: &[Output],
        handler: Handler,
    ) -> Result<Self> {
        index(id, MAX_METHODS)?;
        let mut handle = mandatory(handle, bindings::UVERBS_ATTR_TYPE_IDR);
        handle.attr.u.obj.obj_type = object;
        handle.attr.u.obj.access = bindings::UVERBS_ACCESS_READ as u8;
        let mut attributes = kernel::kvec![handle]?;
        for output in outputs {
            let attribute = pointer(output.id, bindings::UVERBS_ATTR_TYPE_PTR_OUT, output.len)?;
            attributes.push(attribute, GFP_KERNEL)?;
        }
        Self::new(object, id, attributes, Some(handler))
    }

    /// Adds to the core's method `id` of `object` the attributes `buffers`, each of which describes
    /// memory of the process.
    pub(crate) fn with_buffers(object: u16, id: u16, buffers: &[u16]) -> Result<Self> {
        let (kind, len) = (
            bindings::UVERBS_ATTR_TYPE_PTR_IN,
            size_of::<bindings::ib_uverbs_buffer_desc>(),
        );
        let mut attributes = KVec::new();
        for &buffer in buffers {
            attributes.push(pointer(buffer, kind, len)?, GFP_KERNEL)?;
        }
        Self::new(object, id, attributes, None)
    }

    fn new(
        object: u16,
        id: u16,
        attributes: KVec<bindings::uverbs_attr_def>,
        handler: Option<Handler>,
    ) -> Result<Self> {
        let (mut pointers, mut seen) = (KVec::new(), 0u32);
        for attribute in &attributes {
            let bit = 1 << index(attribute.id, MAX_ATTRIBUTES)?;
            if seen & bit != 0 {
                return Err(EINVAL);
            }
            seen |= bit;
            pointers.push(core::ptr::from_ref(attribute), GFP_KERNEL)?;
        }
        let method = bindings::uverbs_method_def {
            id,
            flags: 0,
            num_attrs: pointers.len(),
            attrs: pointers.as_ptr().cast(),
            handler,
        };
        let method = KBox::new(method, GFP_KERNEL)?;
        let list = KBox::new(&raw const *method, GFP_KERNEL)?;
        let object = bindings::uverbs_object_def {
            id: object,
            type_attrs: core::ptr::null(),
            num_methods: 1,
            methods: (&raw const *list).cast(),
        };
        Ok(Self {
            object: KBox::new(object, GFP_KERNEL)?,
            _list: list,
            method,
            _pointers: pointers,
            _attributes: attributes,
        })
    }
}

/// A driver's methods.
///
/// # Invariants
///
/// `definitions` is empty, or points to each of `methods` and then ends as the core expects.
#[derive(Default)]
pub(crate) struct Methods {
    definitions: KVec<bindings::uapi_definition>,
    methods: KVec<Method>,
}

// SAFETY: The pointers are to what the value owns, and to functions.
unsafe impl Send for Methods {}

// SAFETY: Nothing is written through a shared reference.
unsafe impl Sync for Methods {}

impl Methods {
    pub(crate) fn add(&mut self, method: Method) -> Result {
        let name = |it: &Method| (it.object.id, it.method.id);
        if self.methods.iter().any(|it| name(it) == name(&method)) {
            return Err(EEXIST);
        }
        let mut definition = bindings::uapi_definition {
            kind: bindings::UAPI_DEF_CHAIN_OBJ_TREE as u8,
            ..Default::default()
        };
        definition.__bindgen_anon_1.object_start.object_id = method.object.id;
        definition.__bindgen_anon_2.chain_obj_tree = &raw const *method.object;

        // INVARIANT: With the room reserved, all three pushes succeed. All zeroes is the end.
        self.definitions.reserve(2, GFP_KERNEL)?;
        self.methods.push(method, GFP_KERNEL)?;
        self.definitions.pop();
        self.definitions.push(definition, GFP_KERNEL)?;
        Ok(self.definitions.push(Default::default(), GFP_KERNEL)?)
    }

    /// Returns a device's `driver_def`, which is valid until this is changed or dropped.
    pub(crate) fn as_raw(&self) -> *const bindings::uapi_definition {
        match self.definitions.is_empty() {
            true => core::ptr::null(),
            false => self.definitions.as_ptr(),
        }
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_ioctl)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_a_drivers_own_and_distinct() {
        extern "C" fn handler(_: *mut bindings::uverbs_attr_bundle) -> c_int {
            0
        }
        let check = |id, handle, output| {
            Method::on_object(0, id, handle, &[Output::of::<u8>(output)], handler).map(drop)
        };
        assert_eq!(check(0x1007, 0x1000, 0x101e), Ok(()));
        for (method, handle, output) in [
            (0x1008, 0x1000, 0x1001),
            (1, 0x1000, 0x1001),
            (0x1000, 0xfff, 0x1001),
            (0x1000, 0x1000, 0x101f),
            (0x1000, 0x1001, 0x1001),
        ] {
            assert_eq!(check(method, handle, output), Err(EINVAL));
        }
    }
}
