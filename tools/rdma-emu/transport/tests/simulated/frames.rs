// SPDX-License-Identifier: GPL-2.0

//! The wire format, and frames that break it.

use proptest::prelude::*;
use rdma_emu_memory::Segment;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

/// Captured from Soft-RoCE: a fetch-and-add over IPv4.
const RXE_ATOMIC: &str = "525400000001525400000002080045000048ff3740004011b769c0000202c0000201\
    c19612b7003400001400ffff0000000e8043ecc30000556d9f25b00000001011000000000000000130303a30332e\
    302f5d53a1f9";

/// Captured from Soft-RoCE: a read request over IPv6.
const RXE_READ: &str = "52540000000152540000000286dd600000000028114020010db800000000000000000000\
    000220010db8000000000000000000000001fdb912b7002800000c00ffff00000008805336e100005604ccf9e260\
    00000a0b00000040da3d79de";

pub(crate) fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
        .collect()
}

/// Returns a network whose `b` awaits a send, and that send's frame.
fn pending_send(version: Version, index: u8) -> (Net, Vec<u8>) {
    let mut net = Net::new(Service::Rc);
    for (node, peer) in [(&mut net.a, 1), (&mut net.b, 0)] {
        node.transport.port_mut().version = version;
        node.open(QP, Service::Rc, peer, |qp| {
            qp.path = Some(path_to(peer, index))
        });
    }
    net.b.post_receive(0, 100);
    net.a.post(SEND, 0, 5);
    let frame = net.intercept();
    (net, frame)
}

const FRAMINGS: [(Version, u8); 3] = [
    (Version::V2, IPV4),
    (Version::V2, IPV6),
    (Version::V1, IPV6),
];

#[test]
fn soft_roces_frames_pass_the_icrc_and_decode() {
    let frame = bytes(RXE_ATOMIC);
    let Packet { route, header, .. } = Packet::decode(&frame).unwrap();
    assert_eq!(
        (route.sgid, route.dgid, route.source_port),
        (gid(1, IPV4), gid(0, IPV4), 0xc196)
    );
    assert_eq!(
        (header.dest_qp, header.psn.get(), header.ack_request),
        (0xe, 0x43_ecc3, true)
    );
    assert_eq!(
        header.body,
        Body::Atomic {
            address: 0x556d_9f25_b000,
            key: 0x1011,
            operation: Atomic::FetchAdd(1)
        }
    );

    let frame = bytes(RXE_READ);
    let Packet { route, header, .. } = Packet::decode(&frame).unwrap();
    assert_eq!((route.network, route.sgid), (Network::Ipv6, gid(1, IPV6)));
    assert_eq!(
        header.body,
        Body::Read(Segment {
            address: 0x5604_ccf9_e260,
            length: 64,
            key: 0xa0b
        })
    );
}

#[test]
fn roce_v1_has_its_ether_type_and_a_grh() {
    let (_, frame) = pending_send(Version::V1, IPV4);
    assert_eq!(
        frame[12..22],
        [0x89, 0x15, 0x60, 0, 0, 0, 0, 12 + 8 + 4, 0x1b, 64]
    );
    assert_eq!(frame[22..38], gid(0, IPV4).octets());
    assert_eq!(frame.len(), 14 + 40 + 12 + 8 + 4);
}

#[test]
fn a_truncated_frame_is_counted_or_left_to_the_nic() {
    for (version, index) in FRAMINGS {
        let (mut net, frame) = pending_send(version, index);
        let taken = (0..frame.len())
            .filter(|&len| net.b.receive(&frame[..len]))
            .count();
        assert!(taken >= 24);
        assert_eq!(net.b.count(Counter::RxDropMalformed), taken as u64);
        assert_eq!(net.b.arrivals(), []);

        // Ethernet may add bytes, though.
        net.b.receive(&[&frame[..], &[0; 7]].concat());
        assert_eq!(net.b.arrivals(), [Ok(5)]);
    }
}

#[test]
fn a_flipped_bit_is_caught_unless_a_router_may_flip_it() {
    for (version, index) in FRAMINGS {
        let (_, frame) = pending_send(version, index);
        let (bth, mut harmless) = (frame.len() - 24, Vec::new());
        for at in 14..frame.len() {
            let mut corrupt = frame.clone();
            corrupt[at] ^= 0x10;
            match Packet::decode(&corrupt) {
                Ok(_) => harmless.push(at),
                Err(error) => assert!(at < bth || error == FrameError::Icrc),
            }
        }
        // IPv4's variant fields are under its own checksum.
        let expected = match (version, index) {
            (Version::V2, IPV4) => vec![bth - 2, bth - 1, bth + 4],
            (Version::V2, _) => vec![15, 16, 17, 21, bth - 2, bth - 1, bth + 4],
            (Version::V1, _) => vec![15, 16, 17, 21, bth + 4],
        };
        assert_eq!(harmless, expected);
    }
}

#[test]
fn a_bad_icrc_is_dropped_and_counted() {
    let (mut net, mut frame) = pending_send(Version::V2, IPV4);
    *frame.last_mut().unwrap() ^= 1;
    assert!(net.b.receive(&frame));
    assert_eq!(
        (net.b.count(Counter::RxDropIcrc), net.b.arrivals()),
        (1, vec![])
    );
}

#[test]
fn other_traffic_is_left_to_the_nic() {
    let (mut net, frame) = pending_send(Version::V2, IPV4);
    // The destination MAC, the EtherType, the fragment offset, the protocol and the port.
    for at in [5, 13, 21, 23, 37] {
        let mut other = frame.clone();
        other[at] ^= 4;
        assert!(!net.b.receive(&other), "byte {at}");
    }
    assert!(!net.b.receive(&pending_send(Version::V1, IPV4).1));
    assert_eq!(net.b.transport.counters(), &Counters::default());
}

/// Replaces all from the BTH on in an IPv6 frame, and gives it the right lengths and ICRC. That is
/// done by the specification here, not by the code under test.
pub(crate) fn with_transport_bytes(frame: &[u8], transport: &[u8]) -> Vec<u8> {
    let mut frame = [&frame[..62], transport].concat();
    let length = (8 + transport.len() as u16 + 4).to_be_bytes();
    frame[18..20].copy_from_slice(&length);
    frame[58..60].copy_from_slice(&length);
    let mut masked = [&[0xff; 8], &frame[14..]].concat();
    masked[8] |= 0x0f;
    for at in [9, 10, 11, 15, 54, 55, 60] {
        masked[at] = 0xff;
    }
    [frame, crc32fast::hash(&masked).to_le_bytes().to_vec()].concat()
}

#[test]
fn the_migration_bit_is_ignored() {
    for bit in [0, 0x40] {
        let (mut net, frame) = pending_send(Version::V2, IPV6);
        let mut transport = frame[62..frame.len() - 4].to_vec();
        transport[1] = (transport[1] & !0x40) | bit;
        net.b.receive(&with_transport_bytes(&frame, &transport));
        assert_eq!(
            (net.b.arrivals(), net.b.queues.events),
            (vec![Ok(5)], vec![])
        );
    }
}

#[test]
fn exactly_the_known_opcodes_decode_and_encode_again() {
    let (_, frame) = pending_send(Version::V2, IPV6);
    let decodes = |&opcode: &u8| {
        (0..9).any(|words| {
            let bth = [opcode, 0x40, 0xff, 0xff, 0, 0, 0, 2, 0x80, 1, 2, 3];
            let frame =
                with_transport_bytes(&frame, &[&bth[..], &[0x1f, 1, 2, 3].repeat(words)].concat());
            let Ok(packet) = Packet::decode(&frame) else {
                return false;
            };
            assert_eq!(packet.header.opcode(), opcode);
            assert_eq!(Packet::decode(&altered(&frame, |_| {})), Ok(packet));
            true
        })
    };
    let reliable = || (0..=0x14).chain([0x16, 0x17, 0x1c, 0x1d]);
    let known = reliable()
        .chain(0x20..=0x2b)
        .chain([0x64, 0x65])
        .chain(reliable().map(|operation| 0xa0 | operation));
    assert_eq!(
        Vec::from_iter((0..=255).filter(decodes)),
        Vec::from_iter(known)
    );
}

#[test]
fn nonsense_with_a_good_icrc_never_loses_a_request_or_escapes_a_region() {
    let word = prop::sample::select(
        &[
            0u32,
            0,
            0,
            1,
            2,
            8,
            1024,
            0x1f00_0000,
            0x2100_0000,
            0x6000_0000,
            0x6200_0000,
            !0,
        ][..],
    );
    let packet = (
        0..0x1eu8,
        0..12u8,
        prop::collection::vec(word, 0..8),
        any::<bool>(),
    );
    proptest!(seeded(500), |(packets in prop::collection::vec(packet, 1..30))| {
        let (mut net, frame) = pending_send(Version::V2, IPV6);
        let (key, b) = (net.b.key, &mut net.b);
        b.transport.regions_mut().remove(0);
        let small = b.add_region(rdma_emu_memory::Region::Fixed(mapping(4096, rdma_emu_memory::Access::all())));
        b.key = small;
        for operation in [b.write_to(0), b.read_from(0), b.atomic_on(0, Atomic::FetchAdd(1)), SEND] {
            b.post(operation, 0, 2048);
        }
        for (opcode, psn, words, full) in packets {
            b.run_once();
            let mut transport = vec![opcode, 0, 0xff, 0xff, 0, 0, 0, QP as u8, 0, 0, 0, psn];
            transport.extend(words.iter().flat_map(|&word| if word == key { small } else { word }.to_be_bytes()));
            transport.resize(transport.len() + 1024 * usize::from(full), 0xee);
            assert!(b.receive(&with_transport_bytes(&frame, &transport)));
        }
        assert_eq!(b.count(Counter::RxDropIcrc), 0);
        net.fate = Box::new(|_| vec![]);
        net.run();
        assert_eq!(net.b.statuses().len(), 4);
        assert!(net.b.bytes(4096, 8192) == [0; 8192]);
    });
}
