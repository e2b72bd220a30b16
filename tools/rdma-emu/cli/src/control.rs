// SPDX-License-Identifier: GPL-2.0

//! The socket on which faults are changed, the link is cut and the journal is read.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::Builder;

use parking_lot::Mutex;
use rdma_emu_faults::{Faults, control};
use rdma_emu_port::SocketFile;
use rdma_emu_sanitizer::Journal;

/// What clients see of the link.
#[derive(Default)]
pub(crate) struct LinkState {
    cut: AtomicBool,
    received: AtomicU64,
}

impl LinkState {
    pub(crate) fn is_cut(&self) -> bool {
        self.cut.load(Relaxed)
    }

    /// Counts an RDMA packet from an uplink.
    pub(crate) fn count_packet(&self) {
        self.received.fetch_add(1, Relaxed);
    }
}

/// What the threads that serve clients share.
struct Server {
    faults: Faults,
    journal: Journal,
    link: Arc<LinkState>,
    line: Mutex<UnixStream>,
}

impl Server {
    fn obey(&self, words: &[&str]) -> Result<String, String> {
        let reply = match words {
            ["received"] => return Ok(format!("{}\n", self.link.received.load(Relaxed))),
            ["report"] => {
                let lines = self
                    .journal
                    .take()
                    .into_iter()
                    .map(|it| it.to_string() + "\n");
                return Ok(lines.collect());
            }
            [word @ ("cut" | "mend")] => {
                self.link.cut.store(*word == "cut", Relaxed);
                Ok(String::new())
            }
            _ => control::obey(&self.faults, words),
        };
        // The line fails only when the program is ending.
        let mut line = self.line.lock();
        let _ = line.write_all(&[0]).and(line.read_exact(&mut [0]));
        reply
    }

    fn serve(&self, client: &UnixStream) {
        let served = control::serve(BufReader::new(client), client, |words| self.obey(words));
        if let Err(error) = served {
            log::debug!("lost a client of the control socket: {error}");
        }
    }
}

/// The device's end of a line to the threads that serve the socket. After each request a thread
/// sends a byte, and holds its reply back until a byte returns.
pub(crate) struct Control {
    line: UnixStream,
    /// Keeps the line from reading as closed if the threads end.
    _server: Arc<Server>,
    _file: SocketFile,
}

impl Control {
    pub(crate) fn listen(
        path: &Path,
        faults: Faults,
        journal: Journal,
        link: Arc<LinkState>,
    ) -> io::Result<Self> {
        let (listener, file) = rdma_emu_port::listen(path)?;
        let (ours, theirs) = UnixStream::pair()?;
        let line = Mutex::new(theirs);
        let server = Arc::new(Server {
            faults,
            journal,
            link,
            line,
        });
        let control = Self {
            line: ours,
            _server: server.clone(),
            _file: file,
        };
        let accept = move || {
            for client in listener.incoming().map_while(Result::ok) {
                let server = server.clone();
                if let Err(error) = Builder::new().spawn(move || server.serve(&client)) {
                    log::warn!("turned a client of the control socket away: {error}");
                }
            }
        };
        let thread = Builder::new().name("control".into());
        thread.spawn(accept).map(|_| control)
    }

    /// Lets the device `act` on a request before that is answered. The file must be readable.
    pub(crate) fn answer(&self, act: impl FnOnce()) {
        if (&self.line).read_exact(&mut [0]).is_ok() {
            act();
            let _ = (&self.line).write_all(&[0]);
        }
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }
}
