// SPDX-License-Identifier: GPL-2.0

//! Messages of the vfio-user protocol, and the connection that carries them.
//!
//! The `vfio_user` crate's server makes three system calls for each write and cannot take several
//! in one message. A guest that polls with posted doorbells outruns that, and QEMU then queues the
//! writes without bound.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const VERSION: u16 = 1;
pub(crate) const DMA_MAP: u16 = 2;
pub(crate) const DMA_UNMAP: u16 = 3;
pub(crate) const DEVICE_GET_INFO: u16 = 4;
pub(crate) const DEVICE_GET_REGION_INFO: u16 = 5;
pub(crate) const DEVICE_GET_IRQ_INFO: u16 = 7;
pub(crate) const DEVICE_SET_IRQS: u16 = 8;
pub(crate) const REGION_READ: u16 = 9;
pub(crate) const REGION_WRITE: u16 = 10;
pub(crate) const DEVICE_RESET: u16 = 13;
pub(crate) const REGION_WRITE_MULTI: u16 = 15;

/// The most files that come with one message.
pub(crate) const MAX_FILES: usize = 8;

/// The most bytes in one access to a region.
pub(crate) const MAX_ACCESS: u32 = 4096;

const MAX_MESSAGE: usize = 64 << 10;

const FLAG_REPLY: u32 = 1 << 0;
const FLAG_NO_REPLY: u32 = 1 << 4;
const FLAG_ERROR: u32 = 1 << 5;

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
        #[repr(C)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }
    )*};
}

messages! {
    Header { id: u16, command: u16, size: u32, flags: u32, error: u32, }
    Version { major: u16, minor: u16, }
    DmaMap { argsz: u32, flags: u32, offset: u64, address: u64, size: u64, }
    DmaUnmap { argsz: u32, flags: u32, address: u64, size: u64, }
    DeviceInfo { argsz: u32, flags: u32, regions: u32, irqs: u32, }
    RegionInfo { argsz: u32, flags: u32, index: u32, cap_offset: u32, size: u64, offset: u64, }
    IrqInfo { argsz: u32, flags: u32, index: u32, count: u32, }
    SetIrqs { argsz: u32, flags: u32, index: u32, start: u32, count: u32, }
    RegionAccess { offset: u64, region: u32, count: u32, }
    OneWrite { access: RegionAccess, data: [u8; 8], }
}

/// A request from the client.
pub(crate) struct Request<'a> {
    pub(crate) command: u16,
    pub(crate) body: &'a [u8],
    pub(crate) files: Vec<File>,
}

impl Request<'_> {
    /// Takes a `T` off the front of the body.
    pub(crate) fn take<T: FromBytes>(&mut self) -> Result<T, Errno> {
        let (value, rest) = T::read_from_prefix(self.body).map_err(|_| Errno::INVAL)?;
        self.body = rest;
        Ok(value)
    }
}

/// The answer to a request that succeeded.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) body: Vec<u8>,
    pub(crate) file: Option<File>,
}

/// A client, and the start of a request that has not all arrived.
pub(crate) struct Connection {
    pub(crate) stream: UnixStream,
    buffer: Vec<u8>,
    filled: usize,
    /// A read ends with the message that brought files. This notes where each such read ended.
    files: VecDeque<(usize, Vec<File>)>,
}

impl Connection {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self {
            stream,
            buffer: vec![0; MAX_MESSAGE],
            filled: 0,
            files: VecDeque::new(),
        }
    }

    /// Reads once, and has `handle` answer each whole request. Returns `false` at the end.
    pub(crate) fn answer_requests(
        &mut self,
        mut handle: impl FnMut(Request<'_>) -> Result<Reply, Errno>,
    ) -> io::Result<bool> {
        let Self {
            stream,
            buffer,
            filled,
            files,
        } = self;
        let (count, new_files) = receive(stream, &mut buffer[*filled..])?;
        if count == 0 {
            return Ok(false);
        }
        *filled += count;
        if !new_files.is_empty() {
            files.push_back((*filled, new_files));
        }

        let mut start = 0;
        while let Ok((header, _)) = Header::read_from_prefix(&buffer[start..*filled]) {
            if !(size_of::<Header>()..=MAX_MESSAGE).contains(&(header.size as usize)) {
                return Err(io::Error::other(format!(
                    "no vfio-user message has {} bytes",
                    header.size
                )));
            }
            let end = start + header.size as usize;
            if end > *filled {
                break;
            }
            let own = files.partition_point(|&(read_end, _)| read_end <= end);
            let result = handle(Request {
                command: header.command,
                body: &buffer[start + size_of::<Header>()..end],
                files: files.drain(..own).flat_map(|(_, files)| files).collect(),
            });
            if header.flags & FLAG_NO_REPLY == 0 {
                reply(stream, header, result)?;
            }
            start = end;
        }
        buffer.copy_within(start..*filled, 0);
        *filled -= start;
        files
            .iter_mut()
            .for_each(|(read_end, _)| *read_end -= start);
        Ok(true)
    }
}

fn receive(stream: &UnixStream, buffer: &mut [u8]) -> io::Result<(usize, Vec<File>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(buffer)];
    let received =
        retry_on_intr(|| recvmsg(stream, buffers, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            files.extend(descriptors.map(File::from));
        }
    }
    Ok((received.bytes, files))
}

fn reply(mut stream: &UnixStream, request: Header, result: Result<Reply, Errno>) -> io::Result<()> {
    let (flags, error, body, file) = match result {
        Ok(Reply { body, file }) => (FLAG_REPLY, 0, body, file),
        Err(errno) => (
            FLAG_REPLY | FLAG_ERROR,
            errno.raw_os_error() as u32,
            Vec::new(),
            None,
        ),
    };
    let header = Header {
        size: (size_of::<Header>() + body.len()) as u32,
        flags,
        error,
        ..request
    };
    let message = [header.as_bytes(), &body].concat();
    let mut sent = 0;
    if let Some(file) = file {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (files, mut control) = ([file.as_fd()], SendAncillaryBuffer::new(&mut space));
        control.push(SendAncillaryMessage::ScmRights(&files));
        let buffers = [IoSlice::new(&message)];
        sent = retry_on_intr(|| sendmsg(stream, &buffers, &mut control, SendFlags::empty()))?;
    }
    stream.write_all(&message[sent..])
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::Shutdown;

    use super::*;

    fn answer_requests(
        stream: UnixStream,
        mut handle: impl FnMut(Request<'_>) -> Result<Reply, Errno>,
    ) -> io::Result<()> {
        let mut connection = Connection::new(stream);
        while connection.answer_requests(&mut handle)? {}
        Ok(())
    }

    fn message(command: u16, flags: u32, len: usize) -> Vec<u8> {
        let size = (size_of::<Header>() + len) as u32;
        [
            Header {
                id: 7,
                command,
                size,
                flags,
                error: 0,
            }
            .as_bytes(),
            &vec![0; len],
        ]
        .concat()
    }

    #[test]
    fn queued_messages_keep_their_own_files_and_posted_ones_get_no_reply() {
        let (mut client, server) = UnixStream::pair().unwrap();
        // The third message straddles the end of the buffer.
        for command in 1..=3 {
            client
                .write_all(&message(command, FLAG_NO_REPLY, 30_000))
                .unwrap();
        }
        let (mut space, files) = ([MaybeUninit::uninit(); 64], [client.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(&files)));
        let with_file = message(4, FLAG_NO_REPLY, 0);
        sendmsg(
            &client,
            &[IoSlice::new(&with_file)],
            &mut control,
            SendFlags::empty(),
        )
        .unwrap();
        client.write_all(&message(5, 0, 1)).unwrap();
        client.shutdown(Shutdown::Write).unwrap();

        let mut seen = Vec::new();
        answer_requests(server, |request| {
            seen.push((request.command, request.body.len(), request.files.len()));
            Err(Errno::INVAL)
        })
        .unwrap();
        assert_eq!(
            seen,
            [
                (1, 30_000, 0),
                (2, 30_000, 0),
                (3, 30_000, 0),
                (4, 0, 1),
                (5, 1, 0)
            ]
        );

        let mut replies = Vec::new();
        client.read_to_end(&mut replies).unwrap();
        assert_eq!(
            replies,
            [7, 0, 5, 0, 16, 0, 0, 0, 0x21, 0, 0, 0, 22, 0, 0, 0]
        );
    }

    #[test]
    fn an_impossible_size_ends_the_connection() {
        for size in [0, 15, MAX_MESSAGE as u32 + 1] {
            let (mut client, server) = UnixStream::pair().unwrap();
            let header = Header {
                id: 0,
                command: 0,
                size,
                flags: 0,
                error: 0,
            };
            client.write_all(header.as_bytes()).unwrap();
            drop(client);
            assert!(answer_requests(server, |_| unreachable!()).is_err());
        }
    }
}
