// SPDX-License-Identifier: GPL-2.0

//! What all other parts of the crate build on.

#[macro_use]
mod macros;

pub(crate) mod object;
