// SPDX-License-Identifier: GPL-2.0

//! The interface to processes.

pub mod context;
pub mod ioctl;
pub mod mmap;
pub(crate) mod udata;
pub mod umem;
