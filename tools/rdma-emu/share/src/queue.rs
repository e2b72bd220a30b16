// SPDX-License-Identifier: GPL-2.0

//! A split virtqueue, from the device's side. All that is in it comes from the guest.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::atomic::Ordering;

use anyhow::{Result, bail, ensure};
use rustix::fs::{OFlags, fcntl_setfl};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::abi::MAX_TRANSFER;

const NEXT: u16 = 1;
const WRITE: u16 = 2;
const INDIRECT: u16 = 4;

/// Where each ring has its counter and its entries.
const COUNTER: u64 = 2;
const ENTRIES: u64 = 4;

/// The guest needs one for each page of a request, and a few for the headers.
const MAX_DESCRIPTORS: usize = 1024;
const MAX_REQUEST: usize = MAX_TRANSFER as usize + 4096;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Descriptor {
    address: u64,
    length: u32,
    flags: u16,
    next: u16,
}

/// Where the reply to a request goes.
pub(crate) struct Slot {
    pub(crate) queue: usize,
    head: u16,
    buffers: Vec<Descriptor>,
}

#[derive(Default)]
pub(crate) struct Queue {
    index: usize,
    pub(crate) size: u16,
    pub(crate) descriptors: u64,
    pub(crate) available: u64,
    pub(crate) used: u64,
    /// How many requests were taken.
    pub(crate) next: u16,
    /// Present while the queue runs.
    kick: Option<File>,
    call: Option<File>,
}

fn at(base: u64, offset: u64) -> GuestAddress {
    GuestAddress(base.wrapping_add(offset))
}

impl Queue {
    pub(crate) fn new(index: usize) -> Self {
        Self {
            index,
            ..Self::default()
        }
    }

    pub(crate) fn start(&mut self, kick: Option<File>) -> Result<()> {
        let (Some(kick), 1..) = (kick, self.size) else {
            bail!("a queue was started before it was set up");
        };
        fcntl_setfl(&kick, OFlags::NONBLOCK)?;
        self.kick = Some(kick);
        Ok(())
    }

    /// Returns the queue's number, and where it is to go on.
    pub(crate) fn stop(&mut self) -> [u32; 2] {
        self.kick = None;
        [self.index as u32, self.next.into()]
    }

    pub(crate) fn set_call(&mut self, call: Option<File>) -> Result<()> {
        self.call = call;
        // QEMU no longer listens to the old descriptor, which may have had the last interrupt.
        self.interrupt()
    }

    fn interrupt(&self) -> Result<()> {
        if let (Some(mut call), Some(_)) = (self.call.as_ref(), &self.kick) {
            call.write_all(1u64.as_bytes())?;
        }
        Ok(())
    }

    pub(crate) fn kick(&self) -> Option<&File> {
        self.kick.as_ref()
    }

    pub(crate) fn has_unanswered(&self, memory: &GuestMemoryMmap) -> Result<bool> {
        Ok(memory.load::<u16>(at(self.used, COUNTER), Ordering::Relaxed)? != self.next)
    }

    pub(crate) fn pop(&mut self, memory: &GuestMemoryMmap) -> Result<Option<(Vec<u8>, Slot)>> {
        let Some(mut kick) = self.kick.as_ref() else {
            return Ok(None);
        };
        // This clears the kick, and fails if there was none.
        let _ = kick.read(&mut [0; 8]);
        if memory.load::<u16>(at(self.available, COUNTER), Ordering::Acquire)? == self.next {
            return Ok(None);
        }
        let entry = ENTRIES + 2 * u64::from(self.next % self.size);
        let head = memory.read_obj(at(self.available, entry))?;
        self.next = self.next.wrapping_add(1);
        self.follow(memory, head).map(Some)
    }

    fn follow(&self, memory: &GuestMemoryMmap, head: u16) -> Result<(Vec<u8>, Slot)> {
        let mut request = Vec::new();
        let mut slot = Slot {
            queue: self.index,
            head,
            buffers: Vec::new(),
        };
        let (mut table, mut index) = (self.descriptors, head);
        for _ in 0..MAX_DESCRIPTORS {
            let mut descriptor = Descriptor::new_zeroed();
            let offset = u64::from(index) * size_of::<Descriptor>() as u64;
            memory.read_slice(descriptor.as_mut_bytes(), at(table, offset))?;
            let Descriptor { address, flags, .. } = descriptor;
            index = descriptor.next;
            if flags & INDIRECT != 0 {
                (table, index) = (address, 0);
                continue;
            }
            if flags & WRITE != 0 {
                slot.buffers.push(descriptor);
            } else {
                let (start, end) = (request.len(), request.len() + descriptor.length as usize);
                ensure!(
                    end <= MAX_REQUEST,
                    "the guest made a request of {end} bytes"
                );
                request.resize(end, 0);
                memory.read_slice(&mut request[start..], GuestAddress(address))?;
            }
            if flags & NEXT == 0 {
                return Ok((request, slot));
            }
        }
        bail!("the guest made a request of more than {MAX_DESCRIPTORS} descriptors");
    }

    pub(crate) fn complete(
        &self,
        memory: &GuestMemoryMmap,
        slot: Slot,
        reply: &[u8],
    ) -> Result<()> {
        let mut rest = reply;
        for buffer in &slot.buffers {
            let part;
            (part, rest) = rest.split_at(rest.len().min(buffer.length as usize));
            memory.write_slice(part, GuestAddress(buffer.address))?;
        }
        let count: u16 = memory.load(at(self.used, COUNTER), Ordering::Relaxed)?;
        let entry = [slot.head.into(), (reply.len() - rest.len()) as u32];
        let offset = ENTRIES + size_of_val(&entry) as u64 * u64::from(count % self.size);
        memory.write_slice(entry.as_bytes(), at(self.used, offset))?;
        memory.store(
            count.wrapping_add(1),
            at(self.used, COUNTER),
            Ordering::Release,
        )?;
        self.interrupt()
    }
}
