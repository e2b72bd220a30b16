// SPDX-License-Identifier: GPL-2.0

//! The two threads that drive a device.
//!
//! One serves QEMU's requests and lets the device take a turn after each, so a short message is
//! done when its doorbell returns. The other, the main thread, waits for the port and for timers,
//! and carries on with longer work. They hand one lock back and forth, fairly, between turns.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use parking_lot::FairMutex;
use rdma_emu_faults::Faults;
use rdma_emu_faults::wire::{Impairment, LINK_DOWN};
use rdma_emu_pci::Slot;
use rdma_emu_port::{Port, Wants, Watch};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

use crate::adapter::{Adapter, Wire};
use crate::arguments::Common;
use crate::control;

/// What has to end the main thread's sleep.
#[derive(Clone, Copy)]
struct Wait {
    until: Option<Instant>,
    port: Wants,
}

impl Wait {
    /// Tells whether a thread that sleeps for `self` wakes in time for `needed`.
    fn covers(&self, needed: &Self) -> bool {
        let in_time = |deadline| self.until.is_some_and(|until| until <= deadline);
        self.port == needed.port && needed.until.is_none_or(in_time)
    }
}

struct Machine<A> {
    slot: Slot<A>,
    /// Taken at the end, which removes its sockets even if QEMU's thread lives on.
    port: Option<Port>,
    faults: Faults,
    impairment: Impairment,
    /// `None` while the main thread is awake, or has been told to wake.
    sleep: Option<Wait>,
    outcome: Option<Result<()>>,
}

impl<A: Adapter> Machine<A> {
    fn receive(&mut self, now: Instant) {
        let Slot { function, bus, .. } = &mut self.slot;
        if let Some(port) = &mut self.port {
            port.receive(now, |port, frame| {
                let impairment = &mut self.impairment;
                let mut wire = Wire {
                    port,
                    impairment,
                    now,
                };
                function.receive(bus, &mut wire, now, frame)
            });
        }
    }

    /// Returns what to wait for next, or `None` if it is all over.
    fn take_turn(&mut self, now: Instant) -> Option<Wait> {
        let port = self.port.as_mut()?;
        port.set_cut(self.faults.holds(&LINK_DOWN));
        let (Slot { function, bus, .. }, impairment) = (&mut self.slot, &mut self.impairment);
        let mut wire = Wire {
            port,
            impairment,
            now,
        };
        wire.release(function, bus);
        let deadline = function.run(bus, &mut wire, now);
        let flushed = wire.port.flush(now);
        let busy = function.has_work(&wire);
        self.slot.deliver_interrupts();
        if let Err(error) = flushed {
            self.outcome.get_or_insert(Err(error.into()));
        }
        let busy = (busy || self.slot.has_interrupts_due()).then_some(now);
        let until = [busy, deadline, port.deadline(), self.impairment.deadline()]
            .into_iter()
            .flatten()
            .min();
        self.outcome.is_none().then(|| Wait {
            until,
            port: port.wants(),
        })
    }
}

struct Shared<A> {
    machine: FairMutex<Machine<A>>,
    /// An eventfd that wakes the main thread.
    alarm: OwnedFd,
}

impl<A: Adapter> Shared<A> {
    /// Changes the machine from another thread.
    fn update(&self, change: impl FnOnce(&mut Machine<A>)) {
        let mut machine = self.machine.lock();
        change(&mut machine);
        let needed = machine.take_turn(Instant::now());
        let oversleeps = |sleep: &mut Wait| !needed.is_some_and(|needed| sleep.covers(&needed));
        if machine.sleep.take_if(oversleeps).is_some() {
            drop(machine);
            // It can fail only if the counter is full, and then the thread wakes anyway.
            let _ = rustix::io::write(&self.alarm, &1u64.to_ne_bytes());
        }
    }

    fn work(&self) -> Result<()> {
        loop {
            let mut machine = self.machine.lock();
            // Frames come first, so that no timer expires with its answer already here.
            let now = Instant::now();
            machine.receive(now);
            let Some(wait) = machine.take_turn(now) else {
                return machine.outcome.take().unwrap_or(Ok(()));
            };
            let busy = wait.until.is_some_and(|until| until <= now);
            machine.sleep = (!busy).then_some(wait);
            if !busy {
                let watches: Vec<_> = machine.port.iter().flat_map(Port::watches).collect();
                drop(machine);
                self.sleep(&watches, wait.until)
                    .context("cannot wait for events")?;
            }
        }
    }

    fn sleep(&self, watches: &[Watch], until: Option<Instant>) -> io::Result<()> {
        let mut files = vec![PollFd::new(&self.alarm, PollFlags::IN)];
        for Watch { file, read, write } in watches {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, *read);
            flags.set(PollFlags::OUT, *write);
            files.push(PollFd::new(file, flags));
        }
        let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut files, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if !files[0].revents().is_empty() {
            rustix::io::read(&self.alarm, &mut [0; 8])?;
        }
        Ok(())
    }
}

/// Offers `device` to one QEMU at the sockets in `common`, and returns when that disconnects.
pub(crate) fn run<A: Adapter>(
    device: A,
    port: Port,
    faults: Faults,
    common: &Common,
) -> Result<()> {
    let machine = Machine {
        slot: Slot::new(device, faults.clone()),
        port: Some(port),
        faults: faults.clone(),
        impairment: Impairment::new(faults.clone()),
        sleep: None,
        outcome: None,
    };
    let shared = Arc::new(Shared {
        machine: FairMutex::new(machine),
        alarm: eventfd(0, EventfdFlags::CLOEXEC)?,
    });
    let controlled = Arc::clone(&shared);
    let listen = |path| control::listen(path, faults, move || controlled.update(|_| {}));
    let _control_file = common.control.as_deref().map(listen).transpose()?;
    let (listener, _socket_file) = rdma_emu_port::listen(&common.socket)?;

    let server = Arc::clone(&shared);
    std::thread::Builder::new()
        .name("vfio-user".into())
        .spawn(move || {
            let served = rdma_emu_pci::serve(listener, |action| {
                server.update(|machine| action(&mut machine.slot))
            });
            server.update(|machine| {
                machine
                    .outcome
                    .get_or_insert(served.context("cannot serve QEMU"));
            });
        })?;

    let outcome = shared.work();
    shared.machine.lock().port = None;
    outcome
}
