// SPDX-License-Identifier: GPL-2.0

//! Atomic writes and flushes.

use rdma_emu_memory::{Access, Region};
use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

#[test]
fn a_repeated_atomic_write_is_answered_but_not_carried_out() {
    for service in [Service::Rc, Service::Xrc] {
        let mut net = Net::new(service);
        net.lose_once(|header| matches!(header.body, Body::ReadResponse { .. }));
        net.a.post(atomic_write(net.b.key, 8, 7), 0, 0);
        net.run_for(LATENCY * 10);
        assert_eq!(
            (net.a.statuses(), net.b.memory.read_value(8)),
            (vec![], Ok(7u64))
        );
        net.b.memory.write_value(8, &9u64).unwrap();
        net.run();
        assert_eq!(
            (net.a.statuses(), net.b.memory.read_value(8)),
            (vec![Success], Ok(9u64))
        );
        assert_eq!(net.b.count(Counter::DuplicateRequests), 1);
    }
}

#[test]
fn no_acknowledgement_stands_in_for_the_answer_to_a_flush() {
    let mut net = Net::new(Service::Rc);
    net.lose_once(|header| matches!(header.body, Body::ReadResponse { .. }));
    net.a.post(flush(net.b.key, Some((0, 8))), 0, 0);
    net.a.post(net.b.write_to(0), 0, 1);
    net.run();
    assert_eq!(net.a.statuses(), [Success; 2]);
    assert_eq!(
        net.opcodes(),
        [0x1c, 0x0a, 0x10, 0x11, 0x1c, 0x0a, 0x10, 0x11]
    );
}

#[test]
fn only_atomic_writes_count_against_the_limits_on_reads() {
    for (limits, refusal) in [((0, 4), LocalOperation), ((4, 0), RemoteInvalidRequest)] {
        let mut net = Net::with(Service::Rc, |qp| (qp.max_reads, qp.max_peer_reads) = limits);
        net.a.post(flush(net.b.key, None), 0, 0);
        net.a.post(atomic_write(net.b.key, 0, 1), 0, 0);
        net.run();
        assert_eq!(net.a.statuses(), [Success, refusal]);
    }
    let mut net = Net::with(Service::Rc, |qp| (qp.max_reads, qp.max_peer_reads) = (8, 1));
    for _ in 0..7 {
        net.a.post(flush(net.b.key, None), 0, 0);
    }
    net.a.post(net.b.read_from(0), 0, 1);
    net.run();
    assert_eq!(net.a.statuses(), [Success; 8]);
}

#[test]
fn a_flood_of_flushes_is_refused() {
    let mut net = Net::new(Service::Rc);
    net.a.post(flush(net.b.key, None), 0, 0);
    let frame = net.intercept();
    let refused = (0..1000).find(|&psn| {
        net.b
            .receive(&altered(&frame, |packet| packet.header.psn = Psn::new(psn)));
        !net.b.queues.events.is_empty()
    });
    assert_eq!(refused, Some(2 * u32::from(MAX_READS)));
}

#[test]
fn neither_may_interrupt_a_message() {
    for operation in [atomic_write(1, 0, 1), flush(1, None)] {
        let mut net = Net::new(Service::Rc);
        net.a.post(net.b.write_to(0x1000), 0, 2048);
        net.a.post(operation, 0, 0);
        net.a.run_once();
        let frames = &net.a.outbox.frames;
        net.b.receive(&frames[0]);
        net.b.receive(&altered(&frames[2], |packet| {
            packet.header.psn = Psn::new(1)
        }));
        assert_eq!(net.b.queues.events, [Event::InvalidRequest]);
    }
}

#[test]
fn each_needs_its_rights_from_the_qp_and_the_region() {
    let (all, writes) = (Access::all(), Access::LOCAL_WRITE | Access::REMOTE_WRITE);
    let (no_writes, no_flushes) = (all - Access::REMOTE_WRITE, all - Access::FLUSH_GLOBAL);
    fn placed(key: u32, placement: u8) -> Operation {
        let Operation::Flush(flush) = flush(key, None) else {
            unreachable!()
        };
        Operation::Flush(Flush { placement, ..flush })
    }
    type Case = (Access, Access, fn(u32) -> Operation, Status);
    let cases: [Case; 14] = [
        (writes, writes, |key| atomic_write(key, 56, 1), Success),
        (
            no_writes,
            all,
            |key| atomic_write(key, 56, 1),
            RemoteInvalidRequest,
        ),
        (all, no_writes, |key| atomic_write(key, 56, 1), RemoteAccess),
        (
            all,
            all,
            |key| atomic_write(key, 52, 1),
            RemoteInvalidRequest,
        ),
        (all, all, |key| atomic_write(key, 64, 1), RemoteAccess),
        (
            Access::FLUSH_GLOBAL,
            Access::FLUSH_GLOBAL,
            |key| flush(key, Some((0, 64))),
            Success,
        ),
        (
            no_flushes,
            all,
            |key| flush(key, None),
            RemoteInvalidRequest,
        ),
        (all, no_flushes, |key| flush(key, None), RemoteAccess),
        (all, all, |key| flush(key, None), Success),
        (all, all, |key| flush(key, Some((1, 64))), RemoteAccess),
        (all, all, |key| flush(key + 1, Some((0, 0))), RemoteAccess),
        (
            all,
            Access::FLUSH_GLOBAL,
            |key| placed(key, 3),
            RemoteAccess,
        ),
        (all, all, |key| placed(key, 0), RemoteInvalidRequest),
        (all, all, |key| placed(key, 5), RemoteInvalidRequest),
    ];
    for (index, (of_qp, of_region, operation, status)) in cases.into_iter().enumerate() {
        let mut net = Net::with(Service::Rc, |qp| qp.access = of_qp);
        let key = net.b.add_region(Region::Fixed(mapping(64, of_region)));
        net.a.post(operation(key), 0, 0);
        net.run();
        assert_eq!(net.a.statuses(), [status], "case {index}");
        assert_eq!(net.b.bytes(0, 128) != [0; 128], index == 0, "case {index}");
    }
}

#[test]
fn unreliable_services_have_neither() {
    for service in [Service::Uc, Service::Ud] {
        for operation in [atomic_write(1, 0, 1), flush(1, None)] {
            let mut net = Net::new(service);
            net.a.post(operation, 0, 0);
            net.run();
            assert_eq!(
                (net.a.statuses(), net.frames.len()),
                (vec![LocalOperation], 0)
            );
        }
    }
}
