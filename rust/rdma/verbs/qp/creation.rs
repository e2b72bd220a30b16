// SPDX-License-Identifier: GPL-2.0

//! New queue pairs.

use super::{
    Capacity,
    Header,
    Object,
    Operations,
    Type, //
};
use crate::{
    bindings,
    common::{
        allocation::provider,
        gate::Gate,
        log::Log,
        object::status, //
    },
    consumer::{
        self,
        Payloads,
        QpParts, //
    },
    device::{
        self,
        Fixed,
        Provider, //
    },
    verbs::{
        caller::Caller,
        cq,
        event::QpEvents,
        pd,
        srq,
        xrcd, //
    }, //
};
use kernel::{
    prelude::*,
    sync::atomic::Relaxed,
    types::ScopeGuard, //
};

c_flags! {
    /// How a queue pair differs from a plain one.
    pub struct Flags;

    /// One such difference.
    pub enum Flag {
        /// Its datagrams for a multicast group that it is in do not come back to it.
        BlockOwnMulticast = IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK,
    }
}

/// What a new queue pair must be like.
///
/// Only the types of XRC lack a domain or a completion queue: see [`Self::parents`].
#[non_exhaustive]
pub struct Request<'a, T: Provider> {
    /// Its type.
    pub kind: Type,
    /// Its protection domain.
    pub pd: Option<&'a T::Pd>,
    /// Where its send requests complete.
    pub send_cq: Option<&'a T::Cq>,
    /// Where its receive requests complete.
    pub recv_cq: Option<&'a T::Cq>,
    /// Where it takes receive requests from, in place of a queue of its own.
    pub srq: Option<srq::Ref<'a, T>>,
    /// The XRC domain of a [`Type::XrcTarget`].
    pub xrcd: Option<xrcd::Ref<'a, T>>,
    /// Its least size. That of a queue which it lacks is zero.
    pub capacity: Capacity,
    /// Whether every send request reports its success.
    pub signal_all: bool,
    /// Those of [`Operations::flags`] that it must have.
    pub flags: Flags,
    /// The port of a [`Type::Gsi`], which exists.
    pub port: u32,
    /// Reports its events.
    pub events: QpEvents,
    /// Copies the bytes of its requests, if it is a kernel consumer's on a software device.
    pub payloads: Option<Payloads>,
}

impl<'a, T: Provider> Request<'a, T> {
    /// Returns the protection domain, and the completion queues for sends and for receives.
    ///
    /// A type that lacks one gives [`EOPNOTSUPP`].
    pub fn parents(&self) -> Result<(&'a T::Pd, &'a T::Cq, &'a T::Cq)> {
        match (self.pd, self.send_cq, self.recv_cq) {
            (Some(pd), Some(send_cq), Some(recv_cq)) => Ok((pd, send_cq, recv_cq)),
            _ => Err(EOPNOTSUPP),
        }
    }
}

/// Returns the type that `init` asks for, if the driver is to be asked for it.
///
/// # Safety
///
/// `device` must be registered.
unsafe fn check(
    device: *mut bindings::ib_device,
    init: &bindings::ib_qp_init_attr,
    is_user: bool,
) -> Result<Type> {
    let kind = Type::from_raw(init.qp_type).ok_or(EOPNOTSUPP)?;
    // SAFETY: The device is valid, and its operations do not change.
    let has_xrc = unsafe { (*device).ops.alloc_xrcd }.is_some();
    // SAFETY: The device is registered.
    let has_port = unsafe { bindings::rdma_is_port_valid(device, init.port_num) };
    let (sends, receives) = (!init.send_cq.is_null(), !init.recv_cq.is_null());
    let (is_offered, is_whole) = match kind {
        Type::Gsi => (true, sends && receives && has_port),
        Type::Rc | Type::Uc | Type::Ud => (true, sends && receives),
        // There is no telling what a kernel consumer's requests for these look like.
        Type::Driver => (is_user, sends && receives),
        Type::XrcInitiator => (is_user && has_xrc, sends),
        Type::XrcTarget => (has_xrc, !sends && !receives && !init.xrcd.is_null()),
    };
    if !is_offered || !init.rwq_ind_tbl.is_null() {
        return Err(EOPNOTSUPP);
    }
    is_whole.then_some(kind).ok_or(EINVAL)
}

/// Refuses a queue pair that is not what was `wanted`, and says how.
fn check_grant(kind: Type, number: u32, wanted: Capacity, granted: Capacity, log: &Log) -> Result {
    // Only InfiniBand and RoCE keep the other types away from the lowest numbers.
    if number >= 1 << 24 || (kind == Type::Gsi && number != 1) {
        return Err(log.refuse(fmt!("a {kind:?} QP cannot have the number {number:#x}")));
    }
    if !granted.covers(wanted) {
        return Err(log.refuse(fmt!("a QP of {wanted:?} cannot have {granted:?}")));
    }
    Ok(())
}

/// Takes the number of a new queue pair, unless it is a GSI QP: those of all ports have the same.
fn claim_number(
    fixed: &Fixed,
    kind: Type,
    number: u32,
) -> Result<Option<ScopeGuard<u32, impl FnOnce(u32) + '_>>> {
    if kind == Type::Gsi {
        return Ok(None);
    }
    if !fixed.qp_numbers.take(number)? {
        let log = &fixed.log;
        return Err(log.refuse(fmt!("a second QP cannot have the number {number:#x}")));
    }
    let undo = |number| fixed.qp_numbers.give_back(number);
    Ok(Some(ScopeGuard::new_with_data(number, undo)))
}

/// # Safety
///
/// Only the core may call this, as `create_qp` of a device of `T`.
pub(super) unsafe extern "C" fn create<T: Provider<Qp: Operations<T>>>(
    qp: *mut bindings::ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The attributes are ours for the call, and the core has set the other two.
        let (init, device, pd) = unsafe { (&mut *init, (*qp).device, (*qp).pd) };
        // SAFETY: The device is registered, and `udata` is the core's.
        let (kind, caller) = unsafe {
            (
                check(device, init, !udata.is_null())?,
                Caller::from_raw(device, udata)?,
            )
        };
        caller.refuse_own_buffers(&[
            bindings::UVERBS_ATTR_CREATE_QP_BUF_UMEM,
            bindings::UVERBS_ATTR_CREATE_QP_RQ_BUF_UMEM,
            bindings::UVERBS_ATTR_CREATE_QP_SQ_BUF_UMEM,
        ])?;
        // SAFETY: The device is registered.
        let (provider, fixed) = unsafe { (provider::<T>(device), device::fixed(device)) };
        if init.create_flags & !u32::from(T::Qp::flags(provider)) != 0 {
            return Err(EOPNOTSUPP);
        }
        let cq = |raw: *mut bindings::ib_cq| {
            // SAFETY: The queues are on the same device, and live for the call.
            (!raw.is_null()).then(|| unsafe { cq::Object::<T>::from_raw(raw) })
        };
        let (send_cq, recv_cq) = (cq(init.send_cq), cq(init.recv_cq));
        // SAFETY: So do the domain and the shared receive queue.
        let (pd, srq) = unsafe {
            (
                (!pd.is_null()).then(|| pd::parents::<T>(pd).1),
                srq::Ref::from_raw(init.srq),
            )
        };
        // SAFETY: So does a target's XRC domain. Other types may leave anything in that field.
        let xrcd = (kind == Type::XrcTarget).then(|| unsafe { xrcd::Ref::from_raw(init.xrcd) });

        let mut wanted = Capacity::from_raw(&init.cap);
        if send_cq.is_none() {
            wanted = Capacity::default();
        } else if recv_cq.is_none() || srq.is_some() {
            (wanted.max_recv_wr, wanted.max_recv_sge) = (0, 0);
        }
        let is_consumer = udata.is_null() && kind != Type::XrcTarget;
        let payloads = is_consumer
            .then(|| fixed.consumers.new_payloads())
            .transpose()?
            .flatten();
        let (gate, signal_all) = (Gate::new()?, init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR);
        let request = Request {
            kind,
            pd,
            send_cq: send_cq.map(|it| &it.data),
            recv_cq: recv_cq.map(|it| &it.data),
            srq,
            xrcd: xrcd.flatten(),
            capacity: wanted,
            signal_all,
            flags: Flags::from_raw(init.create_flags as c_int),
            port: init.port_num,
            events: QpEvents(gate.clone()),
            payloads: payloads.clone(),
        };

        let header = |data: &T::Qp| {
            let (number, mut granted) = (data.number(), data.capacity());
            check_grant(kind, number, wanted, granted, &fixed.log)?;
            let claim = claim_number(fixed, kind, number)?;
            if is_consumer && !fixed.kernel_inline_data {
                granted.max_inline_data = 0;
            }
            let mut raw = init.cap;
            granted.store(&mut raw);
            let track = || {
                let parts = QpParts {
                    number,
                    handle: data.handle(),
                    datagram: kind.is_datagram(),
                    granted: &raw,
                    send_cq: send_cq
                        .and_then(|it| it.header.consumer.as_ref())
                        .ok_or(EINVAL)?,
                    recv_cq: recv_cq
                        .and_then(|it| it.header.consumer.as_ref())
                        .ok_or(EINVAL)?,
                    srq: srq.map(|it| it.consumer().ok_or(EINVAL)).transpose()?,
                    payloads,
                };
                // SAFETY: This is the create callback. `destroy` retires and drops the result.
                unsafe { consumer::Qp::new(&fixed.consumers, qp, parts) }
            };
            let consumer = is_consumer.then(track).transpose()?;
            init.cap = raw;
            // SAFETY: This field is the driver's to set, and nobody else has the queue pair yet.
            unsafe { (*qp).qp_num = number };
            Ok(Ok(Header {
                kind,
                own_number: claim.map(ScopeGuard::dismiss),
                granted,
                signal_all,
                gate,
                consumer,
            }))
        };
        let data = T::Qp::create(provider, caller, request);
        // SAFETY: The core allocated `size_ib_qp` bytes, and keeps them until `destroy`.
        let result = unsafe { Object::<T>::init(qp, data, header) };
        match result {
            _ if kind != Type::Gsi => {}
            Ok(()) => fixed.gsi_qps.add(1, Relaxed),
            Err(error) => fixed
                .log
                .warn(fmt!("the driver refused a GSI QP: {error:?}")),
        }
        result
    })
}
