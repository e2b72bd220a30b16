// SPDX-License-Identifier: GPL-2.0

//! The port with no device, for a guest whose kernel does RoCE by itself.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rdma_emu_faults::Faults;
use rdma_emu_port::Port;
use rdma_emu_transport::wire::{Version, roce_destination};

use crate::control::{Control, LinkState};
use crate::termination::Termination;
use crate::waiting::wait;

/// Passes frames between the NIC and the uplinks until a signal comes.
pub(crate) fn run(mut port: Port, control: Option<&Path>, termination: &Termination) -> Result<()> {
    let link = Arc::<LinkState>::default();
    let listen = |path| Control::listen(path, Faults::default(), Default::default(), link.clone());
    let control = control.map(listen).transpose()?;
    loop {
        let now = Instant::now();
        port.receive(now, |_, frame| {
            if roce_destination(frame, Version::V2).is_some() {
                link.count_packet();
            }
            false
        });
        port.flush(now)?;
        let timeout = port.deadline().map(|at| at.saturating_duration_since(now));
        let sources = [Some(termination.as_fd()), control.as_ref().map(AsFd::as_fd)];
        let ([ending, asked], _) = wait(sources, &port, timeout)?;
        if ending {
            return Ok(());
        }
        if let Some(control) = control.as_ref().filter(|_| asked) {
            control.answer(|| port.set_cut(link.is_cut()));
        }
    }
}
