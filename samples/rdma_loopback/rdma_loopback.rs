// SPDX-License-Identifier: GPL-2.0

//! A software RDMA device that connects the RC queue pairs of kernel consumers to each other.
//!
//! ```text
//! rdma link add loop0 type loopback netdev eth0
//! rdma link delete loop0
//! ```
//!
//! Nothing goes through the net device. A queue pair finds its peer by number alone, so there are
//! no addresses, and no connection manager.
//!
//! A [`request`] waits in a queue of its [`qp`]. The work item in [`engine`] finds the [`endpoint`]
//! at each side, has [`transfer`] copy the bytes, and adds the completions to a [`cq`].

#![forbid(unsafe_code)]

mod cq;
mod endpoint;
mod engine;
mod fifo;
mod memory;
mod qp;
mod request;
mod transfer;

use engine::Engine;
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use rdma::{
    device::{
        self,
        Config,
        DriverId,
        Provider,
        Unregistered,
        Unsupported, //
    },
    link::{
        self,
        Link, //
    },
    port,
    support::{
        scope::Scope,
        task::{
            Tasks,
            Work, //
        }, //
    },
    Sleepable,
    Udata, //
};

/// Queue pairs 0 and 1 are special, and numbers have 24 bits.
const FIRST_NUMBER: u32 = 2;
const MAX_OBJECTS: u32 = (1 << 24) - FIRST_NUMBER;

/// The driver's state for one device.
struct Loopback<'bound> {
    engine: Arc<Engine>,
    work: Work<'bound>,
    numbers: Atomic<u32>,
}

impl Loopback<'_> {
    /// Returns a number for a queue pair or a region. If it has come round to one that is still in
    /// use, that creation fails.
    fn next_number(&self) -> u32 {
        FIRST_NUMBER + self.numbers.fetch_add(1, Relaxed) % MAX_OBJECTS
    }
}

#[vtable]
impl Provider for Loopback<'_> {
    type Context = Unsupported;
    type Pd = memory::Pd;
    type Mr = memory::Mr;
    type Cq = cq::Cq;
    type Qp = qp::Qp;

    const DRIVER_ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;

    fn query_device(&self, _: Sleepable, _: Option<Udata<'_>>) -> Result<device::Attributes> {
        let mut attributes = device::Attributes::default();
        attributes.max_pd = MAX_OBJECTS;
        attributes.max_mr = MAX_OBJECTS;
        attributes.max_cq = MAX_OBJECTS;
        attributes.max_qp = MAX_OBJECTS;
        attributes.page_sizes = PAGE_SIZE as u64;
        attributes.max_fast_registration_pages = memory::MAX_PAGES;
        attributes.max_mr_size = u64::from(memory::MAX_PAGES) * PAGE_SIZE as u64;
        attributes.max_cqe = cq::MAX_ENTRIES;
        attributes.max_qp_wr = qp::MAX_REQUESTS;
        attributes.max_send_sge = qp::MAX_SGE;
        attributes.max_recv_sge = qp::MAX_SGE;
        attributes.max_read_sge = qp::MAX_SGE;
        // Reads run one after the other, so any number can be posted.
        attributes.max_initiator_reads = u8::MAX.into();
        attributes.max_responder_reads = u8::MAX.into();
        Ok(attributes)
    }

    fn query_port(&self, _: Sleepable, _port: u32) -> Result<port::Attributes> {
        let mut attributes = port::Attributes::default();
        attributes.state = port::State::Active;
        attributes.max_mtu = port::Mtu::Bytes4096;
        attributes.active_mtu = port::Mtu::Bytes4096;
        attributes.max_message_size = request::MAX_MESSAGE;
        Ok(attributes)
    }

    fn query_pkey(&self, _: Sleepable, _port: u32, _index: u16) -> Result<u16> {
        Ok(0xffff)
    }
}

/// Makes a device for each `rdma link add`.
struct Driver;

impl link::Driver for Driver {
    const TYPE: &'static CStr = c"loopback";

    fn add(scope: &mut Scope<'_>, sleepable: Sleepable, link: &Link<'_>) -> Result {
        let engine = Engine::new()?;
        let runner = engine.clone();
        let work = Tasks::new(scope)?.work(sleepable, move |_, again| runner.run(again))?;
        let loopback = Loopback {
            engine,
            work,
            numbers: Atomic::new(0),
        };

        let mut device = Unregistered::new(sleepable)?;
        device.enable_link(link);
        device.enable_kernel_verbs();
        device.enable_kernel_inline_data();
        device.enable_fast_registration();
        device.register(
            scope,
            &Config::new(link.name(), link.node_guid()),
            Ok(loopback),
        )
    }
}

rdma::module_link_driver! {
    type: Driver,
    name: "rdma_loopback",
    description: "Software RDMA device in Rust",
    license: "GPL",
    alias: ["rdma-link-loopback"],
}
