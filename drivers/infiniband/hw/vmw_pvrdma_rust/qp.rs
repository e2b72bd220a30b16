// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use crate::{
    abi,
    convert::Coded,
    handle::{
        Handle,
        Kind,
        Listener, //
    },
    hardware::Hardware,
    link::Doorbell,
    memory::Memory,
    pd::Pd,
    provider::{
        Caller,
        Pvrdma, //
    },
    qp_attr,
    qp_queues::{
        Queues,
        Rings, //
    },
    ring::Ring,
    wqe, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Mutex, //
    }, //
};
use rdma::{
    port::Gid,
    qp::{
        self,
        Attributes,
        Capacity,
        Change,
        State,
        Type, //
    },
    restrack::Details,
    wr::{
        ReceiveQueue,
        ReceiveRequest,
        SendQueue,
        SendRequest, //
    },
    Sleepable,
    Udata, //
};

/// Returns the number by which peers know a queue pair that the device has `given` one.
fn number_of(kind: Type, given: u32) -> Option<u32> {
    match kind {
        // The standard fixes this one, whatever the device calls it.
        Type::Gsi => Some(1),
        // Packets have 24 bits for it, and the lowest two numbers are for management.
        _ => (2..1 << 24).contains(&given).then_some(given),
    }
}

/// Returns what a process says about its queue pair, and whether that is an extended one.
fn user_request(hardware: &Hardware<'_>, udata: Udata<'_>) -> Result<(abi::QpRequest, bool)> {
    let request: abi::ExtendedQpRequest = udata.request(size_of::<abi::QpRequest>())?;
    // An old provider would ring doorbells with the number, and not with the handle.
    let is_old = hardware.link.version >= abi::QPHANDLE_VERSION
        && udata.response_len() < size_of::<abi::QpResponse>();
    match (request.flags, request.reserved) {
        _ if is_old => Err(EOPNOTSUPP),
        (0, 0) => Ok((request.base, false)),
        (abi::USER_QP_EXTENDED, 0) if hardware.has(abi::EXT_USER_QUEUES) => {
            Ok((request.base, true))
        }
        _ => Err(EOPNOTSUPP),
    }
}

/// Gets the queues that `request` asks for from its caller, and describes them in `command`.
fn add_queues<'bound>(
    hardware: &Hardware<'bound>,
    caller: Caller<'_, 'bound>,
    request: &qp::Request<'_, Pvrdma<'bound>>,
    command: &mut abi::CreateQp,
) -> Result<(Queues, Memory<'bound>, Rings<'bound>)> {
    if request.kind == Type::Uc {
        hardware.require(abi::EXT_UC)?;
    }
    let receives = request.recv_cq.is_some() && request.srq.is_none();
    let mut queues = Queues::new(hardware, request.capacity, receives)?;
    let (memory, rings) = match caller {
        Caller::Kernel(sleepable) => queues.allocate(hardware, sleepable)?,
        Caller::User(udata, _) => {
            let (place, is_extended) = user_request(hardware, udata)?;
            if is_extended {
                queues.add_inline_data(request.capacity.max_inline_data)?;
                command.reserved[0] |= abi::QP_EXTENDED;
            } else if !matches!(request.kind, Type::Rc | Type::Ud) {
                // The stock provider cannot post to any other.
                return Err(EOPNOTSUPP);
            }
            (queues.pin(hardware, udata, &place)?, Rings::default())
        }
    };
    let capacity = queues.capacity();
    *command = abi::CreateQp {
        pdir_dma: memory.directory.dma_address(),
        max_send_wr: capacity.max_send_wr,
        max_recv_wr: capacity.max_recv_wr,
        max_send_sge: capacity.max_send_sge,
        max_recv_sge: capacity.max_recv_sge,
        max_inline_data: capacity.max_inline_data,
        total_chunks: queues.pages().try_into()?,
        send_chunks: queues.send.shape.pages().try_into()?,
        ..*command
    };
    Ok((queues, memory, rings))
}

#[pin_data]
pub(crate) struct Qp<'bound> {
    handle: Handle<'bound>,
    _memory: Option<Memory<'bound>>,
    rings: Rings<'bound>,
    /// An XRC target has none.
    queues: Option<Queues>,
    kind: Type,
    number: u32,
    /// What the device last accepted or reported.
    #[pin]
    state: Mutex<State>,
    /// Whether that is the error state, and the Q_Key, for posting, which cannot take the mutex.
    failed: Atomic<bool>,
    qkey: Atomic<u32>,
    _pd: Pd<'bound>,
}

impl Qp<'_> {
    fn enter(&self, state: &mut State, next: State) {
        *state = next;
        self.failed.store(next == State::Error, Relaxed);
    }
}

impl<'bound> qp::Operations<Pvrdma<'bound>> for Qp<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: qp::Request<'_, Pvrdma<'bound>>,
    ) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let (hardware, kind) = (&provider.hardware, request.kind);
            let pd = request
                .pd
                .or(request.xrcd.map(|it| &it.get().0))
                .ok_or(EINVAL)?;
            let mut command = abi::CreateQp {
                pd_handle: pd.id(),
                send_cq_handle: request.send_cq.map_or(0, |cq| cq.handle.id),
                recv_cq_handle: request.recv_cq.map_or(0, |cq| cq.handle.id),
                srq_handle: request.srq.map_or(0, |srq| srq.get().handle.id),
                access_flags: abi::ACCESS_LOCAL_WRITE,
                sq_sig_all: request.signal_all.into(),
                qp_type: kind.encode().ok_or(EOPNOTSUPP)?,
                is_srq: request.srq.is_some().into(),
                ..Default::default()
            };
            if request.flags.contains(qp::Flag::BlockOwnMulticast) {
                command.reserved[0] |= abi::QP_BLOCK_OWN_MULTICAST;
            }
            let (queues, memory, rings) = match kind {
                Type::XrcTarget => (None, None, Rings::default()),
                _ => {
                    let (queues, memory, rings) =
                        add_queues(hardware, caller, &request, &mut command)?;
                    (Some(queues), Some(memory), rings)
                }
            };
            let has_handles = hardware.link.version >= abi::QPHANDLE_VERSION;
            let id = |it: &abi::CreatedQp| if has_handles { it.qp_handle } else { it.qpn };
            let (mut handle, created) =
                Handle::create(hardware, caller.sleepable(), Kind::Qp, command, id)?;
            let Some(number) = number_of(kind, created.qpn) else {
                hardware.complain(fmt!("a new QP was given the number {:#x}", created.qpn));
                return Err(EIO);
            };
            handle.listen(Listener::Qp(request.events))?;
            caller.respond(&abi::QpResponse {
                qpn: number,
                qp_handle: handle.id,
            })?;

            Ok(try_pin_init!(Self {
                handle,
                _memory: memory,
                rings,
                queues,
                kind,
                number,
                state <- new_mutex!(State::Reset, "vmw_pvrdma_rust::Qp"),
                failed: Atomic::new(false),
                qkey: Atomic::new(0),
                _pd: pd.clone(),
            }))
        })
    }

    fn flags(provider: &Pvrdma<'bound>) -> qp::Flags {
        match provider.hardware.has(abi::EXT_MULTICAST) {
            true => qp::Flag::BlockOwnMulticast.into(),
            false => qp::Flags::empty(),
        }
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn handle(&self) -> u32 {
        self.handle.id
    }

    fn capacity(&self) -> Capacity {
        self.queues
            .as_ref()
            .map(Queues::capacity)
            .unwrap_or_default()
    }

    fn modify(&self, caller: Caller<'_, 'bound>, change: &Change) -> Result {
        let (hardware, attributes) = (&self.handle.hardware, change.attributes());
        let mut state = self.state.lock();
        let next = change.next_state(*state)?;
        if attributes.pkey_index >= Some(hardware.caps.max_pkeys) {
            return Err(EINVAL);
        }
        let (attr_mask, mut attrs) = qp_attr::encode(attributes)?;
        if !hardware.has(abi::EXT_USER_QUEUES) {
            attrs.qp_access_flags &= !(abi::ACCESS_FLUSH_GLOBAL | abi::ACCESS_FLUSH_PERSISTENT);
        }
        if (*state, next) == (State::Reset, State::Reset) {
            return Ok(());
        }

        let command = abi::ModifyQp {
            qp_handle: self.handle.id,
            attr_mask,
            attrs,
        };
        if attr_mask == abi::QP_STATE && next == State::Error && self.rings.send.is_some() {
            // The consumer is about to free the memory of its requests.
            hardware.stop_qp(caller.sleepable(), command)?;
        } else {
            hardware.execute(caller.sleepable(), command)?;
        }

        if let Some(qkey) = attributes.qkey {
            self.qkey.store(qkey, Relaxed);
        }
        self.enter(&mut state, next);
        // The provider empties the rings of a process.
        if next == State::Reset {
            self.rings.send.iter().try_for_each(Ring::reset)?;
            self.rings.receive.iter().try_for_each(Ring::reset)?;
        }
        Ok(())
    }

    fn query(&self, sleepable: Sleepable) -> Result<Attributes> {
        let mut state = self.state.lock();
        if *state == State::Reset {
            return Ok(Attributes::default());
        }
        let command = abi::QueryQp {
            qp_handle: self.handle.id,
            attr_mask: qp_attr::ALL,
        };
        let attributes = qp_attr::decode(&self.handle.hardware.execute(sleepable, command)?);
        // The device fails a queue pair on its own, but never resets one.
        let Some(now) = attributes.state.filter(|&now| now != State::Reset) else {
            self.handle
                .hardware
                .complain(fmt!("QP {} is in an impossible state", self.handle.id));
            return Err(EIO);
        };
        self.enter(&mut state, now);
        Ok(attributes)
    }

    fn describe(&self, details: &Details) -> Result {
        details.add(c"handle", self.handle.id)?;
        let Some(queues) = self.queues else {
            return Ok(());
        };
        details.add(c"sq_depth", queues.send.shape.depth)?;
        details.add(c"sq_stride", queues.send.shape.stride)?;
        queues.receive.map_or(Ok(()), |queue| {
            details.add(c"rq_depth", queue.shape.depth)?;
            details.add(c"rq_stride", queue.shape.stride)
        })
    }
}

impl<'bound> qp::Multicast<Pvrdma<'bound>> for Qp<'bound> {
    fn attach(&self, sleepable: Sleepable, group: Gid, _lid: u16) -> Result {
        let command = abi::AttachGroup {
            qp_handle: self.handle.id,
            reserved: 0,
            gid: group.0,
        };
        self.handle.hardware.execute(sleepable, command)
    }

    fn detach(&self, sleepable: Sleepable, group: Gid, _lid: u16) {
        let command = abi::DetachGroup {
            qp_handle: self.handle.id,
            reserved: 0,
            gid: group.0,
        };
        // A refusal is logged, and the queue pair leaves all groups when it is destroyed.
        let _ = self.handle.hardware.execute(sleepable, command);
    }
}

impl<'bound> SendQueue<Pvrdma<'bound>> for Qp<'bound> {
    #[inline]
    fn write_send(&self, request: &SendRequest<'_, Pvrdma<'bound>>) -> Result {
        // A failed queue pair flushes whatever it is given, which is how queues are drained.
        if !wqe::supports(self.kind, &request.operation) && !self.failed.load(Relaxed) {
            return Err(EINVAL);
        }
        wqe::post_send(&self.handle, self.rings.send.as_ref(), request, || {
            self.qkey.load(Relaxed)
        })
    }

    #[inline]
    fn ring_send(&self) {
        wqe::announce(&self.handle, self.rings.send.as_ref(), Doorbell::Send);
    }
}

impl ReceiveQueue for Qp<'_> {
    #[inline]
    fn write_receive(&self, request: &ReceiveRequest<'_>) -> Result {
        wqe::post_receive(&self.handle, self.rings.receive.as_ref(), request)
    }

    #[inline]
    fn ring_receive(&self) {
        wqe::announce(&self.handle, self.rings.receive.as_ref(), Doorbell::Receive);
    }
}
