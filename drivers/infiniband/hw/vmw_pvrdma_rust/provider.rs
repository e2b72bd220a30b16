// SPDX-License-Identifier: GPL-2.0

//! The device and its port, as the RDMA core sees them.

use crate::{
    abi,
    ah::Ah,
    context::Context,
    convert::Coded,
    cq::Cq,
    hardware::Hardware,
    mr::Mr,
    mw::Mw,
    pd::{
        Pd,
        Xrcd, //
    },
    qp::Qp,
    srq::Srq,
    user, //
};
use kernel::{
    pci,
    prelude::*,
    str::CString,
    sync::Arc,
    time::Delta, //
};
use rdma::{
    ah,
    counters,
    device::{
        self,
        Config,
        DriverId,
        File,
        Unregistered, //
    },
    mw,
    port,
    roce,
    srq,
    support::{
        net,
        pci::Address,
        scope::Scope, //
    },
    xrcd,
    Sleepable,
    Udata, //
};

/// The only port that can have a net device and GIDs.
const PORT: u8 = 1;

const VMXNET3_ID: u16 = 0x07b0;

/// Commands and address vectors have one byte for an index into the GID or P_Key table.
const MAX_TABLE_LEN: u32 = 256;

/// The device flushes a failed queue pair at once, so this only has to outlast a busy host.
const DRAIN_TIMEOUT: Delta = Delta::from_secs(5);

/// A send may retry for ever, if its peer posts no receive.
const REMOVAL_TIMEOUT: Delta = Delta::from_secs(10);

const FILES: &[File] = &[
    File {
        name: c"hca_type",
        text: c"VMW_PVRDMA-1.0.1.0-k",
    },
    File {
        name: c"hw_rev",
        text: c"1",
    },
    File {
        name: c"board_id",
        text: c"1",
    },
    // A provider must choose its devices before it opens one. The extended provider looks for this.
    File {
        name: c"user_queues",
        text: c"1",
    },
];

pub(crate) type Caller<'a, 'bound> = rdma::Caller<'a, Pvrdma<'bound>>;

pub(crate) struct Pvrdma<'bound> {
    pub(crate) hardware: Arc<Hardware<'bound>>,
    pub(crate) gid_table_len: u16,
}

/// Returns whether `netdev` is the vmxnet3 at function 0 of the slot of `pdev`.
pub(crate) fn is_paired(pdev: &pci::Device, netdev: &net::Device) -> bool {
    netdev.pci_parent().is_some_and(|nic| {
        (nic.vendor_id(), nic.device_id()) == (pci::Vendor::VMWARE, VMXNET3_ID)
            && Address::of(nic)
                == Address {
                    function: 0,
                    ..Address::of(pdev)
                }
    })
}

/// Registers the device, which is active, with all that it can do.
pub(crate) fn register<'bound>(
    scope: &mut Scope<'bound>,
    sleepable: Sleepable,
    mut device: Unregistered<Pvrdma<'bound>>,
    hardware: Arc<Hardware<'bound>>,
) -> Result {
    device.enable_roce(hardware.roce);
    device.enable_kernel_verbs();
    device.enable_kernel_ahs();
    device.enable_user_ahs();
    device.enable_dma_bufs();
    device.enable_context_import();
    if hardware.limits.max_fast_registration_pages > 0 {
        device.enable_fast_registration();
    }
    if hardware.limits.max_srq > 0 {
        device.enable_srqs();
    }
    if hardware.has(abi::EXT_SOURCE_GID) {
        device.enable_source_gids();
    }
    if hardware.has(abi::EXT_COUNTERS) {
        device.enable_counters();
    }
    if hardware.has(abi::EXT_WINDOWS) {
        device.enable_memory_windows();
    }
    if hardware.has(abi::EXT_MULTICAST) {
        device.enable_multicast();
    }
    if hardware.has(abi::EXT_XRC) {
        device.enable_xrc();
    }
    if hardware.has(abi::EXT_RESHAPE) {
        device.enable_cq_resizing();
        device.enable_reregistration();
    }

    let caps = &hardware.caps;
    let port = query_port(&hardware, sleepable)?;
    let table_len = |a: u32, b: u32| u16::try_from(a.min(b).min(MAX_TABLE_LEN));
    let (major, minor, patch) = (
        caps.fw_ver >> 32,
        (caps.fw_ver >> 16) as u16,
        caps.fw_ver as u16,
    );
    let firmware = CString::try_from_fmt(fmt!("{major}.{minor}.{patch}"))?;

    let mut config = Config::new(c"vmw_pvrdma", caps.node_guid);
    config.firmware = &firmware;
    config.gid_table_len = table_len(port.gid_tbl_len, caps.gid_tbl_len)?;
    config.pkey_table_len = table_len(port.pkey_tbl_len.into(), caps.max_pkeys.into())?;
    config.completion_vectors = hardware.link.notifications.len().try_into()?;
    config.files = &FILES[..FILES.len() - usize::from(!hardware.has(abi::EXT_USER_QUEUES))];
    config.drain_timeout = Some(DRAIN_TIMEOUT);
    config.removal_timeout = Some(REMOVAL_TIMEOUT);

    let pdev = hardware.link.pdev;
    let provider = Pvrdma {
        hardware,
        gid_table_len: config.gid_table_len,
    };
    device
        .register(scope, &config, Ok(provider))
        .inspect_err(|error| dev_err!(pdev, "cannot register the RDMA device: {error:?}\n"))
}

fn query_port(hardware: &Hardware<'_>, sleepable: Sleepable) -> Result<abi::PortAttr> {
    hardware.execute(
        sleepable,
        abi::QueryPort {
            port_num: PORT,
            ..Default::default()
        },
    )
}

#[vtable]
impl<'bound> device::Provider for Pvrdma<'bound> {
    type Context = Context<'bound>;
    type Pd = Pd<'bound>;
    type Mr = Mr<'bound>;
    type Cq = Cq<'bound>;
    type Qp = Qp<'bound>;

    const DRIVER_ID: DriverId = DriverId::VmwPvrdma;
    const ABI_VERSION: u32 = abi::UVERBS_ABI_VERSION;

    fn query_device(&self, _: Sleepable, udata: Option<Udata<'_>>) -> Result<device::Attributes> {
        udata.map_or(Ok(self.hardware.limits), |udata| {
            user::limits(&self.hardware, udata)
        })
    }

    fn query_port(&self, sleepable: Sleepable, _port: u32) -> Result<port::Attributes> {
        let raw = query_port(&self.hardware, sleepable)?;
        let mut port = port::Attributes::default();
        let known = (
            Coded::decode(raw.state),
            Coded::decode(raw.max_mtu),
            Coded::decode(raw.active_mtu),
        );
        let (Some(state), Some(max_mtu), Some(active_mtu)) = known else {
            self.hardware
                .complain(fmt!("the port has an impossible state or MTU"));
            return Err(EIO);
        };
        (port.state, port.max_mtu, port.active_mtu) = (state, max_mtu, active_mtu);
        port.width = Coded::decode(raw.active_width).unwrap_or_default();
        port.speed = Coded::decode(raw.active_speed).unwrap_or_default();
        port.max_message_size = raw.max_msg_sz;
        port.max_virtual_lanes = raw.max_vl_num;
        port.bad_pkeys = raw.bad_pkey_cntr;
        port.bad_qkeys = raw.qkey_viol_cntr;
        Ok(port)
    }

    fn query_pkey(&self, sleepable: Sleepable, _port: u32, index: u16) -> Result<u16> {
        let command = abi::QueryPkey {
            port_num: PORT,
            index: index.try_into()?,
            reserved: [0; 6],
        };
        Ok(self.hardware.execute(sleepable, command)?.pkey)
    }

    fn halt(&self) {
        self.hardware.fail(fmt!("its sends hold up its removal"));
    }
}

impl<'bound> srq::Provider for Pvrdma<'bound> {
    type Srq = Srq<'bound>;
}

impl<'bound> mw::Provider for Pvrdma<'bound> {
    type Mw = Mw<'bound>;
}

impl<'bound> xrcd::Provider for Pvrdma<'bound> {
    type Xrcd = Xrcd<'bound>;
}

impl<'bound> ah::KernelProvider for Pvrdma<'bound> {
    type KernelAh = Ah<'bound>;
}

impl<'bound> ah::UserProvider for Pvrdma<'bound> {
    type UserAh = Ah<'bound>;
}

impl roce::Operations for Pvrdma<'_> {
    fn port_of(&self, netdev: &net::Device) -> Option<u32> {
        is_paired(self.hardware.link.pdev, netdev).then_some(PORT.into())
    }

    fn netdev_event(
        &self,
        sleepable: Sleepable,
        _port: u32,
        netdev: &net::Device,
        event: net::Event,
    ) {
        match event {
            net::Event::Register | net::Event::ChangeAddress | net::Event::ChangeMtu => {
                self.hardware.follow(sleepable, netdev);
            }
            net::Event::Up => self.hardware.resume(sleepable),
            _ => {}
        }
    }

    fn add_gid(&self, sleepable: Sleepable, entry: &roce::GidEntry) -> Result {
        const NO_VLAN: u32 = 0xfff;
        // The device has always been told this, whatever the port's MTU.
        const MTU: u32 = 1024;

        let hardware = &self.hardware;
        // VLAN 0 only carries priorities.
        let vlan = entry.vlan.filter(|&id| id != 0);
        let command = abi::CreateBind {
            mtu: MTU,
            vlan: vlan.map_or(NO_VLAN, u32::from),
            index: entry.index.into(),
            new_gid: entry.gid.0,
            gid_type: match entry.version {
                roce::Version::V1 => abi::GID_TYPE_FLAG_ROCE_V1,
                roce::Version::V2 => abi::GID_TYPE_FLAG_ROCE_V2,
            },
            reserved: [0; 3],
        };
        if hardware.has(abi::EXT_LINK) {
            // The port's own address can change before the core has made its GIDs anew.
            let mac = Some(entry.mac).filter(|&mac| !hardware.is_own_mac(mac));
            let command = abi::LinkBind {
                base: command,
                mac: mac.unwrap_or_default(),
                reserved: [0; 2],
            };
            hardware.execute(sleepable, command)
        } else if vlan.is_some() {
            // Its frames would go untagged, and its connections would hang.
            hardware.complain(fmt!("the device has no VLANs"));
            Err(EOPNOTSUPP)
        } else {
            hardware.execute(sleepable, command)
        }
    }

    fn remove_gid(&self, sleepable: Sleepable, entry: &roce::GidEntry) {
        let index = entry.index.into();
        let command = abi::DestroyBind {
            index,
            dest_gid: entry.gid.0,
            reserved: [0; 4],
        };
        if self.hardware.execute(sleepable, command) == Err(EINVAL) {
            self.hardware.complain(fmt!("GID {index} was not removed"));
        }
    }
}

impl counters::Operations for Pvrdma<'_> {
    const NAMES: &'static [&'static CStr] = &abi::COUNTER_NAMES;

    fn read_counters(&self, sleepable: Sleepable, _port: u32, values: &mut [u64]) -> Result {
        let counters = self.hardware.execute(sleepable, abi::QueryCounters {})?;
        for ((index, value), counter) in (0..).zip(values).zip(counters.values) {
            *value = if index < counters.count { counter } else { 0 };
        }
        Ok(())
    }
}
