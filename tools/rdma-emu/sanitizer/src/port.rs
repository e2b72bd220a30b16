// SPDX-License-Identifier: GPL-2.0

//! What the sanitizer needs of either transport.

use rdma_emu_memory::Regions;
use rdma_emu_srd::Srd;
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Attributes, Transport};

pub trait Port {
    fn mac(&self) -> Mac;

    /// Tells whether frames for `mac` are for this port.
    fn has_mac(&self, mac: Mac) -> bool {
        mac == self.mac()
    }

    fn regions(&self) -> &Regions;

    /// Has a QP look at its send queue again.
    fn wake(&mut self, qpn: u32);

    /// Returns a QP's present attributes, if the transport has connections.
    fn attributes(&self, _qpn: u32) -> Option<Attributes> {
        None
    }

    /// As [`Transport::hasten`].
    fn hasten(&mut self, _qpn: u32) {}
}

impl Port for Transport {
    fn mac(&self) -> Mac {
        self.port().mac
    }

    fn has_mac(&self, mac: Mac) -> bool {
        self.port().has_mac(mac)
    }

    fn regions(&self) -> &Regions {
        self.regions()
    }

    fn wake(&mut self, qpn: u32) {
        self.wake(qpn);
    }

    fn attributes(&self, qpn: u32) -> Option<Attributes> {
        self.query_qp(qpn)
    }

    fn hasten(&mut self, qpn: u32) {
        self.hasten(qpn);
    }
}

impl Port for Srd {
    fn mac(&self) -> Mac {
        self.mac()
    }

    fn regions(&self) -> &Regions {
        self.regions()
    }

    fn wake(&mut self, qpn: u32) {
        self.wake(qpn as u16);
    }
}
