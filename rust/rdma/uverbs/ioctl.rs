// SPDX-License-Identifier: GPL-2.0

//! Methods that a driver adds to the uverbs ioctl interface.
//!
//! C header: [`include/rdma/uverbs_ioctl.h`](srctree/include/rdma/uverbs_ioctl.h)

use crate::{
    bindings,
    device::Provider,
    mr,
    object::status,
    Sleepable, //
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

/// A method of memory regions, for [`add_mr_method`](crate::device::Unregistered::add_mr_method).
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::{device::Provider, ioctl::{Call, MrMethod, Output, DRIVER_IDS}, mr::Operations};
///
/// struct QueryKey;
///
/// const KEY: u16 = DRIVER_IDS + 1;
///
/// impl<T: Provider> MrMethod<T> for QueryKey {
///     const ID: u16 = DRIVER_IDS;
///     const HANDLE: u16 = DRIVER_IDS;
///     const OUTPUTS: &'static [Output] = &[Output::of::<u32>(KEY)];
///
///     fn call(mr: &T::Mr, call: &Call<'_>) -> Result {
///         call.write(KEY, &mr.keys().local)
///     }
/// }
/// ```
pub trait MrMethod<T: Provider> {
    /// The method's number: one of the first 8 from [`DRIVER_IDS`].
    const ID: u16;

    /// The attribute that names the region. Attributes have the first 31 numbers from
    /// [`DRIVER_IDS`], one each.
    const HANDLE: u16;

    /// What the method returns.
    const OUTPUTS: &'static [Output];

    /// Runs the method on one of the calling process's regions.
    fn call(mr: &T::Mr, call: &Call<'_>) -> Result;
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

/// The core indexes bitmaps by these numbers without checking them.
fn check_ids(method: u16, handle: u16, outputs: &[Output]) -> Result {
    let index = |id: u16, limit| {
        id.checked_sub(DRIVER_IDS)
            .filter(|&it| it < limit)
            .ok_or(EINVAL)
    };
    index(method, MAX_METHODS)?;
    let mut seen = 1u32 << index(handle, MAX_ATTRIBUTES)?;
    for output in outputs {
        let bit = 1 << index(output.id, MAX_ATTRIBUTES)?;
        if seen & bit != 0 {
            return Err(EINVAL);
        }
        seen |= bit;
    }
    Ok(())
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

/// One method in the form that the core takes. Each field points into the next.
struct Method {
    object: KBox<bindings::uverbs_object_def>,
    _list: KBox<*const bindings::uverbs_method_def>,
    method: KBox<bindings::uverbs_method_def>,
    _pointers: KVec<*const bindings::uverbs_attr_def>,
    _attributes: KVec<bindings::uverbs_attr_def>,
}

impl Method {
    fn of_mr<T: Provider, M: MrMethod<T>>() -> Result<Self> {
        const OBJECT: u16 = bindings::UVERBS_OBJECT_MR as u16;
        check_ids(M::ID, M::HANDLE, M::OUTPUTS)?;

        let mut attributes = KVec::new();
        let mut handle = mandatory(M::HANDLE, bindings::UVERBS_ATTR_TYPE_IDR);
        handle.attr.u.obj.obj_type = OBJECT;
        handle.attr.u.obj.access = bindings::UVERBS_ACCESS_READ as u8;
        attributes.push(handle, GFP_KERNEL)?;
        for output in M::OUTPUTS {
            let mut attribute = mandatory(output.id, bindings::UVERBS_ATTR_TYPE_PTR_OUT);
            attribute.attr.u.ptr.len = output.len.try_into()?;
            attribute.attr.u.ptr.min_len = output.len.try_into()?;
            attributes.push(attribute, GFP_KERNEL)?;
        }

        let mut pointers = KVec::new();
        for attribute in &attributes {
            pointers.push(core::ptr::from_ref(attribute), GFP_KERNEL)?;
        }
        let method = bindings::uverbs_method_def {
            id: M::ID,
            flags: 0,
            num_attrs: pointers.len(),
            attrs: pointers.as_ptr().cast(),
            handler: Some(call_on_mr::<T, M>),
        };
        let method = KBox::new(method, GFP_KERNEL)?;
        let list = KBox::new(&raw const *method, GFP_KERNEL)?;
        let object = bindings::uverbs_object_def {
            id: OBJECT,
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
    pub(crate) fn add_for_mr<T: Provider, M: MrMethod<T>>(&mut self) -> Result {
        if self.methods.iter().any(|it| it.method.id == M::ID) {
            return Err(EEXIST);
        }
        let method = Method::of_mr::<T, M>()?;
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

/// # Safety
///
/// Only the core may call this, as the handler of `Method::of_mr::<T, M>` on a device of `T`.
unsafe extern "C" fn call_on_mr<T: Provider, M: MrMethod<T>>(
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The handle is mandatory, so the core has looked a region of this device up, and holds
    // it for the call.
    let mr = unsafe { mr::from_raw::<T>(bindings::uverbs_attr_get_obj(bundle, M::HANDLE).cast()) };
    // INVARIANT: The method was declared with these outputs, and `call` only borrows the value.
    let call = Call {
        bundle,
        outputs: M::OUTPUTS,
        sleepable: Sleepable::claim(),
        _command: PhantomData,
    };
    status(|| M::call(mr, &call))
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_ioctl)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_a_drivers_own_and_distinct() {
        let check = |method, handle, output| check_ids(method, handle, &[Output::of::<u8>(output)]);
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
