// SPDX-License-Identifier: GPL-2.0

//! `rdma-vm-agent`: process 1 of a guest. It runs commands, and carries their streams and statuses.
//!
//! `rdma_vm/guest/init` starts it, and gets the guest back to power it off. It is linked
//! statically, so it needs nothing of the guest's root file system.

mod command;
mod host;
mod launch;
mod locks;
mod settling;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::net::{Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{WaitOptions, wait};
use signal_hook::consts::SIGCHLD;

use command::Command;
use host::{Host, Request};
use locks::LockHelper;

const BUSYBOX: &str = "/run/rdma-vm/busybox";
const INIT: &str = "/run/rdma-vm/init";
const SSH_PORT: u16 = 22;

/// A file that is ready.
#[derive(Clone, Copy)]
enum Event {
    Streams(u32),
    Child,
    Lock,
    Ssh,
    Request,
}

struct Agent {
    host: Host,
    commands: BTreeMap<u32, Command>,
    /// Has a byte for each `SIGCHLD`.
    children: UnixStream,
    locks: Option<LockHelper>,
    ssh: Option<TcpListener>,
    /// The command line that serves one connection.
    ssh_server: Vec<OsString>,
}

impl Agent {
    fn wait(&self) -> io::Result<Vec<Event>> {
        let mut watched: Vec<(Event, BorrowedFd<'_>, PollFlags)> = Vec::new();
        for (&id, command) in &self.commands {
            let streams = command.watches();
            watched.extend(streams.map(|(file, flags)| (Event::Streams(id), file, flags)));
        }
        let others = [
            (Event::Child, Some(self.children.as_fd())),
            (Event::Lock, self.locks.as_ref().map(AsFd::as_fd)),
            (Event::Ssh, self.ssh.as_ref().map(AsFd::as_fd)),
            (Event::Request, Some(self.host.as_fd())),
        ];
        for (event, file) in others {
            watched.extend(file.map(|file| (event, file, PollFlags::IN)));
        }

        let polled = |&(_, file, flags)| PollFd::from_borrowed_fd(file, flags);
        let mut files = Vec::from_iter(watched.iter().map(polled));
        let sampling = self.commands.values().any(Command::is_settling);
        let timeout = Timespec::try_from(settling::INTERVAL).ok();
        retry_on_intr(|| poll(&mut files, timeout.as_ref().filter(|_| sampling)))?;
        let ready = watched.iter().zip(&files);
        let ready = ready.filter(|(_, file)| !file.revents().is_empty());
        Ok(Vec::from_iter(ready.map(|(&(event, ..), _)| event)))
    }

    fn reap(&mut self) -> io::Result<()> {
        let _count = self.children.read(&mut [0; 256])?;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(command) = self.commands.values_mut().find(|it| it.is_running_as(pid)) {
                let killed = -status.terminating_signal().unwrap_or(0);
                command.end(&self.host, status.exit_status().unwrap_or(killed))?;
            }
        }
        Ok(())
    }

    fn accept_ssh(&self) -> io::Result<()> {
        let (Some(listener), [program, arguments @ ..]) = (&self.ssh, &self.ssh_server[..]) else {
            return Ok(());
        };
        let connection = OwnedFd::from(listener.accept()?.0);
        let mut server = process::Command::new(program);
        server.args(arguments).stdin(connection.try_clone()?);
        server.stdout(connection).spawn().map(drop)
    }

    /// Returns `false` once the host is done with this guest.
    fn obey(&mut self) -> io::Result<bool> {
        let (id, request) = self.host.receive()?;
        match (request, self.commands.get_mut(&id)) {
            (Request::Start(description), _) => {
                let command = Command::start(&self.host, id, &description)?;
                self.commands.insert(id, command);
            }
            (Request::PowerOff, _) => return Ok(false),
            (_, None) => {}
            (Request::Input(data), Some(command)) => command.feed(data),
            (Request::Resize(size), Some(command)) => command.resize(size),
            (Request::Signal(signal), Some(command)) => command.signal(signal),
            (Request::Settle(patience), Some(command)) => command.settle(patience),
        }
        Ok(true)
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            for event in self.wait()? {
                match event {
                    Event::Streams(id) => {
                        if let Some(command) = self.commands.get_mut(&id) {
                            command.pass_streams(&self.host)?;
                        }
                    }
                    Event::Child => self.reap()?,
                    Event::Lock => self.locks.iter_mut().try_for_each(LockHelper::serve)?,
                    Event::Ssh => {
                        if let Err(error) = self.accept_ssh() {
                            eprintln!("rdma-vm: cannot serve SSH: {error}");
                        }
                    }
                    Event::Request if self.obey()? => {}
                    Event::Request => {
                        let mut commands = self.commands.values_mut();
                        return commands.try_for_each(|command| command.drain(&self.host));
                    }
                }
            }
            for command in self.commands.values_mut() {
                command.report_settled(&self.host)?;
            }
        }
    }
}

/// Serves the host at the serial port `port`, and rdma-vm-share at `locks` if that exists.
fn run(port: &OsString, locks: &OsString, ssh_server: &[OsString]) -> io::Result<()> {
    let (children, wakeup) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(SIGCHLD, wakeup)?;
    let listen = |_| TcpListener::bind((Ipv6Addr::UNSPECIFIED, SSH_PORT));
    let mut agent = Agent {
        commands: BTreeMap::new(),
        children,
        locks: LockHelper::open(locks.as_ref())?,
        ssh: ssh_server.first().map(listen).transpose()?,
        ssh_server: ssh_server.to_vec(),
        // Last, since this tells the host that the guest is ready.
        host: Host::greet(port.as_ref())?,
    };
    agent.serve()?;
    // Closing the port could discard output that the host has yet to take.
    let port = agent.host.as_fd().try_clone_to_owned()?;
    let mut init = process::Command::new(BUSYBOX);
    init.arg0("sh").args([INIT, "--stage=finish"]).stdin(port);
    Err(init.exec())
}

fn main() -> ExitCode {
    match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [first, arguments @ ..] if first == launch::BECOME => launch::become_command(arguments),
        [port, locks, ssh_server @ ..] => {
            if let Err(error) = run(port, locks, ssh_server) {
                eprintln!("rdma-vm: the agent failed: {error}");
            }
            ExitCode::FAILURE
        }
        _ => {
            eprintln!("usage: rdma-vm-agent HOST-PORT LOCK-PORT [SSH-SERVER [ARG...]]");
            ExitCode::from(2)
        }
    }
}
