// SPDX-License-Identifier: GPL-2.0

//! Requests that Linux would never make. `tests/launcher/test_shares.py` has those it does.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::io::{Errno, Result};
use tempfile::TempDir;
use zerocopy::{FromBytes, IntoBytes};

use crate::abi::{self, InHeader, OutHeader, opcode, set};
use crate::agent::{Ask, Question};
use crate::nodes::Nodes;
use crate::server::Server;

struct Silent;

impl Ask for Silent {
    fn ask(&mut self, _: Question, _: u32) -> u64 {
        0
    }
}

/// A share that holds `file` and the links `up` and `out`, beside the file `private`.
struct Fixture {
    top: TempDir,
    server: Server<()>,
    share: u64,
}

impl Fixture {
    fn new() -> Self {
        let top = TempDir::new().unwrap();
        let share = top.path().join("share");
        fs::create_dir(&share).unwrap();
        fs::write(share.join("file"), "shared").unwrap();
        fs::write(top.path().join("private"), "private").unwrap();
        symlink("..", share.join("up")).unwrap();
        symlink("../private", share.join("out")).unwrap();
        let server = Server::new(Nodes::new(&[share]).unwrap());
        let mut fixture = Self {
            top,
            server,
            share: 0,
        };
        fixture.share = fixture.number(opcode::LOOKUP, abi::ROOT, &[b"0\0"]);
        fixture
    }

    /// Returns `EINPROGRESS` for a request that is left waiting.
    fn call(&mut self, opcode: u32, node: u64, arguments: &[&[u8]]) -> Result<Vec<u8>> {
        let header = InHeader {
            opcode,
            node,
            ..InHeader::default()
        };
        let request = [header.as_bytes(), &arguments.concat()].concat();
        let reply = self.server.handle(&request, ());
        let reply = reply.or_else(|| self.server.advance(&mut Silent).pop());
        let ((), reply) = reply.ok_or(Errno::INPROGRESS)?;
        match OutHeader::read_from_prefix(&reply) {
            Ok((
                OutHeader {
                    error: error @ ..0, ..
                },
                _,
            )) => Err(Errno::from_raw_os_error(-error)),
            Ok((_, body)) => Ok(body.to_vec()),
            Err(_) => Ok(reply),
        }
    }

    /// Returns the node or handle that the reply starts with.
    fn number(&mut self, opcode: u32, node: u64, arguments: &[&[u8]]) -> u64 {
        let reply = self.call(opcode, node, arguments).unwrap();
        u64::read_from_prefix(&reply).unwrap().0
    }

    fn lookup(&mut self, name: &[u8]) -> u64 {
        self.number(opcode::LOOKUP, self.share, &[name])
    }

    fn assert_outside_untouched(&self) {
        let private = self.top.path().join("private");
        assert_eq!(fs::read_dir(self.top.path()).unwrap().count(), 2);
        assert_eq!(fs::read(&private).unwrap(), b"private");
        let status = fs::metadata(private).unwrap();
        assert_eq!(status.permissions().mode() & 0o111, 0);
        assert_ne!(status.modified().unwrap(), std::time::UNIX_EPOCH);
    }
}

const READ_WRITE: u32 = libc::O_RDWR as u32;

#[test]
fn no_name_leads_out_of_a_share() {
    let mut fixture = Fixture::new();
    let (share, file, up) = (
        fixture.share,
        fixture.lookup(b"file\0"),
        fixture.lookup(b"up\0"),
    );
    let absolute = format!("{}/private\0", fixture.top.path().display());
    let places: [(u64, &[u8]); 8] = [
        (share, b"..\0"),
        (share, b"../private\0"),
        (share, b"../new\0"),
        (share, b"up/private\0"),
        (share, absolute.as_bytes()),
        (up, b"private\0"),
        (up, b"new\0"),
        (abi::ROOT, b"..\0"),
    ];
    let create = [READ_WRITE, libc::S_IFREG | 0o644, 0, 0];
    let mknod = [libc::S_IFREG | 0o644, 0, 0, 0];
    for (parent, name) in places {
        let requests: [(u32, u64, &[&[u8]]); 9] = [
            (opcode::LOOKUP, parent, &[name]),
            (opcode::UNLINK, parent, &[name]),
            (opcode::CREATE, parent, &[create.as_bytes(), name]),
            (opcode::MKNOD, parent, &[mknod.as_bytes(), name]),
            (opcode::MKDIR, parent, &[&[0; 8], name]),
            (opcode::SYMLINK, parent, &[name, b"target\0"]),
            (opcode::LINK, parent, &[file.as_bytes(), name]),
            (
                opcode::RENAME,
                parent,
                &[share.as_bytes(), name, b"taken\0"],
            ),
            (opcode::RENAME, share, &[parent.as_bytes(), b"file\0", name]),
        ];
        for (opcode, node, arguments) in requests {
            let result = fixture.call(opcode, node, arguments);
            assert!(result.is_err(), "{opcode} of {}", name.escape_ascii());
        }
    }
    fixture.assert_outside_untouched();
}

#[test]
fn symbolic_link_is_never_followed() {
    let mut fixture = Fixture::new();
    let (share, out) = (fixture.share, fixture.lookup(b"out\0"));
    let flags = READ_WRITE | libc::O_TRUNC as u32;
    assert_eq!(
        fixture.call(opcode::OPEN, out, &[flags.as_bytes()]),
        Err(Errno::PERM)
    );
    let create = [flags, 0o644, 0, 0];
    let created = fixture.call(opcode::CREATE, share, &[create.as_bytes(), b"out\0"]);
    assert_eq!(created, Err(Errno::STALE));
    for valid in [set::MODE, set::SIZE, set::MTIME] {
        let request = abi::SetattrIn {
            valid,
            mode: 0o777,
            ..Default::default()
        };
        let _ = fixture.call(opcode::SETATTR, out, &[request.as_bytes()]);
    }
    fixture.number(opcode::LINK, share, &[out.as_bytes(), b"twin\0"]);
    assert!(fixture.top.path().join("share/twin").is_symlink());
    fixture.assert_outside_untouched();
}

#[test]
fn devices_and_privileged_attributes_cannot_be_made() {
    let mut fixture = Fixture::new();
    let (share, file) = (fixture.share, fixture.lookup(b"file\0"));
    let device = [libc::S_IFCHR | 0o600, 0, 0, 0];
    let made = fixture.call(opcode::MKNOD, share, &[device.as_bytes(), b"device\0"]);
    assert_eq!(made, Err(Errno::PERM));
    let set = fixture.call(opcode::SETXATTR, file, &[&[0; 8], b"trusted.name\0"]);
    assert_eq!(set, Err(Errno::OPNOTSUPP));
}

#[test]
fn nonsense_leaves_the_server_working() {
    let mut fixture = Fixture::new();
    let file = fixture.lookup(b"file\0");
    let handle = fixture.number(opcode::OPEN, file, &[&[0; 8]]);
    let ends_something = [
        opcode::FORGET,
        opcode::INIT,
        opcode::DESTROY,
        opcode::RELEASE,
        opcode::RELEASEDIR,
    ];
    for opcode in (0..64).filter(|opcode| !ends_something.contains(opcode)) {
        for (fill, length) in [0, 0x7f, 0xff]
            .into_iter()
            .flat_map(|f| (0..96).map(move |l| (f, l)))
        {
            let arguments = [handle.as_bytes(), &[fill; 96]].concat();
            for node in [0, abi::ROOT, file] {
                let _ = fixture.call(opcode, node, &[&arguments[..length]]);
            }
        }
    }
    let read = abi::TransferIn {
        handle,
        size: u32::MAX,
        ..Default::default()
    };
    assert_eq!(
        fixture
            .call(opcode::READ, file, &[read.as_bytes()])
            .unwrap(),
        b"shared"
    );
}

#[test]
fn waiters_cannot_fill_the_queue() {
    let mut fixture = Fixture::new();
    let file = fixture.lookup(b"file\0");
    let holder = fs::File::open(fixture.top.path().join("share/file")).unwrap();
    rustix::fs::flock(&holder, rustix::fs::FlockOperation::LockExclusive).unwrap();
    let request = abi::LockIn {
        handle: fixture.number(opcode::OPEN, file, &[&[0; 8]]),
        flags: abi::LOCK_FLOCK,
        ..Default::default()
    };
    let mut wait = || fixture.call(opcode::SETLKW, file, &[request.as_bytes()]);
    assert!((0..512).all(|_| wait() == Err(Errno::INPROGRESS)));
    assert_eq!(wait(), Err(Errno::NOLCK));
}

#[test]
fn waiting_requests_are_bounded() {
    let header = InHeader {
        opcode: opcode::SETLK,
        ..InHeader::default()
    };
    let request = [header.as_bytes(), &[0; size_of::<abi::LockIn>()]].concat();
    let server = &mut Fixture::new().server;
    let kept = (0..2000).filter(|_| server.handle(&request, ()).is_none());
    assert_eq!(kept.count(), 1024);
}
