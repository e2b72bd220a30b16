// SPDX-License-Identifier: GPL-2.0

//! Net devices, and notifications about them.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use super::sync::Sleepable;
use crate::bindings;
use kernel::{
    device,
    error::to_result,
    pci,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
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
        // SAFETY: A net device holds a reference to its parent until it has left sysfs, which is
        // after its last notification.
        super::pci::from_device(unsafe { device::Device::from_raw(parent) })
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

/// Calls a function for the events of all net devices, in all namespaces.
///
/// # Invariants
///
/// `block` is registered.
#[pin_data(PinnedDrop)]
#[repr(C)]
pub(crate) struct Notifier<F: Fn(&Device, Event) + Sync> {
    #[pin]
    block: Opaque<bindings::notifier_block>,
    handler: F,
}

// SAFETY: Any thread can unregister the block, and `F` can be dropped there.
unsafe impl<F: Fn(&Device, Event) + Send + Sync> Send for Notifier<F> {}

impl<F: Fn(&Device, Event) + Sync> Notifier<F> {
    /// Starts watching, with events for the net devices that already exist.
    ///
    /// # Safety
    ///
    /// The notifier must be dropped before any borrow in `F` ends.
    pub(crate) unsafe fn new(handler: F) -> impl PinInit<Self, Error> {
        // INVARIANT: Initialisation succeeds only if registration does.
        try_pin_init!(Self {
            handler,
            block <- Opaque::try_ffi_init(|block: *mut bindings::notifier_block| {
                // SAFETY: `block` is valid for writes and pinned, and is unregistered on drop.
                // `handler`, which `call` uses, is already in place.
                to_result(unsafe {
                    block.write(bindings::notifier_block {
                        notifier_call: Some(Self::call),
                        ..Default::default()
                    });
                    bindings::register_netdevice_notifier(block)
                })
            }),
        })
    }

    /// # Safety
    ///
    /// Only the net device notifier chain may call this, with the block of a `Self`.
    unsafe extern "C" fn call(
        block: *mut bindings::notifier_block,
        command: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        if let Some(event) = Event::from_raw(command) {
            // SAFETY: `block` is the first field of a `Self` whose handler is initialised.
            let handler = unsafe { &(*block.cast::<Self>()).handler };
            // SAFETY: The chain passes a valid net device, and holds the RTNL lock for these
            // events.
            let netdev = unsafe { Device::from_raw(bindings::netdev_notifier_info_to_dev(info)) };
            handler(netdev, event);
        }
        bindings::NOTIFY_DONE as c_int
    }
}

#[pinned_drop]
impl<F: Fn(&Device, Event) + Sync> PinnedDrop for Notifier<F> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `block` is registered, by the type invariant.
        unsafe { bindings::unregister_netdevice_notifier(self.block.get()) };
    }
}

/// Returns whether any net device, in any namespace, satisfies `matches`.
pub fn any_device(_: Sleepable, matches: impl Fn(&Device) -> bool + Sync) -> Result<bool> {
    let found = Atomic::new(false);
    let handler = |netdev: &Device, event| {
        if event == Event::Register && matches(netdev) {
            found.store(true, Relaxed);
        }
    };
    // SAFETY: The notifier is dropped at once.
    let notifier = unsafe { Notifier::new(handler) };
    drop(KBox::pin_init(notifier, GFP_KERNEL)?);
    Ok(found.load(Relaxed))
}
