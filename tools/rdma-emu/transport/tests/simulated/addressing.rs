// SPDX-License-Identifier: GPL-2.0

//! What goes into a packet's addresses, and what a receiver checks of them.

use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

fn send_along(path: Path) -> Net {
    let mut net = Net::new(Service::Ud);
    net.a.post(
        Operation::SendTo(
            Datagram {
                path,
                ..datagram_to(1, IPV4)
            },
            Extra::None,
        ),
        0,
        1,
    );
    net.run();
    net
}

#[test]
fn the_flow_label_picks_the_source_port() {
    for (flow_label, port) in [(1, 0xc001u16), (0x12345, 0xe341), (0xf_ffff, 0xffc0)] {
        for (index, udp) in [(IPV4, 34), (IPV6, 54)] {
            let net = send_along(Path {
                flow_label,
                ..path_to(1, index)
            });
            assert_eq!(net.frames[0][udp..][..2], port.to_be_bytes());
        }
    }
}

#[test]
fn packets_are_ecn_capable_but_never_marked_congested() {
    for (traffic_class, sent) in [(0x68, 0x6a), (0x69, 0x69)] {
        let net = send_along(Path {
            traffic_class,
            ..path_to(1, IPV4)
        });
        assert_eq!(net.frames[0][15], sent);
        let net = send_along(Path {
            traffic_class,
            flow_label: 0xfff1_2345,
            ..path_to(1, IPV6)
        });
        assert_eq!(net.frames[0][14..18], [0x66, (sent << 4) | 1, 0x23, 0x45]);
    }
}

#[test]
fn the_frame_goes_to_the_paths_mac_whatever_the_gid() {
    let dmac = "52:54:00:aa:bb:cc".parse().unwrap();
    for path in [
        path_to(1, IPV4),
        Path {
            dgid: "fe80::1".parse().unwrap(),
            ..path_to(1, IPV6)
        },
    ] {
        assert_eq!(send_along(Path { dmac, ..path }).frames[0][..6], dmac.0);
    }
}

#[test]
fn a_bad_path_fails_and_sends_nothing() {
    let good = path_to(1, IPV6);
    assert_eq!(send_along(good).a.statuses(), [Status::Success]);
    for path in [
        Path {
            sgid_index: 8,
            ..good
        },
        Path {
            sgid_index: 255,
            ..good
        },
        Path {
            sgid_index: 3,
            ..good
        },
        Path {
            sgid_index: IPV4,
            ..good
        },
        Path {
            dgid: "ff02::1".parse().unwrap(),
            ..good
        },
        Path {
            dgid: "::ffff:224.0.0.1".parse().unwrap(),
            ..path_to(1, IPV4)
        },
    ] {
        let net = send_along(path);
        assert_eq!(
            (net.a.statuses(), net.frames.len()),
            (vec![Status::LocalOperation], 0),
            "{path:?}"
        );

        let mut net = Net::new(Service::Rc);
        let result = net.a.transport.modify_qp(
            QP,
            Attributes {
                path: Some(path),
                ..net.a.attributes()
            },
        );
        assert!(matches!(result, Err(ModifyError::Path(_))), "{path:?}");
    }
}

#[test]
fn pkeys_need_one_partition_and_a_full_member() {
    for (own, sent, accepted) in [
        (0xffff, 0x7fff, true),
        (0x7fff, 0xffff, true),
        (0x7fff, 0x7fff, false),
        (0x8000, 0x8000, false),
        (0xffff, 0x8001, false),
    ] {
        let mut net = Net::new(Service::Uc);
        (
            net.a.transport.port_mut().pkeys[0],
            net.b.transport.port_mut().pkeys[0],
        ) = (sent, own);
        net.b.post_receive(0, 0);
        net.a.post(SEND, 0, 0);
        net.run();
        assert_eq!(net.b.arrivals().len(), usize::from(accepted));
        assert_eq!(net.b.count(Counter::RxDropPkey), u64::from(!accepted));
    }
}

#[test]
fn a_packet_that_fails_a_check_is_counted_and_changes_nothing() {
    type Change = fn(&mut Packet<'_>);
    let changes: [(Change, Counter); 6] = [
        (
            |packet| packet.route.sgid = gid(5, IPV4),
            Counter::RxDropAddress,
        ),
        (
            |packet| packet.route.dgid = gid(5, IPV4),
            Counter::RxDropAddress,
        ),
        (
            |packet| packet.route.dgid = gid(8, IPV4),
            Counter::RxDropAddress,
        ),
        (|packet| packet.header.pkey = 0x1234, Counter::RxDropPkey),
        (
            |packet| packet.header.dest_qp = 0xff_fffe,
            Counter::RxDropUnknownQp,
        ),
        (
            |packet| packet.header.service = Service::Uc,
            Counter::RxDropQpState,
        ),
    ];
    for (change, cause) in changes {
        let mut net = Net::new(Service::Rc);
        net.b.transport.port_mut().gids[1] = Some(gid(8, IPV4).into());
        net.b.post_receive(0, 1);
        net.a.post(SEND, 0, 1);
        let frame = net.intercept();

        assert!(net.b.receive(&altered(&frame, change)));
        net.b.run_once();
        assert_eq!(
            (net.b.count(cause), net.b.count(Counter::TxPackets)),
            (1, 0)
        );
        assert_eq!(net.b.attributes().receive_psn.get(), 0);
        net.b.receive(&frame);
        assert_eq!(net.b.arrivals(), [Ok(1)]);
    }
}

#[test]
fn a_connection_takes_looped_back_packets_only_from_its_peer() {
    const OWNER: u32 = 20;
    const INTRUDER: u32 = 21;
    for (service, detour) in [Service::Rc, Service::Uc]
        .into_iter()
        .flat_map(|service| [(service, None), (service, Some(Vec::new()))])
    {
        let mut net = Net::new(service);
        net.a.outbox.detour = detour;
        for qpn in [OWNER, INTRUDER] {
            net.a.open(qpn, service, 0, |it| it.dest_qp = OWNER);
        }
        let data = net.a.fill(0, 8);
        net.a.post_on(INTRUDER, net.a.write_to(64), 0, 8);
        net.run();
        assert_eq!(net.a.bytes(64, 8), [0; 8]);
        assert_ne!(net.a.count(Counter::RxDropAddress), 0);

        net.a.post_on(OWNER, net.a.write_to(64), 0, 8);
        net.run();
        assert_eq!(net.a.bytes(64, 8), data);
    }
}
