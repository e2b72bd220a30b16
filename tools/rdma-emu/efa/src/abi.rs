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
#[path = "../../../../abi/efa/efa.rs"]
mod efa;

pub use self::efa::*;
use self::unpacked::{bitfield, register};

const _: () = assert!(cfg!(target_endian = "little"), "the ABI is little-endian");

/// Joins the halves of an address.
pub const fn address(low: u32, high: u32) -> u64 {
    ((high as u64) << 32) | low as u64
}

/// Returns the checksum of a command or a response whose own checksum field is 0.
pub fn checksum(entry: &[u8]) -> u16 {
    const CRC: crc::Crc<u16> = crc::Crc::<u16>::new(&crc::CRC_16_USB);
    CRC.checksum(entry)
}
