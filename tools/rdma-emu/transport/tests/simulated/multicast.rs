// SPDX-License-Identifier: GPL-2.0

//! Datagrams for groups.

use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

const LIMITS: (usize, usize) = (8, 8);

/// Opens a QP with a receive, in the group of the family `index`.
fn join(node: &mut Node, index: u8, member: (u32, bool)) {
    node.open(member.0, Service::Ud, 0, |_| {});
    node.post_receive(0x1000 * u64::from(member.0), 100);
    let group = datagram_to_group(index).path.dgid;
    assert!(node.transport.groups_mut().attach(group, member, LIMITS));
}

fn send(net: &mut Net, index: u8) -> Vec<u8> {
    net.a.post(
        Operation::SendTo(datagram_to_group(index), Extra::None),
        0,
        10,
    );
    net.intercept()
}

#[test]
fn each_member_on_either_port_gets_one_copy() {
    for (version, index) in [
        (Version::V2, IPV4),
        (Version::V2, IPV6),
        (Version::V1, IPV6),
    ] {
        let mut net = Net::new(Service::Ud);
        for node in [&mut net.a, &mut net.b] {
            node.transport.port_mut().version = version;
            [3, 4]
                .into_iter()
                .for_each(|qpn| join(node, index, (qpn, true)));
            // Joining twice is as good as once.
            let group = datagram_to_group(index).path.dgid;
            assert!(node.transport.groups_mut().attach(group, (3, true), LIMITS));
        }
        let data = net.a.fill(0, 10);
        let frame = send(&mut net, index);
        assert!(net.b.receive(&frame));
        for node in [&net.a, &net.b] {
            assert_eq!(node.queues.receivers, [3, 4]);
            assert_eq!(
                [0x3028, 0x4028].map(|at| node.bytes(at, 10)),
                [&data[..]; 2]
            );
        }
        let counters = [
            Counter::TxPackets,
            Counter::LoopbackPackets,
            Counter::LoopbackBytes,
        ];
        assert_eq!(counters.map(|counter| net.a.count(counter)), [1, 1, 10]);
    }
}

#[test]
fn a_member_can_be_deaf_to_itself_alone() {
    for (hears_itself, receivers) in [(true, &[QP, 3][..]), (false, &[3])] {
        let mut net = Net::new(Service::Ud);
        join(&mut net.a, IPV4, (QP, hears_itself));
        join(&mut net.a, IPV4, (3, false));
        // Its number is the sender's, but its port is not.
        join(&mut net.b, IPV4, (QP, false));
        let frame = send(&mut net, IPV4);
        net.b.receive(&frame);
        assert_eq!(net.a.queues.receivers, receivers);
        assert_eq!(net.b.queues.receivers, [QP]);
    }
}

#[test]
fn a_member_that_drops_a_datagram_costs_the_others_nothing() {
    let mut net = Net::new(Service::Ud);
    (QP..5).for_each(|qpn| join(&mut net.b, IPV4, (qpn, true)));
    net.b.set_state(State::Reset);
    let other = Attributes {
        qkey: QKEY + 1,
        ..net.b.transport.query_qp(3).unwrap()
    };
    net.b.transport.modify_qp(3, other).unwrap();
    let frame = send(&mut net, IPV4);
    net.b.receive(&frame);
    assert_eq!(net.b.queues.receivers, [4]);
    assert_eq!(
        [Counter::RxDropQpState, Counter::RxDropQkey].map(|it| net.b.count(it)),
        [1, 1]
    );
}

#[test]
fn a_group_without_members_is_left_to_the_nic() {
    let ways_to_leave: [fn(&mut Transport); 2] = [
        |it| {
            it.groups_mut()
                .detach(QP, Some(datagram_to_group(IPV4).path.dgid))
        },
        |it| it.destroy_qp(QP),
    ];
    for leave in ways_to_leave {
        let mut net = Net::new(Service::Ud);
        let (ours, other) = (send(&mut net, IPV4), send(&mut net, IPV6));
        join(&mut net.b, IPV4, (QP, true));
        assert!(!net.b.receive(&other));
        leave(&mut net.b.transport);
        assert!(!net.b.receive(&ours));
        assert_eq!(net.b.transport.counters(), &Counters::default());
    }
}

#[test]
fn a_group_takes_only_datagrams_for_no_qp_on_a_network_of_the_port() {
    type Case = (fn(&mut Packet<'_>), Counter);
    let changes: [Case; 4] = [
        (|it| it.header.dest_qp = QP, Counter::RxDropAddress),
        (
            |it| it.route.vlan = Some(Vlan { id: 5, priority: 0 }),
            Counter::RxDropAddress,
        ),
        (
            |it| (it.route.dmac, it.route.dgid) = (path_to(1, IPV4).dmac, gid(1, IPV4)),
            Counter::RxDropAddress,
        ),
        (
            |it| {
                let (position, extra) = (Position::Only, Extra::None);
                (it.header.service, it.header.body) = (Service::Uc, Body::Send { position, extra });
            },
            Counter::RxDropQpState,
        ),
    ];
    for (index, (change, cause)) in changes.into_iter().enumerate() {
        let mut net = Net::new(Service::Ud);
        join(&mut net.b, IPV4, (QP, true));
        let frame = altered(&send(&mut net, IPV4), change);
        assert!(net.b.receive(&frame));
        assert_eq!(
            (net.b.count(cause), net.b.arrivals()),
            (1, vec![]),
            "change {index}"
        );
    }
}

#[test]
fn neither_a_connection_nor_a_datagram_for_one_qp_goes_to_a_group() {
    let mut net = Net::new(Service::Ud);
    let to = Datagram {
        dest_qp: QP,
        ..datagram_to_group(IPV4)
    };
    net.a.post(Operation::SendTo(to, Extra::None), 0, 1);
    net.run();
    assert_eq!(
        (net.a.statuses(), net.frames.len()),
        (vec![Status::LocalOperation], 0)
    );

    let mut net = Net::new(Service::Uc);
    let new = Attributes {
        path: Some(to.path),
        dest_qp: MULTICAST_QPN,
        ..net.a.attributes()
    };
    assert_eq!(
        net.a.transport.modify_qp(QP, new),
        Err(PathError::Multicast.into())
    );
}
