// SPDX-License-Identifier: GPL-2.0

//! The PVRDMA device, with a target for each way in.

pub(crate) mod commands;
#[allow(dead_code, reason = "the device's own tests use the rest")]
#[path = "../../../pvrdma/tests/guest/driver.rs"]
mod driver;
mod guest;
pub(crate) mod packets;
#[allow(dead_code, reason = "the device's own tests use the rest")]
#[path = "../../../pvrdma/tests/guest/process.rs"]
mod process;
pub(crate) mod registers;
mod requests;
pub(crate) mod rings;
