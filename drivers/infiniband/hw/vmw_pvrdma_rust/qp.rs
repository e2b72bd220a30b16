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
    memory::{
        Memory,
        UserPart, //
    },
    page_dir::PageDirectory,
    pd::Pd,
    provider::{
        Caller,
        Pvrdma, //
    },
    qp_attr,
    ring::{
        self,
        Ring, //
    },
    wqe::{
        self,
        Layout,
        ReceiveRing,
        SendRing, //
    }, //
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

/// A header page, the send queue, and then the receive queue unless that is shared.
#[derive(Clone, Copy)]
struct Queues {
    send: Layout,
    receive: Option<Layout>,
}

impl Queues {
    fn new(hardware: &Hardware<'_>, wanted: Capacity, shared: bool) -> Result<Self> {
        let limits = &hardware.limits;
        let send = Layout::new::<abi::SendWqe>(
            (wanted.max_send_wr, limits.max_qp_wr),
            (wanted.max_send_sge, limits.max_send_sge),
        )?;
        let receive = Layout::new::<abi::ReceiveWqe>(
            (wanted.max_recv_wr, limits.max_qp_wr),
            (wanted.max_recv_sge, limits.max_recv_sge),
        )?;
        Ok(Self {
            send,
            receive: (!shared).then_some(receive),
        })
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            max_send_wr: self.send.shape.depth,
            max_send_sge: self.send.max_sge,
            max_recv_wr: self.receive.map_or(0, |queue| queue.shape.depth),
            max_recv_sge: self.receive.map_or(0, |queue| queue.max_sge),
            max_inline_data: 0,
        }
    }

    fn pages(&self) -> usize {
        1 + self.send.shape.pages() + self.receive.map_or(0, |queue| queue.shape.pages())
    }

    fn allocate<'bound>(
        &self,
        hardware: &Hardware<'bound>,
        sleepable: Sleepable,
    ) -> Result<(Memory<'bound>, Rings<'bound>)> {
        let (dev, quiet) = (hardware.dev(), hardware.has(abi::EXT_QUIET_DOORBELLS));
        PageDirectory::check_len(self.pages())?;
        let header = ring::new_header(dev, sleepable)?;
        let send = Ring::new(dev, sleepable, &header, self.send.shape, quiet)?;
        let receive = self
            .receive
            .map(|it| Ring::new(dev, sleepable, &header, it.shape, quiet))
            .transpose()?;
        let entries = Iterator::chain(send.pages(), receive.iter().flat_map(Ring::pages));
        let memory = Memory::of_rings(dev, sleepable, &header, self.pages() - 1, entries)?;
        Ok((
            memory,
            Rings {
                send: Some(send),
                receive,
            },
        ))
    }

    fn pin<'bound>(&self, hardware: &Hardware<'bound>, udata: Udata<'_>) -> Result<Memory<'bound>> {
        // An old provider would ring doorbells with the number, and not with the handle.
        if hardware.link.version >= abi::QPHANDLE_VERSION
            && udata.response_len() < size_of::<abi::QpResponse>()
        {
            return Err(EOPNOTSUPP);
        }
        let request: abi::QpRequest = udata.request(size_of::<abi::QpRequest>())?;
        let send_pages = 1 + self.send.shape.pages();
        let parts = [
            UserPart {
                address: request.sbuf_addr,
                size: request.sbuf_size,
                pages: send_pages,
            },
            UserPart {
                address: request.rbuf_addr,
                size: request.rbuf_size,
                pages: self.pages() - send_pages,
            },
        ];
        Memory::pin(hardware.dev(), udata, &parts)
    }
}

/// A process keeps its own.
#[derive(Default)]
struct Rings<'bound> {
    send: Option<SendRing<'bound>>,
    receive: Option<ReceiveRing<'bound>>,
}

#[pin_data]
pub(crate) struct Qp<'bound> {
    handle: Handle<'bound>,
    _memory: Memory<'bound>,
    rings: Rings<'bound>,
    queues: Queues,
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
            let (pd, send_cq, recv_cq) = request.parents()?;
            // The stock provider cannot post to an unreliable connection.
            if kind == Type::Uc && (caller.context().is_some() || !hardware.has(abi::EXT_UC)) {
                return Err(EOPNOTSUPP);
            }
            let qp_type = kind.encode().ok_or(EOPNOTSUPP)?;
            let queues = Queues::new(hardware, request.capacity, request.srq.is_some())?;
            let total_chunks = queues.pages().try_into()?;
            let (memory, rings) = match caller {
                Caller::Kernel(sleepable) => queues.allocate(hardware, sleepable)?,
                Caller::User(udata, _) => (queues.pin(hardware, udata)?, Rings::default()),
            };

            let capacity = queues.capacity();
            let command = abi::CreateQp {
                pdir_dma: memory.directory.dma_address(),
                pd_handle: pd.id(),
                send_cq_handle: send_cq.handle.id,
                recv_cq_handle: recv_cq.handle.id,
                srq_handle: request.srq.map_or(0, |srq| srq.get().handle.id),
                max_send_wr: capacity.max_send_wr,
                max_recv_wr: capacity.max_recv_wr,
                max_send_sge: capacity.max_send_sge,
                max_recv_sge: capacity.max_recv_sge,
                access_flags: abi::ACCESS_LOCAL_WRITE,
                total_chunks,
                send_chunks: queues.send.shape.pages().try_into()?,
                sq_sig_all: request.signal_all.into(),
                qp_type,
                is_srq: request.srq.is_some().into(),
                ..Default::default()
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

    fn number(&self) -> u32 {
        self.number
    }

    fn handle(&self) -> u32 {
        self.handle.id
    }

    fn capacity(&self) -> Capacity {
        self.queues.capacity()
    }

    fn modify(&self, caller: Caller<'_, 'bound>, change: &Change) -> Result {
        let (hardware, attributes) = (&self.handle.hardware, change.attributes());
        let mut state = self.state.lock();
        let next = change.next_state(*state)?;
        if attributes.pkey_index >= Some(hardware.caps.max_pkeys) {
            return Err(EINVAL);
        }
        let (attr_mask, attrs) = qp_attr::encode(attributes)?;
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
        details.add(c"sq_depth", self.queues.send.shape.depth)?;
        details.add(c"sq_stride", self.queues.send.shape.stride)?;
        self.queues.receive.map_or(Ok(()), |queue| {
            details.add(c"rq_depth", queue.shape.depth)?;
            details.add(c"rq_stride", queue.shape.stride)
        })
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
