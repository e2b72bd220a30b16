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
//! A device that serves userspace only, and refuses every queue and region:
//!
//! ```
//! use kernel::prelude::*;
//! use rdma::{
//!     context,
//!     device::{self, Config, DriverId, Provider, Unregistered, Unsupported},
//!     mmap::Mapping,
//!     pd, port,
//!     support::scope::Scope,
//!     Caller, Sleepable, Udata,
//! };
//!
//! struct Example;
//!
//! #[vtable]
//! impl Provider for Example {
//!     type Context = Context;
//!     type Pd = Pd;
//!     type Mr = Unsupported;
//!     type Cq = Unsupported;
//!     type Qp = Unsupported;
//!     type Srq = Unsupported;
//!     type KernelAh = Unsupported;
//!     type UserAh = Unsupported;
//!
//!     const DRIVER_ID: DriverId = DriverId::Unknown;
//!     const ABI_VERSION: u32 = 1;
//!
//!     fn query_device(&self, _: Sleepable, _: Option<Udata<'_>>) -> Result<device::Attributes> {
//!         let mut attributes = device::Attributes::default();
//!         attributes.max_pd = 1024;
//!         Ok(attributes)
//!     }
//!
//!     fn query_port(&self, _: Sleepable, _port: u32) -> Result<port::Attributes> {
//!         Ok(port::Attributes::default())
//!     }
//!
//!     fn query_pkey(&self, _: Sleepable, _port: u32, _index: u16) -> Result<u16> {
//!         Ok(0xffff)
//!     }
//! }
//!
//! struct Context;
//!
//! impl context::Operations<Example> for Context {
//!     fn create(_: &Example, udata: Udata<'_>) -> impl PinInit<Self, Error> {
//!         udata.exchange_nothing().map(|()| Self)
//!     }
//!
//!     fn mmap(&self, _: Sleepable, _offset: u64, _len: usize) -> Result<Mapping> {
//!         Err(EINVAL)
//!     }
//! }
//!
//! struct Pd;
//!
//! impl pd::Operations<Example> for Pd {
//!     fn create(_: &Example, _: Caller<'_, Example>) -> impl PinInit<Self, Error> {
//!         Ok(Self)
//!     }
//! }
//!
//! fn probe(scope: &mut Scope<'_>, sleepable: Sleepable) -> Result {
//!     let config = Config::new(c"example", [2, 0, 0, 0, 0, 0, 0, 1]);
//!     Unregistered::new(sleepable)?.register(scope, &config, Ok(Example))
//! }
//! ```
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

// Kbuild gives this on the command line, which rustdoc ignores when it collects examples.
#![cfg_attr(doctest, no_std, feature(used_with_arg))]

#[path = "../bindings/bindings.rs"]
mod bindings;
#[macro_use]
mod macros;

pub mod ah;
mod caller;
pub mod context;
pub mod counters;
pub mod cq;
pub mod device;
pub mod event;
pub mod health;
pub mod ioctl;
mod ledger;
pub mod mmap;
pub mod mr;
mod object;
pub mod pd;
pub mod port;
pub mod qp;
pub mod restrack;
pub mod roce;
pub mod source_gid;
pub mod srq;
pub mod support;
#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
mod tests;
pub mod umem;
pub mod wc;
pub mod wr;

pub use self::{
    caller::{
        Caller,
        Udata, //
    },
    support::sync::Sleepable, //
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
