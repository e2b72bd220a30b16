// SPDX-License-Identifier: GPL-2.0

//! Completion queues. The kernel allocates them, and their process polls and arms them.

use crate::{
    abi::{
        self,
        flag_if, //
    },
    context::Context,
    counters::Counter,
    features::Features,
    handle::{
        Handle,
        Object, //
    },
    hardware::Hardware,
    provider::{
        Caller,
        Efa, //
    },
    window::Place, //
};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    cq,
    mmap::{
        Entry,
        Mapping, //
    },
    support::dma::{
        UserBuffer,
        UserPages, //
    },
    Sleepable,
    Udata, //
};

const ENTRY_SIZE: u32 = 16;

/// An entry with room for the GID of a sender.
const LARGE_ENTRY_SIZE: u32 = 32;

/// Checks what a provider wants, and returns the bytes of an entry in each sub-CQ together.
fn bytes_per_entry(features: &Features, wanted: &abi::CqRequest, entries: u32) -> Result<usize> {
    const FLAGS: u8 = abi::CREATE_CQ_WITH_COMPLETION_CHANNEL | abi::CREATE_CQ_WITH_SGID;

    if wanted.comp_mask != 0 || wanted.flags & !FLAGS != 0 {
        return Err(EOPNOTSUPP);
    }
    let holds_entries = match wanted.cq_entry_size {
        ENTRY_SIZE => wanted.flags & abi::CREATE_CQ_WITH_SGID == 0,
        size => size == LARGE_ENTRY_SIZE,
    };
    let queues = &features.queues;
    let fits = entries <= queues.max_cq_depth && wanted.num_sub_cqs == queues.sub_cqs_per_cq;
    if !holds_entries || !fits || wanted.reserved_58 != [0; 5] {
        return Err(EINVAL);
    }
    Ok(usize::from(wanted.num_sub_cqs) * wanted.cq_entry_size as usize)
}

/// A queue in the device.
struct Created<'bound> {
    handle: Handle<'bound, UserBuffer<'bound>>,
    response: abi::CreatedCq,
    pages: UserPages,
    size: usize,
}

impl<'bound> Created<'bound> {
    /// Creates a queue whose memory holds as many entries as the device then says it has.
    ///
    /// That may be more than was asked for. The C driver never looks, so whether a device means it
    /// is unknown: the process gets the depth that it asked for, and the device gets the room.
    fn new(
        hardware: &Arc<Hardware<'bound>>,
        sleepable: Sleepable,
        mut command: abi::CreateCq,
        bytes_per_entry: usize,
    ) -> Result<Self> {
        let bytes = |depth: u16| bytes_per_entry.saturating_mul(depth.into());
        let mut depth = command.sub_cq_depth;
        for _ in 0..2 {
            let memory = UserBuffer::new(hardware.dev(), sleepable, bytes(depth))?;
            command.cq_ba = memory.dma_address().into();
            let response = hardware.execute(sleepable, command)?;
            let object = Object::new(abi::ADMIN_DESTROY_CQ, response.cq_idx);
            let created = Self {
                pages: memory.pages(),
                size: memory.size(),
                handle: Handle::new(hardware, object, memory),
                response,
            };
            depth = response.sub_cq_actual_depth;
            if bytes(depth) <= created.size {
                return Ok(created);
            }
        }
        Err(hardware.reject(fmt!(
            "a CQ of {} entries was given {depth}",
            command.sub_cq_depth
        )))
    }
}

pub(crate) struct Cq<'bound> {
    handle: Handle<'bound, UserBuffer<'bound>>,
    entries: u32,
    _offers: (Entry, Option<Place>),
}

impl<'bound> Cq<'bound> {
    /// Returns the device's number for the queue.
    pub(crate) fn index(&self) -> u32 {
        self.handle.object.id
    }

    fn new(
        provider: &Efa<'bound>,
        udata: Udata<'_>,
        context: &Context<'bound>,
        request: cq::Request,
    ) -> Result<Self> {
        let (hardware, sleepable) = (&provider.hardware, udata.sleepable());
        let wanted: abi::CqRequest = udata.request(offset_of!(abi::CqRequest, flags))?;
        let bytes_per_entry = bytes_per_entry(&provider.features, &wanted, request.entries)?;
        let event_queue = match wanted.flags & abi::CREATE_CQ_WITH_COMPLETION_CHANNEL {
            0 => None,
            _ => Some(
                *provider
                    .event_queues
                    .get(request.vector as usize)
                    .ok_or(EOPNOTSUPP)?,
            ),
        };

        let source_gids = wanted.flags & abi::CREATE_CQ_WITH_SGID != 0;
        let mode = abi::CqMode::zeroed().with_interrupts(event_queue.is_some());
        let format = abi::CqeFormat::zeroed()
            .with_source_gid(source_gids)
            .try_with_words(wanted.cq_entry_size as usize / size_of::<u32>())?;
        let command = abi::CreateCq {
            cq_caps_1: mode.into(),
            cq_caps_2: format.into(),
            sub_cq_depth: request.entries.try_into()?,
            eqn: event_queue.unwrap_or(0),
            num_sub_cqs: wanted.num_sub_cqs,
            uar: context.uar,
            ..Default::default()
        };
        let Created {
            handle,
            response: created,
            pages,
            size,
        } = Created::new(hardware, sleepable, command, bytes_per_entry)?;
        let index = created.cq_idx;
        let ring = context
            .mappings
            .offer(sleepable, Mapping::Memory(pages), size)?;

        let doorbell = abi::CreatedCqFlags::from(created.flags)
            .has_doorbell()
            .then(|| {
                provider
                    .windows
                    .doorbell(context, sleepable, created.db_offset)
            })
            .transpose()?;
        udata.respond(&abi::CqResponse {
            comp_mask: flag_if(doorbell.is_some(), abi::CREATE_CQ_RESP_DB_OFF),
            q_mmap_key: ring.offset(),
            q_mmap_size: size as u64,
            cq_idx: index,
            db_off: doorbell.as_ref().map_or(0, |it| it.offset),
            db_mmap_key: doorbell.as_ref().map_or(0, |it| it.entry.offset()),
            ..Default::default()
        })?;

        // This comes last, as only the destructor undoes it.
        hardware
            .cqs
            .insert(index.into(), request.events)
            .map_err(|error| match error {
                EEXIST => hardware.fail(fmt!("CQ {index} was given out twice")),
                _ => error,
            })?;
        Ok(Self {
            handle,
            entries: request.entries,
            _offers: (ring, doorbell),
        })
    }
}

impl<'bound> cq::Operations<Efa<'bound>> for Cq<'bound> {
    fn create(
        provider: &Efa<'bound>,
        caller: Caller<'_, 'bound>,
        request: cq::Request,
    ) -> impl PinInit<Self, Error> {
        provider.for_process(caller, Counter::CqErrors, |udata, context| {
            Self::new(provider, udata, context, request)
        })
    }

    fn entries(&self) -> u32 {
        self.entries
    }
}

impl Drop for Cq<'_> {
    fn drop(&mut self) {
        self.handle.hardware.cqs.remove(self.index());
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_cq)]
mod tests {
    use super::*;

    fn size(cq_entry_size: u32, flags: u8, num_sub_cqs: u16, entries: u32) -> Result<usize> {
        let mut features = Features::default();
        (features.queues.max_cq_depth, features.queues.sub_cqs_per_cq) = (8, 2);
        let wanted = abi::CqRequest {
            cq_entry_size,
            flags,
            num_sub_cqs,
            ..Default::default()
        };
        bytes_per_entry(&features, &wanted, entries)
    }

    #[test]
    fn a_source_gid_needs_the_large_entry() {
        let sized = |(entry, source_gids)| size(entry, flag_if(source_gids, 2), 2, 8);
        assert_eq!(
            [(16, false), (32, false), (32, true)].map(sized),
            [32, 64, 64].map(Ok)
        );
        assert_eq!(
            [(16, true), (0, false), (24, false), (64, true)].map(sized),
            [Err(EINVAL); 4]
        );
    }

    #[test]
    fn the_shape_is_the_devices() {
        assert_eq!([size(16, 0, 1, 8), size(16, 0, 2, 9)], [Err(EINVAL); 2]);
        assert_eq!(size(16, 4, 2, 8), Err(EOPNOTSUPP));
    }
}
