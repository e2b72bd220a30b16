// SPDX-License-Identifier: GPL-2.0

//! RoCE packets and their bytes.

mod frame;
mod header;
mod psn;

pub use frame::{
    FrameError, GRH_SIZE, Mac, Network, Packet, Route, Version, Vlan, roce_destination,
};
pub use header::{Atomic, Body, Extra, Flush, Header, Position, Service, Syndrome};
pub use psn::Psn;
