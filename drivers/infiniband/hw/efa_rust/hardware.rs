// SPDX-License-Identifier: GPL-2.0

//! The device, as all objects and interrupt handlers share it.

use crate::{
    abi,
    admin::{
        AdminQueue,
        Outcome,
        Request, //
    },
    command::Command,
    counters::{
        Counter,
        Tally, //
    },
    handle::Leftovers,
    registers::{
        Reason,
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

/// Dropping this resets the device. That comes first, so that the memory after it is out of use.
struct Control<'bound> {
    registers: Registers<'bound>,
    stopped: Atomic<bool>,
}

impl Control<'_> {
    /// Resets the device, unless that has been done. Callers are serialised.
    fn stop(&self, sleepable: Sleepable, reason: Reason) {
        if !self.stopped.xchg(true, Relaxed) {
            self.registers.start_reset(reason);
            let finished = self.registers.finish_reset(sleepable);
            // Silence passes for being in the reset, so even success proves too little.
            support::pci::stop_dma(self.registers.pdev);
            if finished.is_err() {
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
        self.stop(Sleepable::claim(), Reason::Normal);
    }
}

#[pin_data]
pub(crate) struct Hardware<'bound> {
    control: Control<'bound>,
    #[pin]
    admin: Mutex<AdminQueue<'bound>>,
    #[pin]
    pub(crate) leftovers: Mutex<Leftovers<'bound>>,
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
    /// Gives a device that was reset its queues. Commands work once its interrupt is served.
    pub(crate) fn new(
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        events: DeviceEvents,
    ) -> Result<Arc<Self>> {
        let registers = Registers::new(pdev, sleepable)?;
        let (version, timeout) = (
            registers.version(sleepable)?,
            registers.command_timeout(sleepable)?,
        );
        let admin = AdminQueue::new(pdev.as_ref(), sleepable, version)?;
        let notices = Ring::new(pdev.as_ref(), sleepable, NOTICE_DEPTH)?;

        let hardware = pin_init!(Self {
            control: Control { registers, stopped: Atomic::new(false) },
            admin <- new_mutex!(admin, "efa_rust::admin"),
            leftovers <- new_mutex!(Leftovers::default(), "efa_rust::leftovers"),
            answered <- Completion::new(),
            timeout,
            notices,
            health <- Health::new(pdev.as_ref(), events),
            cqs <- Listeners::new(),
            tally: Tally::new(),
        });
        let hardware = Arc::pin_init(hardware, GFP_KERNEL)?;

        let registers = hardware.registers();
        registers.mask_admin_interrupt(true);
        hardware.admin.lock().attach(registers)?;
        registers.set_notice_queue(&hardware.notices)?;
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
        self.control.stop(sleepable, Reason::Shutdown);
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
                self.registers().start_reset(Reason::Failure);
            }
            self.wake();
        })
    }

    /// Gives up on the device, and waits until it has stopped using memory.
    pub(crate) fn abandon(&self, sleepable: Sleepable, reason: fmt::Arguments<'_>) {
        let _admin = self.admin.lock();
        self.fail(reason);
        self.control.stop(sleepable, Reason::Failure);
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
        let response = self.run(sleepable, &request)?.map_err(|status| {
            self.health.complain(fmt!(
                "command {} was refused with status {status}",
                C::OPCODE
            ));
            match status {
                abi::ADMIN_RESOURCE_ALLOCATION_FAILURE => ENOMEM,
                abi::ADMIN_UNSUPPORTED_OPCODE => EOPNOTSUPP,
                _ => EINVAL,
            }
        })?;
        let (response, _) = FromBytes::read_from_prefix(response.as_bytes()).or(Err(EINVAL))?;
        Ok(response)
    }

    /// Runs a command that destroys an object. Returns the status of a refusal.
    pub(crate) fn destroy(&self, sleepable: Sleepable, opcode: u8, id: u32) -> Result<(), u8> {
        let request = Request {
            opcode,
            flags: Zeroable::zeroed(),
            body: id.as_bytes(),
        };
        // A device that gives no outcome has been reset, which destroys everything.
        self.run(sleepable, &request)
            .map_or(Ok(()), |outcome| outcome.map(drop))
    }

    fn run(&self, sleepable: Sleepable, request: &Request<'_>) -> Result<Outcome> {
        let mut admin = self.admin.lock();
        let result = match self.health.is_dead() || self.control.stopped.load(Relaxed) {
            true => Err(EIO),
            false => self.submit(sleepable, &mut admin, request),
        };
        if self.health.is_dead() {
            self.control.stop(sleepable, Reason::Failure);
        }
        if !matches!(result, Ok(Ok(_))) {
            self.tally.add(Counter::CommandErrors);
        }
        result
    }

    /// Signals do not end the wait: the device would be left with an object that nobody owns.
    fn submit(
        &self,
        sleepable: Sleepable,
        admin: &mut AdminQueue<'_>,
        request: &Request<'_>,
    ) -> Result<Outcome> {
        self.registers().submit(admin.push(request)?);
        self.tally.add(Counter::Submitted);

        let skipped = |why: &str| self.health.complain(fmt!("a response {why}"));
        let outcome = || {
            let dead = self.health.is_dead().then_some(Err(EIO));
            admin.outcome(skipped).map(Ok).or(dead)
        };
        let outcome = self
            .answered
            .wait_until(sleepable, self.timeout, outcome)
            .map_err(|_| {
                self.tally.add(Counter::Unanswered);
                self.fail(fmt!("no response to command {}", request.opcode))
            })??;
        self.tally.add(Counter::Completed);
        Ok(outcome)
    }
}
