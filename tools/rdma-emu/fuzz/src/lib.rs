// SPDX-License-Identifier: GPL-2.0

//! Fuzz targets for what a guest and the wire can send to the PVRDMA device.
//!
//! Each sets a device up with live objects, and then reads its input as a list of actions. Most
//! actions take something valid and damage it, so that even random bytes get past the first check.
//! A target panics if the device does, or if it breaks a rule in [`guest::Guest::finish`].

mod commands;
#[allow(dead_code, reason = "the device's own tests use the rest")]
#[path = "../../pvrdma/tests/guest/driver.rs"]
mod driver;
mod guest;
mod input;
mod packets;
mod registers;
mod rings;

/// How far an input got, which shows that a target reaches what it is meant to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub accepted: u64,
    pub refused: u64,
}

/// Runs one input.
pub type Target = fn(&[u8]) -> Reach;

/// The targets, by name.
pub const TARGETS: [(&str, Target); 4] = [
    ("registers", registers::run),
    ("commands", commands::run),
    ("rings", rings::run),
    ("packets", packets::run),
];

impl Reach {
    fn count(&mut self, accepted: bool) {
        self.accepted += u64::from(accepted);
        self.refused += u64::from(!accepted);
    }
}
