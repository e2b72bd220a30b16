// SPDX-License-Identifier: GPL-2.0

//! The device and its ports.

use crate::{
    cq::Cq,
    handles::{
        Context,
        Pd, //
    },
    journal::Journal,
    mr::Mr,
    qp::Qp, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};
use rdma::{
    device::{
        self,
        Capability,
        DriverId,
        Provider, //
    },
    event::DeviceEvents,
    port::{
        self,
        Gid, //
    },
    support::net,
    Sleepable,
    Udata, //
};

pub(crate) struct Mirror<'bound> {
    pub(crate) dev: &'bound Device<Bound>,
    pub(crate) netdev: net::Id,
    pub(crate) events: DeviceEvents,
    pub(crate) journal: Journal,
}

#[vtable]
impl<'bound> Provider for Mirror<'bound> {
    type Context = Context;
    type Pd = Pd;
    type Mr = Mr<'bound>;
    type Cq = Cq;
    type Qp = Qp<'bound>;

    const DRIVER_ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;

    fn query_device(&self, _: Sleepable, udata: Option<Udata<'_>>) -> Result<device::Attributes> {
        if let Some(udata) = udata {
            self.journal.hand_over(udata)?;
        }
        let mut it = device::Attributes::default();
        it.capabilities = Capability::SrqResize | Capability::Xrc | Capability::WindowsType2B;
        it.page_sizes = kernel::page::PAGE_SIZE as u64;
        (it.max_qp_wr, it.max_cqe) = (4096, 4096);
        (it.max_send_sge, it.max_recv_sge, it.max_read_sge) = (4, 4, 4);
        // No two are equal, so that a process sees one that has gone astray.
        it.max_mw = 11;
        it.max_multicast_groups = 12;
        it.max_multicast_members = 13;
        it.max_multicast_attachments = 14;
        it.max_moderation_count = 15;
        it.max_moderation_period = 16;
        Ok(it)
    }

    fn query_port(&self, _: Sleepable, port: u32) -> Result<port::Attributes> {
        let mut attributes = port::Attributes::default();
        attributes.state = port::State::Active;
        attributes.max_message_size = 1000 * port;
        Ok(attributes)
    }

    fn query_pkey(&self, _: Sleepable, _port: u32, _index: u16) -> Result<u16> {
        Ok(0xffff)
    }

    fn query_gid(&self, _: Sleepable, port: u32, index: u16) -> Result<Gid> {
        let gid = 0xfe80 << 112 | u128::from(port) << 16 | u128::from(index);
        Ok(Gid(gid.to_be_bytes()))
    }

    fn query_port_speed(&self, _: Sleepable, port: u32) -> Result<u64> {
        Ok(u64::from(port) << 40)
    }

    fn modify_device(&self, _: Sleepable, change: &device::Change) -> Result {
        let description = change.description.as_ref().ok_or(EOPNOTSUPP)?;
        // Refusing one that fills the field gives a process a way to see a refusal.
        let text = CStr::from_bytes_until_nul(description).or(Err(ENOSPC))?;
        note!(self.journal, "description {text}");
        Ok(())
    }

    fn modify_port(&self, _: Sleepable, port: u32, change: &port::Change) -> Result {
        let (set, clear) = (change.set_capabilities, change.clear_capabilities);
        note!(self.journal, "port {port} set {set:#x} clear {clear:#x}");
        Ok(())
    }
}
