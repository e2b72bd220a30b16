// SPDX-License-Identifier: GPL-2.0

//! The device's interface to the guest, from the files that the driver is built from too.

// Those are formatted in the kernel's style.
#[rustfmt::skip]
#[path = "../../../../abi/bitfield.rs"]
mod unpacked;

#[macro_use]
#[rustfmt::skip]
#[path = "../../../../abi/macros.rs"]
mod macros;

#[rustfmt::skip]
#[path = "../../../../abi/pvrdma/pvrdma.rs"]
mod pvrdma;

pub use self::pvrdma::*;
use self::unpacked::{bitfield, register};

const _: () = assert!(cfg!(target_endian = "little"), "the ABI is little-endian");
