// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;

pub use self::attributes::{
    Attributes,
    Change,
    MigrationState,
    State, //
};

use crate::{
    bindings,
    cq::{
        self,
        Member,
        Membership, //
    },
    device::Provider,
    event::{
        Gate,
        QpEvents, //
    },
    ledger::{
        Ledger,
        SharedLedger, //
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
    Caller,
    Sleepable, //
};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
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

    /// Returns the queue pair's size, which must be at least what was asked for.
    fn capacity(&self) -> Capacity;

    /// Applies `change`, or nothing of it. [`Change::next_state`] checks it against the standard.
    ///
    /// After a change to [`State::Reset`], the device must write no completion for earlier requests.
    fn modify(&self, caller: Caller<'_, T>, change: &Change) -> Result;

    /// Returns the queue pair's state, and all attributes that it has.
    fn query(&self, sleepable: Sleepable) -> Result<Attributes>;

    /// Adds the driver's details for `rdma -dd resource`.
    fn describe(&self, _details: &Details) -> Result {
        Ok(())
    }
}

/// How the completions of a kernel consumer's queue pair find their requests.
struct Tracking {
    send: SharedLedger,
    /// Missing with a shared receive queue.
    receive: Option<SharedLedger>,
    /// The second is there if receives complete to a queue of their own.
    memberships: [Option<Membership>; 2],
}

impl Tracking {
    /// # Safety
    ///
    /// `qp` must be in its create callback, with both completion queues. `shared` must be the ledger
    /// of its shared receive queue, if it has one. The result must be dropped with the queue pair.
    unsafe fn new(
        qp: *mut bindings::ib_qp,
        kind: Type,
        handle: u32,
        granted: Capacity,
        shared: Option<SharedLedger>,
    ) -> Result<Self> {
        // SAFETY: The core has set these, and nobody else has the queue pair yet.
        let (send_cq, recv_cq, port) = unsafe { ((*qp).send_cq, (*qp).recv_cq, (*qp).port) };
        let join = |cq, ledgers| {
            let member = Member {
                qp: None,
                owner: qp.addr(),
                port,
                datagram: kind.is_datagram(),
                ledgers,
            };
            // SAFETY: The queue is on the same device, and the core counts the queue pair as a user.
            unsafe { Membership::new(cq, handle, member) }.map(Some)
        };

        let send = Ledger::in_order(granted.max_send_wr)?.share()?;
        let receive = match shared {
            Some(_) => None,
            None => Some(Ledger::in_order(granted.max_recv_wr)?.share()?),
        };
        let (sends, receives) = (Some(send.clone()), shared.or(receive.clone()));
        let memberships = if send_cq == recv_cq {
            [join(send_cq, [sends, receives])?, None]
        } else {
            [
                join(send_cq, [sends, None])?,
                join(recv_cq, [receives, None])?,
            ]
        };
        Ok(Self {
            send,
            receive,
            memberships,
        })
    }
}

pub(crate) struct Header {
    pub(crate) kind: Type,
    pub(crate) granted: Capacity,
    pub(crate) signal_all: bool,
    gate: Arc<Gate<bindings::ib_qp>>,
    tracking: Option<Tracking>,
}

impl Header {
    #[inline]
    pub(crate) fn send_ledger(&self) -> Option<&SpinLockIrq<Ledger>> {
        Some(&self.tracking.as_ref()?.send)
    }

    #[inline]
    pub(crate) fn receive_ledger(&self) -> Option<&SpinLockIrq<Ledger>> {
        self.tracking.as_ref()?.receive.as_deref()
    }

    fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.tracking
            .iter()
            .flat_map(|it| &it.memberships)
            .flatten()
    }

    /// Lets events and completions name `qp`, or stops them.
    ///
    /// # Safety
    ///
    /// A queue pair must be this header's, be fully created, and be withdrawn before it is destroyed.
    unsafe fn publish(&self, qp: Option<NonNull<bindings::ib_qp>>) {
        for membership in self.memberships() {
            // SAFETY: The caller meets the same requirements.
            unsafe { membership.publish(qp) };
        }
        match qp {
            // SAFETY: The caller meets the same requirements.
            Some(qp) => unsafe { self.gate.open(qp.as_ptr()) },
            None => self.gate.close(),
        }
    }
}

pub(crate) type Object<T> = object::Object<bindings::ib_qp, Header, <T as Provider>::Qp>;

pub(crate) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = Object::<T>::SIZE;
    ops.create_qp = Some(create::<T>);
    ops.modify_qp = Some(modify::<T>);
    ops.query_qp = Some(query::<T>);
    ops.fill_res_qp_entry = Some(describe::<T>);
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
        if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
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
            // The core takes the numbers 0 and 1 for the management queue pairs.
            let fits = if kind == Type::Gsi {
                number == 1
            } else {
                number < 1 << 24
            };
            if !fits || !granted.covers(capacity) {
                return Err(EINVAL);
            }
            let mut tracking = None;
            if let Caller::Kernel(_) = caller {
                granted.max_inline_data = 0;
                let shared = srq
                    .map(|srq| srq.header.ledger.clone().ok_or(EINVAL))
                    .transpose()?;
                // SAFETY: This is the create callback, and the header is dropped by `destroy`.
                let new = unsafe { Tracking::new(qp, kind, data.handle(), granted, shared) };
                tracking = Some(new?);
            }
            granted.store(&mut init.cap);
            // SAFETY: This field is the driver's to set, and nobody else has the queue pair yet.
            unsafe { (*qp).qp_num = number };
            Ok(Ok(Header {
                kind,
                granted,
                signal_all,
                gate,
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

        // Creation can fail after its callback, so only this call shows that it did not.
        // SAFETY: The consumer has the queue pair, and `destroy` withdraws it.
        unsafe { header.publish(NonNull::new(qp)) };
        data.modify(caller, &change)?;
        if change.attributes().state == Some(State::Reset) {
            header.memberships().for_each(Membership::purge);
        }
        Ok(())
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
/// Only the core may call this, as `fill_res_qp_entry` of a device of `T`.
unsafe extern "C" fn describe<T: Provider>(
    message: *mut bindings::sk_buff,
    qp: *mut bindings::ib_qp,
) -> c_int {
    // SAFETY: The core keeps the queue pair alive for the call.
    let object = unsafe { Object::<T>::from_raw(qp) };
    // SAFETY: `message` is this callback's.
    unsafe { restrack::fill(message, |details| object.data.describe(details)) }
}

/// # Safety
///
/// Only the core may call this, as `destroy_qp` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider>(
    qp: *mut bindings::ib_qp,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: `create` succeeded, and this is the core's last call on the queue pair. Once it is
    // withdrawn, no event or completion names it.
    unsafe {
        Object::<T>::from_raw(qp).header.publish(None);
        Object::<T>::destroy(qp);
    }
    0
}
