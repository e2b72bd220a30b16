// SPDX-License-Identifier: GPL-2.0

//! `rdma-emu`: emulated RDMA devices for stock QEMU.

mod adapter;
mod arguments;
mod bare;
mod control;
mod machine;
mod patience;
mod qemu;
mod termination;
mod waiting;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use log::LevelFilter;
use rdma_emu_efa::Efa;
use rdma_emu_faults::{Faults, Kind};
use rdma_emu_pvrdma::Pvrdma;
use rdma_emu_sanitizer::Oversight;

use adapter::Adapter;
use arguments::{Arguments, Common, Device};
use termination::Termination;

fn start_log(trace: bool) {
    let start = std::time::Instant::now();
    env_logger::Builder::new()
        .filter_level(LevelFilter::Warn)
        .filter_module(
            "rdma_emu",
            if trace {
                LevelFilter::Debug
            } else {
                LevelFilter::Warn
            },
        )
        .format(move |out, record| {
            writeln!(
                out,
                "rdma-emu: [{:.6}] {}",
                start.elapsed().as_secs_f64(),
                record.args()
            )
        })
        .init();
}

/// Runs the device that `create` makes, whose own faults are `kinds`.
fn emulate<A: Adapter>(
    common: &Common,
    kinds: &[&'static Kind],
    create: impl FnOnce(Faults, Oversight) -> Result<A>,
) -> Result<()> {
    let faults = Faults::new(kinds);
    faults.add(&common.fault).context("bad --fault")?;
    if common.print_qemu_args {
        let line = qemu::arguments(common)?;
        return Ok(writeln!(std::io::stdout(), "{line}")?);
    }
    start_log(common.trace);
    let termination = Termination::catch().context("cannot catch signals")?;
    let port = common.link.open()?;
    let oversight = common.oversight();
    let device = create(faults.clone(), oversight.clone())?;
    machine::run(
        device,
        port,
        (faults, oversight.journal),
        common,
        &termination,
    )?;
    Ok(termination.finish()?)
}

fn run(device: Device) -> Result<()> {
    match device {
        Device::Pvrdma(device) => {
            let options = device.options()?;
            emulate(
                &device.common,
                &rdma_emu_pvrdma::FAULT_KINDS,
                |faults, oversight| Ok(Pvrdma::new(options, faults).under(oversight)),
            )
        }
        Device::Efa(device) => emulate(
            &device.common,
            &rdma_emu_efa::FAULT_KINDS,
            |faults, oversight| {
                let device = Efa::new(device.options(), faults);
                Ok(device
                    .context("cannot create the send queues' memory")?
                    .under(oversight))
            },
        ),
        Device::None(link) => {
            start_log(false);
            let termination = Termination::catch().context("cannot catch signals")?;
            bare::run(link.open()?, link.control.as_deref(), &termination)?;
            Ok(termination.finish()?)
        }
    }
}

fn main() -> ExitCode {
    match run(Arguments::parse().device) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rdma-emu: {error:#}");
            ExitCode::FAILURE
        }
    }
}
