// SPDX-License-Identifier: GPL-2.0

//! Requests that succeed, whatever the wire does.

use std::time::Duration;

use fastrand::Rng;
use rdma_emu_srd::wire::{Body, Packet};
use rdma_emu_srd::*;

use crate::network::*;

const STORM: Weather = Weather {
    loss: 0.15,
    duplication: 0.15,
    corruption: 0.05,
    straggling: 0.05,
    jitter_us: 500,
    congested: false,
    carries_loopback: true,
};
const HALF: u32 = MEMORY / 2;

/// Posts a random mix from the lower half of host 0's memory to the upper half of `to`'s. Each
/// must take effect exactly once, and a write must be whole by the time that its receiver is told.
fn exchange(mut network: Network, to: usize, seed: u64) -> Network {
    const SLOT: u32 = 16 << 10;
    const COUNT: u32 = 48;
    const MAILBOXES: u32 = HALF + COUNT * SLOT;
    let mut rng = Rng::with_seed(seed);
    let mut expected = Vec::new();
    for index in 0..COUNT {
        let (local, remote) = (index * SLOT, HALF + index * SLOT);
        let opcode = rng
            .choice([Opcode::Send, Opcode::Read, Opcode::Write])
            .unwrap();
        let longest = if opcode == Opcode::Send { 4096 } else { SLOT };
        let any = rng.u32(..=longest);
        let length = rng.choice([0, 4096, longest, any, any]).unwrap();
        let (owner, address) = if opcode == Opcode::Read {
            (to, remote)
        } else {
            (0, local)
        };
        expected.push((
            opcode,
            network.hosts[owner].fill(address, length, rng.u64(..)),
        ));
        let mut request = network.request(opcode, to, (local, remote), length);
        request.id = index as u16;
        request.immediate = (opcode != Opcode::Read).then_some(index);
        network.hosts[0].post(SRD, request);
    }

    // Receive requests come late, and there are spares that a duplicate would take.
    network.run_for(Duration::from_millis(seed % 4));
    for id in 0..COUNT + 8 {
        let mailbox = network.hosts[to].segment(MAILBOXES + id * 4096, 4096);
        network.hosts[to].post_receive(SRD, id as u16, mailbox);
    }
    let (end, mut seen) = (network.wire.now + Duration::from_secs(600), Vec::new());
    while network.step(end) {
        for (completion, received) in network.hosts[to].received().into_iter().skip(seen.len()) {
            let index = received.immediate.unwrap();
            let (opcode, bytes) = &expected[index as usize];
            let address = match opcode {
                Opcode::Send => MAILBOXES + u32::from(completion.id) * 4096,
                _ => HALF + index * SLOT,
            };
            assert_eq!(
                (completion.status, completion.opcode),
                (Status::Success, *opcode)
            );
            assert!(
                network.hosts[to].bytes(address, received.length) == *bytes,
                "seed {seed}"
            );
            seen.push(index);
        }
    }

    seen.sort();
    let is_read = |&index: &u32| expected[index as usize].0 == Opcode::Read;
    let (reads, told): (Vec<_>, Vec<_>) = (0..COUNT).partition(is_read);
    assert_eq!(seen, told, "seed {seed}");
    assert_eq!(
        network.hosts[0].sent(),
        [Status::Success; COUNT as usize],
        "seed {seed}"
    );
    for index in reads {
        let bytes = &expected[index as usize].1;
        assert!(
            network.hosts[0].bytes(index * SLOT, bytes.len() as u32) == *bytes,
            "seed {seed}"
        );
    }
    network
}

#[test]
fn a_calm_wire_needs_no_retransmission_and_loopback_no_frame() {
    for (to, out_of_order) in [(0, false), (0, true), (1, false), (1, true)] {
        let network = exchange(Network::new(0, Weather::default(), out_of_order), to, 1);
        assert_eq!(network.hosts[0].srd.statistics().retrans_pkts, 0);
        assert_eq!(network.wire.sent.is_empty(), to == 0);
    }
}

#[test]
fn each_request_takes_effect_once_in_a_storm() {
    for seed in 0..60 {
        let network = exchange(
            Network::new(seed, STORM, seed % 3 == 0),
            seed as usize % 2,
            seed,
        );
        assert!(network.hosts[0].srd.statistics().retrans_pkts > 0);
    }
}

/// A lone request has no other whose answer would show that the peer is alive.
#[test]
fn lone_requests_get_through_a_wire_that_spoils_most_round_trips() {
    let weather = Weather {
        loss: 0.2,
        corruption: 0.2,
        ..Weather::default()
    };
    let mut network = Network::new(1, weather, false);
    let write = network.request(Opcode::Write, 1, (0, 0), 1);
    let outcomes = (0..20_000).map(|_| network.outcome(write));
    assert_eq!(outcomes.filter(|&it| it != Status::Success).count(), 0);

    // No sample shows that failure is as rare as the guests' tests need. The number of tries does.
    let spoilt = 1.0 - ((1.0 - weather.loss) * (1.0 - weather.corruption)).powi(2);
    network.wire.weather.loss = 1.0;
    network.wire.sent.clear();
    assert_eq!(network.outcome(write), Status::Unresponsive);
    assert!(spoilt.powi(network.wire.sent.len() as i32) < 1e-15);
}

#[test]
fn a_long_transfer_stays_within_the_window() {
    for (to, weather) in [(0, Weather::default()), (1, STORM)] {
        let mut network = Network::new(1, weather, false);
        let bytes = network.hosts[to].fill(HALF + 3, HALF - 5, 1);
        let read = network.request(Opcode::Read, to, (1, HALF + 3), HALF - 5);
        assert_eq!(network.outcome(read), Status::Success);
        assert!(network.hosts[0].bytes(0, HALF) == [&[0], &bytes[..], &[0; 4]].concat());
        assert!(
            network
                .wire
                .sent
                .iter()
                .all(|frame| Packet::decode(frame).is_some())
        );
    }
}

#[test]
fn a_replayed_write_does_not_undo_a_later_one() {
    let mut network = Network::calm();
    let write = network.request(Opcode::Write, 1, (0, 0), 100);
    let mut last = Vec::new();
    for seed in 0..2 {
        last = network.hosts[0].fill(0, 100, seed);
        assert_eq!(network.outcome(write), Status::Success);
    }
    let first = network.wire.sent[0].clone();
    network.deliver(&first);
    assert_eq!(network.hosts[1].bytes(0, 100), last);
}

#[test]
fn a_restarted_sender_is_not_taken_for_its_former_self() {
    let mut network = Network::calm();
    for epoch in 0..2 {
        network.hosts[0] = Host::new(0, epoch, false);
        let bytes = network.hosts[0].fill(0, 100, epoch);
        assert_eq!(
            network.outcome(network.request(Opcode::Write, 1, (0, 0), 100)),
            Status::Success
        );
        assert_eq!(network.hosts[1].bytes(0, 100), bytes);
    }
}

#[test]
fn only_the_option_changes_the_order() {
    for (to, out_of_order) in [(0, false), (0, true), (1, false), (1, true)] {
        let mut network = Network::new(0, Weather::default(), out_of_order);
        for index in 0..16 {
            let mut send = network.request(Opcode::Send, to, (0, 0), 0);
            send.immediate = Some(index);
            network.hosts[0].post(SRD, send);
            network.hosts[to].post_receive(SRD, 0, Default::default());
        }
        network.settle();
        let order = network.hosts[to]
            .received()
            .into_iter()
            .map(|(_, it)| it.immediate);
        assert_eq!((order.len(), order.is_sorted()), (16, !out_of_order));
    }
}

#[test]
fn a_datagram_leaves_room_for_a_header_and_gets_no_answer() {
    let mut network = Network::calm();
    let mut send = network.request(Opcode::Send, 1, (0, 0), 0);
    (send.dest_qp, send.data) = (
        UD,
        Data::Inline {
            bytes: [7; 32],
            length: 3,
        },
    );
    let buffer = network.hosts[1].segment(0, 43);
    network.hosts[1].post_receive(UD, 0, buffer);
    for _ in 0..2 {
        network.hosts[0].post(UD, send);
    }
    network.settle();
    assert_eq!(network.hosts[0].sent(), [Status::Success; 2]);
    let [(_, received)] = network.hosts[1].received()[..] else {
        panic!()
    };
    assert_eq!(
        (received.length, received.source_qp, received.address_handle),
        (43, UD, Some(0))
    );
    assert_eq!(network.hosts[1].bytes(38, 6), [0, 0, 7, 7, 7, 0]);
    let is_request =
        |frame: &Vec<u8>| matches!(Packet::decode(frame).unwrap().body, Body::Request { .. });
    assert!(network.wire.sent.iter().all(is_request));
}

#[test]
fn nothing_that_is_stuck_holds_up_a_send() {
    let mut network = Network::calm();
    network.hosts[1].add_qp(3, Service::Srd, PD);
    for _ in 0..2 * WINDOW - 1 {
        let mut unwanted = network.request(Opcode::Send, 1, (0, 0), 1);
        unwanted.dest_qp = 3;
        let to_nobody = network.request(Opcode::Send, 2, (0, 0), 1);
        network.hosts[0].post(SRD, unwanted);
        network.hosts[0].post(SRD, to_nobody);
    }
    let write = network.request(Opcode::Write, 1, (0, 0), 1);
    network.hosts[0].post(SRD, write);
    network.run_for(Duration::from_millis(1));
    assert_eq!(network.hosts[0].sent(), [Status::Success]);
}

#[test]
fn queue_pairs_take_turns_and_a_run_is_short() {
    let mut network = Network::calm();
    network.hosts[0].add_qp(3, Service::Srd, PD);
    let [long, short] = [HALF, 1].map(|length| network.request(Opcode::Read, 0, (0, HALF), length));
    for _ in 0..100 {
        network.hosts[0].post(SRD, long);
    }
    network.hosts[0].post(3, SendRequest { id: 1, ..short });
    network.turn(0);
    assert_eq!(network.hosts[0].rings.completions[0].id, 1);
    assert!(network.hosts[0].srd.statistics().read_resp_bytes <= u64::from(HALF) + 1);
}

#[test]
fn a_congested_link_holds_back_only_what_needs_it() {
    let mut network = Network::calm();
    network.wire.weather.congested = true;
    for to in 0..2 {
        let write = network.request(Opcode::Write, to, (0, HALF), 1);
        network.hosts[0].post(SRD, write);
    }
    network.settle();
    assert_eq!(
        (network.hosts[0].sent().len(), network.wire.sent.len()),
        (1, 0)
    );
    network.wire.weather.congested = false;
    network.settle();
    assert_eq!(network.hosts[0].sent(), [Status::Success]);
}
