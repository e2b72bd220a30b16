// SPDX-License-Identifier: GPL-2.0

//! Resources that last for as long as a driver is bound.

use super::sync::Sleepable;
use crate::bindings;
use core::marker::PhantomData;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};

/// Owns the registrations that a driver makes in its probe.
///
/// A registration lets C code call into the driver, so it must end before the device is unbound. A
/// driver that held it could leak it; therefore the bus holds this scope, and lends it to the
/// probe. When the probe fails or the device is unbound, the scope ends its registrations, the
/// latest first.
///
/// That is why a driver implements [`pci::Driver`](super::pci::Driver) and not the `kernel` crate's
/// trait, which this crate implements for it. There the probe returns what it owns, and so can leak
/// it. Devres could own the scope, but may release the MSI state that the scope still uses.
///
/// # Invariants
///
/// The scope is dropped before `'bound` ends and before `dev` is unbound. `dma` is `dev`, or is
/// bound whenever that is.
pub struct Scope<'bound> {
    dev: &'bound Device<Bound>,
    dma: &'bound Device<Bound>,
    resources: KVec<KBox<dyn Send + 'bound>>,
    shutdown: Option<KBox<dyn Fn(Sleepable) + Send + 'bound>>,
    // With a shorter lifetime, a resource could borrow from the probe's stack.
    _invariant: PhantomData<fn(&'bound ()) -> &'bound ()>,
}

impl<'bound> Scope<'bound> {
    /// Creates an empty scope, for a device whose DMA is that of `dma`.
    ///
    /// # Safety
    ///
    /// The caller must drop it before `'bound` ends and before `dev` is unbound, and must give safe
    /// code no more than a reference to it. `dma` must be bound whenever `dev` is.
    pub(crate) unsafe fn new(dev: &'bound Device<Bound>, dma: &'bound Device<Bound>) -> Self {
        // INVARIANT: The caller drops the scope in time.
        Self {
            dev,
            dma,
            resources: KVec::new(),
            shutdown: None,
            _invariant: PhantomData,
        }
    }

    /// Returns the device that is being bound.
    pub fn device(&self) -> &'bound Device<Bound> {
        self.dev
    }

    /// Returns the device to allocate and map DMA memory for: the parent of an auxiliary device,
    /// and otherwise the device itself.
    pub fn dma_device(&self) -> &'bound Device<Bound> {
        self.dma
    }

    /// Has `stop` run if the system shuts down with a PCI device bound.
    ///
    /// It replaces any earlier one. The scope does not end then.
    /// This is for a device that would go on with DMA unasked.
    pub fn on_shutdown(&mut self, stop: impl Fn(Sleepable) + Send + 'bound) -> Result {
        self.shutdown = Some(KBox::new(stop, GFP_KERNEL)?);
        Ok(())
    }

    pub(super) fn shut_down(&self, sleepable: Sleepable) {
        self.shutdown.iter().for_each(|stop| stop(sleepable));
    }

    /// Keeps `resource` until the scope ends. On failure it is dropped at once.
    pub(crate) fn keep<T: Send + 'bound>(&mut self, resource: impl PinInit<T, Error>) -> Result {
        let resource = KBox::pin_init(resource, GFP_KERNEL)?;
        // SAFETY: The box is only ever dropped, so its content does not move.
        let resource: KBox<T> = unsafe { Pin::into_inner_unchecked(resource) };
        Ok(self.resources.push(resource, GFP_KERNEL)?)
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        // It may share what the registrations own, and must not be the last to let go of that.
        self.shutdown = None;
        while self.resources.pop().is_some() {}
    }
}

/// Returns the `struct device` of `dev`, for which the `kernel` crate has no public method.
pub(crate) fn raw_device(dev: &Device) -> *mut bindings::device {
    // CAST: `Device` is a transparent wrapper of an `Opaque<struct device>`.
    core::ptr::from_ref(dev).cast_mut().cast()
}
