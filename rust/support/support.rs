// SPDX-License-Identifier: GPL-2.0

//! What a driver without `unsafe` needs, that is not RDMA and that the `kernel` crate lacks.
//!
//! Each module has the name that it would have in that crate.

#[macro_use]
mod lockdep;

#[cfg(CONFIG_AUXILIARY_BUS)]
pub mod auxiliary;
pub mod dma;
#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
pub mod kunit;
pub mod mm;
pub mod net;
pub mod pci;
pub mod ratelimit;
pub mod scope;
pub mod sync;
pub mod task;
