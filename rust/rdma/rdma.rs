// SPDX-License-Identifier: GPL-2.0

//! Abstractions for RDMA drivers.
//!
//! A driver implements [`device::Provider`] for its device, and the `Operations` trait of each
//! verbs object for a type of its own. It then registers a [`device::Unregistered`] in its probe,
//! which has an `enable_` method for each optional part:
//!
//! | Object | Every driver | Optional |
//! |---|---|---|
//! | device | [`device::Provider`] | [`roce`], [`counters`], [`link`] |
//! | user context | [`context::Operations`] | |
//! | protection domain | [`pd::Operations`] | |
//! | memory region | [`mr::Operations`] | the other traits of [`mr`], [`ioctl::MrMethod`] |
//! | completion queue | [`cq::Operations`] | the other traits of [`cq`], [`source_gid`] |
//! | queue pair | [`qp::Operations`] | [`wr`], [`qp::Multicast`] |
//! | shared receive queue | | [`srq::Provider`] |
//! | address handle | | [`ah::KernelProvider`], [`ah::UserProvider`] |
//! | memory window | | [`mw::Provider`] |
//! | XRC domain | | [`xrcd::Provider`] |
//! | counters of queue pairs | | [`qp_counter::Provider`], [`comp_counter::Provider`] |
//!
//! # Rules
//!
//! - The core allocates objects, and constructors initialise them in place. A constructor that
//!   fails has its fields dropped, and the object never existed.
//! - Teardown is [`Drop`], and cannot fail. It may sleep, except for a kernel address handle.
//! - An object only borrows its parents while it is created. It shares what it needs later through
//!   an `Arc`, as the core does not always destroy children first.
//! - A call may sleep if it receives a [`Sleepable`] or a [`Caller`]. The others can come from
//!   interrupt handlers.
//! - Calls on one object can overlap unless their documentation says otherwise.
//! - Every object is dropped before the device is unbound, so it may borrow the device's resources.
//!
//! # Soundness
//!
//! A driver can tell its device to do DMA anywhere. Apart from that, safe code cannot corrupt
//! memory through this crate. In particular, kernel consumers treat a work request's ID as a
//! pointer, so drivers never see it: see [`wr::Cookie`]. This relies on consumers keeping the rules
//! of the verbs; `Documentation/abstractions.rst` names the places where they do not.
//!
//! # Examples
//!
//! `samples/rdma_sample` in rust-rdma is a whole driver, of a device that has only protection
//! domains, and `samples/rdma_loopback` a software device that moves data.
//! `drivers/infiniband/hw/efa_rust` serves processes, and `vmw_pvrdma_rust` the kernel too.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

// Kbuild gives this on the command line, which rustdoc ignores when it collects examples.
#![cfg_attr(doctest, no_std, feature(cfi_encoding, used_with_arg))]

// Each of these imports only from those above it.
#[path = "../bindings/bindings.rs"]
mod bindings;

#[macro_use]
#[path = "../support/support.rs"]
pub mod support;

#[macro_use]
mod common;

mod consumer;

mod uverbs;

pub mod device;

mod verbs;

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
mod tests;

#[doc(inline)]
pub use self::{
    consumer::wc,
    device::{
        counters,
        health,
        link,
        port,
        roce, //
    },
    support::sync::Sleepable,
    uverbs::{
        context,
        mmap,
        udata::Udata,
        umem, //
    },
    verbs::{
        ah,
        caller::Caller,
        comp_counter,
        cq,
        event,
        mr,
        mw,
        pd,
        qp,
        qp_counter,
        restrack,
        source_gid,
        srq,
        wr,
        xrcd, //
    }, //
};

/// Methods that a driver adds to the uverbs ioctl interface.
pub mod ioctl {
    pub use crate::{
        uverbs::ioctl::{
            Call,
            Output,
            DRIVER_IDS, //
        },
        verbs::mr::method::MrMethod, //
    };
}

use kernel::prelude::*;
use support::task::{
    Queue,
    ReclaimQueue, //
};

module! {
    type: Rdma,
    name: "rust_rdma",
    description: "Rust abstractions for RDMA drivers",
    license: "GPL",
}

struct Rdma {
    _reaper: link::Reaper,
    _relay: support::net::Relay,
    _work_queue: ReclaimQueue,
}

impl kernel::Module for Rdma {
    fn init(_: &'static ThisModule) -> Result<Self> {
        // SAFETY: This is the module's initialisation.
        unsafe { device::registration::init() };
        Ok(Self {
            // SAFETY: This is the module's initialisation, and the module keeps the result.
            _reaper: unsafe { link::Reaper::new() }?,
            // SAFETY: The module keeps the result.
            _relay: unsafe { support::net::Relay::new() }?,
            // SAFETY: As for the reaper, and this field is dropped last.
            _work_queue: unsafe { Queue::create_reclaim() }?,
        })
    }
}
