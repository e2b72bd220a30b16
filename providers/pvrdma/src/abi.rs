// SPDX-License-Identifier: GPL-2.0

//! The interfaces to the device and the driver, from the files that those are built from too.

#![allow(dead_code, unused_imports, reason = "the others use the rest")]

// Those are formatted in the kernel's style.
#[rustfmt::skip]
#[path = "../../../abi/bitfield.rs"]
mod unpacked;
#[macro_use]
#[rustfmt::skip]
#[path = "../../../abi/macros.rs"]
mod macros;
#[rustfmt::skip]
#[path = "../../../abi/pvrdma/pvrdma.rs"]
mod pvrdma;

pub use self::pvrdma::*;
use self::unpacked::{bitfield, register};

const _: () = assert!(cfg!(target_endian = "little"), "the ABI is little-endian");
