// SPDX-License-Identifier: GPL-2.0

//! Guest memory as an RDMA device sees it.
//!
//! Nothing here hands out a pointer. Every access starts from a key or a bus address and is
//! checked again, so a deregistration or a DMA unmap takes effect with the very next one.

mod guest;
mod pages;
mod regions;
mod shuffle;
mod source;
mod table;

pub use guest::{DmaFault, GuestMemory};
pub use pages::{PAGE_SIZE, PageBudget, PageList};
pub use regions::{
    Access, AccessError, KeyRole, Mapping, Region, Regions, Segment, Window, WindowKind,
};
pub use shuffle::Shuffle;
pub use source::{Pieces, Source};
pub use table::Table;
