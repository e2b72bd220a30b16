// SPDX-License-Identifier: GPL-2.0

//! A model of VMware's paravirtual RDMA device.
//!
//! It turns registers, commands and rings into calls of the transport, and knows no sockets.
//! `Documentation/pvrdma-extensions.rst` specifies what it adds to VMware's interface.

pub mod abi;
mod commands;
mod cq;
mod device;
mod events;
mod faults;
mod lead;
pub mod limits;
#[cfg(test)]
mod models;
mod notes;
mod notifier;
mod objects;
mod options;
mod queues;
mod refusal;
mod ring;
mod sanitizing;
mod watch;
mod wqe;

pub use device::Pvrdma;
pub use faults::FAULT_KINDS;
pub use options::{Features, Options, Profile};
