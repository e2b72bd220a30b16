// SPDX-License-Identifier: GPL-2.0

//! EFA's two services: SRD, which is reliable and unordered, and plain datagrams.
//!
//! [`Srd`] is a state machine with no I/O, threads or clock. Its caller lends it an
//! [`Environment`] for each call. The wire format is our own, and `Documentation/efa-device.rst`
//! specifies it.

mod address;
mod engine;
mod flow;
mod history;
mod operation;
mod qp;
mod requester;
mod responder;
pub mod wire;
mod work;

pub use address::{AddressHandles, gid_of};
pub use engine::{Environment, Options, Srd, Statistics};
pub use qp::{Attributes, Service};
pub use work::{
    Completion, Data, Opcode, Queues, ReceiveRequest, Received, SendRequest, Side, Status,
};

/// The most bytes in a send request itself.
pub const MAX_INLINE: usize = 32;

/// The most segments in a send. A read or a write has one.
pub const MAX_SEND_SEGMENTS: usize = 2;

/// The most segments in a receive request.
pub const MAX_RECEIVE_SEGMENTS: usize = 3;

/// The longest read or write.
pub const MAX_RDMA_SIZE: u32 = 1 << 30;

/// The most senders whose packets a port keeps track of.
pub const MAX_PEERS: usize = 4096;

/// How far a sender may run ahead of its oldest packet that has no answer.
pub const WINDOW: u64 = 128;
