// SPDX-License-Identifier: GPL-2.0

//! A function together with what every PCI function has.

use std::fs::File;
use std::io::Write;

use rdma_emu_faults::{Faults, interrupts};

use crate::config::ConfigSpace;
use crate::{Bus, Function};

/// A function, its configuration space and its way to the guest.
pub struct Slot<F> {
    pub function: F,
    pub bus: Bus,
    faults: Faults,
    pub(crate) config: ConfigSpace,
    /// The eventfd of each MSI-X vector.
    pub(crate) triggers: Vec<Option<File>>,
}

impl<F: Function> Slot<F> {
    /// Plugs `function` in.
    pub fn new(function: F, faults: Faults) -> Self {
        Self {
            function,
            bus: Bus::default(),
            faults,
            config: ConfigSpace::new(&F::DESCRIPTION),
            triggers: (0..F::DESCRIPTION.msix_vectors).map(|_| None).collect(),
        }
    }

    /// Sends the guest one interrupt for each vector that was raised since the last call.
    pub fn deliver_interrupts(&mut self) {
        let raised = self.bus.interrupts.take();
        let raised = interrupts::disturb(&self.faults, self.triggers.len(), raised);
        for (vector, trigger) in self.triggers.iter_mut().enumerate() {
            let Some(trigger) = trigger.as_mut().filter(|_| raised & (1 << vector) != 0) else {
                continue;
            };
            if let Err(error) = trigger.write_all(&1u64.to_ne_bytes()) {
                log::debug!("cannot signal vector {vector}: {error}");
            }
        }
    }

    /// Tells whether a fault wants [`Self::deliver_interrupts`] called again at once.
    pub fn has_interrupts_due(&self) -> bool {
        interrupts::has_work(&self.faults, self.triggers.len())
    }

    pub(crate) fn write_config(&mut self, offset: u64, data: &[u8]) {
        self.config.write(offset, data);
        self.bus.memory.set_bus_master(self.config.is_bus_master());
    }

    /// DMA windows and eventfds are QEMU's to take away, and stay.
    pub(crate) fn reset(&mut self) {
        self.function.reset();
        self.config = ConfigSpace::new(&F::DESCRIPTION);
        self.bus.memory.set_bus_master(false);
        self.bus.interrupts.take();
    }
}
