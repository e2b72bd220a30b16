// SPDX-License-Identifier: GPL-2.0

//! A driver's side of a device.

use super::{
    attributes::{
        Attributes,
        Change, //
    },
    driver_id::DriverId,
    port, //
};
use crate::{
    common::address::Gid,
    support::sync::Sleepable,
    uverbs::{
        context,
        udata::Udata, //
    }, //
};
use kernel::{
    error::VTABLE_DEFAULT_ERROR,
    prelude::*, //
};

/// A driver's state for one RDMA device.
///
/// It names the driver's type for each object that every device has, which implements the
/// `Operations` of that object's module. Any other object has a `Provider` trait of its own.
#[vtable]
pub trait Provider: Send + Sync + Sized {
    /// User contexts, or [`Unsupported`].
    type Context: context::Operations<Self>;
    /// [Protection domains](crate::pd::Operations).
    type Pd: Send + Sync;
    /// [Memory regions](crate::mr::Operations), or [`Unsupported`].
    type Mr: Send + Sync;
    /// [Completion queues](crate::cq::Operations), or [`Unsupported`].
    type Cq: Send + Sync;
    /// [Queue pairs](crate::qp::Operations), or [`Unsupported`].
    type Qp: Send + Sync;

    /// Tells rdma-core which provider to load.
    const DRIVER_ID: DriverId;

    /// The version of the driver's user ABI.
    const ABI_VERSION: u32;

    /// Describes the device. `udata` is there when a process asks.
    fn query_device(&self, sleepable: Sleepable, udata: Option<Udata<'_>>) -> Result<Attributes>;

    /// Describes `port`, which exists.
    fn query_port(&self, sleepable: Sleepable, port: u32) -> Result<port::Attributes>;

    /// Returns an entry of the P_Key table of `port`. Both exist.
    fn query_pkey(&self, sleepable: Sleepable, port: u32, index: u16) -> Result<u16>;

    /// Returns an entry of the GID table of `port`. The core keeps that table itself for RoCE.
    fn query_gid(&self, _sleepable: Sleepable, _port: u32, _index: u16) -> Result<Gid> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Returns the bandwidth of `port`, which exists, in units of 100 Mb/s.
    fn query_port_speed(&self, _sleepable: Sleepable, _port: u32) -> Result<u64> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Accepts or refuses `change`. On success this crate keeps a new description for sysfs.
    fn modify_device(&self, _sleepable: Sleepable, _change: &Change) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Applies `change` to `port`, which exists.
    fn modify_port(&self, _sleepable: Sleepable, _port: u32, _change: &port::Change) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Gives up on a device whose unbinding has waited for kernel consumers' sends for its
    /// [`removal_timeout`](super::Config::removal_timeout).
    ///
    /// Stop the device and report [`fatal`](crate::event::DeviceEvents::fatal), or the removal may
    /// never end. This must not sleep, or report another event.
    fn halt(&self) {}
}

/// The type of an object that a driver does not have. Creating one gives [`EOPNOTSUPP`].
pub enum Unsupported {}
