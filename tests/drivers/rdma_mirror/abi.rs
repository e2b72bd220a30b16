// SPDX-License-Identifier: GPL-2.0

//! What a process exchanges with the driver. `tests/programs/mirror/abi.h` has the same.

use kernel::prelude::*;
use zerocopy_derive::Immutable;

/// The bytes of the journal, which is the response to a query of the device.
pub(crate) const JOURNAL_SIZE: usize = 4096;

/// The driver data of any other command.
#[derive(Default, FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Request {
    pub(crate) flags: u64,
    /// Memory for a new queue pair to pin.
    pub(crate) address: u64,
    pub(crate) len: u64,
}

impl Request {
    /// Refuse the command with [`ENOSPC`].
    pub(crate) const FAIL: u64 = 1 << 0;
    /// Grant less than was asked for, which the abstractions must refuse.
    pub(crate) const CHEAT: u64 = 1 << 1;
    /// Pin the memory for reading only.
    pub(crate) const READ_ONLY: u64 = 1 << 2;

    pub(crate) fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// Returns the size that a queue gets for `wanted`, which differs so that a process can tell.
    pub(crate) fn grant(&self, wanted: u32) -> u32 {
        if self.has(Self::CHEAT) {
            wanted.saturating_sub(1)
        } else {
            wanted.saturating_add(1)
        }
    }
}

#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct Response {
    /// The object's number in the journal.
    pub(crate) id: u64,
    /// Where to map a new queue pair's queue.
    pub(crate) offset: u64,
}

/// What a doorbell runs. It is at the start of the queue, and its data follows.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Command {
    pub(crate) operation: u32,
    pub(crate) len: u32,
    pub(crate) operand: u64,
}

impl Command {
    /// Copy from the pinned memory, at the offset `operand`, to the data.
    pub(crate) const READ: u32 = 0;
    /// Copy the other way.
    pub(crate) const WRITE: u32 = 1;
    /// Report that the P_Keys of the port `operand` have changed.
    pub(crate) const PORT_EVENT: u32 = 2;
}

pub(crate) const QUEUE_SIZE: usize = 4 * 4096;
