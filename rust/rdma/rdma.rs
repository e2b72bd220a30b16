// SPDX-License-Identifier: GPL-2.0

//! Abstractions for RDMA drivers.
//!
//! A driver implements [`device::Provider`] for its device, and the `Operations` trait of each
//! verbs object for a type of its own. It then registers the device in its probe:
//!
//! | Object | Every driver | Optional |
//! |---|---|---|
//! | device | [`device::Provider`] | [`roce::Operations`], [`counters::Operations`] |
//! | user context | [`context::Operations`] | |
//! | protection domain | [`pd::Operations`] | |
//! | memory region | [`mr::Operations`] | [`mr::KernelOperations`], [`mr::FastOperations`] |
//! | ioctl method | | [`ioctl::MrMethod`] |
//! | completion queue | [`cq::Operations`] | [`cq::KernelOperations`], [`source_gid::Operations`] |
//! | queue pair | [`qp::Operations`] | [`wr::SendQueue`], [`wr::ReceiveQueue`] |
//! | shared receive queue | | [`srq::Operations`], [`wr::ReceiveQueue`] |
//! | address handle | | [`ah::KernelOperations`], [`ah::UserOperations`] |
//!
//! [`device::Unregistered`] has a method that turns each optional part on.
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
//! of the verbs; `Documentation/abstractions.rst` names two places where they do not.
//!
//! # Examples
//!
//! `samples/rdma_sample` in rust-rdma is a whole driver, of a device that has only protection
//! domains. `drivers/infiniband/hw/efa_rust` serves processes, and `vmw_pvrdma_rust` the kernel
//! too.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

// Kbuild gives this on the command line, which rustdoc ignores when it collects examples.
#![cfg_attr(doctest, no_std, feature(used_with_arg))]

#[path = "../bindings/bindings.rs"]
mod bindings;
#[macro_use]
mod common;

mod consumer;
pub mod device;
#[path = "../support/support.rs"]
pub mod support;
#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
mod tests;
mod uverbs;
mod verbs;

pub use self::{
    consumer::wc,
    device::{
        counters,
        health,
        port,
        roce, //
    },
    support::sync::Sleepable,
    uverbs::{
        context,
        ioctl,
        mmap,
        udata::{
            Caller,
            Udata, //
        },
        umem, //
    },
    verbs::{
        ah,
        cq,
        event,
        mr,
        pd,
        qp,
        restrack,
        source_gid,
        srq,
        wr, //
    }, //
};

use self::{
    common::object,
    consumer::ledger, //
};
use kernel::prelude::*;

module! {
    type: Rdma,
    name: "rust_rdma",
    description: "Rust abstractions for RDMA drivers",
    license: "GPL",
}

struct Rdma {
    _work_queue: cq::WorkQueue,
}

impl kernel::Module for Rdma {
    fn init(_: &'static ThisModule) -> Result<Self> {
        // SAFETY: This is the module's initialisation, and the module keeps the result.
        let _work_queue = unsafe { cq::WorkQueue::new() }?;
        Ok(Self { _work_queue })
    }
}
