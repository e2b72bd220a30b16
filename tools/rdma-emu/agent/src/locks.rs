// SPDX-License-Identifier: GPL-2.0

//! Does for locks in a share what virtio-fs cannot, when rdma-vm-share asks.
//!
//! Each question is about a thread whose request for a lock the server has not answered yet.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use crate::settling::{STATE, status_field};

fn read_text(path: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Returns it as a process's `maps` spells it.
fn device_of_shares() -> Option<String> {
    let mounts = read_text("/proc/self/mountinfo").ok()?;
    let mount = mounts.lines().find(|line| line.contains(" - virtiofs "))?;
    let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
    let (major, minor): (u32, u32) = (major.parse().ok()?, minor.parse().ok()?);
    Some(format!("{major:02x}:{minor:02x}"))
}

/// The kernel does not pass a signal on to the server, but only waits on in the state D.
fn is_interrupted(thread: &str) -> io::Result<bool> {
    Ok(status_field(format!("/proc/{thread}/stat"), STATE)? == "D")
}

/// Opening a file in a share writes its mapped pages back, and has them read again.
fn refresh(thread: &str, shares: &str) -> io::Result<bool> {
    // A thread has no code in mid-exec, where it closes files with the lock that `maps` needs.
    if read_text(&format!("/proc/{thread}/statm"))?
        .split(' ')
        .nth(3)
        == Some("0")
    {
        return Ok(true);
    }
    let (maps, mut spans) = (read_text(&format!("/proc/{thread}/maps"))?, HashMap::new());
    for line in maps.lines() {
        if let [span, mode, _, device, inode, ..] = Vec::from_iter(line.split(' '))[..] {
            let shared = device == shares && mode.ends_with('s');
            spans.extend(
                span.split_once('-')
                    .filter(|_| shared)
                    .map(|it| (inode, it)),
            );
        }
    }
    for (start, end) in spans.into_values() {
        let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
        match File::open(format!("/proc/{thread}/map_files/{start}-{end}")) {
            // Another thread may have unmapped it, which wrote it back.
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(true)
}

pub(crate) struct LockHelper {
    port: File,
    shares: String,
    unfinished: String,
}

impl LockHelper {
    /// Returns nothing if the guest has no shares.
    pub(crate) fn open(port: &Path) -> io::Result<Option<Self>> {
        let Some(shares) = device_of_shares() else {
            return Ok(None);
        };
        Ok(Some(Self {
            port: File::options().read(true).write(true).open(port)?,
            shares,
            unfinished: String::new(),
        }))
    }

    /// Answers the questions that have arrived.
    pub(crate) fn serve(&mut self) -> io::Result<()> {
        let mut buffer = [0; 4096];
        let count = self.port.read(&mut buffer)?;
        self.unfinished += &String::from_utf8_lossy(&buffer[..count]);
        let whole = self.unfinished.rfind('\n').map_or(0, |end| end + 1);
        for line in self.unfinished.drain(..whole).as_str().lines() {
            let (number, answer) = match Vec::from_iter(line.split(' '))[..] {
                [number, "refresh", thread] => (number, refresh(thread, &self.shares)),
                [number, "interrupted", thread] => (number, is_interrupted(thread)),
                _ => continue,
            };
            let reply = format!("{number} {}\n", u8::from(answer.unwrap_or(false)));
            self.port.write_all(reply.as_bytes())?;
        }
        Ok(())
    }
}

impl AsFd for LockHelper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.port.as_fd()
    }
}
