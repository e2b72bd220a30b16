// SPDX-License-Identifier: GPL-2.0

//! A device's identity and limits.

use super::Provider;
use crate::{
    bindings,
    object::status,
    wr,
    Sleepable,
    Udata, //
};
use kernel::{
    page::PAGE_SHIFT,
    prelude::*, //
};

const MAX_COUNT: u32 = 1 << 24;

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
    }
}

/// A device's identity and limits. Start from the default.
///
/// The limits of features that are not turned on are reported as zero. With kernel verbs, the
/// limits of scatter lists must be from 1 to 65535, those of queues from 1 to 2<sup>24</sup>, and
/// one of the page sizes must be no larger than the kernel's.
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
    /// The longest delay of an acknowledgment: 4.096 µs times two to this power.
    pub ack_delay: u8,
}

impl Attributes {
    /// Kernel consumers divide by these limits, and size arrays by them, without checking them.
    fn suits_kernel_consumers(&self) -> bool {
        let lists = [self.max_send_sge, self.max_recv_sge, self.max_read_sge];
        let queues = [self.max_qp_wr, self.max_cqe];
        lists.iter().all(|len| (1..=wr::MAX_SGE).contains(len))
            && queues.iter().all(|depth| (1..=MAX_COUNT).contains(depth))
            && self.max_srq_sge <= wr::MAX_SGE
            && self.max_srq_wr.max(self.max_fast_registration_pages) <= MAX_COUNT
            && self.page_sizes.trailing_zeros() as usize <= PAGE_SHIFT
    }

    fn to_raw(self, ops: &Offered, max_pkeys: u16) -> Result<bindings::ib_device_attr> {
        if ops.kernel_verbs && !self.suits_kernel_consumers() {
            return Err(EINVAL);
        }

        let mut raw = bindings::ib_device_attr {
            fw_ver: self.firmware_version,
            sys_image_guid: u64::from_ne_bytes(self.system_image_guid),
            vendor_id: self.vendor_id,
            vendor_part_id: self.vendor_part_id,
            hw_ver: self.hardware_version,
            device_cap_flags: u32::from(self.capabilities).into(),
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
        if ops.srqs {
            raw.max_srq = self.max_srq;
            raw.max_srq_wr = self.max_srq_wr;
            raw.max_srq_sge = self.max_srq_sge;
        }
        // Consumers reserve one of the pages for misalignment, and divide by the rest.
        if ops.fast_registration && self.max_fast_registration_pages > 1 {
            raw.device_cap_flags |= bindings::IB_DEVICE_MEM_MGT_EXTENSIONS as u64;
            raw.max_fast_reg_page_list_len = self.max_fast_registration_pages;
        }
        Ok(raw)
    }
}

/// The optional parts that a device has callbacks for.
struct Offered {
    kernel_verbs: bool,
    srqs: bool,
    fast_registration: bool,
}

pub(super) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.query_device = Some(query::<T>);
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
        // SAFETY: The core calls only while the device is registered, when its operations do not
        // change, and passes its own `udata`.
        let (fixed, provider, ops, udata) = unsafe {
            (
                super::fixed(device),
                super::provider::<T>(device),
                &(*device).ops,
                Udata::from_raw(device, udata),
            )
        };
        let offered = Offered {
            kernel_verbs: ops.post_send.is_some(),
            srqs: ops.create_srq.is_some(),
            fast_registration: ops.alloc_mr.is_some(),
        };
        let attributes = provider.query_device(Sleepable::claim(), udata)?;
        let raw = attributes.to_raw(&offered, fixed.pkey_table_len)?;
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(raw) };
        Ok(())
    })
}
