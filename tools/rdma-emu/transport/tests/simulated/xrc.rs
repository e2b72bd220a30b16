// SPDX-License-Identifier: GPL-2.0

//! Where XRC differs from RC. `a` is the initiator, and `b` the target.

use rdma_emu_memory::{Access, Region};
use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

const OTHER_SRQ: u32 = 9;
const OTHER_PD: u32 = 5;

fn with_two_srqs() -> Net {
    let mut net = Net::new(Service::Xrc);
    net.b.queues.xrc_pds.insert(OTHER_SRQ, OTHER_PD);
    net
}

#[test]
fn each_message_takes_a_receive_from_the_srq_that_it_names() {
    let mut net = with_two_srqs();
    for srq in [SRQ, OTHER_SRQ, SRQ] {
        net.b.post_receive(0, 3000);
        net.a.post(SEND, 0, 3000).remote_srq = srq;
    }
    net.run();
    assert_eq!(net.b.arrivals(), [Ok(3000); 3]);
    assert_eq!(net.b.queues.xrc_takings, [SRQ, OTHER_SRQ, SRQ]);
}

#[test]
fn a_key_must_be_of_the_srqs_domain() {
    let operations: [fn(u32) -> Operation; 5] = [
        |key| Operation::Write {
            address: 0,
            key,
            extra: Extra::None,
        },
        |key| Operation::Read { address: 0, key },
        |key| Operation::Atomic {
            address: 0,
            key,
            operation: Atomic::FetchAdd(1),
        },
        |key| atomic_write(key, 0, 1),
        |key| flush(key, None),
    ];
    for operation in operations {
        for (pd, status) in [
            (OTHER_PD, Success),
            (PD, RemoteAccess),
            (XRC_DOMAIN, RemoteAccess),
        ] {
            let mut net = with_two_srqs();
            let region = Region::Fixed(mapping(8, Access::all()));
            let key = net.b.transport.regions_mut().insert(pd, region).unwrap();
            net.a.post(operation(key), 0, 8).remote_srq = OTHER_SRQ;
            net.run();
            assert_eq!(net.a.statuses(), [status], "{:?}", operation(key));
        }
    }
}

#[test]
fn an_unknown_srq_is_an_invalid_request_and_leaves_the_receives_alone() {
    let mut net = Net::new(Service::Xrc);
    net.b.post_receive(0, 8);
    net.a.post(SEND, 0, 8).remote_srq = OTHER_SRQ;
    net.run();
    assert_eq!(net.a.statuses(), [RemoteInvalidRequest]);
    assert_eq!(net.b.queues.events, [Event::InvalidRequest]);
    assert_eq!(net.b.queues.receives.len(), 1);
}

#[test]
fn a_message_cannot_change_its_srq() {
    let mut net = with_two_srqs();
    net.b.post_receive(0, 2048);
    net.a.post(SEND, 0, 2048);
    net.a.run_once();
    let frames = std::mem::take(&mut net.a.outbox.frames);
    net.b.receive(&frames[0]);
    net.b
        .receive(&altered(&frames[1], |packet| packet.header.srq = OTHER_SRQ));
    net.run();
    assert_eq!(net.a.statuses(), [RemoteInvalidRequest]);
    assert_eq!(net.b.arrivals(), [Err(Flushed)]);
}

#[test]
fn a_repeated_read_is_checked_against_its_srq_again() {
    for (srq, answers) in [(SRQ, 1), (OTHER_SRQ, 0), (77, 0)] {
        let mut net = with_two_srqs();
        net.a.post(net.b.read_from(0), 0, 8);
        net.run();
        net.b
            .receive(&altered(&net.frames[0], |packet| packet.header.srq = srq));
        net.b.run_once();
        assert_eq!(
            (net.b.outbox.frames.len(), net.b.queues.events),
            (answers, vec![])
        );
    }
}

#[test]
fn an_initiator_takes_no_request_and_a_target_no_answer_or_rc_packet() {
    let mut net = Net::new(Service::Xrc);
    net.a.post(net.b.write_to(0), 0, 1);
    net.run();
    let (request, answer) = (net.packets()[0].header, net.packets()[1].header);
    net.a
        .receive(&altered(&net.frames[1], |packet| packet.header = request));
    net.b.receive(&altered(&net.frames[0], |packet| {
        (packet.header, packet.payload) = (answer, &[])
    }));
    net.b.receive(&altered(&net.frames[0], |packet| {
        packet.header.service = Service::Rc
    }));
    assert_eq!(
        [&net.a, &net.b].map(|node| node.count(Counter::RxDropQpState)),
        [1, 2]
    );
}
