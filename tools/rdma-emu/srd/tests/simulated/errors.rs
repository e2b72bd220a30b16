// SPDX-License-Identifier: GPL-2.0

//! Requests that fail, each alone, and the same over the wire as inside a port.

use std::time::Duration;

use rdma_emu_memory::{Access, Segment};
use rdma_emu_srd::Opcode::*;
use rdma_emu_srd::Status::*;
use rdma_emu_srd::*;
use rdma_emu_transport::State;

use crate::network::*;

const TARGET: u32 = MEMORY / 2;

/// Checks that `spoil` makes a request fail with `status`, writing nothing, and that the QP lives.
#[track_caller]
fn fails(opcode: Opcode, status: Status, spoil: impl Fn(&mut [Host; 2], usize, &mut SendRequest)) {
    for to in 0..2 {
        let mut network = Network::calm();
        network.hosts[0].fill(0, 8192, 1);
        network.hosts[to].fill(TARGET, 8192, 2);
        let snapshot = |network: &Network| network.hosts.each_ref().map(|it| it.bytes(0, MEMORY));
        let before = snapshot(&network);
        let length = if opcode == Send { 100 } else { 8192 };
        let mut request = network.request(opcode, to, (0, TARGET), length);
        spoil(&mut network.hosts, to, &mut request);
        assert_eq!(network.outcome(request), status, "to host {to}");
        assert!(snapshot(&network) == before);
        assert_eq!(
            network.outcome(network.request(Write, to, (0, TARGET), 1)),
            Success
        );
    }
}

fn local(request: &mut SendRequest) -> &mut Segment {
    let Data::Registered([segment, _]) = &mut request.data else {
        unreachable!()
    };
    segment
}

#[test]
fn local_mistakes() {
    fails(Send, BadAddressHandle, |_, _, it| it.address_handle = 9);
    fails(Send, BadAddressHandle, |hosts, to, it| {
        let handles = hosts[0].srd.address_handles_mut();
        it.address_handle = handles.acquire(PD + 1, gid_of(mac(to))).unwrap();
    });
    fails(Send, BadLength, |_, _, it| local(it).length = 4097);
    fails(Write, BadLength, |_, _, it| it.remote.length += 1);
    fails(Write, BadLocalKey, |_, _, it| {
        local(it).address = (MEMORY - 4096).into()
    });
    fails(Send, BadLocalKey, |hosts, _, it| {
        local(it).key = hosts[0].register(PD + 1, Access::all())
    });
    fails(Read, BadLocalKey, |hosts, _, it| {
        local(it).key = hosts[0].register(PD, Access::empty())
    });
    fails(Read, Unsupported, |_, _, it| it.immediate = Some(0));
    fails(Write, Unsupported, |_, _, it| {
        it.data = Data::Inline {
            bytes: [0; 32],
            length: 1,
        }
    });
}

#[test]
fn remote_mistakes() {
    for opcode in [Send, Read, Write] {
        fails(opcode, RemoteBadQp, |_, _, it| it.dest_qp = 9);
        fails(opcode, RemoteBadQp, |_, _, it| it.dest_qp = UD);
        fails(opcode, RemoteBadQp, |_, _, it| it.qkey += 1);
    }
    fails(Write, RemoteBadQp, |hosts, to, it| {
        hosts[to].add_qp(3, Service::Srd, PD);
        hosts[to].modify(3, |it| it.state = State::Error);
        it.dest_qp = 3;
    });
    for (opcode, right) in [(Read, Access::REMOTE_READ), (Write, Access::REMOTE_WRITE)] {
        fails(opcode, RemoteBadAddress, |_, _, it| {
            it.remote.address = (MEMORY - 4096).into()
        });
        fails(opcode, RemoteBadAddress, |hosts, to, it| {
            it.remote.key = hosts[to].register(PD, !right)
        });
        fails(opcode, RemoteBadAddress, |hosts, to, it| {
            it.remote.key = hosts[to].register(PD + 1, Access::all());
        });
        fails(opcode, RemoteUnknownPeer, |hosts, to, it| {
            hosts[to].add_qp(3, Service::Srd, PD + 1);
            (it.dest_qp, it.remote.key) = (3, hosts[to].register(PD + 1, Access::all()));
        });
    }
}

#[test]
fn a_bad_receive_request_fails_at_both_ends() {
    for to in 0..2 {
        let mut network = Network::calm();
        let short = network.hosts[to].segment(TARGET, 99);
        let foreign = Segment {
            length: 100,
            key: network.hosts[to].register(PD + 1, Access::all()),
            ..short
        };
        let send = network.request(Send, to, (0, 0), 100);
        for (buffer, status) in [(short, RemoteBadLength), (foreign, RemoteAbort)] {
            network.hosts[to].post_receive(SRD, 0, buffer);
            assert_eq!(network.outcome(send), status);
        }
        let statuses = network.hosts[to]
            .received()
            .into_iter()
            .map(|(it, _)| it.status);
        assert_eq!(Vec::from_iter(statuses), [BadLength, BadLocalKey]);
    }
}

#[test]
fn a_receiver_that_is_not_ready_gets_the_stated_retries_or_all_the_time_it_needs() {
    for (to, retries) in [(0, 0), (0, 6), (1, 0), (1, 3)] {
        let mut network = Network::calm();
        let send = network.request(Send, to, (0, 0), 0);
        network.hosts[0].modify(SRD, |it| it.rnr_retry = retries);
        assert_eq!(network.outcome(send), RemoteNotReady);
        assert_eq!(
            network.hosts[to].srd.statistics().rx_drops,
            u64::from(retries) + 1
        );

        network.hosts[0].modify(SRD, |it| it.rnr_retry = 7);
        network.hosts[0].post(SRD, send);
        network.run_for(Duration::from_secs(30));
        network.hosts[to].post_receive(SRD, 0, Segment::default());
        network.run_for(Duration::from_millis(33));
        assert_eq!(network.hosts[0].sent(), [Success]);
    }
}

#[test]
fn a_silent_peer_is_given_up_and_can_come_back() {
    let mut network = Network::calm();
    let write = network.request(Write, 1, (0, 0), MEMORY);
    for status in [Unreachable, Unresponsive] {
        network.wire.weather.loss = 1.0;
        network.hosts[0].post(SRD, write);
        let start = network.wire.now;
        network.hosts[0].post(SRD, write);
        network.settle();
        assert_eq!(network.hosts[0].sent(), [status; 2]);
        assert_eq!(network.wire.now - start, Duration::from_millis(5270));
        network.wire.weather.loss = 0.0;
        assert_eq!(network.outcome(write), Success);
    }
    assert_eq!(
        network.hosts[0].srd.statistics().unresponsive_remote_events,
        2
    );
}

#[test]
fn a_trickle_of_sends_does_not_put_off_giving_up() {
    let mut network = Network::calm();
    network.wire.weather.loss = 1.0;
    let send = network.request(Send, 1, (0, 0), 1);
    // Each comes before even the first timeout is over.
    for _ in 0..5270 / 17 * 2 {
        assert_eq!(network.hosts[0].sent(), []);
        network.hosts[0].post(SRD, send);
        network.run_for(Duration::from_micros(8500));
    }
    assert_eq!(network.hosts[0].sent().first(), Some(&Unreachable));
}

#[test]
fn a_message_that_was_received_succeeds_though_its_qp_and_its_first_answer_are_gone() {
    for opcode in [Send, Write] {
        let mut network = Network::calm();
        let mut request = network.request(opcode, 1, (0, 0), 0);
        request.immediate = Some(1);
        network.hosts[1].post_receive(SRD, 0, Segment::default());
        network.hosts[0].post(SRD, request);
        network.turn(0);
        network.wire.weather.loss = 1.0;
        network.run_for(Duration::from_millis(1));
        assert_eq!(network.hosts[1].received().len(), 1);
        network.hosts[1].srd.destroy_qp(SRD);
        assert_eq!(network.hosts[0].sent(), []);
        network.wire.weather.loss = 0.0;
        network.settle();
        assert_eq!(network.hosts[0].sent(), [Success]);
    }
}

#[test]
fn the_end_of_an_address_handle_flushes_its_requests_and_no_others() {
    for (gone, kept) in [(0, 1), (1, 0)] {
        let mut network = Network::calm();
        for to in [gone, kept] {
            let send = network.request(Send, to, (0, 0), 0);
            network.hosts[0].post(SRD, send);
        }
        let handles = network.hosts[0].srd.address_handles_mut();
        let number = handles.acquire(PD, gid_of(mac(gone))).unwrap();
        for flushed in [&[][..], &[Flushed]] {
            network.run_for(Duration::from_millis(5));
            let srd = &mut network.hosts[0].srd;
            srd.release_address_handle(PD, number).unwrap();
            network.run_for(Duration::from_millis(5));
            assert_eq!(network.hosts[0].sent(), flushed);
        }
        for host in &mut network.hosts {
            host.post_receive(SRD, 0, Segment::default());
        }
        network.settle();
        assert_eq!(network.hosts[0].sent(), [Success]);
        assert_eq!(network.hosts[gone].received(), []);
    }
}

#[test]
fn the_error_state_flushes_everything_in_order_and_a_reset_nothing() {
    for (state, flushed) in [(State::Error, DEPTH + 2), (State::Reset, 0)] {
        let mut network = Network::calm();
        for id in 0..=DEPTH as u16 {
            let send = network.request(Send, usize::from(id % 3), (0, 0), 1);
            network.hosts[0].post(SRD, SendRequest { id, ..send });
        }
        network.run_for(Duration::from_millis(100));
        network.hosts[0].post_receive(SRD, DEPTH as u16 + 1, Segment::default());
        network.hosts[0].modify(SRD, |it| it.state = state);
        network.hosts[1].post_receive(SRD, 0, Segment::default());
        network.settle();
        let completions = network.hosts[0].rings.completions.iter();
        assert!(
            completions
                .map(|it| (it.id.into(), it.status))
                .eq((0..flushed).map(|id: u32| (id, Flushed)))
        );
    }
}

#[test]
fn draining_finishes_what_has_begun_and_begins_nothing() {
    let mut network = Network::calm();
    let write = network.request(Write, 1, (0, 0), 1);
    network.hosts[0].post(SRD, write);
    network.turn(0);
    network.hosts[0].modify(SRD, |it| it.state = State::SendDrain);
    network.hosts[0].post(SRD, write);
    assert!(network.hosts[0].srd.query_qp(SRD).unwrap().1);
    network.settle();
    assert!(!network.hosts[0].srd.query_qp(SRD).unwrap().1);
    assert_eq!(network.hosts[0].sent(), [Success]);
    network.hosts[0].modify(SRD, |it| it.state = State::ReadyToSend);
    network.settle();
    assert_eq!(network.hosts[0].sent(), [Success]);
}

#[test]
fn a_deregistration_stops_a_read_in_flight() {
    for to in 0..2 {
        let mut network = Network::calm();
        network.hosts[to].fill(0, MEMORY, 1);
        let mut read = network.request(Read, to, (0, 0), MEMORY);
        local(&mut read).key = network.hosts[0].register(PD, Access::LOCAL_WRITE);
        network.hosts[0].post(SRD, read);
        network.turn(0);
        let before = network.hosts[0].bytes(0, MEMORY);
        network.hosts[0]
            .srd
            .regions_mut()
            .remove(local(&mut read).key >> 8);
        network.settle();
        assert_eq!(network.hosts[0].sent(), [BadLocalKey]);
        assert!(network.hosts[0].bytes(0, MEMORY) == before);
    }
}
