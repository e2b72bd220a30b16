// SPDX-License-Identifier: GPL-2.0

//! RDMA devices, and their registration.

mod attributes;
mod config;
pub mod counters;
mod driver_id;
pub(crate) mod events;
pub mod health;
pub mod link;
pub mod port;
mod provider;
pub(crate) mod registration;
pub mod roce;
mod sysfs;

pub(crate) use self::registration::{
    fixed,
    Fixed, //
};
pub use self::{
    attributes::{
        Attributes,
        Capabilities,
        Capability,
        Change, //
    },
    config::Config,
    driver_id::DriverId,
    provider::{
        Provider,
        Unsupported, //
    },
    registration::Unregistered,
    sysfs::File, //
};
