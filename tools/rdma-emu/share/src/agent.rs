// SPDX-License-Identifier: GPL-2.0

//! The serial port to the guest's agent, whose side is `agent/src/locks.rs`.
//!
//! A question is the line `NUMBER WORD THREAD`, and its answer `NUMBER 0` or `NUMBER 1`.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

const LONGEST_LINE: usize = 64;

/// What the agent can be asked about a thread that waits for a reply.
pub(crate) enum Question {
    /// Has it had a signal?
    Interrupted,
    /// Could its shared mappings be written back, and dropped from the page cache?
    Refresh,
}

pub(crate) trait Ask {
    /// Returns the number that the answer will have.
    fn ask(&mut self, question: Question, thread: u32) -> u64;
}

pub(crate) struct Agent {
    port: UnixStream,
    asked: u64,
    unsent: Vec<u8>,
    unfinished: Vec<u8>,
}

/// Takes a transfer that would block for one of no bytes.
fn at_once(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        result => result,
    }
}

impl Agent {
    pub(crate) fn new(port: UnixStream) -> io::Result<Self> {
        port.set_nonblocking(true)?;
        Ok(Self {
            port,
            asked: 0,
            unsent: Vec::new(),
            unfinished: Vec::new(),
        })
    }

    /// Sends as much of the questions as the port takes.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if !self.unsent.is_empty() {
            let sent = at_once(self.port.write(&self.unsent))?;
            self.unsent.drain(..sent);
        }
        Ok(())
    }

    /// Returns the answers that have arrived.
    pub(crate) fn answers(&mut self) -> io::Result<Vec<(u64, bool)>> {
        let mut buffer = [0; 4096];
        let count = at_once(self.port.read(&mut buffer))?;
        let mut answers = Vec::new();
        for &byte in &buffer[..count] {
            if byte == b'\n' {
                let line = String::from_utf8_lossy(&self.unfinished);
                let (number, answer) = line.split_once(' ').unwrap_or_default();
                answers.extend(number.parse().map(|number| (number, answer == "1")));
                self.unfinished.clear();
            } else if self.unfinished.len() < LONGEST_LINE {
                self.unfinished.push(byte);
            }
        }
        Ok(answers)
    }
}

impl Ask for Agent {
    fn ask(&mut self, question: Question, thread: u32) -> u64 {
        let word = match question {
            Question::Interrupted => "interrupted",
            Question::Refresh => "refresh",
        };
        self.asked += 1;
        self.unsent
            .extend(format!("{} {word} {thread}\n", self.asked).bytes());
        self.asked
    }
}

impl AsFd for Agent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.port.as_fd()
    }
}
