// SPDX-License-Identifier: GPL-2.0

//! A PCI function, served to QEMU over vfio-user.
//!
//! A device model implements [`Function`] and sees only registers and a [`Bus`]. [`Slot`] adds
//! configuration space and MSI-X, and [`Server`] connects a slot to QEMU.

mod config;
mod protocol;
mod server;
mod slot;

use std::fs::File;

use rdma_emu_memory::GuestMemory;

pub use config::{Bar, Description};
pub use server::Server;
pub use slot::Slot;

/// What a function can do to the guest.
#[derive(Default)]
pub struct Bus {
    pub memory: GuestMemory,
    pub interrupts: Interrupts,
    /// Set by a write to let the guest go on while the device takes its turn, as if the write had
    /// been posted. The turn still comes before the next access.
    pub reply_first: bool,
}

/// MSI-X vectors that were raised and are not yet delivered.
#[derive(Default)]
pub struct Interrupts(u32);

impl Interrupts {
    /// Raises each vector whose bit is set in `vectors`.
    pub fn raise(&mut self, vectors: u32) {
        self.0 |= vectors;
    }

    /// Returns the raised vectors, one bit each, and forgets them.
    pub fn take(&mut self) -> u32 {
        std::mem::take(&mut self.0)
    }
}

/// A device model. Its registers are 32 bits wide and aligned.
pub trait Function {
    /// What configuration space says about the function.
    const DESCRIPTION: Description;

    /// Reads a register.
    fn read(&mut self, bar: usize, offset: u64) -> u32;

    /// Writes a register.
    fn write(&mut self, bus: &mut Bus, bar: usize, offset: u64, value: u32);

    /// Returns the file behind a BAR that is plain memory, which the guest then maps.
    ///
    /// QEMU posts no write to a function that has such a BAR: each waits for a reply.
    fn memory(&self, _bar: usize) -> Option<&File> {
        None
    }

    /// Returns to the power-on state.
    fn reset(&mut self);

    /// Tells whether a write has no effect in any state. A guest may send floods of such writes,
    /// and they are dropped without waiting for the device.
    fn ignores(bar: usize, offset: u64, value: u32) -> bool;
}
