// SPDX-License-Identifier: GPL-2.0

//! A driver without a device, which reports whatever a test tells it to.

use crate::{
    ah,
    common::allocation::Reference,
    context,
    cq::{
        self,
        Notify, //
    },
    device::{
        self,
        Config,
        DriverId,
        Provider,
        Unregistered, //
    },
    event::{
        CqEvents,
        DeviceEvents,
        QpEvents, //
    },
    mmap::Mapping,
    mr,
    pd,
    port,
    qp,
    roce,
    support::{
        net,
        scope::Scope, //
    },
    wc::{
        Completion,
        Completions, //
    },
    wr::{
        self,
        Cookie, //
    },
    Caller,
    Sleepable,
    Udata, //
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};

/// The handle of every queue pair.
pub(super) const HANDLE: u32 = 7;

/// The deepest queue that is granted, whatever is asked for.
pub(super) const MAX_DEPTH: u32 = 4;

/// What the driver was told, and is to tell.
#[derive(Default)]
pub(super) struct State {
    pub(super) pending: Option<Completion>,
    pub(super) pushed: Option<Result>,
    pub(super) last_cookie: Cookie,
    pub(super) refuse_changes: bool,
    pub(super) refuse_requests: bool,
    pub(super) extra_sges: u32,
    pub(super) next_qp_number: u32,
    pub(super) no_reads: bool,
    pub(super) port_change: Option<(u32, u32, bool)>,
    pub(super) vector: u32,
    pub(super) moderation: (u16, u16),
    pub(super) doorbells: u32,
    pub(super) purges: u32,
    pub(super) dropped_qps: u32,
    pub(super) device_events: Option<DeviceEvents>,
    pub(super) cq_events: Option<CqEvents>,
    pub(super) qp_events: Option<QpEvents>,
}

pub(super) type Shared = Arc<SpinLockIrq<State>>;

pub(super) struct Fake(Shared);

/// Stands for each object that has no state.
pub(super) struct Empty;

pub(super) struct Cq(Shared);

pub(super) struct Qp(Shared, qp::Capacity, u32);

/// Registers a device with kernel verbs, and whatever `prepare` adds.
pub(super) fn register(
    scope: &mut Scope<'_>,
    config: &Config<'_>,
    prepare: impl FnOnce(&mut Unregistered<Fake>, &mut State),
) -> Result<(Reference, Shared)> {
    let (mut device, mut state) = (Unregistered::new(Sleepable::claim())?, State::default());
    device.enable_kernel_verbs();
    prepare(&mut device, &mut state);
    let state = Arc::pin_init(new_spinlock_irq!(state), GFP_KERNEL)?;
    state.lock().device_events = Some(device.events());
    let reference = device.reference();
    device.register(scope, config, Ok(Fake(state.clone())))?;
    Ok((reference, state))
}

#[vtable]
impl Provider for Fake {
    type Context = Empty;
    type Pd = Empty;
    type Mr = Empty;
    type Cq = Cq;
    type Qp = Qp;

    const DRIVER_ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;

    fn query_device(&self, _: Sleepable, _: Option<Udata<'_>>) -> Result<device::Attributes> {
        Ok(device::Attributes {
            page_sizes: 4096,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_read_sge: (!self.0.lock().no_reads).into(),
            max_qp_wr: MAX_DEPTH,
            max_cqe: MAX_DEPTH,
            ..Default::default()
        })
    }

    fn query_port(&self, _: Sleepable, _: u32) -> Result<port::Attributes> {
        Ok(port::Attributes::default())
    }

    fn query_pkey(&self, _: Sleepable, _: u32, _: u16) -> Result<u16> {
        Ok(0xffff)
    }

    fn modify_port(&self, _: Sleepable, port: u32, change: &port::Change) -> Result {
        self.0.lock().port_change = Some((port, change.set_capabilities, change.reset_bad_qkeys));
        Ok(())
    }
}

impl roce::Operations for Fake {
    fn port_of(&self, _: &net::Device) -> Option<u32> {
        None
    }
}

impl context::Operations<Fake> for Empty {
    fn create(_: &Fake, _: Udata<'_>) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn mmap(&self, _: Sleepable, _: u64, _: usize) -> Result<Mapping> {
        Err(EOPNOTSUPP)
    }
}

impl pd::Operations<Fake> for Empty {
    fn create(_: &Fake, _: Caller<'_, Fake>) -> impl PinInit<Self, Error> {
        Ok(Self)
    }
}

impl ah::KernelProvider for Fake {
    type KernelAh = Empty;
}

impl ah::KernelOperations<Fake> for Empty {
    fn create(_: &Fake, _: &Empty, _: &ah::Address) -> impl PinInit<Self, Error> {
        Ok(Self)
    }
}

impl mr::Operations<Fake> for Empty {
    fn register(
        _: &Fake,
        _: Udata<'_>,
        _: &Empty,
        _: &mr::UserRegion,
    ) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn keys(&self) -> mr::Keys {
        mr::Keys {
            local: 1,
            remote: 1,
        }
    }
}

impl mr::KernelOperations<Fake> for Empty {
    fn for_dma(_: &Fake, _: Sleepable, _: &Empty, _: mr::AccessFlags) -> impl PinInit<Self, Error> {
        Ok(Self)
    }
}

impl cq::Operations<Fake> for Cq {
    fn create(fake: &Fake, _: Caller<'_, Fake>, request: cq::Request) -> impl PinInit<Self, Error> {
        fake.0.lock().vector = request.vector;
        fake.0.lock().cq_events = Some(request.events);
        Ok(Self(fake.0.clone()))
    }

    fn entries(&self) -> u32 {
        MAX_DEPTH
    }
}

impl cq::Moderate<Fake> for Cq {
    fn moderate(&self, _: Sleepable, count: u16, period: u16) -> Result {
        self.0.lock().moderation = (count, period);
        Ok(())
    }
}

impl cq::KernelOperations<Fake> for Cq {
    fn poll(&self, completions: &mut Completions<'_>) {
        let pending = self.0.lock().pending.take();
        let pushed = pending.map(|completion| completions.push(&completion));
        self.0.lock().pushed = pushed;
    }

    fn arm(&self, _: Notify) -> bool {
        false
    }

    fn purge(&self, _: u32, _: &mut dyn FnMut(Cookie)) {
        self.0.lock().purges += 1;
    }
}

impl qp::Operations<Fake> for Qp {
    fn create(
        fake: &Fake,
        _: Caller<'_, Fake>,
        request: qp::Request<'_, Fake>,
    ) -> impl PinInit<Self, Error> {
        fake.0.lock().qp_events = Some(request.events);
        let mut granted = request.capacity;
        granted.max_recv_wr = granted.max_recv_wr.min(MAX_DEPTH);
        granted.max_send_sge += fake.0.lock().extra_sges;
        Ok(Self(fake.0.clone(), granted, fake.0.lock().next_qp_number))
    }

    fn number(&self) -> u32 {
        self.2
    }

    fn handle(&self) -> u32 {
        HANDLE
    }

    fn capacity(&self) -> qp::Capacity {
        self.1
    }

    fn modify(&self, _: Caller<'_, Fake>, _: &qp::Change) -> Result {
        (!self.0.lock().refuse_changes).then_some(()).ok_or(EIO)
    }

    fn query(&self, _: Sleepable) -> Result<qp::Attributes> {
        Ok(qp::Attributes::default())
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.0.lock().dropped_qps += 1;
    }
}

impl wr::SendQueue<Fake> for Qp {
    fn write_send(&self, _: &wr::SendRequest<'_, Fake>) -> Result {
        Err(EOPNOTSUPP)
    }

    fn ring_send(&self) {}
}

impl wr::ReceiveQueue for Qp {
    fn write_receive(&self, request: &wr::ReceiveRequest<'_>) -> Result {
        let mut state = self.0.lock();
        state.last_cookie = request.cookie;
        (!state.refuse_requests).then_some(()).ok_or(EIO)
    }

    fn ring_receive(&self) {
        self.0.lock().doorbells += 1;
    }
}
