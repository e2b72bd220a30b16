// SPDX-License-Identifier: GPL-2.0

//! Packet sequence numbers.

use std::ops::{Add, Sub};

/// A 24-bit sequence number, which wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// Half of all PSNs count as earlier than a given one, and the rest as later.
    pub(crate) const HALF: u32 = 1 << 23;

    /// Takes the low 24 bits of `value`.
    pub const fn new(value: u32) -> Self {
        Self(value & 0xff_ffff)
    }

    /// Returns the number.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl Add<u32> for Psn {
    type Output = Self;

    fn add(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_add(packets))
    }
}

impl Sub for Psn {
    type Output = u32;

    /// Counts the packets from `earlier` up to `self`.
    fn sub(self, earlier: Self) -> u32 {
        Self::new(self.0.wrapping_sub(earlier.0)).0
    }
}
