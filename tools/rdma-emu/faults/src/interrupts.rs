// SPDX-License-Identifier: GPL-2.0

//! Interrupts that are lost, and interrupts for nothing.

use crate::{Faults, Kind, Target};

/// Further vectors have no faults.
const VECTORS: &[Target] = &[
    Target::new("0"),
    Target::new("1"),
    Target::new("2"),
    Target::new("3"),
    Target::new("4"),
    Target::new("5"),
    Target::new("6"),
    Target::new("7"),
];

static LOST: Kind = Kind::new("lost-interrupt").on(VECTORS);
static SPURIOUS: Kind = Kind::new("spurious-interrupt").on(VECTORS).once();

pub(crate) static KINDS: [&Kind; 2] = [&LOST, &SPURIOUS];

/// Returns the vectors to signal in place of `raised`, one bit each, on a device with `vectors`.
#[inline]
pub fn disturb(faults: &Faults, vectors: usize, mut raised: u32) -> u32 {
    if faults.is_armed() {
        for (vector, Target { name, .. }) in VECTORS.iter().enumerate().take(vectors) {
            let bit = 1 << vector;
            let kind = if raised & bit != 0 { &LOST } else { &SPURIOUS };
            if faults.fire_on(kind, name).is_some() {
                raised ^= bit;
            }
        }
    }
    raised
}

/// Tells whether [`disturb`] should be called again at once.
#[inline]
pub fn has_work(faults: &Faults, vectors: usize) -> bool {
    let awaited = |vector: &Target| faults.awaits(&SPURIOUS, Some(vector.name));
    faults.is_armed() && VECTORS.iter().take(vectors).any(awaited)
}
