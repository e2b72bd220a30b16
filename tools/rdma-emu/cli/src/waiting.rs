// SPDX-License-Identifier: GPL-2.0

//! Sleeping until a file has something to say.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::{Context, Result};
use rdma_emu_port::{Port, Watch};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Returns which of `sources` are readable, and whether `port` is ready.
pub(crate) fn wait<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    port: &Port,
    timeout: Option<Duration>,
) -> Result<([bool; N], bool)> {
    let readable = |file| PollFd::from_borrowed_fd(file, PollFlags::IN);
    let mut files = Vec::from_iter(sources.into_iter().flatten().map(readable));
    for Watch { file, read, write } in port.watches() {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, read);
        flags.set(PollFlags::OUT, write);
        files.push(PollFd::from_borrowed_fd(file, flags));
    }
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match poll(&mut files, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error).context("cannot wait for events"),
    }
    let mut ready = files.iter().map(|file| !file.revents().is_empty());
    let sources = sources.map(|source| source.is_some() && ready.next() == Some(true));
    Ok((sources, ready.any(|is_ready| is_ready)))
}
