// SPDX-License-Identifier: GPL-2.0

//! Two transports on a simulated wire, in simulated time.

mod addressing;
mod frames;
mod layouts;
mod link;
mod loopback;
mod loss;
mod multicast;
mod network;
mod placement;
mod reliable;
mod scheduling;
mod unreliable;
mod windows;
mod xrc;
