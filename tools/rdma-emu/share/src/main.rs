// SPDX-License-Identifier: GPL-2.0

//! `rdma-vm-share`: serves the directories of `rdma-vm --share` to one guest, over virtio-fs.
//!
//! QEMU's 9p server grants every lock, and virtiofsd leaves locks to the guest's kernel. This
//! server takes each lock on the host's file, where it meets those of the host and of other guests.
//!
//! A request comes from a [`queue`] that [`vhost`] has set up. [`server`] hands it to [`files`],
//! which finds its way through [`nodes`], or to [`locks`]. One for a lock that cannot be answered
//! yet stays in [`waiting`], with the help of the guest's [`agent`].

mod abi;
mod agent;
mod files;
mod locks;
mod nodes;
mod queue;
mod server;
#[cfg(test)]
mod tests;
mod vhost;
mod waiting;

use std::io::ErrorKind;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit, setrlimit, umask};

use agent::Agent;
use nodes::Nodes;
use queue::Slot;
use server::Server;
use vhost::Device;

/// How often a lock that another machine holds is tried again.
const RETRY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};

/// Returns whether QEMU has something to say.
fn sleep(device: &Device, agent: &Agent, timeout: Option<&Timespec>) -> Result<bool> {
    let mut fds = vec![
        PollFd::new(device, PollFlags::IN),
        PollFd::new(agent, PollFlags::IN),
    ];
    fds.extend(device.kicks().map(|kick| PollFd::new(kick, PollFlags::IN)));
    retry_on_intr(|| poll(&mut fds, timeout))?;
    Ok(!fds[0].revents().is_empty())
}

fn serve(mut device: Device, mut agent: Agent, nodes: Nodes) -> Result<()> {
    let mut server = Server::<Slot>::new(nodes);
    loop {
        let retrying = device.is_running() && server.waiting.any();
        let mut timeout = retrying.then_some(RETRY);
        while sleep(&device, &agent, timeout.as_ref())? {
            device.obey()?;
            // QEMU stops the queues for a debugger too, but only a reset takes requests back.
            if device.is_running() && !device.has_unanswered()? {
                server.waiting.clear();
            }
            // A queue that has started again may hold requests, for which no kick will come.
            timeout = Some(Timespec::default());
        }
        for (question, yes) in agent.answers()? {
            server.waiting.hear(question, yes);
        }
        while let Some((request, slot)) = device.pop()? {
            if let Some((slot, reply)) = server.handle(&request, slot) {
                device.complete(slot, &reply)?;
            }
        }
        if device.is_running() {
            for (slot, reply) in server.advance(&mut agent) {
                device.complete(slot, &reply)?;
            }
        }
        agent.flush()?;
    }
}

fn is_hangup(error: &anyhow::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let kind = error.downcast_ref().map(std::io::Error::kind);
    matches!(kind, Some(BrokenPipe | ConnectionReset | UnexpectedEof))
}

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [device, agent, directories @ ..] = &arguments[..] else {
        bail!("usage: rdma-vm-share DEVICE-SOCKET AGENT-SOCKET DIRECTORY...");
    };
    // The guest has applied its own mask.
    umask(rustix::fs::Mode::empty());
    // Each file that the guest is using takes a descriptor or more.
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;

    let nodes = Nodes::new(directories)?;
    let listen = |path: &PathBuf| {
        UnixListener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))
    };
    // rdma-vm starts QEMU once the device's socket is there.
    let (agent, device) = (listen(agent)?, listen(device)?);
    let device = Device::new(device.accept()?.0);
    match serve(device, Agent::new(agent.accept()?.0)?, nodes) {
        Err(error) if is_hangup(&error) => Ok(()),
        result => result,
    }
}
