// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    abi,
    handle::{
        Handle,
        Kind,
        Listener, //
    },
    link::Doorbell,
    memory::Memory,
    pd::Pd,
    provider::{
        Caller,
        Pvrdma, //
    },
    wqe::WorkQueue, //
};
use kernel::prelude::*;
use rdma::{
    restrack::Details,
    srq::{
        self,
        Capacity, //
    },
    wr::{
        ReceiveQueue,
        ReceiveRequest, //
    },
    Sleepable, //
};

pub(crate) struct Srq<'bound> {
    pub(crate) handle: Handle<'bound>,
    memory: Memory<'bound>,
    queue: WorkQueue,
    _pd: Pd<'bound>,
}

impl<'bound> srq::Operations<Pvrdma<'bound>> for Srq<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: srq::Request<'_, Pvrdma<'bound>>,
    ) -> impl PinInit<Self, Error> {
        let (hardware, limits) = (&provider.hardware, &provider.hardware.limits);
        let queue = WorkQueue::new::<abi::ReceiveWqe>(
            (request.capacity.max_wr, limits.max_srq_wr),
            (request.capacity.max_sge, limits.max_srq_sge),
        )?;
        let memory = Memory::of_caller(hardware.dev(), caller, queue.ring.end_page())?;

        let command = abi::CreateSrq {
            pdir_dma: memory.directory.dma_address(),
            pd_handle: request.pd.id(),
            nchunks: memory.directory.page_count(),
            attrs: abi::SrqAttr {
                max_wr: queue.ring.depth(),
                max_sge: queue.max_sge,
                srq_limit: request.limit,
                reserved: 0,
            },
            ..Default::default()
        };
        let (mut handle, _) =
            Handle::create(hardware, caller.sleepable(), Kind::Srq, command, |it| {
                it.srqn
            })?;
        handle.listen(Listener::Srq(request.events))?;

        caller.respond(&abi::SrqResponse {
            srqn: handle.id,
            reserved: 0,
        })?;
        Ok(Self {
            handle,
            memory,
            queue,
            _pd: request.pd.clone(),
        })
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            max_wr: self.queue.ring.depth(),
            max_sge: self.queue.max_sge,
        }
    }

    fn set_limit(&self, sleepable: Sleepable, limit: u32) -> Result {
        let command = abi::ModifySrq {
            srq_handle: self.handle.id,
            attr_mask: abi::SRQ_LIMIT,
            attrs: abi::SrqAttr {
                srq_limit: limit,
                ..Default::default()
            },
        };
        self.handle.hardware.execute(sleepable, command)
    }

    fn limit(&self, sleepable: Sleepable) -> Result<u32> {
        let command = abi::QuerySrq {
            srq_handle: self.handle.id,
            reserved: [0; 4],
        };
        Ok(self.handle.hardware.execute(sleepable, command)?.srq_limit)
    }

    fn describe(&self, details: &Details) -> Result {
        details.add(c"handle", self.handle.id)?;
        details.add(c"depth", self.queue.ring.depth())?;
        details.add(c"stride", self.queue.ring.stride())
    }
}

impl ReceiveQueue for Srq<'_> {
    fn write_receive(&self, request: &ReceiveRequest<'_>) -> Result {
        self.queue.post_receive(&self.memory, request)
    }

    fn ring_receive(&self) {
        self.handle
            .hardware
            .link
            .ring(Doorbell::SharedReceive, self.handle.id);
    }
}
