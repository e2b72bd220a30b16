// SPDX-License-Identifier: GPL-2.0

//! Reliable connections on a wire that loses, repeats and reorders.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rdma_emu_memory::{Access, Region};
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

/// Each request has this much of both nodes' memory to itself.
const SLOT: u32 = 0x8000;

/// The word that the atomics count in, and that an atomic write sets to its slot's address.
const COUNTER: u64 = MEMORY - 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Send,
    Write,
    InlineWrite,
    WriteWithImmediate,
    Read,
    FetchAdd,
    AtomicWrite,
    Flush,
    /// Registers and invalidates by turns.
    Local,
}

const KINDS: [Kind; 9] = [
    Kind::Send,
    Kind::Write,
    Kind::InlineWrite,
    Kind::WriteWithImmediate,
    Kind::Read,
    Kind::FetchAdd,
    Kind::AtomicWrite,
    Kind::Flush,
    Kind::Local,
];

#[derive(Debug)]
struct Scenario {
    service: Service,
    /// Kind, length and fence.
    requests: Vec<(Kind, u32, bool)>,
    mtu: Mtu,
    first_psn: Psn,
    retry_count: u8,
    /// The percentages of packets lost, repeated and delayed.
    faults: [u32; 3],
    seed: [u8; 32],
}

prop_compose! {
    fn scenario(retry_counts: std::ops::Range<u8>)(
        service in prop::sample::select(&[Service::Rc, Service::Xrc][..]),
        requests in prop::collection::vec((
            prop::sample::select(&KINDS[..]),
            prop_oneof![0..3u32, 255..258u32, 0..SLOT],
            prop::bool::weighted(0.1),
        ), 1..40),
        mtu in prop::sample::select(&Mtu::ALL[..]),
        first_psn in (0..200u32).prop_map(|before_wrap| Psn::new(before_wrap.wrapping_neg())),
        retry_count in retry_counts,
        faults in [0..=10u32, 0..=10u32, 0..=10u32],
        seed in any::<[u8; 32]>(),
    ) -> Scenario {
        Scenario { service, requests, mtu, first_psn, retry_count, faults, seed }
    }
}

impl Scenario {
    fn slots(&self) -> impl Iterator<Item = (u64, Kind, u32)> {
        let addresses = (0..).step_by(SLOT as usize);
        addresses
            .zip(&self.requests)
            .map(|(address, &(kind, length, _))| (address, kind, length))
    }

    fn run(&self) -> Net {
        let mut net = Net::with(self.service, |qp| {
            (qp.mtu, qp.retry_count) = (self.mtu, self.retry_count);
            (qp.send_psn, qp.receive_psn) = (self.first_psn, self.first_psn);
        });
        let (mut rng, [lose, repeat, delay]) = (
            TestRng::from_seed(RngAlgorithm::ChaCha, &self.seed),
            self.faults,
        );
        net.fate = Box::new(move |_| {
            let mut chance = |percent| rng.next_u32() % 100 < percent;
            let copies = if chance(lose) {
                0
            } else {
                1 + usize::from(chance(repeat))
            };
            let factors = (0..copies).map(|_| {
                if rng.next_u32() % 100 < delay {
                    1 << (rng.next_u32() % 15)
                } else {
                    1
                }
            });
            factors.map(|factor| LATENCY * factor).collect()
        });

        let key = net.a.add_region(Region::Fast {
            max_pages: 1,
            mapping: None,
        });
        let mut registered = false;
        for ((address, kind, length), &(.., fence)) in self.slots().zip(&self.requests) {
            let source = if kind == Kind::Read { &net.b } else { &net.a };
            source.fill(address, length);
            let operation = match kind {
                Kind::Send => SEND,
                Kind::Write | Kind::InlineWrite => net.b.write_to(address),
                Kind::WriteWithImmediate => Operation::Write {
                    address,
                    key: net.b.key,
                    extra: Extra::Immediate([1; 4]),
                },
                Kind::Read => net.b.read_from(address),
                Kind::FetchAdd => net.b.atomic_on(COUNTER, Atomic::FetchAdd(1)),
                Kind::AtomicWrite => atomic_write(net.b.key, COUNTER, address),
                Kind::Flush => flush(net.b.key, Some((address, length))),
                Kind::Local => {
                    registered = !registered;
                    match registered {
                        true => Operation::Register {
                            key,
                            mapping: Some(mapping(1, Access::all())),
                        },
                        false => Operation::Invalidate(key),
                    }
                }
            };
            let length = if kind == Kind::FetchAdd { 8 } else { length };
            let request = net.a.post(operation, address, length);
            request.fence = fence;
            if kind == Kind::InlineWrite {
                request.segments.clear();
                request.inline = Some(Inline {
                    bus_address: address,
                    length,
                });
            }
        }
        // The receives come late, so that RNR NAKs meet the faults too.
        net.run_for(LATENCY * 200);
        for (address, _) in self.messages() {
            net.b.post_receive(address, SLOT);
        }
        net.run();
        net
    }

    /// Returns the address and length of each request that takes a receive.
    fn messages(&self) -> Vec<(u64, u32)> {
        let messages = self
            .slots()
            .filter(|(_, kind, _)| matches!(kind, Kind::Send | Kind::WriteWithImmediate));
        messages
            .map(|(address, _, length)| (address, length))
            .collect()
    }

    /// Checks all that must hold whether or not the QP gave up, and returns how many succeeded.
    fn check(&self, net: &Net) -> usize {
        let ids: Vec<_> = net
            .a
            .queues
            .sent
            .iter()
            .map(|completion| completion.request.id)
            .collect();
        assert_eq!(ids, Vec::from_iter(0..self.requests.len() as u64));
        let statuses = net.a.statuses();
        let successes = statuses
            .iter()
            .take_while(|&&status| status == Status::Success)
            .count();
        if let [first, rest @ ..] = &statuses[successes..] {
            assert_eq!(*first, Status::RetriesExceeded);
            assert!(rest.iter().all(|&status| status == Status::Flushed));
        }

        let intact = |address| net.a.bytes(address, SLOT) == net.b.bytes(address, SLOT);
        let arrivals: Vec<_> = net
            .b
            .queues
            .received
            .iter()
            .map(|done| (done.id, done.result.unwrap().length))
            .collect();
        assert!(self.messages().starts_with(&arrivals));
        assert!(arrivals.iter().all(|&(address, _)| intact(address)));

        // The counter before each request, and after the last.
        let mut counts = vec![0u64];
        for (address, kind, _) in self.slots() {
            let count = counts[counts.len() - 1];
            counts.push(match kind {
                Kind::FetchAdd => count + 1,
                Kind::AtomicWrite => address,
                _ => count,
            });
        }
        for ((address, kind, length), &count) in self.slots().zip(&counts).take(successes) {
            match kind {
                Kind::Send | Kind::WriteWithImmediate => {
                    assert!(arrivals.contains(&(address, length)))
                }
                Kind::Write | Kind::InlineWrite | Kind::Read => assert!(intact(address)),
                Kind::FetchAdd => assert_eq!(net.a.memory.read_value(address), Ok(count)),
                Kind::AtomicWrite | Kind::Flush | Kind::Local => {}
            }
        }
        assert!(counts[successes..].contains(&net.b.memory.read_value(COUNTER).unwrap()));

        // A flush leaves no other trace than this.
        let is_remote = |(_, kind, _): &(u64, Kind, u32)| *kind != Kind::Local;
        let remote = |end| self.slots().take(end).filter(is_remote).count() as u32;
        assert!((remote(successes)..=remote(usize::MAX)).contains(&highest_msn(net)));
        assert_eq!(net.b.queues.events, []);
        successes
    }
}

/// Returns how many messages the responder says that it has carried out.
fn highest_msn(net: &Net) -> u32 {
    let msns = net
        .packets()
        .into_iter()
        .map(|packet| match packet.header.body {
            Body::Ack { msn, .. }
            | Body::AtomicAck { msn, .. }
            | Body::ReadResponse { msn, .. } => msn,
            _ => 0,
        });
    msns.max().unwrap_or(0)
}

#[test]
fn with_seven_retries_every_message_arrives_once_in_order_and_intact() {
    let retransmissions = std::cell::Cell::new(0);
    proptest!(seeded(200), |(scenario in scenario(7..8))| {
        let net = scenario.run();
        assert_eq!(scenario.check(&net), scenario.requests.len());
        retransmissions.set(retransmissions.get() + net.a.count(Counter::RetransmittedPackets));
    });
    assert!(retransmissions.get() > 1000);
}

#[test]
fn with_few_retries_a_qp_may_give_up_but_never_lies() {
    let failures = std::cell::Cell::new(0);
    proptest!(seeded(200), |(scenario in scenario(0..3))| {
        let gave_up = scenario.check(&scenario.run()) < scenario.requests.len();
        failures.set(failures.get() + u32::from(gave_up));
    });
    assert!(failures.get() > 20);
}

/// Has `a` send all that it will without an answer. Those packets are lost, and counted.
fn window(net: &mut Net) -> usize {
    net.a.post(net.b.write_to(0), 0, 300 * 256);
    (0..4).for_each(|_| net.a.run_once());
    std::mem::take(&mut net.a.outbox.frames).len()
}

#[test]
fn the_window_widens_on_a_good_wire_and_narrows_after_a_loss() {
    let mut net = Net::with(Service::Rc, |qp| qp.mtu = Mtu::Bytes256);
    let exchange = |net: &mut Net, messages| {
        for _ in 0..messages {
            net.a.post(net.b.write_to(0), 0, 1);
            net.run();
        }
    };
    exchange(&mut net, 10);
    assert_eq!(window(&mut net), 74);
    exchange(&mut net, 300);
    assert_eq!(window(&mut net), 256);

    net.fate = Box::new(|_| vec![]);
    let before = net.frames.len();
    net.run_for(Duration::from_millis(100));
    assert_eq!(net.frames.len() - before, 64);
}
