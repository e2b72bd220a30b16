// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;

pub use self::attributes::{
    Attributes,
    Change,
    MigrationState,
    State, //
};

use crate::consumer::tracking::{
    Ledgers,
    Tracking, //
};
use crate::{
    bindings,
    cq::{
        self,
        Membership,
        Stage, //
    },
    device::Provider,
    event::{
        Gate,
        QpEvents, //
    },
    ledger::{
        Ledger,
        Side, //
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
    srq,
    wr,
    Caller,
    Sleepable, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

c_enum! {
    /// The service that a queue pair gives.
    #[non_exhaustive]
    pub enum Type {
        /// Datagrams for general services, such as connection management. Its number is 1.
        Gsi = IB_QPT_GSI,
        /// A reliable connection.
        Rc = IB_QPT_RC,
        /// An unreliable connection.
        Uc = IB_QPT_UC,
        /// Unreliable datagrams.
        Ud = IB_QPT_UD,
        /// The driver's own, for processes only. Its provider says which in the driver data.
        Driver = IB_QPT_DRIVER,
    }
}

impl Type {
    /// Returns whether each send names its destination.
    #[inline]
    pub fn is_datagram(self) -> bool {
        matches!(self, Self::Gsi | Self::Ud)
    }
}

/// The size of a queue pair. The receive side does not count if it has a shared receive queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// The most outstanding send requests.
    pub max_send_wr: u32,
    /// The most outstanding receive requests.
    pub max_recv_wr: u32,
    /// The longest scatter list of a send request.
    pub max_send_sge: u32,
    /// The longest scatter list of a receive request.
    pub max_recv_sge: u32,
    /// The most bytes that a process can put into a send request itself. A driver may grant less.
    pub max_inline_data: u32,
}

impl Capacity {
    fn from_raw(raw: &bindings::ib_qp_cap) -> Self {
        Self {
            max_send_wr: raw.max_send_wr,
            max_recv_wr: raw.max_recv_wr,
            max_send_sge: raw.max_send_sge,
            max_recv_sge: raw.max_recv_sge,
            max_inline_data: raw.max_inline_data,
        }
    }

    fn store(self, raw: &mut bindings::ib_qp_cap) {
        raw.max_send_wr = self.max_send_wr;
        raw.max_recv_wr = self.max_recv_wr;
        raw.max_send_sge = self.max_send_sge;
        raw.max_recv_sge = self.max_recv_sge;
        raw.max_inline_data = self.max_inline_data;
    }

    fn covers(self, wanted: Self) -> bool {
        self.max_send_wr >= wanted.max_send_wr
            && self.max_recv_wr >= wanted.max_recv_wr
            && self.max_send_sge >= wanted.max_send_sge
            && self.max_recv_sge >= wanted.max_recv_sge
            && self.max_send_sge.max(self.max_recv_sge) <= wr::MAX_SGE
    }
}

/// What a new queue pair must be like.
#[non_exhaustive]
pub struct Request<'a, T: Provider> {
    /// Its type.
    pub kind: Type,
    /// Its protection domain.
    pub pd: &'a T::Pd,
    /// Where its send requests complete.
    pub send_cq: &'a T::Cq,
    /// Where its receive requests complete.
    pub recv_cq: &'a T::Cq,
    /// Where it takes receive requests from, in place of a queue of its own.
    pub srq: Option<&'a T::Srq>,
    /// Its least size.
    pub capacity: Capacity,
    /// Whether every send request reports its success.
    pub signal_all: bool,
    /// The port of a [`Type::Gsi`], which exists.
    pub port: u32,
    /// Reports its events.
    pub events: QpEvents,
}

/// A queue pair.
///
/// By the end of its destructor, the device must have stopped writing completions for it.
pub trait Operations<T: Provider>: Send + Sync + Sized {
    /// Creates a queue pair, in [`State::Reset`].
    fn create(
        provider: &T,
        caller: Caller<'_, T>,
        request: Request<'_, T>,
    ) -> impl PinInit<Self, Error>;

    /// Returns the number by which peers know the queue pair. It has at most 24 bits.
    fn number(&self) -> u32;

    /// Returns the number by which the device's completions name the queue pair.
    fn handle(&self) -> u32 {
        self.number()
    }

    /// Returns the queue pair's size: at least what was asked for, with lists of at most 65535.
    fn capacity(&self) -> Capacity;

    /// Applies `change`, or nothing of it. [`Change::next_state`] checks it against the standard.
    ///
    /// After a change to [`State::Reset`], the device must write no completion for earlier
    /// requests.
    ///
    /// A kernel consumer's change to [`State::Error`] cannot fail, as it frees its requests either
    /// way. They are flushed without the driver on an error, or if the device has not flushed them
    /// in five seconds. So whatever this returns, the device must have stopped using their memory.
    fn modify(&self, caller: Caller<'_, T>, change: &Change) -> Result;

    /// Returns the queue pair's state, and all attributes that it has.
    fn query(&self, sleepable: Sleepable) -> Result<Attributes>;

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
    }
}

pub(crate) struct Header {
    kind: Type,
    pub(crate) datagram: bool,
    pub(crate) granted: Capacity,
    pub(crate) signal_all: bool,
    /// The state that the consumer last asked for, whatever the driver made of that.
    wanted: Atomic<u32>,
    gate: Arc<Gate<bindings::ib_qp>>,
    ledgers: Ledgers,
    tracking: Option<Tracking>,
}

impl Header {
    #[inline(always)]
    pub(crate) fn ledger(&self, side: Side) -> Option<&Ledger> {
        self.ledgers[side as usize].as_deref()
    }

    pub(crate) fn is_connecting(&self) -> bool {
        let wanted = State::from_raw(self.wanted.load(Relaxed));
        matches!(wanted, Some(State::ReadyToReceive | State::ReadyToSend))
    }

    /// Completes a kernel consumer's requests as flushed, without the driver, until the next reset.
    pub(crate) fn flush(&self) {
        self.tracking.iter().for_each(Tracking::flush);
    }

    fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.tracking.iter().flat_map(Tracking::memberships)
    }

    /// Lets events and completions name the queue pair, or stops them. Waits for a running event.
    ///
    /// # Safety
    ///
    /// `qp` must be this header's. To be live it must be fully created, and it must leave that
    /// stage before it is destroyed.
    unsafe fn enter(&self, qp: *mut bindings::ib_qp, stage: Stage) {
        for membership in self.memberships() {
            // SAFETY: The caller meets the same requirements.
            unsafe { membership.enter(stage) };
        }
        match stage {
            // SAFETY: The caller meets the same requirements.
            Stage::Live => unsafe { self.gate.open(qp) },
            Stage::New | Stage::Dying => self.gate.close(),
        }
    }
}

/// # Safety
///
/// `qp` must be a queue pair on one of our devices, which lives for `'a`.
pub(crate) unsafe fn header<'a>(qp: *mut bindings::ib_qp) -> &'a Header {
    // SAFETY: `create` succeeded for `qp`.
    &unsafe { object::Object::<_, Header, ()>::from_raw(qp) }.header
}

pub(crate) type Object<T> = object::Object<bindings::ib_qp, Header, <T as Provider>::Qp>;

restrack::described!(ib_qp);

pub(crate) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = Object::<T>::SIZE;
    ops.create_qp = Some(create::<T>);
    ops.modify_qp = Some(modify::<T>);
    ops.query_qp = Some(query::<T>);
    ops.fill_res_qp_entry = Some(restrack::fill::<_, T>);
    ops.destroy_qp = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `create_qp` of a device of `T`.
unsafe extern "C" fn create<T: Provider>(
    qp: *mut bindings::ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The attributes are ours for the call, and the core has set the device.
        let (init, device) = unsafe { (&mut *init, (*qp).device) };
        let kind = Type::from_raw(init.qp_type).ok_or(EOPNOTSUPP)?;
        // There is no telling what a kernel consumer's requests for a driver's type look like.
        let has_requests = kind != Type::Driver || !udata.is_null();
        if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() || !has_requests {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The device is registered.
        let has_port = unsafe { bindings::rdma_is_port_valid(device, init.port_num) };
        if init.send_cq.is_null() || init.recv_cq.is_null() || (kind == Type::Gsi && !has_port) {
            return Err(EINVAL);
        }

        // SAFETY: These types have a domain. It and the queues are on the same device and live for
        // the call, and `udata` is the core's.
        let ((provider, pd), send_cq, recv_cq, srq, caller) = unsafe {
            (
                pd::parents::<T>((*qp).pd),
                &cq::Object::<T>::from_raw(init.send_cq).data,
                &cq::Object::<T>::from_raw(init.recv_cq).data,
                (!init.srq.is_null()).then(|| srq::Object::<T>::from_raw(init.srq)),
                Caller::from_raw(device, udata)?,
            )
        };
        let mut capacity = Capacity::from_raw(&init.cap);
        if srq.is_some() {
            (capacity.max_recv_wr, capacity.max_recv_sge) = (0, 0);
        }
        let signal_all = init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR;
        let gate = Gate::new()?;
        let request = Request {
            kind,
            pd,
            send_cq,
            recv_cq,
            srq: srq.map(|srq| &srq.data),
            capacity,
            signal_all,
            port: init.port_num,
            events: QpEvents(gate.clone()),
        };

        let header = |data: &T::Qp| {
            let (number, mut granted) = (data.number(), data.capacity());
            // Only InfiniBand and RoCE keep the other types away from the lowest numbers.
            let fits = if kind == Type::Gsi {
                number == 1
            } else {
                number < 1 << 24
            };
            if !fits || !granted.covers(capacity) {
                return Err(EINVAL);
            }
            let (mut tracking, mut ledgers) = (None, Ledgers::default());
            if let Caller::Kernel(_) = caller {
                granted.max_inline_data = 0;
                let shared = srq
                    .map(|srq| srq.header.pool.clone().ok_or(EINVAL))
                    .transpose()?;
                // SAFETY: This is the create callback, and the header is dropped by `destroy`.
                let new = unsafe { Tracking::new(qp, kind, data.handle(), granted, shared) }?;
                (tracking, ledgers) = (Some(new.0), new.1);
            }
            granted.store(&mut init.cap);
            // SAFETY: This field is the driver's to set, and nobody else has the queue pair yet.
            unsafe { (*qp).qp_num = number };
            Ok(Ok(Header {
                kind,
                datagram: kind.is_datagram(),
                granted,
                signal_all,
                wanted: Atomic::new(State::Reset.as_raw()),
                gate,
                ledgers,
                tracking,
            }))
        };
        let data = T::Qp::create(provider, caller, request);
        // SAFETY: The core allocated `size_ib_qp` bytes, and keeps them until `destroy`.
        unsafe { Object::<T>::init(qp, data, header) }
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_qp` of a device of `T`.
unsafe extern "C" fn modify<T: Provider>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The queue pair and the attributes live for the call, and `udata` is the core's.
        let (Object::<T> { header, data, .. }, attr, caller) = unsafe {
            (
                Object::<T>::from_raw(qp),
                &*attr,
                Caller::from_raw((*qp).device, udata)?,
            )
        };
        let change = Change::from_raw(header.kind, attr, mask as u32)?;
        // SAFETY: The device is registered.
        let is_port = |port| unsafe { bindings::rdma_is_port_valid((*qp).device, port) };
        if !change.attributes().port.is_none_or(is_port) {
            return Err(EINVAL);
        }

        let state = change.attributes().state;
        if let Some(state) = state {
            header.wanted.store(state.as_raw(), Relaxed);
        }
        // Creation can fail after its callback, so only this call shows that it did not. Passing
        // the gate also waits for an event that saw the previous state.
        // SAFETY: The consumer has the queue pair, and `destroy` moves it on.
        unsafe { header.enter(qp, Stage::Live) };

        let starts_drain = state == Some(State::Error) && mask as u32 == bindings::IB_QP_STATE;
        let result = data.modify(caller, &change);
        let (Some(tracking), Some(state)) = (&header.tracking, state) else {
            return result;
        };
        if result.is_err() && starts_drain {
            tracking.flush();
            // A drain with a shared receive queue waits for this in place of a completion.
            // SAFETY: The queue pair is valid, and the core has initialised the completion.
            unsafe { bindings::complete(&raw mut (*qp).srq_completion) };
            return Ok(());
        }
        result.map(|()| tracking.follow(&header.ledgers, state))
    })
}

/// # Safety
///
/// Only the core may call this, as `query_qp` of a device of `T`.
unsafe extern "C" fn query<T: Provider>(
    qp: *mut bindings::ib_qp,
    attr_out: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init_out: *mut bindings::ib_qp_init_attr,
) -> c_int {
    status(|| {
        // SAFETY: The queue pair lives for the call.
        let Object::<T> { header, data, .. } = unsafe { Object::<T>::from_raw(qp) };
        let mut attr = data.query(Sleepable::claim())?.to_raw();
        header.granted.store(&mut attr.cap);

        // SAFETY: These fields of the queue pair do not change, and both outputs are ours to fill.
        unsafe {
            init_out.write(bindings::ib_qp_init_attr {
                event_handler: (*qp).registered_event_handler,
                qp_context: (*qp).qp_context,
                send_cq: (*qp).send_cq,
                recv_cq: (*qp).recv_cq,
                srq: (*qp).srq,
                cap: attr.cap,
                sq_sig_type: match header.signal_all {
                    true => bindings::IB_SIGNAL_ALL_WR,
                    false => bindings::IB_SIGNAL_REQ_WR,
                },
                qp_type: header.kind.as_raw(),
                port_num: attr.port_num,
                ..Default::default()
            });
            attr_out.write(attr);
        }
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_qp` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    qp: *mut bindings::ib_qp,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the queue pair. Once it is
    // dying, no event or completion names it.
    unsafe {
        Object::<T>::from_raw(qp).header.enter(qp, Stage::Dying);
        Object::<T>::destroy(qp);
    }
    0
}
