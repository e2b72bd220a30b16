// SPDX-License-Identifier: GPL-2.0

//! Ending in good order on the signals that end QEMU, so that no socket is left behind.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Readable once a signal has come. A second signal ends the process at once.
pub(crate) struct Termination {
    notice: UnixStream,
    signal: Arc<AtomicUsize>,
}

impl Termination {
    pub(crate) fn catch() -> io::Result<Self> {
        let (notice, sender) = UnixStream::pair()?;
        let (signal, again) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        for number in [SIGHUP, SIGINT, SIGTERM] {
            flag::register_conditional_default(number, again.clone())?;
            flag::register(number, again.clone())?;
            flag::register_usize(number, signal.clone(), number as usize)?;
            low_level::pipe::register(number, sender.try_clone()?)?;
        }
        Ok(Self { notice, signal })
    }

    /// Dies of the signal that came, if one did, so that the parent learns of it.
    pub(crate) fn finish(self) -> io::Result<()> {
        match self.signal.load(Ordering::SeqCst) {
            0 => Ok(()),
            number => low_level::emulate_default_handler(number as i32),
        }
    }
}

impl AsFd for Termination {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notice.as_fd()
    }
}
