// SPDX-License-Identifier: GPL-2.0

//! Addresses, and the handles that datagrams are sent to.

use crate::{
    bindings,
    device::Provider,
    object::{
        self,
        status, //
    },
    pd,
    port::Gid,
    support::net::MacAddress,
    Udata, //
};
use kernel::prelude::*;

/// The fields of a global route header, or of the IP header that stands in for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The destination.
    pub destination: Gid,
    /// The source, as an index into the port's GID table.
    pub source_index: u8,
    /// The flow label, as the caller gave it: it can have more than 20 bits.
    pub flow_label: u32,
    /// The hop limit.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
}

/// The path to a destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// The local port.
    pub port: u32,
    /// The service level.
    pub service_level: u8,
    /// The highest rate, as InfiniBand encodes it. Zero is the port's own.
    pub static_rate: u8,
    /// The global route, if there is one.
    pub route: Option<Route>,
    /// The next hop, if the address is for RoCE. The core resolves it for a process.
    pub mac: Option<MacAddress>,
}

impl Address {
    pub(crate) fn from_raw(raw: &bindings::rdma_ah_attr) -> Self {
        let grh = &raw.grh;
        Self {
            port: raw.port_num,
            service_level: raw.sl,
            static_rate: raw.static_rate,
            route: (u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0).then(|| Route {
                destination: Gid::from_raw(grh.dgid),
                source_index: grh.sgid_index,
                flow_label: grh.flow_label,
                hop_limit: grh.hop_limit,
                traffic_class: grh.traffic_class,
            }),
            mac: match raw.type_ {
                // SAFETY: The type says which member of the union is in use.
                bindings::RDMA_AH_ATTR_TYPE_ROCE => Some(unsafe { raw.__bindgen_anon_1.roce.dmac }),
                _ => None,
            },
        }
    }

    pub(crate) fn to_raw(self) -> bindings::rdma_ah_attr {
        let mut raw = bindings::rdma_ah_attr {
            port_num: self.port,
            sl: self.service_level,
            static_rate: self.static_rate,
            ..Default::default()
        };
        if let Some(route) = self.route {
            raw.ah_flags = bindings::IB_AH_GRH as u8;
            raw.grh.dgid = route.destination.to_raw();
            raw.grh.sgid_index = route.source_index;
            raw.grh.flow_label = route.flow_label;
            raw.grh.hop_limit = route.hop_limit;
            raw.grh.traffic_class = route.traffic_class;
        }
        if let Some(dmac) = self.mac {
            raw.type_ = bindings::RDMA_AH_ATTR_TYPE_ROCE;
            raw.__bindgen_anon_1.roce = bindings::roce_ah_attr { dmac };
        }
        raw
    }
}

/// An address handle of a kernel consumer. Neither its creation nor its destructor may sleep.
pub trait KernelOperations<T: Provider>: Send + Sync + Sized {
    /// Creates a handle. The core has checked the port, and that the source GID exists.
    fn create(provider: &T, pd: &T::Pd, address: &Address) -> impl PinInit<Self, Error>;
}

/// An address handle of a process. Its destructor may sleep.
pub trait UserOperations<T: Provider>: Send + Sync + Sized {
    /// Creates a handle. The core has checked the port, and that the source GID exists.
    fn create(
        provider: &T,
        udata: Udata<'_>,
        pd: &T::Pd,
        address: &Address,
    ) -> impl PinInit<Self, Error>;
}

/// Says which of the driver's two types follows the header.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Kernel,
    User,
}

type Object<D> = object::Object<bindings::ib_ah, Owner, D>;

/// Returns the driver's part of the handle in a work request.
///
/// # Safety
///
/// `ah` must be null, or a handle on a device of `T` that lives for `'a`.
#[inline]
pub(crate) unsafe fn from_raw<'a, T: Provider>(
    ah: *mut bindings::ib_ah,
) -> Result<&'a T::KernelAh> {
    // SAFETY: One of the create callbacks succeeded for `ah`, and the owner says which.
    unsafe {
        if ah.is_null() || Object::<()>::from_raw(ah).header != Owner::Kernel {
            return Err(EINVAL);
        }
        Ok(&Object::<T::KernelAh>::from_raw(ah).data)
    }
}

fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    let size = Object::<T::KernelAh>::SIZE.max(Object::<T::UserAh>::SIZE);
    let align = align_of::<Object<T::KernelAh>>().max(align_of::<Object<T::UserAh>>());
    ops.size_ib_ah = size.next_multiple_of(align);
    ops.destroy_ah = Some(destroy::<T>);
}

pub(crate) fn install_kernel<T: Provider<KernelAh: KernelOperations<T>>>(
    ops: &mut bindings::ib_device_ops,
) {
    install::<T>(ops);
    ops.create_ah = Some(create_for_kernel::<T>);
}

pub(crate) fn install_user<T: Provider<UserAh: UserOperations<T>>>(
    ops: &mut bindings::ib_device_ops,
) {
    install::<T>(ops);
    ops.create_user_ah = Some(create_for_user::<T>);
}

/// # Safety
///
/// Only the core may call this, as `create_ah` of a device of `T`.
unsafe extern "C" fn create_for_kernel<T: Provider<KernelAh: KernelOperations<T>>>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core has set the domain, and keeps it and the attributes for the call.
    let ((provider, pd), address) = unsafe {
        (
            pd::parents::<T>((*ah).pd),
            Address::from_raw(&*(*init).ah_attr),
        )
    };
    let data = T::KernelAh::create(provider, pd, &address);
    // SAFETY: The core allocated `size_ib_ah` bytes, and keeps them until `destroy`.
    status(|| unsafe { Object::init(ah, data, |_| Ok(Ok(Owner::Kernel))) })
}

/// # Safety
///
/// Only the core may call this, as `create_user_ah` of a device of `T`.
unsafe extern "C" fn create_for_user<T: Provider<UserAh: UserOperations<T>>>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device and the domain, keeps them and the attributes for the
        // call, and passes its own `udata`.
        let ((provider, pd), address, udata) = unsafe {
            (
                pd::parents::<T>((*ah).pd),
                Address::from_raw(&*(*init).ah_attr),
                Udata::from_raw((*ah).device, udata),
            )
        };
        let data = T::UserAh::create(provider, udata.ok_or(EINVAL)?, pd, &address);
        // SAFETY: The core allocated `size_ib_ah` bytes, and keeps them until `destroy`.
        unsafe { Object::init(ah, data, |_| Ok(Ok(Owner::User))) }
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_ah` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(ah: *mut bindings::ib_ah, _flags: u32) -> c_int {
    // SAFETY: The owner says which create callback succeeded, and this is the core's last call on
    // the handle.
    unsafe {
        match Object::<()>::from_raw(ah).header {
            Owner::Kernel => Object::<T::KernelAh>::destroy(ah),
            Owner::User => Object::<T::UserAh>::destroy(ah),
        }
    }
    0
}
