// SPDX-License-Identifier: GPL-2.0

//! What the NIC's link means for packets: its MTU, its VLANs, and further MACs on it.

use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

/// IPv4, UDP, the BTH and the ICRC.
const HEADERS: u32 = 20 + 8 + 12 + 4;

fn change_gid(node: &mut Node, change: impl FnOnce(&mut Gid)) {
    change(
        node.transport.port_mut().gids[usize::from(IPV4)]
            .as_mut()
            .unwrap(),
    );
}

#[test]
fn a_packet_longer_than_either_link_is_lost() {
    for (narrow, cause) in [(0, Counter::TxDropMtu), (1, Counter::RxDropMtu)] {
        for (length, status) in [(1500 - HEADERS, Success), (1501 - HEADERS, RetriesExceeded)] {
            let mut net = Net::with(Service::Rc, |qp| {
                (qp.mtu, qp.retry_count) = (Mtu::Bytes4096, 0)
            });
            [&mut net.a, &mut net.b][narrow]
                .transport
                .port_mut()
                .link_mtu = 1500;
            net.b.post_receive(0, length);
            net.a.post(SEND, 0, length);
            net.run();
            assert_eq!(net.a.statuses(), [status]);
            assert_eq!(
                [&net.a, &net.b][narrow].count(cause),
                u64::from(status != Success)
            );
        }
    }
}

#[test]
fn looped_back_packets_must_fit_the_link_too() {
    for (mtu, status) in [(Mtu::Bytes1024, Success), (Mtu::Bytes2048, RetriesExceeded)] {
        let mut net = Net::new(Service::Rc);
        net.a.transport.port_mut().link_mtu = 1500;
        net.a.open(QP, Service::Rc, 0, |qp| qp.mtu = mtu);
        net.a.post(net.a.write_to(0x1_0000), 0, 0x1_0000);
        net.run();
        assert_eq!(net.a.statuses(), [status]);
    }
}

#[test]
fn the_link_limits_a_datagram() {
    for (length, status) in [(1024, Success), (1025, LocalLength)] {
        let mut net = Net::new(Service::Ud);
        net.a.transport.port_mut().link_mtu = 1500;
        net.a.post(
            Operation::SendTo(datagram_to(1, IPV4), Extra::None),
            0,
            length,
        );
        net.run();
        assert_eq!(net.a.statuses(), [status]);
    }
}

#[test]
fn a_gid_on_a_vlan_tags_its_frames() {
    let mut net = Net::with(Service::Rc, |qp| {
        qp.path.as_mut().unwrap().service_level = 13
    });
    for node in [&mut net.a, &mut net.b] {
        change_gid(node, |gid| gid.vlan = Some(0x123));
    }
    let data = net.a.fill(0, 3000);
    net.a.post(net.b.write_to(0), 0, 3000);
    net.run();
    assert_eq!(
        (net.a.statuses(), net.b.bytes(0, 3000)),
        (vec![Success], data)
    );
    assert_eq!(net.frames.len(), 4);
    for frame in &net.frames {
        assert_eq!(frame[12..18], [0x81, 0, 0xa1, 0x23, 8, 0]);
    }
}

#[test]
fn vlans_are_separate_networks() {
    for vlans in [[Some(1), None], [None, Some(1)], [Some(1), Some(2)]] {
        let mut net = Net::with(Service::Rc, |qp| qp.retry_count = 0);
        change_gid(&mut net.a, |gid| gid.vlan = vlans[0]);
        change_gid(&mut net.b, |gid| gid.vlan = vlans[1]);
        // The connection keeps to its own VLAN, even if the port has the address on the other.
        let twin = Gid {
            vlan: vlans[0],
            ..gid(1, IPV4).into()
        };
        for further in [None, Some(twin)] {
            net.b.transport.port_mut().set_gid(100, further);
            net.a.open(QP, Service::Rc, 1, |qp| qp.retry_count = 0);
            net.a.post(net.b.write_to(0), 0, 1);
            net.run();
        }
        assert_eq!(net.a.statuses(), [RetriesExceeded; 2]);
        assert_eq!(net.b.count(Counter::RxDropAddress), 2);
    }
}

#[test]
fn a_tag_without_a_vlan_is_no_tag() {
    let mut net = Net::new(Service::Rc);
    net.b.post_receive(0, 1);
    net.a.post(SEND, 0, 1);
    let frame = net.intercept();
    assert!(
        net.b
            .receive(&[&frame[..12], &[0x81, 0, 0x60, 0], &frame[12..]].concat())
    );
    assert_eq!(net.b.arrivals(), [Ok(1)]);
}

#[test]
fn a_gid_with_its_own_mac_sends_and_receives_with_that() {
    let mac = Mac([2, 0, 0, 0, 0, 9]);
    let mut net = Net::new(Service::Rc);
    change_gid(&mut net.b, |gid| gid.mac = Some(mac));
    net.a.open(QP, Service::Rc, 1, |qp| {
        qp.path.as_mut().unwrap().dmac = mac
    });
    net.a.post(net.b.write_to(0), 0, 1);
    net.run();
    assert_eq!(net.a.statuses(), [Success]);
    assert_eq!(net.packets()[1].route.smac, mac);
}
