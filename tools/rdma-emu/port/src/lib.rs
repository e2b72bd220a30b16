// SPDX-License-Identifier: GPL-2.0

//! An Ethernet port on the wire behind a guest's NIC.
//!
//! ```text
//! guest's NIC <---> port <---> uplinks: other ports, QEMUs or TAPs
//!                    ^
//!                    v
//!               RDMA device
//! ```
//!
//! What the NIC and the device send goes to the uplinks. What comes from an uplink is offered to
//! the device first, and otherwise goes to the NIC. No call ever blocks on a peer.

mod capture;
mod endpoint;
mod listener;
mod mesh;
mod stream;
mod tap;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Instant;

use capture::Capture;
pub use capture::Recording;
use endpoint::Endpoint;
pub use listener::{SocketFile, listen};
use mesh::Mesh;

/// Where the port's far side is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Uplink {
    /// A Unix socket to accept one peer at a time on.
    Listen(PathBuf),
    /// A Unix socket to connect to, again and again if need be.
    Connect(PathBuf),
    /// A TAP interface.
    Tap(String),
}

impl FromStr for Uplink {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("listen", path)) => Ok(Self::Listen(path.into())),
            Some(("connect", path)) => Ok(Self::Connect(path.into())),
            Some(("tap", name)) => Ok(Self::Tap(name.into())),
            _ => Err("expected listen:PATH, connect:PATH or tap:NAME"),
        }
    }
}

/// A file to wait on.
pub struct Watch<'a> {
    pub file: BorrowedFd<'a>,
    pub read: bool,
    pub write: bool,
}

/// The port. Each of its parts is optional: frames for an absent one are dropped.
pub struct Port {
    nic: Endpoint,
    mesh: Mesh,
    capture: Option<Capture>,
    cut: bool,
}

/// Puts what was being done before an error's message.
fn context(action: String) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}

impl Port {
    /// Opens a port that accepts QEMU's NIC on the socket `nic`.
    pub fn open(
        nic: Option<&Path>,
        uplinks: &[Uplink],
        capture: Option<Recording<'_>>,
    ) -> io::Result<Self> {
        let uplinks = uplinks.iter().map(|it| Endpoint::open("uplink", Some(it)));
        let mesh = Mesh::new(uplinks.collect::<Result<_, _>>()?);
        let nic = Endpoint::open("NIC", nic.map(|path| Uplink::Listen(path.into())).as_ref())?;
        // Last, so that a mistake in the other options does not cost an earlier capture.
        let capture = capture.map(Capture::open).transpose()?;
        Ok(Self {
            nic,
            mesh,
            capture,
            cut: false,
        })
    }

    /// Cuts the wire to the uplink, or mends it. While it is cut no frame passes, either way.
    pub fn set_cut(&mut self, cut: bool) {
        self.cut = cut;
    }

    /// Queues a frame for the uplink. Returns `false` if it was dropped instead.
    pub fn send(&mut self, frame: &[u8]) -> bool {
        if self.cut {
            return false;
        }
        if let Some(capture) = &mut self.capture {
            capture.record(frame);
        }
        self.mesh.send(frame)
    }

    /// Tells whether senders should wait for the uplink. A peer that has stopped reading does not
    /// hold them for long: soon they may go on, and what does not fit is dropped.
    pub fn is_congested(&self) -> bool {
        self.mesh.is_congested()
    }

    /// Connects what can be connected, and takes in a bounded number of frames.
    ///
    /// `offer` sees each frame from the uplink, and returns whether the device takes it.
    pub fn receive(&mut self, now: Instant, mut offer: impl FnMut(&mut Self, &[u8]) -> bool) {
        self.nic.connect(now);
        for uplink in &mut self.mesh.uplinks {
            uplink.connect(now);
        }
        if !self.mesh.is_congested() {
            let batch = self.nic.read();
            for frame in batch.frames() {
                self.send(frame);
            }
            self.nic.recycle(batch);
        }
        if self.nic.is_congested() {
            return;
        }
        for uplink in 0..self.mesh.uplinks.len() {
            let (batch, cut) = (self.mesh.uplinks[uplink].read(), self.cut);
            for frame in batch.frames().filter(|_| !cut) {
                self.mesh.learn(frame, uplink);
                if let Some(capture) = self.capture.as_mut().filter(|it| it.takes_received) {
                    capture.record(frame);
                }
                if !offer(self, frame) {
                    self.nic.send(frame);
                }
            }
            self.mesh.uplinks[uplink].recycle(batch);
        }
    }

    /// Writes out what the peers have room for. Only the capture can fail.
    pub fn flush(&mut self, now: Instant) -> io::Result<()> {
        // First, so that whatever a peer has seen is in the file.
        let captured = self.capture.as_mut().map_or(Ok(()), Capture::flush);
        self.nic.flush(now);
        for uplink in &mut self.mesh.uplinks {
            uplink.flush(now);
        }
        captured
    }

    /// Returns the files whose readiness calls for [`Self::receive`] and [`Self::flush`].
    pub fn watches(&self) -> impl Iterator<Item = Watch<'_>> {
        let nic = self.nic.watch(!self.mesh.is_congested());
        let uplinks = self.mesh.uplinks.iter();
        uplinks
            .filter_map(|uplink| uplink.watch(!self.nic.is_congested()))
            .chain(nic)
    }

    /// Returns when those two must be called even if no file is ready.
    pub fn deadline(&self) -> Option<Instant> {
        let endpoints = self.mesh.uplinks.iter().chain([&self.nic]);
        endpoints.filter_map(Endpoint::deadline).min()
    }
}
