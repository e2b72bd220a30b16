// SPDX-License-Identifier: GPL-2.0

//! One side of the port: a peer that may come, go and stall.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use log::{debug, warn};
use rustix::net::sockopt::set_socket_send_buffer_size;
use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::stream::{Batch, PREFIX_SIZE, prefix};
use crate::{SocketFile, Uplink, Watch, context, listen, tap};

/// Senders wait while this many bytes are queued.
const CONGESTED: usize = 256 << 10;

/// Frames that would take the queue past this many bytes are dropped.
const QUEUE_LIMIT: usize = 4 << 20;

/// A peer that reads nothing for this long no longer holds senders back.
const STALL_TIME: Duration = Duration::from_millis(250);

const RECONNECT_TIME: Duration = Duration::from_millis(50);

const SOCKET_FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// Where peers come from.
enum Source {
    Nowhere,
    Listener {
        socket: OwnedFd,
        _file: SocketFile,
    },
    Dialer {
        address: SocketAddrUnix,
        next_try: Option<Instant>,
    },
    Tap,
}

#[derive(Clone, Copy)]
enum Flow {
    Drained,
    /// Bytes are queued, and the peer last took some at this time.
    Backlog(Instant),
    Stalled,
}

struct Peer {
    file: OwnedFd,
    input: Batch,
    output: VecDeque<u8>,
    flow: Flow,
}

pub(crate) struct Endpoint {
    name: &'static str,
    source: Source,
    peer: Option<Peer>,
}

impl Peer {
    fn new(file: OwnedFd) -> Self {
        Self {
            file,
            input: Batch::default(),
            output: VecDeque::new(),
            flow: Flow::Drained,
        }
    }

    fn read_stream(&mut self) -> io::Result<()> {
        match self
            .input
            .fill(|buffer| Ok(rustix::io::read(&self.file, buffer)?))?
        {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    fn read_tap(&mut self) -> io::Result<()> {
        while self.input.has_room_for_a_frame() {
            self.input.fill(|buffer| {
                let (head, frame) = buffer.split_at_mut(PREFIX_SIZE);
                let len = rustix::io::read(&self.file, frame)?;
                head.copy_from_slice(&prefix(len));
                Ok(PREFIX_SIZE + len)
            })?;
        }
        Ok(())
    }

    fn write(&mut self, now: Instant) -> io::Result<()> {
        while !self.output.is_empty() {
            match rustix::net::send(&self.file, self.output.as_slices().0, SendFlags::NOSIGNAL) {
                Ok(written) => {
                    self.output.drain(..written);
                    self.flow = Flow::Drained;
                }
                Err(error) => {
                    self.flow = match self.flow {
                        Flow::Drained => Flow::Backlog(now),
                        Flow::Backlog(since) if now < since + STALL_TIME => self.flow,
                        _ => Flow::Stalled,
                    };
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }
}

impl Endpoint {
    pub(crate) fn open(name: &'static str, place: Option<&Uplink>) -> io::Result<Self> {
        let mut peer = None;
        let source = match place {
            None => Source::Nowhere,
            Some(Uplink::Listen(path)) => {
                let (listener, file) = listen(path)?;
                listener.set_nonblocking(true)?;
                Source::Listener {
                    socket: listener.into(),
                    _file: file,
                }
            }
            Some(Uplink::Connect(path)) => {
                let address = SocketAddrUnix::new(path).map_err(io::Error::from);
                let address = address.map_err(context(format!("connect to {}", path.display())))?;
                Source::Dialer {
                    address,
                    next_try: None,
                }
            }
            Some(Uplink::Tap(name)) => {
                let file = tap::open(name).map_err(context(format!("attach to TAP {name}")))?;
                peer = Some(Peer::new(file));
                Source::Tap
            }
        };
        Ok(Self { name, source, peer })
    }

    /// Looks for a peer, if there is none.
    pub(crate) fn connect(&mut self, now: Instant) {
        if self.peer.is_some() {
            return;
        }
        let socket = match &mut self.source {
            Source::Listener { socket, .. } => rustix::net::accept_with(socket, SOCKET_FLAGS),
            Source::Dialer { address, next_try } if next_try.is_none_or(|at| at <= now) => {
                *next_try = Some(now + RECONNECT_TIME);
                rustix::net::socket_with(
                    AddressFamily::UNIX,
                    SocketType::STREAM,
                    SOCKET_FLAGS,
                    None,
                )
                .and_then(|socket| rustix::net::connect(&socket, address).map(|()| socket))
            }
            _ => return,
        };
        if let Ok(socket) = socket {
            debug!("the {} is connected", self.name);
            // A whole queue then leaves in one write. A smaller buffer is only slower.
            let _ = set_socket_send_buffer_size(&socket, CONGESTED);
            self.peer = Some(Peer::new(socket));
        }
    }

    /// Lets the peer go, with all that is queued for it, if `result` says that it is gone.
    fn check(&mut self, result: io::Result<()>) {
        let Err(error) = result else { return };
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted => return,
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
                debug!("the {} has disconnected", self.name);
            }
            _ => warn!("dropping the {}: {error}", self.name),
        }
        self.peer = None;
    }

    /// Reads what has arrived. The batch must come back through [`Self::recycle`].
    pub(crate) fn read(&mut self) -> Batch {
        let result = match (&mut self.peer, &self.source) {
            (None, _) => Ok(()),
            (Some(peer), Source::Tap) => peer.read_tap(),
            (Some(peer), _) => peer.read_stream(),
        };
        self.check(result);
        self.peer
            .as_mut()
            .map(|peer| std::mem::take(&mut peer.input))
            .unwrap_or_default()
    }

    pub(crate) fn recycle(&mut self, batch: Batch) {
        if let Some(peer) = &mut self.peer {
            peer.input = batch;
            let result = peer.input.consume();
            self.check(result);
        }
    }

    /// Returns `false` if the frame was dropped.
    pub(crate) fn send(&mut self, frame: &[u8]) -> bool {
        let Some(peer) = &mut self.peer else {
            return false;
        };
        if let Source::Tap = self.source {
            // A TAP takes a frame at once, or refuses it because it is down.
            return rustix::io::write(&peer.file, frame).is_ok();
        }
        let fits = peer.output.len() + PREFIX_SIZE + frame.len() <= QUEUE_LIMIT;
        if fits {
            peer.output.extend(prefix(frame.len()));
            peer.output.extend(frame);
        }
        fits
    }

    pub(crate) fn flush(&mut self, now: Instant) {
        let result = self.peer.as_mut().map_or(Ok(()), |peer| peer.write(now));
        self.check(result);
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| {
            peer.output.len() >= CONGESTED && !matches!(peer.flow, Flow::Stalled)
        })
    }

    /// Returns what to wait for. `read` says whether input is welcome.
    pub(crate) fn watch(&self, read: bool) -> Option<Watch<'_>> {
        let (file, read, write) = match (&self.peer, &self.source) {
            (Some(peer), _) => (peer.file.as_fd(), read, !peer.output.is_empty()),
            (None, Source::Listener { socket, .. }) => (socket.as_fd(), true, false),
            (None, _) => return None,
        };
        // Even an idle watch would report a hang-up, again and again.
        (read || write).then_some(Watch { file, read, write })
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        match (&self.peer, &self.source) {
            (
                Some(Peer {
                    flow: Flow::Backlog(since),
                    ..
                }),
                _,
            ) => Some(*since + STALL_TIME),
            (None, Source::Dialer { next_try, .. }) => *next_try,
            _ => None,
        }
    }
}
