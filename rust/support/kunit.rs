// SPDX-License-Identifier: GPL-2.0

//! What unit tests need: a device, and patience.

use super::scope::Scope;
use crate::bindings;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    error::to_result,
    faux,
    io::poll::read_poll_timeout,
    prelude::*,
    str::CString,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::Delta, //
};

/// Runs `test` as the probe of a device that can do DMA, and then unbinds the device.
pub fn with_device(test: impl for<'bound> FnOnce(&mut Scope<'bound>) -> Result) -> Result {
    // A failed assertion leaves its device behind, which must not fail the tests after it.
    static DEVICES: Atomic<u32> = Atomic::new(0);
    let name = CString::try_from_fmt(fmt!("rust-rdma-kunit{}", DEVICES.fetch_add(1, Relaxed)))?;
    let faux = faux::Registration::new(&name, None)?;
    let faux: &faux::Device<Bound> = faux.as_ref();
    let dev: &Device<Bound> = faux.as_ref();
    let raw = super::scope::raw_device(dev);

    // SAFETY: All zeroes are valid DMA parameters.
    let mut parameters: bindings::device_dma_parameters = unsafe { core::mem::zeroed() };
    // SAFETY: The device is valid, and nobody else has it yet. `parameters` outlives its use, which
    // ends below.
    let result = to_result(unsafe {
        (*raw).dma_parms = &raw mut parameters;
        bindings::dma_coerce_mask_and_coherent(raw, u64::MAX)
    })
    // SAFETY: The scope is a temporary, so it is dropped before `faux`.
    .and_then(|()| test(&mut unsafe { Scope::new(dev, dev) }));

    // SAFETY: The device is valid, and whatever borrowed it in `test` is gone.
    unsafe { (*raw).dma_parms = core::ptr::null_mut() };
    result
}

/// Waits until `condition` holds. The limit on that only keeps a failure from hanging.
pub fn await_that(mut condition: impl FnMut() -> bool) -> Result {
    let (pause, limit) = (Delta::from_millis(1), Delta::from_secs(20));
    read_poll_timeout(|| Ok(condition()), |&holds| holds, pause, limit).map(drop)
}
