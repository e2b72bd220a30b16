// SPDX-License-Identifier: GPL-2.0

//! The simulation.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use rdma_emu_memory::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

pub(crate) const PD: u32 = 1;
pub(crate) const QP: u32 = 2;
/// What an XRC target has in place of a PD, and the SRQ that gives it [`PD`].
pub(crate) const XRC_DOMAIN: u32 = 7;
pub(crate) const SRQ: u32 = 0x0a_0b0c;
pub(crate) const QKEY: u32 = 0x1111;
pub(crate) const MEMORY: u64 = 2 << 20;
pub(crate) const IPV4: u8 = 0;
pub(crate) const IPV6: u8 = 7;
pub(crate) const LATENCY: Duration = Duration::from_micros(10);
pub(crate) const SEND: Operation = Operation::Send(Extra::None);

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4791),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn gid(node: usize, index: u8) -> Ipv6Addr {
    let prefix = if index == IPV4 {
        "::ffff:192.0.2."
    } else {
        "2001:db8::"
    };
    format!("{prefix}{}", node + 1).parse().unwrap()
}

pub(crate) fn path_to(node: usize, index: u8) -> Path {
    Path {
        dmac: Mac([0x52, 0x54, 0, 0, 0, node as u8 + 1]),
        dgid: gid(node, index),
        sgid_index: index,
        service_level: 0,
        traffic_class: 0,
        flow_label: 0,
        hop_limit: 64,
    }
}

pub(crate) fn datagram_to(node: usize, index: u8) -> Datagram {
    Datagram {
        path: path_to(node, index),
        dest_qp: QP,
        qkey: QKEY,
        loopback: false,
    }
}

pub(crate) fn datagram_to_group(index: u8) -> Datagram {
    let (dmac, dgid) = match index {
        IPV4 => ([1, 0, 0x5e, 0, 0, 7], "::ffff:239.0.0.7"),
        _ => ([0x33, 0x33, 0, 0, 0, 7], "ff0e::7"),
    };
    let path = Path {
        dmac: Mac(dmac),
        dgid: dgid.parse().unwrap(),
        ..path_to(0, index)
    };
    Datagram {
        path,
        dest_qp: MULTICAST_QPN,
        ..datagram_to(0, index)
    }
}

pub(crate) fn atomic_write(key: u32, address: u64, value: u64) -> Operation {
    let data = value.to_le_bytes();
    Operation::AtomicWrite { address, key, data }
}

/// Returns a flush for global visibility, of an address and a length or else of the whole region.
pub(crate) fn flush(key: u32, range: Option<(u64, u32)>) -> Operation {
    let (address, length) = range.unwrap_or((u64::MAX, u32::MAX));
    Operation::Flush(Flush {
        target: Segment {
            address,
            length,
            key,
        },
        placement: 1,
        whole_region: range.is_none(),
    })
}

/// Maps the first `length` bytes of memory to their own addresses.
pub(crate) fn mapping(length: u64, access: Access) -> Mapping {
    let count = length.div_ceil(PAGE_SIZE) as usize;
    let mut pages = PageBudget::new(count).allocate(count).unwrap();
    for (index, page) in pages.addresses_mut().iter_mut().enumerate() {
        *page = index as u64 * PAGE_SIZE;
    }
    Mapping::new(0, length, access, pages).unwrap()
}

#[derive(Default)]
pub(crate) struct TestQueues {
    pub(crate) sends: HashMap<u32, VecDeque<SendRequest>>,
    pub(crate) receives: VecDeque<ReceiveRequest>,
    pub(crate) sent: Vec<SendCompletion>,
    pub(crate) received: Vec<ReceiveCompletion>,
    /// The QP of each of those.
    pub(crate) receivers: Vec<u32>,
    pub(crate) events: Vec<Event>,
    pub(crate) mishaps: Vec<Mishap>,
    /// The PD of each XRC SRQ. All share `receives`.
    pub(crate) xrc_pds: HashMap<u32, u32>,
    /// The SRQ that each receive was taken for.
    pub(crate) xrc_takings: Vec<u32>,
}

impl Queues for TestQueues {
    fn next_send(&mut self, qpn: u32, _: &Regions) -> Result<Option<SendRequest>, QueueFault> {
        Ok(self.sends.get_mut(&qpn).and_then(VecDeque::pop_front))
    }

    fn next_receive(&mut self, _: u32, _: &Regions) -> Result<Option<ReceiveRequest>, QueueFault> {
        Ok(self.receives.pop_front())
    }

    fn xrc_pd(&mut self, _: u32, srq: u32) -> Option<u32> {
        self.xrc_pds.get(&srq).copied()
    }

    fn next_xrc_receive(
        &mut self,
        _: u32,
        srq: u32,
        _: &Regions,
    ) -> Result<Option<ReceiveRequest>, QueueFault> {
        Ok(self
            .receives
            .pop_front()
            .inspect(|_| self.xrc_takings.push(srq)))
    }

    fn complete_send(
        &mut self,
        _: u32,
        completion: SendCompletion,
        _: &Regions,
    ) -> Result<(), QueueFault> {
        self.sent.push(completion);
        Ok(())
    }

    fn complete_receive(
        &mut self,
        qpn: u32,
        completion: ReceiveCompletion,
    ) -> Result<(), QueueFault> {
        self.received.push(completion);
        self.receivers.push(qpn);
        Ok(())
    }

    fn notify(&mut self, _: u32, event: Event) {
        self.events.push(event);
    }

    fn explain(&mut self, mishap: &Mishap) {
        self.mishaps.push(*mishap);
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) frames: Vec<Vec<u8>>,
    pub(crate) congested: bool,
    /// If there is one, looped-back frames wait in it with their senders.
    pub(crate) detour: Option<Vec<(Vec<u8>, u32)>>,
}

impl Link for Outbox {
    fn send(&mut self, frame: &[u8]) -> bool {
        self.frames.push(frame.to_vec());
        true
    }

    fn is_congested(&self) -> bool {
        self.congested
    }

    fn carries_loopback(&self) -> bool {
        self.detour.is_some()
    }

    fn loop_back(&mut self, frame: &[u8], sender: u32) -> bool {
        self.detour.as_mut().unwrap().push((frame.to_vec(), sender));
        true
    }
}

pub(crate) struct Node {
    pub(crate) transport: Transport,
    pub(crate) memory: GuestMemory,
    pub(crate) queues: TestQueues,
    pub(crate) outbox: Outbox,
    /// Gives every access to all memory. It is the same on both nodes.
    pub(crate) key: u32,
    pub(crate) now: Instant,
    next_id: u64,
}

impl Node {
    fn new(index: usize, now: Instant) -> Self {
        let mut gids = vec![None; 8];
        for entry in [IPV4, IPV6] {
            gids[usize::from(entry)] = Some(gid(index, entry).into());
        }
        let port = Port {
            mac: path_to(index, IPV4).dmac,
            version: Version::V2,
            mtu: Mtu::Bytes4096,
            link_mtu: 4200,
            gids,
            pkeys: vec![0xffff],
        };
        let mut regions = Regions::new(8);
        let key = regions
            .insert(PD, Region::Fixed(mapping(MEMORY, Access::all())))
            .unwrap();
        Self {
            transport: Transport::new(port, regions),
            memory: GuestMemory::anonymous(MEMORY).unwrap(),
            queues: TestQueues {
                xrc_pds: [(SRQ, PD)].into(),
                ..TestQueues::default()
            },
            outbox: Outbox::default(),
            key,
            now,
            next_id: 0,
        }
    }

    /// Makes a QP that is ready to send to the one with the same number on `peer`. For XRC,
    /// node 0 has the initiator.
    pub(crate) fn open(
        &mut self,
        qpn: u32,
        service: Service,
        peer: usize,
        adjust: impl Fn(&mut Attributes),
    ) {
        let mut attributes = Attributes {
            access: Access::all(),
            qkey: QKEY,
            path: Some(path_to(peer, IPV4)),
            mtu: Mtu::Bytes1024,
            dest_qp: qpn,
            timeout: 14,
            retry_count: 7,
            rnr_retry: 7,
            min_rnr_timer: 12,
            max_reads: 4,
            max_peer_reads: 4,
            ..Attributes::default()
        };
        adjust(&mut attributes);
        let is_target = service == Service::Xrc && peer == 0;
        let pd = if is_target { XRC_DOMAIN } else { PD };
        self.transport.create_qp(qpn, service, pd, is_target);
        for state in [State::Init, State::ReadyToReceive, State::ReadyToSend] {
            self.transport
                .modify_qp(
                    qpn,
                    Attributes {
                        state,
                        ..attributes
                    },
                )
                .unwrap();
        }
    }

    pub(crate) fn attributes(&self) -> Attributes {
        self.transport.query_qp(QP).unwrap()
    }

    pub(crate) fn set_state(&mut self, state: State) {
        self.transport
            .modify_qp(
                QP,
                Attributes {
                    state,
                    ..self.attributes()
                },
            )
            .unwrap();
    }

    pub(crate) fn add_region(&mut self, region: Region) -> u32 {
        self.transport.regions_mut().insert(PD, region).unwrap()
    }

    fn list(&self, address: u64, length: u32) -> Segments {
        Segments::from_slice(&[Segment {
            address,
            length,
            key: self.key,
        }])
    }

    /// Posts a request with the next ID, and returns it for changes.
    pub(crate) fn post_on(
        &mut self,
        qpn: u32,
        operation: Operation,
        address: u64,
        length: u32,
    ) -> &mut SendRequest {
        let (id, segments) = (self.next_id, self.list(address, length));
        self.next_id += 1;
        self.transport.wake(qpn);
        let queue = self.queues.sends.entry(qpn).or_default();
        queue.push_back(SendRequest {
            id,
            signalled: true,
            solicited: false,
            fence: false,
            operation,
            segments,
            inline: None,
            remote_srq: SRQ,
        });
        queue.back_mut().unwrap()
    }

    pub(crate) fn post(
        &mut self,
        operation: Operation,
        address: u64,
        length: u32,
    ) -> &mut SendRequest {
        self.post_on(QP, operation, address, length)
    }

    /// The request's ID is its address.
    pub(crate) fn post_receive(&mut self, address: u64, length: u32) {
        let segments = Some(self.list(address, length));
        self.queues.receives.push_back(ReceiveRequest {
            id: address,
            pd: PD,
            segments,
        });
    }

    pub(crate) fn write_to(&self, address: u64) -> Operation {
        Operation::Write {
            address,
            key: self.key,
            extra: Extra::None,
        }
    }

    pub(crate) fn read_from(&self, address: u64) -> Operation {
        Operation::Read {
            address,
            key: self.key,
        }
    }

    pub(crate) fn atomic_on(&self, address: u64, operation: Atomic) -> Operation {
        Operation::Atomic {
            address,
            key: self.key,
            operation,
        }
    }

    /// Writes bytes that depend on their address and are never 0, and returns them.
    pub(crate) fn fill(&self, address: u64, length: u32) -> Vec<u8> {
        let data: Vec<u8> = (address..address + u64::from(length))
            .map(|at| (at % 251 + 1) as u8)
            .collect();
        self.memory.write(address, &data).unwrap();
        data
    }

    pub(crate) fn bytes(&self, address: u64, length: u32) -> Vec<u8> {
        let mut data = vec![0; length as usize];
        self.memory.read(address, &mut data).unwrap();
        data
    }

    pub(crate) fn statuses(&self) -> Vec<Status> {
        self.queues
            .sent
            .iter()
            .map(|completion| completion.status)
            .collect()
    }

    /// Returns each receive's length or status.
    pub(crate) fn arrivals(&self) -> Vec<Result<u32, Status>> {
        self.queues
            .received
            .iter()
            .map(|completion| completion.result.map(|received| received.length))
            .collect()
    }

    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.transport.counters()[counter]
    }

    fn call<R>(&mut self, action: impl FnOnce(&mut Transport, &mut Environment<'_>) -> R) -> R {
        let (queues, link) = (&mut self.queues, &mut self.outbox);
        action(
            &mut self.transport,
            &mut Environment {
                now: self.now,
                memory: &self.memory,
                queues,
                link,
            },
        )
    }

    pub(crate) fn run_once(&mut self) {
        self.call(Transport::run);
        let detoured = self.outbox.detour.as_mut().map(std::mem::take);
        for (frame, sender) in detoured.unwrap_or_default() {
            assert!(self.call(|transport, env| transport.receive(env, &frame, Some(sender))));
        }
    }

    pub(crate) fn receive(&mut self, frame: &[u8]) -> bool {
        self.call(|transport, env| transport.receive(env, frame, None))
    }
}

/// Says after what delays the copies of a packet arrive. With none, it is lost.
type Fate = Box<dyn FnMut(&Packet<'_>) -> Vec<Duration>>;

pub(crate) struct Net {
    pub(crate) a: Node,
    pub(crate) b: Node,
    pub(crate) fate: Fate,
    /// Every frame sent, lost ones included.
    pub(crate) frames: Vec<Vec<u8>>,
    in_flight: BTreeMap<(Instant, usize, usize), Vec<u8>>,
}

impl Net {
    pub(crate) fn with(service: Service, adjust: impl Fn(&mut Attributes)) -> Self {
        let now = Instant::now();
        let (mut a, mut b) = (Node::new(0, now), Node::new(1, now));
        a.open(QP, service, 1, &adjust);
        b.open(QP, service, 0, &adjust);
        Self {
            a,
            b,
            fate: Box::new(|_| vec![LATENCY]),
            frames: Vec::new(),
            in_flight: BTreeMap::new(),
        }
    }

    pub(crate) fn new(service: Service) -> Self {
        Self::with(service, |_| {})
    }

    /// Loses the first packet that `matches`.
    pub(crate) fn lose_once(&mut self, matches: impl Fn(&Header) -> bool + 'static) {
        let mut lost = false;
        self.fate = Box::new(move |packet| {
            let lose = !lost && matches(&packet.header);
            lost |= lose;
            if lose { vec![] } else { vec![LATENCY] }
        });
    }

    /// Runs until nothing is left to happen within `limit`. Returns when the last thing did.
    pub(crate) fn run_for(&mut self, limit: Duration) -> Duration {
        let start = self.a.now;
        loop {
            for node in [&mut self.a, &mut self.b] {
                node.run_once();
                for frame in node.outbox.frames.drain(..) {
                    for (copy, delay) in (self.fate)(&Packet::decode(&frame).unwrap())
                        .into_iter()
                        .enumerate()
                    {
                        self.in_flight
                            .insert((node.now + delay, self.frames.len(), copy), frame.clone());
                    }
                    self.frames.push(frame);
                }
            }
            if [&self.a, &self.b]
                .iter()
                .any(|node| node.transport.has_work(&node.outbox))
            {
                continue;
            }
            let arrival = self.in_flight.keys().next().map(|key| key.0);
            let times = [
                arrival,
                self.a.transport.deadline(),
                self.b.transport.deadline(),
            ];
            let Some(now) = times
                .into_iter()
                .flatten()
                .min()
                .filter(|&time| time <= start + limit)
            else {
                return self.a.now - start;
            };
            (self.a.now, self.b.now) = (now, now);
            while let Some(entry) = self
                .in_flight
                .first_entry()
                .filter(|entry| entry.key().0 <= now)
            {
                let frame = entry.remove();
                let _ = self.a.receive(&frame) || self.b.receive(&frame);
            }
        }
    }

    pub(crate) fn run(&mut self) -> Duration {
        self.run_for(Duration::from_secs(600))
    }

    pub(crate) fn packets(&self) -> Vec<Packet<'_>> {
        self.frames
            .iter()
            .map(|frame| Packet::decode(frame).unwrap())
            .collect()
    }

    pub(crate) fn opcodes(&self) -> Vec<u8> {
        self.packets()
            .iter()
            .map(|packet| packet.header.opcode())
            .collect()
    }

    /// Takes the one frame that `a` has to send, which never reaches `b`.
    pub(crate) fn intercept(&mut self) -> Vec<u8> {
        self.a.run_once();
        assert_eq!(self.a.outbox.frames.len(), 1);
        self.a.outbox.frames.remove(0)
    }
}

/// Returns a valid frame that differs from `frame` by `change`.
pub(crate) fn altered(frame: &[u8], change: impl FnOnce(&mut Packet<'_>)) -> Vec<u8> {
    let (mut packet, mut altered) = (Packet::decode(frame).unwrap(), Vec::new());
    change(&mut packet);
    packet.encode(&mut altered);
    altered
}
