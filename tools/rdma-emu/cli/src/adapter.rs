// SPDX-License-Identifier: GPL-2.0

//! What the event loop needs of a device model, and gives it in return.

use std::time::Instant;

use rdma_emu_pci::{Bus, Function};
use rdma_emu_port::Port;
use rdma_emu_pvrdma::Pvrdma;
use rdma_emu_transport::Link;

/// A PCI function with an Ethernet port.
pub(crate) trait Adapter: Function + Send + 'static {
    /// Does a bounded amount of work, and returns when to be called again at the latest.
    fn run(&mut self, bus: &mut Bus, link: &mut dyn Link, now: Instant) -> Option<Instant>;

    /// Tells whether [`Self::run`] should be called again at once.
    fn has_work(&self, link: &dyn Link) -> bool;

    /// Takes in a frame from the wire, or returns `false` to leave it to the NIC.
    fn receive(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &[u8]) -> bool;
}

impl Adapter for Pvrdma {
    fn run(&mut self, bus: &mut Bus, link: &mut dyn Link, now: Instant) -> Option<Instant> {
        Pvrdma::run(self, bus, link, now);
        self.deadline()
    }

    fn has_work(&self, link: &dyn Link) -> bool {
        Pvrdma::has_work(self, link)
    }

    fn receive(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &[u8]) -> bool {
        Pvrdma::receive(self, bus, link, now, frame)
    }
}

/// The port, as the transport sees it.
pub(crate) struct Wire<'a>(pub(crate) &'a mut Port);

impl Link for Wire<'_> {
    fn send(&mut self, frame: &[u8]) -> bool {
        self.0.send(frame)
    }

    fn is_congested(&self) -> bool {
        self.0.is_congested()
    }
}
