// SPDX-License-Identifier: GPL-2.0

//! The memory that a queue pair shares with its process, and what a doorbell does with it.

use crate::{
    abi::{
        Command,
        Request,
        Response,
        QUEUE_SIZE, //
    },
    cq::{
        Cq,
        Signal, //
    },
    handles::Context,
    journal::Tag,
    Mirror, //
};
use kernel::{
    io::{
        io_project,
        Io, //
    },
    prelude::*,
    sync::Arc, //
};
use rdma::{
    event::{
        DeviceEvents,
        PortEvent, //
    },
    mmap::{
        Entry,
        Mapping, //
    },
    mr::{
        Access,
        AccessFlags, //
    },
    support::mm::SharedMemory,
    umem::Umem,
    Udata, //
};

pub(crate) struct Queue<'bound> {
    shared: SharedMemory,
    _offer: Entry,
    pinned: Option<Umem<'bound>>,
    signal: Arc<Signal>,
    events: DeviceEvents,
}

impl<'b> Queue<'b> {
    pub(crate) fn new(
        mirror: &Mirror<'b>,
        (udata, context): (Udata<'_>, &Context),
        tag: &Tag,
        request: &Request,
        cq: &Cq,
    ) -> Result<Self> {
        let access = if request.has(Request::READ_ONLY) {
            AccessFlags::empty()
        } else {
            Access::LocalWrite.into()
        };
        let pin = || Umem::pin(mirror.dev, udata, request.address, request.len, access);
        let shared = SharedMemory::new(udata.sleepable(), QUEUE_SIZE)?;
        let offer = context.queues.offer(
            udata.sleepable(),
            Mapping::Shared(shared.clone()),
            QUEUE_SIZE,
        )?;
        udata.respond(&Response {
            id: tag.id.into(),
            offset: offer.offset(),
        })?;
        Ok(Self {
            shared,
            _offer: offer,
            pinned: (request.len > 0).then(pin).transpose()?,
            signal: cq.signal.clone(),
            events: mirror.events.clone(),
        })
    }

    pub(crate) fn run(&self) -> Result {
        const DATA: usize = size_of::<Command>();

        let command: Command = io_project!(&self.shared, [try: 0..DATA])
            .try_cast()?
            .copy_read();
        let (len, offset) = (command.len as usize, command.operand as usize);
        let data = io_project!(&self.shared, [try: DATA..DATA.saturating_add(len)]);
        let mut bytes = KVec::from_elem(0, len, GFP_KERNEL)?;
        match (command.operation, &self.pinned) {
            (Command::READ, Some(pinned)) => {
                pinned.read(offset, &mut bytes)?;
                data.copy_from_slice(&bytes);
            }
            (Command::WRITE, Some(pinned)) => {
                data.copy_to_slice(&mut bytes);
                pinned.write(offset, &bytes)?;
            }
            (Command::PORT_EVENT, _) => self
                .events
                .port(command.operand.try_into()?, PortEvent::PkeyChange)?,
            _ => return Err(EINVAL),
        }
        self.signal.complete();
        Ok(())
    }
}
