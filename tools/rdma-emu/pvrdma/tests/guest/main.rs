// SPDX-License-Identifier: GPL-2.0

//! The device as a guest's driver sees it: through registers, commands and rings.

mod commands;
mod doorbells;
mod driver;
mod extensions;
mod faults;
mod multicast;
mod numbering;
mod process;
mod profile;
mod queues;
mod reshape;
mod sanitizer;
mod user_queues;
mod windows;
mod xrc;
