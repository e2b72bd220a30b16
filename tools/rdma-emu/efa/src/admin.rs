// SPDX-License-Identifier: GPL-2.0

//! The three admin queues: commands, responses, and asynchronous events.

use std::collections::VecDeque;
use std::mem::offset_of;
use std::time::{Duration, Instant};

use log::debug;
use rdma_emu_memory::GuestMemory;
use rdma_emu_model::{Refusal, ensure};
use rdma_emu_pci::Bus;
use zerocopy::{FromBytes, IntoBytes};

use crate::abi;
use crate::limits::{MAX_EQ, MAX_EQ_DEPTH};
use crate::ring::Ring;

const SHORT_COMMAND_SIZE: usize = size_of::<abi::ShortEntry>();
const LONG_COMMAND_SIZE: usize = size_of::<abi::LongEntry>();
/// Of a response, and of an asynchronous event.
const RESULT_SIZE: usize = size_of::<abi::Completion>();
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(1);

/// A command, copied out of the guest.
pub(crate) struct Command {
    pub(crate) header: abi::CommandHeader,
    pub(crate) is_intact: bool,
    /// As much as the longest command that the device knows has.
    pub(crate) body: [u8; SHORT_COMMAND_SIZE - size_of::<abi::CommandHeader>()],
}

/// A ring that the device fills, and the MSI-X vector that announces its entries.
pub(crate) struct Outbound {
    ring: Ring,
    vector: u32,
}

impl Outbound {
    pub(crate) fn new(base: u64, caps: u32) -> Result<Self, Refusal> {
        // The register of the notice queue has the same fields.
        let shape = abi::CompletionQueueShape::from_raw(caps);
        let (entry_size, vector) = (usize::from(shape.entry_size), u32::from(shape.vector));
        ensure(entry_size == RESULT_SIZE, "the entry size is wrong")?;
        ensure(vector <= MAX_EQ.into(), "there is no such vector")?;
        let ring = Ring::new(base, shape.depth.into(), MAX_EQ_DEPTH, entry_size)?;
        Ok(Self { ring, vector })
    }
}

#[derive(Default)]
pub(crate) struct Admin {
    commands: Option<Ring>,
    pub(crate) responses: Option<Outbound>,
    pub(crate) events: Option<Outbound>,
    pub(crate) events_consumed: u16,
    pub(crate) enabled_groups: u32,
    waiting: VecDeque<abi::NoticeHeader>,
    next_keep_alive: Option<Instant>,
    pub(crate) masked: bool,
    /// The vectors to raise once they are not masked.
    pending: u32,
}

impl Admin {
    pub(crate) fn set_commands(
        &mut self,
        version: u8,
        base: u64,
        caps: u32,
    ) -> Result<(), Refusal> {
        let entry_size = match u32::from(version) {
            ..abi::LONG_VERSION => SHORT_COMMAND_SIZE,
            _ => LONG_COMMAND_SIZE,
        };
        let shape = abi::CommandQueueShape::from_raw(caps);
        ensure(
            usize::from(shape.entry_size) == entry_size,
            "the entry size is wrong",
        )?;
        self.commands = Some(Ring::new(
            base,
            shape.depth.into(),
            MAX_EQ_DEPTH,
            entry_size,
        )?);
        Ok(())
    }

    /// Takes the next of the commands that a doorbell of `producer` announces.
    pub(crate) fn next_command(
        &mut self,
        memory: &GuestMemory,
        producer: u16,
    ) -> Result<Option<Command>, Refusal> {
        let ring = self.commands.as_mut().filter(|_| self.responses.is_some());
        let ring = ring.ok_or(Refusal::Invalid("the admin queues are not set up"))?;
        let announced = ring.announced(producer);
        ensure(
            announced <= ring.depth,
            "more commands than the queue holds",
        )?;
        if announced == 0 {
            return Ok(None);
        }
        let mut entry = [0; LONG_COMMAND_SIZE];
        memory.read(ring.advance(), &mut entry[..ring.entry_size])?;

        let (header, _) = abi::LongHeader::read_from_prefix(&entry).unwrap_or_default();
        let (mut start, mut is_intact) = (size_of::<abi::CommandHeader>(), true);
        if ring.entry_size == LONG_COMMAND_SIZE {
            start = size_of::<abi::LongHeader>();
            entry[offset_of!(abi::LongHeader, checksum)..][..size_of::<u16>()].fill(0);
            is_intact = header.checksum == abi::checksum(&entry);
        }
        Ok(Some(Command {
            header: header.common,
            is_intact,
            body: std::array::from_fn(|index| entry[start + index]),
        }))
    }

    /// Publishes a response. With `sign`, it gets a checksum unless a fault has given it one.
    pub(crate) fn respond(
        &mut self,
        memory: &GuestMemory,
        mut response: abi::Completion,
        sign: bool,
    ) -> Result<(), Refusal> {
        let Some(Outbound { ring, vector }) = &mut self.responses else {
            return Ok(());
        };
        response.acq_common_descriptor.flags = ring.phase();
        if sign && response.acq_common_descriptor.checksum == 0 {
            response.acq_common_descriptor.checksum = abi::checksum(response.as_bytes());
        }
        self.pending |= 1 << *vector;
        Ok(ring.publish(
            memory,
            response.as_bytes(),
            offset_of!(abi::CompletionHeader, flags),
        )?)
    }

    pub(crate) fn is_enabled(&self, group: u16) -> bool {
        self.enabled_groups & (1 << group) != 0
    }

    pub(crate) fn report(&mut self, event: abi::NoticeHeader) {
        self.waiting.push_back(event);
    }

    pub(crate) fn has_backlog(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.next_keep_alive
    }

    /// Publishes the events that there is room for, and raises the interrupts that are due.
    pub(crate) fn run(&mut self, bus: &mut Bus, now: Instant) {
        if self.next_keep_alive.take_if(|time| *time <= now).is_some() && !self.has_backlog() {
            self.report(abi::NoticeHeader {
                group: abi::ADMIN_KEEP_ALIVE,
                ..Default::default()
            });
        }
        self.next_keep_alive = self
            .is_enabled(abi::ADMIN_KEEP_ALIVE)
            .then(|| self.next_keep_alive.unwrap_or(now + KEEP_ALIVE_INTERVAL));

        while let Some(Outbound { ring, vector }) = &mut self.events {
            let unread = (ring.position as u16).wrapping_sub(self.events_consumed);
            let next = (u32::from(unread) < ring.depth).then(|| self.waiting.pop_front());
            let Some(header) = next.flatten() else { break };
            let mut event = abi::Notice {
                aenq_common_desc: header,
                ..Default::default()
            };
            event.aenq_common_desc.flags = ring.phase();
            self.pending |= 1 << *vector;
            let phase = offset_of!(abi::NoticeHeader, flags);
            if let Err(fault) = ring.publish(&bus.memory, event.as_bytes(), phase) {
                debug!("lost an event of group {}: {fault}", header.group);
            }
        }
        if !self.masked {
            bus.interrupts.raise(std::mem::take(&mut self.pending));
        }
    }
}
