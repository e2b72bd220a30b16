// SPDX-License-Identifier: GPL-2.0

//! The objects that a driver implements.

pub mod ah;
pub mod cq;
pub mod event;
pub mod mr;
pub mod pd;
pub mod qp;
pub mod restrack;
pub mod source_gid;
pub mod srq;
pub(crate) mod unsupported;
pub mod wr;
