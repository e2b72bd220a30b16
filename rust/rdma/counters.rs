// SPDX-License-Identifier: GPL-2.0

//! Counters of a port, for `rdma statistic` and the `hw_counters` directory.

use crate::{
    bindings,
    device::{
        self,
        Provider, //
    },
    Sleepable, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

/// A device whose ports have counters.
pub trait Operations: Provider {
    /// The counters' names. There must be at least one, and each must be a file name of its own.
    const NAMES: &'static [&'static CStr];

    /// Reads the counters of `port` into `values`, in the order of [`Self::NAMES`].
    fn read_counters(&self, sleepable: Sleepable, port: u32, values: &mut [u64]) -> Result;
}

/// The names in the form that the core takes.
#[derive(Default)]
pub(crate) struct Descriptions(KVec<bindings::rdma_stat_desc>);

// SAFETY: The pointers are to static strings, and nothing writes through them.
unsafe impl Send for Descriptions {}

// SAFETY: As for `Send`.
unsafe impl Sync for Descriptions {}

impl Descriptions {
    pub(crate) fn new(names: &[&'static CStr]) -> Result<Self> {
        let mut descriptions = KVec::with_capacity(names.len(), GFP_KERNEL)?;
        for name in names {
            let description = bindings::rdma_stat_desc {
                name: name.as_char_ptr(),
                ..Default::default()
            };
            descriptions.push(description, GFP_KERNEL)?;
        }
        Ok(Self(descriptions))
    }
}

pub(crate) fn install<T: Operations>(ops: &mut bindings::ib_device_ops) {
    const { assert!(!T::NAMES.is_empty() && T::NAMES.len() <= u16::MAX as usize) };
    ops.alloc_hw_port_stats = Some(allocate);
    ops.get_hw_stats = Some(read::<T>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_hw_port_stats` of one of our devices.
unsafe extern "C" fn allocate(
    device: *mut bindings::ib_device,
    _port: u32,
) -> *mut bindings::rdma_hw_stats {
    let lifespan = bindings::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: The device is being registered. The core reads the descriptions only until it is
    // unregistered, and `install` bounds their number.
    unsafe {
        let Descriptions(names) = &device::fixed(device).counters;
        bindings::rdma_alloc_hw_stats_struct(names.as_ptr(), names.len() as c_int, lifespan)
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
        // SAFETY: The device is registered. `stats` came from `allocate`, with that many zeroed
        // values, and the core lets one caller at a time use them.
        let (provider, count, values) = unsafe {
            let count = (*stats).num_counters;
            let first = (&raw mut (*stats).value).cast::<u64>();
            let values = core::slice::from_raw_parts_mut(first, count as usize);
            (device::provider::<T>(device), count, values)
        };
        provider.read_counters(Sleepable::claim(), port, values)?;
        Ok(count)
    })
}
