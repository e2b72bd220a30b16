// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    caller::Caller,
    cq,
    event::SrqEvents,
    pd,
    restrack::{
        self,
        Details, //
    },
    wr::{
        self,
        ReceiveQueue, //
    },
    xrcd, //
};
use crate::{
    bindings,
    common::{
        gate::Gate,
        object::{
            self,
            status, //
        },
        request::MAX_SGE, //
    },
    consumer::{
        self,
        Payloads, //
    },
    device::{
        self,
        Unregistered, //
    },
    support::sync::Sleepable,
    uverbs::udata::{
        before_destroy,
        Udata, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// A device with shared receive queues.
pub trait Provider: device::Provider {
    /// Those queues.
    type Srq: Operations<Self> + ReceiveQueue;
}

/// The size of a shared receive queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// The most outstanding requests.
    pub max_wr: u32,
    /// The longest scatter list.
    pub max_sge: u32,
}

/// What a process's queue for XRC has that others lack.
#[non_exhaustive]
pub struct Xrc<'a, T: device::Provider> {
    /// The domain whose targets take its requests.
    pub xrcd: xrcd::Ref<'a, T>,
    /// Where those complete.
    pub cq: &'a T::Cq,
}

/// What a new shared receive queue must be like.
#[non_exhaustive]
pub struct Request<'a, T: device::Provider> {
    /// Its protection domain.
    pub pd: &'a T::Pd,
    /// Its least size.
    pub capacity: Capacity,
    /// Its first [limit](Change::limit).
    pub limit: u32,
    /// There if it is for XRC, which needs [`Unregistered::enable_xrc`].
    pub xrc: Option<Xrc<'a, T>>,
    /// Reports its events.
    pub events: SrqEvents,
    /// Copies the bytes of its requests, if it is a kernel consumer's on a software device.
    pub payloads: Option<Payloads>,
}

/// A request to change a shared receive queue.
#[non_exhaustive]
pub struct Change {
    /// Asks for one event when fewer requests than this are left, or with zero for none. It is at
    /// most the queue's size.
    pub limit: Option<u32>,
    /// The least size from now on. Only a process asks for this, and only of a queue that is
    /// [`RESIZABLE`](Operations::RESIZABLE).
    pub max_wr: Option<u32>,
}

/// A shared receive queue.
pub trait Operations<T: device::Provider>: Send + Sync + Sized {
    /// Whether [`Self::modify`] is asked to resize a process's queue.
    const RESIZABLE: bool = false;

    /// Creates a queue.
    fn create(
        provider: &T,
        caller: Caller<'_, T>,
        request: Request<'_, T>,
    ) -> impl PinInit<Self, Error>;

    /// Returns the queue's size, which must be at least what was asked for.
    fn capacity(&self) -> Capacity;

    /// Returns the number by which XRC initiators know a queue for XRC.
    fn number(&self) -> u32 {
        0
    }

    /// Applies `change`, or nothing of it.
    fn modify(&self, caller: Caller<'_, T>, change: &Change) -> Result;

    /// Returns the limit, which is zero again after its event.
    fn limit(&self, sleepable: Sleepable) -> Result<u32>;

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
    }

    /// Gives the device's own record of this, for `rdma -r resource`.
    fn dump(&self, _raw: restrack::Raw<'_>) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Answers the driver data of a process's command to destroy this, which an error refuses.
    ///
    /// It is called only if there is any, and only with
    /// [`enable_robust_udata`](crate::device::Unregistered::enable_robust_udata).
    fn prepare_destroy(&self, udata: Udata<'_>) -> Result {
        udata.exchange_nothing()
    }
}

struct Header {
    gate: Arc<Gate<bindings::ib_srq>>,
    max_sge: u32,
    /// There if a kernel consumer created the queue.
    consumer: Option<consumer::Srq>,
}

type Object<T> = object::Object<bindings::ib_srq, Header, <T as Provider>::Srq>;

restrack::callbacks!(ib_srq, Provider);

object::declare_ref! {
    /// A shared receive queue in a request, whose type only a driver that has them names.
    ib_srq, Header, Provider::Srq
}

impl<'a, T> Ref<'a, T> {
    pub(super) fn consumer(self) -> Option<&'a consumer::Srq> {
        // SAFETY: The queue lives for `'a`, by the type invariant.
        unsafe { object::Object::<_, Header, ()>::from_raw(self.raw) }
            .header
            .consumer
            .as_ref()
    }
}

impl<T: Provider> Unregistered<T> {
    /// Offers shared receive queues.
    pub fn enable_srqs(&mut self) {
        self.ops.size_ib_srq = Object::<T>::SIZE;
        self.ops.create_srq = Some(create::<T>);
        self.ops.modify_srq = Some(modify::<T>);
        self.ops.query_srq = Some(query::<T>);
        self.ops.post_srq_recv = Some(post::<T>);
        self.ops.fill_res_srq_entry = Some(describe::<T>);
        self.ops.fill_res_srq_entry_raw = Some(dump::<T>);
        self.ops.destroy_srq = Some(destroy::<T>);
    }
}

/// # Safety
///
/// `srq` must be a queue for XRC on a device of `T`, in its create callback for all of `'a`.
unsafe fn xrc<'a, T: Provider + 'a>(srq: *mut bindings::ib_srq) -> Result<Xrc<'a, T>> {
    // SAFETY: The core has set the fields for that type.
    let (cq, xrcd) = unsafe { ((*srq).ext.cq, (*srq).ext.__bindgen_anon_1.xrc.xrcd) };
    Ok(Xrc {
        // SAFETY: The domain is null, or on the same device and held for the call.
        xrcd: unsafe { xrcd::Ref::from_raw(xrcd) }.ok_or(EINVAL)?,
        // SAFETY: The queue is on the same device, and held for the call.
        cq: &unsafe { cq::Object::<T>::from_raw(cq) }.data,
    })
}

/// # Safety
///
/// Only the core may call this, as `create_srq` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    srq: *mut bindings::ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The attributes are ours for the call, and the core has set the device.
        let (kind, attr, device) = unsafe { ((*init).srq_type, &mut (*init).attr, (*srq).device) };
        let xrc = match kind {
            bindings::IB_SRQT_BASIC => None,
            // SAFETY: This is the create callback of such a queue.
            bindings::IB_SRQT_XRC if !udata.is_null() => Some(unsafe { xrc::<T>(srq) }?),
            _ => return Err(EOPNOTSUPP),
        };
        // SAFETY: The core has set the domain, and the device is registered.
        let ((provider, pd), fixed) =
            unsafe { (pd::parents::<T>((*srq).pd), device::fixed(device)) };
        // SAFETY: `udata` is the core's.
        let caller = unsafe { Caller::from_raw(device, udata) }?;

        caller.refuse_own_buffers(&[bindings::UVERBS_ATTR_CREATE_SRQ_BUF_UMEM])?;
        let (gate, is_consumer, is_xrc) = (Gate::new()?, udata.is_null(), xrc.is_some());
        let payloads = is_consumer
            .then(|| fixed.consumers.new_payloads())
            .transpose()?
            .flatten();
        let wanted = Capacity {
            max_wr: attr.max_wr,
            max_sge: attr.max_sge,
        };
        let request = Request {
            pd,
            capacity: wanted,
            limit: attr.srq_limit,
            xrc,
            events: SrqEvents(gate.clone()),
            payloads: payloads.clone(),
        };
        let header = |data: &T::Srq| {
            let granted @ Capacity { max_wr, max_sge } = data.capacity();
            if max_wr < wanted.max_wr || !(wanted.max_sge..=MAX_SGE).contains(&max_sge) {
                return Err(fixed
                    .log
                    .refuse(fmt!("an SRQ of {wanted:?} cannot have {granted:?}")));
            }
            let track = || consumer::Srq::new(max_wr, max_sge, payloads);
            let consumer = is_consumer.then(track).transpose()?;
            (attr.max_wr, attr.max_sge) = (max_wr, max_sge);
            if is_xrc {
                let number = data.number();
                // SAFETY: This field is the driver's to set, and nobody else has the queue yet.
                unsafe { (*srq).ext.__bindgen_anon_1.xrc.srq_num = number };
            }
            Ok(Ok(Header {
                gate: gate.clone(),
                max_sge,
                consumer,
            }))
        };
        let data = T::Srq::create(provider, caller, request);
        // SAFETY: The core allocated `size_ib_srq` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(srq, data, header) }?;
        // SAFETY: The queue is complete, and `destroy` closes the gate.
        unsafe { gate.open(srq) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_srq` of a device of `T`.
unsafe extern "C" fn modify<T: Provider>(
    srq: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut bindings::ib_udata,
) -> c_int {
    const LIMIT: u32 = bindings::ib_srq_attr_mask::IB_SRQ_LIMIT.0;
    const MAX_WR: u32 = bindings::ib_srq_attr_mask::IB_SRQ_MAX_WR.0;

    status(|| {
        // SAFETY: The queue lives for the call.
        let (Object::<T> { header, data, .. }, device) =
            unsafe { (Object::<T>::from_raw(srq), (*srq).device) };
        // SAFETY: `udata` is the core's.
        let caller = unsafe { Caller::from_raw(device, udata) }?;
        let resizes = T::Srq::RESIZABLE && header.consumer.is_none();
        if mask.0 == 0 || mask.0 & !(LIMIT | if resizes { MAX_WR } else { 0 }) != 0 {
            return Err(EINVAL);
        }
        // SAFETY: The caller has filled the fields that the mask names.
        let limit = (mask.0 & LIMIT != 0).then(|| unsafe { (*attr).srq_limit });
        // SAFETY: As above.
        let max_wr = (mask.0 & MAX_WR != 0).then(|| unsafe { (*attr).max_wr });
        let change = Change { limit, max_wr };
        if change.limit > Some(change.max_wr.unwrap_or_else(|| data.capacity().max_wr)) {
            return Err(EINVAL);
        }
        data.modify(caller, &change)
    })
}

/// # Safety
///
/// Only the core may call this, as `query_srq` of a device of `T`.
unsafe extern "C" fn query<T: Provider>(
    srq: *mut bindings::ib_srq,
    out: *mut bindings::ib_srq_attr,
) -> c_int {
    status(|| {
        // SAFETY: The queue lives for the call.
        let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(srq) };
        let attr = bindings::ib_srq_attr {
            max_wr: data.capacity().max_wr,
            max_sge: header.max_sge,
            srq_limit: data.limit(Sleepable::claim())?,
        };
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(attr) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `post_srq_recv` of a device of `T`.
unsafe extern "C" fn post<T: Provider>(
    srq: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue lives for the call.
    let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(srq) };
    // SAFETY: The list is this callback's.
    unsafe {
        wr::post_shared(
            header.consumer.as_ref(),
            data,
            header.max_sge,
            first,
            failed,
        )
    }
}

/// # Safety
///
/// Only the core may call this, as `destroy_srq` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    srq: *mut bindings::ib_srq,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: `create` succeeded.
        let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(srq) };
        // SAFETY: The arguments are this callback's.
        unsafe { before_destroy((*srq).device, udata, |it| data.prepare_destroy(it)) }?;
        header.gate.close();
        // SAFETY: This is the core's last call on the queue, and no event uses it any more.
        unsafe { Object::<T>::destroy(srq) };
        Ok(())
    })
}
