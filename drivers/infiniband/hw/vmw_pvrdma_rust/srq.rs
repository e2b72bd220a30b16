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
    wqe::{
        self,
        Layout,
        ReceiveRing, //
    }, //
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
    _memory: Memory<'bound>,
    /// Missing for a process.
    ring: Option<ReceiveRing<'bound>>,
    layout: Layout,
    _pd: Pd<'bound>,
}

impl<'bound> srq::Operations<Pvrdma<'bound>> for Srq<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: srq::Request<'_, Pvrdma<'bound>>,
    ) -> impl PinInit<Self, Error> {
        let (hardware, limits) = (&provider.hardware, &provider.hardware.limits);
        if caller.context().is_none() && !hardware.has(abi::EXT_KERNEL_SRQ) {
            return Err(EOPNOTSUPP);
        }
        let layout = Layout::new::<abi::ReceiveWqe>(
            (request.capacity.max_wr, limits.max_srq_wr),
            (request.capacity.max_sge, limits.max_srq_sge),
        )?;
        let (memory, ring) = Memory::of_caller(hardware, caller, layout.shape)?;

        let command = abi::CreateSrq {
            pdir_dma: memory.directory.dma_address(),
            pd_handle: request.pd.id(),
            nchunks: memory.directory.page_count(),
            attrs: abi::SrqAttr {
                max_wr: layout.shape.depth,
                max_sge: layout.max_sge,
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
            _memory: memory,
            ring,
            layout,
            _pd: request.pd.clone(),
        })
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            max_wr: self.layout.shape.depth,
            max_sge: self.layout.max_sge,
        }
    }

    fn modify(&self, caller: Caller<'_, 'bound>, change: &srq::Change) -> Result {
        let command = abi::ModifySrq {
            srq_handle: self.handle.id,
            attr_mask: abi::SRQ_LIMIT,
            attrs: abi::SrqAttr {
                // The device cannot resize a queue, so nothing else is asked for.
                srq_limit: change.limit.ok_or(EINVAL)?,
                ..Default::default()
            },
        };
        self.handle.hardware.execute(caller.sleepable(), command)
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
        details.add(c"depth", self.layout.shape.depth)?;
        details.add(c"stride", self.layout.shape.stride)
    }
}

impl ReceiveQueue for Srq<'_> {
    #[inline]
    fn write_receive(&self, request: &ReceiveRequest<'_>) -> Result {
        wqe::post_receive(&self.handle, self.ring.as_ref(), request)
    }

    #[inline]
    fn ring_receive(&self) {
        wqe::announce(&self.handle, self.ring.as_ref(), Doorbell::SharedReceive);
    }
}
