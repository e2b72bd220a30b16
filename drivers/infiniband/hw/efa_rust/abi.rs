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
#[path = "../../../../abi/efa/efa.rs"]
mod efa;

pub(crate) use self::efa::*;
use kernel::{
    bitfield,
    register, //
};

/// Returns `flag` if it is `wanted`, and otherwise no bits.
pub(crate) fn flag_if<F: Default>(wanted: bool, flag: F) -> F {
    if wanted {
        flag
    } else {
        F::default()
    }
}
