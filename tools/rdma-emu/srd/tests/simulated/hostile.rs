// SPDX-License-Identifier: GPL-2.0

//! The format, and frames that no port would send.

use std::time::Duration;

use fastrand::Rng;
use rdma_emu_memory::Access;
use rdma_emu_srd::wire::{Body, Packet};
use rdma_emu_srd::*;

use crate::network::*;

const HEADER_SIZE: usize = 70;

fn encode(packet: Packet<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    packet.encode(&mut frame);
    frame
}

/// Returns the frame that host 0 first sends for `request`, which is lost.
fn first_frame(network: &mut Network, request: SendRequest) -> Vec<u8> {
    network.wire.weather.loss = 1.0;
    network.wire.sent.clear();
    network.hosts[0].post(SRD, request);
    network.turn(0);
    network.wire.sent[0].clone()
}

#[test]
fn a_frame_is_as_the_manual_says() {
    let mut network = Network::calm();
    network.hosts[0].memory.write(0, b"hi").unwrap();
    let mut write = network.request(Opcode::Write, 1, (0, 0x3040), 2);
    write.immediate = Some(0xa1b2_c3d4);
    let frame = first_frame(&mut network, write);
    let hexadecimal: Vec<_> = frame.iter().map(|byte| format!("{byte:02x}")).collect();
    let expected = "020000000001 020000000000 88b5 01 03 01 00 0000000000000007 0000000000000000 \
        0000 0002 0001 0001 00001234 a1b2c3d4 0000000000003040 00000001 00000002 00000000 6869 6d81ecca";
    assert_eq!(hexadecimal.concat(), expected.replace(' ', ""));
}

#[test]
fn no_header_reaches_memory_without_its_key() {
    let mut rng = Rng::with_seed(1);
    let mut network = Network::calm();
    let mut frames = Vec::new();
    for opcode in [Opcode::Send, Opcode::Read, Opcode::Write] {
        let request = network.request(opcode, 1, (0, 0), 64);
        frames.push(first_frame(&mut network, request));
    }
    let victim = &mut network.hosts[1];
    victim.srd.regions_mut().remove(victim.key >> 8);
    victim.register(PD, Access::LOCAL_WRITE);
    victim.register(PD + 1, Access::all());
    let before = victim.fill(0, MEMORY, 1);

    network.wire.sent.clear();
    for _ in 0..20_000 {
        let mut frame = rng.choice(&frames).unwrap().clone();
        frame.truncate(frame.len() - 4);
        for _ in 0..rng.u8(1..4) {
            let any = rng.u8(..);
            frame[rng.usize(14..HEADER_SIZE)] =
                rng.choice([0, 1, 2, 3, 4, 0x80, 0xff, any]).unwrap();
        }
        if rng.u8(..8) == 0 {
            frame.resize(rng.usize(..200), 0);
        }
        frame.extend(crc32fast::hash(&frame).to_be_bytes());
        network.deliver(&frame);
    }
    assert!(network.hosts[1].bytes(0, MEMORY) == before);
    assert!(network.wire.sent.len() > 1000);
    assert!(
        network
            .wire
            .sent
            .iter()
            .all(|frame| frame.len() == HEADER_SIZE + 4)
    );
}

#[test]
fn a_response_must_fit_its_request() {
    let mut network = Network::calm();
    let read = network.request(Opcode::Read, 1, (0, 0), 4);
    let frame = first_frame(&mut network, read);
    let good = Packet {
        source: mac(1),
        destination: mac(0),
        body: Body::Response(Status::Success),
        payload: b"good",
        ..Packet::decode(&frame).unwrap()
    };
    let bad = Packet {
        payload: b"evil",
        ..good
    };
    for packet in [
        Packet {
            source: mac(2),
            ..bad
        },
        Packet { epoch: 8, ..bad },
        Packet { sequence: 1, ..bad },
        Packet {
            payload: b"longer",
            ..bad
        },
        Packet {
            payload: b"",
            ..bad
        },
        Packet {
            body: Body::Response(Status::Flushed),
            payload: b"",
            ..bad
        },
        good,
        bad,
    ] {
        network.deliver(&encode(packet));
    }
    assert_eq!(network.hosts[0].sent(), [Status::Success]);
    assert_eq!(network.hosts[0].bytes(0, 6), b"good\0\0");

    let frame = first_frame(&mut network, read);
    let sequence = Packet::decode(&frame).unwrap().sequence;
    let body = Body::Response(Status::RemoteNotReady);
    network.deliver(&encode(Packet {
        sequence,
        body,
        payload: b"",
        ..good
    }));
    assert_eq!(network.hosts[0].sent(), [Status::RemoteBadStatus]);
}

#[test]
fn a_flood_of_senders_displaces_none_and_passes() {
    let mut network = Network::calm();
    let write = network.request(Opcode::Write, 1, (0, 0), 1);
    let frame = first_frame(&mut network, write);
    let packet = Packet::decode(&frame).unwrap();
    let is_answered = |network: &mut Network, epoch| {
        network.wire.sent.clear();
        network.deliver(&encode(Packet { epoch, ..packet }));
        !network.wire.sent.is_empty()
    };
    let limit = MAX_PEERS as u64;
    assert!((0..limit).all(|epoch| is_answered(&mut network, epoch)));
    assert!(!is_answered(&mut network, limit));
    assert!(is_answered(&mut network, 0));
    assert_eq!(network.hosts[1].srd.statistics().write_recv_bytes, limit);
    network.run_for(Duration::from_secs(60));
    assert!(is_answered(&mut network, limit));
}
