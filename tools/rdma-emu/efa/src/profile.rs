// SPDX-License-Identifier: GPL-2.0

//! The choices that the kernel's C driver leaves to a device.

use crate::abi;
use crate::limits::MAX_MR_PAGES;

/// One answer to each of those choices.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// Whether it starts in a reset, and answers no read during one, nor the first afterwards.
    pub(crate) deaf_in_reset: bool,
    /// The opcodes whose first command after a reset is answered twice.
    pub(crate) repeats_once: &'static [u8],
    /// The opcodes whose first command after a reset is refused as busy.
    pub(crate) busy_once: &'static [u8],
    /// A shallower CQ is said to be this deep. Its ring is the driver's, and stays as it is.
    pub(crate) least_stated_cq_depth: u16,
    pub(crate) sub_cqs: u16,
    /// What a QP's handle has above its number.
    pub(crate) qp_handle_mark: u32,
    /// Regions up to [`MAX_MR_PAGES`] are taken whatever this says.
    pub(crate) stated_mr_pages: u32,
}

impl Profile {
    /// The plainest answers.
    pub const DEFAULT: Self = Self {
        deaf_in_reset: false,
        repeats_once: &[],
        busy_once: &[],
        least_stated_cq_depth: 0,
        sub_cqs: 1,
        qp_handle_mark: 0,
        stated_mr_pages: MAX_MR_PAGES,
    };

    /// Other answers that the C driver tolerates. None was observed on hardware.
    pub const HARDWARE: Self = Self {
        deaf_in_reset: true,
        repeats_once: &[abi::ADMIN_GET_FEATURE],
        busy_once: &[
            abi::ADMIN_DESTROY_CQ,
            abi::ADMIN_DESTROY_EQ,
            abi::ADMIN_DEALLOC_PD,
            abi::ADMIN_DEALLOC_UAR,
        ],
        least_stated_cq_depth: 1024,
        sub_cqs: 2,
        qp_handle_mark: 0xefa0_0000,
        stated_mr_pages: 4096,
    };
}
