// SPDX-License-Identifier: GPL-2.0

//! Ethernet frames around transport packets: RoCEv1, and RoCEv2 over IPv4 and IPv6.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use etherparse::{
    EtherType, Ethernet2Header, IpDscp, IpEcn, IpNumber, Ipv4Header, Ipv6FlowLabel, Ipv6Header,
    SingleVlanHeader, UdpHeader, VlanId, VlanPcp,
};

use super::header::{BTH_SIZE, padding};
use super::{Body, Header};

/// The room for the network header at the start of a UD receive buffer.
pub const GRH_SIZE: usize = 40;

const ROCE_V1: EtherType = EtherType(0x8915);
const GRH_NEXT_HEADER: IpNumber = IpNumber(0x1b);
const ROCE_V2_PORT: u16 = 4791;
const ICRC_SIZE: usize = 4;

/// An Ethernet address.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// Tells whether this names a group, and so no single port.
    pub fn is_multicast(self) -> bool {
        self.0[0] & 1 != 0
    }

    /// Returns the modified EUI-64 of the address, which GUIDs and link-local GIDs are made of.
    pub fn eui64(self) -> [u8; 8] {
        let [a, b, c, d, e, f] = self.0;
        [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
    }
}

impl FromStr for Mac {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let byte = |digits: &str| {
            let valid = digits.len() == 2 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u8::from_str_radix(digits, 16).ok().filter(|_| valid)
        };
        let bytes: Option<Vec<u8>> = text.split(':').map(byte).collect();
        let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
        bytes
            .map(Self)
            .ok_or("expected six hexadecimal bytes, as in 52:54:00:12:34:56")
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl fmt::Debug for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A version of RoCE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

/// What lies between the Ethernet header and the BTH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// InfiniBand's global route header, for RoCEv1.
    Grh,
    /// IPv4 and UDP. Both GIDs are IPv4-mapped, and there is no flow label.
    Ipv4,
    /// IPv6 and UDP.
    Ipv6,
}

/// An 802.1Q tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vlan {
    /// From 1 to 4094.
    pub id: u16,
    /// From 0 to 7.
    pub priority: u8,
}

/// The contents of the headers before the BTH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub network: Network,
    pub smac: Mac,
    pub dmac: Mac,
    pub vlan: Option<Vlan>,
    pub sgid: Ipv6Addr,
    pub dgid: Ipv6Addr,
    pub traffic_class: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub source_port: u16,
}

/// What an ICRC covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IcrcStyle {
    Standard,
    /// Soft-RoCE takes a flush's transport headers for its payload too, and so sums them twice.
    /// It drops a flush that has the standard ICRC.
    SoftRoceFlush,
}

/// Why a frame is no RoCE packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a header is truncated, inconsistent or unknown")]
    Malformed,
    #[error("the ICRC is wrong")]
    Icrc,
}

/// A RoCE packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    pub route: Route,
    pub header: Header,
    /// At most 4096 bytes when sent.
    pub payload: &'a [u8],
}

/// Splits off the Ethernet header and any tag. The header gets the type of what follows both.
fn decode_link(frame: &[u8]) -> Option<(Ethernet2Header, Option<Vlan>, &[u8])> {
    let (mut ethernet, rest) = Ethernet2Header::from_slice(frame).ok()?;
    if ethernet.ether_type != EtherType::VLAN_TAGGED_FRAME {
        return Some((ethernet, None, rest));
    }
    let (tag, rest) = SingleVlanHeader::from_slice(rest).ok()?;
    ethernet.ether_type = tag.ether_type;
    let (id, priority) = (tag.vlan_id.value(), tag.pcp.value());
    // A tag with ID 0 only gives an untagged frame a priority.
    Some((ethernet, (id != 0).then_some(Vlan { id, priority }), rest))
}

/// Returns whom `frame` is for, if it is RoCE of this `version`, however damaged otherwise.
pub fn roce_destination(frame: &[u8], version: Version) -> Option<Mac> {
    let (ethernet, _, packet) = decode_link(frame)?;
    let is_roce_udp = |protocol: u8, udp: usize| {
        IpNumber(protocol) == IpNumber::UDP
            && packet.get(udp + 2..udp + 4) == Some(&ROCE_V2_PORT.to_be_bytes())
    };
    let is_roce = match (version, ethernet.ether_type, packet) {
        (Version::V1, ROCE_V1, _) => true,
        (Version::V2, EtherType::IPV4, &[length, _, _, _, _, _, high, low, _, protocol, ..]) => {
            // Only a datagram's first fragment has ports.
            high & 0x1f == 0 && low == 0 && is_roce_udp(protocol, usize::from(length & 0xf) * 4)
        }
        (Version::V2, EtherType::IPV6, &[_, _, _, _, _, _, protocol, ..]) => {
            is_roce_udp(protocol, Ipv6Header::LEN)
        }
        _ => false,
    };
    is_roce.then_some(Mac(ethernet.destination))
}

impl Network {
    fn ip_size(self) -> usize {
        match self {
            Self::Ipv4 => Ipv4Header::MIN_LEN,
            Self::Ipv6 | Self::Grh => Ipv6Header::LEN,
        }
    }

    fn udp_size(self) -> usize {
        match self {
            Self::Ipv4 | Self::Ipv6 => UdpHeader::LEN,
            Self::Grh => 0,
        }
    }

    /// Computes the ICRC of `packet`, which runs from the network header through a BTH at least.
    fn icrc(self, packet: &[u8], style: IcrcStyle) -> [u8; ICRC_SIZE] {
        let bth = self.ip_size() + self.udp_size();
        let (headers, rest) = packet.split_at(bth + BTH_SIZE);

        // Ones stand in for InfiniBand's local route header, and for all that routers may change.
        let mut buffer = [0xff; 8 + Ipv6Header::LEN + UdpHeader::LEN + BTH_SIZE];
        let masked = &mut buffer[8..][..headers.len()];
        masked.copy_from_slice(headers);
        let variant: &[usize] = match self {
            Self::Ipv4 => &[1, 8, 10, 11, bth - 2, bth - 1, bth + 4],
            Self::Ipv6 => &[1, 2, 3, 7, bth - 2, bth - 1, bth + 4],
            Self::Grh => &[1, 2, 3, 7, bth + 4],
        };
        variant.iter().for_each(|&index| masked[index] = 0xff);
        if self != Self::Ipv4 {
            masked[0] |= 0x0f;
        }

        let mut crc = crc32fast::Hasher::new();
        crc.update(&buffer[..8 + headers.len()]);
        crc.update(rest);
        if style == IcrcStyle::SoftRoceFlush {
            crc.update(&packet[bth..]);
        }
        crc.finalize().to_le_bytes()
    }
}

impl Route {
    /// Returns the network header for `transport_len` bytes from the BTH through the ICRC. An
    /// IPv4 header takes the second half.
    fn network_header(&self, transport_len: usize) -> [u8; GRH_SIZE] {
        let payload_length = (self.network.udp_size() + transport_len) as u16;
        if self.network != Network::Ipv4 {
            let header = Ipv6Header {
                traffic_class: self.traffic_class,
                flow_label: Ipv6FlowLabel::try_new(self.flow_label).unwrap_or_default(),
                payload_length,
                next_header: match self.network {
                    Network::Grh => GRH_NEXT_HEADER,
                    _ => IpNumber::UDP,
                },
                hop_limit: self.hop_limit,
                source: self.sgid.octets(),
                destination: self.dgid.octets(),
            };
            return header.to_bytes();
        }
        let mut header = Ipv4Header {
            dscp: IpDscp::try_new(self.traffic_class >> 2).unwrap_or_default(),
            ecn: IpEcn::try_new(self.traffic_class & 3).unwrap_or_default(),
            total_len: payload_length.saturating_add(Ipv4Header::MIN_LEN_U16),
            dont_fragment: true,
            time_to_live: self.hop_limit,
            protocol: IpNumber::UDP,
            source: (self.sgid.to_bits() as u32).to_be_bytes(),
            destination: (self.dgid.to_bits() as u32).to_be_bytes(),
            ..Default::default()
        };
        header.header_checksum = header.calc_header_checksum();
        let mut bytes = [0; GRH_SIZE];
        bytes[GRH_SIZE - Ipv4Header::MIN_LEN..].copy_from_slice(&header.to_bytes());
        bytes
    }

    /// Returns the network header as the receiver of a datagram gets it.
    pub(crate) fn grh(&self, header: &Header, payload_len: usize) -> [u8; GRH_SIZE] {
        let padded = payload_len + padding(payload_len);
        self.network_header(header.size() + padded + ICRC_SIZE)
    }

    /// Tells whether a packet fits a link that carries `link_mtu` bytes after its own headers.
    pub(crate) fn fits(&self, header: &Header, payload_len: usize, link_mtu: usize) -> bool {
        let outer = self.network.ip_size() + self.network.udp_size() + ICRC_SIZE;
        outer + header.size() + payload_len + padding(payload_len) <= link_mtu
    }

    /// Returns the route, and the packet from its network header through its ICRC.
    fn decode(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (ethernet, vlan, packet) = decode_link(frame)?;
        let (network, ip) = match ethernet.ether_type {
            EtherType::IPV4 => (Network::Ipv4, decode_ipv4(packet)?),
            EtherType::IPV6 => (Network::Ipv6, Ipv6Header::from_slice(packet).ok()?.0),
            ROCE_V1 => (Network::Grh, Ipv6Header::from_slice(packet).ok()?.0),
            _ => return None,
        };
        // Anything beyond the stated length is Ethernet's padding.
        let packet = packet.get(..network.ip_size() + usize::from(ip.payload_length))?;
        let (sgid, dgid) = (Ipv6Addr::from(ip.source), Ipv6Addr::from(ip.destination));

        let source_port = if network == Network::Grh {
            (ip.next_header == GRH_NEXT_HEADER).then_some(0)?
        } else {
            let (udp, _) = UdpHeader::from_slice(&packet[network.ip_size()..]).ok()?;
            // An IPv6 packet must not pass for one between IPv4 hosts.
            let is_ipv4 = |gid: Ipv6Addr| gid.to_ipv4_mapped().is_some();
            let valid = ip.next_header == IpNumber::UDP
                && udp.destination_port == ROCE_V2_PORT
                && udp.length == ip.payload_length
                && (network == Network::Ipv4 || !(is_ipv4(sgid) || is_ipv4(dgid)));
            valid.then_some(udp.source_port)?
        };
        let route = Self {
            network,
            smac: Mac(ethernet.source),
            dmac: Mac(ethernet.destination),
            vlan,
            sgid,
            dgid,
            traffic_class: ip.traffic_class,
            flow_label: ip.flow_label.value(),
            hop_limit: ip.hop_limit,
            source_port,
        };
        Some((route, packet))
    }
}

/// Checks an IPv4 header, and returns the IPv6 header that says the same.
fn decode_ipv4(packet: &[u8]) -> Option<Ipv6Header> {
    let (ip, _) = Ipv4Header::from_slice(packet).ok()?;
    let valid = ip.options.is_empty()
        && !ip.is_fragmenting_payload()
        && ip.header_checksum == ip.calc_header_checksum();
    valid.then_some(Ipv6Header {
        traffic_class: (ip.dscp.value() << 2) | ip.ecn.value(),
        flow_label: Ipv6FlowLabel::ZERO,
        payload_length: ip.payload_len().ok()?,
        next_header: ip.protocol,
        hop_limit: ip.time_to_live,
        source: Ipv4Addr::from(ip.source).to_ipv6_mapped().octets(),
        destination: Ipv4Addr::from(ip.destination).to_ipv6_mapped().octets(),
    })
}

impl<'a> Packet<'a> {
    /// Checks and parses an Ethernet frame that has no frame check sequence.
    pub fn decode(frame: &'a [u8]) -> Result<Self, FrameError> {
        let (route, packet) = Route::decode(frame).ok_or(FrameError::Malformed)?;
        let bth = route.network.ip_size() + route.network.udp_size();
        let (packet, icrc) = packet
            .split_last_chunk()
            .filter(|(packet, _)| packet.len() >= bth + BTH_SIZE)
            .ok_or(FrameError::Malformed)?;
        let decoded = Header::decode(&packet[bth..]);
        let is_flush = decoded.is_some_and(|(header, _)| matches!(header.body, Body::Flush(_)));
        let has = |style| *icrc == route.network.icrc(packet, style);
        if !(has(IcrcStyle::Standard) || is_flush && has(IcrcStyle::SoftRoceFlush)) {
            return Err(FrameError::Icrc);
        }
        let (header, payload) = decoded.ok_or(FrameError::Malformed)?;
        Ok(Self {
            route,
            header,
            payload,
        })
    }

    /// Replaces the contents of `frame` with the packet's Ethernet frame.
    pub fn encode(&self, frame: &mut Vec<u8>) {
        self.encode_in_style(frame, IcrcStyle::Standard);
    }

    /// Does as [`Self::encode`], with another ICRC.
    pub fn encode_in_style(&self, frame: &mut Vec<u8>, style: IcrcStyle) {
        let (route, network) = (&self.route, self.route.network);
        let ether_type = match network {
            Network::Grh => ROCE_V1,
            Network::Ipv4 => EtherType::IPV4,
            Network::Ipv6 => EtherType::IPV6,
        };
        let tag = route.vlan.map(|vlan| SingleVlanHeader {
            pcp: VlanPcp::try_new(vlan.priority).unwrap_or_default(),
            drop_eligible_indicator: false,
            vlan_id: VlanId::try_new(vlan.id).unwrap_or_default(),
            ether_type,
        });
        let ethernet = Ethernet2Header {
            source: route.smac.0,
            destination: route.dmac.0,
            ether_type: match tag {
                Some(_) => EtherType::VLAN_TAGGED_FRAME,
                None => ether_type,
            },
        };
        frame.clear();
        frame.extend(ethernet.to_bytes());
        frame.extend(tag.iter().flat_map(SingleVlanHeader::to_bytes));

        let start = frame.len();
        let udp = start + network.ip_size();
        let bth = udp + network.udp_size();
        frame.resize(bth, 0);
        self.header.encode(self.payload.len(), frame);
        debug_assert_eq!(frame.len(), bth + self.header.size());
        frame.extend_from_slice(self.payload);
        frame.resize(frame.len() + padding(self.payload.len()), 0);

        let transport_len = frame.len() - bth + ICRC_SIZE;
        let ip = route.network_header(transport_len);
        frame[start..udp].copy_from_slice(&ip[GRH_SIZE - network.ip_size()..]);
        if network != Network::Grh {
            let header = UdpHeader {
                source_port: route.source_port,
                destination_port: ROCE_V2_PORT,
                length: (UdpHeader::LEN + transport_len) as u16,
                // RoCEv2 relies on the ICRC instead, over IPv6 too.
                checksum: 0,
            };
            frame[udp..bth].copy_from_slice(&header.to_bytes());
        }
        frame.extend(network.icrc(&frame[start..], style));
    }
}
