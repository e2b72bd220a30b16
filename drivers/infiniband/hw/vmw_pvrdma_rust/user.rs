// SPDX-License-Identifier: GPL-2.0

//! What a process is offered beyond VMware's interface, if its provider knows the extensions.
//!
//! Each request for an object says which of them it uses, so a context remembers nothing.

use crate::{
    abi,
    hardware::Hardware, //
};
use kernel::prelude::*;
use rdma::{
    device::{
        Attributes,
        Capability, //
    },
    Udata, //
};

/// The extensions that concern a provider.
const FEATURES: u32 = abi::EXT_SOURCE_GID
    | abi::EXT_LOOPBACK
    | abi::EXT_UC
    | abi::EXT_QUIET_DOORBELLS
    | abi::EXT_LINK
    | abi::EXT_USER_QUEUES
    | abi::EXT_WINDOWS
    | abi::EXT_MULTICAST
    | abi::EXT_XRC
    | abi::EXT_RESHAPE;

/// Returns those of the `wanted` extensions that a process can use.
pub(crate) fn features(hardware: &Hardware<'_>, wanted: u32) -> abi::UserFeatures {
    abi::UserFeatures {
        features: hardware.agreed(FEATURES & wanted),
        reserved: 0,
    }
}

/// Returns the limits of the device as the sender of a query can use it.
pub(crate) fn limits(hardware: &Hardware<'_>, udata: Udata<'_>) -> Result<Attributes> {
    let mut limits = hardware.limits;
    // Only a provider that knows the extensions has room for them.
    if udata.response_len() == 0 || !hardware.has(abi::EXT_USER_QUEUES) {
        udata.exchange_nothing()?;
        // That capability includes sends with invalidation, which the stock provider cannot post.
        limits.max_fast_registration_pages = 0;
        limits.global_flushes = false;
        return Ok(limits);
    }
    udata.request::<()>(0)?;
    udata.respond(&features(hardware, FEATURES))?;
    limits.atomic_writes = true;
    if hardware.has(abi::EXT_WINDOWS) {
        limits.capabilities |= Capability::WindowsType2B;
        limits.max_mw = limits.max_mr;
    }
    if hardware.has(abi::EXT_MULTICAST) {
        limits.max_multicast_groups = abi::MAX_GROUPS;
        limits.max_multicast_members = abi::MAX_GROUP_MEMBERS;
        limits.max_multicast_attachments = abi::MAX_GROUPS * abi::MAX_GROUP_MEMBERS;
    }
    if hardware.has(abi::EXT_XRC) {
        limits.capabilities |= Capability::Xrc;
    }
    if hardware.has(abi::EXT_RESHAPE) {
        limits.capabilities |= Capability::SrqResize;
    }
    Ok(limits)
}
