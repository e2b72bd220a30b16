// SPDX-License-Identifier: GPL-2.0

//! A model of Amazon's Elastic Fabric Adapter.
//!
//! It turns registers, commands and rings into calls of the SRD transport, and knows no sockets.
//! `Documentation/efa-device.rst` describes it.

pub mod abi;
mod admin;
mod commands;
mod cq;
mod device;
mod doorbell;
mod events;
mod faults;
pub mod limits;
mod objects;
mod options;
mod profile;
mod ring;
mod sanitizing;
mod send_memory;
mod wqe;

pub use device::Efa;
pub use faults::FAULT_KINDS;
pub use options::Options;
pub use profile::Profile;
