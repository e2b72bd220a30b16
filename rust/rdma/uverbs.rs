// SPDX-License-Identifier: GPL-2.0

//! The interface to processes: their contexts, memory and private data.

pub mod context;
pub(crate) mod ioctl;
pub mod mmap;
pub(crate) mod udata;
pub mod umem;
