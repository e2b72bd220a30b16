// SPDX-License-Identifier: GPL-2.0

//! The interfaces to the device and to the userspace provider.

#[macro_use]
#[path = "../../../../abi/macros.rs"]
mod macros;

#[allow(
    dead_code,
    unreachable_pub,
    unused_imports,
    reason = "the device's emulator is built from the same files, and uses the rest"
)]
#[path = "../../../../abi/pvrdma/pvrdma.rs"]
mod pvrdma;

pub(crate) use self::pvrdma::*;
use kernel::{
    bitfield,
    register, //
};
