// SPDX-License-Identifier: GPL-2.0

//! RoCE packets and their bytes.

mod body;
mod frame;
mod header;
mod psn;

pub use body::{Atomic, Body, Extra, Flush, Position, Syndrome};
pub use frame::{
    FrameError, GRH_SIZE, IcrcStyle, Mac, Network, Packet, Route, Version, Vlan, roce_destination,
};
pub use header::{Header, Service};
pub use psn::Psn;
