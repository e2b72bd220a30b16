// SPDX-License-Identifier: GPL-2.0

//! Ports on a simulated wire, in simulated time.

mod errors;
mod hostile;
mod network;
mod traffic;
