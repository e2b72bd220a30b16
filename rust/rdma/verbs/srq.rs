// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    bindings,
    device::Provider,
    event::{
        Gate,
        SrqEvents, //
    },
    ledger::{
        Pool,
        SharedPool, //
    },
    object::{
        self,
        status, //
    },
    pd,
    restrack::{
        self,
        Details, //
    },
    wr::{
        self,
        ReceiveQueue, //
    },
    Caller,
    Sleepable, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The size of a shared receive queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// The most outstanding requests.
    pub max_wr: u32,
    /// The longest scatter list.
    pub max_sge: u32,
}

/// What a new shared receive queue must be like.
#[non_exhaustive]
pub struct Request<'a, T: Provider> {
    /// Its protection domain.
    pub pd: &'a T::Pd,
    /// Its least size.
    pub capacity: Capacity,
    /// Its first [limit](Operations::set_limit).
    pub limit: u32,
    /// Reports its events.
    pub events: SrqEvents,
}

/// A shared receive queue. It cannot be resized.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a queue.
    fn create(
        provider: &T,
        caller: Caller<'_, T>,
        request: Request<'_, T>,
    ) -> impl PinInit<Self, Error>;

    /// Returns the queue's size, which must be at least what was asked for.
    fn capacity(&self) -> Capacity;

    /// Asks for one event when fewer than `limit` requests are left. Zero asks for none.
    fn set_limit(&self, sleepable: Sleepable, limit: u32) -> Result;

    /// Returns the limit, which is zero again after its event.
    fn limit(&self, sleepable: Sleepable) -> Result<u32>;

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
    }
}

pub(crate) struct Header {
    gate: Arc<Gate<bindings::ib_srq>>,
    granted: Capacity,
    /// Only a kernel consumer's queue has one.
    pub(crate) pool: Option<SharedPool>,
}

impl wr::Receiving for Header {
    #[inline(always)]
    fn max_sge(&self) -> u32 {
        self.granted.max_sge
    }
}

pub(crate) type Object<T> = object::Object<bindings::ib_srq, Header, <T as Provider>::Srq>;

restrack::described!(ib_srq, Srq: Operations<T>);

pub(crate) fn install<T: Provider<Srq: Operations<T> + ReceiveQueue>>(
    ops: &mut bindings::ib_device_ops,
) {
    ops.size_ib_srq = Object::<T>::SIZE;
    ops.create_srq = Some(create::<T>);
    ops.modify_srq = Some(modify::<T>);
    ops.query_srq = Some(query::<T>);
    ops.post_srq_recv = Some(post::<T>);
    ops.fill_res_srq_entry = Some(restrack::fill::<_, T>);
    ops.destroy_srq = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `create_srq` of a device of `T`.
unsafe extern "C" fn create<T: Provider<Srq: Operations<T>>>(
    srq: *mut bindings::ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The attributes are ours for the call.
        let (kind, attr) = unsafe { ((*init).srq_type, &mut (*init).attr) };
        if kind != bindings::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The core has set the device and the domain, and passes its own `udata`.
        let ((provider, pd), caller) = unsafe {
            (
                pd::parents::<T>((*srq).pd),
                Caller::from_raw((*srq).device, udata)?,
            )
        };

        let gate = Gate::new()?;
        let request = Request {
            pd,
            capacity: Capacity {
                max_wr: attr.max_wr,
                max_sge: attr.max_sge,
            },
            limit: attr.srq_limit,
            events: SrqEvents(gate.clone()),
        };
        let header = |data: &T::Srq| {
            let granted = data.capacity();
            if granted.max_wr < attr.max_wr
                || !(attr.max_sge..=wr::MAX_SGE).contains(&granted.max_sge)
            {
                return Err(EINVAL);
            }
            let pool = match caller {
                Caller::Kernel(_) => Some(Pool::share(granted.max_wr)?),
                Caller::User(..) => None,
            };
            (attr.max_wr, attr.max_sge) = (granted.max_wr, granted.max_sge);
            Ok(Ok(Header {
                gate: gate.clone(),
                granted,
                pool,
            }))
        };
        let data = T::Srq::create(provider, caller, request);
        // SAFETY: The core allocated `size_ib_srq` bytes, and keeps them until `destroy`, which
        // closes the gate.
        unsafe {
            Object::<T>::init(srq, data, header)?;
            gate.open(srq);
        }
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_srq` of a device of `T`.
unsafe extern "C" fn modify<T: Provider<Srq: Operations<T>>>(
    srq: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    _: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        if mask != bindings::IB_SRQ_LIMIT {
            return Err(EINVAL);
        }
        // SAFETY: The queue and the attributes live for the call.
        let (object, limit) = unsafe { (Object::<T>::from_raw(srq), (*attr).srq_limit) };
        if limit > object.header.granted.max_wr {
            return Err(EINVAL);
        }
        object.data.set_limit(Sleepable::claim(), limit)
    })
}

/// # Safety
///
/// Only the core may call this, as `query_srq` of a device of `T`.
unsafe extern "C" fn query<T: Provider<Srq: Operations<T>>>(
    srq: *mut bindings::ib_srq,
    out: *mut bindings::ib_srq_attr,
) -> c_int {
    status(|| {
        // SAFETY: The queue lives for the call.
        let object = unsafe { Object::<T>::from_raw(srq) };
        let Capacity { max_wr, max_sge } = object.header.granted;
        let srq_limit = object.data.limit(Sleepable::claim())?;
        // SAFETY: `out` is ours to fill.
        unsafe {
            out.write(bindings::ib_srq_attr {
                max_wr,
                max_sge,
                srq_limit,
            })
        };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `post_srq_recv` of a device of `T`.
unsafe extern "C" fn post<T: Provider<Srq: ReceiveQueue>>(
    srq: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue lives for the call.
    let srq = unsafe { Object::<T>::from_raw(srq) };
    // SAFETY: The list is this callback's.
    unsafe { wr::post_shared(srq, srq.header.pool.as_ref(), first, failed) }
}

/// # Safety
///
/// Only the core may call this, as `destroy_srq` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    srq: *mut bindings::ib_srq,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the queue. Once the gate is
    // closed no event uses it.
    unsafe {
        Object::<T>::from_raw(srq).header.gate.close();
        Object::<T>::destroy(srq);
    }
    0
}
