// SPDX-License-Identifier: GPL-2.0

//! `rdma-emu`: emulated RDMA devices for stock QEMU.

mod adapter;
mod arguments;
mod control;
mod machine;
mod patience;
mod qemu;
mod termination;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use log::LevelFilter;
use rdma_emu_faults::Faults;
use rdma_emu_port::Port;
use rdma_emu_pvrdma::{FAULT_KINDS, Pvrdma};

use arguments::{Arguments, Device};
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

fn run(Device::Pvrdma(device): Device) -> Result<()> {
    let (options, common) = (device.options()?, &device.common);
    let faults = Faults::new(&FAULT_KINDS);
    faults.add(&common.fault).context("bad --fault")?;
    if common.print_qemu_args {
        let line = qemu::pvrdma_arguments(common, options.mac)?;
        return Ok(writeln!(std::io::stdout(), "{line}")?);
    }
    start_log(common.trace);
    let termination = Termination::catch().context("cannot catch signals")?;
    let port = Port::open(
        common.nic.as_deref(),
        common.uplink.as_ref(),
        common.pcap.as_deref(),
    )?;
    let device = Pvrdma::with_faults(options, faults.clone());
    machine::run(device, port, faults, common, &termination)?;
    Ok(termination.finish()?)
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
