// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, as their consumer sees them.

use crate::{
    endpoint::Endpoint,
    engine::Engine,
    fifo::Fifo,
    request::{
        Queues,
        ReceiveRequest,
        SendRequest,
        MAX_INLINE, //
    },
    Loopback, //
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};
use rdma::{
    qp::{
        self,
        Capacity, //
    },
    support::task::Trigger,
    wr,
    Caller,
    Sleepable, //
};

pub(crate) const MAX_REQUESTS: u32 = 1 << 12;
pub(crate) const MAX_SGE: u32 = 16;

/// A queue pair. `engine` has its [`Endpoint`] for as long as it exists.
pub(crate) struct Qp {
    number: u32,
    capacity: Capacity,
    signal_all: bool,
    queues: Arc<SpinLockIrq<Queues>>,
    engine: Arc<Engine>,
    doorbell: Arc<Trigger>,
}

impl Qp {
    fn new<'bound>(
        device: &Loopback<'bound>,
        request: qp::Request<'_, Loopback<'bound>>,
    ) -> Result<Self> {
        if request.kind != qp::Type::Rc {
            return Err(EOPNOTSUPP);
        }
        let (capacity, signal_all) = (request.capacity, request.signal_all);
        if capacity.max_send_wr.max(capacity.max_recv_wr) > MAX_REQUESTS
            || capacity.max_send_sge.max(capacity.max_recv_sge) > MAX_SGE
            || capacity.max_inline_data > MAX_INLINE
        {
            return Err(EINVAL);
        }
        let queues = Queues {
            sends: Fifo::new(capacity.max_send_wr)?,
            receives: Fifo::new(capacity.max_recv_wr)?,
        };
        let queues = Arc::pin_init(new_spinlock_irq!(queues), GFP_KERNEL)?;
        let number = device.next_number();
        device
            .engine
            .add(Endpoint::new(number, queues.clone(), request)?)?;
        Ok(Self {
            number,
            capacity,
            signal_all,
            queues,
            engine: device.engine.clone(),
            doorbell: device.work.clone(),
        })
    }
}

impl<'bound> qp::Operations<Loopback<'bound>> for Qp {
    fn create(
        device: &Loopback<'bound>,
        _: Caller<'_, Loopback<'bound>>,
        request: qp::Request<'_, Loopback<'bound>>,
    ) -> impl PinInit<Self, Error> {
        Self::new(device, request)
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn modify(&self, _: Caller<'_, Loopback<'bound>>, change: &qp::Change) -> Result {
        self.engine.with(self.number, |it| it.modify(change))?;
        // There may be requests to flush now, here or at the peer.
        self.doorbell.schedule();
        Ok(())
    }

    fn query(&self, _: Sleepable) -> Result<qp::Attributes> {
        self.engine.with(self.number, |it| Ok(it.attributes()))
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.engine.remove(self.number);
        // The peer may be waiting for a receive that will never come.
        self.doorbell.schedule();
    }
}

impl<'bound> wr::SendQueue<Loopback<'bound>> for Qp {
    fn write_send(&self, request: &wr::SendRequest<'_, Loopback<'bound>>) -> Result {
        let request = SendRequest::new(request, self.signal_all)?;
        self.queues.lock().sends.push(request)
    }

    fn ring_send(&self) {
        self.doorbell.schedule();
    }
}

impl wr::ReceiveQueue for Qp {
    fn write_receive(&self, request: &wr::ReceiveRequest<'_>) -> Result {
        self.queues
            .lock()
            .receives
            .push(ReceiveRequest::new(request))
    }

    fn ring_receive(&self) {
        self.doorbell.schedule();
    }
}
