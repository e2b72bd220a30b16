// SPDX-License-Identifier: GPL-2.0

//! What the event loop needs of a device model, and gives it in return.

use std::time::Instant;

use rdma_emu_efa::Efa;
use rdma_emu_faults::wire::{Frame, Impairment, is_looped_back};
use rdma_emu_pci::{Bus, Function};
use rdma_emu_port::Port;
use rdma_emu_pvrdma::Pvrdma;
use rdma_emu_transport::Link;

/// A PCI function with an Ethernet port.
pub(crate) trait Adapter: Function {
    /// Does a bounded amount of work, and returns when to be called again at the latest.
    fn run(&mut self, bus: &mut Bus, link: &mut dyn Link, now: Instant) -> Option<Instant>;

    /// Tells whether [`Self::run`] should be called again at once.
    fn has_work(&self, link: &dyn Link) -> bool;

    /// Takes in a frame from the wire, or returns `false` to leave it to the NIC.
    fn receive(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &[u8]) -> bool;

    /// Takes in a frame that the device sent to itself.
    fn receive_own(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &Frame) {
        self.receive(bus, link, now, &frame.bytes);
    }

    /// Looks for requests whose doorbells have not come, and returns whether it found new ones.
    fn watch(&mut self, _bus: &Bus) -> bool {
        false
    }

    /// Makes sure that doorbells announce all further requests. Returns whether it found some
    /// meanwhile. No sleep may begin without this.
    fn stop_watching(&mut self, _bus: &Bus) -> bool {
        false
    }

    /// Has a guest let go of its core after so many empty polls, or never if that is 0.
    fn ask_for_pauses(&mut self, _polls: u32) {}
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
        Pvrdma::receive(self, bus, link, now, (frame, None))
    }

    fn receive_own(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &Frame) {
        Pvrdma::receive(self, bus, link, now, (&frame.bytes, frame.local_sender));
    }

    fn watch(&mut self, bus: &Bus) -> bool {
        Pvrdma::watch(self, bus)
    }

    fn stop_watching(&mut self, bus: &Bus) -> bool {
        Pvrdma::stop_watching(self, bus)
    }

    fn ask_for_pauses(&mut self, polls: u32) {
        Pvrdma::ask_for_pauses(self, polls);
    }
}

impl Adapter for Efa {
    fn run(&mut self, bus: &mut Bus, link: &mut dyn Link, now: Instant) -> Option<Instant> {
        Efa::run(self, bus, link, now);
        self.deadline()
    }

    fn has_work(&self, link: &dyn Link) -> bool {
        Efa::has_work(self, link)
    }

    fn receive(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &[u8]) -> bool {
        Efa::receive(self, bus, link, now, frame)
    }
}

/// The port and the faults on the way to it, as the transport sees them.
pub(crate) struct Wire<'a> {
    pub(crate) port: &'a mut Port,
    pub(crate) impairment: &'a mut Impairment,
    pub(crate) now: Instant,
}

impl Wire<'_> {
    /// Passes on the frames that faults have held back for long enough.
    pub(crate) fn release(&mut self, adapter: &mut impl Adapter, bus: &Bus) {
        let now = self.now;
        while let Some(frame) = self.impairment.leave(now) {
            if frame.local_sender.is_some() || is_looped_back(&frame.bytes) {
                adapter.receive_own(bus, self, now, &frame);
            } else {
                self.port.send(&frame.bytes);
            }
        }
    }
}

impl Link for Wire<'_> {
    fn send(&mut self, frame: &[u8]) -> bool {
        // A looped-back frame can have answers and retries that outlast the faults.
        if !self.impairment.is_active() && !is_looped_back(frame) {
            return self.port.send(frame);
        }
        self.impairment.enter(self.now, frame, None);
        true
    }

    fn loop_back(&mut self, frame: &[u8], sender: u32) -> bool {
        self.impairment.enter(self.now, frame, Some(sender));
        true
    }

    fn is_congested(&self) -> bool {
        self.port.is_congested() || self.impairment.is_congested()
    }

    fn carries_loopback(&self) -> bool {
        self.impairment.is_active()
    }
}
