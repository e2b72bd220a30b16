// SPDX-License-Identifier: GPL-2.0

//! The driver's own counters, and the device's.

use crate::{
    abi,
    provider::Efa, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use rdma::{
    counters,
    Sleepable, //
};

/// What the driver counts, in the order of [`DRIVER_NAMES`].
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Submitted,
    Completed,
    CommandErrors,
    Unanswered,
    KeepAlives,
    PdErrors,
    QpErrors,
    CqErrors,
    MrErrors,
    ContextErrors,
    AhErrors,
    MmapErrors,
}

const DRIVER_NAMES: [&CStr; Counter::MmapErrors as usize + 1] = [
    c"submitted_cmds",
    c"completed_cmds",
    c"cmds_err",
    c"no_completion_cmds",
    c"keep_alive_rcvd",
    c"alloc_pd_err",
    c"create_qp_err",
    c"create_cq_err",
    c"reg_mr_err",
    c"alloc_ucontext_err",
    c"create_ah_err",
    c"mmap_err",
];

/// The device's groups of counters, and how many of each have a name in [`PORT_NAMES`].
const GROUPS: [(u8, usize); 5] = [
    (abi::ADMIN_GET_STATS_TYPE_BASIC, 5),
    (abi::ADMIN_GET_STATS_TYPE_MESSAGES, 4),
    (abi::ADMIN_GET_STATS_TYPE_RDMA_READ, 4),
    (abi::ADMIN_GET_STATS_TYPE_RDMA_WRITE, 4),
    (abi::ADMIN_GET_STATS_TYPE_NETWORK, 5),
];

const PORT_NAMES: [&CStr; 22] = [
    c"tx_bytes",
    c"tx_pkts",
    c"rx_bytes",
    c"rx_pkts",
    c"rx_drops",
    c"send_bytes",
    c"send_wrs",
    c"recv_bytes",
    c"recv_wrs",
    c"rdma_read_wrs",
    c"rdma_read_bytes",
    c"rdma_read_wr_err",
    c"rdma_read_resp_bytes",
    c"rdma_write_wrs",
    c"rdma_write_bytes",
    c"rdma_write_wr_err",
    c"rdma_write_recv_bytes",
    c"retrans_bytes",
    c"retrans_pkts",
    c"retrans_timeout_events",
    c"unresponsive_remote_events",
    c"impaired_remote_conn_events",
];

pub(crate) struct Tally([Atomic<u64>; DRIVER_NAMES.len()]);

impl Tally {
    pub(crate) fn new() -> Self {
        Self(DRIVER_NAMES.map(|_| Atomic::new(0)))
    }

    pub(crate) fn add(&self, counter: Counter) {
        self.0[counter as usize].add(1, Relaxed);
    }

    /// Counts `result` if it is an error, and passes it on.
    pub(crate) fn on_error<T>(&self, counter: Counter, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.add(counter))
    }
}

impl counters::Operations for Efa<'_> {
    const NAMES: &'static [&'static CStr] = &PORT_NAMES;
    const DEVICE_NAMES: &'static [&'static CStr] = &DRIVER_NAMES;

    fn read_counters(&self, sleepable: Sleepable, _port: u32, values: &mut [u64]) -> Result {
        let has_writes = self.features.caps().rdma_write();
        let mut values = values.iter_mut();
        for (group, count) in GROUPS {
            let command = abi::GetStatistics {
                r#type: group,
                scope: abi::ADMIN_GET_STATS_SCOPE_ALL,
                ..Default::default()
            };
            let counters = match group {
                abi::ADMIN_GET_STATS_TYPE_RDMA_WRITE if !has_writes => Default::default(),
                _ => self.hardware.execute(sleepable, command)?,
            };
            for (counter, value) in counters.into_iter().take(count).zip(&mut values) {
                *value = counter;
            }
        }
        Ok(())
    }

    fn read_device_counters(&self, _: Sleepable, values: &mut [u64]) -> Result {
        for (value, counter) in values.iter_mut().zip(&self.hardware.tally.0) {
            *value = counter.load(Relaxed);
        }
        Ok(())
    }
}
