// SPDX-License-Identifier: GPL-2.0

//! The device, as all objects and interrupt handlers share it.

use crate::{
    abi,
    command::{
        Channel,
        Command,
        Failure, //
    },
    handle::Registry,
    interrupt,
    limits,
    link::Link, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    fmt,
    pci,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use rdma::{
    device::Attributes,
    event::DeviceEvents,
    health::Health,
    roce,
    support::{
        net::{
            self,
            MacAddress, //
        },
        pci::Vectors, //
    },
    Sleepable, //
};

const EXTENSIONS: u32 = abi::EXT_COUNTERS
    | abi::EXT_LARGE_FAST_REG
    | abi::EXT_SOURCE_GID
    | abi::EXT_LOOPBACK
    | abi::EXT_UC
    | abi::EXT_QUIET_DOORBELLS
    | abi::EXT_LINK
    | abi::EXT_KERNEL_SRQ
    | abi::EXT_LARGE_MR
    | abi::EXT_CQ_VECTORS
    | abi::EXT_USER_QUEUES
    | abi::EXT_WINDOWS
    | abi::EXT_MULTICAST
    | abi::EXT_XRC
    | abi::EXT_RESHAPE
    | abi::EXT_PROMPT_RESPONSES;

/// No MAC address packs to this.
const NO_MAC: u64 = u64::MAX;

#[pin_data]
pub(crate) struct Hardware<'bound> {
    pub(crate) link: Link<'bound>,
    /// As the device gave them. [`Self::limits`] has what can be relied on.
    pub(crate) caps: abi::DeviceCaps,
    pub(crate) limits: Attributes,
    pub(crate) roce: roce::Version,
    #[pin]
    pub(crate) health: Health,
    #[pin]
    pub(crate) channel: Channel,
    #[pin]
    pub(crate) registry: Registry,
    extensions: u32,
    mac: Atomic<u64>,
}

impl<'bound> Hardware<'bound> {
    /// Shakes hands with the device and allocates its vectors, but does not start it.
    pub(crate) fn new(
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        events: DeviceEvents,
    ) -> Result<(Arc<Self>, Vectors<'bound>)> {
        let mut link = Link::new(pdev, sleepable)?;
        let (version, caps) = (link.version, link.handshake()?);
        let roce = limits::roce_version(version, &caps).inspect_err(|_| {
            let (mode, types) = (caps.mode, caps.gid_types);
            dev_err!(
                pdev,
                "unsupported device: version {version}, mode {mode}, GID types {types}\n"
            );
        })?;

        let extensions = link.negotiate(caps.device_cap_flags2, EXTENSIONS);
        let has = |extension| extensions & extension != 0;
        let raised = limits::Raised {
            fast_registration_pages: has(abi::EXT_LARGE_FAST_REG)
                .then(|| link.fast_registration_pages()),
            region_pages: has(abi::EXT_LARGE_MR).then(|| link.region_pages()),
        };
        let mut limits = limits::attributes(version, &caps, raised);
        // Only processes flush, but the core asks this of every region.
        limits.global_flushes = has(abi::EXT_USER_QUEUES);
        let contexts = link.doorbell_pages().min(caps.max_uar as usize);
        if let Some(what) = limits::lack(&limits, &caps, contexts) {
            dev_err!(pdev, "unsupported device: it has no {what}\n");
            return Err(ENODEV);
        }
        dev_info!(
            pdev,
            "device version {version}, extensions {extensions:#x}\n"
        );

        let wanted = match has(abi::EXT_CQ_VECTORS) {
            true => link.completion_vectors().min(kernel::cpu::nr_cpu_ids()),
            false => 1,
        };
        let vectors = interrupt::allocate(pdev, wanted)?;
        link.add_notification_rings(sleepable, vectors.count() - abi::INTR_VECTOR_CQ)?;

        let hardware = try_pin_init!(Self {
            registry <- Registry::new(&limits, contexts),
            channel <- Channel::new(extensions & abi::EXT_PROMPT_RESPONSES != 0),
            health <- Health::new(pdev.as_ref(), events),
            link,
            caps,
            limits,
            roce,
            extensions,
            mac: Atomic::new(NO_MAC),
        });
        Ok((Arc::pin_init(hardware, GFP_KERNEL)?, vectors))
    }

    pub(crate) fn dev(&self) -> &'bound Device<Bound> {
        self.link.pdev.as_ref()
    }

    /// Returns whether the device and the driver have agreed on `extension`.
    #[inline]
    pub(crate) fn has(&self, extension: u32) -> bool {
        self.extensions & extension != 0
    }

    /// Gives [`EOPNOTSUPP`] unless they have.
    pub(crate) fn require(&self, extension: u32) -> Result {
        self.has(extension).then_some(()).ok_or(EOPNOTSUPP)
    }

    /// Returns those of `extensions` that they have agreed on.
    pub(crate) fn agreed(&self, extensions: u32) -> u32 {
        self.extensions & extensions
    }

    /// Takes note of the address and the MTU of the paired net device.
    pub(crate) fn follow(&self, _: Sleepable, netdev: &net::Device) {
        let (mac, mtu) = (netdev.mac_address(), netdev.mtu());
        // VMware's device learns both from its hypervisor.
        if self.has(abi::EXT_LINK) {
            self.channel
                .between_commands(|| self.link.describe_netdev(mac, mtu));
        }
        self.mac.store(pack(mac), Relaxed);
    }

    #[inline]
    pub(crate) fn is_own_mac(&self, mac: MacAddress) -> bool {
        self.mac.load(Relaxed) == pack(mac)
    }

    /// Tells the device that its net device is up again.
    pub(crate) fn resume(&self, _: Sleepable) {
        if !self.health.is_dead() && !self.channel.between_commands(|| self.link.unquiesce()) {
            self.complain(fmt!("the device did not resume"));
        }
    }

    /// Logs something that the device should not have done. This does not sleep.
    pub(crate) fn complain(&self, message: fmt::Arguments<'_>) {
        self.health.complain(message);
    }

    /// Gives up on the device: stops its use of memory, and fails all later commands.
    ///
    /// This does not sleep. Returns the error for the caller's caller.
    #[cold]
    pub(crate) fn fail(&self, reason: fmt::Arguments<'_>) -> Error {
        self.health.fail(reason, || {
            self.link.reset();
            self.channel.interrupt();
        })
    }

    pub(crate) fn execute<C: Command>(
        &self,
        sleepable: Sleepable,
        command: C,
    ) -> Result<C::Response> {
        self.run(sleepable, (C::OPCODE, command), C::ANSWERED, None)
    }

    /// Moves a kernel consumer's queue pair to the error state, or else stops the device.
    pub(crate) fn stop_qp(&self, sleepable: Sleepable, command: abi::ModifyQp) -> Result {
        self.run(
            sleepable,
            (abi::CMD_MODIFY_QP, command),
            true,
            Some("stop its QP"),
        )
    }

    /// Destroys an object. If it `has_memory`, the device stops using that whatever it answers.
    pub(crate) fn destroy(
        &self,
        sleepable: Sleepable,
        (opcode, handle): (u32, u32),
        has_memory: bool,
    ) -> Result {
        let command = abi::Destroy {
            pd_handle: handle,
            ..Default::default()
        };
        let vital = has_memory.then_some("destroy its object");
        self.run(sleepable, (opcode, command), false, vital)
    }

    /// Runs a command. If it has a `vital` task, the device has failed unless it does that.
    fn run<B: FromBytes + IntoBytes, R: FromBytes + IntoBytes + Default>(
        &self,
        sleepable: Sleepable,
        command: (u32, B),
        answered: bool,
        vital: Option<&str>,
    ) -> Result<R> {
        let opcode = command.0;
        // The device must count as dead before the next command starts.
        self.channel.between_commands(|| {
            let outcome =
                self.channel
                    .run((&self.link, &self.health), sleepable, command, answered);
            outcome.map_err(|failure| match failure {
                Failure::Refused(error) => match vital {
                    Some(task) => self.fail(fmt!("command {opcode} did not {task}")),
                    None => {
                        self.complain(fmt!("command {opcode} was refused"));
                        error
                    }
                },
                Failure::Lost => self.fail(fmt!("no valid response to command {opcode}")),
            })
        })
    }
}

#[inline]
fn pack([a, b, c, d, e, f]: MacAddress) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, 0, 0])
}
