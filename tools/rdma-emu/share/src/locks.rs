// SPDX-License-Identifier: GPL-2.0

//! The guest's locks, each of which is a lock on the host. Nothing here blocks.
//!
//! `flock` goes to the handle's own descriptor. For `fcntl`, each owner in the guest has an open
//! file description on the host, and its locks are OFD locks on that. So the host's kernel decides
//! every conflict, among the guest's processes too.
//!
//! Shared memory is the exception. SQLite's users trust each other to see their stores to its
//! `-shm` file, which two machines cannot. The first lock on such a file therefore claims all of it
//! for this guest, whose owners then contend for a stand-in. SQLite on any other machine finds
//! the file locked, until the last owner here has closed it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libc::{F_RDLCK, F_UNLCK, F_WRLCK};
use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{self, FlockOperation, MemfdFlags, OFlags};
use rustix::io::{Errno, Result};

use crate::abi::{LOCK_FLOCK, Lock, LockIn};
use crate::nodes::{Handle, reopen};

/// The last byte of a lock that reaches to the end of the file.
const END: u64 = i64::MAX as u64;
const WHOLE_FILE: Lock = Lock {
    start: 0,
    last: END,
    kind: F_WRLCK,
    pid: 0,
};

struct Owner {
    fd: OwnedFd,
    pid: u32,
    /// The handle through which it first asked.
    handle: u64,
}

struct Claim {
    _lock: OwnedFd,
    stand_in: OwnedFd,
}

struct LockedFile {
    owners: HashMap<u64, Owner>,
    claim: Option<Claim>,
}

#[derive(Default)]
pub(crate) struct Locks {
    /// The `fcntl` locks, by node.
    files: HashMap<u64, LockedFile>,
    /// The handles that have asked for a `flock`.
    flocked: HashSet<u64>,
}

fn to_host(lock: &Lock) -> Result<libc::flock> {
    if lock.start > lock.last || lock.last > END {
        return Err(Errno::INVAL);
    }
    Ok(libc::flock {
        l_type: lock.kind.try_into().map_err(|_| Errno::INVAL)?,
        l_whence: libc::SEEK_SET as i16,
        l_start: lock.start as i64,
        l_len: match lock.last {
            END => 0,
            last => (last - lock.start + 1) as i64,
        },
        l_pid: 0,
    })
}

fn set_on_host(fd: impl AsFd, lock: &Lock) -> Result<()> {
    match fcntl(fd, FcntlArg::F_OFD_SETLK(&to_host(lock)?)) {
        Ok(_) => Ok(()),
        Err(nix::Error::EAGAIN | nix::Error::EACCES) => Err(Errno::AGAIN),
        Err(_) => Err(Errno::NOLCK),
    }
}

fn test_on_host(fd: impl AsFd, lock: &Lock) -> Result<Lock> {
    let mut found = to_host(lock)?;
    fcntl(fd, FcntlArg::F_OFD_GETLK(&mut found)).map_err(|_| Errno::NOLCK)?;
    Ok(Lock {
        start: found.l_start as u64,
        last: match found.l_len {
            0 => END,
            length => (found.l_start + (length - 1)) as u64,
        },
        kind: found.l_type.into(),
        pid: 0,
    })
}

/// An owner may go on to lock through another handle, so it gets all the access there is.
fn open_for_locking(fd: impl AsFd) -> Result<OwnedFd> {
    let modes = [OFlags::RDWR, OFlags::RDONLY, OFlags::WRONLY];
    let opened = modes.into_iter().find_map(|mode| reopen(&fd, mode).ok());
    opened.ok_or(Errno::NOLCK)
}

impl Owner {
    /// Returns the locks that it holds, as the host's kernel has split and merged them.
    fn locks(&self) -> Vec<Lock> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.fd.as_raw_fd()));
        let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["lock:", _, _, _, kind, .., start, last] => Some(Lock {
                start: start.parse().ok()?,
                last: last.parse().unwrap_or(END),
                kind: if kind == "READ" { F_RDLCK } else { F_WRLCK },
                pid: self.pid,
            }),
            _ => None,
        };
        info.unwrap_or_default().lines().filter_map(parse).collect()
    }
}

impl LockedFile {
    fn new(handle: &Handle) -> Result<Self> {
        let claim = || {
            let lock = open_for_locking(&handle.fd)?;
            set_on_host(&lock, &WHOLE_FILE)?;
            Ok::<_, Errno>(Claim {
                _lock: lock,
                stand_in: fs::memfd_create(c"locks", MemfdFlags::empty())?,
            })
        };
        Ok(Self {
            owners: HashMap::new(),
            claim: handle.node.is_shared_memory.then(claim).transpose()?,
        })
    }
}

impl Locks {
    /// Takes, changes or drops a lock. `EAGAIN` means that another is in its way.
    pub(crate) fn set(&mut self, handle: &Handle, request: &LockIn) -> Result<()> {
        if request.flags & LOCK_FLOCK != 0 {
            let operation = match request.lock.kind {
                F_RDLCK => FlockOperation::NonBlockingLockShared,
                F_WRLCK => FlockOperation::NonBlockingLockExclusive,
                _ => FlockOperation::Unlock,
            };
            self.flocked.insert(request.handle);
            return fs::flock(&handle.fd, operation);
        }
        let unlocks = request.lock.kind == F_UNLCK;
        let file = match self.files.entry(handle.node.id) {
            Entry::Occupied(file) => file.into_mut(),
            Entry::Vacant(_) if unlocks => return Ok(()),
            Entry::Vacant(place) => place.insert(LockedFile::new(handle)?),
        };
        let target = file.claim.as_ref().map_or(&handle.fd, |c| &c.stand_in);
        let owner = match file.owners.entry(request.owner) {
            Entry::Occupied(owner) => owner.into_mut(),
            Entry::Vacant(_) if unlocks => return Ok(()),
            Entry::Vacant(place) => place.insert(Owner {
                fd: open_for_locking(target)?,
                pid: request.lock.pid,
                handle: request.handle,
            }),
        };
        set_on_host(&owner.fd, &request.lock)
    }

    /// Returns a lock that is in the way of `request`, or one of the kind `F_UNLCK`.
    pub(crate) fn test(&self, handle: &Handle, request: &LockIn) -> Result<Lock> {
        if let Some((_, lock)) = self.in_the_way(handle.node.id, request).next() {
            return Ok(lock);
        }
        let file = self.files.get(&handle.node.id);
        match (file, file.and_then(|file| file.owners.get(&request.owner))) {
            (_, Some(owner)) => test_on_host(&owner.fd, &request.lock),
            (
                Some(LockedFile {
                    claim: Some(claim), ..
                }),
                _,
            ) => test_on_host(&claim.stand_in, &request.lock),
            _ if handle.node.is_shared_memory => {
                let found = test_on_host(&handle.fd, &WHOLE_FILE)?;
                Ok(if found.kind == F_UNLCK {
                    found
                } else {
                    WHOLE_FILE
                })
            }
            _ => test_on_host(&handle.fd, &request.lock),
        }
    }

    /// Returns this guest's `fcntl` locks that conflict with `request`, each with its owner.
    pub(crate) fn in_the_way(
        &self,
        node: u64,
        request: &LockIn,
    ) -> impl Iterator<Item = (u64, Lock)> {
        let wanted = request.lock;
        let conflicts = move |held: &Lock| {
            let overlaps = held.start <= wanted.last && wanted.start <= held.last;
            overlaps && wanted.kind != F_UNLCK && [held.kind, wanted.kind].contains(&F_WRLCK)
        };
        let owners = self
            .files
            .get(&node)
            .into_iter()
            .flat_map(|file| &file.owners);
        owners
            .filter(|&(&id, _)| id != request.owner)
            .flat_map(|(&id, owner)| owner.locks().into_iter().map(move |lock| (id, lock)))
            .filter(move |(_, held)| conflicts(held))
    }

    /// Tells whether a lock may end when `owner` closes a descriptor of `handle`.
    pub(crate) fn may_end(&self, node: u64, handle: u64, owner: u64) -> bool {
        let mut owners = self
            .files
            .get(&node)
            .into_iter()
            .flat_map(|file| &file.owners);
        self.flocked.contains(&handle) || owners.any(|(&id, it)| id == owner || it.handle == handle)
    }

    /// A process loses its locks on a file when it closes any descriptor of that.
    pub(crate) fn flush(&mut self, node: u64, owner: u64) {
        self.drop_owners(node, |id, _| id == owner);
    }

    /// OFD locks end with their handle. No process that used the handle has any left by then.
    pub(crate) fn release(&mut self, node: u64, handle: u64) {
        self.flocked.remove(&handle);
        self.drop_owners(node, |_, owner| owner.handle == handle);
    }

    fn drop_owners(&mut self, node: u64, is_gone: impl Fn(u64, &Owner) -> bool) {
        if let Entry::Occupied(mut file) = self.files.entry(node) {
            file.get_mut()
                .owners
                .retain(|&id, owner| !is_gone(id, owner));
            if file.get().owners.is_empty() {
                file.remove();
            }
        }
    }
}
