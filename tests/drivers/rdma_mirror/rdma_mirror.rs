// SPDX-License-Identifier: GPL-2.0

//! A software device for `tests/programs/mirror`. It has every operation that a process can reach,
//! and writes what each was given into a journal that the process reads back.
//!
//! A link whose name begins with `roce` is a RoCE device. Any other serves processes only.

#![forbid(unsafe_code)]

mod abi;
#[macro_use]
mod journal;

mod counters;
mod cq;
mod device;
mod handles;
mod mr;
mod qp;
mod queue;
mod roce;
mod srq;

use device::Mirror;
use journal::Journal;
use kernel::prelude::*;
use rdma::{
    device::{
        Config,
        Unregistered, //
    },
    link::{
        self,
        Link, //
    },
    roce::Version,
    support::scope::Scope,
    Sleepable, //
};

struct Driver;

impl link::Driver for Driver {
    const TYPE: &'static CStr = c"mirror";

    fn add(scope: &mut Scope<'_>, sleepable: Sleepable, link: &Link<'_>) -> Result {
        let mut device = Unregistered::new(sleepable)?;
        device.enable_link(link);
        device.enable_robust_udata();
        device.enable_user_doorbells();
        device.enable_user_ahs();
        device.enable_memory_windows();
        device.enable_reregistration();
        device.enable_cq_resizing();
        device.enable_cq_moderation();
        device.enable_srqs();
        device.enable_xrc();
        device.enable_multicast();
        device.enable_qp_counters();
        device.enable_comp_counters()?;
        if link.name().to_bytes().starts_with(b"roce") {
            device.enable_kernel_verbs();
            device.enable_kernel_ahs();
            device.enable_roce(Version::V2);
            device.enable_port_events();
        }

        let mut config = Config::new(link.name(), link.node_guid());
        config.ports = 2;
        config.completion_vectors = 3;
        config.gid_table_len = 4;
        let mirror = Mirror {
            dev: scope.device(),
            netdev: link.netdev(),
            events: device.events(),
            journal: Journal::new()?,
        };
        device.register(scope, &config, Ok(mirror))
    }
}

rdma::module_link_driver! {
    type: Driver,
    name: "rdma_mirror",
    description: "RDMA device that reflects its verbs, for tests",
    license: "GPL",
    alias: ["rdma-link-mirror"],
}
