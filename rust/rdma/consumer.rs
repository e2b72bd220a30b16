// SPDX-License-Identifier: GPL-2.0

//! What keeps a lying device, or a careless driver, from hurting a kernel consumer.
//!
//! Consumers trust their device. They follow the ID in a completion as a pointer, read as many
//! bytes as it claims, divide by the device's limits, and wait for ever for a drain. So each device
//! has a [`Device`], and each of a kernel consumer's queues a [`Cq`], [`Qp`] or [`Srq`]. The rest
//! of the crate passes every request, completion and notification of such a queue through those.
//!
//! Locks nest in this order: the list of queues, a gate, a completion queue, a ledger or a pool,
//! loans, regions.

mod cq;
mod device;
mod drain;
mod ledger;
mod limits;
mod members;
mod payload;
mod pool;
mod qp;
mod regions;
pub mod wc;

pub use self::payload::Payloads;
pub(crate) use self::{
    cq::{
        Cq,
        Purge, //
    },
    device::{
        Device,
        Patience, //
    },
    ledger::{
        Entry,
        Posting,
        Record,
        Side, //
    },
    limits::check_limits,
    pool::Srq,
    qp::{
        Qp,
        QpParts, //
    },
    regions::{
        Grant,
        KeyChange,
        Region, //
    }, //
};
