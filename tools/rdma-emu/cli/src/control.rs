// SPDX-License-Identifier: GPL-2.0

//! The socket on which faults are changed while the device runs.

use std::io::{self, BufReader};
use std::path::Path;

use rdma_emu_faults::Faults;
use rdma_emu_port::SocketFile;

/// Serves one client at a time at `path`, on a thread that calls `apply` after each request.
pub(crate) fn listen(
    path: &Path,
    faults: Faults,
    apply: impl Fn() + Send + 'static,
) -> io::Result<SocketFile> {
    let (listener, file) = rdma_emu_port::listen(path)?;
    let serve = move || {
        for client in listener.incoming().map_while(Result::ok) {
            let input = BufReader::new(&client);
            if let Err(error) = rdma_emu_faults::control::serve(&faults, input, &client, &apply) {
                log::debug!("lost a client of the control socket: {error}");
            }
        }
    };
    let thread = std::thread::Builder::new().name("control".into());
    thread.spawn(serve).map(|_| file)
}
