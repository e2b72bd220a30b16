// SPDX-License-Identifier: GPL-2.0

//! Reliable connections, one rule at a time.

use std::time::Duration;

use rdma_emu_memory::{Access, Region, Regions};
use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

#[test]
fn every_operation_moves_every_size_at_every_mtu() {
    for mtu in Mtu::ALL {
        for length in [0, 1, mtu.bytes() - 1, mtu.bytes(), mtu.bytes() + 1, 300_000] {
            let mut net = Net::with(Service::Rc, |qp| qp.mtu = mtu);
            let data = net.a.fill(3, length);
            net.b.post_receive(0x1001, length);
            net.a.post(SEND, 3, length);
            net.a.post(net.b.write_to(0x8_0005), 3, length);
            net.a.post(net.b.read_from(0x8_0005), 0x10_0007, length);
            net.run();

            assert_eq!(net.a.statuses(), [Success; 3]);
            assert_eq!(net.b.arrivals(), [Ok(length)]);
            let guarded = [&[0], &data[..], &[0]].concat();
            for (node, guard) in [(&net.b, 0x1000), (&net.b, 0x8_0004), (&net.a, 0x10_0006)] {
                assert!(
                    node.bytes(guard, length + 2) == guarded,
                    "{mtu:?} {length} {guard:#x}"
                );
            }
            assert_eq!(net.a.count(Counter::RetransmittedPackets), 0);
        }
    }
}

#[test]
fn atomics_return_the_old_value() {
    let mut net = Net::new(Service::Rc);
    let operations = [
        Atomic::FetchAdd(5),
        Atomic::CompareSwap {
            compare: 4,
            swap: 1,
        },
        Atomic::CompareSwap {
            compare: 5,
            swap: u64::MAX,
        },
        Atomic::FetchAdd(3),
    ];
    for (index, operation) in operations.into_iter().enumerate() {
        net.a
            .post(net.b.atomic_on(64, operation), 8 * index as u64, 8);
    }
    net.run();
    assert_eq!(net.a.memory.read_value(0), Ok([0, 5, 5, u64::MAX]));
    assert_eq!(net.b.memory.read_value(64), Ok(2u64));
}

#[test]
fn acknowledgements_are_coalesced() {
    let mut net = Net::new(Service::Rc);
    for _ in 0..10 {
        net.a.post(net.b.write_to(0), 0, 1);
    }
    net.run();
    assert_eq!(net.a.statuses(), [Success; 10]);
    assert_eq!(net.b.count(Counter::TxPackets), 1);
}

#[test]
fn a_gap_gets_one_nak_and_needs_no_timeout() {
    let mut net = Net::new(Service::Rc);
    net.lose_once(|header| header.psn.get() == 2);
    net.a.post(net.b.write_to(0), 0, 8192);
    net.run();
    assert_eq!(net.a.statuses(), [Success]);
    assert_eq!(net.b.count(Counter::SequenceNaksSent), 1);
    assert_eq!(net.a.count(Counter::RetransmittedPackets), 6);
    assert_eq!(net.a.count(Counter::AckTimeouts), 0);
}

#[test]
fn packets_behind_a_gap_get_no_further_naks() {
    let Net { mut a, mut b, .. } = Net::new(Service::Rc);
    a.post(b.write_to(0), 0, 4096);
    a.run_once();
    for frame in &a.outbox.frames[1..] {
        b.receive(frame);
        b.run_once();
    }
    assert_eq!(
        (b.count(Counter::RxDropSequence), b.outbox.frames.len()),
        (3, 1)
    );
}

#[test]
fn a_late_response_overtakes_a_retry_that_has_reached_a_registration() {
    let Net { mut a, mut b, .. } = Net::new(Service::Rc);
    let key = a.add_region(Region::Fast {
        max_pages: 1,
        mapping: None,
    });
    a.post(b.write_to(0), 0, 1);
    a.post(
        Operation::Register {
            key,
            mapping: Some(mapping(8, Access::all())),
        },
        0,
        0,
    );
    a.post(b.read_from(0), 0, 8);
    a.run_once();
    assert!(a.outbox.frames.iter().all(|frame| b.receive(frame)));
    b.run_once();

    // The congested link stops the retry after the write.
    (a.now, a.outbox.congested) = (a.transport.deadline().unwrap(), true);
    a.run_once();
    assert_eq!(a.count(Counter::RetransmittedPackets), 1);
    a.receive(&b.outbox.frames[0]);
    assert_eq!(a.statuses(), [Success; 3]);
}

#[test]
fn a_read_resumes_at_its_lost_response() {
    let mut net = Net::new(Service::Rc);
    let data = net.b.fill(0, 4000);
    net.lose_once(|header| header.psn.get() == 2);
    net.a.post(net.b.read_from(0), 0, 4000);
    net.run();
    assert_eq!(net.a.bytes(0, 4000), data);
    let Body::Read(again) = net.packets()[5].header.body else {
        panic!()
    };
    assert_eq!((again.address, again.length), (2048, 1952));
    assert_eq!(net.opcodes()[6..], [0x0d, 0x0f]);
}

#[test]
fn a_repeated_atomic_is_answered_but_not_carried_out() {
    let mut net = Net::new(Service::Rc);
    net.b.memory.write_value(0, &7u64).unwrap();
    net.lose_once(|header| matches!(header.body, Body::AtomicAck { .. }));
    net.a.post(net.b.atomic_on(0, Atomic::FetchAdd(1)), 0, 8);
    net.run();
    assert_eq!(net.b.count(Counter::DuplicateRequests), 1);
    assert_eq!(
        [net.a.memory.read_value(0), net.b.memory.read_value(0)],
        [Ok(7u64), Ok(8)]
    );
}

#[test]
fn a_silent_peer_uses_up_the_retries() {
    let mut net = Net::with(Service::Rc, |qp| (qp.retry_count, qp.timeout) = (3, 1));
    net.fate = Box::new(|_| vec![]);
    net.a.post(SEND, 0, 1);
    net.a.post(SEND, 0, 1).signalled = false;
    net.a.post_receive(0, 1);
    assert_eq!(
        net.run(),
        Duration::from_nanos(4096 << MIN_ACK_TIMEOUT) * (1 + 2 + 4 + 4)
    );
    assert_eq!(net.frames.len(), 2 * 4);
    assert_eq!(net.a.statuses(), [RetriesExceeded, Flushed]);
    assert_eq!(net.a.arrivals(), [Err(Flushed)]);
    assert_eq!(net.a.attributes().state, State::Error);
}

#[test]
fn rnr_retries_wait_as_the_receiver_asks_and_run_out() {
    let mut net = Net::with(Service::Rc, |qp| qp.rnr_retry = 2);
    net.a.post(SEND, 0, 1);
    net.run_for(Duration::from_micros(2 * 640));
    assert_eq!(net.b.count(Counter::RnrNaksSent), 2);
    net.run();
    assert_eq!(net.a.count(Counter::RnrNaksReceived), 3);
    assert_eq!(net.a.statuses(), [RnrRetriesExceeded]);
    assert_eq!(net.b.attributes().state, State::ReadyToSend);
}

#[test]
fn seven_rnr_retries_never_run_out() {
    let mut net = Net::new(Service::Rc);
    let (data, extra) = (net.a.fill(0, 3000), Extra::Immediate(*b"abcd"));
    net.a.post(
        Operation::Write {
            address: 0,
            key: net.b.key,
            extra,
        },
        0,
        3000,
    );
    net.run_for(Duration::from_millis(200));
    assert!(net.a.count(Counter::RnrNaksReceived) > 256 && net.a.statuses().is_empty());
    net.b.post_receive(0, 0);
    net.run();
    let received = net.b.queues.received[0].result.unwrap();
    assert_eq!(
        (received.length, received.is_write, received.extra),
        (3000, true, extra)
    );
    assert_eq!(net.b.bytes(0, 3000), data);
}

#[test]
fn each_error_has_its_status_and_event() {
    type Case = (fn(&mut Net), Status, Option<Status>, Option<Event>);
    let (invalid, violation) = (Some(Event::InvalidRequest), Some(Event::AccessViolation));
    fn post(net: &mut Net, operation: Operation, length: u32) {
        net.a.post(operation, 0, length);
    }
    let cases: [Case; 16] = [
        (
            |net| net.a.post(SEND, 0, 1).segments[0].key += 1,
            LocalProtection,
            None,
            None,
        ),
        (
            |net| post(net, SEND, MEMORY as u32 + 1),
            LocalProtection,
            None,
            None,
        ),
        (
            |net| post(net, SEND, MAX_MESSAGE_SIZE + 1),
            LocalLength,
            None,
            None,
        ),
        (
            |net| post(net, net.b.atomic_on(0, Atomic::FetchAdd(1)), 7),
            LocalLength,
            None,
            None,
        ),
        (
            |net| post(net, net.b.atomic_on(0, Atomic::FetchAdd(1)), 9),
            LocalLength,
            None,
            None,
        ),
        (
            |net| {
                let attributes = Attributes {
                    max_reads: 0,
                    ..net.a.attributes()
                };
                net.a.transport.modify_qp(QP, attributes).unwrap();
                post(net, net.b.read_from(0), 1);
            },
            LocalOperation,
            None,
            None,
        ),
        (
            |net| {
                net.b.open(QP, Service::Rc, 0, |qp| qp.max_peer_reads = 0);
                post(net, net.b.read_from(0), 1);
            },
            RemoteInvalidRequest,
            None,
            invalid,
        ),
        (
            |net| post(net, Operation::SendTo(datagram_to(1, IPV4), Extra::None), 1),
            LocalOperation,
            None,
            None,
        ),
        (
            |net| post(net, Operation::Invalidate(net.a.key), 0),
            LocalProtection,
            None,
            None,
        ),
        (
            |net| post(net, net.b.write_to(MEMORY - 2000), 2001),
            RemoteAccess,
            None,
            violation,
        ),
        (
            |net| post(net, Operation::Read { address: 0, key: 0 }, 1),
            RemoteAccess,
            None,
            violation,
        ),
        (
            |net| post(net, net.b.atomic_on(4, Atomic::FetchAdd(1)), 8),
            RemoteInvalidRequest,
            None,
            invalid,
        ),
        (
            |net| {
                let key = net
                    .b
                    .add_region(Region::Fixed(mapping(8, Access::REMOTE_READ)));
                post(
                    net,
                    Operation::Write {
                        address: 0,
                        key,
                        extra: Extra::None,
                    },
                    8,
                );
            },
            RemoteAccess,
            None,
            violation,
        ),
        (
            |net| {
                net.b
                    .open(QP, Service::Rc, 0, |qp| qp.access = Access::REMOTE_WRITE);
                post(net, net.b.read_from(0), 1);
            },
            RemoteInvalidRequest,
            None,
            invalid,
        ),
        (
            |net| {
                net.b.post_receive(0, 2047);
                post(net, SEND, 2048);
            },
            RemoteInvalidRequest,
            Some(LocalLength),
            None,
        ),
        (
            |net| {
                net.b.post_receive(MEMORY, 1);
                post(net, SEND, 1);
            },
            RemoteOperation,
            Some(LocalProtection),
            None,
        ),
    ];
    for (index, (case, status, receive, event)) in cases.into_iter().enumerate() {
        let mut net = Net::new(Service::Rc);
        net.a.fill(0, 4096);
        net.a.post(net.b.write_to(0), 0, 1);
        case(&mut net);
        net.a.post(net.b.write_to(0x5000), 0, 1);
        net.run();
        assert_eq!(net.a.statuses(), [Success, status, Flushed], "case {index}");
        assert_eq!(
            net.b.arrivals(),
            Vec::from_iter(receive.map(Err)),
            "case {index}"
        );
        assert_eq!(net.b.queues.events, Vec::from_iter(event), "case {index}");
        assert_eq!(
            [net.b.bytes(0x5000, 1), net.b.bytes(MEMORY - 2000, 1)],
            [[0]; 2],
            "case {index}"
        );
    }
}

#[test]
fn a_fence_and_the_read_limit_hold_requests_back() {
    for (max_reads, fence, opcodes) in [
        (2, false, [0x0c, 0x0c, 0x10, 0x10]),
        (2, true, [0x0c, 0x10, 0x0c, 0x10]),
        (1, false, [0x0c, 0x10, 0x0c, 0x10]),
    ] {
        let mut net = Net::with(Service::Rc, |qp| qp.max_reads = max_reads);
        net.a.post(net.b.read_from(0), 0, 1);
        net.a.post(net.b.read_from(0), 0, 1).fence = fence;
        net.run();
        assert_eq!(net.opcodes(), opcodes);
    }
}

#[test]
fn a_registered_key_works_until_the_peer_invalidates_it() {
    let mut net = Net::new(Service::Rc);
    let key = net.b.add_region(Region::Fast {
        max_pages: 1,
        mapping: None,
    }) ^ 0x80;
    net.b.post(
        Operation::Register {
            key,
            mapping: Some(mapping(100, Access::all())),
        },
        0,
        0,
    );
    net.b.post_receive(0, 0);
    net.a.post(
        Operation::Write {
            address: 0,
            key,
            extra: Extra::None,
        },
        0,
        100,
    );
    net.a.post(Operation::Send(Extra::Invalidate(key)), 0, 0);
    net.a.post(Operation::Read { address: 0, key }, 0, 1);
    net.run();
    assert_eq!(net.b.statuses(), [Success]);
    assert_eq!(
        net.b.queues.received[0].result.unwrap().extra,
        Extra::Invalidate(key)
    );
    assert_eq!(net.a.statuses(), [Success, Success, RemoteAccess]);
}

#[test]
fn a_retry_keeps_its_key_and_repeats_no_registration() {
    let mut net = Net::new(Service::Rc);
    let key = net.a.add_region(Region::Fast {
        max_pages: 1,
        mapping: None,
    });
    net.lose_once(|_| true);
    net.a.post(net.b.write_to(0), 0, 1);
    net.a.post(
        Operation::Register {
            key,
            mapping: Some(mapping(8, Access::all())),
        },
        0,
        0,
    );
    net.a.post(net.b.read_from(0), 0, 8).segments[0].key = key;
    net.a.post(Operation::Invalidate(key), 0, 0);
    net.run();
    assert_eq!(net.a.count(Counter::RetransmittedPackets), 2);
    assert_eq!(net.a.statuses(), [Success; 4]);
}

#[test]
fn nothing_is_written_after_deregistration() {
    let mut net = Net::new(Service::Rc);
    net.a.fill(0, 1 << 20);
    net.a.post(net.b.write_to(0), 0, 1 << 20);
    net.run_for(LATENCY);
    let written = net.b.bytes(0, 1 << 20);
    assert_ne!(written[0], 0);
    net.b
        .transport
        .regions_mut()
        .remove(Regions::handle(net.b.key));
    net.run();
    assert_eq!(net.a.statuses(), [RemoteAccess]);
    assert!(net.b.bytes(0, 1 << 20) == written);
}

#[test]
fn a_read_fails_when_its_memory_is_unmapped_under_it() {
    let mut net = Net::new(Service::Rc);
    net.b.memory.unmap(0x3000..0x4000);
    net.a.post(net.b.read_from(0), 0, 0x8000);
    net.run();
    assert_eq!(net.a.statuses(), [RemoteAccess]);
}

#[test]
fn draining_finishes_what_has_started_and_holds_the_rest() {
    let mut net = Net::with(Service::Rc, |qp| qp.notify_drained = true);
    net.a.post(net.b.write_to(0), 0, 100_000);
    net.a.post(net.b.write_to(0), 0, 1);
    net.run_for(Duration::ZERO);
    net.a.set_state(State::SendDrain);
    assert!(net.a.transport.is_draining(QP));
    net.run();
    assert_eq!(net.a.statuses(), [Success]);
    assert_eq!(net.a.queues.events, [Event::SendsDrained]);
    net.a.set_state(State::ReadyToSend);
    net.run();
    assert_eq!(net.a.statuses(), [Success; 2]);
}

#[test]
fn a_refused_change_leaves_the_qp_as_it_was() {
    let mut net = Net::new(Service::Rc);
    let old = net.a.attributes();
    for new in [
        Attributes {
            state: State::Init,
            ..old
        },
        Attributes {
            mtu: Mtu::Bytes256,
            ..old
        },
        Attributes { timeout: 32, ..old },
        Attributes {
            max_reads: MAX_READS + 1,
            ..old
        },
        Attributes {
            pkey_index: 1,
            ..old
        },
        Attributes { path: None, ..old },
    ] {
        assert!(net.a.transport.modify_qp(QP, new).is_err(), "{new:?}");
        assert_eq!(net.a.attributes(), old);
    }
}

#[test]
fn reads_beyond_the_responders_rounded_limit_fail() {
    for (reads, last) in [(4, Success), (5, RemoteInvalidRequest)] {
        let mut net = Net::with(Service::Rc, |qp| (qp.max_reads, qp.max_peer_reads) = (8, 3));
        for _ in 0..reads {
            net.a.post(net.b.read_from(0), 0, 1);
        }
        net.run();
        assert_eq!(net.a.statuses()[..4], [Success; 4]);
        assert_eq!(net.a.statuses()[reads - 1], last);
    }
}

#[test]
fn later_sends_do_not_put_a_timeout_off() {
    let mut net = Net::with(Service::Rc, |qp| (qp.retry_count, qp.timeout) = (0, 18));
    net.fate = Box::new(|_| vec![]);
    let failures = [(); 4].map(|()| {
        net.a.post(SEND, 0, 1);
        net.a.run_once();
        net.a.now += Duration::from_millis(500);
        net.a.statuses().first().copied()
    });
    assert_eq!(failures, [None, None, None, Some(RetriesExceeded)]);
}

#[test]
fn waiting_for_the_link_is_no_timeout() {
    let mut net = Net::with(Service::Rc, |qp| qp.retry_count = 0);
    net.a.outbox.congested = true;
    net.a.post(net.b.write_to(0), 0, 8192);
    net.run();
    net.a.now += Duration::from_secs(60);
    net.b.now = net.a.now;
    net.a.outbox.congested = false;
    net.run();
    assert_eq!(net.a.statuses(), [Success]);
}

#[test]
fn a_receiver_that_leaves_at_once_still_answers() {
    let ways_to_leave: [fn(&mut Node); 3] = [
        |node| node.transport.destroy_qp(QP),
        |node| node.set_state(State::Reset),
        |node| node.set_state(State::Error),
    ];
    for leave in ways_to_leave {
        let mut net = Net::with(Service::Rc, |qp| qp.retry_count = 0);
        net.b.post_receive(64, 1);
        net.a.post(net.b.atomic_on(0, Atomic::FetchAdd(1)), 0, 8);
        net.a.post(SEND, 8, 1);
        net.a.post(net.b.read_from(0), 16, 1);
        net.a.run_once();
        for frame in std::mem::take(&mut net.a.outbox.frames) {
            net.b.receive(&frame);
        }
        assert_eq!(net.b.arrivals(), [Ok(1)]);
        leave(&mut net.b);
        net.run();
        assert_eq!(net.a.statuses(), [Success, Success, RetriesExceeded]);
    }
}

#[test]
fn a_hastened_qp_times_out_as_it_was_asked_to() {
    let mut net = Net::with(Service::Rc, |qp| (qp.retry_count, qp.timeout) = (3, 8));
    net.fate = Box::new(|_| vec![]);
    net.a.transport.hasten(QP);
    net.a.post(SEND, 0, 1);
    assert_eq!(net.run(), 4 * Duration::from_nanos(4096 << 8));
    assert_eq!(net.a.statuses(), [RetriesExceeded]);
}
