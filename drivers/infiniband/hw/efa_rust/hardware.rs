// SPDX-License-Identifier: GPL-2.0

//! The device, as all objects and interrupt handlers share it.

use crate::{
    abi,
    admin::{
        AdminQueue,
        Failure,
        Request,
        Response, //
    },
    command::Command,
    counters::{
        Counter,
        Tally, //
    },
    registers::{
        Queue,
        Registers, //
    },
    ring::Ring, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    fmt,
    new_mutex,
    pci,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    time::Delta, //
};
use rdma::{
    event::{
        CqEvents,
        DeviceEvents,
        Listeners, //
    },
    health::Health,
    support::{
        self,
        sync::Completion, //
    },
    Sleepable, //
};

const NOTICE_DEPTH: u16 = 16;

/// Dropping this resets the device. That comes first, so that the queues after it are out of use.
struct Control<'bound> {
    registers: Registers<'bound>,
    stopped: Atomic<bool>,
}

impl Control<'_> {
    /// Resets the device, unless that has been done. Callers are serialised.
    fn stop(&self, sleepable: Sleepable, reason: u32) {
        if !self.stopped.xchg(true, Relaxed) {
            self.registers.start_reset(reason);
            if self.registers.finish_reset(sleepable).is_err() {
                support::pci::stop_dma(self.registers.pdev);
                dev_err!(
                    self.registers.pdev,
                    "the device did not confirm its reset\n"
                );
            }
        }
    }
}

impl Drop for Control<'_> {
    fn drop(&mut self) {
        self.stop(Sleepable::claim(), abi::REGS_RESET_NORMAL);
    }
}

#[pin_data]
pub(crate) struct Hardware<'bound> {
    control: Control<'bound>,
    #[pin]
    admin: Mutex<AdminQueue<'bound>>,
    #[pin]
    answered: Completion,
    timeout: Delta,
    pub(crate) notices: Ring<'bound, abi::Notice>,
    #[pin]
    pub(crate) health: Health,
    #[pin]
    pub(crate) cqs: Listeners<CqEvents>,
    pub(crate) tally: Tally,
}

impl<'bound> Hardware<'bound> {
    /// Resets the device and gives it its queues. Commands work once its interrupt is served.
    pub(crate) fn new(
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        events: DeviceEvents,
    ) -> Result<Arc<Self>> {
        let registers = Registers::new(pdev, sleepable)?;
        registers.start_afresh(sleepable).map_err(|error| {
            dev_err!(pdev, "cannot reset the device: {error:?}\n");
            // It may still be starting up.
            if error == ETIMEDOUT {
                EPROBE_DEFER
            } else {
                error
            }
        })?;
        let (version, timeout) = (
            registers.version(sleepable)?,
            registers.command_timeout(sleepable)?,
        );
        let admin = AdminQueue::new(pdev.as_ref(), sleepable, version)?;
        let notices = Ring::new(pdev.as_ref(), sleepable, NOTICE_DEPTH)?;

        let hardware = pin_init!(Self {
            control: Control { registers, stopped: Atomic::new(false) },
            admin <- new_mutex!(admin, "efa_rust::admin"),
            answered <- Completion::new(),
            timeout,
            notices,
            health <- Health::new(pdev.as_ref(), events),
            cqs <- Listeners::new(),
            tally: Tally::new(),
        });
        let hardware = Arc::pin_init(hardware, GFP_KERNEL)?;

        let (registers, notices) = (hardware.registers(), &hardware.notices);
        registers.mask_admin_interrupt(true);
        hardware.admin.lock().attach(registers)?;
        registers.set_queue(
            Queue::Notices,
            notices.dma_address(),
            notices.depth(),
            size_of::<abi::Notice>(),
        )?;
        registers.acknowledge(0);
        Ok(hardware)
    }

    pub(crate) fn registers(&self) -> &Registers<'bound> {
        &self.control.registers
    }

    pub(crate) fn pdev(&self) -> &'bound pci::Device<Bound> {
        self.registers().pdev
    }

    pub(crate) fn dev(&self) -> &'bound Device<Bound> {
        self.pdev().as_ref()
    }

    /// Resets the device for good, under whatever objects it has.
    pub(crate) fn shut_down(&self, sleepable: Sleepable) {
        let _admin = self.admin.lock();
        self.control.stop(sleepable, abi::REGS_RESET_SHUTDOWN);
    }

    /// Has the command that waits look for its completion.
    pub(crate) fn wake(&self) {
        self.answered.complete();
    }

    /// Logs an answer that cannot be used, and returns the error for it.
    pub(crate) fn reject(&self, answer: fmt::Arguments<'_>) -> Error {
        self.health.complain(answer);
        EIO
    }

    /// Gives up on the device, and fails all later commands. This does not sleep.
    ///
    /// Memory is freed only after a command, and each of those now waits for the reset.
    pub(crate) fn fail(&self, reason: fmt::Arguments<'_>) -> Error {
        self.health.fail(reason, || {
            if !self.control.stopped.load(Relaxed) {
                self.registers()
                    .start_reset(abi::REGS_RESET_DRIVER_INVALID_STATE);
            }
            self.wake();
        })
    }

    pub(crate) fn execute<C: Command>(
        &self,
        sleepable: Sleepable,
        command: C,
    ) -> Result<C::Response> {
        let body = command.body();
        let request = Request {
            opcode: C::OPCODE,
            flags: command.flags(),
            body: body.as_bytes(),
        };
        let response = self.run(sleepable, &request, false)?;
        let (response, _) = FromBytes::read_from_prefix(response.as_bytes()).or(Err(EINVAL))?;
        Ok(response)
    }

    /// Destroys an object. Afterwards the device does not use its memory, whatever it answered.
    pub(crate) fn destroy(&self, sleepable: Sleepable, opcode: u8, body: &[u8]) {
        let _ = self.run(
            sleepable,
            &Request {
                opcode,
                flags: 0,
                body,
            },
            true,
        );
    }

    /// Runs a command. If it is `vital`, the device has failed unless it succeeds.
    fn run(&self, sleepable: Sleepable, request: &Request<'_>, vital: bool) -> Result<Response> {
        let mut admin = self.admin.lock();
        let result = match self.health.is_dead() || self.control.stopped.load(Relaxed) {
            true => Err(EIO),
            false => self.submit(sleepable, &mut admin, request, vital),
        };
        if self.health.is_dead() {
            self.control
                .stop(sleepable, abi::REGS_RESET_DRIVER_INVALID_STATE);
        }
        self.tally.on_error(Counter::CommandErrors, result)
    }

    /// Signals do not end the wait: the device would be left with an object that nobody owns.
    fn submit(
        &self,
        sleepable: Sleepable,
        admin: &mut AdminQueue<'_>,
        request: &Request<'_>,
        vital: bool,
    ) -> Result<Response> {
        self.registers().submit(admin.push(request)?);
        self.tally.add(Counter::Submitted);

        let opcode = request.opcode;
        let outcome = || {
            admin
                .outcome()
                .or(self.health.is_dead().then_some(Err(Failure::Garbled)))
        };
        let outcome = self
            .answered
            .wait_until(sleepable, self.timeout, outcome)
            .map_err(|_| {
                self.tally.add(Counter::Unanswered);
                self.fail(fmt!("no response to command {opcode}"))
            })?;
        if outcome != Err(Failure::Garbled) {
            self.tally.add(Counter::Completed);
        }
        outcome.map_err(|failure| match failure {
            Failure::Garbled => self.fail(fmt!("no valid response to command {opcode}")),
            Failure::Refused(status) if vital => self.fail(fmt!(
                "command {opcode} did not destroy its object: status {status}"
            )),
            Failure::Refused(status) => {
                self.health
                    .complain(fmt!("command {opcode} was refused with status {status}"));
                match status {
                    abi::ADMIN_RESOURCE_ALLOCATION_FAILURE => ENOMEM,
                    abi::ADMIN_UNSUPPORTED_OPCODE => EOPNOTSUPP,
                    _ => EINVAL,
                }
            }
        })
    }
}

/// An object in the device. Dropping this destroys it, so it goes before the memory that it uses.
pub(crate) struct Handle<'bound> {
    pub(crate) hardware: Arc<Hardware<'bound>>,
    destroy_opcode: u8,
    /// The whole body of that command. A number of 16 bits is followed by reserved ones.
    pub(crate) id: u32,
}

impl<'bound> Handle<'bound> {
    pub(crate) fn new(
        hardware: &Arc<Hardware<'bound>>,
        destroy_opcode: u8,
        id: impl Into<u32>,
    ) -> Self {
        Self {
            hardware: hardware.clone(),
            destroy_opcode,
            id: id.into(),
        }
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        self.hardware
            .destroy(Sleepable::claim(), self.destroy_opcode, self.id.as_bytes());
    }
}
