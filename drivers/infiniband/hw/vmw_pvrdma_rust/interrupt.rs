// SPDX-License-Identifier: GPL-2.0

//! Interrupts, and the events that they announce.

use crate::{
    abi,
    hardware::Hardware,
    link::EventRing, //
};
use kernel::{
    device::Bound,
    io::Io,
    irq::{
        self,
        IrqReturn, //
    },
    pci,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    event::{
        CqEvents,
        Listeners,
        PortEvent,
        QpEvent,
        SrqEvent, //
    },
    support::{
        pci::Vectors,
        scope::Scope, //
    }, //
};

/// How often one interrupt goes back for entries that arrived while it ran.
const MAX_ROUNDS: usize = 8;

struct Handler<'bound> {
    hardware: Arc<Hardware<'bound>>,
    vector: usize,
}

impl irq::Handler for Handler<'_> {
    fn handle(&self) -> IrqReturn {
        let (hardware, link) = (&*self.hardware, &self.hardware.link);
        match self.vector {
            abi::INTR_VECTOR_RESPONSE => hardware.channel.interrupt(),
            abi::INTR_VECTOR_ASYNC => drain(hardware, &link.events, report),
            vector => {
                if let Some(ring) = link.notifications.get(vector - abi::INTR_VECTOR_CQ) {
                    drain(hardware, ring, notify);
                }
            }
        }
        IrqReturn::Handled
    }
}

/// Allocates the vectors, with up to `completions` for those. Without one they go unannounced.
pub(crate) fn allocate(pdev: &pci::Device<Bound>, completions: u32) -> Result<Vectors<'_>> {
    Vectors::msix(
        pdev,
        abi::MAX_INTERRUPTS,
        abi::MAX_INTERRUPTS - 1 + completions,
    )
    .inspect_err(|error| dev_err!(pdev, "cannot get three MSI-X vectors: {error:?}\n"))
}

/// Serves all of the `vectors`.
pub(crate) fn request<'bound>(
    scope: &mut Scope<'bound>,
    hardware: &Arc<Hardware<'bound>>,
    vectors: &Vectors<'bound>,
) -> Result {
    (0..vectors.count()).try_for_each(|vector| {
        let hardware = hardware.clone();
        vectors.request(scope, vector, crate::NAME, Handler { hardware, vector })
    })
}

fn drain<E: FromBytes + IntoBytes>(
    hardware: &Hardware<'_>,
    EventRing { ring, .. }: &EventRing<'_, E>,
    deliver: fn(&Hardware<'_>, E),
) {
    for _ in 0..MAX_ROUNDS {
        let taken = ring.consume(|entry| {
            deliver(hardware, entry.head().copy_read());
            true
        });
        match taken.and_then(|()| ring.is_empty()) {
            Ok(true) => return,
            Ok(false) => {}
            Err(_) => {
                hardware.complain(fmt!("an event ring has overrun or has bad indices"));
                return ring.skip_all();
            }
        }
    }
}

/// Has `deliver` report an event to the object `handle`, unless that has been destroyed meanwhile.
fn tell<L: Clone + Unpin>(
    hardware: &Hardware<'_>,
    objects: &Listeners<L>,
    handle: u32,
    deliver: impl FnOnce(&L),
) {
    match objects.get(handle) {
        Ok(Some(listener)) => deliver(&listener),
        Ok(None) => {}
        Err(_) => hardware.complain(fmt!("event for object {handle}, which never existed")),
    }
}

fn notify(hardware: &Hardware<'_>, notification: abi::Notification) {
    tell(
        hardware,
        &hardware.registry.cqs,
        notification.info,
        CqEvents::completion,
    );
}

/// An asynchronous event, by what it is about.
#[derive(Debug, PartialEq)]
enum Event {
    Fatal,
    Port(PortEvent),
    CqError,
    Srq(SrqEvent),
    Qp(QpEvent),
}

impl Event {
    fn decode(raw: u32) -> Option<Self> {
        Some(match raw {
            abi::EVENT_DEVICE_FATAL => Self::Fatal,
            abi::EVENT_PORT_ACTIVE => Self::Port(PortEvent::Active),
            abi::EVENT_PORT_ERR => Self::Port(PortEvent::Error),
            abi::EVENT_LID_CHANGE => Self::Port(PortEvent::LidChange),
            abi::EVENT_PKEY_CHANGE => Self::Port(PortEvent::PkeyChange),
            abi::EVENT_SM_CHANGE => Self::Port(PortEvent::SmChange),
            abi::EVENT_CLIENT_REREGISTER => Self::Port(PortEvent::ClientReregister),
            abi::EVENT_GID_CHANGE => Self::Port(PortEvent::GidChange),
            abi::EVENT_CQ_ERR => Self::CqError,
            abi::EVENT_SRQ_ERR => Self::Srq(SrqEvent::Error),
            abi::EVENT_SRQ_LIMIT_REACHED => Self::Srq(SrqEvent::LimitReached),
            abi::EVENT_QP_FATAL => Self::Qp(QpEvent::Fatal),
            abi::EVENT_QP_REQ_ERR => Self::Qp(QpEvent::RequestError),
            abi::EVENT_QP_ACCESS_ERR => Self::Qp(QpEvent::AccessError),
            abi::EVENT_COMM_EST => Self::Qp(QpEvent::Established),
            abi::EVENT_SQ_DRAINED => Self::Qp(QpEvent::SendQueueDrained),
            abi::EVENT_QP_LAST_WQE_REACHED => Self::Qp(QpEvent::LastRequestReached),
            _ => return None,
        })
    }
}

fn report(hardware: &Hardware<'_>, abi::Event { r#type: raw, info }: abi::Event) {
    let registry = &hardware.registry;
    match Event::decode(raw) {
        Some(Event::Fatal) => {
            hardware.fail(fmt!("it reported a fatal error"));
        }
        Some(Event::Port(event)) => {
            if let Err(error) = hardware.health.events().port(info, event) {
                hardware.complain(fmt!("dropped an event for port {info}: {error:?}"));
            }
        }
        Some(Event::CqError) => tell(hardware, &registry.cqs, info, |cq| {
            hardware.complain(fmt!("CQ {info} has overrun or failed"));
            cq.error();
        }),
        Some(Event::Srq(event)) => tell(hardware, &registry.srqs, info, |srq| srq.report(event)),
        Some(Event::Qp(event)) => tell(hardware, &registry.qps, info, |qp| qp.report(event)),
        None => hardware.complain(fmt!("unknown event {raw}")),
    }
}
