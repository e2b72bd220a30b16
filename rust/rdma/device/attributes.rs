// SPDX-License-Identifier: GPL-2.0

//! A device's identity and limits.

use super::{
    fixed,
    provider::Provider, //
};
use crate::{
    bindings,
    common::{
        allocation::provider,
        object::status, //
    },
    consumer,
    support::sync::Sleepable,
    uverbs::udata::Udata, //
};
use kernel::prelude::*;

c_flags! {
    /// What a device can do that needs no further callback.
    pub struct Capabilities;

    /// One such ability.
    pub enum Capability {
        /// It counts bad P_Keys.
        BadPkeyCounter = IB_DEVICE_BAD_PKEY_CNTR,
        /// It counts bad Q_Keys.
        BadQkeyCounter = IB_DEVICE_BAD_QKEY_CNTR,
        /// It checks the port of an address handle against that of the queue pair.
        EnforcesAhPort = IB_DEVICE_UD_AV_PORT_ENFORCE,
        /// It accepts the current state in a change of a queue pair.
        CurrentQpState = IB_DEVICE_CURR_QP_STATE_MOD,
        /// It reports when a port becomes active.
        PortActiveEvent = IB_DEVICE_PORT_ACTIVE_EVENT,
        /// It has a system image GUID.
        SystemImageGuid = IB_DEVICE_SYS_IMAGE_GUID,
        /// It answers "receiver not ready" on reliable connections.
        RnrNak = IB_DEVICE_RC_RNR_NAK_GEN,
        /// It has shared receive queues that are [`RESIZABLE`](crate::srq::Operations::RESIZABLE).
        SrqResize = IB_DEVICE_SRQ_RESIZE,
        /// It has XRC. This counts only if that is turned on.
        Xrc = IB_DEVICE_XRC,
        /// Its windows of type 2 belong to a queue pair. This counts only if it has windows.
        WindowsType2A = IB_DEVICE_MEM_WINDOW_TYPE_2A,
        /// They belong to a queue pair and its domain. This counts only if it has windows.
        WindowsType2B = IB_DEVICE_MEM_WINDOW_TYPE_2B,
    }
}

/// A device's identity and limits. Start from the default.
///
/// The limits of features that are not turned on are reported as zero. With kernel verbs, the
/// limits of scatter lists must be from 1 to 65535, those of queues from 1 to 2<sup>24</sup>, and
/// one of the page sizes must be no larger than the kernel's. Registration names one that is not.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Attributes {
    /// The firmware's version.
    pub firmware_version: u64,
    /// The GUID that the devices of one system share, in network order.
    pub system_image_guid: [u8; 8],
    /// The vendor's number.
    pub vendor_id: u32,
    /// The vendor's number for the device.
    pub vendor_part_id: u32,
    /// The hardware's version.
    pub hardware_version: u32,
    /// What the device can do.
    pub capabilities: Capabilities,
    /// Whether it has compare-and-swap and fetch-and-add, atomic among its own queue pairs.
    pub atomics: bool,
    /// Whether it has atomic writes.
    pub atomic_writes: bool,
    /// Whether regions can have [`FlushGlobal`](crate::mr::Access::FlushGlobal).
    pub global_flushes: bool,
    /// The page sizes that regions can have, one bit each.
    pub page_sizes: u64,
    /// The longest region, in bytes.
    pub max_mr_size: u64,
    /// The most pages in a fast registration.
    pub max_fast_registration_pages: u32,
    /// The most protection domains.
    pub max_pd: u32,
    /// The most memory regions.
    pub max_mr: u32,
    /// The most address handles.
    pub max_ah: u32,
    /// The most completion queues.
    pub max_cq: u32,
    /// The most entries in one.
    pub max_cqe: u32,
    /// The most queue pairs.
    pub max_qp: u32,
    /// The most requests in a send or receive queue.
    pub max_qp_wr: u32,
    /// The longest scatter list of a send request.
    pub max_send_sge: u32,
    /// The longest scatter list of a receive request.
    pub max_recv_sge: u32,
    /// The longest scatter list of a read.
    pub max_read_sge: u32,
    /// The most reads and atomic operations that a queue pair serves at once.
    pub max_responder_reads: u32,
    /// The most reads and atomic operations that a queue pair has under way.
    pub max_initiator_reads: u32,
    /// The most shared receive queues.
    pub max_srq: u32,
    /// The most requests in one.
    pub max_srq_wr: u32,
    /// The longest scatter list in one.
    pub max_srq_sge: u32,
    /// The most memory windows.
    pub max_mw: u32,
    /// The most multicast groups.
    pub max_multicast_groups: u32,
    /// The most queue pairs in one.
    pub max_multicast_members: u32,
    /// The most queue pairs in all of them.
    pub max_multicast_attachments: u32,
    /// The most completions that moderation can gather for one notification.
    pub max_moderation_count: u16,
    /// The longest time for which it can, in microseconds.
    pub max_moderation_period: u16,
    /// The longest delay of an acknowledgment: 4.096 µs times two to this power.
    pub ack_delay: u8,
}

impl Attributes {
    fn to_raw(self, ops: &bindings::ib_device_ops, max_pkeys: u16) -> bindings::ib_device_attr {
        let mut capabilities = self.capabilities;
        if ops.create_srq.is_none() {
            capabilities &= !Capability::SrqResize;
        }
        if ops.alloc_xrcd.is_none() {
            capabilities &= !Capability::Xrc;
        }
        let has_windows = ops.alloc_mw.is_some() && self.max_mw > 0;
        if !has_windows {
            capabilities &= !(Capability::WindowsType2A | Capability::WindowsType2B);
        }
        let mut raw = bindings::ib_device_attr {
            fw_ver: self.firmware_version,
            sys_image_guid: u64::from_ne_bytes(self.system_image_guid),
            vendor_id: self.vendor_id,
            vendor_part_id: self.vendor_part_id,
            hw_ver: self.hardware_version,
            device_cap_flags: u32::from(capabilities).into(),
            page_size_cap: self.page_sizes,
            max_mr_size: self.max_mr_size,
            max_pd: self.max_pd,
            max_mr: self.max_mr,
            max_ah: self.max_ah,
            max_cq: self.max_cq,
            max_cqe: self.max_cqe,
            max_qp: self.max_qp,
            max_qp_wr: self.max_qp_wr,
            max_send_sge: self.max_send_sge,
            max_recv_sge: self.max_recv_sge,
            max_sge_rd: self.max_read_sge,
            max_qp_rd_atom: self.max_responder_reads,
            max_qp_init_rd_atom: self.max_initiator_reads,
            local_ca_ack_delay: self.ack_delay,
            max_pkeys,
            ..Default::default()
        };
        if self.atomics {
            raw.atomic_cap = bindings::IB_ATOMIC_HCA;
        }
        if ops.create_srq.is_some() {
            raw.max_srq = self.max_srq;
            raw.max_srq_wr = self.max_srq_wr;
            raw.max_srq_sge = self.max_srq_sge;
        }
        // Consumers reserve one of the pages for misalignment, and divide by the rest.
        if ops.alloc_mr.is_some() && self.max_fast_registration_pages > 1 {
            raw.device_cap_flags |= bindings::IB_DEVICE_MEM_MGT_EXTENSIONS as u64;
            raw.max_fast_reg_page_list_len = self.max_fast_registration_pages;
        }
        if has_windows {
            raw.device_cap_flags |= bindings::IB_DEVICE_MEM_WINDOW as u64;
            raw.max_mw = self.max_mw;
        }
        if self.atomic_writes {
            raw.device_cap_flags |= bindings::IB_DEVICE_ATOMIC_WRITE as u64;
        }
        if self.global_flushes {
            raw.device_cap_flags |= bindings::IB_DEVICE_FLUSH_GLOBAL as u64;
        }
        if ops.attach_mcast.is_some() {
            raw.max_mcast_grp = self.max_multicast_groups;
            raw.max_mcast_qp_attach = self.max_multicast_members;
            raw.max_total_mcast_qp_attach = self.max_multicast_attachments;
        }
        if ops.modify_cq.is_some() {
            raw.cq_caps.max_cq_moderation_count = self.max_moderation_count;
            raw.cq_caps.max_cq_moderation_period = self.max_moderation_period;
        }
        raw
    }
}

/// A request to change a device.
#[non_exhaustive]
pub struct Change {
    /// Its description for people, padded with zeroes.
    pub description: Option<[u8; 64]>,
    /// The GUID that the devices of one system share, in network order.
    pub system_image_guid: Option<[u8; 8]>,
}

pub(super) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.query_device = Some(query::<T>);
    ops.get_dev_fw_str = Some(firmware);
    if T::HAS_MODIFY_DEVICE {
        ops.modify_device = Some(modify::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `query_device` of a device of `T`.
unsafe extern "C" fn query<T: Provider>(
    device: *mut bindings::ib_device,
    out: *mut bindings::ib_device_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    status(|| {
        // SAFETY: The core calls only while the device is in its scope, when its operations do not
        // change.
        let (fixed, provider, ops) =
            unsafe { (fixed(device), provider::<T>(device), &(*device).ops) };
        // SAFETY: The core passes its own `udata`.
        let udata = unsafe { Udata::from_raw(device, udata) };
        let attributes = provider.query_device(Sleepable::claim(), udata)?;
        let mut raw = attributes.to_raw(ops, fixed.pkey_table_len);
        if ops.poll_cq.is_some() {
            consumer::check_limits(&raw, &fixed.log)?;
        }
        if fixed.link.is_some() {
            raw.kernel_cap_flags |= u64::from(bindings::IBK_ALLOW_USER_UNREG);
        }
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(raw) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_device` of a device of `T`.
unsafe extern "C" fn modify<T: Provider>(
    device: *mut bindings::ib_device,
    mask: c_int,
    raw: *mut bindings::ib_device_modify,
) -> c_int {
    use bindings::{
        IB_DEVICE_MODIFY_NODE_DESC as DESCRIPTION,
        IB_DEVICE_MODIFY_SYS_IMAGE_GUID as GUID, //
    };

    status(|| {
        let mask = mask as u32;
        if mask & !(DESCRIPTION | GUID) != 0 {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The caller has filled the fields that the mask names.
        let description = (mask & DESCRIPTION != 0).then(|| unsafe { (*raw).node_desc });
        // SAFETY: As above.
        let guid = (mask & GUID != 0).then(|| unsafe { (*raw).sys_image_guid });
        let change = Change {
            description,
            system_image_guid: guid.map(u64::to_be_bytes),
        };
        // SAFETY: The core calls only while the device is in its scope.
        unsafe { provider::<T>(device) }.modify_device(Sleepable::claim(), &change)?;
        if let Some(description) = change.description {
            // SAFETY: The field is the driver's to set. Its readers allow for a race.
            unsafe { (&raw mut (*device).node_desc).write_volatile(description) };
        }
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `get_dev_fw_str` of one of our devices.
unsafe extern "C" fn firmware(device: *mut bindings::ib_device, out: *mut c_char) {
    // SAFETY: The core calls only while the device is in its scope.
    let version = unsafe { fixed(device) }.firmware.to_bytes();
    let len = version
        .len()
        .min(bindings::IB_FW_VERSION_NAME_MAX as usize - 1);
    // SAFETY: `out` has room for `IB_FW_VERSION_NAME_MAX` bytes.
    unsafe {
        out.copy_from_nonoverlapping(version.as_ptr(), len);
        out.add(len).write(0);
    }
}
