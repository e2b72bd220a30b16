// SPDX-License-Identifier: GPL-2.0

//! Errors, as C numbers them.

use std::ffi::c_int;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub type Result<T = ()> = std::result::Result<T, Errno>;

pub const EBUSY: Errno = Errno(libc::EBUSY);
pub const EINVAL: Errno = Errno(libc::EINVAL);
pub const EIO: Errno = Errno(libc::EIO);
pub const ENOENT: Errno = Errno(libc::ENOENT);
pub const ENOMEM: Errno = Errno(libc::ENOMEM);
pub const EOPNOTSUPP: Errno = Errno(libc::EOPNOTSUPP);

impl Errno {
    /// Returns why the last call into C failed.
    pub fn last() -> Self {
        std::io::Error::last_os_error()
            .raw_os_error()
            .map_or(EIO, Self)
    }
}

/// Fails with `error` unless `condition` holds.
pub fn ensure(condition: bool, error: Errno) -> Result {
    if condition { Ok(()) } else { Err(error) }
}
