// SPDX-License-Identifier: GPL-2.0

//! How much the device offers. `Documentation/efa-device.rst` lists these for users.

pub const MAX_QP: u32 = 1024;
pub const MAX_SQ_DEPTH: u32 = 1024;
pub const MIN_SQ_DEPTH: u16 = 32;
/// Descriptors in a receive queue. Each segment of a request takes one.
pub const MAX_RQ_DEPTH: u32 = 8192;
pub const MAX_CQ: u32 = 2048;
pub const MAX_CQ_DEPTH: u32 = 32768;
/// A key is a region's number and a byte, and has 24 bits.
pub const MAX_MR: u32 = 1 << 16;
/// Pages of 4 KiB in a region: 16 GiB.
pub const MAX_MR_PAGES: u32 = 1 << 22;
/// Pages in all regions together: 64 GiB, which takes 128 MiB to list.
pub const MAX_PAGES: usize = 1 << 24;
pub const MAX_PD: u32 = 1024;
pub const MAX_AH: u16 = 16384;
/// User contexts.
pub const MAX_UAR: u32 = 256;
/// The memory for the send queues of one user context.
pub const SEND_MEMORY_PER_UAR: u32 = 4 << 20;
pub const MAX_EQ: u16 = 8;
/// Entries in an event queue, and in each of the three admin queues.
pub const MAX_EQ_DEPTH: u32 = 256;
