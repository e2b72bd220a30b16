// SPDX-License-Identifier: GPL-2.0

//! Unix sockets that others can wait for.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

/// A socket's name in the file system, which is removed on drop.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        // Whoever made the directory may have removed it already.
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Listens at `path`, which must not exist, and which appears only once it takes connections.
pub fn listen(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    let mut temporary = path.as_os_str().to_owned();
    temporary.push("~");
    let open = || {
        let listener = UnixListener::bind(&temporary)?;
        let temporary = SocketFile(temporary.clone().into());
        std::fs::hard_link(&temporary.0, path)?;
        Ok((listener, SocketFile(path.into())))
    };
    open().map_err(crate::context(format!("listen on {}", path.display())))
}
