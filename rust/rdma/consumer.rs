// SPDX-License-Identifier: GPL-2.0

//! What keeps a lying device from hurting a kernel consumer.

pub(crate) mod flusher;
pub(crate) mod ledger;
pub(crate) mod members;
pub(crate) mod pool;
pub(crate) mod tracking;
pub mod wc;
