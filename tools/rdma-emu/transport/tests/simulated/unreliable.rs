// SPDX-License-Identifier: GPL-2.0

//! Unreliable connections and datagrams.

use rdma_emu_memory::{Access, Region};
use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

/// Where the BTH's flags are in a frame over IPv4.
const BTH_FLAGS: usize = 14 + 20 + 8 + 1;

#[test]
fn uc_sends_are_cut_at_the_mtu_and_never_acknowledged() {
    for (length, opcodes) in [(0, &[0x24][..]), (1024, &[0x24]), (2048, &[0x20, 0x22])] {
        let mut net = Net::new(Service::Uc);
        let data = net.a.fill(0, length);
        net.b.post_receive(0, length);
        net.a.post(SEND, 0, length);
        net.run();
        assert_eq!(net.opcodes(), opcodes);
        assert_eq!(
            (net.a.statuses(), net.b.arrivals()),
            (vec![Success], vec![Ok(length)])
        );
        assert_eq!(net.b.bytes(0, length), data);
    }
}

#[test]
fn uc_immediate_and_solicited_bit_go_last_across_the_psn_wrap() {
    let last = Psn::new(0xff_ffff);
    let mut net = Net::with(Service::Uc, |qp| {
        (qp.send_psn, qp.receive_psn) = (last, last)
    });
    let extra = Extra::Immediate(*b"wxyz");
    net.b.post_receive(0, 4096);
    net.a.post(Operation::Send(extra), 0, 2049).solicited = true;
    net.run();

    let seen = net.packets().into_iter().map(
        |Packet {
             header, payload, ..
         }| {
            (
                header.opcode(),
                header.psn.get(),
                payload.len(),
                header.solicited,
            )
        },
    );
    assert_eq!(
        Vec::from_iter(seen),
        [
            (0x20, 0xff_ffff, 1024, false),
            (0x21, 0, 1024, false),
            (0x23, 1, 1, true)
        ]
    );
    assert_eq!((net.frames[2][BTH_FLAGS] >> 4) & 3, 3);
    let received = net.b.queues.received[0].result.unwrap();
    assert_eq!(
        (received.length, received.extra, received.solicited),
        (2049, extra, true)
    );
}

#[test]
fn a_plain_uc_write_announces_its_length_and_is_never_solicited() {
    let mut net = Net::new(Service::Uc);
    let data = net.a.fill(0, 1025);
    net.a.post(net.b.write_to(9), 0, 1025).solicited = true;
    net.run();
    assert_eq!(net.opcodes(), [0x26, 0x28]);
    assert!(
        matches!(net.packets()[0].header.body, Body::Write { target: Some(target), .. } if target.length == 1025)
    );
    assert!(net.packets().iter().all(|packet| !packet.header.solicited));
    assert_eq!(net.b.bytes(9, 1025), data);
}

#[test]
fn the_error_state_flushes_uc_requests_in_order() {
    let mut net = Net::new(Service::Uc);
    for _ in 0..3 {
        net.a.post(SEND, 0, 1);
    }
    net.a.set_state(State::Error);
    net.run();
    let seen = net
        .a
        .queues
        .sent
        .iter()
        .map(|completion| (completion.request.id, completion.status));
    assert_eq!(
        Vec::from_iter(seen),
        [(0, Flushed), (1, Flushed), (2, Flushed)]
    );
    assert!(net.frames.is_empty());
}

#[test]
fn a_uc_message_with_a_gap_vanishes_and_leaves_its_receive_to_the_next() {
    for lost in 0..3 {
        let mut net = Net::new(Service::Uc);
        net.lose_once(move |header| header.psn.get() == lost);
        let data = net.a.fill(0x1000, 2500);
        net.b.post_receive(0x2000, 4096);
        net.b.post_receive(0x4000, 4096);
        net.a.post(SEND, 0, 3000);
        net.a.post(SEND, 0x1000, 2500);
        net.run();
        assert_eq!(net.b.arrivals(), [Ok(2500)]);
        assert_eq!(net.b.bytes(0x2000, 2500), data);
        assert_eq!(net.b.count(Counter::RxDropSequence), 2 - u64::from(lost));
    }
}

#[test]
fn uc_local_operations_keep_their_place_and_take_no_psn() {
    let mut net = Net::new(Service::Uc);
    let key = net.a.add_region(Region::Fast {
        max_pages: 16,
        mapping: None,
    });
    net.a.post(
        Operation::Register {
            key,
            mapping: Some(mapping(65536, Access::all())),
        },
        0,
        0,
    );
    net.a.post(net.b.write_to(0), 0, 65536).segments[0].key = key;
    net.a.post(Operation::Invalidate(key), 0, 0);
    net.a.post(net.b.write_to(0), 0, 1);
    net.a.post(Operation::Invalidate(net.a.key), 0, 0);
    net.run();
    assert_eq!(
        net.a.statuses(),
        [Success, Success, Success, Success, LocalProtection]
    );
    assert!(
        net.packets()
            .iter()
            .map(|packet| packet.header.psn.get())
            .eq(0..65)
    );
}

#[test]
fn uc_has_no_reads_atomics_or_remote_invalidation() {
    let mut net = Net::new(Service::Uc);
    for operation in [
        net.b.read_from(0),
        net.b.atomic_on(0, Atomic::FetchAdd(1)),
        Operation::Send(Extra::Invalidate(1)),
    ] {
        net.a.post(operation, 0, 8);
        net.run();
        assert_eq!(net.a.attributes().state, State::SendError);
        net.a.set_state(State::ReadyToSend);
    }
    assert_eq!(net.a.statuses(), [LocalOperation; 3]);
    assert!(net.frames.is_empty());
}

#[test]
fn a_bad_uc_write_costs_the_receiver_nothing() {
    let mut net = Net::new(Service::Uc);
    net.a.post(net.b.write_to(MEMORY), 0, 1);
    net.a.post(SEND, 0, 1);
    net.run();
    assert_eq!(
        [Counter::RxDropAccess, Counter::RxDropNoReceive].map(|cause| net.b.count(cause)),
        [1, 1]
    );
    assert_eq!(net.b.attributes().state, State::ReadyToSend);
}

#[test]
fn a_datagram_follows_the_network_header_that_it_came_with() {
    for (version, index, network, header_size) in [
        (Version::V2, IPV4, Network::Ipv4, 20),
        (Version::V2, IPV6, Network::Ipv6, 40),
        (Version::V1, IPV4, Network::Grh, 40),
    ] {
        let mut net = Net::new(Service::Ud);
        (
            net.a.transport.port_mut().version,
            net.b.transport.port_mut().version,
        ) = (version, version);
        let data = net.a.fill(0, 4095);
        net.b.post_receive(0, 40 + 4095);
        net.a.post(
            Operation::SendTo(datagram_to(1, index), Extra::Immediate([1; 4])),
            0,
            4095,
        );
        net.run();

        let Received {
            length,
            source_qp,
            route,
            ..
        } = net.b.queues.received[0].result.unwrap();
        assert_eq!(
            (length, source_qp, route.network, route.sgid),
            (40 + 4095, QP, network, gid(0, index))
        );
        assert_eq!(
            net.b.bytes(40 - header_size as u64, header_size as u32),
            net.frames[0][14..][..header_size]
        );
        assert_eq!(net.b.bytes(40, 4095), data);
    }
}

#[test]
fn a_ud_send_error_stops_sends_but_not_receives() {
    let mut net = Net::new(Service::Ud);
    let to = |node| Operation::SendTo(datagram_to(node, IPV4), Extra::None);
    net.a.post(to(1), 0, 4097);
    net.a.post(to(1), 0, 1);
    net.a.post_receive(0, 40);
    net.a.post_receive(0, 41);
    net.b.post(to(0), 0, 1);
    net.b.post(to(0), 0, 1);
    net.run();
    assert_eq!(net.a.statuses(), [LocalLength, Flushed]);
    assert_eq!(net.a.arrivals(), [Err(LocalLength), Ok(41)]);
}

#[test]
fn a_qkey_with_the_top_bit_stands_for_the_senders_own() {
    let mut net = Net::new(Service::Ud);
    net.b.post_receive(0, 40);
    net.a.post(
        Operation::SendTo(
            Datagram {
                qkey: 1 << 31,
                ..datagram_to(1, IPV4)
            },
            Extra::None,
        ),
        0,
        0,
    );
    net.run();
    assert_eq!(net.b.arrivals(), [Ok(40)]);
}

#[test]
fn the_gsi_qp_spends_no_receive_on_more_than_a_mad() {
    let mut net = Net::new(Service::Ud);
    net.b.open(GSI_QPN, Service::Ud, 0, |_| {});
    net.b.post_receive(0, 40 + 256);
    for length in [257, 256] {
        net.a.post(
            Operation::SendTo(
                Datagram {
                    dest_qp: GSI_QPN,
                    ..datagram_to(1, IPV4)
                },
                Extra::None,
            ),
            0,
            length,
        );
    }
    net.run();
    assert_eq!(net.b.arrivals(), [Ok(40 + 256)]);
}
