// SPDX-License-Identifier: GPL-2.0

//! RDMA over Converged Ethernet: ports that take their GIDs from a net device.

use crate::{
    bindings,
    device::{
        self,
        Provider, //
    },
    object::status,
    port::{
        self,
        Gid,
        Mtu, //
    },
    support::net,
    Sleepable, //
};
use kernel::prelude::*;

/// How RoCE packets are framed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Directly in Ethernet.
    V1,
    /// In UDP.
    V2,
}

impl Version {
    pub(crate) fn port_capabilities(self) -> u32 {
        match self {
            Self::V1 => bindings::RDMA_CORE_PORT_IBA_ROCE,
            Self::V2 => bindings::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        }
    }
}

/// An entry of a port's GID table.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct GidEntry {
    /// The port.
    pub port: u32,
    /// The place in its table.
    pub index: u16,
    /// The address.
    pub gid: Gid,
    /// The framing that goes with it.
    pub version: Version,
    /// The MAC address of its interface, which is the port's net device or one on top of that.
    pub mac: net::MacAddress,
    /// The VLAN of that interface.
    pub vlan: Option<u16>,
}

/// A device whose ports are RoCE ports.
///
/// Each port is paired with a net device for as long as that exists. The core derives the GID table
/// and the port's events from it. The driver holds no reference to it.
pub trait Operations: Provider {
    /// Returns the port that belongs with `netdev`, if any does.
    fn port_of(&self, netdev: &net::Device) -> Option<u32>;

    /// Reports an event of the net device of `port`, with the RTNL lock held.
    ///
    /// The first events come before the device is registered.
    fn netdev_event(
        &self,
        sleepable: Sleepable,
        port: u32,
        netdev: &net::Device,
        event: net::Event,
    );

    /// Fills an empty entry of the GID table.
    fn add_gid(&self, sleepable: Sleepable, entry: &GidEntry) -> Result;

    /// Empties an entry that [`Self::add_gid`] filled.
    fn remove_gid(&self, sleepable: Sleepable, entry: &GidEntry);
}

pub(crate) fn install<T: Operations>(ops: &mut bindings::ib_device_ops) {
    ops.add_gid = Some(add_gid::<T>);
    ops.del_gid = Some(remove_gid::<T>);
}

/// Calls `inspect` with the net device of `port`, or with null.
///
/// # Safety
///
/// `device` must be valid.
unsafe fn with_netdev<R>(
    device: *mut bindings::ib_device,
    port: u32,
    inspect: impl FnOnce(*mut bindings::net_device) -> R,
) -> R {
    // SAFETY: `device` is valid, and the core checks the port.
    let netdev = unsafe { bindings::ib_device_get_netdev(device, port) };
    let result = inspect(netdev);
    // SAFETY: This drops the reference taken above, and accepts null.
    unsafe { bindings::dev_put(netdev) };
    result
}

/// Limits `attributes` to what the net device of `port` can carry.
///
/// # Safety
///
/// `device` must be valid.
pub(crate) unsafe fn follow_netdev(
    device: *mut bindings::ib_device,
    port: u32,
    attributes: &mut port::Attributes,
) {
    let inspect = |netdev: *mut bindings::net_device| {
        // SAFETY: `with_netdev` holds a reference to a net device that is not null.
        (!netdev.is_null()).then(|| unsafe {
            let mtu = bindings::iboe_get_mtu(bindings::netdev_mtu(netdev) as c_int);
            (bindings::ib_get_curr_port_state(netdev), mtu)
        })
    };
    // SAFETY: `device` is valid.
    let link = unsafe { with_netdev(device, port, inspect) };

    if let Some((_, mtu)) = link {
        attributes.active_mtu = attributes
            .active_mtu
            .min(Mtu::from_raw(mtu).unwrap_or_default());
    }
    if !matches!(link, Some((bindings::IB_PORT_ACTIVE, _))) {
        attributes.state = port::State::Down;
    }
}

/// Pairs or unpairs `netdev` with a port, and passes the events of paired net devices on.
///
/// # Safety
///
/// `device` must be a valid device of `T` that has its provider, and whose port data is allocated.
pub(crate) unsafe fn netdev_event<T: Operations>(
    device: *mut bindings::ib_device,
    netdev: &net::Device,
    event: net::Event,
) {
    // SAFETY: `device` is valid and has its provider.
    let (provider, ports) = unsafe { (device::provider::<T>(device), (*device).phys_port_cnt) };
    // SAFETY: `device` is valid, and the core checks the port and takes its own reference. With the
    // port data allocated, only a bad port can make this fail.
    let pair = |port, netdev| unsafe { bindings::ib_device_set_netdev(device, netdev, port) };

    if event == net::Event::Register {
        if let Some(port) = provider.port_of(netdev) {
            pair(port, netdev.as_raw());
        }
    }
    for port in 1..=ports {
        // SAFETY: `device` is valid.
        if unsafe { with_netdev(device, port, |paired| paired == netdev.as_raw()) } {
            provider.netdev_event(Sleepable::claim(), port, netdev, event);
            if event == net::Event::Unregister {
                pair(port, core::ptr::null_mut());
            }
        }
    }
}

/// # Safety
///
/// `attr` must be an entry of the GID table of a device of `T`, which stays registered for `'a`.
unsafe fn decode<'a, T: Provider>(attr: *const bindings::ib_gid_attr) -> (&'a T, GidEntry) {
    let (mut mac, mut vlan) = ([0u16; 3], u16::MAX);
    // The core adds and removes only entries that have an interface, so this cannot fail.
    // SAFETY: The entry is valid. Both outputs are ours, and `mac` has the six bytes and the
    // alignment that `ether_addr_copy` needs.
    unsafe { bindings::rdma_read_gid_l2_fields(attr, &mut vlan, mac.as_mut_ptr().cast()) };
    let [[a, b], [c, d], [e, f]] = mac.map(u16::to_ne_bytes);

    // SAFETY: The entry is valid, and these fields do not change.
    unsafe {
        let entry = GidEntry {
            port: (*attr).port_num,
            index: (*attr).index,
            gid: Gid::from_raw((*attr).gid),
            version: match (*attr).gid_type {
                bindings::IB_GID_TYPE_ROCE_UDP_ENCAP => Version::V2,
                _ => Version::V1,
            },
            mac: [a, b, c, d, e, f],
            vlan: (vlan != u16::MAX).then_some(vlan),
        };
        (device::provider((*attr).device), entry)
    }
}

/// # Safety
///
/// Only the core may call this, as `add_gid` of a device of `T`.
unsafe extern "C" fn add_gid<T: Operations>(
    attr: *const bindings::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core passes an entry of this device, and unregistration waits for the call.
    let (provider, entry) = unsafe { decode::<T>(attr) };
    status(|| provider.add_gid(Sleepable::claim(), &entry))
}

/// # Safety
///
/// Only the core may call this, as `del_gid` of a device of `T`.
unsafe extern "C" fn remove_gid<T: Operations>(
    attr: *const bindings::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core passes an entry of this device, and unregistration waits for the call.
    let (provider, entry) = unsafe { decode::<T>(attr) };
    provider.remove_gid(Sleepable::claim(), &entry);
    0
}
