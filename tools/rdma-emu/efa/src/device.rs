// SPDX-License-Identifier: GPL-2.0

//! Registers, and the device's life cycle.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::time::Instant;

use log::debug;
use rdma_emu_faults::Faults;
use rdma_emu_memory::{GuestMemory, PAGE_SIZE, Regions};
use rdma_emu_model::{Refusal, ensure, report_leftovers};
use rdma_emu_pci::{Bar, Bus, Description, Function};
use rdma_emu_sanitizer::{Oversight, Sanitizer};
use rdma_emu_srd::{AddressHandles, Environment, Srd};
use rdma_emu_transport::Link;

use crate::admin::{Admin, Outbound};
use crate::commands::{self, Commands};
use crate::doorbell::{self, Doorbell};
use crate::limits::{MAX_AH, MAX_EQ, MAX_MR};
use crate::objects::{GuestQueues, Objects};
use crate::options::{DEVICE_ID, DOORBELL_BAR, VENDOR_ID};
use crate::sanitizing::polled;
use crate::send_memory::{self, SendMemory};
use crate::{Options, abi, faults};

const REGISTER_BAR: usize = abi::REG_BAR as usize;
const MSIX_BAR: usize = 1;
const SEND_MEMORY_BAR: usize = abi::MEM_BAR as usize;
const CONTROLLER_VERSION: u32 = 1;

const CAPABILITIES: abi::Capabilities = abi::Capabilities {
    contiguous_queues: true,
    // A reset takes no time, but drivers refuse a timeout of 0.
    reset_timeout: 10,
    dma_bits: u64::BITS,
    command_timeout: 0,
};

const REGISTER_COUNT: usize = abi::REGS_EQ_DB_OFF / size_of::<u32>() + 1;

/// What a reset puts an end to.
struct Life {
    /// What was last written to each register.
    written: [u32; REGISTER_COUNT],
    admin: Admin,
    objects: Objects,
    srd: Srd,
    /// After a fatal fault the device does no more work, and fails each command.
    halted: bool,
    /// For the profile: whether the next read goes unanswered, and the opcodes that have come.
    deaf: bool,
    opcodes_seen: HashSet<u8>,
}

impl Life {
    fn new(options: &Options, oversight: &Oversight) -> Self {
        let (mut objects, sanitizer) = (
            Objects::new(oversight),
            Sanitizer::new(oversight, options.port.mac),
        );
        let regions =
            sanitizer.map_or_else(|| Regions::new(MAX_MR), |it| objects.start_sanitizing(it));
        let deaf = options.profile.deaf_in_reset;
        let mut written = [0; REGISTER_COUNT];
        written[abi::REGS_DEV_CTL_OFF / size_of::<u32>()] = abi::DeviceControl {
            reset: deaf,
            reason: 0,
        }
        .into_raw();
        Self {
            written,
            admin: Admin::default(),
            objects,
            srd: Srd::new(options.port, regions, AddressHandles::new(MAX_AH)),
            halted: false,
            deaf,
            opcodes_seen: HashSet::new(),
        }
    }

    fn is_in_reset(&mut self) -> bool {
        abi::DeviceControl::from_raw(self.value(abi::REGS_DEV_CTL_OFF)).reset
    }

    fn register(&mut self, offset: usize) -> Option<&mut u32> {
        self.written.get_mut(offset / size_of::<u32>())
    }

    fn value(&mut self, offset: usize) -> u32 {
        self.register(offset).map_or(0, |value| *value)
    }

    fn address(&mut self, low: usize, high: usize) -> u64 {
        abi::address(self.value(low), self.value(high))
    }
}

/// An EFA device.
pub struct Efa {
    options: Options,
    faults: Faults,
    oversight: Oversight,
    send_memory: SendMemory,
    life: Life,
}

impl Efa {
    /// Returns a device in its power-on state.
    pub fn new(options: Options, faults: Faults) -> io::Result<Self> {
        Ok(Self {
            options,
            faults,
            send_memory: SendMemory::new()?,
            life: Life::new(&options, &Oversight::default()),
            oversight: Oversight::default(),
        })
    }

    /// Returns the device in its power-on state with another journal, and perhaps a sanitizer.
    pub fn under(self, oversight: Oversight) -> Self {
        Self {
            life: Life::new(&self.options, &oversight),
            oversight,
            ..self
        }
    }

    /// Does a bounded amount of work. Call it after register writes and received frames, at
    /// [`Self::deadline`], and for as long as [`Self::has_work`].
    pub fn run(&mut self, bus: &mut Bus, link: &mut dyn Link, now: Instant) {
        if self.has_fault_due() {
            let Life {
                admin,
                objects,
                halted,
                ..
            } = &mut self.life;
            *halted = faults::speak_up(&self.faults, admin, objects.eqs.table.get_mut(0));
        }
        if let Some(it) = &mut self.life.objects.sanitizing {
            it.sanitizer.run(&mut self.life.srd, link, now, &polled);
            self.queues(&bus.memory, now).0.write_late(false);
        }
        self.with_transport(&bus.memory, link, now, Srd::run);
        for number in 0..MAX_EQ {
            if let Some(queue) = self.life.objects.eqs.table.get_mut(number.into()) {
                queue.publish(bus);
            }
        }
        self.life.admin.run(bus, now);
        if self.life.halted {
            self.life.admin.enabled_groups = 0;
        }
    }

    /// Takes in a frame from the wire. Returns `false` if it is the NIC's instead.
    pub fn receive(&mut self, bus: &Bus, link: &mut dyn Link, now: Instant, frame: &[u8]) -> bool {
        let taken = self.with_transport(&bus.memory, link, now, |srd, env| srd.receive(env, frame));
        let Life { objects, srd, .. } = &mut self.life;
        taken == Some(true)
            || objects
                .sanitizing
                .as_mut()
                .is_some_and(|it| it.sanitizer.receive(srd, link, frame))
    }

    /// Tells whether [`Self::run`] has something to do, timers aside.
    pub fn has_work(&self, link: &dyn Link) -> bool {
        let is_inquiring = self
            .life
            .objects
            .sanitizing
            .as_ref()
            .is_some_and(|it| it.sanitizer.has_work());
        (!self.life.halted && self.life.srd.has_work(link)) || is_inquiring || self.has_fault_due()
    }

    /// Returns when [`Self::run`] must be called for the sake of a timer.
    pub fn deadline(&self) -> Option<Instant> {
        let Life {
            admin,
            objects,
            srd,
            halted,
            ..
        } = &self.life;
        let sanitizing = objects.sanitizing.as_ref().and_then(|it| it.deadline());
        let timers = srd
            .deadline()
            .into_iter()
            .chain(admin.deadline())
            .chain(sanitizing);
        timers.min().filter(|_| !halted)
    }

    fn has_fault_due(&self) -> bool {
        let Life {
            admin,
            objects,
            halted,
            ..
        } = &self.life;
        !halted && faults::is_due(&self.faults, admin, objects.eqs.table.get(0))
    }

    fn with_transport<R>(
        &mut self,
        memory: &GuestMemory,
        link: &mut dyn Link,
        now: Instant,
        action: impl FnOnce(&mut Srd, &mut Environment<'_>) -> R,
    ) -> Option<R> {
        let is_running = !self.life.halted;
        let (mut queues, srd) = self.queues(memory, now);
        let mut env = Environment {
            now,
            memory,
            queues: &mut queues,
            link,
        };
        is_running.then(|| action(srd, &mut env))
    }

    fn queues<'a>(
        &'a mut self,
        memory: &'a GuestMemory,
        now: Instant,
    ) -> (GuestQueues<'a>, &'a mut Srd) {
        let queues = GuestQueues {
            objects: &mut self.life.objects,
            memory,
            send_memory: &self.send_memory.contents,
            faults: &self.faults,
            now,
        };
        (queues, &mut self.life.srd)
    }

    fn read_register(&mut self, offset: u16) -> u32 {
        match offset {
            abi::REGS_VERSION_OFF => self.options.version.into(),
            abi::REGS_CONTROLLER_VERSION_OFF => CONTROLLER_VERSION,
            abi::REGS_CAPS_OFF => CAPABILITIES.into_raw(),
            abi::REGS_DEV_STS_OFF => abi::DeviceStatus {
                ready: true,
                resetting: self.life.is_in_reset(),
                failed: self.life.halted,
            }
            .into_raw(),
            _ => self.life.value(offset.into()),
        }
    }

    fn write_register(
        &mut self,
        memory: &GuestMemory,
        offset: usize,
        value: u32,
    ) -> Result<(), Refusal> {
        if offset == abi::REGS_DEV_CTL_OFF && abi::DeviceControl::from_raw(value).reset {
            self.reset();
        }
        let life = &mut self.life;
        *life
            .register(offset)
            .ok_or(Refusal::Unsupported("that register"))? = value;
        match offset {
            abi::REGS_AQ_CAPS_OFF => {
                let base = life.address(abi::REGS_AQ_BASE_LO_OFF, abi::REGS_AQ_BASE_HI_OFF);
                life.admin.set_commands(self.options.version, base, value)?;
            }
            abi::REGS_ACQ_CAPS_OFF => {
                let base = life.address(abi::REGS_ACQ_BASE_LO_OFF, abi::REGS_ACQ_BASE_HI_OFF);
                life.admin.responses = Some(Outbound::new(base, value)?);
            }
            abi::REGS_AENQ_CAPS_OFF => {
                let base = life.address(abi::REGS_AENQ_BASE_LO_OFF, abi::REGS_AENQ_BASE_HI_OFF);
                life.admin.events = Some(Outbound::new(base, value)?);
            }
            abi::REGS_AENQ_CONS_DB_OFF => life.admin.events_consumed = value as u16,
            abi::REGS_INTR_MASK_OFF => life.admin.masked = value & abi::REGS_INTR_MASK_EN_MASK != 0,
            abi::REGS_EQ_DB_OFF => {
                let doorbell = abi::EqDoorbell::from_raw(value);
                life.objects.eqs.get(doorbell.number.into())?.armed |= doorbell.arm;
            }
            abi::REGS_AQ_PROD_DB_OFF => self.execute_commands(memory, value as u16)?,
            abi::REGS_MMIO_REG_READ_OFF => self.answer_read(memory, value)?,
            _ => {}
        }
        Ok(())
    }

    /// Drivers read a register by asking for it here, and allow 50 ms from when that write is done.
    /// QEMU holds the write until this returns, so a busy host cannot make the answer late.
    fn answer_read(&mut self, memory: &GuestMemory, request: u32) -> Result<(), Refusal> {
        if self.life.deaf {
            self.life.deaf = self.life.is_in_reset();
            return Err(Refusal::Busy("register"));
        }
        let abi::ReadRequest { id, offset } = abi::ReadRequest::from_raw(request);
        let mut response = abi::ReadResponse {
            req_id: id,
            reg_off: offset,
            reg_val: self.read_register(offset),
        };
        faults::falsify_register(&self.faults, &mut response);
        let address = self
            .life
            .address(abi::REGS_MMIO_RESP_LO_OFF, abi::REGS_MMIO_RESP_HI_OFF);
        ensure(address != 0, "there is no place for the answer")?;
        let [id_and_offset, value]: [u32; 2] = zerocopy::transmute!(response);
        memory.store_index(address.saturating_add(size_of::<u32>() as u64), value)?;
        Ok(memory.store_index(address, id_and_offset)?)
    }

    fn execute_commands(&mut self, memory: &GuestMemory, producer: u16) -> Result<(), Refusal> {
        // No completion may follow the reset or the end of its QP.
        self.queues(memory, Instant::now()).0.write_late(true);
        let Life {
            admin,
            objects,
            srd,
            halted,
            opcodes_seen,
            ..
        } = &mut self.life;
        let profile = &self.options.profile;
        while let Some(command) = admin.next_command(memory, producer)? {
            let is_first = opcodes_seen.insert(command.header.opcode);
            let is_first_of = |opcodes: &[u8]| is_first && opcodes.contains(&command.header.opcode);
            let admitted = match halted {
                true => Err(Refusal::Fault(abi::ADMIN_UNKNOWN_ERROR)),
                false if is_first_of(profile.busy_once) => Err(Refusal::Busy("object")),
                false => faults::admit(&self.faults, &command),
            };
            if matches!(admitted, Ok(false)) {
                continue;
            }
            let mut commands = Commands {
                options: &self.options,
                memory,
                send_memory: &self.send_memory,
                admin,
                objects,
                srd,
            };
            let outcome = admitted.and_then(|_| commands.execute(&command));
            let mut response = commands::response(&command, outcome);
            let copies = faults::falsify_response(&self.faults, &command, &mut response);
            for _ in 0..copies + usize::from(is_first_of(profile.repeats_once)) {
                admin.respond(
                    memory,
                    response,
                    u32::from(self.options.version) >= abi::CHECKSUM_VERSION,
                )?;
            }
        }
        Ok(())
    }
}

impl Function for Efa {
    const DESCRIPTION: Description = Description {
        vendor: VENDOR_ID,
        device: DEVICE_ID,
        subsystem: DEVICE_ID,
        revision: 0,
        // Network controller, Ethernet.
        class: 0x02_00_00,
        bars: {
            const fn bar(size: u64, is_64_bit: bool) -> Option<Bar> {
                Some(Bar { size, is_64_bit })
            }
            let mut bars = [None; 6];
            bars[REGISTER_BAR] = bar(PAGE_SIZE, false);
            bars[MSIX_BAR] = bar(PAGE_SIZE, false);
            bars[SEND_MEMORY_BAR] = bar(send_memory::SIZE, true);
            bars[DOORBELL_BAR] = bar(doorbell::SIZE, true);
            bars
        },
        msix_bar: MSIX_BAR,
        // One for the admin queues, and one for each event queue.
        msix_vectors: 1 + MAX_EQ,
    };

    fn read(&mut self, bar: usize, offset: u64) -> u32 {
        match bar {
            REGISTER_BAR => self.read_register(offset as u16),
            SEND_MEMORY_BAR => self.send_memory.contents.load_index(offset).unwrap_or(0),
            _ => 0,
        }
    }

    fn write(&mut self, bus: &mut Bus, bar: usize, offset: u64, value: u32) {
        let result = match bar {
            REGISTER_BAR => self.write_register(&bus.memory, offset as usize, value),
            // Only if QEMU could not map it.
            SEND_MEMORY_BAR => {
                let stored = self.send_memory.contents.store_index(offset, value);
                stored.map_err(Refusal::from)
            }
            _ => {
                let (doorbell, uar) = Doorbell::at(offset as u32);
                bus.reply_first = matches!(doorbell, Doorbell::Send(_));
                let Life { objects, srd, .. } = &mut self.life;
                doorbell.ring(objects, srd, uar, value).map(|()| {
                    if let Doorbell::Send(qpn) | Doorbell::Receive(qpn) = doorbell {
                        objects.look_ahead(qpn, srd, &bus.memory, &self.send_memory.contents);
                    }
                })
            }
        };
        if let Err(refusal) = result {
            debug!("refused: a write of {value:#x} at {offset:#x} in BAR {bar}: {refusal}");
        }
    }

    fn memory(&self, bar: usize) -> Option<&File> {
        (bar == SEND_MEMORY_BAR).then_some(&self.send_memory.file)
    }

    fn reset(&mut self) {
        debug!("reset");
        let Life { objects, srd, .. } = &mut self.life;
        // An address handle would have kept its PD.
        report_leftovers(&[
            ("UAR", objects.uars.table.count()),
            ("PD", objects.pds.table.count()),
            ("MR", srd.regions_mut().count()),
            ("EQ", objects.eqs.table.count()),
            ("CQ", objects.cqs.table.count()),
            ("QP", objects.qps.table.count()),
        ]);
        self.options.port.epoch = self.options.port.epoch.wrapping_add(1);
        self.life = Life::new(&self.options, &self.oversight);
    }

    fn ignores(bar: usize, offset: u64, value: u32) -> bool {
        bar == DOORBELL_BAR && Doorbell::at(offset as u32).0.ignores(value)
    }
}
