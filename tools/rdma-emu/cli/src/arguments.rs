// SPDX-License-Identifier: GPL-2.0

//! The command line.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use rdma_emu_port::{Port, Recording, Uplink};
use rdma_emu_pvrdma::{Features, Options, Profile, abi};
use rdma_emu_sanitizer::{Checks, Journal, Oversight};
use rdma_emu_srd::wire::MAX_PAYLOAD;
use rdma_emu_transport::Mtu;
use rdma_emu_transport::wire::{Mac, Version};

const MANUAL: &str = "The manual page rdma-emu(1) has the details.";

const EXAMPLE: &str = "\
Example:
  set -- pvrdma --socket dev.sock --mac 52:54:00:00:00:01
  rdma-emu \"$@\" &
  until [ -S dev.sock ]; do sleep 0.1; done
  eval \"qemu-system-x86_64 $(rdma-emu \"$@\" --print-qemu-args) disk.img\"";

/// Emulates an RDMA device for QEMU's vfio-user-pci, until that QEMU exits.
#[derive(Parser)]
#[command(version, propagate_version = true, max_term_width = 80)]
#[command(subcommand_value_name = "DEVICE", subcommand_help_heading = "Devices")]
#[command(disable_help_subcommand = true)]
#[command(after_help = format!("{EXAMPLE}\n\n'rdma-emu DEVICE --help' lists the options.\n{MANUAL}"))]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) device: Device,
}

#[derive(Subcommand)]
pub(crate) enum Device {
    /// VMware's paravirtual RDMA device, paired with a vmxnet3 NIC
    Pvrdma(PvrdmaArguments),
    /// Amazon's Elastic Fabric Adapter, which shares a NIC's link
    Efa(EfaArguments),
    /// No device, and only the NIC's link, for a guest with Soft-RoCE
    None(Link),
}

/// The port behind the guest's NIC.
#[derive(Args)]
#[command(display_name = "rdma-emu", next_line_help = true, after_help = MANUAL)]
pub(crate) struct Link {
    /// Unix socket to create for the NIC's "-netdev stream"
    #[arg(long, value_name = "PATH")]
    pub(crate) nic: Option<PathBuf>,

    /// The network: listen:PATH or connect:PATH for a Unix socket, or tap:NAME. Without one the
    /// device reaches only itself; repeatable
    #[arg(long, value_name = "KIND:NAME")]
    uplink: Vec<Uplink>,

    /// Capture the frames to and from the uplinks
    #[arg(long, value_name = "FILE")]
    pcap: Option<PathBuf>,

    /// Add the frames to the uplinks to a capture that several emulators share
    #[arg(long, value_name = "FILE", conflicts_with = "pcap")]
    pcap_sent: Option<PathBuf>,

    /// Unix socket to create for changing faults and cutting the link while running
    #[arg(long, value_name = "PATH")]
    pub(crate) control: Option<PathBuf>,
}

impl Link {
    pub(crate) fn open(&self) -> std::io::Result<Port> {
        let both = self.pcap.as_deref().map(Recording::Both);
        let recording = both.or(self.pcap_sent.as_deref().map(Recording::Sent));
        Port::open(self.nic.as_deref(), &self.uplink, recording)
    }
}

/// What every device takes.
#[derive(Args)]
#[command(display_name = "rdma-emu", next_line_help = true, after_help = MANUAL)]
pub(crate) struct Common {
    /// Unix socket to create for QEMU's vfio-user-pci
    #[arg(long, value_name = "PATH")]
    pub(crate) socket: PathBuf,

    /// The MAC address of the guest's NIC, which the device shares
    #[arg(long, value_parser = parse_unicast)]
    pub(crate) mac: Mac,

    #[command(flatten)]
    pub(crate) link: Link,

    /// Inject a fault, as in "loss,chance=0.01"; repeatable
    #[arg(long, value_name = "RULE")]
    pub(crate) fault: Vec<String>,

    /// Log commands, WQEs, CQEs, and why anything was refused
    #[arg(long)]
    pub(crate) trace: bool,

    /// Look for misuse of the verbs, and take the freedoms that they leave, as this seed chooses
    #[arg(long, value_name = "SEED")]
    sanitize: Option<u64>,

    /// Rules and freedoms to leave out, separated by commas
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        requires = "sanitize"
    )]
    sanitize_off: Vec<Checks>,

    /// Print the arguments that QEMU needs for these options, and exit
    #[arg(long)]
    pub(crate) print_qemu_args: bool,
}

#[derive(Args)]
pub(crate) struct PvrdmaArguments {
    #[command(flatten)]
    pub(crate) common: Common,

    /// The port's RDMA MTU: 256, 512, 1024, 2048 or 4096. The network's must be 100 bytes more
    #[arg(long, value_name = "BYTES", default_value = "4096", value_parser = parse_mtu)]
    mtu: Mtu,

    /// The version of the device interface, from 17 to 20
    #[arg(long, value_name = "N", default_value_t = abi::QPHANDLE_VERSION)]
    #[arg(value_parser = value_parser!(u32).range(i64::from(abi::ROCEV1_VERSION)..=i64::from(abi::QPHANDLE_VERSION)))]
    device_version: u32,

    /// The version of RoCE [default: v2, but v1 at device version 17]
    #[arg(long, value_name = "VERSION")]
    roce: Option<Roce>,

    /// Extensions not to offer, separated by commas
    #[arg(long, value_name = "EXTENSION", value_delimiter = ',')]
    disable: Vec<Extension>,

    /// How to behave where the C driver leaves a device the choice
    #[arg(long, value_name = "PROFILE", default_value = "default")]
    profile: PvrdmaProfile,
}

#[derive(Clone, Copy, ValueEnum)]
enum PvrdmaProfile {
    Default,
    Esxi,
}

#[derive(Args)]
pub(crate) struct EfaArguments {
    #[command(flatten)]
    pub(crate) common: Common,

    /// The longest send, from 256 to 8192. The network's MTU must be 100 bytes more
    #[arg(long, value_name = "BYTES", default_value_t = MAX_PAYLOAD)]
    #[arg(value_parser = value_parser!(u32).range(256..=i64::from(MAX_PAYLOAD)))]
    mtu: u32,

    /// The version of the admin interface
    #[arg(long, value_name = "VERSION", default_value = "0.1")]
    device_version: EfaVersion,

    /// Deliver SRD messages, and the pieces of reads and writes, out of order
    #[arg(long)]
    out_of_order: bool,

    /// How to behave where the C driver leaves a device the choice
    #[arg(long, value_name = "PROFILE", default_value = "default")]
    profile: EfaProfile,
}

#[derive(Clone, Copy, ValueEnum)]
enum EfaProfile {
    Default,
    Hardware,
}

#[derive(Clone, Copy, ValueEnum)]
enum EfaVersion {
    #[value(name = "0.1")]
    Plain = 1,
    #[value(name = "0.2")]
    SignedResponses,
    #[value(name = "0.3")]
    LargeCommands,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Roce {
    V1,
    V2,
}

#[derive(Clone, Copy, ValueEnum)]
enum Extension {
    Counters,
    LargeFastReg,
    SourceGid,
    Loopback,
    Uc,
    QuietDoorbells,
    Link,
    KernelSrq,
    LargeMr,
    CqVectors,
    UserQueues,
    Windows,
    Multicast,
    Xrc,
    Reshape,
    PromptResponses,
    All,
}

fn parse_unicast(text: &str) -> Result<Mac, &'static str> {
    match text.parse::<Mac>()? {
        mac if mac.is_multicast() => Err("a NIC cannot have a multicast address"),
        mac => Ok(mac),
    }
}

fn parse_mtu(text: &str) -> Result<Mtu, &'static str> {
    let mtu = Mtu::ALL
        .into_iter()
        .find(|mtu| text.parse() == Ok(mtu.bytes()));
    mtu.ok_or("expected 256, 512, 1024, 2048 or 4096")
}

impl Common {
    pub(crate) fn oversight(&self) -> Oversight {
        let off = self.sanitize_off.iter().copied().collect();
        Oversight {
            journal: Journal::default(),
            seed: self.sanitize,
            off,
        }
    }
}

impl PvrdmaArguments {
    pub(crate) fn options(&self) -> Result<Options> {
        let has_v2 = self.device_version >= abi::ROCEV2_VERSION;
        ensure!(
            has_v2 || self.roce != Some(Roce::V2),
            "RoCEv2 needs --device-version 18 or later"
        );
        let disabled = self.disable.iter().map(|extension| match extension {
            Extension::Counters => Features::COUNTERS,
            Extension::LargeFastReg => Features::LARGE_FAST_REG,
            Extension::SourceGid => Features::SOURCE_GID,
            Extension::Loopback => Features::LOOPBACK,
            Extension::Uc => Features::UC,
            Extension::QuietDoorbells => Features::QUIET_DOORBELLS,
            Extension::Link => Features::LINK,
            Extension::KernelSrq => Features::KERNEL_SRQ,
            Extension::LargeMr => Features::LARGE_MR,
            Extension::CqVectors => Features::CQ_VECTORS,
            Extension::UserQueues => Features::USER_QUEUES,
            Extension::Windows => Features::WINDOWS,
            Extension::Multicast => Features::MULTICAST,
            Extension::Xrc => Features::XRC,
            Extension::Reshape => Features::RESHAPE,
            Extension::PromptResponses => Features::PROMPT_RESPONSES,
            Extension::All => Features::all(),
        });
        let (profile, offered) = match self.profile {
            PvrdmaProfile::Default => (Profile::Default, Features::all()),
            PvrdmaProfile::Esxi => (Profile::Esxi, Features::empty()),
        };
        Ok(Options {
            mac: self.common.mac,
            version: self.device_version,
            roce: if has_v2 && self.roce != Some(Roce::V1) {
                Version::V2
            } else {
                Version::V1
            },
            mtu: self.mtu,
            features: offered - disabled.collect(),
            profile,
        })
    }
}

impl EfaArguments {
    pub(crate) fn options(&self) -> rdma_emu_efa::Options {
        rdma_emu_efa::Options {
            port: rdma_emu_srd::Options {
                mac: self.common.mac,
                mtu: self.mtu,
                // Random, so that peers do not take this emulator for an earlier one.
                epoch: RandomState::new().hash_one(()),
                out_of_order: self.out_of_order,
            },
            version: self.device_version as u8,
            profile: match self.profile {
                EfaProfile::Default => rdma_emu_efa::Profile::DEFAULT,
                EfaProfile::Hardware => rdma_emu_efa::Profile::HARDWARE,
            },
        }
    }
}
