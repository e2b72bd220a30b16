// SPDX-License-Identifier: GPL-2.0

//! Long messages within one port, whose middle packets go in bursts.

use rdma_emu_memory::{Access, Region, Segment};
use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

const OTHER_QP: u32 = 3;
const TARGET: u64 = 1 << 20;
const LONG: u32 = 100_000;

/// Connects two QPs of the first node, whose PSNs soon wrap.
fn pair(service: Service, mtus: [Mtu; 2]) -> Net {
    let mut net = Net::new(service);
    for ((qpn, dest_qp), mtu) in [(QP, OTHER_QP), (OTHER_QP, QP)].into_iter().zip(mtus) {
        net.a.open(qpn, service, 0, |qp| {
            (qp.dest_qp, qp.mtu) = (dest_qp, mtu);
            (qp.send_psn, qp.receive_psn) = (Psn::new(0xff_fff5), Psn::new(0xff_fff5));
        });
    }
    net
}

#[test]
fn bursts_move_every_byte_and_use_every_psn() {
    for (service, mtu) in [Service::Rc, Service::Uc]
        .into_iter()
        .flat_map(|service| [Mtu::Bytes256, Mtu::Bytes4096].map(|mtu| (service, mtu)))
    {
        for packets in [2, 3, 4, 18, 66, 67, 68] {
            let length = packets * mtu.bytes() - packets % 2 * 7;
            let mut net = pair(service, [mtu; 2]);
            let guarded = [&[0], &net.a.fill(3, length)[..], &[0]].concat();
            let mut places = vec![0x5_0001, 0xa_0005];
            net.a.post_receive(places[0], length);
            net.a.post(SEND, 3, length);
            net.a.post(net.a.write_to(places[1]), 3, length);
            if service == Service::Rc {
                places.push(TARGET + 7);
                net.a.post(net.a.read_from(3), places[2], length);
            }
            // No timer may be needed.
            assert!(net.run_for(LATENCY).is_zero());

            assert_eq!(net.a.statuses(), vec![Success; places.len()]);
            assert_eq!(net.a.arrivals(), [Ok(length)]);
            for place in &places {
                let found = net.a.bytes(place - 1, length + 2);
                assert!(found == guarded, "{service:?} {mtu:?} {packets} {place:#x}");
            }
            let next = Psn::new(0xff_fff5) + packets * places.len() as u32;
            let receiver = net.a.transport.query_qp(OTHER_QP).unwrap();
            assert_eq!(
                [net.a.attributes().send_psn, receiver.receive_psn],
                [next; 2]
            );
            assert_eq!(net.a.count(Counter::RetransmittedPackets), 0);
            if service == Service::Uc {
                assert_eq!(
                    net.a.count(Counter::LoopbackPackets),
                    u64::from(2 * packets)
                );
            }
        }
    }
}

#[test]
fn a_burst_stays_inside_a_short_receive_request() {
    let mut net = pair(Service::Rc, [Mtu::Bytes1024; 2]);
    net.a.fill(0, LONG);
    net.a.post_receive(TARGET, 5000);
    net.a.post(SEND, 0, LONG);
    net.run();
    assert_eq!(net.a.arrivals(), [Err(LocalLength)]);
    assert_eq!(net.a.statuses(), [RemoteInvalidRequest]);
    assert!(net.a.bytes(TARGET + 5000, LONG) == vec![0; LONG as usize]);
}

#[test]
fn a_burst_checks_each_key_of_the_receive_request() {
    let mut net = pair(Service::Rc, [Mtu::Bytes1024; 2]);
    let read_only = net
        .a
        .add_region(Region::Fixed(mapping(MEMORY, Access::empty())));
    net.a.fill(0, LONG);
    net.a.post_receive(TARGET, 5000);
    net.a.queues.receives[0]
        .segments
        .as_mut()
        .unwrap()
        .push(Segment {
            address: TARGET + 5000,
            length: LONG,
            key: read_only,
        });
    net.a.post(SEND, 0, LONG);
    net.run();
    assert_eq!(net.a.arrivals(), [Err(LocalProtection)]);
    assert!(net.a.bytes(TARGET + 5000, LONG) == vec![0; LONG as usize]);
}

#[test]
fn an_unmapped_page_in_a_burst_is_the_fault_of_its_side() {
    for (hole, status) in [(0x2000, LocalProtection), (TARGET + 0x2000, RemoteAccess)] {
        let mut net = pair(Service::Rc, [Mtu::Bytes1024; 2]);
        net.a.memory.unmap(hole..hole + 0x1000);
        net.a.post(net.a.write_to(TARGET), 0, LONG);
        net.run();
        assert_eq!(net.a.statuses(), [status]);
    }
}

#[test]
fn a_message_that_found_no_receive_request_comes_again_whole() {
    let mut net = pair(Service::Rc, [Mtu::Bytes1024; 2]);
    let data = net.a.fill(0, LONG);
    net.a.post(SEND, 0, LONG);
    net.run_for(LATENCY);
    net.a.post_receive(TARGET, LONG);
    net.run();
    assert_eq!(net.a.count(Counter::RnrNaksReceived), 1);
    assert_eq!(net.a.count(Counter::AckTimeouts), 0);
    assert_eq!(net.a.statuses(), [Success]);
    assert!(net.a.bytes(TARGET, LONG) == data);
}

#[test]
fn the_ends_must_still_agree_on_the_mtu() {
    for mtus in [
        [Mtu::Bytes1024, Mtu::Bytes4096],
        [Mtu::Bytes4096, Mtu::Bytes1024],
    ] {
        let mut net = pair(Service::Rc, mtus);
        net.a.post(net.a.write_to(TARGET), 0, LONG);
        net.run();
        assert_eq!(net.a.statuses(), [RemoteInvalidRequest]);
    }
}
