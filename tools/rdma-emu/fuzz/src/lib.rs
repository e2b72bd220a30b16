// SPDX-License-Identifier: GPL-2.0

//! Fuzz targets for what a guest and the wire can send to a device.
//!
//! Each sets a device up with live objects, and then reads its input as a list of actions. Most
//! actions take something valid and damage it, so that even random bytes get past the first check.
//! A target panics if the device does, or if it lets a process or the wire reach a guard page.

mod efa;
mod input;
mod pvrdma;
mod wire;

use std::collections::BTreeMap;

use pvrdma::{commands, packets, registers, rings};

/// Bounds the work that one action sets off.
const RUNS_PER_ACTION: usize = 4;

/// Fills a page that no key covers.
const GUARD: [u8; 4096] = [0x5a; 4096];

/// How far an input got, which shows that a target reaches what it is meant to.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub accepted: u64,
    pub refused: u64,
    /// How often each thing worked, by its kind and its number, such as `("command", 9)`.
    pub successes: BTreeMap<(&'static str, u32), u64>,
}

/// Runs one input.
pub type Target = fn(&[u8]) -> Reach;

/// The targets, by name.
pub const TARGETS: [(&str, Target); 5] = [
    ("registers", registers::run),
    ("commands", commands::run),
    ("rings", rings::run),
    ("packets", packets::run),
    ("efa", efa::run),
];

impl Reach {
    fn note(&mut self, kind: &'static str, number: u32) {
        *self.successes.entry((kind, number)).or_default() += 1;
    }

    fn count(&mut self, accepted: bool) {
        self.accepted += u64::from(accepted);
        self.refused += u64::from(!accepted);
    }
}
