// SPDX-License-Identifier: GPL-2.0

//! Completion counters, with which a process counts its completions in place of polling for them.

use super::{
    caller::Caller,
    qp, //
};
use crate::{
    bindings,
    common::{
        access::AccessFlags,
        allocation::provider,
        object::{
            self,
            no_header,
            status, //
        }, //
    },
    device::{
        self,
        Unregistered, //
    },
    support::sync::Sleepable,
    uverbs::{
        ioctl::Method,
        udata::Udata,
        umem::Umem, //
    }, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};

c_flags! {
    /// What is counted of a queue pair.
    pub struct Events;

    /// One kind of completion.
    pub enum Event {
        /// Of a send.
        Send = IB_QP_ATTACH_COMP_CNTR_OP_SEND,
        /// Of a receive.
        Receive = IB_QP_ATTACH_COMP_CNTR_OP_RECV,
        /// Of a read.
        Read = IB_QP_ATTACH_COMP_CNTR_OP_RDMA_READ,
        /// Of a peer's read.
        RemoteRead = IB_QP_ATTACH_COMP_CNTR_OP_REMOTE_RDMA_READ,
        /// Of a write.
        Write = IB_QP_ATTACH_COMP_CNTR_OP_RDMA_WRITE,
        /// Of a peer's write.
        RemoteWrite = IB_QP_ATTACH_COMP_CNTR_OP_REMOTE_RDMA_WRITE,
    }
}

/// One of a counter's two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    /// The requests that succeeded.
    Successes,
    /// Those that failed.
    Failures,
}

impl Tally {
    fn from_raw(raw: bindings::ib_comp_cntr_entry) -> Result<Self> {
        match raw {
            bindings::ib_comp_cntr_entry::IB_COMP_CNTR_ENTRY_COMP => Ok(Self::Successes),
            bindings::ib_comp_cntr_entry::IB_COMP_CNTR_ENTRY_ERR => Ok(Self::Failures),
            _ => Err(EINVAL),
        }
    }
}

/// A request to change a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Replace it.
    Set(u64),
    /// Add to it.
    Add(u64),
}

/// What a device's counters can do. Start from the default.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Limits {
    /// The most counters.
    pub max_counters: u32,
    /// The largest value.
    pub max_value: u64,
    /// What they can count.
    pub events: Events,
}

/// A device that a process can ask about completion counters.
pub trait Provider: device::Provider {
    /// Those counters, or [`Unsupported`](device::Unsupported).
    type CompCounter: Operations<Self>;

    /// Returns what they can do, or [`EOPNOTSUPP`] if this device has none.
    fn comp_counter_limits(&self, sleepable: Sleepable) -> Result<Limits>;
}

/// A completion counter. It outlasts the queue pairs that it counts for.
pub trait Operations<T: device::Provider>: Send + Sync + Sized {
    /// The attributes in which a process describes memory for the values. They have distinct
    /// numbers among the first 31 from [`DRIVER_IDS`](crate::ioctl::DRIVER_IDS).
    const BUFFERS: &'static [u16] = &[];

    /// Creates a counter whose values are zero.
    fn create(
        provider: &T,
        caller: Caller<'_, T>,
        buffers: Buffers<'_>,
    ) -> impl PinInit<Self, Error>;

    /// Starts to count `events` of `qp`, which no other counter does.
    fn attach(&self, sleepable: Sleepable, qp: &T::Qp, events: Events) -> Result;

    /// Applies `change` to one value.
    fn modify(&self, sleepable: Sleepable, tally: Tally, change: Change) -> Result;

    /// Returns one value, for a process that does not have it in its own memory.
    fn read(&self, _sleepable: Sleepable, _tally: Tally) -> Result<u64> {
        Err(EOPNOTSUPP)
    }
}

/// The memory that a process has described in [`Operations::BUFFERS`].
///
/// # Invariants
///
/// `bundle` is that of the command of `udata`, whose method has a buffer in each of `ids`.
pub struct Buffers<'a> {
    udata: Udata<'a>,
    bundle: *mut bindings::uverbs_attr_bundle,
    ids: &'static [u16],
}

impl Buffers<'_> {
    /// Pins the buffer of the attribute `id`, which must have at least `len` bytes.
    ///
    /// `dev` is as for [`Umem::pin`]. A software device gets [`EOPNOTSUPP`].
    pub fn pin<'bound>(
        &self,
        dev: &'bound Device<Bound>,
        id: u16,
        len: u64,
        access: AccessFlags,
    ) -> Result<Umem<'bound>> {
        if !self.ids.contains(&id) {
            return Err(EINVAL);
        }
        // SAFETY: The command has such an attribute, by the type invariant.
        unsafe { Umem::pin_attribute(dev, self.udata, (self.bundle, id), len, access) }
    }
}

type Object<T> = object::Object<bindings::ib_comp_cntr, (), <T as Provider>::CompCounter>;

impl<T: Provider> Unregistered<T> {
    /// Offers completion counters. Numbers in their `BUFFERS` that are out of range are refused.
    pub fn enable_comp_counters(&mut self) -> Result {
        let object = bindings::UVERBS_OBJECT_COMP_CNTR as u16;
        let method = bindings::UVERBS_METHOD_COMP_CNTR_CREATE as u16;
        self.methods.add(Method::with_buffers(
            object,
            method,
            T::CompCounter::BUFFERS,
        )?)?;
        self.ops.size_ib_comp_cntr = Object::<T>::SIZE;
        self.ops.query_comp_cntr_caps = Some(limits::<T>);
        self.ops.create_comp_cntr = Some(create::<T>);
        self.ops.qp_attach_comp_cntr = Some(attach::<T>);
        self.ops.modify_comp_cntr = Some(modify::<T>);
        self.ops.read_comp_cntr = Some(read::<T>);
        self.ops.destroy_comp_cntr = Some(destroy::<T>);
        Ok(())
    }
}

/// # Safety
///
/// Only the core may call this, as `query_comp_cntr_caps` of a device of `T`.
unsafe extern "C" fn limits<T: Provider>(
    device: *mut bindings::ib_device,
    out: *mut bindings::ib_comp_cntr_caps,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    status(|| {
        // SAFETY: The core calls only while the device is registered.
        let limits = unsafe { provider::<T>(device) }.comp_counter_limits(Sleepable::claim())?;
        let raw = bindings::ib_comp_cntr_caps {
            max_value: limits.max_value,
            max_counters: limits.max_counters,
            supported_qp_attach_ops: limits.events.into(),
        };
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(raw) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `create_comp_cntr` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    counter: *mut bindings::ib_comp_cntr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    status(|| {
        // SAFETY: The core has set the device, and passes a process's command.
        let (device, udata) = unsafe { ((*counter).device, bindings::uverbs_driver_udata(bundle)) };
        // SAFETY: The device is registered, and `udata` is the core's.
        let (provider, caller) =
            unsafe { (provider::<T>(device), Caller::from_raw(device, udata)?) };
        let Caller::User(udata, _) = caller else {
            return Err(EINVAL);
        };
        // INVARIANT: `enable_comp_counters` has added these attributes to the method.
        let buffers = Buffers {
            udata,
            bundle,
            ids: T::CompCounter::BUFFERS,
        };
        let data = T::CompCounter::create(provider, caller, buffers);
        // SAFETY: The core allocated `size_ib_comp_cntr` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(counter, data, no_header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `qp_attach_comp_cntr` of a device of `T`.
unsafe extern "C" fn attach<T: Provider>(
    qp: *mut bindings::ib_qp,
    counter: *mut bindings::ib_comp_cntr,
    attr: *mut bindings::ib_qp_attach_comp_cntr_attr,
) -> c_int {
    // SAFETY: Both objects are on the device, and live for the call.
    let (qp, counter) = unsafe {
        (
            qp::Object::<T>::from_raw(qp),
            Object::<T>::from_raw(counter),
        )
    };
    // SAFETY: The attributes live for the call.
    let events = Events::from_raw(unsafe { (*attr).op_mask } as c_int);
    status(|| counter.data.attach(Sleepable::claim(), &qp.data, events))
}

/// # Safety
///
/// Only the core may call this, as `modify_comp_cntr` of a device of `T`.
unsafe extern "C" fn modify<T: Provider>(
    counter: *mut bindings::ib_comp_cntr,
    tally: bindings::ib_comp_cntr_entry,
    operation: bindings::ib_comp_cntr_modify_op,
    value: u64,
) -> c_int {
    let change = match operation {
        bindings::ib_comp_cntr_modify_op::IB_COMP_CNTR_MODIFY_OP_SET => Change::Set(value),
        bindings::ib_comp_cntr_modify_op::IB_COMP_CNTR_MODIFY_OP_INC => Change::Add(value),
        _ => return EINVAL.to_errno(),
    };
    // SAFETY: The counter lives for the call.
    let counter = unsafe { Object::<T>::from_raw(counter) };
    status(|| {
        counter
            .data
            .modify(Sleepable::claim(), Tally::from_raw(tally)?, change)
    })
}

/// # Safety
///
/// Only the core may call this, as `read_comp_cntr` of a device of `T`.
unsafe extern "C" fn read<T: Provider>(
    counter: *mut bindings::ib_comp_cntr,
    tally: bindings::ib_comp_cntr_entry,
    out: *mut u64,
) -> c_int {
    status(|| {
        // SAFETY: The counter lives for the call.
        let counter = unsafe { Object::<T>::from_raw(counter) };
        let value = counter
            .data
            .read(Sleepable::claim(), Tally::from_raw(tally)?)?;
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(value) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_comp_cntr` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(counter: *mut bindings::ib_comp_cntr) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the counter.
    unsafe { Object::<T>::destroy(counter) };
    0
}
