// SPDX-License-Identifier: GPL-2.0

//! The device as a driver and its processes see it.

mod commands;
mod driver;
mod numbering;
mod queues;
