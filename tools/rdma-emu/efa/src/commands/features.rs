// SPDX-License-Identifier: GPL-2.0

//! Features and statistics.

use rdma_emu_model::{Refusal, ensure};
use zerocopy::IntoBytes;

use super::{Commands, Outcome, done, parse, reply};
use crate::abi;
use crate::options::{EVENT_GROUPS, EVENT_QUEUE_ATTRIBUTES};

impl Commands<'_> {
    pub(super) fn get_feature(&mut self, command: abi::GetFeature) -> Outcome {
        match command.feature_common.feature_id {
            abi::ADMIN_DEVICE_ATTR => reply(self.options.device_attributes()),
            abi::ADMIN_NETWORK_ATTR => reply(self.options.network_attributes()),
            abi::ADMIN_QUEUE_ATTR_1 => reply(self.options.queue_attributes()),
            abi::ADMIN_EVENT_QUEUE_ATTR => reply(EVENT_QUEUE_ATTRIBUTES),
            abi::ADMIN_AENQ_CONFIG => reply(abi::NoticeFeature {
                supported_groups: EVENT_GROUPS,
                enabled_groups: self.admin.enabled_groups,
            }),
            // Zeros leave the driver with its own values.
            abi::ADMIN_HW_HINTS => reply(abi::HintsFeature::default()),
            _ => Err(Refusal::Unsupported("that feature")),
        }
    }

    pub(super) fn set_feature(&mut self, command: abi::SetFeature) -> Outcome {
        match command.feature_common.feature_id {
            abi::ADMIN_AENQ_CONFIG => {
                let groups = parse::<abi::NoticeFeature>(command.u.as_bytes())?.enabled_groups;
                ensure(groups & !EVENT_GROUPS == 0, "there is no such event group")?;
                self.admin.enabled_groups = groups;
            }
            // The driver's account of its kernel, which begins with the release.
            abi::ADMIN_HOST_INFO => {
                let release: [u8; 32] = self
                    .memory
                    .read_value(command.control_buffer.address.into())?;
                let release = release.split(|&byte| byte == 0).next().unwrap_or_default();
                log::debug!("the guest runs {}", release.escape_ascii());
            }
            _ => return Err(Refusal::Unsupported("setting that feature")),
        }
        done()
    }

    pub(super) fn get_stats(&mut self, command: abi::GetStatistics) -> Outcome {
        if command.scope != abi::ADMIN_GET_STATS_SCOPE_ALL {
            return Err(Refusal::Unsupported("a queue's own statistics"));
        }
        let counts = self.srd.statistics();
        macro_rules! with {
            ($type:ident { $($counter:ident),* $(; $($rest:tt)*)? }) => {
                reply(abi::$type { $($counter: counts.$counter,)* $($($rest)*)? })
            };
        }
        match command.r#type {
            abi::ADMIN_GET_STATS_TYPE_BASIC => with!(BasicStatistics {
                tx_bytes,
                tx_pkts,
                rx_bytes,
                rx_pkts,
                rx_drops,
                qkey_viol
            }),
            abi::ADMIN_GET_STATS_TYPE_MESSAGES => with!(MessageStatistics {
                send_bytes,
                send_wrs,
                recv_bytes,
                recv_wrs
            }),
            abi::ADMIN_GET_STATS_TYPE_RDMA_READ => with!(ReadStatistics {
                read_wrs,
                read_bytes,
                read_wr_err,
                read_resp_bytes
            }),
            abi::ADMIN_GET_STATS_TYPE_RDMA_WRITE => with!(WriteStatistics {
                write_wrs,
                write_bytes,
                write_wr_err,
                write_recv_bytes
            }),
            abi::ADMIN_GET_STATS_TYPE_NETWORK => with!(NetworkStatistics {
                retrans_bytes, retrans_pkts, retrans_timeout_events, unresponsive_remote_events;
                impaired_remote_conn_events: 0
            }),
            _ => Err(Refusal::Unsupported("that kind of statistics")),
        }
    }
}
