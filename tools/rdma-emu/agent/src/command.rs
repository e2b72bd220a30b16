// SPDX-License-Identifier: GPL-2.0

//! One command of the host's, from its start to the last output of what it left running.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::host::{CHUNK, Host, Report};
use crate::launch::{CANNOT_EXECUTE, launch};
use crate::settling::Settling;

const LARGEST_PIPE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Command {
    id: u32,
    /// Also that of its session and its process group.
    pid: Option<Pid>,
    ended: bool,
    stdin: Option<File>,
    /// What `stdin` has yet to take.
    input: Vec<u8>,
    outputs: Vec<(File, Report)>,
    terminal: Option<OwnedFd>,
    settling: Option<Settling>,
}

impl Command {
    /// Fails only if the host cannot be told. What cannot be started ends at once.
    pub(crate) fn start(host: &Host, id: u32, description: &[u8]) -> io::Result<Self> {
        let mut command = Self {
            id,
            ..Self::default()
        };
        match launch(description) {
            Ok(launched) => {
                let outputs = launched.outputs.iter().map(|(file, _)| file);
                for file in outputs.chain(&launched.stdin) {
                    ioctl_fionbio(file, true)?;
                }
                (command.pid, command.terminal) = (Some(launched.pid), launched.terminal);
                (command.stdin, command.outputs) = (launched.stdin, launched.outputs);
                host.send(Report::WantInput, id, &[])?;
            }
            Err(error) => {
                let complaint = format!("rdma-vm: cannot start the command: {error}\n");
                host.send(Report::Stderr, id, complaint.as_bytes())?;
                command.end(host, CANNOT_EXECUTE.into())?;
            }
        }
        Ok(command)
    }

    pub(crate) fn is_running_as(&self, pid: Pid) -> bool {
        !self.ended && self.pid == Some(pid)
    }

    /// Returns the files whose readiness calls for [`Self::pass_streams`].
    pub(crate) fn watches(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let stdin = self.stdin.iter().filter(|_| !self.input.is_empty());
        let outputs = self
            .outputs
            .iter()
            .map(|(file, _)| (file.as_fd(), PollFlags::IN));
        outputs.chain(stdin.map(|file| (file.as_fd(), PollFlags::OUT)))
    }

    /// Takes the answer to a [`Report::WantInput`], which is empty at the end of the input.
    pub(crate) fn feed(&mut self, data: Vec<u8>) {
        if data.is_empty() {
            self.stdin = None;
        }
        self.input = data;
    }

    pub(crate) fn pass_streams(&mut self, host: &Host) -> io::Result<()> {
        if let Some(mut stdin) = self.stdin.as_ref().filter(|_| !self.input.is_empty()) {
            match stdin.write(&self.input) {
                Ok(count) => drop(self.input.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => self.stdin = None,
            }
            if self.input.is_empty() {
                host.send(Report::WantInput, self.id, &[])?;
            }
        }
        self.pass_output(host).map(drop)
    }

    /// Passes a chunk of each output on, and returns their size.
    fn pass_output(&mut self, host: &Host) -> io::Result<usize> {
        let (mut buffer, mut total) = ([0; CHUNK], 0);
        for (mut file, report) in std::mem::take(&mut self.outputs) {
            match file.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => continue,
                Ok(count) => {
                    host.send(report, self.id, &buffer[..count])?;
                    total += count;
                }
            }
            self.outputs.push((file, report));
        }
        Ok(total)
    }

    /// Passes on what was written so far. A process left in the background may write on.
    pub(crate) fn drain(&mut self, host: &Host) -> io::Result<()> {
        for _ in 0..=LARGEST_PIPE / CHUNK {
            if self.pass_output(host)? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Reports the exit status, or the negated number of the signal that ended the process.
    pub(crate) fn end(&mut self, host: &Host, status: i32) -> io::Result<()> {
        self.drain(host)?;
        (self.ended, self.stdin, self.terminal) = (true, None, None);
        host.send(Report::Exited, self.id, status.to_string().as_bytes())
    }

    pub(crate) fn resize(&self, size: Winsize) {
        if let Some(terminal) = &self.terminal {
            // The command may have hung its terminal up.
            let _ = tcsetwinsize(terminal, size);
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let Some(pid) = self.pid else { return };
        // A process that has only just started has no group of its own yet.
        if kill_process_group(pid, signal).is_err() && !self.ended {
            let _ = kill_process(pid, signal);
        }
    }

    pub(crate) fn settle(&mut self, patience: Duration) {
        self.settling = Some(Settling::new(patience));
    }

    pub(crate) fn is_settling(&self) -> bool {
        self.settling.is_some()
    }

    pub(crate) fn report_settled(&mut self, host: &Host) -> io::Result<()> {
        if self.settling.take_if(|it| it.is_over(self.pid)).is_some() {
            self.drain(host)?;
            host.send(Report::Settled, self.id, &[])?;
        }
        Ok(())
    }
}
