// SPDX-License-Identifier: GPL-2.0

//! Frames from the wire: any bytes at all, and the device's own, which come back damaged, late,
//! twice or never.

use rdma_emu_transport::Mtu;
use rdma_emu_transport::wire::Packet;

use super::driver::Driver;
use super::guest::Guest;
use super::requests::intact;
use crate::Reach;
use crate::input::Input;

const ICRC_SIZE: usize = 4;
const PAYLOAD: [u8; Mtu::Bytes4096.bytes() as usize] = [0xee; Mtu::Bytes4096.bytes() as usize];

/// The longest headers: Ethernet, IPv6, UDP, the BTH, the XRCETH and an atomic's.
const HEADERS: usize = 14 + 40 + 8 + 12 + 4 + 28;

/// Flips bits in a frame's headers, and the matching ones in its ICRC, which is linear.
fn forge(input: &mut Input<'_>, frame: &mut [u8]) {
    let (packet, icrc) = frame.split_last_chunk_mut::<ICRC_SIZE>().unwrap();
    let mut change = vec![0; packet.len()];
    let unchanged = crc32fast::hash(&change);
    for _ in 0..=input.below(3) {
        let at = input.below(HEADERS.min(packet.len()));
        let bits: u8 = input.any();
        (change[at], packet[at]) = (change[at] ^ bits, packet[at] ^ bits);
    }
    *icrc = (u32::from_le_bytes(*icrc) ^ unchanged ^ crc32fast::hash(&change)).to_le_bytes();
}

/// Returns one of the device's frames, perhaps changed.
fn echo(input: &mut Input<'_>, sent: &[u8]) -> Vec<u8> {
    let mut frame = sent.to_vec();
    match input.below(8) {
        0 => frame.resize(input.below(frame.len() + 8), 0),
        1 => {
            let mut packet = Packet::decode(sent).unwrap();
            packet.payload = &PAYLOAD[..input.number() as usize % (PAYLOAD.len() + 1)];
            packet.encode(&mut frame);
        }
        2..=4 => forge(input, &mut frame),
        _ => {}
    }
    frame
}

fn deliver(guest: &mut Guest, frame: &[u8]) {
    let decoded = Packet::decode(frame);
    if let Ok(packet) = decoded {
        let mut again = Vec::new();
        packet.encode(&mut again);
        assert_eq!(Packet::decode(&again), Ok(packet));
    }
    let Driver { device, bus, .. } = &mut guest.driver;
    if let (true, Ok(packet)) = (
        device.receive(bus, &mut guest.wire, guest.now, (frame, None)),
        decoded,
    ) {
        let kind = if packet.route.dmac.is_multicast() {
            "group packet"
        } else {
            "packet"
        };
        guest.reach.note(kind, packet.header.opcode().into());
    }
}

pub(crate) fn run(bytes: &[u8]) -> Reach {
    let input = &mut Input(bytes);
    let mut guest = Guest::new(input, true);
    guest.wire.carries_loopback = true;
    while !input.is_empty() {
        match input.below(16) {
            0 => {
                let length = input.below(2 * HEADERS);
                deliver(&mut guest, input.bytes(length));
            }
            1 => guest.post_receives(input, intact),
            2 => guest.reconnect(input.pick(&guest.qps)),
            3 => guest.wait(),
            4 => guest.wire.congested = input.below(4) == 0,
            5..=7 => guest.post_send(input, intact),
            _ => match guest.wire.take(input) {
                Some(sent) => deliver(&mut guest, &echo(input, &sent)),
                None => guest.post_send(input, intact),
            },
        }
        // Several frames can arrive between two runs.
        if input.below(4) != 0 {
            guest.run();
        }
    }
    guest.finish()
}
