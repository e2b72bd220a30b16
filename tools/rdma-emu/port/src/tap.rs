// SPDX-License-Identifier: GPL-2.0

//! TAP interfaces.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};

/// Attaches to the TAP interface `name`. With the privilege to do so, that also creates it.
#[allow(unsafe_code)]
pub(crate) fn open(name: &str) -> io::Result<OwnedFd> {
    if name.len() >= libc::IFNAMSIZ || name.contains('\0') {
        return Err(io::Error::other("an interface's name has at most 15 bytes"));
    }
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: (libc::IFF_TAP | libc::IFF_NO_PI) as libc::c_short,
        },
    };
    for (slot, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open("/dev/net/tun", flags, Mode::empty())?;
    // SAFETY: `file` is open, and `TUNSETIFF` reads and writes one `ifreq`, which `request` is. Of
    // that it uses only the name, which ends in a NUL, and the flags.
    match unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &raw mut request) } {
        0 => Ok(file),
        _ => Err(io::Error::last_os_error()),
    }
}
