// SPDX-License-Identifier: GPL-2.0

//! The values and the layouts that all other parts of the crate share.

#[macro_use]
mod macros;

pub(crate) mod access;
pub(crate) mod address;
pub(crate) mod allocation;
pub(crate) mod gate;
pub(crate) mod log;
pub(crate) mod object;
pub(crate) mod qp_numbers;
pub(crate) mod request;
