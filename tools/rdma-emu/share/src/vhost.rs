// SPDX-License-Identifier: GPL-2.0

//! The vhost-user protocol without any of its extensions, which is all that this device needs.

use std::fs::File;
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use vm_memory::{FileOffset, GuestAddress, GuestMemoryMmap};
use zerocopy::{FromBytes, IntoBytes};

use crate::queue::{Queue, Slot};

const GET_FEATURES: u32 = 1;
const SET_FEATURES: u32 = 2;
const SET_OWNER: u32 = 3;
const SET_MEM_TABLE: u32 = 5;
const SET_VRING_NUM: u32 = 8;
const SET_VRING_ADDR: u32 = 9;
const SET_VRING_BASE: u32 = 10;
const GET_VRING_BASE: u32 = 11;
const SET_VRING_KICK: u32 = 12;
const SET_VRING_CALL: u32 = 13;
const SET_VRING_ERR: u32 = 14;
const GET_PROTOCOL_FEATURES: u32 = 15;
const SET_PROTOCOL_FEATURES: u32 = 16;
const SET_VRING_ENABLE: u32 = 18;

/// Version 1 of the protocol, and the mark of a reply.
const REPLY_FLAGS: u32 = 0b101;
/// `VIRTIO_F_VERSION_1`, `VHOST_USER_F_PROTOCOL_FEATURES` and `VIRTIO_F_INDIRECT_DESC`. QEMU
/// insists on the second, though there are no such features here.
const FEATURES: u64 = (1 << 32) | (1 << 30) | (1 << 28);
const MAX_REGIONS: usize = 8;
const MAX_PAYLOAD: u32 = 4096;

#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Region {
    guest_address: u64,
    size: u64,
    qemu_address: u64,
    file_offset: u64,
}

/// The virtio-fs device, as QEMU has set it up.
pub(crate) struct Device {
    qemu: UnixStream,
    regions: Vec<Region>,
    memory: GuestMemoryMmap,
    /// One for `FUSE_FORGET`, and one for all other requests.
    queues: [Queue; 2],
}

fn decode<T: FromBytes>(bytes: &[u8]) -> Result<T> {
    let (value, _) = T::read_from_prefix(bytes).ok().context("a short message")?;
    Ok(value)
}

impl Device {
    pub(crate) fn new(qemu: UnixStream) -> Self {
        Self {
            qemu,
            regions: Vec::new(),
            memory: GuestMemoryMmap::default(),
            queues: [Queue::new(0), Queue::new(1)],
        }
    }

    fn receive(&mut self) -> Result<(u32, Vec<u8>, Vec<File>)> {
        let mut header = [0u32; 3];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_REGIONS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let data = &mut [IoSliceMut::new(header.as_mut_bytes())];
        let received = recvmsg(&self.qemu, data, &mut control, RecvFlags::empty());
        let count = received.map_err(io::Error::from)?.bytes;
        self.qemu.read_exact(&mut header.as_mut_bytes()[count..])?;
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                files.extend(fds.map(File::from));
            }
        }
        let [request, _flags, size] = header;
        ensure!(size <= MAX_PAYLOAD, "a message of {size} bytes");
        let mut payload = vec![0; size as usize];
        self.qemu.read_exact(&mut payload)?;
        Ok((request, payload, files))
    }

    fn reply(&mut self, request: u32, payload: &[u8]) -> Result<()> {
        let header = [request, REPLY_FLAGS, payload.len() as u32];
        Ok(self
            .qemu
            .write_all(&[header.as_bytes(), payload].concat())?)
    }

    fn map(&mut self, payload: &[u8], files: Vec<File>) -> Result<()> {
        let table = payload.get(size_of::<u64>()..).unwrap_or_default();
        let entries = table.chunks(size_of::<Region>()).take(files.len());
        self.regions = entries.map(decode).collect::<Result<_>>()?;
        let mut ranges = Vec::new();
        for (region, file) in self.regions.iter().zip(files) {
            let file = Some(FileOffset::new(file, region.file_offset));
            let start = GuestAddress(region.guest_address);
            ranges.push((start, region.size as usize, file));
        }
        ranges.sort_by_key(|range| range.0);
        self.memory = GuestMemoryMmap::from_ranges_with_files(ranges)?;
        Ok(())
    }

    fn translate(&self, qemu_address: u64) -> Result<u64> {
        let within = |region: &Region| {
            let offset = qemu_address.checked_sub(region.qemu_address)?;
            (offset < region.size).then(|| region.guest_address + offset)
        };
        let found = self.regions.iter().find_map(within);
        found.context("a queue outside the guest's memory")
    }

    /// Returns the queue whose number the message starts with.
    fn queue(&mut self, payload: &[u8]) -> Result<&mut Queue> {
        let index = usize::from(decode::<u8>(payload)?);
        self.queues.get_mut(index).context("no such queue")
    }

    /// Reads one message from QEMU, and acts on it.
    pub(crate) fn obey(&mut self) -> Result<()> {
        let (request, payload, mut files) = self.receive()?;
        let number = || decode(&payload).map(|[_, number]: [u32; 2]| number as u16);
        match request {
            GET_FEATURES => self.reply(request, FEATURES.as_bytes())?,
            GET_PROTOCOL_FEATURES => self.reply(request, 0u64.as_bytes())?,
            SET_FEATURES | SET_PROTOCOL_FEATURES | SET_OWNER => (),
            SET_VRING_ERR | SET_VRING_ENABLE => (),
            SET_MEM_TABLE => self.map(&payload, files)?,
            SET_VRING_NUM => self.queue(&payload)?.size = number()?,
            SET_VRING_BASE => self.queue(&payload)?.next = number()?,
            SET_VRING_ADDR => {
                let [_, descriptors, used, available]: [u64; 4] = decode(&payload)?;
                self.queue(&payload)?.descriptors = self.translate(descriptors)?;
                self.queue(&payload)?.used = self.translate(used)?;
                self.queue(&payload)?.available = self.translate(available)?;
            }
            SET_VRING_KICK => self.queue(&payload)?.start(files.pop())?,
            SET_VRING_CALL => self.queue(&payload)?.set_call(files.pop())?,
            GET_VRING_BASE => {
                let state = self.queue(&payload)?.stop();
                self.reply(request, state.as_bytes())?;
            }
            _ => bail!("QEMU sent the unknown request {request}"),
        }
        Ok(())
    }

    /// Returns the descriptors that become readable when the guest has made requests.
    pub(crate) fn kicks(&self) -> impl Iterator<Item = &File> {
        self.queues.iter().filter_map(Queue::kick)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.kicks().count() == self.queues.len()
    }

    /// Tells whether the guest is waiting for the answer to a request that was taken.
    pub(crate) fn has_unanswered(&self) -> Result<bool> {
        self.queues[1].has_unanswered(&self.memory)
    }

    /// Takes a request, and the place for its reply.
    pub(crate) fn pop(&mut self) -> Result<Option<(Vec<u8>, Slot)>> {
        let mut requests = self.queues.iter_mut().map(|queue| queue.pop(&self.memory));
        requests.find_map(Result::transpose).transpose()
    }

    pub(crate) fn complete(&mut self, slot: Slot, reply: &[u8]) -> Result<()> {
        self.queues[slot.queue].complete(&self.memory, slot, reply)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.qemu.as_fd()
    }
}
