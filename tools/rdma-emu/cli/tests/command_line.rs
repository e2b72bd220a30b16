// SPDX-License-Identifier: GPL-2.0

//! The program as a whole, with a vfio-user client in QEMU's place.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rdma_emu_pvrdma::abi::*;
use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const CONFIG_REGION: u32 = 7;
const REGION_MMAP: u32 = 1 << 2;
const MSIX: u32 = 2;
const TRIGGER_EVENTFDS: u32 = 0x24;

fn emulator(directory: &Path, arguments: &[&str]) -> Command {
    emulator_of("pvrdma", directory, arguments)
}

fn emulator_of(device: &str, directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdma-emu"));
    command.current_dir(directory).arg(device).args(arguments);
    for (option, default) in [("--socket", "device"), ("--mac", "52:54:00:00:00:01")] {
        if !arguments.contains(&option) {
            command.args([option, default]);
        }
    }
    command
}

/// Waits until the emulator has either made its socket or exited.
fn starts_serving(child: &mut Child, directory: &Path) -> bool {
    while !directory.join("device").exists() {
        if child.try_wait().unwrap().is_some() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

#[test]
fn a_client_gets_dma_and_interrupts_and_its_leaving_ends_the_program() {
    let directory = TempDir::new().unwrap();
    let arguments = [
        "--trace",
        "--nic",
        "nic",
        "--device-version",
        "18",
        "--disable",
        "uc,counters",
    ];
    let mut child = emulator(directory.path(), &arguments)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let socket = directory.path().join("device");
    assert!(starts_serving(&mut child, directory.path()));
    let mut client = vfio_user::Client::new(&socket).unwrap();
    let mut word = [0; 4];
    client.region_read(CONFIG_REGION, 0, &mut word).unwrap();
    assert_eq!(word, [0xad, 0x15, 0x20, 0x08]);

    // The shared region is at 0. Its command slot is at 0x1000, its response slot at 0x2000, and
    // both event rings are two pages in a directory at 0x3000.
    let memory = tempfile::tempfile().unwrap();
    memory.set_len(0x7000).unwrap();
    let store = |address, words: &[u64]| {
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        memory.write_all_at(&bytes, address).unwrap();
    };
    store(0, &[20, 0, 0x1000, 0x2000, 2, 0x3000, 2, 0x3000]);
    store(0x1000, &[0, CMD_QUERY_PKEY.into(), 1]);
    store(0x3000, &[0x4000]);
    store(0x4000, &[0x5000, 0x6000]);
    client.dma_map(0, 0, 0x7000, memory.as_raw_fd()).unwrap();
    let mut interrupt = File::from(eventfd(0, EventfdFlags::NONBLOCK).unwrap());
    client
        .set_irqs(MSIX, TRIGGER_EVENTFDS, 0, 1, &[interrupt.as_raw_fd()])
        .unwrap();

    // Returns ERR.
    let write = |client: &mut vfio_user::Client, register: usize, value: u32| {
        let mut error = [0; 4];
        client
            .region_write(1, register as u64, &value.to_le_bytes())
            .unwrap();
        client.region_read(1, REG_ERR as u64, &mut error).unwrap();
        u32::from_le_bytes(error)
    };
    assert_eq!(
        write(&mut client, REG_DSRHIGH, 0),
        14,
        "DMA before bus mastering"
    );
    client.region_write(CONFIG_REGION, 4, &[6, 0]).unwrap();
    for register in [REG_DSRHIGH, REG_IMR, REG_CTL, REG_REQUEST] {
        assert_eq!(write(&mut client, register, 0), 0);
    }
    interrupt.read_exact(&mut [0; 8]).unwrap();
    let offered = std::mem::offset_of!(SharedRegion, caps.device_cap_flags2) as u64;
    for (address, expected) in [(0x2010, 0xffff), (offered, 0x5258_ffee)] {
        memory.read_exact_at(&mut word, address).unwrap();
        assert_eq!(u32::from_le_bytes(word), expected);
    }
    client.dma_unmap(0x1000, 0x1000).unwrap();
    assert_eq!(
        write(&mut client, REG_REQUEST, 0),
        14,
        "DMA after the unmap"
    );

    drop(client);
    let output = child.wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    for line in [
        "active at version 18",
        "command QUERY_PKEY",
        "DMA fault 2: Read at bus address 0x1000",
        "refused: no DMA access at bus address 0x1000",
    ] {
        assert!(log.contains(line), "{log}");
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_signal_ends_the_program_and_leaves_no_socket() {
    for signal in [Signal::HUP, Signal::INT, Signal::TERM] {
        let directory = TempDir::new().unwrap();
        let sockets = ["--nic=nic", "--control=control", "--uplink=listen:link"];
        let mut child = emulator(directory.path(), &sockets).spawn().unwrap();
        assert!(starts_serving(&mut child, directory.path()));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_bad_option_is_named_and_leaves_nothing_behind() {
    let long = "x".repeat(200);
    let cases: [(&[&str], &str); 11] = [
        (&["--mac", "52:54:00:00:00"], "six hexadecimal bytes"),
        (&["--mac", "52:54:00:00:00:+1"], "six hexadecimal bytes"),
        (&["--mac", "01:00:00:00:00:01"], "multicast"),
        (&["--mtu", "1500"], "256, 512"),
        (&["--device-version", "21"], "17..=20"),
        (&["--device-version", "17", "--roce", "v2"], "18 or later"),
        (&["--disable", "odp"], "source-gid"),
        (&["--uplink", "udp:1"], "listen:PATH"),
        (&["--uplink", "tap:sixteen-letters!"], "15 bytes"),
        (
            &["--nic", "nic", "--pcap", "missing/file"],
            "cannot create missing/file",
        ),
        (&["--nic", "nic", "--socket", &long], "cannot listen on xxx"),
    ];
    for (arguments, message) in cases {
        let directory = TempDir::new().unwrap();
        let mut child = emulator(directory.path(), arguments)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        if starts_serving(&mut child, directory.path()) {
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(message),
            "{arguments:?}: {error}"
        );
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn the_help_and_the_manual_name_the_same_options() {
    let ask = |arguments: &[&str]| {
        let mut program = Command::new(env!("CARGO_BIN_EXE_rdma-emu"));
        let output = program.args(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    // Those on the lines that start with one.
    let options = |text: &str| {
        let lines = text.lines().map(|line| line.trim_start_matches([' ', '`']));
        let terms = lines.filter(|line| line.starts_with('-'));
        let words = terms.flat_map(|line| line.split([' ', '`']));
        BTreeSet::from_iter(words.filter(|it| it.starts_with("--")).map(String::from))
    };
    let manual = include_str!("../../../../Documentation/rdma-emu.rst");
    let section = |title: &str| {
        let (_, rest) = manual.split_once(&format!("\n{title}\n=")).unwrap();
        options(rest.split("\n==").next().unwrap())
    };
    let version = format!("rdma-emu {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(ask(&["--version"]), version);
    for device in ["pvrdma", "efa"] {
        let own = section(&format!("Options of {device}"));
        assert_eq!(
            options(&ask(&[device, "--help"])),
            &section("Options") | &own
        );
        assert_eq!(ask(&[device, "--version"]), version);
    }
}

#[test]
fn paths_stay_text_in_the_printed_qemu_arguments() {
    let (directory, path) = (TempDir::new().unwrap(), "/a b,c=d'\"$(false)");
    let output = emulator(
        directory.path(),
        &["--print-qemu-args", "--socket", path, "--nic", "nic"],
    )
    .output()
    .unwrap();
    let script = format!(
        "printf '%s\\n' {}",
        String::from_utf8(output.stdout).unwrap()
    );
    let words = String::from_utf8(
        Command::new("sh")
            .args(["-c", &script])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let objects: Vec<serde_json::Value> = words
        .lines()
        .filter_map(|word| serde_json::from_str(word).ok())
        .collect();
    assert_eq!(
        objects[0]["addr"]["path"],
        directory.path().join("nic").to_str().unwrap()
    );
    assert_eq!(objects[1]["socket"]["path"], path);
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

/// QEMU would quietly trap that BAR otherwise, and post the writes that ask for a register.
#[test]
fn only_the_send_queues_of_efa_are_mapped() {
    let directory = TempDir::new().unwrap();
    let mut child = emulator_of("efa", directory.path(), &[]).spawn().unwrap();
    assert!(starts_serving(&mut child, directory.path()));
    let mut client = vfio_user::Client::new(&directory.path().join("device")).unwrap();
    let is_mapped = |&bar: &u32| client.region(bar).unwrap().flags & REGION_MMAP != 0;
    assert_eq!(Vec::from_iter((0..6).filter(is_mapped)), [2]);

    let file = client.region(2).unwrap().file_offset.as_ref().unwrap();
    file.file().write_all_at(b"word", 64).unwrap();
    let mut word = [0; 4];
    client.region_read(2, 64, &mut word).unwrap();
    assert_eq!(&word, b"word");
    drop(client);
    assert!(child.wait().unwrap().success());
}
