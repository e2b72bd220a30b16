// SPDX-License-Identifier: GPL-2.0

//! Watching the net devices of all namespaces.
//!
//! A notifier on the kernel's own chain cannot serve. Registering one waits for any namespace that
//! is ending, which waits for references to its net devices, and `rdma link add` holds one. So this
//! module registers once, and relays to a chain that needs only the RTNL lock.

use super::{
    Device,
    Event, //
};
use crate::{
    bindings,
    support::sync::Sleepable, //
};
use kernel::{
    error::to_result,
    prelude::*,
    types::{
        NotThreadSafe,
        Opaque, //
    }, //
};

/// Holds the RTNL lock.
struct Rtnl(NotThreadSafe);

impl Rtnl {
    fn lock(_: Sleepable) -> Self {
        // SAFETY: The caller can sleep, and the destructor unlocks.
        unsafe { bindings::rtnl_lock() };
        Self(NotThreadSafe)
    }

    fn for_each_device<F: FnMut(&Device)>(&self, mut visit: F) {
        /// # Safety
        ///
        /// `visit` must be a lent `F`, and `netdev` be valid under the RTNL lock.
        unsafe extern "C" fn call<F: FnMut(&Device)>(
            netdev: *mut bindings::net_device,
            visit: *mut c_void,
        ) {
            // SAFETY: The caller vouches for both.
            unsafe { (*visit.cast::<F>())(Device::from_raw(netdev)) }
        }

        // SAFETY: We hold the lock, and `visit` outlives the calls.
        unsafe { bindings::visit_netdevs_everywhere(Some(call::<F>), (&raw mut visit).cast()) };
    }
}

impl Drop for Rtnl {
    fn drop(&mut self) {
        // SAFETY: This thread took the lock.
        unsafe { bindings::rtnl_unlock() };
    }
}

/// Returns whether any net device, in any namespace, satisfies `matches`.
pub fn any_device(sleepable: Sleepable, matches: impl Fn(&Device) -> bool + Sync) -> Result<bool> {
    let mut found = false;
    Rtnl::lock(sleepable).for_each_device(|netdev| found |= matches(netdev));
    Ok(found)
}

struct Chain(Opaque<bindings::raw_notifier_head>);

// SAFETY: It is only used under the RTNL lock.
unsafe impl Sync for Chain {}

static CHAIN: Chain = Chain(Opaque::zeroed());

/// Passes the kernel's events on to every [`Notifier`].
///
/// # Invariants
///
/// The block is registered.
pub(crate) struct Relay(KBox<Opaque<bindings::notifier_block>>);

// SAFETY: Any thread can unregister the block.
unsafe impl Send for Relay {}

// SAFETY: A shared reference gives access to nothing.
unsafe impl Sync for Relay {}

impl Relay {
    /// # Safety
    ///
    /// The result must be dropped before this module is unloaded.
    pub(crate) unsafe fn new() -> Result<Self> {
        let block = bindings::notifier_block {
            notifier_call: Some(Self::call),
            // Before the RDMA core, which gives a port its default GID only if that is already
            // paired with the new net device.
            priority: 1,
            ..Default::default()
        };
        let block = KBox::new(Opaque::new(block), GFP_KERNEL)?;
        // SAFETY: The block stays in place until it is unregistered.
        to_result(unsafe { bindings::register_netdevice_notifier(block.get()) })?;
        // INVARIANT: It was just registered.
        Ok(Self(block))
    }

    /// # Safety
    ///
    /// Only the net device notifier chain may call this.
    unsafe extern "C" fn call(
        _: *mut bindings::notifier_block,
        command: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        if Event::from_raw(command).is_some() {
            // SAFETY: The kernel holds the RTNL lock for these events.
            unsafe { bindings::raw_notifier_call_chain(CHAIN.0.get(), command, info) };
        }
        bindings::NOTIFY_DONE as c_int
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // SAFETY: The block is registered, by the type invariant.
        unsafe { bindings::unregister_netdevice_notifier(self.0.get()) };
    }
}

/// Calls a function for the events of all net devices. Dropping it may sleep.
///
/// # Invariants
///
/// `block` is on [`CHAIN`].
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
        let block = bindings::notifier_block {
            notifier_call: Some(Self::call),
            ..Default::default()
        };
        try_pin_init!(Self {
            block: Opaque::new(block),
            handler,
            _: {
                let rtnl = Rtnl::lock(Sleepable::claim());
                // INVARIANT: Only a block that is already on the chain is refused.
                // SAFETY: We hold the lock. The block is pinned, and the handler is in place.
                unsafe { bindings::raw_notifier_chain_register(CHAIN.0.get(), block.get()) };
                rtnl.for_each_device(|netdev| {
                    handler(netdev, Event::Register);
                    if netdev.is_up() {
                        handler(netdev, Event::Up);
                    }
                });
            },
        })
    }

    /// # Safety
    ///
    /// Only [`CHAIN`] may call this, with the block of a `Self`.
    unsafe extern "C" fn call(
        block: *mut bindings::notifier_block,
        command: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        // SAFETY: `block` is the first field of a `Self` whose handler is initialised.
        let handler = unsafe { &(*block.cast::<Self>()).handler };
        // SAFETY: The relay passes a valid net device, under the RTNL lock.
        let netdev = unsafe { Device::from_raw(bindings::netdev_notifier_info_to_dev(info)) };
        if let Some(event) = Event::from_raw(command) {
            handler(netdev, event);
        }
        bindings::NOTIFY_DONE as c_int
    }
}

#[pinned_drop]
impl<F: Fn(&Device, Event) + Sync> PinnedDrop for Notifier<F> {
    fn drop(self: Pin<&mut Self>) {
        let rtnl = Rtnl::lock(Sleepable::claim());
        // SAFETY: We hold the lock, and `block` is on the chain by the type invariant.
        unsafe { bindings::raw_notifier_chain_unregister(CHAIN.0.get(), self.block.get()) };
        rtnl.for_each_device(|netdev| (self.handler)(netdev, Event::Unregister));
    }
}
