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
    hardware::Hardware,
    limits,
    link::Doorbell,
    memory::{
        Memory,
        QUEUE_REQUEST_LEN, //
    },
    provider::{
        Caller,
        Pvrdma, //
    },
    ring::{
        Ring,
        Shape, //
    }, //
};
use kernel::{
    io::Io,
    new_mutex,
    prelude::*,
    sync::Mutex, //
};
use rdma::{
    cq::{
        self,
        Notify, //
    },
    port::Gid,
    restrack::Details,
    source_gid,
    support::dma::Entry,
    wc::{
        Completions,
        Status, //
    },
    wr::Cookie,
    Sleepable,
    Udata, //
};

/// What resizing replaces.
struct Place<'bound> {
    memory: Memory<'bound>,
    shape: Shape,
}

#[pin_data]
pub(crate) struct Cq<'bound> {
    pub(crate) handle: Handle<'bound>,
    #[pin]
    place: Mutex<Place<'bound>>,
    /// Missing for a process.
    ring: Option<Ring<'bound>>,
}

/// Returns the device's flags for a queue of which a process has said `request`.
fn user_flags(hardware: &Hardware<'_>, request: &abi::ExtendedCqRequest) -> Result<abi::CqFlags> {
    let offered = |extension, flag| if hardware.has(extension) { flag } else { 0 };
    let known = offered(abi::EXT_USER_QUEUES, abi::USER_CQ_EXTENDED)
        | offered(abi::EXT_SOURCE_GID, abi::USER_CQ_SOURCE_GID);
    if request.flags & !known != 0 || request.reserved != 0 {
        return Err(EOPNOTSUPP);
    }
    Ok(abi::CqFlags::from_raw(0)
        .with_extended(request.flags & abi::USER_CQ_EXTENDED != 0)
        .with_source_gid(request.flags & abi::USER_CQ_SOURCE_GID != 0))
}

impl<'bound> Cq<'bound> {
    fn new(
        provider: &Pvrdma<'bound>,
        caller: Caller<'_, 'bound>,
        request: cq::Request,
        source_gids: bool,
    ) -> Result<impl PinInit<Self, Error> + use<'bound>> {
        let hardware = &provider.hardware;
        let (flags, user) = match caller {
            Caller::Kernel(_) => (abi::CqFlags::from_raw(0).with_source_gid(source_gids), None),
            Caller::User(udata, _) => {
                let user = udata.request(QUEUE_REQUEST_LEN)?;
                (user_flags(hardware, &user)?, Some((udata, user.base)))
            }
        };
        // Without the extension the only vector is 0.
        let flags = flags
            .with_vector(request.vector.try_into()?)
            .with_timestamps(request.flags.contains(cq::Flag::Timestamps));
        if flags.timestamps() && !flags.extended() {
            return Err(EOPNOTSUPP);
        }
        let (entry_size, options) = match flags.source_gid() || flags.timestamps() {
            true => (
                abi::LARGE_CQE_SIZE,
                [abi::LARGE_CQE_SIZE as u16, flags.into_raw()],
            ),
            false => (size_of::<Cqe>(), [0, flags.into_raw()]),
        };
        let shape = Shape::new(
            limits::round_up(request.entries, hardware.limits.max_cqe)?,
            entry_size,
        )?;
        let (memory, mut ring) = match user {
            Some((udata, place)) => (Memory::pin_ring(hardware, udata, place, shape)?, None),
            None => Memory::with_ring(hardware, caller.sleepable(), shape)?,
        };
        let command = abi::CreateCq {
            pdir_dma: memory.directory.dma_address(),
            ctx_handle: context::handle_of(caller),
            cqe: shape.depth,
            nchunks: memory.directory.page_count(),
            reserved: options,
        };
        let (mut handle, created) =
            Handle::create(hardware, caller.sleepable(), Kind::Cq, command, |it| {
                it.cq_handle
            })?;
        // The device has the last word on the depth, and the stock provider takes it from us.
        let granted = shape.deepened(created.cqe);
        let Some(granted) = granted.filter(|it| !flags.extended() || it.depth == shape.depth)
        else {
            hardware.complain(fmt!(
                "a CQ of {} entries was given {}",
                shape.depth,
                created.cqe
            ));
            return Err(EIO);
        };
        if let Some(ring) = &mut ring {
            ring.deepen(granted);
        }
        handle.listen(Listener::Cq(request.events))?;

        caller.respond(&abi::CqResponse {
            cqn: handle.id,
            reserved: 0,
        })?;
        Ok(try_pin_init!(Self {
            handle,
            place <- new_mutex!(Place { memory, shape: granted }, "vmw_pvrdma_rust::Cq"),
            ring,
        }))
    }

    /// Hands `entry` to the consumer.
    #[inline]
    fn deliver(&self, entry: Entry<'_, Cqe>, completions: &mut Completions<'_>) {
        let completion = cqe::decode(entry.head());
        if completion.status == Status::General {
            self.report_unknown_error();
        }
        let arrival =
            |it: &mut _| cqe::decode_arrival(entry.head(), || self.source_gid(&entry), it);
        if let Err(error) = completions.push_with(&completion, arrival) {
            self.reject(error);
        }
    }

    #[inline]
    fn source_gid(&self, entry: &Entry<'_, Cqe>) -> Option<Gid> {
        // A small entry ends before it.
        if self.ring.as_ref()?.stride() < abi::LARGE_CQE_SIZE {
            return None;
        }
        // Words take fewer reads than bytes.
        let words: [u64; 2] = entry.tail::<u64>().try_cast().ok()?.copy_read();
        FromBytes::read_from_bytes(words.as_bytes()).ok().map(Gid)
    }

    #[cold]
    fn report_unknown_error(&self) {
        let (hardware, cq) = (&self.handle.hardware, self.handle.id);
        hardware.complain(fmt!("a completion on CQ {cq} has an unknown error"));
    }

    /// Deals with an entry that the abstractions found fault with.
    #[cold]
    fn reject(&self, error: Error) {
        let (hardware, cq) = (&self.handle.hardware, self.handle.id);
        if error == EMSGSIZE {
            hardware.complain(fmt!("a message on CQ {cq} does not fit its buffer"));
        } else if error == EPROTO {
            hardware.fail(fmt!("a completion on CQ {cq} went missing"));
        } else {
            // Some request has probably lost its completion to this one.
            hardware.fail(fmt!("bad completion on CQ {cq}: {error:?}"));
        }
    }

    /// Runs an operation on the ring, which has no caller to fail to.
    #[inline]
    fn with_ring<T: Default>(&self, operation: impl FnOnce(&Ring<'bound>) -> Result<T>) -> T {
        self.ring
            .as_ref()
            .ok_or(EINVAL)
            .and_then(operation)
            .unwrap_or_else(|_| {
                self.give_up();
                T::default()
            })
    }

    #[cold]
    fn give_up(&self) {
        self.handle
            .hardware
            .fail(fmt!("CQ {} has bad indices", self.handle.id));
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
        pin_init::pin_init_scope(move || Self::new(provider, caller, request, false))
    }

    fn entries(&self) -> u32 {
        self.place.lock().shape.depth
    }

    fn flags(provider: &Pvrdma<'bound>) -> cq::Flags {
        match provider.hardware.has(abi::EXT_USER_QUEUES) {
            true => cq::Flag::Timestamps.into(),
            false => cq::Flags::empty(),
        }
    }

    fn describe(&self, details: &Details) -> Result {
        let place = self.place.lock();
        details.add(c"handle", self.handle.id)?;
        details.add(c"cqe_size", place.shape.stride)?;
        details.add(c"pages", place.memory.directory.page_count())
    }
}

impl<'bound> cq::Resize<Pvrdma<'bound>> for Cq<'bound> {
    fn resize(&self, udata: Udata<'_>, entries: u32) -> Result {
        let (hardware, stride) = (&self.handle.hardware, self.place.lock().shape.stride);
        let depth = limits::round_up(entries, hardware.limits.max_cqe)?;
        let shape = Shape::new(depth, stride as usize)?;
        let memory = Memory::pin_ring(hardware, udata, udata.request(QUEUE_REQUEST_LEN)?, shape)?;
        let command = abi::MoveCq {
            pdir_dma: memory.directory.dma_address(),
            handle: self.handle.id,
            depth,
            nchunks: memory.directory.page_count(),
            reserved: 0,
        };
        // Pinning takes as long as the process likes, so it comes before the lock.
        let mut place = self.place.lock();
        hardware.execute(udata.sleepable(), command)?;
        *place = Place { memory, shape };
        Ok(())
    }
}

impl<'bound> source_gid::Operations<Pvrdma<'bound>> for Cq<'bound> {
    fn create_with_source_gids(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        request: cq::Request,
    ) -> impl PinInit<Self, Error> {
        let caller = Caller::Kernel(sleepable);
        pin_init::pin_init_scope(move || Self::new(provider, caller, request, true))
    }
}

impl<'bound> cq::KernelOperations<Pvrdma<'bound>> for Cq<'bound> {
    #[inline]
    fn poll(&self, completions: &mut Completions<'_>) {
        self.with_ring(|ring| {
            // VMware's device may hold completions back until it is asked.
            if !ring.quiet && ring.len()? < completions.room() {
                self.ring(Doorbell::Poll);
            }
            ring.consume(|entry| {
                self.deliver(entry, completions);
                !completions.is_full()
            })
        });
    }

    fn arm(&self, notify: Notify) -> bool {
        self.ring(match notify {
            Notify::Next => Doorbell::Arm,
            Notify::Solicited => Doorbell::ArmSolicited,
        });
        // If the write is posted, an entry can slip in between this check and its arrival. A device
        // that posts writes then sends the notification when the write arrives.
        self.with_ring(|ring| ring.is_empty().map(|empty| !empty))
    }

    fn purge(&self, qp_handle: u32, removed: &mut dyn FnMut(Cookie)) {
        self.with_ring(|ring| {
            ring.retain(|cqe: &Cqe| {
                let keep = cqe::qp_handle(cqe.qp) != qp_handle;
                if !keep {
                    removed(Cookie(cqe.wr_id));
                }
                keep
            })
        });
    }
}
