// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    abi::{
        self,
        Cqe, //
    },
    context,
    cqe,
    handle::{
        Handle,
        Kind,
        Listener, //
    },
    limits,
    link::Doorbell,
    memory::Memory,
    provider::{
        Caller,
        Pvrdma, //
    },
    ring::Ring, //
};
use kernel::prelude::*;
use rdma::{
    cq::{
        self,
        Notify, //
    },
    port::Gid,
    restrack::Details,
    source_gid,
    wc::Completions,
    wr::Cookie,
    Sleepable, //
};

pub(crate) struct Cq<'bound> {
    pub(crate) handle: Handle<'bound>,
    memory: Memory<'bound>,
    ring: Ring,
    source_gids: bool,
}

impl<'bound> Cq<'bound> {
    fn new(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: cq::Request,
        source_gids: bool,
    ) -> Result<Self> {
        let hardware = &provider.hardware;
        let (entry_size, options) = match source_gids {
            true => (
                abi::LARGE_CQE_SIZE,
                [abi::LARGE_CQE_SIZE as u16, abi::CQ_SOURCE_GID],
            ),
            false => (size_of::<Cqe>(), [0; 2]),
        };
        let ring = Ring::new(
            limits::round_up(request.entries, hardware.limits.max_cqe)?,
            entry_size,
        )?;
        let memory = Memory::of_caller(hardware.dev(), caller, ring.end_page())?;

        let command = abi::CreateCq {
            pdir_dma: memory.directory.dma_address(),
            ctx_handle: context::handle_of(caller),
            cqe: ring.depth(),
            nchunks: memory.directory.page_count(),
            reserved: options,
        };
        let (mut handle, created) =
            Handle::create(hardware, caller.sleepable(), Kind::Cq, command, |it| {
                it.cq_handle
            })?;
        if created.cqe != ring.depth() {
            hardware.complain(fmt!(
                "a CQ of {} entries was given {}",
                ring.depth(),
                created.cqe
            ));
            return Err(EIO);
        }
        handle.listen(Listener::Cq(request.events))?;

        caller.respond(&abi::CqResponse {
            cqn: handle.id,
            reserved: 0,
        })?;
        Ok(Self {
            handle,
            memory,
            ring,
            source_gids,
        })
    }

    /// Hands entries over until there is no more room. Returns how many left the ring.
    #[inline]
    fn deliver(&self, completions: &mut Completions<'_>) -> Result<u32> {
        self.ring.consume(&self.memory, |offset| {
            if completions.is_full() {
                return Ok(false);
            }
            let cqe: Cqe = self.memory.read(offset)?;
            let gid = self
                .source_gids
                .then(|| self.memory.read(offset + size_of::<Cqe>()));
            let completion = cqe::decode(&cqe, gid.transpose()?.map(Gid));
            let (hardware, qp) = (&self.handle.hardware, completion.qp_handle);
            match completions.push(&completion) {
                Ok(()) => {}
                Err(EPROTO) => {
                    hardware.fail(fmt!("a completion for QP {qp} went missing"));
                }
                // A bad entry is passed over, or it would hold up all that follow.
                Err(error) => hardware.complain(fmt!("bad completion for QP {qp}: {error:?}")),
            }
            Ok(true)
        })
    }

    /// Unwraps the outcome of an operation on the ring, which has no caller to fail to.
    #[inline]
    fn checked<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|_| {
            self.handle
                .hardware
                .complain(fmt!("CQ {} has bad indices", self.handle.id));
            T::default()
        })
    }

    #[inline]
    fn ring(&self, doorbell: Doorbell) {
        self.handle.hardware.link.ring(doorbell, self.handle.id);
    }
}

impl<'bound> cq::Operations<Pvrdma<'bound>> for Cq<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: cq::Request,
    ) -> impl PinInit<Self, Error> {
        Self::new(provider, caller, request, false)
    }

    fn entries(&self) -> u32 {
        self.ring.depth()
    }

    fn describe(&self, details: &Details) -> Result {
        details.add(c"handle", self.handle.id)?;
        details.add(c"cqe_size", self.ring.stride())?;
        details.add(c"pages", self.memory.directory.page_count())
    }
}

impl<'bound> source_gid::Operations<Pvrdma<'bound>> for Cq<'bound> {
    fn create_with_source_gids(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        request: cq::Request,
    ) -> impl PinInit<Self, Error> {
        Self::new(provider, Caller::Kernel(sleepable), request, true)
    }
}

impl<'bound> cq::KernelOperations<Pvrdma<'bound>> for Cq<'bound> {
    fn poll(&self, completions: &mut Completions<'_>) {
        self.checked(self.deliver(completions).and_then(|_| {
            if completions.is_full() {
                return Ok(0);
            }
            // VMware's device may hold completions back until it is asked.
            self.ring(Doorbell::Poll);
            self.deliver(completions)
        }));
    }

    fn arm(&self, notify: Notify) -> bool {
        self.ring(match notify {
            Notify::Next => Doorbell::Arm,
            Notify::Solicited => Doorbell::ArmSolicited,
        });
        // If the write is posted, an entry can slip in between this check and its arrival. A device
        // that posts writes then sends the notification when the write arrives.
        self.checked(self.ring.is_empty(&self.memory).map(|empty| !empty))
    }

    fn purge(&self, qp_handle: u32, removed: &mut dyn FnMut(Cookie)) {
        self.checked(self.ring.retain::<Cqe>(&self.memory, |offset| {
            let cqe: Cqe = self.memory.read(offset)?;
            let keep = cqe::qp_handle(&cqe) != qp_handle;
            if !keep {
                removed(Cookie(cqe.wr_id));
            }
            Ok(keep)
        }));
    }
}
