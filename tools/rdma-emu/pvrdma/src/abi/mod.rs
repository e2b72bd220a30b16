// SPDX-License-Identifier: GPL-2.0

//! The device's interface to the guest, with the names of the kernel's C headers.

mod commands;
mod device;
pub mod extension;
pub(crate) mod layout;
mod queues;

pub use commands::*;
pub use device::*;
pub use queues::*;

const _: () = assert!(cfg!(target_endian = "little"), "the ABI is little-endian");
