// SPDX-License-Identifier: GPL-2.0

//! Net devices, and notifications about them.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

mod watch;

pub use self::watch::any_device;
pub(crate) use self::watch::{
    Notifier,
    Relay, //
};

use crate::bindings;
use kernel::{
    device,
    pci,
    prelude::*,
    types::Opaque, //
};

/// An Ethernet address.
pub type MacAddress = [u8; 6];

/// Names a net device without keeping it. A later one can have the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Id(usize);

impl Id {
    pub(crate) fn of(netdev: *mut bindings::net_device) -> Self {
        Self(netdev.addr())
    }
}

/// A net device, as a notification lends it.
///
/// # Invariants
///
/// The `struct net_device` is valid, and this thread holds the RTNL lock.
#[repr(transparent)]
pub struct Device(Opaque<bindings::net_device>);

impl Device {
    /// # Safety
    ///
    /// `netdev` must be valid for `'a`, and this thread must hold the RTNL lock for that long.
    pub(crate) unsafe fn from_raw<'a>(netdev: *mut bindings::net_device) -> &'a Self {
        // SAFETY: `Self` is a transparent wrapper, and the caller vouches for the invariant.
        unsafe { &*netdev.cast() }
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::net_device {
        self.0.get()
    }

    /// Returns what tells the net device from all others that exist.
    pub fn id(&self) -> Id {
        Id::of(self.as_raw())
    }

    /// Returns the PCI function that provides the net device, if one does so directly.
    pub fn pci_parent(&self) -> Option<&pci::Device> {
        // SAFETY: The net device is valid, by the type invariant.
        let parent = unsafe { bindings::netdev_parent(self.as_raw()) };
        if parent.is_null() {
            return None;
        }
        // SAFETY: A net device holds a reference to its parent until it has left sysfs. It is
        // only notified again once it counts as unregistered, and then the helper gives null.
        super::pci::from_device(unsafe { device::Device::from_raw(parent) })
    }

    fn is_up(&self) -> bool {
        // SAFETY: The net device is valid, by the type invariant.
        unsafe { bindings::netdev_is_up(self.as_raw()) }
    }

    /// Returns the most bytes that a frame can have after its own headers.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The net device is valid, by the type invariant.
        unsafe { bindings::netdev_mtu(self.as_raw()) }
    }

    /// Returns the current address of an Ethernet device.
    pub fn mac_address(&self) -> MacAddress {
        // SAFETY: `dev_addr` points to `MAX_ADDR_LEN` initialised bytes. The RTNL lock, held by the
        // type invariant, keeps them from changing.
        unsafe {
            bindings::netdev_addr(self.as_raw())
                .cast::<MacAddress>()
                .read()
        }
    }
}

/// What happened to a net device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// It appeared, or was there when the watch began.
    Register,
    /// It is going away, or the watch is ending.
    Unregister,
    /// It was brought up, or was up when the watch began.
    Up,
    /// It was brought down.
    Down,
    /// Its carrier came or went.
    Change,
    /// Its MAC address changed.
    ChangeAddress,
    /// Its MTU changed.
    ChangeMtu,
}

impl Event {
    pub(crate) fn from_raw(command: c_ulong) -> Option<Self> {
        match u32::try_from(command).ok()? {
            bindings::NETDEV_REGISTER => Some(Self::Register),
            bindings::NETDEV_UNREGISTER => Some(Self::Unregister),
            bindings::NETDEV_UP => Some(Self::Up),
            bindings::NETDEV_DOWN => Some(Self::Down),
            bindings::NETDEV_CHANGE => Some(Self::Change),
            bindings::NETDEV_CHANGEADDR => Some(Self::ChangeAddress),
            bindings::NETDEV_CHANGEMTU => Some(Self::ChangeMtu),
            _ => None,
        }
    }
}
