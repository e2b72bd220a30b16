// SPDX-License-Identifier: GPL-2.0

//! RoCE ports, and the least of the kernel verbs with which the core sets up its GSI queue pairs.
//!
//! Those take receive requests and never complete one, as nothing arrives.

use crate::{
    cq::Cq,
    handles::Pd,
    journal::Tag,
    mr::Mr,
    qp::Qp,
    Mirror, //
};
use kernel::prelude::*;
use rdma::{
    ah::{
        self,
        Address, //
    },
    cq::{
        self,
        Notify, //
    },
    event::PortEvent,
    mr::{
        self,
        AccessFlags, //
    },
    roce,
    support::net,
    wc::Completions,
    wr::{
        Cookie,
        ReceiveQueue,
        ReceiveRequest,
        SendQueue,
        SendRequest, //
    },
    Sleepable, //
};

impl roce::Operations for Mirror<'_> {
    /// The first port has no net device.
    fn port_of(&self, netdev: &net::Device) -> Option<u32> {
        (netdev.id() == self.netdev).then_some(2)
    }
}

impl roce::PortEvents for Mirror<'_> {
    /// Reports what the core never would, so that a process can tell who did.
    fn report_port_event(&self, _: Sleepable, port: u32, _: &net::Device, event: net::Event) {
        let result = self.events.port(port, PortEvent::SmChange);
        note!(self.journal, "port {port} {event:?} {result:?}");
    }
}

impl<'b> mr::KernelOperations<Mirror<'b>> for Mr<'b> {
    fn for_dma(
        mirror: &Mirror<'b>,
        _: Sleepable,
        _: &Pd,
        _: AccessFlags,
    ) -> impl PinInit<Self, Error> {
        Ok(Self::new(Tag::new(mirror, "mr"), None))
    }
}

impl cq::KernelOperations<Mirror<'_>> for Cq {
    fn poll(&self, _: &mut Completions<'_>) {}

    fn arm(&self, _: Notify) -> bool {
        false
    }

    fn purge(&self, _qp_handle: u32, _removed: &mut dyn FnMut(Cookie)) {}
}

impl<'b> SendQueue<Mirror<'b>> for Qp<'b> {
    fn write_send(&self, _: &SendRequest<'_, Mirror<'b>>) -> Result {
        Err(EOPNOTSUPP)
    }

    fn ring_send(&self) {}
}

impl ReceiveQueue for Qp<'_> {
    fn write_receive(&self, _: &ReceiveRequest<'_>) -> Result {
        Ok(())
    }

    fn ring_receive(&self) {}
}

pub(crate) struct KernelAh;

impl ah::KernelProvider for Mirror<'_> {
    type KernelAh = KernelAh;
}

impl<'b> ah::KernelOperations<Mirror<'b>> for KernelAh {
    fn create(_: &Mirror<'b>, _: &Pd, _: &Address) -> impl PinInit<Self, Error> {
        Ok(Self)
    }
}
