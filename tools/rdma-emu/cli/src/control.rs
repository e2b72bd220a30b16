// SPDX-License-Identifier: GPL-2.0

//! The socket on which faults are changed while the device runs.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rdma_emu_faults::Faults;
use rdma_emu_port::SocketFile;

/// The device's end of a line to the thread that serves the socket. After each request the thread
/// sends a byte, and holds its reply back until a byte returns.
pub(crate) struct Control {
    line: UnixStream,
    /// Keeps the line from reading as closed if the thread ends.
    _their_line: UnixStream,
    _file: SocketFile,
}

impl Control {
    /// Serves one client at a time at `path`.
    pub(crate) fn listen(path: &Path, faults: Faults) -> io::Result<Self> {
        let (listener, file) = rdma_emu_port::listen(path)?;
        let (line, mut theirs) = UnixStream::pair()?;
        let control = Self {
            line,
            _their_line: theirs.try_clone()?,
            _file: file,
        };
        // The line fails only when the program is ending.
        let mut apply = move || drop(theirs.write_all(&[0]).and(theirs.read_exact(&mut [0])));
        let serve = move || {
            for client in listener.incoming().map_while(Result::ok) {
                let input = BufReader::new(&client);
                let served = rdma_emu_faults::control::serve(&faults, input, &client, &mut apply);
                if let Err(error) = served {
                    log::debug!("lost a client of the control socket: {error}");
                }
            }
        };
        let thread = std::thread::Builder::new().name("control".into());
        thread.spawn(serve).map(|_| control)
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
