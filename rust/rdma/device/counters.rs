// SPDX-License-Identifier: GPL-2.0

//! Counters of a device and its ports, for `rdma statistic` and the `hw_counters` directory.

use super::{
    fixed,
    provider::Provider,
    registration::Unregistered, //
};
use crate::{
    bindings,
    common::allocation::provider,
    support::sync::Sleepable, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

/// A device with counters. Each name must be a file name of its own.
pub trait Operations: Provider {
    /// The names of each port's counters. There must be at least one.
    const NAMES: &'static [&'static CStr];

    /// The names of the counters that belong to no port.
    const DEVICE_NAMES: &'static [&'static CStr] = &[];

    /// Reads the counters of `port` into `values`, in the order of [`Self::NAMES`].
    fn read_counters(&self, sleepable: Sleepable, port: u32, values: &mut [u64]) -> Result;

    /// Reads the device's own counters into `values`, in the order of [`Self::DEVICE_NAMES`].
    fn read_device_counters(&self, _sleepable: Sleepable, _values: &mut [u64]) -> Result {
        Err(EOPNOTSUPP)
    }
}

/// The device's names, and then those of a port.
pub(crate) type Names = [&'static [&'static CStr]; 2];

/// The [`Names`] in the form that the core takes.
pub(crate) struct Descriptions([KVec<bindings::rdma_stat_desc>; 2]);

// SAFETY: The pointers are to static strings, and nothing writes through them.
unsafe impl Send for Descriptions {}

// SAFETY: As for `Send`.
unsafe impl Sync for Descriptions {}

impl Descriptions {
    pub(crate) fn new(names: Names) -> Result<Self> {
        let mut lists = [KVec::new(), KVec::new()];
        for (list, names) in lists.iter_mut().zip(names) {
            for name in names {
                let description = bindings::rdma_stat_desc {
                    name: name.as_char_ptr(),
                    ..Default::default()
                };
                list.push(description, GFP_KERNEL)?;
            }
        }
        Ok(Self(lists))
    }
}

impl<T: Operations> Unregistered<T> {
    /// Publishes the counters of the ports, and of the device.
    pub fn enable_counters(&mut self) {
        const MAX: usize = u16::MAX as usize;
        const { assert!(!T::NAMES.is_empty() && T::NAMES.len() + T::DEVICE_NAMES.len() <= MAX) };
        self.ops.alloc_hw_port_stats = Some(allocate);
        if !T::DEVICE_NAMES.is_empty() {
            self.ops.alloc_hw_device_stats = Some(allocate_for_device);
        }
        self.ops.get_hw_stats = Some(read::<T>);
        self.counters = [T::DEVICE_NAMES, T::NAMES];
    }
}

/// The port number by which the core means the device itself.
const NO_PORT: u32 = 0;

/// # Safety
///
/// Only the core may call this, as `alloc_hw_device_stats` of one of our devices.
unsafe extern "C" fn allocate_for_device(
    device: *mut bindings::ib_device,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The device is being registered.
    unsafe { allocate(device, NO_PORT) }
}

/// # Safety
///
/// `device` must be one of ours, and be in its scope.
pub(crate) unsafe extern "C" fn allocate(
    device: *mut bindings::ib_device,
    port: u32,
) -> *mut bindings::rdma_hw_stats {
    let lifespan = bindings::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: The device is in its scope. The core reads the descriptions only until it is
    // unregistered, and `enable_counters` bounds their number.
    unsafe {
        let names = &fixed(device).counters.0[usize::from(port != NO_PORT)];
        bindings::rdma_alloc_hw_stats_struct(names.as_ptr(), names.len() as c_int, lifespan)
    }
}

/// # Safety
///
/// `stats` must have come from [`allocate`], and be ours for `'a`.
pub(crate) unsafe fn values<'a>(stats: *mut bindings::rdma_hw_stats) -> &'a mut [u64] {
    // SAFETY: `stats` is valid, and ends in that many initialised values.
    unsafe {
        let first = (&raw mut (*stats).value).cast();
        core::slice::from_raw_parts_mut(first, (*stats).num_counters as usize)
    }
}

/// # Safety
///
/// Only the core may call this, as `get_hw_stats` of a device of `T`.
unsafe extern "C" fn read<T: Operations>(
    device: *mut bindings::ib_device,
    stats: *mut bindings::rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    from_result(|| {
        // SAFETY: The device is registered. `stats` came from `allocate`, and the core lets one
        // caller at a time use it.
        let (provider, values) = unsafe { (provider::<T>(device), values(stats)) };
        match port {
            NO_PORT => provider.read_device_counters(Sleepable::claim(), values)?,
            _ => provider.read_counters(Sleepable::claim(), port, values)?,
        }
        Ok(values.len().try_into()?)
    })
}
