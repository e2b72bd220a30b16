// SPDX-License-Identifier: GPL-2.0

//! All queue pairs of a port, and the packets between them and the link.

use std::time::Instant;

use rdma_emu_memory::{GuestMemory, Pieces, Regions, Source};
use rustc_hash::FxHashMap;

use crate::qp::{Answers, Context, Incoming, Outgoing, Qp, Step, explain};
use crate::schedule::{Schedule, Side, Ticket};
use crate::wire::{FrameError, Mac, Packet, Service, roce_destination};
use crate::{
    Attributes, Cause, Counter, Counters, Groups, MULTICAST_QPN, Mishap, ModifyError, Mtu, Outcome,
    Peer, Port, Queues, Subject,
};

/// The steps in one call of [`Transport::run`]. A step is a packet, a flush or a timer.
const STEPS_PER_RUN: usize = 256;

/// The steps that one side of a queue pair takes before the next has its turn.
const STEPS_PER_TURN: usize = 16;

/// The way to the wire.
pub trait Link {
    /// Queues a frame without blocking. Returns `false` if it was dropped instead.
    fn send(&mut self, frame: &[u8]) -> bool;

    /// Tells whether senders should wait. Each may still send one more frame.
    fn is_congested(&self) -> bool;

    /// Tells whether a port's packets for itself must become frames too, for [`Self::loop_back`].
    fn carries_loopback(&self) -> bool {
        false
    }

    /// Queues a frame that the QP `sender` has for its own port. The link brings both back, or
    /// does not.
    fn loop_back(&mut self, frame: &[u8], _sender: u32) -> bool {
        self.send(frame)
    }
}

/// The world outside the transport, for the length of one call.
pub struct Environment<'a> {
    pub now: Instant,
    pub memory: &'a GuestMemory,
    pub queues: &'a mut dyn Queues,
    pub link: &'a mut dyn Link,
}

/// What all queue pairs share.
pub(crate) struct Shared {
    pub(crate) port: Port,
    pub(crate) regions: Regions,
    pub(crate) counters: Counters,
    /// In this run, packets for the own port do not become frames.
    pub(crate) direct_loopback: bool,
}

struct Entry {
    qp: Qp,
    ticket: Ticket,
}

/// The transport of one port.
pub struct Transport {
    shared: Shared,
    qps: FxHashMap<u32, Box<Entry>>,
    groups: Groups,
    schedule: Schedule,
    /// What queue pairs still had to say when they were reset or destroyed.
    last_answers: Answers,
    payload: Vec<u8>,
    frame: Vec<u8>,
}

impl Transport {
    /// Returns a transport with no queue pairs.
    pub fn new(port: Port, regions: Regions) -> Self {
        Self {
            shared: Shared {
                port,
                regions,
                counters: Counters::default(),
                direct_loopback: true,
            },
            qps: FxHashMap::default(),
            groups: Groups::default(),
            schedule: Schedule::default(),
            last_answers: Answers::new(),
            payload: vec![0; Mtu::Bytes4096.bytes() as usize],
            frame: Vec::new(),
        }
    }

    /// Returns the port.
    pub fn port(&self) -> &Port {
        &self.shared.port
    }

    /// Returns the port, for changing its addresses. Changes apply from the next packet.
    pub fn port_mut(&mut self) -> &mut Port {
        &mut self.shared.port
    }

    /// Returns the memory regions.
    pub fn regions(&self) -> &Regions {
        &self.shared.regions
    }

    /// Returns the memory regions. Changes apply from the next packet.
    pub fn regions_mut(&mut self) -> &mut Regions {
        &mut self.shared.regions
    }

    /// Returns the multicast groups, whose members should be QPs for datagrams.
    pub fn groups_mut(&mut self) -> &mut Groups {
        &mut self.groups
    }

    /// Returns the counters.
    pub fn counters(&self) -> &Counters {
        &self.shared.counters
    }

    /// Adds a queue pair in the reset state.
    ///
    /// For XRC, one that `has_srq` is a target, and any other an initiator.
    pub fn create_qp(&mut self, qpn: u32, service: Service, pd: u32, has_srq: bool) {
        self.destroy_qp(qpn);
        let (qp, ticket) = (Qp::new(qpn, service, pd, has_srq), Ticket::default());
        self.qps.insert(qpn, Box::new(Entry { qp, ticket }));
    }

    /// Removes a queue pair. Its requests get no completions.
    pub fn destroy_qp(&mut self, qpn: u32) {
        if let Some(mut entry) = self.qps.remove(&qpn) {
            self.last_answers.extend(entry.qp.reset(&self.shared.port));
            self.schedule.forget(qpn, entry.ticket);
            self.groups.detach(qpn, None);
        }
    }

    /// Returns a queue pair's attributes, with its present PSNs.
    pub fn query_qp(&self, qpn: u32) -> Option<Attributes> {
        Some(self.qps.get(&qpn)?.qp.attributes())
    }

    /// Tells whether a queue pair is still on its way to having its sends drained.
    pub fn is_draining(&self, qpn: u32) -> bool {
        self.qps
            .get(&qpn)
            .is_some_and(|entry| entry.qp.is_draining())
    }

    /// Gives a queue pair new attributes, or changes nothing.
    pub fn modify_qp(&mut self, qpn: u32, attributes: Attributes) -> Result<(), ModifyError> {
        let entry = self.qps.get_mut(&qpn).ok_or(ModifyError::UnknownQp)?;
        let answers = entry.qp.modify(attributes, &self.shared.port)?;
        self.last_answers.extend(answers);
        self.wake(qpn);
        Ok(())
    }

    /// Has a queue pair look at its queues in the next [`Self::run`].
    pub fn wake(&mut self, qpn: u32) {
        if let Some(Entry { qp, ticket }) = self.qps.get_mut(&qpn).map(Box::as_mut) {
            self.schedule.wake(qpn, Side::Requester, ticket);
            if qp.responder_has_work() {
                self.schedule.wake(qpn, Side::Responder, ticket);
            }
        }
    }

    /// Has a queue pair time out exactly as its owner asked, until its peer next answers. That is
    /// for when the peer is known to drop its packets, and so the host is not to blame.
    pub fn hasten(&mut self, qpn: u32) {
        if let Some(entry) = self.qps.get_mut(&qpn) {
            entry.qp.hasten();
        }
    }

    /// Tells whether [`Self::run`] has something to do, timers aside.
    pub fn has_work(&self, link: &dyn Link) -> bool {
        !self.last_answers.is_empty() || self.schedule.has_work(link.is_congested())
    }

    /// Returns when [`Self::run`] must be called for the sake of a timer.
    pub fn deadline(&self) -> Option<Instant> {
        self.schedule.next_alarm().map(|(alarm, _)| alarm)
    }

    /// Does a bounded amount of work, shared fairly among the queue pairs that have some.
    pub fn run(&mut self, env: &mut Environment<'_>) {
        self.shared.direct_loopback = !env.link.carries_loopback();
        let mut payload = Pieces::new(env.memory);
        for (qpn, answer) in std::mem::take(&mut self.last_answers) {
            self.transmit(env, qpn, &answer, &payload);
        }
        let mut steps = 0;
        while steps < STEPS_PER_RUN / 2 && self.ring_alarm(env) {
            steps += 1;
        }
        while steps < STEPS_PER_RUN {
            let Some((qpn, side)) = self.schedule.next_turn(env.link.is_congested()) else {
                break;
            };
            steps += self.take_turn(env, qpn, side, &mut payload);
        }
    }

    /// Takes in a frame from the wire, or one that `local_sender` gave to [`Link::loop_back`].
    /// Returns `false` if it is not RoCE for this port.
    pub fn receive(
        &mut self,
        env: &mut Environment<'_>,
        frame: &[u8],
        local_sender: Option<u32>,
    ) -> bool {
        let Shared { port, counters, .. } = &mut self.shared;
        let destination = roce_destination(frame, port.version);
        let Some(mac) = destination.filter(|&mac| mac.is_multicast() || port.has_mac(mac)) else {
            return false;
        };
        let decoded = Packet::decode(frame);
        let is_awaited = |packet: Packet<'_>| self.groups.has_members(packet.route.dgid);
        if mac.is_multicast() && !decoded.is_ok_and(is_awaited) {
            return false;
        }
        counters[Counter::RxPackets] += 1;
        counters[Counter::RxBytes] += frame.len() as u64;
        match decoded {
            Ok(packet) => {
                let packet = Incoming {
                    route: &packet.route,
                    header: &packet.header,
                    packets: 1,
                    payload: Source::Host(packet.payload),
                    local_sender,
                };
                if self.fits_link(env, packet.header.dest_qp, &packet, Outcome::Dropped) {
                    self.deliver(env, &packet);
                }
            }
            Err(error) => {
                let source = frame[size_of::<Mac>()..].first_chunk();
                let mishap = Mishap {
                    qpn: 0,
                    subject: Subject::UNKNOWN,
                    peer: source.map(|&mac| Peer {
                        mac: Mac(mac),
                        qpn: None,
                    }),
                    outcome: Outcome::Dropped,
                    cause: Cause::Damaged,
                };
                explain(env.queues, mishap);
                counters[match error {
                    FrameError::Malformed => Counter::RxDropMalformed,
                    FrameError::Icrc => Counter::RxDropIcrc,
                }] += 1;
            }
        }
        true
    }

    /// Tells whether `packet` is short enough for the link. Otherwise `outcome` is its end.
    fn fits_link(
        &mut self,
        env: &mut Environment<'_>,
        qpn: u32,
        packet: &Incoming<'_>,
        outcome: Outcome,
    ) -> bool {
        let (mtu, header) = (self.shared.port.link_mtu, packet.header);
        let length = packet.payload.size() / packet.packets as usize;
        let fits = packet.route.fits(header, length, mtu);
        if !fits {
            explain(env.queues, packet.mishap(qpn, outcome, Cause::LinkMtu(mtu)));
            let counter = match outcome {
                Outcome::Unsent => Counter::TxDropMtu,
                _ => Counter::RxDropMtu,
            };
            self.shared.counters[counter] += u64::from(packet.packets);
        }
        fits
    }

    /// Runs `action` on a queue pair, and schedules whatever that gave it to do.
    fn with_qp<R>(
        &mut self,
        env: &mut Environment<'_>,
        qpn: u32,
        action: impl FnOnce(&mut Qp, &mut Context<'_>) -> R,
    ) -> Option<R> {
        let Entry { qp, ticket } = self.qps.get_mut(&qpn)?.as_mut();
        let mut context = Context {
            now: env.now,
            memory: env.memory,
            queues: env.queues,
            shared: &mut self.shared,
        };
        let result = action(qp, &mut context);
        if qp.take_requester_wakeup() {
            self.schedule.wake(qpn, Side::Requester, ticket);
        }
        if qp.responder_has_work() {
            self.schedule.wake(qpn, Side::Responder, ticket);
        }
        self.schedule.set_alarm(qpn, qp.deadline(), ticket);
        Some(result)
    }

    fn ring_alarm(&mut self, env: &mut Environment<'_>) -> bool {
        let due = self
            .schedule
            .next_alarm()
            .filter(|&(alarm, _)| alarm <= env.now);
        let Some((_, qpn)) = due else { return false };
        if let Some(entry) = self.qps.get_mut(&qpn) {
            self.schedule.clear_alarm(qpn, &mut entry.ticket);
        }
        self.with_qp(env, qpn, Qp::check_timer);
        true
    }

    /// Returns how many steps the turn took.
    fn take_turn(
        &mut self,
        env: &mut Environment<'_>,
        qpn: u32,
        side: Side,
        payload: &mut Pieces<'_>,
    ) -> usize {
        let (mut steps, mut idle, mut congested) = (0, false, false);
        while steps < STEPS_PER_TURN && !idle && !congested {
            steps += 1;
            payload.clear();
            match self.with_qp(env, qpn, |qp, context| qp.step(context, side, payload)) {
                None | Some(Step::Idle) => idle = true,
                Some(Step::Worked) => {}
                Some(Step::Send(outgoing)) => {
                    steps += outgoing.packets as usize - 1;
                    congested = self.transmit(env, qpn, &outgoing, payload);
                }
            }
        }
        if let Some(Entry { ticket, .. }) = self.qps.get_mut(&qpn).map(Box::as_mut) {
            ticket.end_turn(side);
            if congested {
                self.schedule.wait_for_link(qpn, side, ticket);
            } else if !idle {
                self.schedule.wake(qpn, side, ticket);
            }
        }
        steps
    }

    /// Returns whether the sender must now wait for the link.
    fn transmit(
        &mut self,
        env: &mut Environment<'_>,
        qpn: u32,
        outgoing: &Outgoing,
        payload: &Pieces<'_>,
    ) -> bool {
        let mut route = outgoing.route;
        let packet = Incoming {
            route: &outgoing.route,
            header: &outgoing.header,
            packets: outgoing.packets,
            payload: Source::Guest(payload),
            local_sender: Some(qpn),
        };
        if !self.fits_link(env, qpn, &packet, Outcome::Unsent) {
            return false;
        }
        let is_for_group = route.dgid.to_canonical().is_multicast();
        if is_for_group && self.groups.has_members(route.dgid) {
            self.shared.counters[Counter::LoopbackPackets] += 1;
            self.shared.counters[Counter::LoopbackBytes] += packet.payload.size() as u64;
            self.deliver(env, &packet);
        }
        let Shared {
            port,
            counters,
            direct_loopback,
            ..
        } = &mut self.shared;
        let is_local = !is_for_group && (outgoing.loopback || port.has_mac(route.dmac));
        if is_local {
            counters[Counter::LoopbackPackets] += u64::from(outgoing.packets);
            counters[Counter::LoopbackBytes] += packet.payload.size() as u64;
            if outgoing.loopback {
                counters[Counter::LoopbackByFlag] += 1;
            } else if packet.header.service == Service::Ud {
                counters[Counter::LoopbackByMac] += 1;
            }
            if *direct_loopback {
                self.deliver(env, &packet);
                return false;
            }
            route.dmac = port.mac;
        }
        let encoded = Packet {
            route,
            header: outgoing.header,
            payload: payload.copy_out(&mut self.payload),
        };
        encoded.encode_in_style(&mut self.frame, outgoing.icrc);
        counters[Counter::TxPackets] += 1;
        counters[Counter::TxBytes] += self.frame.len() as u64;
        let queued = match is_local {
            true => env.link.loop_back(&self.frame, qpn),
            false => env.link.send(&self.frame),
        };
        if !queued {
            explain(
                env.queues,
                packet.mishap(qpn, Outcome::Unsent, Cause::NoLink),
            );
            counters[Counter::TxDropLink] += 1;
        }
        env.link.is_congested()
    }

    /// Hands a packet to its queue pairs. Wire and loopback meet here, before any check.
    fn deliver(&mut self, env: &mut Environment<'_>, packet: &Incoming<'_>) {
        let (port, route, qpn) = (&self.shared.port, packet.route, packet.header.dest_qp);
        if qpn != MULTICAST_QPN {
            let is_addressed = port.gids.iter().flatten().any(|gid| gid.is_end_of(route));
            return self.deliver_to(env, qpn, packet, is_addressed);
        }
        if !(self.groups.has_members(route.dgid) && port.shares_network(route)) {
            return self.deliver_to(env, qpn, packet, false);
        }
        for member in self.groups.receivers(route.dgid, packet.local_sender) {
            self.deliver_to(env, member, packet, true);
        }
    }

    fn deliver_to(
        &mut self,
        env: &mut Environment<'_>,
        qpn: u32,
        packet: &Incoming<'_>,
        is_addressed: bool,
    ) {
        let result = if is_addressed {
            self.with_qp(env, qpn, |qp, context| qp.receive(context, packet))
                .unwrap_or(Err((Counter::RxDropUnknownQp, Cause::UnknownQp)))
        } else {
            Err((Counter::RxDropAddress, Cause::UnknownGid(packet.route.dgid)))
        };
        if let Err((counter, cause)) = result {
            explain(env.queues, packet.mishap(qpn, Outcome::Dropped, cause));
            self.shared.counters[counter] += u64::from(packet.packets);
        }
    }
}
