// SPDX-License-Identifier: GPL-2.0

//! What the device can do, and how that is shown to the core and the provider.

use crate::{
    abi,
    command::{
        Feature,
        Get, //
    },
    hardware::Hardware, //
};
use core::marker::PhantomData;
use kernel::{
    page::PAGE_SIZE,
    pci,
    prelude::*, //
};
use rdma::{
    device,
    port::{
        self,
        Mtu,
        Speed,
        Width, //
    },
    Sleepable, //
};

/// Commands have 16 bits for the depth of a completion or event queue, which is a power of two.
const MAX_DEPTH: u32 = 1 << 15;

/// What a device that does not say is taken to have.
const DEFAULT_GBPS: u16 = 100;

/// The links that a device's speed is shown as: the first that is no faster, or else 25 Gb/s.
const LINKS: [(u16, Width, Speed); 10] = [
    (1600, Width::X8, Speed::Xdr),
    (800, Width::X8, Speed::Ndr),
    (400, Width::X8, Speed::Hdr),
    (200, Width::X4, Speed::Hdr),
    (120, Width::X12, Speed::Fdr10),
    (100, Width::X4, Speed::Edr),
    (60, Width::X12, Speed::Ddr),
    (50, Width::X1, Speed::Hdr),
    (40, Width::X4, Speed::Fdr10),
    (30, Width::X12, Speed::Sdr),
];

#[derive(Default)]
pub(crate) struct Features {
    pub(crate) device: abi::DeviceFeature,
    pub(crate) queues: abi::QueueFeature,
    pub(crate) network: abi::NetworkFeature,
    pub(crate) event_queues: abi::EventQueueFeature,
    pub(crate) max_inline_data: u16,
}

impl Features {
    pub(crate) fn query(hardware: &Hardware<'_>, sleepable: Sleepable) -> Result<Self> {
        let device = hardware.execute(sleepable, Get(PhantomData))?;
        let mut features = Self {
            device,
            ..Default::default()
        };
        features.queues = features.get(hardware, sleepable)?.unwrap_or_default();
        features.network = features.get(hardware, sleepable)?.unwrap_or_default();
        features.event_queues = features.get(hardware, sleepable)?.unwrap_or_default();
        let more: Option<abi::MoreQueueFeature> = features.get(hardware, sleepable)?;
        features.max_inline_data =
            more.map_or(features.basic_inline_data(), |it| it.inline_buf_size_ex);
        features.queues.max_cq_depth = features.queues.max_cq_depth.min(MAX_DEPTH);

        match features.lack() {
            Some(what) => {
                dev_err!(hardware.pdev(), "unsupported device: it has no {what}\n");
                Err(ENODEV)
            }
            None => Ok(features),
        }
    }

    /// Asks the device for a feature, if it has that.
    pub(crate) fn get<F: Feature>(
        &self,
        hardware: &Hardware<'_>,
        sleepable: Sleepable,
    ) -> Result<Option<F>> {
        let offered = self.device.supported_features & (1 << F::ID.feature_id) != 0;
        offered
            .then(|| hardware.execute(sleepable, Get(PhantomData)))
            .transpose()
    }

    /// Names something that the device cannot be used without.
    fn lack(&self) -> Option<&'static str> {
        [
            ("admin API", self.device.admin_api_version == 0),
            ("page sizes", self.device.page_size_cap == 0),
            ("completion queues", self.queues.sub_cqs_per_cq == 0),
            ("MTU", self.network.mtu == 0),
        ]
        .into_iter()
        .find_map(|(what, lacking)| lacking.then_some(what))
    }

    pub(crate) fn caps(&self) -> abi::DeviceCaps {
        self.device.device_caps.into()
    }

    /// Returns the inline data that fits a send request of the usual size.
    pub(crate) fn basic_inline_data(&self) -> u16 {
        self.queues.inline_buf_size.try_into().unwrap_or(u16::MAX)
    }

    /// Returns the depth of an event queue, unless the device has none.
    pub(crate) fn event_queue_depth(&self) -> Option<u16> {
        Some(
            1 << self
                .event_queues
                .max_eq_depth
                .min(MAX_DEPTH)
                .checked_ilog2()?,
        )
    }

    pub(crate) fn for_core(&self, pdev: &pci::Device) -> device::Attributes {
        let queues = &self.queues;
        let mut limits = device::Attributes::default();
        limits.vendor_id = pdev.vendor_id().as_raw().into();
        limits.vendor_part_id = pdev.device_id().into();
        limits.hardware_version = pdev.subsystem_device_id().into();
        limits.page_sizes = self.device.page_size_cap;
        limits.max_mr_size = u64::from(queues.max_mr_pages) * PAGE_SIZE as u64;
        limits.max_pd = queues.max_pd;
        limits.max_mr = queues.max_mr;
        limits.max_ah = queues.max_ah;
        limits.max_cq = queues.max_cq;
        limits.max_cqe = queues.max_cq_depth;
        limits.max_qp = queues.max_qp;
        limits.max_qp_wr = queues.max_sq_depth.min(queues.max_rq_depth);
        limits.max_send_sge = queues.max_wr_send_sges.into();
        limits.max_recv_sge = queues.max_wr_recv_sges.into();
        limits.max_read_sge = queues.max_wr_rdma_sges.into();
        limits
    }

    pub(crate) fn for_provider(&self, notifications: bool) -> abi::DeviceResponse {
        let caps = self.caps();
        let offered = abi::OfferedCaps::zeroed()
            .with_rdma_read(caps.rdma_read())
            .with_rdma_write(caps.rdma_write())
            .with_rnr_retry(caps.rnr_retry())
            .with_data_polling_128(caps.data_polling_128())
            .with_unsolicited_writes(caps.unsolicited_writes())
            .with_cq_notifications(notifications)
            .with_source_gids(true);
        abi::DeviceResponse {
            comp_mask: 0,
            max_sq_wr: self.queues.max_sq_depth,
            max_rq_wr: self.queues.max_rq_depth,
            max_sq_sge: self.queues.max_wr_send_sges,
            max_rq_sge: self.queues.max_wr_recv_sges,
            max_rdma_size: self.device.max_rdma_size,
            device_caps: offered.into(),
        }
    }

    pub(crate) fn gbps(&self) -> u16 {
        match self.device.max_link_speed_gbps {
            0 => DEFAULT_GBPS,
            gbps => gbps,
        }
    }

    pub(crate) fn port(&self) -> port::Attributes {
        let link = LINKS.iter().find(|link| link.0 <= self.gbps());

        let mut port = port::Attributes::default();
        port.state = port::State::Active;
        (port.width, port.speed) = link.map_or((Width::X1, Speed::Edr), |link| (link.1, link.2));
        port.max_mtu = match self.network.mtu {
            4096.. => Mtu::Bytes4096,
            2048.. => Mtu::Bytes2048,
            1024.. => Mtu::Bytes1024,
            512.. => Mtu::Bytes512,
            _ => Mtu::Bytes256,
        };
        port.active_mtu = port.max_mtu;
        port.max_message_size = self.network.mtu;
        port.max_virtual_lanes = 1;
        port.lid_mask_count = 1;
        port
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_features)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_driver_serves_is_advertised() {
        let mut features = Features::default();
        assert_eq!(features.for_provider(false).device_caps, 0b000_1000);
        features.device.device_caps = u32::MAX;
        assert_eq!(features.for_provider(true).device_caps, 0b111_1111);
    }

    #[test]
    fn a_speed_is_shown_as_the_link_below_it() {
        let link = |gbps| {
            let mut features = Features::default();
            features.device.max_link_speed_gbps = gbps;
            (features.port().width, features.port().speed)
        };
        assert_eq!([0, 119].map(link), [(Width::X4, Speed::Edr); 2]);
        assert_eq!(
            [25, 400].map(link),
            [(Width::X1, Speed::Edr), (Width::X8, Speed::Hdr)]
        );
    }

    #[test]
    fn an_event_queue_has_a_depth_that_a_command_can_hold() {
        let depth = |max_eq_depth| {
            let event_queues = abi::EventQueueFeature {
                max_eq_depth,
                ..Default::default()
            };
            Features {
                event_queues,
                ..Default::default()
            }
            .event_queue_depth()
        };
        assert_eq!(
            [0, 1000, u32::MAX].map(depth),
            [None, Some(512), Some(32768)]
        );
    }
}
