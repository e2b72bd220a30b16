// SPDX-License-Identifier: GPL-2.0

//! Two transports on a simulated wire, in simulated time.

mod addressing;
mod frames;
mod link;
mod loopback;
mod loss;
mod network;
mod reliable;
mod scheduling;
mod unreliable;
