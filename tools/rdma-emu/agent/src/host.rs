// SPDX-License-Identifier: GPL-2.0

//! The serial port to the host. `rdma_vm/vm/protocol.py` describes the messages.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use rustix::process::Signal;
use rustix::termios::Winsize;

/// The most that one report carries.
pub(crate) const CHUNK: usize = 32_000;

const GREETING: &[u8] = b"\xff\xferdma-vm\xfd";

/// What the host is told about a command.
#[derive(Clone, Copy)]
pub(crate) enum Report {
    WantInput = 1,
    Stdout,
    Stderr,
    Settled,
    Exited,
}

pub(crate) enum Request {
    Start(Vec<u8>),
    Input(Vec<u8>),
    Resize(Winsize),
    Signal(Signal),
    Settle(Duration),
    PowerOff,
}

/// Reads decimal numbers with spaces between them.
pub(crate) fn numbers<T: FromStr>(text: &[u8]) -> Option<Vec<T>> {
    let words = std::str::from_utf8(text).ok()?.split_whitespace();
    words.map(|word| word.parse().ok()).collect()
}

fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    numbers(text)?.pop()
}

/// Reads "ROWS COLUMNS".
pub(crate) fn terminal_size(text: &[u8]) -> Option<Winsize> {
    let [ws_row, ws_col] = numbers(text)?.try_into().ok()?;
    Some(Winsize {
        ws_row,
        ws_col,
        ws_xpixel: 0,
        ws_ypixel: 0,
    })
}

fn decode(kind: u8, payload: Vec<u8>) -> Option<Request> {
    Some(match kind {
        6 => Request::Start(payload),
        7 => Request::Input(payload),
        8 => Request::Resize(terminal_size(&payload)?),
        9 => Request::Signal(Signal::from_named_raw(number(&payload)?)?),
        10 => Request::Settle(Duration::from_millis(number(&payload)?)),
        11 => Request::PowerOff,
        _ => return None,
    })
}

pub(crate) struct Host(File);

impl Host {
    /// Says that the guest is ready, and skips whatever was meant for an earlier boot.
    pub(crate) fn greet(port: &Path) -> io::Result<Self> {
        let host = Self(File::options().read(true).write(true).open(port)?);
        (&host.0).write_all(GREETING)?;
        let mut heard = Vec::new();
        while !heard.ends_with(GREETING) {
            heard.extend(host.read::<1>()?);
        }
        Ok(host)
    }

    fn read<const N: usize>(&self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        (&self.0).read_exact(&mut bytes).map(|()| bytes)
    }

    /// Returns the next request, after the number of the command that it is about.
    pub(crate) fn receive(&self) -> io::Result<(u32, Request)> {
        let [kind] = self.read()?;
        let id = u32::from_le_bytes(self.read()?);
        let mut payload = vec![0; u32::from_le_bytes(self.read()?) as usize];
        (&self.0).read_exact(&mut payload)?;
        Ok((id, decode(kind, payload).ok_or(ErrorKind::InvalidData)?))
    }

    pub(crate) fn send(&self, report: Report, id: u32, payload: &[u8]) -> io::Result<()> {
        let (id, length) = (id.to_le_bytes(), (payload.len() as u32).to_le_bytes());
        (&self.0).write_all(&[&[report as u8][..], &id, &length, payload].concat())
    }
}

impl AsFd for Host {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
