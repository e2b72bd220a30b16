// SPDX-License-Identifier: GPL-2.0

//! Sets of counters for chosen queue pairs, for `rdma statistic qp`.
//!
//! C header: [`include/rdma/rdma_counter.h`](srctree/include/rdma/rdma_counter.h)

use super::qp;
use crate::{
    bindings,
    common::{
        allocation::provider,
        object::status, //
    },
    device::{
        self,
        counters,
        Unregistered, //
    },
    support::sync::Sleepable, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    types::Opaque, //
};

/// A device that can count for some queue pairs what it counts for a port.
pub trait Provider: counters::Operations {
    /// A set of such counters.
    type QpCounter: Operations<Self>;
}

/// A set of counters, which lasts while it has a queue pair. Calls on it do not overlap.
pub trait Operations<T: device::Provider>: Send + Sync + Sized {
    /// Creates a set for queue pairs on `port`, which exists.
    fn create(provider: &T, sleepable: Sleepable, port: u32) -> impl PinInit<Self, Error>;

    /// Starts to count for `qp`, which has no other set.
    fn bind(&self, sleepable: Sleepable, qp: &T::Qp) -> Result;

    /// Stops counting for `qp`.
    fn unbind(&self, sleepable: Sleepable, qp: &T::Qp);

    /// Reads the counters into `values`, in the order of [`counters::Operations::NAMES`].
    fn read(&self, sleepable: Sleepable, values: &mut [u64]) -> Result;
}

/// The core frees a set without a callback unless a queue pair was bound to it, so the driver's
/// part comes with the first of those.
type Slot<T> = Option<Pin<KBox<<T as Provider>::QpCounter>>>;

#[repr(C)]
struct Object<T: Provider> {
    raw: Opaque<bindings::rdma_counter>,
    slot: Slot<T>,
}

/// # Safety
///
/// `counter` must be on a device of `T`, and be locked or otherwise ours for `'a`.
unsafe fn slot<'a, T: Provider>(counter: *mut bindings::rdma_counter) -> &'a mut Slot<T> {
    // SAFETY: `counter` starts an `Object`, which `initialise` has seen.
    unsafe { &mut (*counter.cast::<Object<T>>()).slot }
}

impl<T: Provider> Unregistered<T> {
    /// Publishes the device's counters, and lets users have them counted for chosen queue pairs.
    pub fn enable_qp_counters(&mut self) {
        self.enable_counters();
        self.ops.size_rdma_counter = size_of::<Object<T>>();
        self.ops.counter_init = Some(initialise::<T>);
        self.ops.counter_alloc_stats = Some(allocate);
        self.ops.counter_bind_qp = Some(bind::<T>);
        self.ops.counter_unbind_qp = Some(unbind::<T>);
        self.ops.counter_update_stats = Some(read::<T>);
        self.ops.counter_dealloc = Some(destroy::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `counter_init` of a device of `T`.
unsafe extern "C" fn initialise<T: Provider>(counter: *mut bindings::rdma_counter) {
    static NEXT_ID: Atomic<u32> = Atomic::new(1);

    // SAFETY: The core has allocated `size_rdma_counter` bytes, and nobody else has them yet.
    unsafe { (&raw mut (*counter.cast::<Object<T>>()).slot).write(None) };
    // The core tracks a set by this number, and hides one whose number is in use.
    // SAFETY: As above, and this field is the driver's to set.
    unsafe { (*counter).id = NEXT_ID.fetch_add(1, Relaxed) };
}

/// # Safety
///
/// Only the core may call this, as `counter_alloc_stats` of one of our devices.
unsafe extern "C" fn allocate(
    counter: *mut bindings::rdma_counter,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The core has set the device, which is registered, and the port.
    unsafe { counters::allocate((*counter).device, (*counter).port) }
}

/// # Safety
///
/// Only the core may call this, as `counter_bind_qp` of a device of `T`.
unsafe extern "C" fn bind<T: Provider>(
    counter: *mut bindings::rdma_counter,
    qp: *mut bindings::ib_qp,
    port: u32,
) -> c_int {
    status(|| {
        // SAFETY: The core has locked the set, and holds the queue pair, which is on its device.
        let (slot, data) = unsafe { (slot::<T>(counter), &qp::Object::<T>::from_raw(qp).data) };
        // SAFETY: This field is the driver's to set, and lives for the call.
        let link = unsafe { Atomic::from_ptr(&raw mut (*qp).counter) };
        let sleepable = Sleepable::claim();
        let bind = |set: &T::QpCounter| {
            set.bind(sleepable, data)?;
            // The core lets two automatic binds of one queue pair race.
            let claim = link.cmpxchg(ptr::null_mut(), counter, Relaxed);
            claim.map(drop).map_err(|_| {
                set.unbind(sleepable, data);
                EBUSY
            })
        };
        if let Some(set) = slot {
            return bind(set);
        }
        // SAFETY: A device is registered while it has a queue pair.
        let provider = unsafe { provider::<T>((*qp).device) };
        let set = KBox::pin_init(T::QpCounter::create(provider, sleepable, port), GFP_KERNEL)?;
        bind(&set)?;
        *slot = Some(set);
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `counter_unbind_qp` of a device of `T`.
unsafe extern "C" fn unbind<T: Provider>(qp: *mut bindings::ib_qp, _port: u32) -> c_int {
    // SAFETY: The queue pair lives for the call, and this field is the driver's to clear.
    let link = unsafe { Atomic::from_ptr(&raw mut (*qp).counter) };
    let counter = link.xchg(ptr::null_mut(), Relaxed);
    if counter.is_null() {
        return EINVAL.to_errno();
    }
    // SAFETY: The core has locked the queue pair's set, and holds both.
    let (slot, data) = unsafe { (slot::<T>(counter), &qp::Object::<T>::from_raw(qp).data) };
    slot.iter()
        .for_each(|set| set.unbind(Sleepable::claim(), data));
    0
}

/// # Safety
///
/// Only the core may call this, as `counter_update_stats` of a device of `T`.
unsafe extern "C" fn read<T: Provider>(counter: *mut bindings::rdma_counter) -> c_int {
    // SAFETY: The core has locked the set, whose values came from `allocate`.
    let (slot, values) = unsafe { (slot::<T>(counter), counters::values((*counter).stats)) };
    status(|| {
        slot.as_ref()
            .ok_or(EINVAL)?
            .read(Sleepable::claim(), values)
    })
}

/// # Safety
///
/// Only the core may call this, as `counter_dealloc` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(counter: *mut bindings::rdma_counter) -> c_int {
    // SAFETY: This is the core's last call on the set.
    *unsafe { slot::<T>(counter) } = None;
    0
}
