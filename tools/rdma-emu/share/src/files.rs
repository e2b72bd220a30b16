// SPDX-License-Identifier: GPL-2.0

//! The requests for files and directories. Each is done at once, with the rights of this process.

use std::ffi::CStr;
use std::io::IoSlice;
use std::mem::MaybeUninit;

use rustix::buffer::spare_capacity;
use rustix::fs::{
    self, AtFlags, CWD, FallocateFlags, FileType, Gid, Mode, OFlags, RawDir, RenameFlags, SeekFrom,
    Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, Uid, XattrFlags,
};
use rustix::io::{self, Errno, ReadWriteFlags, Result};
use zerocopy::IntoBytes;

use crate::abi::{self, Arguments, EntryOut, InHeader, OpenOut, encode, opcode, set};
use crate::nodes::{Handle, Node, Nodes, path_of, reopen};

/// The flags of `open` that the host's file gets. `O_APPEND` comes with each write.
const OPEN_FLAGS: OFlags = OFlags::RWMODE.union(OFlags::TRUNC).union(OFlags::SYNC);
/// The most that an extended attribute, or a file's list of them, can hold.
const XATTR_BYTES: usize = 1 << 16;

/// Returns the body of the reply.
pub(crate) fn handle(nodes: &mut Nodes, header: &InHeader, mut args: Arguments) -> Result<Vec<u8>> {
    let nothing = |()| Vec::new();
    let node = nodes.get(header.node);
    match header.opcode {
        opcode::LOOKUP => nodes.lookup(header.node, args.name()?).map(encode),
        opcode::GETATTR if header.node == abi::ROOT => Ok(attr_reply(abi::Attr {
            ino: abi::ROOT,
            mode: libc::S_IFDIR | 0o555,
            links: 2,
            ..abi::Attr::default()
        })),
        opcode::GETATTR => node?.attr().map(attr_reply),
        opcode::SETATTR => set_attr(nodes, &*node?, args.take()?).map(attr_reply),
        opcode::READLINK => Ok(fs::readlinkat(&node?.fd, c"", Vec::new())?.into_bytes()),
        opcode::SYMLINK | opcode::MKNOD | opcode::MKDIR => make(nodes, header, args).map(encode),
        opcode::LINK => {
            let (old, name) = (nodes.get(args.take()?)?, args.name()?);
            fs::linkat(
                CWD,
                path_of(&old.fd),
                &node?.fd,
                name,
                AtFlags::SYMLINK_FOLLOW,
            )?;
            nodes.lookup(header.node, name).map(encode)
        }
        opcode::UNLINK => fs::unlinkat(&node?.fd, args.name()?, AtFlags::empty()).map(nothing),
        opcode::RMDIR => fs::unlinkat(&node?.fd, args.name()?, AtFlags::REMOVEDIR).map(nothing),
        opcode::RENAME | opcode::RENAME2 => rename(nodes, header, args).map(nothing),
        opcode::OPEN | opcode::OPENDIR => open(nodes, header.node, args.take()?).map(encode),
        opcode::CREATE => create(nodes, header, args),
        opcode::READ => read(nodes, args.take()?),
        opcode::WRITE => write(nodes, args),
        opcode::READDIR => {
            let request: abi::TransferIn = args.take()?;
            list(nodes.handle(request.handle)?, &request)
        }
        opcode::FSYNC | opcode::FSYNCDIR => {
            let request: abi::FsyncIn = args.take()?;
            let fd = &nodes.handle(request.handle)?.fd;
            match request.flags & abi::FSYNC_DATA {
                0 => fs::fsync(fd).map(nothing),
                _ => fs::fdatasync(fd).map(nothing),
            }
        }
        opcode::FALLOCATE => {
            let request: abi::FallocateIn = args.take()?;
            let fd = &nodes.handle(request.handle)?.fd;
            let mode = FallocateFlags::from_bits_retain(request.mode);
            fs::fallocate(fd, mode, request.offset, request.length).map(nothing)
        }
        opcode::STATFS => describe_file_system(&*node?).map(encode),
        opcode::SETXATTR | opcode::GETXATTR | opcode::LISTXATTR | opcode::REMOVEXATTR => {
            xattr(&*node?, header.opcode, args)
        }
        // The guest then does without, or does the same with other requests.
        _ => Err(Errno::NOSYS),
    }
}

fn attr_reply(attr: abi::Attr) -> Vec<u8> {
    let cache_time = [0; 2];
    encode(abi::AttrOut { cache_time, attr })
}

fn change_owner(node: &Node, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
    let uid = uid.filter(|&id| id != u32::MAX).map(Uid::from_raw);
    let gid = gid.filter(|&id| id != u32::MAX).map(Gid::from_raw);
    fs::chownat(&node.fd, c"", uid, gid, AtFlags::EMPTY_PATH)
}

fn set_attr(nodes: &Nodes, node: &Node, request: abi::SetattrIn) -> Result<abi::Attr> {
    let has = |bits| request.valid & bits != 0;
    if has(set::UID | set::GID) {
        let uid = has(set::UID).then_some(request.uid);
        change_owner(node, uid, has(set::GID).then_some(request.gid))?;
    }
    if has(set::MODE) {
        fs::chmod(path_of(&node.fd), Mode::from_raw_mode(request.mode))?;
    }
    if has(set::SIZE) && has(set::HANDLE) {
        fs::ftruncate(&nodes.handle(request.handle)?.fd, request.size)?;
    } else if has(set::SIZE) {
        fs::ftruncate(open_node(node, OFlags::WRONLY)?, request.size)?;
    }
    if has(set::ATIME | set::MTIME) {
        let time = |index: usize, given, now| Timespec {
            tv_sec: request.seconds[index],
            tv_nsec: match (has(given), has(now)) {
                (false, _) => UTIME_OMIT,
                (true, true) => UTIME_NOW,
                (true, false) => request.nanoseconds[index].into(),
            },
        };
        let times = Timestamps {
            last_access: time(0, set::ATIME, set::ATIME_NOW),
            last_modification: time(1, set::MTIME, set::MTIME_NOW),
        };
        fs::utimensat(CWD, path_of(&node.fd), &times, AtFlags::empty())?;
    }
    node.attr()
}

/// Gives a new file to the guest's user who made it. Only root on the host can, and for anyone else
/// it stays their own.
fn give_away(nodes: &Nodes, header: &InHeader, mut entry: EntryOut) -> Result<EntryOut> {
    let node = nodes.get(entry.node)?;
    if header.uid != 0 && change_owner(&node, Some(header.uid), Some(header.gid)).is_ok() {
        entry.attr = node.attr()?;
    }
    Ok(entry)
}

fn make(nodes: &mut Nodes, header: &InHeader, mut args: Arguments) -> Result<EntryOut> {
    let parent = nodes.get(header.node)?;
    let name;
    if header.opcode == opcode::SYMLINK {
        name = args.name()?;
        fs::symlinkat(args.text()?, &parent.fd, name)?;
    } else if header.opcode == opcode::MKDIR {
        let mode = args.take::<abi::MkdirIn>()?.mode;
        name = args.name()?;
        fs::mkdirat(&parent.fd, name, Mode::from_raw_mode(mode))?;
    } else {
        let mode = args.take::<abi::MknodIn>()?.mode;
        name = args.name()?;
        let kind = FileType::from_raw_mode(mode);
        // A device's node would mean one of the host's devices there.
        if !(kind.is_file() || kind.is_fifo() || kind.is_socket()) {
            return Err(Errno::PERM);
        }
        fs::mknodat(&parent.fd, name, kind, Mode::from_raw_mode(mode), 0)?;
    }
    let entry = nodes.lookup(header.node, name)?;
    give_away(nodes, header, entry)
}

fn rename(nodes: &Nodes, header: &InHeader, mut args: Arguments) -> Result<()> {
    let (from, to) = (nodes.get(header.node)?, nodes.get(args.take()?)?);
    let [flags, _padding]: [u32; 2] = match header.opcode {
        opcode::RENAME2 => args.take()?,
        _ => [0; 2],
    };
    let flags = RenameFlags::from_bits_retain(flags);
    fs::renameat_with(&from.fd, args.name()?, &to.fd, args.name()?, flags)
}

/// The guest's kernel opens links, pipes and devices by itself, and the host's are not for it.
fn open_node(node: &Node, flags: OFlags) -> Result<std::os::fd::OwnedFd> {
    if !(node.kind.is_file() || node.kind.is_dir()) {
        return Err(Errno::PERM);
    }
    reopen(&node.fd, flags)
}

fn open(nodes: &mut Nodes, id: u64, flags: u32) -> Result<OpenOut> {
    let (node, flags) = (nodes.get(id)?, OFlags::from_bits_retain(flags) & OPEN_FLAGS);
    let fd = open_node(&node, flags)?;
    Ok(nodes.add_handle(node, fd, flags))
}

fn create(nodes: &mut Nodes, header: &InHeader, mut args: Arguments) -> Result<Vec<u8>> {
    let (request, name): (abi::CreateIn, _) = (args.take()?, args.name()?);
    let (parent, asked) = (
        nodes.get(header.node)?,
        OFlags::from_bits_retain(request.flags),
    );
    let flags = asked & OPEN_FLAGS | OFlags::CREATE | OFlags::EXCL;
    loop {
        let fd = match fs::openat(&parent.fd, name, flags, Mode::from_raw_mode(request.mode)) {
            // Another machine has made the file since the guest looked for it.
            Err(Errno::EXIST) if !asked.contains(OFlags::EXCL) => {
                match open_existing(nodes, header.node, name, request.flags) {
                    Err(Errno::NOENT) => continue,
                    result => return result,
                }
            }
            result => result?,
        };
        let entry = nodes.enter(reopen(&fd, OFlags::PATH)?, name)?;
        let entry = give_away(nodes, header, entry)?;
        let opened = nodes.add_handle(nodes.get(entry.node)?, fd, flags);
        return Ok([entry.as_bytes(), opened.as_bytes()].concat());
    }
}

fn open_existing(nodes: &mut Nodes, parent: u64, name: &CStr, flags: u32) -> Result<Vec<u8>> {
    let entry = nodes.lookup(parent, name)?;
    let opened = match nodes.get(entry.node)?.kind {
        FileType::RegularFile => open(nodes, entry.node, flags),
        // This has the guest look the name up again.
        _ => Err(Errno::STALE),
    };
    let opened = opened.inspect_err(|_| nodes.forget(entry.node, 1))?;
    Ok([entry.as_bytes(), opened.as_bytes()].concat())
}

fn read(nodes: &Nodes, request: abi::TransferIn) -> Result<Vec<u8>> {
    let handle = nodes.handle(request.handle)?;
    if request.transfer_flags & abi::READ_LOCKOWNER == 0 {
        handle.node.is_mapped.set(true);
    }
    let mut data = vec![0; request.size.min(abi::MAX_TRANSFER) as usize];
    let count = io::pread(&handle.fd, &mut data[..], request.offset)?;
    data.truncate(count);
    Ok(data)
}

fn write(nodes: &Nodes, mut args: Arguments) -> Result<Vec<u8>> {
    let request: abi::TransferIn = args.take()?;
    let (fd, data) = (&nodes.handle(request.handle)?.fd, args.bytes(request.size)?);
    let from_cache = request.transfer_flags & abi::WRITE_CACHE != 0;
    // The guest's idea of where the file ends may be out of date.
    let appends = !from_cache && request.file_flags & OFlags::APPEND.bits() != 0;
    let mut flags = ReadWriteFlags::empty();
    flags.set(ReadWriteFlags::APPEND, appends);
    let write_from = |done: usize| {
        let offset = request.offset.saturating_add(done as u64);
        io::pwritev2(fd, &[IoSlice::new(&data[done..])], offset, flags)
    };
    let mut done = write_from(0)?;
    // The guest takes a short write of its cached pages for a whole one, so it must get the error.
    while from_cache && done < data.len() {
        done += write_from(done)?;
    }
    Ok(encode([done as u32, 0]))
}

fn list(directory: &Handle, request: &abi::TransferIn) -> Result<Vec<u8>> {
    let room = request.size.min(abi::MAX_TRANSFER) as usize;
    let mut buffer = [MaybeUninit::uninit(); 8192];
    fs::seek(&directory.fd, SeekFrom::Start(request.offset))?;
    let mut entries = RawDir::new(&directory.fd, &mut buffer);
    let mut reply = Vec::new();
    while let Some(entry) = entries.next().transpose()? {
        let name = entry.file_name().to_bytes();
        let end = (reply.len() + size_of::<abi::Dirent>() + name.len()).next_multiple_of(8);
        if end > room {
            break;
        }
        reply.extend(encode(abi::Dirent {
            ino: directory.node.guest_ino(entry.ino()),
            next: entry.next_entry_cookie(),
            name_length: name.len() as u32,
            kind: match entry.file_type() {
                FileType::Unknown => libc::DT_UNKNOWN.into(),
                // Linux numbers the kinds of entry as it does those in a file's mode.
                kind => kind.as_raw_mode() >> libc::S_IFMT.trailing_zeros(),
            },
        }));
        reply.extend(name);
        reply.resize(end, 0);
    }
    Ok(reply)
}

fn describe_file_system(node: &Node) -> Result<abi::StatfsOut> {
    let host = fs::fstatvfs(&node.fd)?;
    Ok(abi::StatfsOut {
        blocks: host.f_blocks,
        free_blocks: host.f_bfree,
        available_blocks: host.f_bavail,
        files: host.f_files,
        free_files: host.f_ffree,
        block_size: host.f_bsize as u32,
        name_length: host.f_namemax as u32,
        fragment_size: host.f_frsize as u32,
        unused: [0; 7],
    })
}

/// Serves the attributes in `user.`. The others would have a meaning for the host's kernel.
fn xattr(node: &Node, operation: u32, mut args: Arguments) -> Result<Vec<u8>> {
    let is_users = |name: &&[u8]| name.starts_with(b"user.");
    let request = match operation {
        opcode::REMOVEXATTR => abi::XattrIn::default(),
        _ => args.take()?,
    };
    let (path, mut data) = (path_of(&node.fd), Vec::with_capacity(XATTR_BYTES));
    if operation == opcode::LISTXATTR {
        fs::listxattr(path, spare_capacity(&mut data))?;
        let names = data.split_inclusive(|&byte| byte == 0).filter(is_users);
        data = names.flatten().copied().collect();
    } else {
        let name = Some(args.text()?.to_bytes()).filter(is_users);
        let name = name.ok_or(Errno::OPNOTSUPP)?;
        if operation == opcode::REMOVEXATTR {
            return fs::removexattr(path, name).map(|()| data);
        }
        if operation == opcode::SETXATTR {
            let flags = XattrFlags::from_bits_retain(request.flags);
            return fs::setxattr(path, name, args.bytes(request.size)?, flags).map(|()| data);
        }
        fs::getxattr(path, name, spare_capacity(&mut data))?;
    }
    match request.size as usize {
        0 => Ok(encode([data.len() as u32, 0])),
        room if room < data.len() => Err(Errno::RANGE),
        _ => Ok(data),
    }
}
