// SPDX-License-Identifier: GPL-2.0

//! The device and its port, as the RDMA core sees them.

use crate::{
    abi,
    ah::Ah,
    context::Context,
    counters::Counter,
    cq::Cq,
    features::Features,
    hardware::Hardware,
    mr::{
        self,
        Mr, //
    },
    pd::Pd,
    qp::Qp,
    window::Windows, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah,
    comp_counter,
    device::{
        self,
        Config,
        DriverId,
        Unregistered,
        Unsupported, //
    },
    port::{
        self,
        Gid, //
    },
    support::scope::Scope,
    Sleepable,
    Udata, //
};

/// The only P_Key.
const DEFAULT_PKEY: u16 = 0xffff;

/// The core counts in 100 Mb/s.
const SPEED_UNITS_PER_GBPS: u64 = 10;

pub(crate) type Caller<'a, 'bound> = rdma::Caller<'a, Efa<'bound>>;

pub(crate) struct Efa<'bound> {
    pub(crate) hardware: Arc<Hardware<'bound>>,
    pub(crate) features: Features,
    pub(crate) windows: Windows,
    /// By completion vector.
    pub(crate) event_queues: KVec<u16>,
}

impl<'bound> Efa<'bound> {
    pub(crate) fn register(
        self,
        scope: &mut Scope<'bound>,
        mut device: Unregistered<Self>,
    ) -> Result {
        device.enable_user_ahs();
        device.enable_dma_bufs();
        device.enable_counters();
        device.enable_comp_counters()?;
        device.add_mr_method::<mr::Query>()?;

        let mut config = Config::new(c"efa_", self.features.device.guid);
        config.completion_vectors = self.event_queues.len().max(1).try_into()?;
        let pdev = self.hardware.pdev();
        device
            .register(scope, &config, Ok(self))
            .inspect_err(|error| dev_err!(pdev, "cannot register the RDMA device: {error:?}\n"))
    }

    /// Has `create` make an object for a calling process, and counts a failure.
    pub(crate) fn for_process<'a, R>(
        &self,
        caller: Caller<'a, 'bound>,
        errors: Counter,
        create: impl FnOnce(Udata<'a>, &'a Context<'bound>) -> Result<R>,
    ) -> Result<R> {
        let Caller::User(udata, context) = caller else {
            return Err(EOPNOTSUPP);
        };
        self.hardware.tally.on_error(errors, create(udata, context))
    }
}

#[vtable]
impl<'bound> device::Provider for Efa<'bound> {
    type Context = Context<'bound>;
    type Pd = Pd<'bound>;
    type Mr = Mr<'bound>;
    type Cq = Cq<'bound>;
    type Qp = Qp<'bound>;

    const DRIVER_ID: DriverId = DriverId::Efa;
    const ABI_VERSION: u32 = abi::UVERBS_ABI_VERSION;

    fn query_device(&self, _: Sleepable, udata: Option<Udata<'_>>) -> Result<device::Attributes> {
        if let Some(udata) = udata {
            udata.request::<()>(0)?;
            udata.respond(&self.features.for_provider(!self.event_queues.is_empty()))?;
        }
        Ok(self.features.for_core(self.hardware.pdev()))
    }

    fn query_port(&self, _: Sleepable, _port: u32) -> Result<port::Attributes> {
        let mut port = self.features.port();
        if self.hardware.health.is_dead() {
            port.state = port::State::Down;
        }
        Ok(port)
    }

    fn query_port_speed(&self, _: Sleepable, _port: u32) -> Result<u64> {
        Ok(u64::from(self.features.gbps()) * SPEED_UNITS_PER_GBPS)
    }

    fn query_pkey(&self, _: Sleepable, _port: u32, _index: u16) -> Result<u16> {
        Ok(DEFAULT_PKEY)
    }

    fn query_gid(&self, _: Sleepable, _port: u32, _index: u16) -> Result<Gid> {
        Ok(Gid(self.features.network.addr))
    }
}

impl<'bound> ah::UserProvider for Efa<'bound> {
    type UserAh = Ah<'bound>;
}

/// A process that asks for completion counters is told that there are none, as by the C driver.
impl comp_counter::Provider for Efa<'_> {
    type CompCounter = Unsupported;

    fn comp_counter_limits(&self, _: Sleepable) -> Result<comp_counter::Limits> {
        Err(EOPNOTSUPP)
    }
}
