// SPDX-License-Identifier: GPL-2.0

//! The loop that drives a device.
//!
//! One thread serves QEMU, the port and the timers. The device takes a turn after each of QEMU's
//! requests. While the thread is awake nobody has to wake it, which makes doorbells cheaper and
//! lets the device do without some.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdma_emu_faults::Faults;
use rdma_emu_faults::wire::{Impairment, LINK_DOWN};
use rdma_emu_pci::{Server, Slot};
use rdma_emu_port::Port;
use rdma_emu_sanitizer::Journal;

use crate::adapter::{Adapter, Wire};
use crate::arguments::Common;
use crate::control::{Control, LinkState};
use crate::patience::Patience;
use crate::termination::Termination;
use crate::waiting::wait;

/// A turn that comes this long after the port was last read begins by reading it. No backlog of
/// requests then starves the port, and no timer expires with its answer already there.
const RECEIVE_INTERVAL: Duration = Duration::from_millis(1);

struct Machine<A> {
    slot: Slot<A>,
    port: Port,
    link: Arc<LinkState>,
    faults: Faults,
    impairment: Impairment,
    patience: Patience,
    next_receive: Instant,
    /// The last turn left work to do.
    busy: bool,
    /// When the next turn is due at the latest.
    deadline: Option<Instant>,
    failure: Option<std::io::Error>,
}

impl<A: Adapter> Machine<A> {
    fn receive(&mut self, now: Instant) {
        let Slot { function, bus, .. } = &mut self.slot;
        self.next_receive = now + RECEIVE_INTERVAL;
        self.port.receive(now, |port, frame| {
            let impairment = &mut self.impairment;
            let mut wire = Wire {
                port,
                impairment,
                now,
            };
            let taken = function.receive(bus, &mut wire, now, frame);
            if taken {
                self.link.count_packet();
                self.patience.reward_frame(now);
            }
            taken
        });
    }

    fn take_turn(&mut self, now: Instant) {
        self.port
            .set_cut(self.link.is_cut() || self.faults.holds(&LINK_DOWN));
        if now >= self.next_receive {
            self.receive(now);
        }
        let Slot { function, bus, .. } = &mut self.slot;
        bus.reply_first = false;
        let mut wire = Wire {
            port: &mut self.port,
            impairment: &mut self.impairment,
            now,
        };
        wire.release(function, bus);
        let deadline = function.run(bus, &mut wire, now);
        if let Err(error) = wire.port.flush(now) {
            self.failure.get_or_insert(error);
        }
        let busy = function.has_work(&wire);
        self.slot.deliver_interrupts();
        self.busy = busy || self.slot.has_interrupts_due();
        let deadlines = [deadline, self.port.deadline(), self.impairment.deadline()];
        self.deadline = deadlines.into_iter().flatten().min();
    }

    /// Carries out a request of QEMU's.
    fn obey(&mut self, action: &mut dyn FnMut(&mut Slot<A>)) {
        self.patience.reward();
        // What the guest posted without a doorbell comes first, as it would have with one.
        if self.slot.function.watch(&self.slot.bus) || self.slot.bus.reply_first {
            self.take_turn(Instant::now());
        }
        action(&mut self.slot);
        if !self.slot.bus.reply_first {
            self.take_turn(Instant::now());
        }
    }

    /// Returns how long to wait for the files, or `None` for no limit.
    fn time_to_spare(&mut self) -> Option<Duration> {
        let (Slot { function, bus, .. }, now) = (&mut self.slot, Instant::now());
        if self.busy {
            self.patience.reward();
        } else if !self.patience.lasts(now) {
            if !function.stop_watching(bus) {
                return Some(self.deadline?.saturating_duration_since(now));
            }
            // As in `obey`, which would no longer find them.
            self.patience.reward();
            self.take_turn(now);
        }
        Some(Duration::ZERO)
    }

    fn work(
        &mut self,
        termination: &Termination,
        mut qemu: Server,
        control: Option<Control>,
    ) -> Result<()> {
        loop {
            if self.slot.function.watch(&self.slot.bus) {
                self.patience.reward();
            }
            self.take_turn(Instant::now());
            if let Some(error) = self.failure.take() {
                return Err(error.into());
            }
            let timeout = self.time_to_spare();
            let control = control.as_ref();
            let sources = [
                Some(termination.as_fd()),
                Some(qemu.as_fd()),
                control.map(AsFd::as_fd),
            ];
            let ([ending, requested, asked], port_is_ready) = wait(sources, &self.port, timeout)?;
            if ending {
                return Ok(());
            }
            if port_is_ready {
                self.receive(Instant::now());
            }
            if let Some(control) = control.filter(|_| asked) {
                control.answer(|| self.obey(&mut |_| {}));
            }
            if requested {
                let polls = self.patience.polls_between_pauses(Instant::now());
                self.slot.function.ask_for_pauses(polls);
                let served = qemu.serve(|action| self.obey(action));
                if !served.context("cannot serve QEMU")? {
                    self.take_turn(Instant::now());
                    return self
                        .failure
                        .take()
                        .map_or(Ok(()), |error| Err(error.into()));
                }
            }
        }
    }
}

/// Offers `device` to one QEMU at the sockets in `common`, and returns when that disconnects or a
/// signal comes.
pub(crate) fn run<A: Adapter>(
    device: A,
    port: Port,
    (faults, journal): (Faults, Journal),
    common: &Common,
    termination: &Termination,
) -> Result<()> {
    let link = Arc::<LinkState>::default();
    let listen = |path| Control::listen(path, faults.clone(), journal, link.clone());
    let control = common.link.control.as_deref().map(listen).transpose()?;
    let (listener, _socket_file) = rdma_emu_port::listen(&common.socket)?;
    let mut machine = Machine {
        slot: Slot::new(device, faults.clone()),
        port,
        link,
        impairment: Impairment::new(faults.clone()),
        faults,
        patience: Patience::new(available_parallelism().map_or(1, usize::from)),
        next_receive: Instant::now(),
        busy: false,
        deadline: None,
        failure: None,
    };
    machine.work(termination, Server::new(listener), control)
}
