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
    pd::Pd,
    provider::{
        Caller,
        Pvrdma, //
    },
    qp_attr,
    wqe::{
        self,
        WorkQueue, //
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
    Sleepable, //
};

/// Packets have 24 bits for the number of a queue pair.
const MAX_NUMBER: u32 = 0xff_ffff;

/// A header page, the send queue, and then the receive queue unless that is shared.
#[derive(Clone, Copy)]
struct Queues {
    send: WorkQueue,
    receive: Option<WorkQueue>,
}

impl Queues {
    fn new(hardware: &Hardware<'_>, wanted: Capacity, shared: bool) -> Result<Self> {
        let limits = &hardware.limits;
        let mut send = WorkQueue::new::<abi::SendWqe>(
            (wanted.max_send_wr, limits.max_qp_wr),
            (wanted.max_send_sge, limits.max_send_sge),
        )?;
        let mut receive = WorkQueue::new::<abi::ReceiveWqe>(
            (wanted.max_recv_wr, limits.max_qp_wr),
            (wanted.max_recv_sge, limits.max_recv_sge),
        )?;
        send.ring = send.ring.for_sending();
        receive.ring = receive.ring.after(&send.ring);
        Ok(Self {
            send,
            receive: (!shared).then_some(receive),
        })
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            max_send_wr: self.send.ring.depth(),
            max_send_sge: self.send.max_sge,
            max_recv_wr: self.receive.map_or(0, |queue| queue.ring.depth()),
            max_recv_sge: self.receive.map_or(0, |queue| queue.max_sge),
            max_inline_data: 0,
        }
    }

    fn pages(&self) -> usize {
        self.receive.unwrap_or(self.send).ring.end_page()
    }

    fn memory<'bound>(
        &self,
        hardware: &Hardware<'bound>,
        caller: Caller<'_, 'bound>,
    ) -> Result<Memory<'bound>> {
        let Caller::User(udata, _) = caller else {
            return Memory::allocate(hardware.dev(), caller.sleepable(), self.pages());
        };
        // An old provider would ring doorbells with the number, and not with the handle.
        if hardware.link.version >= abi::QPHANDLE_VERSION
            && udata.response_len() < size_of::<abi::QpResponse>()
        {
            return Err(EOPNOTSUPP);
        }
        let request: abi::QpRequest = udata.request(size_of::<abi::QpRequest>())?;
        let send_pages = self.send.ring.end_page();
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

#[pin_data]
pub(crate) struct Qp<'bound> {
    handle: Handle<'bound>,
    memory: Memory<'bound>,
    queues: Queues,
    kind: Type,
    number: u32,
    /// What the device last accepted or reported.
    #[pin]
    state: Mutex<State>,
    /// A copy of the state, and the Q_Key, for posting, which cannot take the mutex.
    posting_state: Atomic<u32>,
    qkey: Atomic<u32>,
    _pd: Pd<'bound>,
}

impl Qp<'_> {
    fn enter(&self, state: &mut State, next: State) {
        *state = next;
        self.posting_state.store(next as u32, Relaxed);
    }

    #[inline]
    fn has_reached(&self, state: State) -> bool {
        self.posting_state.load(Relaxed) >= state as u32
    }

    #[inline]
    fn ring(&self, doorbell: Doorbell) {
        self.handle.hardware.link.ring(doorbell, self.handle.id);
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
            // The stock provider cannot post to an unreliable connection.
            if kind == Type::Uc && (caller.context().is_some() || !hardware.has(abi::EXT_UC)) {
                return Err(EOPNOTSUPP);
            }
            let qp_type = kind.encode().ok_or(EOPNOTSUPP)?;
            let queues = Queues::new(hardware, request.capacity, request.srq.is_some())?;
            let total_chunks = queues.pages().try_into()?;
            let memory = queues.memory(hardware, caller)?;

            let capacity = queues.capacity();
            let command = abi::CreateQp {
                pdir_dma: memory.directory.dma_address(),
                pd_handle: request.pd.id(),
                send_cq_handle: request.send_cq.handle.id,
                recv_cq_handle: request.recv_cq.handle.id,
                srq_handle: request.srq.map_or(0, |srq| srq.handle.id),
                max_send_wr: capacity.max_send_wr,
                max_recv_wr: capacity.max_recv_wr,
                max_send_sge: capacity.max_send_sge,
                max_recv_sge: capacity.max_recv_sge,
                access_flags: abi::ACCESS_LOCAL_WRITE,
                total_chunks,
                send_chunks: queues.send.ring.pages().try_into()?,
                sq_sig_all: request.signal_all.into(),
                qp_type,
                is_srq: request.srq.is_some().into(),
                ..Default::default()
            };
            let has_handles = hardware.link.version >= abi::QPHANDLE_VERSION;
            let id = |it: &abi::CreatedQp| if has_handles { it.qp_handle } else { it.qpn };
            let (mut handle, created) =
                Handle::create(hardware, caller.sleepable(), Kind::Qp, command, id)?;
            if created.qpn > MAX_NUMBER || (kind == Type::Gsi && created.qpn != 1) {
                hardware.complain(fmt!("a new QP was given the number {:#x}", created.qpn));
                return Err(EIO);
            }
            handle.listen(Listener::Qp(request.events))?;
            caller.respond(&abi::QpResponse {
                qpn: created.qpn,
                qp_handle: handle.id,
            })?;

            Ok(try_pin_init!(Self {
                handle,
                memory,
                queues,
                kind,
                number: created.qpn,
                state <- new_mutex!(State::Reset, "vmw_pvrdma_rust::Qp"),
                posting_state: Atomic::new(State::Reset as u32),
                qkey: Atomic::new(0),
                _pd: request.pd.clone(),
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
        let result = hardware.execute(caller.sleepable(), command);
        if result.is_err()
            && attr_mask == abi::QP_STATE
            && next == State::Error
            && self.memory.is_kernel()
        {
            // The consumer is about to free the memory of its requests.
            return Err(hardware.fail(fmt!("QP {} did not stop", self.handle.id)));
        }
        result?;

        if let Some(qkey) = attributes.qkey {
            self.qkey.store(qkey, Relaxed);
        }
        self.enter(&mut state, next);
        // The provider empties the rings of a process.
        if next == State::Reset && self.memory.is_kernel() {
            let Queues { send, receive } = self.queues;
            for queue in [Some(send), receive].iter().flatten() {
                queue.ring.reset(&self.memory)?;
            }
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
        details.add(c"sq_depth", self.queues.send.ring.depth())?;
        details.add(c"sq_stride", self.queues.send.ring.stride())?;
        self.queues.receive.map_or(Ok(()), |queue| {
            details.add(c"rq_depth", queue.ring.depth())?;
            details.add(c"rq_stride", queue.ring.stride())
        })
    }
}

impl<'bound> SendQueue<Pvrdma<'bound>> for Qp<'bound> {
    fn write_send(&self, request: &SendRequest<'_, Pvrdma<'bound>>) -> Result {
        // A failed queue pair flushes whatever it is given, which is how queues are drained.
        let possible =
            wqe::supports(self.kind, &request.operation) || self.has_reached(State::Error);
        if !possible || !self.has_reached(State::ReadyToSend) {
            return Err(EINVAL);
        }
        self.queues
            .send
            .post_send(&self.memory, request, self.qkey.load(Relaxed))
    }

    fn ring_send(&self) {
        self.ring(Doorbell::Send);
    }
}

impl ReceiveQueue for Qp<'_> {
    fn write_receive(&self, request: &ReceiveRequest<'_>) -> Result {
        match &self.queues.receive {
            Some(queue) if self.has_reached(State::Init) => {
                queue.post_receive(&self.memory, request)
            }
            _ => Err(EINVAL),
        }
    }

    fn ring_receive(&self) {
        self.ring(Doorbell::Receive);
    }
}
