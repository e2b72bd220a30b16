// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod creation;
mod multicast;

pub use self::{
    attributes::{
        Attributes,
        Change,
        MigrationState,
        State, //
    },
    creation::{
        Flag,
        Flags,
        Request, //
    },
    multicast::Multicast, //
};

use super::{
    caller::Caller,
    restrack::{
        self,
        Details, //
    }, //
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
    consumer,
    device::{
        self,
        Provider, //
    },
    support::sync::Sleepable,
    uverbs::udata::{
        before_destroy,
        Udata, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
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
        /// The sending end of XRC, for processes only. It has no receive queue.
        XrcInitiator = IB_QPT_XRC_INI,
        /// The receiving end of XRC, which has nothing but its XRC domain. Processes share it, so
        /// the core creates it as [`Caller::Kernel`].
        XrcTarget = IB_QPT_XRC_TGT,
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
    /// The most bytes that can be in a send request itself. A driver may grant less, and a kernel
    /// consumer gets none without
    /// [`enable_kernel_inline_data`](crate::device::Unregistered::enable_kernel_inline_data).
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
            && self.max_send_sge.max(self.max_recv_sge) <= MAX_SGE
    }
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

    /// Returns the flags that a queue pair can have. Any other gives [`EOPNOTSUPP`].
    fn flags(_provider: &T) -> Flags {
        Flags::empty()
    }

    /// Returns the number by which peers know the queue pair. It has at most 24 bits.
    ///
    /// No other queue pair of the device may have it, unless one of the two is a [`Type::Gsi`].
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
    /// within its [`drain_timeout`](device::Config::drain_timeout). So whatever this returns, the
    /// device must have stopped using their memory.
    fn modify(&self, caller: Caller<'_, T>, change: &Change) -> Result;

    /// Returns the queue pair's state, and all attributes that it has.
    fn query(&self, sleepable: Sleepable) -> Result<Attributes>;

    /// Tells the device of new requests in a process's send queue, with
    /// [`enable_user_doorbells`](device::Unregistered::enable_user_doorbells).
    fn ring_for_user(&self, _sleepable: Sleepable) -> Result {
        Err(EOPNOTSUPP)
    }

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

pub(super) struct Header {
    pub(super) kind: Type,
    /// Its entry in the device's numbers. A GSI QP has none.
    own_number: Option<u32>,
    pub(super) granted: Capacity,
    pub(super) signal_all: bool,
    gate: Arc<Gate<bindings::ib_qp>>,
    /// There if a kernel consumer created the queue pair.
    pub(super) consumer: Option<consumer::Qp>,
}

/// # Safety
///
/// `qp` must be a queue pair on one of our devices, which lives for `'a`.
pub(super) unsafe fn header<'a>(qp: *mut bindings::ib_qp) -> &'a Header {
    // SAFETY: `create` succeeded for `qp`.
    &unsafe { object::Object::<_, Header, ()>::from_raw(qp) }.header
}

pub(super) type Object<T> = object::Object<bindings::ib_qp, Header, <T as Provider>::Qp>;

restrack::callbacks!(ib_qp, Provider<Qp: Operations<T>>);

pub(super) fn install<T: Provider<Qp: Operations<T>>>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = Object::<T>::SIZE;
    ops.create_qp = Some(creation::create::<T>);
    ops.modify_qp = Some(modify::<T>);
    ops.query_qp = Some(query::<T>);
    ops.fill_res_qp_entry = Some(describe::<T>);
    ops.fill_res_qp_entry_raw = Some(dump::<T>);
    ops.destroy_qp = Some(destroy::<T>);
}

/// # Safety
///
/// Only the core may call this, as `modify_qp` of a device of `T`.
unsafe extern "C" fn modify<T: Provider<Qp: Operations<T>>>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The queue pair and the attributes live for the call.
        let (Object::<T> { header, data, .. }, attr) =
            unsafe { (Object::<T>::from_raw(qp), &*attr) };
        // SAFETY: `udata` is the core's.
        let caller = unsafe { Caller::from_raw((*qp).device, udata) }?;
        let change = Change::from_raw(header.kind, attr, mask as u32)?;
        // SAFETY: The device is registered.
        let is_port = |port| unsafe { bindings::rdma_is_port_valid((*qp).device, port) };
        if !change.attributes().port.is_none_or(is_port) {
            return Err(EINVAL);
        }

        let modify = || {
            // Creation can fail after its callback, so only this call shows that it did not.
            // Opening the gate also waits for an event that saw the previous state.
            // SAFETY: The caller has the queue pair, and `destroy` closes the gate.
            unsafe { header.gate.open(qp) };
            data.modify(caller, &change)
        };
        let Some(consumer) = &header.consumer else {
            return modify();
        };
        let state = change.attributes().state;
        let is_drain = state == Some(State::Error) && mask as u32 == bindings::IB_QP_STATE;
        // SAFETY: The consumer has asked for the change.
        unsafe { consumer.modify(state.map(State::as_raw), is_drain, modify) }
    })
}

/// # Safety
///
/// Only the core may call this, as `query_qp` of a device of `T`.
unsafe extern "C" fn query<T: Provider<Qp: Operations<T>>>(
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

        // SAFETY: These fields do not change once the queue pair is created.
        let (send_cq, recv_cq, srq, xrcd) =
            unsafe { ((*qp).send_cq, (*qp).recv_cq, (*qp).srq, (*qp).xrcd) };
        // SAFETY: As above.
        let (event_handler, qp_context) =
            unsafe { ((*qp).registered_event_handler, (*qp).qp_context) };
        let init = bindings::ib_qp_init_attr {
            event_handler,
            qp_context,
            send_cq,
            recv_cq,
            srq,
            xrcd,
            cap: attr.cap,
            sq_sig_type: match header.signal_all {
                true => bindings::IB_SIGNAL_ALL_WR,
                false => bindings::IB_SIGNAL_REQ_WR,
            },
            qp_type: header.kind.as_raw(),
            port_num: attr.port_num,
            ..Default::default()
        };
        // SAFETY: Both outputs are ours to fill.
        unsafe {
            init_out.write(init);
            attr_out.write(attr);
        }
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_qp` of a device of `T`.
unsafe extern "C" fn destroy<T: Provider<Qp: Operations<T>>>(
    qp: *mut bindings::ib_qp,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: `create` succeeded.
        let (Object::<T> { header, data, .. }, device) =
            unsafe { (Object::<T>::from_raw(qp), (*qp).device) };
        // SAFETY: The arguments are this callback's.
        unsafe { before_destroy(device, udata, |it| data.prepare_destroy(it)) }?;
        header.consumer.iter().for_each(consumer::Qp::retire);
        header.gate.close();
        // SAFETY: A device is in its scope while it has objects.
        let fixed = unsafe { device::fixed(device) };
        if header.kind == Type::Gsi {
            fixed.gsi_qps.fetch_sub(1, Relaxed);
        }
        if let Some(number) = header.own_number {
            fixed.qp_numbers.give_back(number);
        }
        // SAFETY: This is the core's last call on the queue pair, and no event or completion names
        // it any more.
        unsafe { Object::<T>::destroy(qp) };
        Ok(())
    })
}
