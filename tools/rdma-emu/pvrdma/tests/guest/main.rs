// SPDX-License-Identifier: GPL-2.0

//! The device as a guest's driver sees it: through registers, commands and rings.

mod commands;
mod doorbells;
mod driver;
mod extensions;
mod faults;
mod numbering;
mod profile;
mod queues;
