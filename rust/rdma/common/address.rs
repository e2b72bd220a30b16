// SPDX-License-Identifier: GPL-2.0

//! Addresses.

use crate::{
    bindings,
    support::net::MacAddress, //
};
use core::net::Ipv6Addr;

/// A global identifier, in network order. On RoCE v2 it is an IP address.
///
/// # Examples
///
/// ```
/// use core::net::Ipv4Addr;
/// use rdma::port::Gid;
///
/// let all_hosts = Gid(Ipv4Addr::new(224, 0, 0, 1).to_ipv6_mapped().octets());
/// assert!(all_hosts.is_multicast());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    /// Returns whether this names a group, in IPv6 or as a mapped IPv4 address.
    pub fn is_multicast(self) -> bool {
        Ipv6Addr::from(self.0).to_canonical().is_multicast()
    }

    pub(crate) fn from_raw(gid: bindings::ib_gid) -> Self {
        // SAFETY: Each member of the union covers all of its 16 bytes.
        Self(unsafe { gid.raw })
    }

    pub(crate) fn to_raw(self) -> bindings::ib_gid {
        bindings::ib_gid { raw: self.0 }
    }
}

/// The fields of a global route header, or of the IP header that stands in for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The destination.
    pub destination: Gid,
    /// The source, as an index into the port's GID table.
    pub source_index: u8,
    /// The flow label, as the caller gave it: it can have more than 20 bits.
    pub flow_label: u32,
    /// The hop limit.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
}

/// The path to a destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// The local port.
    pub port: u32,
    /// The service level.
    pub service_level: u8,
    /// The highest rate, as InfiniBand encodes it. Zero is the port's own.
    pub static_rate: u8,
    /// The global route, if there is one.
    pub route: Option<Route>,
    /// The next hop, if the address is for RoCE. The core resolves it for a process.
    pub mac: Option<MacAddress>,
}

impl Address {
    pub(crate) fn from_raw(raw: &bindings::rdma_ah_attr) -> Self {
        let grh = &raw.grh;
        Self {
            port: raw.port_num,
            service_level: raw.sl,
            static_rate: raw.static_rate,
            route: (u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0).then(|| Route {
                destination: Gid::from_raw(grh.dgid),
                source_index: grh.sgid_index,
                flow_label: grh.flow_label,
                hop_limit: grh.hop_limit,
                traffic_class: grh.traffic_class,
            }),
            mac: match raw.type_ {
                // SAFETY: The type says which member of the union is in use.
                bindings::RDMA_AH_ATTR_TYPE_ROCE => Some(unsafe { raw.__bindgen_anon_1.roce.dmac }),
                _ => None,
            },
        }
    }

    pub(crate) fn to_raw(self) -> bindings::rdma_ah_attr {
        let mut raw = bindings::rdma_ah_attr {
            port_num: self.port,
            sl: self.service_level,
            static_rate: self.static_rate,
            ..Default::default()
        };
        if let Some(route) = self.route {
            raw.ah_flags = bindings::IB_AH_GRH as u8;
            raw.grh.dgid = route.destination.to_raw();
            raw.grh.sgid_index = route.source_index;
            raw.grh.flow_label = route.flow_label;
            raw.grh.hop_limit = route.hop_limit;
            raw.grh.traffic_class = route.traffic_class;
        }
        if let Some(dmac) = self.mac {
            raw.type_ = bindings::RDMA_AH_ATTR_TYPE_ROCE;
            raw.__bindgen_anon_1.roce = bindings::roce_ah_attr { dmac };
        }
        raw
    }
}
