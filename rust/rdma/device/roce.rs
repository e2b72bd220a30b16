// SPDX-License-Identifier: GPL-2.0

//! RDMA over Converged Ethernet: ports that take their GIDs from a net device.

use super::{
    port::{
        self,
        Mtu, //
    },
    provider::Provider,
    registration::Unregistered, //
};
use crate::{
    bindings,
    common::{
        address::Gid,
        allocation::provider,
        object::status, //
    },
    support::{
        net,
        sync::Sleepable, //
    }, //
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
    pub(super) fn port_capabilities(self) -> u32 {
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
        _sleepable: Sleepable,
        _port: u32,
        _netdev: &net::Device,
        _event: net::Event,
    ) {
    }

    /// Fills an empty entry of the GID table.
    fn add_gid(&self, _sleepable: Sleepable, _entry: &GidEntry) -> Result {
        Ok(())
    }

    /// Empties an entry that [`Self::add_gid`] filled.
    fn remove_gid(&self, _sleepable: Sleepable, _entry: &GidEntry) {}
}

/// A RoCE device that knows better than its net devices when its ports come and go.
pub trait PortEvents: Operations {
    /// Decides what [`net::Event::Up`], `Down` or `Change` means for `port`, in the core's place.
    ///
    /// Report that with [`DeviceEvents::port`](crate::event::DeviceEvents::port). The RTNL lock is
    /// held.
    fn report_port_event(
        &self,
        sleepable: Sleepable,
        port: u32,
        netdev: &net::Device,
        event: net::Event,
    );
}

impl<T: Operations> Unregistered<T> {
    /// Makes the ports RoCE ports. Otherwise the device has no transport that the core knows.
    ///
    /// The core manages the connections of such a port through a [`Gsi`](crate::qp::Type::Gsi)
    /// queue pair. So registration fails, and says why, without kernel verbs and their address
    /// handles, or if the driver refuses that queue pair.
    pub fn enable_roce(&mut self, version: Version) {
        self.ops.add_gid = Some(add_gid::<T>);
        self.ops.del_gid = Some(remove_gid::<T>);
        self.roce = Some((version, netdev_event::<T>));
    }

    /// Has the driver report when a port comes and goes, where the core would follow the net
    /// device.
    pub fn enable_port_events(&mut self)
    where
        T: PortEvents,
    {
        self.ops.report_port_event = Some(report_port_event::<T>);
    }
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
pub(super) unsafe fn follow_netdev(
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
unsafe fn netdev_event<T: Operations>(
    device: *mut bindings::ib_device,
    netdev: &net::Device,
    event: net::Event,
) {
    // SAFETY: `device` is valid and has its provider.
    let (provider, ports) = unsafe { (provider::<T>(device), (*device).phys_port_cnt) };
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
    let (device, port, index) = unsafe { ((*attr).device, (*attr).port_num, (*attr).index) };
    // SAFETY: As above.
    let (gid, gid_type) = unsafe { ((*attr).gid, (*attr).gid_type) };
    let entry = GidEntry {
        port,
        index,
        gid: Gid::from_raw(gid),
        version: match gid_type {
            bindings::IB_GID_TYPE_ROCE_UDP_ENCAP => Version::V2,
            _ => Version::V1,
        },
        mac: [a, b, c, d, e, f],
        vlan: (vlan != u16::MAX).then_some(vlan),
    };
    // SAFETY: The device is one of `T`, and stays in its scope.
    (unsafe { provider(device) }, entry)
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

/// # Safety
///
/// Only the core may call this, as `report_port_event` of a device of `T`.
unsafe extern "C" fn report_port_event<T: PortEvents>(
    device: *mut bindings::ib_device,
    netdev: *mut bindings::net_device,
    event: c_ulong,
) {
    let mut port = 0;
    // SAFETY: The core holds both devices for the call, and `port` is ours.
    let is_paired = unsafe { bindings::ib_query_netdev_port(device, netdev, &mut port) } == 0;
    if let (true, Some(event)) = (is_paired, net::Event::from_raw(event)) {
        // SAFETY: The device is registered. The core calls from the net device's notification,
        // which has the RTNL lock.
        let (provider, netdev) = unsafe { (provider::<T>(device), net::Device::from_raw(netdev)) };
        provider.report_port_event(Sleepable::claim(), port, netdev, event);
    }
}
