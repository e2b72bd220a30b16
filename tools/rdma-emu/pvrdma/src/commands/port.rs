// SPDX-License-Identifier: GPL-2.0

//! Commands about the port: attributes, P_Keys, GIDs, groups and counters.

use std::net::Ipv6Addr;

use rdma_emu_transport::wire::{Mac, Service};
use rdma_emu_transport::{Counter, GSI_QPN, Gid, MAX_MESSAGE_SIZE};

use super::{Commands, Outcome, Response};
use crate::abi::{LinkBind, NO_VLAN};
use crate::limits::GID_TABLE_LEN;
use crate::refusal::{Refusal, ensure};
use crate::{Features, abi};

const PHYSICAL_POLLING: u8 = 2;
const PHYSICAL_LINK_UP: u8 = 5;

pub(super) fn check_port(number: u8) -> Result<(), Refusal> {
    ensure(number == 1, "there is only port 1")
}

impl Commands<'_> {
    /// Only a fault takes the port down. Its link is the paired NIC's, which the driver sees for itself.
    pub(super) fn query_port(&mut self, command: abi::QueryPort) -> Outcome {
        check_port(command.port_num)?;
        let (port, counters) = (self.transport.port(), self.transport.counters());
        let count = |counter| counters[counter].try_into().unwrap_or(u32::MAX);
        let (state, phys_state) = match self.objects.link_down {
            true => (abi::PORT_DOWN, PHYSICAL_POLLING),
            false => (abi::PORT_ACTIVE, PHYSICAL_LINK_UP),
        };
        Ok(Response::new(&abi::PortAttr {
            state,
            max_mtu: port.mtu as u32,
            active_mtu: port.active_mtu() as u32,
            gid_tbl_len: GID_TABLE_LEN,
            port_cap_flags: abi::PORT_CM_SUP,
            max_msg_sz: MAX_MESSAGE_SIZE,
            bad_pkey_cntr: count(Counter::RxDropPkey),
            qkey_viol_cntr: count(Counter::RxDropQkey),
            pkey_tbl_len: port.pkeys.len() as u16,
            max_vl_num: 1,
            active_width: abi::WIDTH_4X,
            active_speed: abi::SPEED_EDR,
            phys_state,
            ..Default::default()
        }))
    }

    pub(super) fn query_pkey(&mut self, command: abi::QueryPkey) -> Outcome {
        check_port(command.port_num)?;
        let pkey = self.transport.port().pkeys.get(usize::from(command.index));
        Ok(Response::new(pkey.ok_or(Refusal::Invalid(
            "the index is beyond the P_Key table",
        ))?))
    }

    fn set_gid(&mut self, index: u32, gid: Option<Gid>) -> Outcome {
        ensure(index < GID_TABLE_LEN, "the index is beyond the GID table")?;
        self.transport.port_mut().set_gid(index as u8, gid);
        Ok(None)
    }

    pub(super) fn create_bind(
        &mut self,
        LinkBind {
            base: command, mac, ..
        }: LinkBind,
    ) -> Outcome {
        // Version 17 predates the field.
        let has_type = self.objects.version >= abi::ROCEV2_VERSION;
        ensure(
            !has_type || command.gid_type == self.options.gid_type(),
            "the GID is for another RoCE version",
        )?;
        let mut gid = Gid::from(Ipv6Addr::from(command.new_gid));
        if self.objects.features.contains(Features::LINK) {
            ensure(command.vlan <= NO_VLAN, "the VLAN ID is out of range")?;
            ensure(!Mac(mac).is_multicast(), "the MAC is a multicast address")?;
            gid.vlan = (1..NO_VLAN)
                .contains(&command.vlan)
                .then_some(command.vlan as u16);
            gid.mac = (mac != [0; 6]).then_some(Mac(mac));
        }
        self.set_gid(command.index, Some(gid))
    }

    pub(super) fn destroy_bind(&mut self, index: u32) -> Outcome {
        self.set_gid(index, None)
    }

    pub(super) fn query_counters(&mut self, (): ()) -> Outcome {
        self.require(Features::COUNTERS)?;
        let values = self.transport.counters().values();
        // The count's word and the zero after it.
        Ok(Response::new(&*[&[values.len() as u64], values].concat()))
    }

    /// Returns the number of a QP that can be in the group `gid`, and that group.
    fn member(&mut self, handle: u32, gid: [u8; 16]) -> Result<(u32, Ipv6Addr), Refusal> {
        self.require(Features::MULTICAST)?;
        let (qpn, group) = (self.objects.qp_number(handle), Ipv6Addr::from(gid));
        let is_for_datagrams = self.objects.qps.get(qpn)?.service == Service::Ud;
        ensure(
            is_for_datagrams && qpn != GSI_QPN,
            "only a UD QP can be in a group",
        )?;
        ensure(group.to_canonical().is_multicast(), "the GID is no group's")?;
        Ok((qpn, group))
    }

    pub(super) fn attach_group(&mut self, command: abi::AttachGroup) -> Outcome {
        let (qpn, group) = self.member(command.qp_handle, command.gid)?;
        let member = (qpn, self.objects.qps.get(qpn)?.hears_itself);
        let limits = (abi::MAX_GROUPS as usize, abi::MAX_GROUP_MEMBERS as usize);
        match self.transport.groups_mut().attach(group, member, limits) {
            true => Ok(None),
            false => Err(Refusal::Exhausted("groups or members")),
        }
    }

    pub(super) fn detach_group(&mut self, command: abi::DetachGroup) -> Outcome {
        let (qpn, group) = self.member(command.qp_handle, command.gid)?;
        self.transport.groups_mut().detach(qpn, Some(group));
        Ok(None)
    }
}
