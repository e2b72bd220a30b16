// SPDX-License-Identifier: GPL-2.0

//! The files that the guest knows of, and those that it has open.
//!
//! The guest cannot leave its shares: a node is only ever reached from its parent's descriptor, by
//! one plain name, and a symbolic link is never followed. The root is made up, and has the shares
//! as its entries `0`, `1` and so on.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Context;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Statx, StatxFlags};
use rustix::io::{Errno, Result};

use crate::abi::{Attr, EntryOut, OPEN_DIRECT_IO, OpenOut, ROOT};

/// The guest sees one device, so the bits of an inode's number from here up tell the host's apart.
const DEVICE_SHIFT: u32 = 48;

/// A device, an inode, and for a directory its mount: the guest allows a directory only one place.
type Identity = (u64, u64, u64);

pub(crate) struct Node {
    pub(crate) id: u64,
    /// Opened with `O_PATH`.
    pub(crate) fd: OwnedFd,
    pub(crate) kind: FileType,
    /// The file is named like the memory that the users of a SQLite database share.
    pub(crate) is_shared_memory: bool,
    /// The guest has had the file in its page cache since it last had it closed.
    pub(crate) is_mapped: Cell<bool>,
    identity: Identity,
    device_bits: u64,
    lookups: Cell<u64>,
    opens: Cell<usize>,
}

/// An open file description of the guest, and the host's that stands for it.
pub(crate) struct Handle {
    pub(crate) fd: OwnedFd,
    pub(crate) node: Rc<Node>,
    pub(crate) is_writable: bool,
}

pub(crate) struct Nodes {
    shares: Vec<OwnedFd>,
    devices: Vec<u64>,
    nodes: HashMap<u64, Rc<Node>>,
    ids: HashMap<Identity, u64>,
    handles: HashMap<u64, Handle>,
    last_id: u64,
}

/// Returns a path to the very file that `fd` has open, even if that is a symbolic link.
pub(crate) fn path_of(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}

/// Returns a new open file description of the file that `fd` has open.
pub(crate) fn reopen(fd: impl AsFd, flags: OFlags) -> Result<OwnedFd> {
    fs::open(path_of(fd), flags, Mode::empty())
}

fn status(fd: impl AsFd) -> Result<Statx> {
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::MNT_ID;
    fs::statx(fd, c"", AtFlags::EMPTY_PATH, wanted)
}

impl Node {
    /// Returns the guest's number for the inode `ino` of this node's device.
    pub(crate) fn guest_ino(&self, ino: u64) -> u64 {
        ino ^ self.device_bits
    }

    pub(crate) fn attr(&self) -> Result<Attr> {
        status(&self.fd).map(|status| self.describe(&status))
    }

    fn describe(&self, status: &Statx) -> Attr {
        let times = [status.stx_atime, status.stx_mtime, status.stx_ctime];
        Attr {
            ino: self.guest_ino(status.stx_ino),
            size: status.stx_size,
            blocks: status.stx_blocks,
            seconds: times.map(|time| time.tv_sec),
            nanoseconds: times.map(|time| time.tv_nsec),
            mode: status.stx_mode.into(),
            links: status.stx_nlink,
            uid: status.stx_uid,
            gid: status.stx_gid,
            rdev: fs::makedev(status.stx_rdev_major, status.stx_rdev_minor) as u32,
            // Programs size their buffers by this, and each read or write is a trip to the host.
            block_size: 128 << 10,
            flags: 0,
        }
    }
}

impl Nodes {
    pub(crate) fn new(directories: &[PathBuf]) -> anyhow::Result<Self> {
        let open = |path: &PathBuf| {
            fs::open(path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())
                .with_context(|| format!("cannot open {}", path.display()))
        };
        Ok(Self {
            shares: directories
                .iter()
                .map(open)
                .collect::<anyhow::Result<_>>()?,
            devices: Vec::new(),
            nodes: HashMap::new(),
            ids: HashMap::new(),
            handles: HashMap::new(),
            last_id: ROOT,
        })
    }

    /// Closes all that the guest has had.
    pub(crate) fn clear(&mut self) {
        self.handles.clear();
        self.nodes.clear();
        self.ids.clear();
    }

    pub(crate) fn get(&self, id: u64) -> Result<Rc<Node>> {
        self.nodes.get(&id).cloned().ok_or(Errno::STALE)
    }

    pub(crate) fn lookup(&mut self, parent: u64, name: &CStr) -> Result<EntryOut> {
        let fd = if parent == ROOT {
            let index = name.to_string_lossy().parse::<usize>().ok();
            let share = index.and_then(|index| self.shares.get(index));
            rustix::io::dup(share.ok_or(Errno::NOENT)?)?
        } else {
            let flags = OFlags::PATH | OFlags::NOFOLLOW;
            fs::openat(&self.get(parent)?.fd, name, flags, Mode::empty())?
        };
        self.enter(fd, name)
    }

    /// Counts one lookup of the file that `fd` has open. The guest is told to cache nothing.
    pub(crate) fn enter(&mut self, fd: OwnedFd, name: &CStr) -> Result<EntryOut> {
        let status = status(&fd)?;
        let kind = FileType::from_raw_mode(status.stx_mode.into());
        let device = fs::makedev(status.stx_dev_major, status.stx_dev_minor);
        let mount = if kind.is_dir() { status.stx_mnt_id } else { 0 };
        let identity = (device, status.stx_ino, mount);
        let device_bits = self.device_index(device) << DEVICE_SHIFT;
        let id = *self.ids.entry(identity).or_insert_with(|| {
            self.last_id += 1;
            let node = Node {
                id: self.last_id,
                fd,
                kind,
                is_shared_memory: name.to_bytes().ends_with(b"-shm"),
                is_mapped: Cell::new(false),
                identity,
                device_bits,
                lookups: Cell::new(0),
                opens: Cell::new(0),
            };
            self.nodes.insert(node.id, Rc::new(node));
            self.last_id
        });
        let node = self.get(id)?;
        node.lookups.set(node.lookups.get() + 1);
        Ok(EntryOut {
            node: node.id,
            attr: node.describe(&status),
            ..EntryOut::default()
        })
    }

    fn device_index(&mut self, device: u64) -> u64 {
        let known = self.devices.iter().position(|&known| known == device);
        known.unwrap_or_else(|| {
            self.devices.push(device);
            self.devices.len() - 1
        }) as u64
    }

    pub(crate) fn forget(&mut self, id: u64, lookups: u64) {
        let Ok(node) = self.get(id) else { return };
        node.lookups.set(node.lookups.get().saturating_sub(lookups));
        if node.lookups.get() == 0 {
            self.ids.remove(&node.identity);
            self.nodes.remove(&id);
        }
    }

    /// Makes `fd` a handle, whose reads and writes bypass the guest's page cache.
    pub(crate) fn add_handle(&mut self, node: Rc<Node>, fd: OwnedFd, flags: OFlags) -> OpenOut {
        node.opens.set(node.opens.get() + 1);
        self.last_id += 1;
        let handle = Handle {
            fd,
            node,
            is_writable: flags.intersects(OFlags::WRONLY | OFlags::RDWR),
        };
        self.handles.insert(self.last_id, handle);
        OpenOut {
            handle: self.last_id,
            flags: OPEN_DIRECT_IO,
            padding: 0,
        }
    }

    pub(crate) fn handle(&self, id: u64) -> Result<&Handle> {
        self.handles.get(&id).ok_or(Errno::BADF)
    }

    pub(crate) fn handles(&self) -> impl Iterator<Item = &Handle> {
        self.handles.values()
    }

    pub(crate) fn release(&mut self, id: u64) {
        if let Some(Handle { node, .. }) = self.handles.remove(&id) {
            node.opens.set(node.opens.get() - 1);
            if node.opens.get() == 0 {
                node.is_mapped.set(false);
            }
        }
    }
}
