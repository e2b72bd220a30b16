// SPDX-License-Identifier: GPL-2.0

//! The bindings to libibverbs, and the types of `pvrdmadv.h`.

#![allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    nonstandard_style
)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
include!(concat!(env!("OUT_DIR"), "/register.rs"));
