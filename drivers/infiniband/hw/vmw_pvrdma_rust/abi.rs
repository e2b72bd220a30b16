// SPDX-License-Identifier: GPL-2.0

//! The interfaces to the device and to the userspace provider.
//!
//! A constant has its C name without `PVRDMA_`, and a structure gives its C name without `pvrdma_`.
//! A test checks every value and offset against the C headers.

mod commands;
mod device;
mod extensions;
mod queues;
mod user;

pub(crate) use self::{
    commands::*,
    device::*,
    extensions::*,
    queues::*,
    user::*, //
};
