// SPDX-License-Identifier: GPL-2.0

//! Ports, which are numbered from 1, and their addresses.

use super::{
    fixed,
    provider::Provider,
    roce, //
};
use crate::{
    bindings,
    common::{
        allocation::provider,
        object::status, //
    },
    support::sync::Sleepable, //
};
use kernel::prelude::*;

pub use crate::common::address::Gid;

c_enum! {
    /// The most payload in one packet.
    #[derive(Default, PartialOrd, Ord)]
    pub enum Mtu {
        /// 256 bytes.
        #[default]
        Bytes256 = IB_MTU_256,
        /// 512 bytes.
        Bytes512 = IB_MTU_512,
        /// 1024 bytes.
        Bytes1024 = IB_MTU_1024,
        /// 2048 bytes.
        Bytes2048 = IB_MTU_2048,
        /// 4096 bytes.
        Bytes4096 = IB_MTU_4096,
    }
}

c_enum! {
    /// Whether a port can carry traffic.
    #[derive(Default)]
    pub enum State {
        /// It has no link.
        #[default]
        Down = IB_PORT_DOWN,
        /// It has a link, but is not configured.
        Init = IB_PORT_INIT,
        /// It is configured, and waits for traffic.
        Armed = IB_PORT_ARMED,
        /// It carries traffic.
        Active = IB_PORT_ACTIVE,
        /// It is recovering from an error of the link.
        ActiveDefer = IB_PORT_ACTIVE_DEFER,
    }
}

c_enum! {
    /// The number of lanes in a link.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Width {
        /// One.
        #[default]
        X1 = IB_WIDTH_1X,
        /// Four.
        X4 = IB_WIDTH_4X,
        /// Eight.
        X8 = IB_WIDTH_8X,
        /// Twelve.
        X12 = IB_WIDTH_12X,
    }
}

c_enum! {
    /// The speed of one lane.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Speed {
        /// 2.5 Gb/s.
        #[default]
        Sdr = IB_SPEED_SDR,
        /// 5 Gb/s.
        Ddr = IB_SPEED_DDR,
        /// 10 Gb/s.
        Qdr = IB_SPEED_QDR,
        /// 10 Gb/s, with the encoding of FDR.
        Fdr10 = IB_SPEED_FDR10,
        /// 14 Gb/s.
        Fdr = IB_SPEED_FDR,
        /// 25 Gb/s.
        Edr = IB_SPEED_EDR,
        /// 50 Gb/s.
        Hdr = IB_SPEED_HDR,
        /// 100 Gb/s.
        Ndr = IB_SPEED_NDR,
        /// 200 Gb/s.
        Xdr = IB_SPEED_XDR,
    }
}

/// What can change about a port. Start from the default.
///
/// A RoCE port also follows its net device: it is down unless that has a carrier, and its MTU is at
/// most what fits there.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Attributes {
    /// Whether the port can carry traffic.
    pub state: State,
    /// The largest MTU that it supports.
    pub max_mtu: Mtu,
    /// The MTU in use.
    pub active_mtu: Mtu,
    /// The lanes in use.
    pub width: Width,
    /// The speed of each.
    pub speed: Speed,
    /// The longest message, in bytes.
    pub max_message_size: u32,
    /// The number of virtual lanes, as InfiniBand encodes it.
    pub max_virtual_lanes: u8,
    /// The number of low bits of a LID that select a path, at most 7.
    pub lid_mask_count: u8,
    /// The packets that were dropped for their P_Key.
    pub bad_pkeys: u32,
    /// The packets that were dropped for their Q_Key.
    pub bad_qkeys: u32,
    /// Bits of InfiniBand's capability mask, beside that of connection management on RoCE.
    pub capability_mask: u32,
}

/// A request to change a port.
#[non_exhaustive]
pub struct Change {
    /// The bits to set in [`Attributes::capability_mask`].
    pub set_capabilities: u32,
    /// The bits to clear in it, afterwards.
    pub clear_capabilities: u32,
    /// Whether [`Attributes::bad_qkeys`] starts again from zero.
    pub reset_bad_qkeys: bool,
    /// Whether the port goes down.
    pub shut_down: bool,
}

pub(super) fn install<T: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.get_port_immutable = Some(immutable);
    ops.get_link_layer = Some(link_layer);
    ops.query_port = Some(query::<T>);
    ops.query_pkey = Some(query_pkey::<T>);
    if T::HAS_QUERY_GID {
        ops.query_gid = Some(query_gid::<T>);
    }
    if T::HAS_QUERY_PORT_SPEED {
        ops.query_port_speed = Some(query_speed::<T>);
    }
    if T::HAS_MODIFY_PORT {
        ops.modify_port = Some(modify::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `get_port_immutable` of one of our devices.
unsafe extern "C" fn immutable(
    device: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    // SAFETY: The device is being registered.
    let fixed = unsafe { fixed(device) };
    let immutable = bindings::ib_port_immutable {
        pkey_tbl_len: fixed.pkey_table_len.into(),
        gid_tbl_len: fixed.gid_table_len.into(),
        core_cap_flags: fixed.roce.map_or(0, roce::Version::port_capabilities),
        max_mad_size: fixed.roce.map_or(0, |_| bindings::IB_MGMT_MAD_SIZE),
    };
    // SAFETY: `out` is ours to fill.
    unsafe { out.write(immutable) };
    0
}

/// # Safety
///
/// Only the core may call this, as `get_link_layer` of one of our devices.
unsafe extern "C" fn link_layer(
    device: *mut bindings::ib_device,
    _port: u32,
) -> bindings::rdma_link_layer {
    // SAFETY: The core calls only while the device is registered.
    match unsafe { fixed(device) }.roce {
        Some(_) => bindings::rdma_link_layer::IB_LINK_LAYER_ETHERNET,
        None => bindings::rdma_link_layer::IB_LINK_LAYER_UNSPECIFIED,
    }
}

/// # Safety
///
/// Only the core may call this, as `query_port` of a device of `T`.
unsafe extern "C" fn query<T: Provider>(
    device: *mut bindings::ib_device,
    port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    status(|| {
        // SAFETY: The core calls only while the device is registered.
        let (fixed, provider) = unsafe { (fixed(device), provider::<T>(device)) };
        let mut attributes = provider.query_port(Sleepable::claim(), port)?;
        if fixed.roce.is_some() {
            // SAFETY: As above.
            unsafe { roce::follow_netdev(device, port, &mut attributes) };
        }

        let physical_state = match attributes.state {
            State::Down => bindings::IB_PORT_PHYS_STATE_DISABLED,
            _ => bindings::IB_PORT_PHYS_STATE_LINK_UP,
        };
        let mut raw = bindings::ib_port_attr {
            state: attributes.state.as_raw(),
            phys_state: physical_state as u8,
            max_mtu: attributes.max_mtu.as_raw(),
            active_mtu: attributes.active_mtu.as_raw(),
            active_width: attributes.width.as_raw() as u8,
            active_speed: attributes.speed.as_raw() as u16,
            max_msg_sz: attributes.max_message_size,
            max_vl_num: attributes.max_virtual_lanes,
            lmc: attributes.lid_mask_count.min(7),
            bad_pkey_cntr: attributes.bad_pkeys,
            qkey_viol_cntr: attributes.bad_qkeys,
            // The core sizes its tables once and then indexes them by these, so they are fixed.
            gid_tbl_len: fixed.gid_table_len.into(),
            pkey_tbl_len: fixed.pkey_table_len,
            port_cap_flags: attributes.capability_mask
                | fixed.roce.map_or(0, |_| bindings::IB_PORT_CM_SUP),
            ..Default::default()
        };
        raw.set_ip_gids(fixed.roce.is_some().into());
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(raw) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `query_pkey` of a device of `T`.
unsafe extern "C" fn query_pkey<T: Provider>(
    device: *mut bindings::ib_device,
    port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    status(|| {
        // SAFETY: The core calls only while the device is registered.
        let (fixed, provider) = unsafe { (fixed(device), provider::<T>(device)) };
        if index >= fixed.pkey_table_len {
            return Err(EINVAL);
        }
        let pkey = provider.query_pkey(Sleepable::claim(), port, index)?;
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(pkey) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `query_gid` of a device of `T`.
unsafe extern "C" fn query_gid<T: Provider>(
    device: *mut bindings::ib_device,
    port: u32,
    index: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    status(|| {
        // SAFETY: The core calls only while the device is registered.
        let provider = unsafe { provider::<T>(device) };
        let gid = provider.query_gid(Sleepable::claim(), port, index.try_into()?)?;
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(gid.to_raw()) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `query_port_speed` of a device of `T`.
unsafe extern "C" fn query_speed<T: Provider>(
    device: *mut bindings::ib_device,
    port: u32,
    out: *mut u64,
) -> c_int {
    status(|| {
        // SAFETY: The core calls only while the device is registered.
        let speed = unsafe { provider::<T>(device) }.query_port_speed(Sleepable::claim(), port)?;
        // SAFETY: `out` is ours to fill.
        unsafe { out.write(speed) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_port` of a device of `T`.
unsafe extern "C" fn modify<T: Provider>(
    device: *mut bindings::ib_device,
    port: u32,
    mask: c_int,
    raw: *mut bindings::ib_port_modify,
) -> c_int {
    use bindings::{
        IB_PORT_RESET_QKEY_CNTR,
        IB_PORT_SHUTDOWN, //
    };

    let mask = mask as u32;
    if mask & !(IB_PORT_RESET_QKEY_CNTR | IB_PORT_SHUTDOWN) != 0 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: Callers always fill these two fields.
    let (set, clear) = unsafe { ((*raw).set_port_cap_mask, (*raw).clr_port_cap_mask) };
    let change = Change {
        set_capabilities: set,
        clear_capabilities: clear,
        reset_bad_qkeys: mask & IB_PORT_RESET_QKEY_CNTR != 0,
        shut_down: mask & IB_PORT_SHUTDOWN != 0,
    };
    // SAFETY: The core calls only while the device is registered.
    let provider = unsafe { provider::<T>(device) };
    status(|| provider.modify_port(Sleepable::claim(), port, &change))
}
