// SPDX-License-Identifier: GPL-2.0

//! Registers, doorbells and the device's life cycle.

use std::time::{Duration, Instant};

use log::debug;
use rdma_emu_faults::Faults;
use rdma_emu_memory::{GuestMemory, PAGE_SIZE, PageBudget, Regions};
use rdma_emu_model::report_leftovers;
use rdma_emu_pci::{Bar, Bus, Description, Function};
use rdma_emu_sanitizer::{Oversight, Sanitizer, View};
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Environment, Link, Transport};
use zerocopy::IntoBytes;

use crate::abi::{self, MAX_CQ_VECTORS};
use crate::commands::Commands;
use crate::events::Events;
use crate::faults::{BAD_CAPABILITY, register_value};
use crate::limits::{self, MAX_MR, MAX_UAR};
use crate::notes::Notes;
use crate::notifier::Arm;
use crate::objects::{KERNEL_CONTEXT, Objects};
use crate::options::{DEVICE_ID, VENDOR_ID};
use crate::queues::GuestQueues;
use crate::refusal::{Refusal, ensure, errno};
use crate::watch::Watcher;
use crate::{Features, Options, Profile};

const MSIX_BAR: usize = abi::PCI_RESOURCE_MSIX as usize;
const REGISTER_BAR: usize = abi::PCI_RESOURCE_REG as usize;
const DOORBELL_BAR: usize = abi::PCI_RESOURCE_UAR as usize;

/// No doorbell says that a full event ring has room again, so the device looks this often.
const EVENT_RETRY: Duration = Duration::from_millis(1);

/// What exists only between `ACTIVATE` and `RESET`.
struct Active {
    shared: abi::SharedRegion,
    objects: Objects,
    transport: Transport,
    event_retry: Option<Instant>,
}

/// A PVRDMA device.
pub struct Pvrdma {
    options: Options,
    faults: Faults,
    oversight: Oversight,
    mac: Mac,
    mac_low: u32,
    shared_low: u32,
    shared_address: Option<u64>,
    /// The guest's, as it was when the region was shared.
    memory_size: u64,
    /// `None` until the driver opts in.
    features: Option<Features>,
    error: u32,
    interrupt_mask: u32,
    masked_causes: u32,
    unread_causes: u32,
    polls_between_pauses: u32,
    active: Option<Active>,
}

impl Pvrdma {
    /// Returns a device in its power-on state. `faults` should know [`crate::FAULT_KINDS`].
    pub fn new(options: Options, faults: Faults) -> Self {
        Self {
            options,
            faults,
            oversight: Oversight::default(),
            mac: options.mac,
            mac_low: mac_words(options.mac)[0],
            shared_low: 0,
            shared_address: None,
            memory_size: 0,
            features: None,
            error: 0,
            interrupt_mask: !0,
            masked_causes: 0,
            unread_causes: 0,
            polls_between_pauses: 0,
            active: None,
        }
    }

    /// Returns the device with another journal, and perhaps a sanitizer.
    pub fn under(self, oversight: Oversight) -> Self {
        Self { oversight, ..self }
    }

    /// Does a bounded amount of work. Call it after register writes and received frames, at
    /// [`Self::deadline`], and for as long as [`Self::has_work`].
    pub fn run(&mut self, bus: &mut Bus, link: &mut dyn Link, now: Instant) {
        let Some(active) = &mut self.active else {
            return;
        };
        if !active.objects.halted {
            active
                .objects
                .run_sanitizer(&mut active.transport, &bus.memory, link, now);
            active.with_transport(&bus.memory, link, now, Transport::run);
        }
        active.objects.run_faults();
        let events = &mut active.objects.events;
        let causes = events.publish(&bus.memory);
        active.event_retry = events.has_backlog().then(|| now + EVENT_RETRY);
        self.interrupt(bus, causes);
    }

    /// Takes in a frame, as [`Transport::receive`] does. Returns `false` if it is the NIC's instead.
    pub fn receive(
        &mut self,
        bus: &Bus,
        link: &mut dyn Link,
        now: Instant,
        (frame, local_sender): (&[u8], Option<u32>),
    ) -> bool {
        let running = self.active.as_mut().filter(|active| !active.objects.halted);
        running.is_some_and(|active| {
            active.with_transport(&bus.memory, link, now, |transport, env| {
                transport.receive(env, frame, local_sender)
            }) || (active.objects.sanitizing.as_mut())
                .is_some_and(|it| it.sanitizer.receive(&mut active.transport, link, frame))
        })
    }

    /// Tells whether [`Self::run`] has something to do, timers aside.
    pub fn has_work(&self, link: &dyn Link) -> bool {
        self.active.as_ref().is_some_and(|active| {
            let Active {
                objects, transport, ..
            } = active;
            let is_inquiring = objects
                .sanitizing
                .as_ref()
                .is_some_and(|it| it.sanitizer.has_work());
            objects.has_fault_due()
                || (!objects.halted && (transport.has_work(link) || is_inquiring))
        })
    }

    /// Looks at the rings whose doorbells have rung lately, and returns whether that gave
    /// [`Self::run`] something to do. Call it often, until [`Self::stop_watching`].
    pub fn watch(&mut self, bus: &Bus) -> bool {
        let active = self.active.as_mut();
        active.is_some_and(|active| active.watcher(&bus.memory).look())
    }

    /// Has the driver ring for every send again, and otherwise does as [`Self::watch`].
    pub fn stop_watching(&mut self, bus: &Bus) -> bool {
        let active = self.active.as_mut();
        active.is_some_and(|active| active.watcher(&bus.memory).stop())
    }

    /// Has providers wait for the device after so many empty polls, or never if that is 0.
    pub fn ask_for_pauses(&mut self, polls: u32) {
        self.polls_between_pauses = polls;
    }

    /// Returns when [`Self::run`] must be called for the sake of a timer.
    pub fn deadline(&self) -> Option<Instant> {
        let active = self.active.as_ref()?;
        let sanitizing = active
            .objects
            .sanitizing
            .as_ref()
            .and_then(|it| it.deadline());
        let timers = active.transport.deadline().into_iter().chain(sanitizing);
        timers
            .filter(|_| !active.objects.halted)
            .chain(active.event_retry)
            .min()
    }

    fn has(&self, feature: Features) -> bool {
        self.features
            .is_some_and(|features| features.contains(feature))
    }

    fn read_doorbell_page(&self, offset: usize) -> u32 {
        let active = self
            .active
            .as_ref()
            .filter(|_| self.has(Features::USER_QUEUES));
        let clock = active.map_or(0, |active| active.objects.clock());
        match offset {
            abi::UAR_CLOCK_LOW_OFFSET => clock as u32,
            abi::UAR_CLOCK_HIGH_OFFSET => (clock >> 32) as u32,
            abi::UAR_PAUSE_OFFSET => active.map_or(0, |_| self.polls_between_pauses),
            abi::UAR_SANITIZER_OFFSET => active
                .is_some_and(|it| it.objects.sanitizing.is_some())
                .into(),
            _ => 0,
        }
    }

    fn interrupt(&mut self, bus: &mut Bus, causes: u32) {
        let pending = self.masked_causes | causes;
        self.unread_causes |= causes;
        self.masked_causes = pending & self.interrupt_mask;
        // A cause's bit number is its vector.
        bus.interrupts.raise(pending & !self.interrupt_mask);
    }

    fn write_register(&mut self, bus: &mut Bus, offset: usize, value: u32) {
        let result = match offset {
            abi::REG_DSRHIGH => self.share_region(&bus.memory, value),
            abi::REG_CTL => self.control(&bus.memory, value),
            abi::REG_REQUEST => self.request(bus),
            _ => return self.write_setting(bus, offset, value),
        };
        self.error = result.map_or_else(
            |refusal| {
                debug!("refused: {refusal}");
                errno(&refusal).into()
            },
            |()| 0,
        );
    }

    /// Writes a register that leaves `ERR` alone, because a command may be waiting to read it.
    fn write_setting(&mut self, bus: &mut Bus, offset: usize, value: u32) {
        match offset {
            abi::REG_DSRLOW => self.shared_low = value,
            abi::REG_IMR => {
                self.interrupt_mask = value;
                self.interrupt(bus, 0);
            }
            // The C driver never writes these, so nobody knows what VMware's device would do.
            abi::REG_MACL | abi::REG_MACH if self.options.profile == Profile::Esxi => {
                debug!("halted by a write to register {offset:#x}");
                self.active
                    .iter_mut()
                    .for_each(|active| active.objects.halt());
            }
            abi::REG_MACL => self.mac_low = value,
            abi::REG_MACH => {
                let ([a, b, c, d], [e, f, ..]) = (self.mac_low.to_le_bytes(), value.to_le_bytes());
                self.mac = Mac([a, b, c, d, e, f]);
                debug!("the MAC is {}", self.mac);
                if let Some(active) = &mut self.active {
                    active.transport.port_mut().mac = self.mac;
                }
            }
            abi::REG_EXT_LINK_MTU if self.has(Features::LINK) => {
                debug!("the link's MTU is {value}");
                if let Some(active) = &mut self.active {
                    active.transport.port_mut().link_mtu = value as usize;
                }
            }
            abi::REG_EXT_FEATURES if self.active.is_none() && !self.options.features.is_empty() => {
                let accepted = Features::from_bits_truncate(value) & self.options.features;
                self.features = (value & abi::EXT_MAGIC_MASK == abi::EXT_MAGIC).then_some(accepted);
            }
            _ => debug!("refused: a write of {value:#x} to register {offset:#x}"),
        }
    }

    /// A new shared region means a new driver, even if the last one left without a reset.
    fn share_region(&mut self, memory: &GuestMemory, high: u32) -> Result<(), Refusal> {
        let address = (u64::from(high) << 32) | u64::from(self.shared_low);
        debug!("the shared region is at {address:#x}");
        self.deactivate();
        (self.features, self.shared_address) = (None, None);
        let caps = address.saturating_add(std::mem::offset_of!(abi::SharedRegion, caps) as u64);
        let mut capabilities = self.options.capabilities();
        if let Some(hit) = self.faults.fire(&BAD_CAPABILITY) {
            hit.overwrite(capabilities.as_mut_bytes());
        }
        memory.write_value(caps, &capabilities)?;
        (self.shared_address, self.memory_size) = (Some(address), memory.size());
        Ok(())
    }

    fn deactivate(&mut self) {
        let Some(mut active) = self.active.take() else {
            return;
        };
        let objects = &active.objects;
        report_leftovers(&[
            // The kernel's always exists.
            ("context", objects.contexts.iter().flatten().count() - 1),
            ("PD", objects.pds.table.count()),
            ("MR", active.transport.regions_mut().count()),
            ("CQ", objects.cqs.table.count()),
            ("SRQ", objects.srqs.table.count()),
            ("QP", objects.qps.table.count()),
        ]);
    }

    fn control(&mut self, memory: &GuestMemory, value: u32) -> Result<(), Refusal> {
        match value {
            abi::DEVICE_CTL_ACTIVATE => self.activate(memory),
            abi::DEVICE_CTL_UNQUIESCE => ensure(self.active.is_some(), "the device is not active"),
            abi::DEVICE_CTL_RESET => {
                self.reset();
                Ok(())
            }
            _ => Err(Refusal::Unsupported("that control value")),
        }
    }

    fn activate(&mut self, memory: &GuestMemory) -> Result<(), Refusal> {
        ensure(self.active.is_none(), "the device is active already")?;
        let address = self
            .shared_address
            .ok_or(Refusal::Invalid("there is no shared region"))?;
        let shared: abi::SharedRegion = memory.read_value(address)?;
        let version = shared.driver_version.min(self.options.version);
        ensure(
            version >= abi::ROCEV1_VERSION,
            "the driver's version is too old",
        )?;

        let (features, budget) = (
            self.features.unwrap_or_default(),
            PageBudget::new(limits::max_pages(self.memory_size)),
        );
        let mut rings = Vec::new();
        if features.contains(Features::CQ_VECTORS) {
            let listed: [abi::RingPages; MAX_CQ_VECTORS as usize - 1] =
                memory.read_value(address.saturating_add(abi::NOTIFICATION_RINGS_OFFSET as u64))?;
            rings.extend(listed.into_iter().take_while(|ring| ring.num_pages != 0));
        }
        let events = Events::new(memory, &budget, (&shared, &rings), &self.faults)?;
        let (profile, logs) = (
            self.options.profile,
            (self.faults.clone(), self.oversight.journal.clone()),
        );
        let mut objects = Objects::new((version, features), profile, budget, events, logs);
        let sanitizer = Sanitizer::new(&self.oversight, self.options.mac);
        let regions =
            sanitizer.map_or_else(|| Regions::new(MAX_MR), |it| objects.start_sanitizing(it));
        debug!("active at version {version} with {features:?}");
        self.active = Some(Active {
            shared,
            objects,
            transport: Transport::new(self.options.port(self.mac), regions),
            event_retry: None,
        });
        Ok(())
    }

    fn request(&mut self, bus: &mut Bus) -> Result<(), Refusal> {
        let active = self.active.as_mut();
        let Active {
            shared,
            objects,
            transport,
            ..
        } = active.ok_or(Refusal::Invalid("a command before activation"))?;
        let mut commands = Commands {
            options: &self.options,
            max_region_pages: limits::max_region_pages(self.memory_size),
            memory: &bus.memory,
            shared,
            objects,
            transport,
        };
        if commands.execute()? && !self.has(Features::PROMPT_RESPONSES) {
            self.interrupt(bus, abi::INTR_CAUSE_RESPONSE);
        }
        Ok(())
    }
}

/// Returns the contents of `MACL` and `MACH`.
fn mac_words(Mac([a, b, c, d, e, f]): Mac) -> [u32; 2] {
    [[a, b, c, d], [e, f, 0, 0]].map(u32::from_le_bytes)
}

impl Active {
    fn with_transport<R>(
        &mut self,
        memory: &GuestMemory,
        link: &mut dyn Link,
        now: Instant,
        action: impl FnOnce(&mut Transport, &mut Environment<'_>) -> R,
    ) -> R {
        let queues = &mut GuestQueues {
            objects: &mut self.objects,
            memory,
            now,
        };
        action(
            &mut self.transport,
            &mut Environment {
                now,
                memory,
                queues,
                link,
            },
        )
    }

    fn watcher<'a>(&'a mut self, memory: &'a GuestMemory) -> Watcher<'a> {
        Watcher {
            watched: &mut self.objects.watched,
            qps: &mut self.objects.qps,
            transport: &mut self.transport,
            memory,
        }
    }

    fn notes<'a>(&'a mut self, memory: &'a GuestMemory, context: u32) -> Notes<'a> {
        Notes {
            context,
            objects: &mut self.objects,
            transport: &self.transport,
            memory,
        }
    }

    fn ring_doorbell(
        &mut self,
        memory: &GuestMemory,
        offset: u64,
        value: u32,
    ) -> Result<(), Refusal> {
        let page = (offset / PAGE_SIZE) as u32;
        // The kernel may act for a process, but no process for another.
        let is_kernel = page == KERNEL_CONTEXT || self.objects.passes_for_kernel(page);
        let check_owner = |context| ensure(page == context || is_kernel, "it is another context's");
        match (offset % PAGE_SIZE) as usize {
            abi::UAR_QP_OFFSET => {
                let abi::QpDoorbell { handle, send, .. } = abi::QpDoorbell::from_raw(value);
                let qpn = self.objects.qp_number(handle);
                check_owner(self.objects.qps.get(qpn)?.context)?;
                self.objects.look_at_qp(
                    qpn,
                    View {
                        memory,
                        regions: self.transport.regions(),
                    },
                );
                self.transport.wake(qpn);
                if send {
                    self.objects.lead.end();
                    self.watcher(memory).start(qpn);
                }
            }
            abi::UAR_CQ_OFFSET if value & (abi::UAR_CQ_ARM | abi::UAR_CQ_ARM_SOL) != 0 => {
                let abi::CqDoorbell { handle, arm, .. } = abi::CqDoorbell::from_raw(value);
                let cq = self.objects.cqs.get(handle)?;
                check_owner(cq.context)?;
                let arm = if arm { Arm::Any } else { Arm::Solicited };
                debug!("cq {handle}: armed for {arm:?}");
                let notifies = cq.arm(memory, arm, self.objects.lead);
                if notifies {
                    self.objects.events.notify(cq.flags.vector, handle);
                }
                self.objects.note_arming(memory, handle, arm, notifies);
            }
            abi::UAR_NOTE_WORD_OFFSET => self.notes(memory, page).add_word(value)?,
            abi::UAR_NOTE_END_OFFSET => self.notes(memory, page).end(value)?,
            _ => return Err(Refusal::Unsupported("that doorbell")),
        }
        Ok(())
    }
}

impl Function for Pvrdma {
    const DESCRIPTION: Description = Description {
        vendor: VENDOR_ID,
        device: DEVICE_ID,
        subsystem: 1,
        revision: 1,
        // Network controller, other.
        class: 0x02_80_00,
        bars: {
            let mut bars = [None; 6];
            let page = Bar {
                size: PAGE_SIZE,
                is_64_bit: false,
            };
            bars[MSIX_BAR] = Some(page);
            bars[REGISTER_BAR] = Some(page);
            bars[DOORBELL_BAR] = Some(Bar {
                size: MAX_UAR as u64 * PAGE_SIZE,
                is_64_bit: true,
            });
            bars
        },
        msix_bar: MSIX_BAR,
        msix_vectors: (abi::MAX_INTERRUPTS - 1 + MAX_CQ_VECTORS) as u16,
    };

    fn read(&mut self, bar: usize, offset: u64) -> u32 {
        if bar == DOORBELL_BAR {
            return self.read_doorbell_page((offset % PAGE_SIZE) as usize);
        } else if bar != REGISTER_BAR {
            return 0;
        }
        let offset = offset as usize;
        let value = match offset {
            abi::REG_VERSION => self.options.version,
            abi::REG_ERR => self.error,
            abi::REG_ICR => std::mem::take(&mut self.unread_causes),
            abi::REG_IMR => self.interrupt_mask,
            abi::REG_MACL => mac_words(self.mac)[0],
            abi::REG_MACH => mac_words(self.mac)[1],
            abi::REG_EXT_FEATURES => self
                .features
                .map_or(0, |features| abi::EXT_MAGIC | features.bits()),
            abi::REG_EXT_FAST_REG_PAGES => self.features.unwrap_or_default().max_fast_reg_pages(),
            abi::REG_EXT_MR_PAGES if self.has(Features::LARGE_MR) => {
                limits::max_region_pages(self.memory_size)
            }
            abi::REG_EXT_CQ_VECTORS if self.has(Features::CQ_VECTORS) => MAX_CQ_VECTORS,
            _ => 0,
        };
        register_value(&self.faults, offset, value)
    }

    fn write(&mut self, bus: &mut Bus, bar: usize, offset: u64, value: u32) {
        if bar == REGISTER_BAR {
            return self.write_register(bus, offset as usize, value);
        }
        let active = self
            .active
            .as_mut()
            .ok_or(Refusal::Invalid("the device is not active"));
        if let Err(refusal) =
            active.and_then(|active| active.ring_doorbell(&bus.memory, offset, value))
        {
            debug!("refused: doorbell {value:#x} at {offset:#x}: {refusal}");
        }
    }

    fn reset(&mut self) {
        debug!("reset");
        self.deactivate();
        *self = Self::new(self.options, self.faults.clone()).under(self.oversight.clone());
    }

    /// Completions are never held back for a poll, and an SRQ is read when a message needs it.
    fn ignores(bar: usize, offset: u64, value: u32) -> bool {
        bar == DOORBELL_BAR
            && match (offset % PAGE_SIZE) as usize {
                abi::UAR_CQ_OFFSET => value & !abi::UAR_HANDLE_MASK == abi::UAR_CQ_POLL,
                abi::UAR_SRQ_OFFSET => true,
                _ => false,
            }
    }
}
