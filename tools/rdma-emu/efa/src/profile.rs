// SPDX-License-Identifier: GPL-2.0

//! The choices that the kernel's C driver leaves to a device.

/// One answer to each of those choices.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// A shallower CQ is said to be this deep. Its ring is the driver's, and stays as it is.
    pub(crate) least_stated_cq_depth: u16,
}

impl Profile {
    /// The plainest answers.
    pub const DEFAULT: Self = Self {
        least_stated_cq_depth: 0,
    };

    /// Other answers that the C driver tolerates. None was observed on hardware.
    pub const HARDWARE: Self = Self {
        least_stated_cq_depth: 1024,
    };
}
