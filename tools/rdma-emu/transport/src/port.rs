// SPDX-License-Identifier: GPL-2.0

//! A port's addresses, and how a path becomes a route.

use std::net::Ipv6Addr;

use crate::wire::{Mac, Network, Route, Version, Vlan};
use crate::{MULTICAST_QPN, Mtu};

/// An entry of the GID table: an address of the NIC, or of an interface on top of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    pub address: Ipv6Addr,
    /// The interface's MAC, if that is not the port's.
    pub mac: Option<Mac>,
    pub vlan: Option<u16>,
}

impl From<Ipv6Addr> for Gid {
    fn from(address: Ipv6Addr) -> Self {
        Self {
            address,
            mac: None,
            vlan: None,
        }
    }
}

impl Gid {
    /// Tells whether a packet along `route` is for this address. VLANs are separate networks.
    pub(crate) fn is_end_of(&self, route: &Route) -> bool {
        self.address == route.dgid && self.vlan == route.vlan.map(|vlan| vlan.id)
    }
}

/// The local end of every path.
#[derive(Clone, Debug)]
pub struct Port {
    pub mac: Mac,
    pub version: Version,
    /// The largest path MTU.
    pub mtu: Mtu,
    /// The NIC's MTU. A longer packet is dropped, whichever way it goes.
    pub link_mtu: usize,
    /// It ends at the highest index that was ever filled, which keeps searches short.
    pub gids: Vec<Option<Gid>>,
    pub pkeys: Vec<u16>,
}

/// An address vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub dmac: Mac,
    pub dgid: Ipv6Addr,
    pub sgid_index: u8,
    /// Its low three bits are the priority on a VLAN.
    pub service_level: u8,
    pub traffic_class: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
}

/// Why nothing can be sent along a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("GID index {0} is empty or beyond the table")]
    NoGid(u8),
    #[error("the destination is a multicast address, but the QP number is not 0xffffff")]
    Multicast,
    #[error("one GID is IPv4 and the other is IPv6")]
    MixedFamilies,
}

const FLOW_LABEL_MASK: u32 = 0xf_ffff;
const PRIORITY_MASK: u8 = 7;
const ECN_MASK: u8 = 3;
const ECN_CAPABLE: u8 = 2;

/// What the RDMA core leaves for headers when it derives a port's MTU from its link's.
const HEADER_ROOM: usize = 96;

/// Tells whether two P_Keys name the same partition, and one is a full member's.
pub fn pkeys_match(a: u16, b: u16) -> bool {
    const FULL_MEMBER: u16 = 0x8000;
    a & !FULL_MEMBER != 0 && (a ^ b) & !FULL_MEMBER == 0 && (a | b) & FULL_MEMBER != 0
}

/// Picks a UDP source port as the RDMA core does, so that a flow keeps to one way through a
/// network. Without a label the QP numbers make one, the same in both directions.
fn source_port(flow_label: u32, (local_qp, remote_qp): (u32, u32)) -> u16 {
    let label = if flow_label == 0 {
        let mut hash = u64::from(local_qp) * u64::from(remote_qp);
        hash ^= hash >> 20;
        hash ^= hash >> 40;
        hash as u32 & FLOW_LABEL_MASK
    } else {
        flow_label
    };
    0xc000 | (label ^ (label >> 14)) as u16
}

impl Port {
    /// Fills or empties an entry of the GID table.
    pub fn set_gid(&mut self, index: u8, gid: Option<Gid>) {
        let index = usize::from(index);
        self.gids.resize(self.gids.len().max(index + 1), None);
        self.gids[index] = gid;
    }

    /// Returns the largest MTU whose packets all fit the link, which limits a datagram.
    pub fn active_mtu(&self) -> Mtu {
        let fits = |mtu: &Mtu| mtu.bytes() as usize + HEADER_ROOM <= self.link_mtu;
        let largest = Mtu::ALL.into_iter().rev().find(fits);
        largest.unwrap_or_default().min(self.mtu)
    }

    /// Tells whether frames for `mac` are for this port.
    pub fn has_mac(&self, mac: Mac) -> bool {
        mac == self.mac || self.gids.iter().flatten().any(|gid| gid.mac == Some(mac))
    }

    /// Tells whether the port has an address on the VLAN of `route`, or on none if that has none.
    pub(crate) fn shares_network(&self, route: &Route) -> bool {
        let vlan = route.vlan.map(|vlan| vlan.id);
        self.gids.iter().flatten().any(|gid| gid.vlan == vlan)
    }

    pub(crate) fn gid(&self, index: u8) -> Result<Gid, PathError> {
        let entry = self.gids.get(usize::from(index));
        entry.copied().flatten().ok_or(PathError::NoGid(index))
    }

    /// Returns the route of packets along `path` between a local and a remote QP.
    pub fn route(&self, path: &Path, qps: (u32, u32)) -> Result<Route, PathError> {
        let source = self.gid(path.sgid_index)?;
        let (sgid, priority) = (source.address, path.service_level & PRIORITY_MASK);
        if path.dgid.to_canonical().is_multicast() && qps.1 != MULTICAST_QPN {
            return Err(PathError::Multicast);
        }
        let network = match (
            self.version,
            sgid.to_ipv4_mapped(),
            path.dgid.to_ipv4_mapped(),
        ) {
            (Version::V1, _, _) => Network::Grh,
            (Version::V2, Some(_), Some(_)) => Network::Ipv4,
            (Version::V2, None, None) => Network::Ipv6,
            (Version::V2, _, _) => return Err(PathError::MixedFamilies),
        };
        let flow_label = path.flow_label & FLOW_LABEL_MASK;
        let mut route = Route {
            network,
            smac: source.mac.unwrap_or(self.mac),
            dmac: path.dmac,
            vlan: source.vlan.map(|id| Vlan { id, priority }),
            sgid,
            dgid: path.dgid,
            traffic_class: path.traffic_class,
            flow_label: if network == Network::Ipv4 {
                0
            } else {
                flow_label
            },
            hop_limit: path.hop_limit,
            source_port: 0,
        };
        if self.version == Version::V2 {
            route.source_port = source_port(flow_label, qps);
            // Setting a bit in ECT(1) would turn it into "congestion experienced".
            if route.traffic_class & ECN_MASK == 0 {
                route.traffic_class |= ECN_CAPABLE;
            }
        }
        Ok(route)
    }
}
