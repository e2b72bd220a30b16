// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    abi,
    handle::{
        Handle,
        Kind,
        Listener, //
    },
    hardware::Hardware,
    link::Doorbell,
    memory::{
        Memory,
        QUEUE_REQUEST_LEN, //
    },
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
use kernel::{
    new_mutex,
    prelude::*,
    sync::Mutex, //
};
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

/// What resizing replaces.
struct Place<'bound> {
    memory: Memory<'bound>,
    layout: Layout,
}

#[pin_data]
pub(crate) struct Srq<'bound> {
    pub(crate) handle: Handle<'bound>,
    #[pin]
    place: Mutex<Place<'bound>>,
    /// Missing for a process.
    ring: Option<ReceiveRing<'bound>>,
    _pd: Pd<'bound>,
    _xrc_domain: Option<Pd<'bound>>,
}

fn layout(hardware: &Hardware<'_>, wanted: Capacity) -> Result<Layout> {
    Layout::new::<abi::ReceiveWqe>(
        (wanted.max_wr, hardware.limits.max_srq_wr),
        (wanted.max_sge, hardware.limits.max_srq_sge),
    )
}

impl<'bound> Srq<'bound> {
    /// Pins the place that a process wants its queue moved to.
    fn pin_place(&self, caller: Caller<'_, 'bound>, max_wr: u32) -> Result<Place<'bound>> {
        let (hardware, max_sge) = (&self.handle.hardware, self.place.lock().layout.max_sge);
        let (Caller::User(udata, _), true) = (caller, hardware.has(abi::EXT_RESHAPE)) else {
            return Err(EINVAL);
        };
        let layout = layout(hardware, Capacity { max_wr, max_sge })?;
        let memory = Memory::pin_ring(
            hardware,
            udata,
            udata.request(QUEUE_REQUEST_LEN)?,
            layout.shape,
        )?;
        Ok(Place { memory, layout })
    }
}

impl<'bound> srq::Operations<Pvrdma<'bound>> for Srq<'bound> {
    const RESIZABLE: bool = true;

    fn create(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: srq::Request<'_, Pvrdma<'bound>>,
    ) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let hardware = &provider.hardware;
            let layout = layout(hardware, request.capacity)?;
            let (memory, ring) = match caller {
                Caller::Kernel(sleepable) => {
                    hardware.require(abi::EXT_KERNEL_SRQ)?;
                    Memory::with_ring(hardware, sleepable, layout.shape)?
                }
                Caller::User(udata, _) => {
                    let place = udata.request(QUEUE_REQUEST_LEN)?;
                    (
                        Memory::pin_ring(hardware, udata, place, layout.shape)?,
                        None,
                    )
                }
            };
            let xrc_domain = request.xrc.as_ref().map(|xrc| xrc.xrcd.get().0.clone());
            let base = abi::CreateSrq {
                pdir_dma: memory.directory.dma_address(),
                pd_handle: request.pd.id(),
                nchunks: memory.directory.page_count(),
                attrs: abi::SrqAttr {
                    max_wr: layout.shape.depth,
                    max_sge: layout.max_sge,
                    srq_limit: request.limit,
                    reserved: 0,
                },
                srq_type: request
                    .xrc
                    .as_ref()
                    .map_or(abi::SRQT_BASIC, |_| abi::SRQT_XRC),
                ..Default::default()
            };
            let command = abi::CreateXrcSrq {
                base,
                domain_handle: xrc_domain.as_ref().map_or(0, Pd::id),
                cq_handle: request.xrc.map_or(0, |xrc| xrc.cq.handle.id),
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
            Ok(try_pin_init!(Self {
                handle,
                place <- new_mutex!(Place { memory, layout }, "vmw_pvrdma_rust::Srq"),
                ring,
                _pd: request.pd.clone(),
                _xrc_domain: xrc_domain,
            }))
        })
    }

    fn capacity(&self) -> Capacity {
        let layout = self.place.lock().layout;
        Capacity {
            max_wr: layout.shape.depth,
            max_sge: layout.max_sge,
        }
    }

    fn number(&self) -> u32 {
        self.handle.id
    }

    fn modify(&self, caller: Caller<'_, 'bound>, change: &srq::Change) -> Result {
        let hardware = &self.handle.hardware;
        // Pinning takes as long as the process likes, so it comes before the lock.
        let new = change
            .max_wr
            .map(|it| self.pin_place(caller, it))
            .transpose()?;
        let mut place = self.place.lock();
        if let Some(new) = new {
            let command = abi::MoveSrq {
                pdir_dma: new.memory.directory.dma_address(),
                handle: self.handle.id,
                depth: new.layout.shape.depth,
                nchunks: new.memory.directory.page_count(),
                reserved: 0,
            };
            hardware.execute(caller.sleepable(), command)?;
            *place = new;
        }
        let Some(srq_limit) = change.limit else {
            return Ok(());
        };
        let command = abi::ModifySrq {
            srq_handle: self.handle.id,
            attr_mask: abi::SRQ_LIMIT,
            attrs: abi::SrqAttr {
                srq_limit,
                ..Default::default()
            },
        };
        hardware
            .execute(caller.sleepable(), command)
            .map_err(|error| match change.max_wr {
                // The queue has moved, and its process is about to believe otherwise.
                Some(_) => hardware.fail(fmt!("SRQ {} refused a valid limit", self.handle.id)),
                None => error,
            })
    }

    fn limit(&self, sleepable: Sleepable) -> Result<u32> {
        let command = abi::QuerySrq {
            srq_handle: self.handle.id,
            reserved: [0; 4],
        };
        Ok(self.handle.hardware.execute(sleepable, command)?.srq_limit)
    }

    fn describe(&self, details: &Details) -> Result {
        let shape = self.place.lock().layout.shape;
        details.add(c"handle", self.handle.id)?;
        details.add(c"depth", shape.depth)?;
        details.add(c"stride", shape.stride)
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
