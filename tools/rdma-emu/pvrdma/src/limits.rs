// SPDX-License-Identifier: GPL-2.0

//! How much the device offers. `Documentation/rdma-emu.rst` lists these for users.

use rdma_emu_memory::PAGE_SIZE;

use crate::abi::{DEEP_DIR_MAX_PAGES, PAGE_DIR_MAX_PAGES};

/// QPs, the GSI QP among them.
pub const MAX_QP: u32 = 8192;
/// Entries in a send, receive or shared receive queue.
pub const MAX_WR: u32 = 16384;
/// Scatter/gather entries in a work request.
pub const MAX_SGE: u32 = 16;
pub const MAX_CQ: u32 = 16384;
/// libfabric's reliable datagrams, and so Open MPI, ask for this many by default.
pub const MAX_CQE: u32 = 262_144;
pub const MAX_MR: u32 = 65536;
pub const MAX_PD: u32 = 16384;
pub const MAX_SRQ: u32 = 4096;
/// Address handles. They live in the driver, which enforces this.
pub const MAX_AH: u32 = 16384;
/// Doorbell pages: the kernel's, and one for each user context.
pub const MAX_UAR: u32 = 512;
pub const GID_TABLE_LEN: u32 = 128;
/// Pages in a fast registration, with the extension.
pub const LARGE_FAST_REG_PAGES: u32 = 4096;

/// Returns the most pages in all regions and rings together, for a guest with `memory` bytes:
/// four times those, and at least 64 GiB, which takes 128 MiB to list.
pub fn max_pages(memory: u64) -> usize {
    (memory / PAGE_SIZE * 4).max(1 << 24) as usize
}

/// Returns the most pages in one region, with the extension: twice the guest's `memory`, and at
/// least 2 GiB.
pub(crate) fn max_region_pages(memory: u64) -> u32 {
    let least = 2 * PAGE_DIR_MAX_PAGES as u64;
    (memory / PAGE_SIZE * 2).clamp(least, DEEP_DIR_MAX_PAGES as u64) as u32
}
