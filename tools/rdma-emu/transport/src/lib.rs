// SPDX-License-Identifier: GPL-2.0

//! The RoCE transport: RC, UC, UD and XRC queue pairs, and their wire format.
//!
//! [`Transport`] is a state machine with no I/O, threads or clock. Its caller lends it an
//! [`Environment`] for each call, so it runs the same on sockets and in simulated time. It reads
//! work requests through [`Queues`] only when it is about to use them, which leaves ring formats
//! to the device model.

mod attributes;
mod cause;
mod counters;
mod engine;
mod groups;
mod mishap;
mod port;
mod qp;
mod requester;
mod responder;
mod schedule;
pub mod wire;
mod work;

pub use attributes::{Attributes, ModifyError, Mtu, State};
pub use cause::Cause;
pub use counters::{Counter, Counters};
pub use engine::{Environment, Link, Transport};
pub use groups::Groups;
pub use mishap::{Action, Mishap, Outcome, Peer, Subject};
pub use port::{Gid, Path, PathError, Port, pkeys_match};
pub use work::{
    Datagram, Event, Inline, Operation, QueueFault, Queues, ReceiveCompletion, ReceiveRequest,
    Received, Segments, SendCompletion, SendRequest, Status, total_length,
};

/// The longest message. At the smallest MTU it takes a quarter of the PSN space.
pub const MAX_MESSAGE_SIZE: u32 = 1 << 30;

/// The most reads and atomics that a QP has outstanding, in each direction. This is Soft-RoCE's
/// limit too: perftest asks each QP for what its peer offers.
pub const MAX_READS: u8 = 128;

/// The shortest acknowledgement timeout (67 ms), as an exponent. Shorter ones are raised to it:
/// they suit hardware, but a peer here is a process that its host may leave waiting.
pub const MIN_ACK_TIMEOUT: u8 = 14;

/// The number of the general services QP, which carries connection management.
pub const GSI_QPN: u32 = 1;

/// What datagrams for a multicast group have in place of a QP's number.
pub const MULTICAST_QPN: u32 = 0xff_ffff;
