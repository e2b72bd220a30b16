// SPDX-License-Identifier: GPL-2.0

//! The messages of FUSE, as `include/uapi/linux/fuse.h` lays them out.
//!
//! A request's structure may stop after the last field that this server reads, unless more
//! arguments follow it.

use std::ffi::CStr;

use rustix::io::{Errno, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const VERSION: (u32, u32) = (7, 39);
pub(crate) const ROOT: u64 = 1;
/// The most that one request reads or writes.
pub(crate) const MAX_TRANSFER: u32 = 1 << 20;

pub(crate) mod opcode {
    pub(crate) const LOOKUP: u32 = 1;
    pub(crate) const FORGET: u32 = 2;
    pub(crate) const GETATTR: u32 = 3;
    pub(crate) const SETATTR: u32 = 4;
    pub(crate) const READLINK: u32 = 5;
    pub(crate) const SYMLINK: u32 = 6;
    pub(crate) const MKNOD: u32 = 8;
    pub(crate) const MKDIR: u32 = 9;
    pub(crate) const UNLINK: u32 = 10;
    pub(crate) const RMDIR: u32 = 11;
    pub(crate) const RENAME: u32 = 12;
    pub(crate) const LINK: u32 = 13;
    pub(crate) const OPEN: u32 = 14;
    pub(crate) const READ: u32 = 15;
    pub(crate) const WRITE: u32 = 16;
    pub(crate) const STATFS: u32 = 17;
    pub(crate) const RELEASE: u32 = 18;
    pub(crate) const FSYNC: u32 = 20;
    pub(crate) const SETXATTR: u32 = 21;
    pub(crate) const GETXATTR: u32 = 22;
    pub(crate) const LISTXATTR: u32 = 23;
    pub(crate) const REMOVEXATTR: u32 = 24;
    pub(crate) const FLUSH: u32 = 25;
    pub(crate) const INIT: u32 = 26;
    pub(crate) const OPENDIR: u32 = 27;
    pub(crate) const READDIR: u32 = 28;
    pub(crate) const RELEASEDIR: u32 = 29;
    pub(crate) const FSYNCDIR: u32 = 30;
    pub(crate) const GETLK: u32 = 31;
    pub(crate) const SETLK: u32 = 32;
    pub(crate) const SETLKW: u32 = 33;
    pub(crate) const CREATE: u32 = 35;
    pub(crate) const DESTROY: u32 = 38;
    pub(crate) const FALLOCATE: u32 = 43;
    pub(crate) const RENAME2: u32 = 45;
}

/// What `INIT` agrees on.
pub(crate) mod feature {
    pub(crate) const ASYNC_READ: u64 = 1 << 0;
    pub(crate) const POSIX_LOCKS: u64 = 1 << 1;
    pub(crate) const ATOMIC_O_TRUNC: u64 = 1 << 3;
    pub(crate) const FLOCK_LOCKS: u64 = 1 << 10;
    pub(crate) const PARALLEL_DIROPS: u64 = 1 << 18;
    pub(crate) const MAX_PAGES: u64 = 1 << 22;
    pub(crate) const INIT_EXT: u64 = 1 << 30;
    pub(crate) const DIRECT_IO_ALLOW_MMAP: u64 = 1 << 36;
}

/// What `SETATTR` changes.
pub(crate) mod set {
    pub(crate) const MODE: u32 = 1 << 0;
    pub(crate) const UID: u32 = 1 << 1;
    pub(crate) const GID: u32 = 1 << 2;
    pub(crate) const SIZE: u32 = 1 << 3;
    pub(crate) const ATIME: u32 = 1 << 4;
    pub(crate) const MTIME: u32 = 1 << 5;
    pub(crate) const HANDLE: u32 = 1 << 6;
    pub(crate) const ATIME_NOW: u32 = 1 << 7;
    pub(crate) const MTIME_NOW: u32 = 1 << 8;
}

pub(crate) const OPEN_DIRECT_IO: u32 = 1;
pub(crate) const LOCK_FLOCK: u32 = 1;
/// The write comes from the guest's page cache.
pub(crate) const WRITE_CACHE: u32 = 1;
/// The read is a process's own, and not for the guest's page cache.
pub(crate) const READ_LOCKOWNER: u32 = 2;
pub(crate) const FSYNC_DATA: u32 = 1;

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
        #[repr(C)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }
    )*};
}

messages! {
    InHeader {
        length: u32, opcode: u32, unique: u64, node: u64,
        uid: u32, gid: u32, thread: u32, padding: u32,
    }
    OutHeader { length: u32, error: i32, unique: u64, }
    InitIn { major: u32, minor: u32, max_readahead: u32, features: [u32; 2], }
    InitOut {
        major: u32, minor: u32, max_readahead: u32, features_low: u32,
        max_background: u16, congestion_threshold: u16, max_write: u32, time_granularity: u32,
        max_pages: u16, map_alignment: u16, features_high: u32, unused: [u32; 7],
    }
    Attr {
        ino: u64, size: u64, blocks: u64, seconds: [i64; 3], nanoseconds: [u32; 3],
        mode: u32, links: u32, uid: u32, gid: u32, rdev: u32, block_size: u32, flags: u32,
    }
    EntryOut { node: u64, generation: u64, cache_times: [u64; 3], attr: Attr, }
    AttrOut { cache_time: [u64; 2], attr: Attr, }
    SetattrIn {
        valid: u32, padding: u32, handle: u64, size: u64, owner: u64,
        seconds: [i64; 3], nanoseconds: [u32; 3], mode: u32, unused: u32, uid: u32, gid: u32,
        unused_too: u32,
    }
    MknodIn { mode: u32, rdev: u32, umask: u32, padding: u32, }
    MkdirIn { mode: u32, umask: u32, }
    CreateIn { flags: u32, mode: u32, umask: u32, open_flags: u32, }
    OpenOut { handle: u64, flags: u32, padding: u32, }
    TransferIn {
        handle: u64, offset: u64, size: u32, transfer_flags: u32, owner: u64,
        file_flags: u32, padding: u32,
    }
    FlushIn { handle: u64, unused: u64, owner: u64, }
    FsyncIn { handle: u64, flags: u32, padding: u32, }
    FallocateIn { handle: u64, offset: u64, length: u64, mode: u32, padding: u32, }
    XattrIn { size: u32, flags: u32, }
    Dirent { ino: u64, next: u64, name_length: u32, kind: u32, }
    StatfsOut {
        blocks: u64, free_blocks: u64, available_blocks: u64, files: u64, free_files: u64,
        block_size: u32, name_length: u32, fragment_size: u32, unused: [u32; 7],
    }
    Lock { start: u64, last: u64, kind: i32, pid: u32, }
    LockIn { handle: u64, owner: u64, lock: Lock, flags: u32, padding: u32, }
}

/// What is left of a request.
pub(crate) struct Arguments<'a>(pub(crate) &'a [u8]);

impl<'a> Arguments<'a> {
    pub(crate) fn take<T: FromBytes>(&mut self) -> Result<T> {
        let value;
        (value, self.0) = T::read_from_prefix(self.0).map_err(|_| Errno::INVAL)?;
        Ok(value)
    }

    pub(crate) fn text(&mut self) -> Result<&'a CStr> {
        let text = CStr::from_bytes_until_nul(self.0).map_err(|_| Errno::INVAL)?;
        self.0 = &self.0[text.count_bytes() + 1..];
        Ok(text)
    }

    /// Takes the name of an entry in a directory, which cannot lead anywhere else.
    pub(crate) fn name(&mut self) -> Result<&'a CStr> {
        let name = self.text()?;
        match name.to_bytes() {
            b"" | b"." | b".." => Err(Errno::INVAL),
            bytes if bytes.contains(&b'/') => Err(Errno::INVAL),
            _ => Ok(name),
        }
    }

    pub(crate) fn bytes(&self, count: u32) -> Result<&'a [u8]> {
        self.0.get(..count as usize).ok_or(Errno::INVAL)
    }
}

pub(crate) fn encode(message: impl IntoBytes + Immutable) -> Vec<u8> {
    message.as_bytes().to_vec()
}

/// Returns the whole reply to the request `unique`.
pub(crate) fn reply(unique: u64, result: Result<Vec<u8>>) -> Vec<u8> {
    let body = result.as_deref().unwrap_or_default();
    let header = OutHeader {
        length: (size_of::<OutHeader>() + body.len()) as u32,
        error: result.as_ref().err().map_or(0, |e| -e.raw_os_error()),
        unique,
    };
    [header.as_bytes(), body].concat()
}
