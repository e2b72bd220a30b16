// SPDX-License-Identifier: GPL-2.0

//! Two ports, their guests, and a wire that can misbehave.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rdma_emu_memory::{
    Access, GuestMemory, Mapping, PAGE_SIZE, PageBudget, Region, Regions, Segment,
};
use rdma_emu_srd::*;
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Link, State};

pub(crate) const MEMORY: u32 = 2 << 20;
pub(crate) const PD: u32 = 1;
pub(crate) const QKEY: u32 = 0x1234;
pub(crate) const SRD: u16 = 1;
pub(crate) const UD: u16 = 2;
pub(crate) const DEPTH: u32 = 512;
const LATENCY: Duration = Duration::from_micros(50);

pub(crate) fn mac(host: usize) -> Mac {
    Mac([2, 0, 0, 0, (host >> 8) as u8, host as u8])
}

#[derive(Default)]
pub(crate) struct Rings {
    sends: HashMap<u16, VecDeque<SendRequest>>,
    receives: HashMap<u16, VecDeque<ReceiveRequest>>,
    pub(crate) completions: Vec<Completion>,
    pub(crate) mishaps: Vec<rdma_emu_transport::Mishap>,
}

impl Queues for Rings {
    fn next_send(&mut self, qpn: u16) -> Option<Result<SendRequest, Completion>> {
        self.sends.get_mut(&qpn)?.pop_front().map(Ok)
    }

    fn next_receive(&mut self, qpn: u16) -> Option<Result<ReceiveRequest, u16>> {
        self.receives.get_mut(&qpn)?.pop_front().map(Ok)
    }

    fn complete(&mut self, _: u16, completion: Completion, _: &Regions) {
        self.completions.push(completion);
    }

    fn explain(&mut self, mishap: &rdma_emu_transport::Mishap) {
        self.mishaps.push(*mishap);
    }
}

/// The chances of each mishap, for each frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weather {
    pub(crate) loss: f64,
    pub(crate) duplication: f64,
    pub(crate) corruption: f64,
    /// The chance of a delay that outlasts several timeouts.
    pub(crate) straggling: f64,
    pub(crate) jitter_us: u64,
    pub(crate) congested: bool,
    pub(crate) carries_loopback: bool,
}

pub(crate) struct Wire {
    pub(crate) weather: Weather,
    pub(crate) now: Instant,
    pub(crate) sent: Vec<Vec<u8>>,
    under_way: BTreeMap<(Instant, u64), Vec<u8>>,
    rng: Rng,
}

impl Link for Wire {
    fn send(&mut self, frame: &[u8]) -> bool {
        self.sent.push(frame.to_vec());
        let (weather, rng) = (self.weather, &mut self.rng);
        let copies =
            usize::from(rng.f64() >= weather.loss) + usize::from(rng.f64() < weather.duplication);
        for copy in 0..copies {
            let mut frame = frame.to_vec();
            if rng.f64() < weather.corruption {
                let index = rng.usize(..frame.len());
                frame[index] ^= 1 << rng.u8(..8);
            }
            let most = if rng.f64() < weather.straggling {
                100_000
            } else {
                weather.jitter_us
            };
            let due = self.now + LATENCY + Duration::from_micros(rng.u64(..=most));
            self.under_way
                .insert((due, (2 * self.sent.len() + copy) as u64), frame);
        }
        true
    }

    fn is_congested(&self) -> bool {
        self.weather.congested
    }

    fn carries_loopback(&self) -> bool {
        self.weather.carries_loopback
    }
}

pub(crate) struct Host {
    pub(crate) srd: Srd,
    pub(crate) memory: GuestMemory,
    pub(crate) rings: Rings,
    /// Gives every right to all of the memory.
    pub(crate) key: u32,
}

impl Host {
    /// Its address handle for a host has that host's number.
    pub(crate) fn new(number: usize, epoch: u64, out_of_order: bool) -> Self {
        let options = Options {
            mac: mac(number),
            mtu: 4096,
            epoch,
            out_of_order,
        };
        let mut host = Self {
            srd: Srd::new(options, Regions::new(16), AddressHandles::new(16)),
            memory: GuestMemory::anonymous(MEMORY.into()).unwrap(),
            rings: Rings::default(),
            key: 0,
        };
        host.key = host.register(PD, Access::all());
        for peer in 0..3 {
            host.srd
                .address_handles_mut()
                .acquire(PD, gid_of(mac(peer)))
                .unwrap();
        }
        host.add_qp(SRD, Service::Srd, PD);
        host.add_qp(UD, Service::Ud, PD);
        host
    }

    pub(crate) fn register(&mut self, pd: u32, access: Access) -> u32 {
        let count = (u64::from(MEMORY) / PAGE_SIZE) as usize;
        let mut pages = PageBudget::new(count).allocate(count).unwrap();
        for (index, page) in pages.addresses_mut().iter_mut().enumerate() {
            *page = index as u64 * PAGE_SIZE;
        }
        let mapping = Mapping::new(0, MEMORY.into(), access, pages).unwrap();
        self.srd
            .regions_mut()
            .insert(pd, Region::Fixed(mapping))
            .unwrap()
    }

    pub(crate) fn add_qp(&mut self, qpn: u16, service: Service, pd: u32) {
        self.srd.create_qp(qpn, service, pd, DEPTH);
        for state in [State::Init, State::ReadyToReceive, State::ReadyToSend] {
            self.modify(qpn, |it| (it.state, it.qkey) = (state, QKEY));
        }
    }

    pub(crate) fn modify(&mut self, qpn: u16, change: impl FnOnce(&mut Attributes)) {
        let (mut attributes, _) = self.srd.query_qp(qpn).unwrap();
        change(&mut attributes);
        self.srd.modify_qp(qpn, attributes).unwrap();
    }

    pub(crate) fn segment(&self, address: u32, length: u32) -> Segment {
        Segment {
            address: address.into(),
            length,
            key: self.key,
        }
    }

    pub(crate) fn post(&mut self, qpn: u16, request: SendRequest) {
        self.rings.sends.entry(qpn).or_default().push_back(request);
        self.srd.wake(qpn);
    }

    pub(crate) fn post_receive(&mut self, qpn: u16, id: u16, segment: Segment) {
        let segments = [segment, Segment::default(), Segment::default()];
        self.rings
            .receives
            .entry(qpn)
            .or_default()
            .push_back(ReceiveRequest { id, segments });
    }

    pub(crate) fn bytes(&self, address: u32, length: u32) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        self.memory.read(address.into(), &mut bytes).unwrap();
        bytes
    }

    pub(crate) fn fill(&self, address: u32, length: u32, seed: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        Rng::with_seed(seed).fill(&mut bytes);
        self.memory.write(address.into(), &bytes).unwrap();
        bytes
    }

    /// Takes the statuses of the send completions.
    pub(crate) fn sent(&mut self) -> Vec<Status> {
        let all = std::mem::take(&mut self.rings.completions).into_iter();
        let sends: Vec<_>;
        (sends, self.rings.completions) = all.partition(|it| it.side == Side::Send);
        sends.iter().map(|it| it.status).collect()
    }

    pub(crate) fn received(&self) -> Vec<(Completion, Received)> {
        let all = self.rings.completions.iter();
        all.filter_map(|&it| match it.side {
            Side::Receive(received) => Some((it, received?)),
            Side::Send => None,
        })
        .collect()
    }
}

pub(crate) struct Network {
    pub(crate) hosts: [Host; 2],
    pub(crate) wire: Wire,
}

impl Network {
    pub(crate) fn new(seed: u64, weather: Weather, out_of_order: bool) -> Self {
        Self {
            hosts: [0, 1].map(|number| Host::new(number, 7, out_of_order)),
            wire: Wire {
                weather,
                now: Instant::now(),
                sent: Vec::new(),
                under_way: BTreeMap::new(),
                rng: Rng::with_seed(seed),
            },
        }
    }

    pub(crate) fn calm() -> Self {
        Self::new(0, Weather::default(), false)
    }

    /// Returns a request from host 0 to the SRD QP of `to`, whose remote end starts at `remote`.
    pub(crate) fn request(
        &self,
        opcode: Opcode,
        to: usize,
        (local, remote): (u32, u32),
        length: u32,
    ) -> SendRequest {
        SendRequest {
            id: 0,
            opcode,
            address_handle: to as u16,
            dest_qp: SRD,
            qkey: QKEY,
            immediate: None,
            data: Data::Registered([self.hosts[0].segment(local, length), Segment::default()]),
            remote: self.hosts[to % 2].segment(remote, length),
        }
    }

    fn with<R>(
        &mut self,
        host: usize,
        action: impl FnOnce(&mut Srd, &mut Environment<'_>) -> R,
    ) -> R {
        let Host {
            srd, memory, rings, ..
        } = &mut self.hosts[host];
        let (now, link) = (self.wire.now, &mut self.wire);
        action(
            srd,
            &mut Environment {
                now,
                memory,
                queues: rings,
                link,
            },
        )
    }

    pub(crate) fn deliver(&mut self, frame: &[u8]) {
        for host in 0..2 {
            self.with(host, |srd, env| srd.receive(env, frame));
        }
    }

    pub(crate) fn turn(&mut self, host: usize) {
        self.with(host, Srd::run);
    }

    /// Lets one thing happen, unless nothing will by `end`.
    pub(crate) fn step(&mut self, end: Instant) -> bool {
        if let Some(host) = (0..2).find(|&host| self.hosts[host].srd.has_work(&self.wire)) {
            self.turn(host);
            return true;
        }
        let arrival = self.wire.under_way.keys().next().map(|&(due, _)| due);
        let timers = self.hosts.iter().filter_map(|host| host.srd.deadline());
        let Some(next) = timers.chain(arrival).min().filter(|&next| next <= end) else {
            return false;
        };
        self.wire.now = self.wire.now.max(next);
        if arrival == Some(next) {
            let (_, frame) = self.wire.under_way.pop_first().unwrap();
            self.deliver(&frame);
        } else {
            (0..2).for_each(|host| self.turn(host));
        }
        true
    }

    pub(crate) fn run_for(&mut self, time: Duration) {
        let end = self.wire.now + time;
        while self.step(end) {}
        self.wire.now = end;
    }

    /// Runs until nothing is left to happen, not even a timer.
    pub(crate) fn settle(&mut self) {
        let end = self.wire.now + Duration::from_secs(600);
        while self.step(end) {}
        assert!(self.hosts.iter().all(|host| host.srd.deadline().is_none()));
    }

    /// Runs one request of host 0's SRD QP to its end.
    pub(crate) fn outcome(&mut self, request: SendRequest) -> Status {
        self.hosts[0].post(SRD, request);
        self.settle();
        let [status] = self.hosts[0].sent()[..] else {
            panic!("not one completion")
        };
        status
    }
}
