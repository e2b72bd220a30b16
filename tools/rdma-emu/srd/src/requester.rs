// SPDX-License-Identifier: GPL-2.0

//! Gets each piece of each send request to its destination, once.
//!
//! Every piece is a request that has an answer of its own, so none waits for another. A receiver
//! that is not ready has answered too: the piece goes again later, under a new sequence number.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use log::debug;
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Cause, Link, Mishap, Outcome};

use crate::engine::{STEPS_PER_RUN, STEPS_PER_TURN, Shared};
use crate::flow::{Flight, Flow, Lanes};
use crate::operation::{Operation, OperationId, Stage};
use crate::responder::Bytes;
use crate::wire::{Body, Kind, Packet};
use crate::work::{explain, part};
use crate::{Environment, MAX_PEERS, Options, SendRequest, Status};

/// What a read or a write that loops back copies before another QP has its turn.
const LOOPBACK_PIECE: u32 = 256 << 10;

/// Copying this much counts as a step, so a run can finish a read of 1 MiB.
const LOOPBACK_STEP: u32 = 4 << 10;

#[derive(Default)]
pub(crate) struct Requester {
    /// An ID elsewhere may outlive its operation, and is then passed over.
    operations: BTreeMap<OperationId, Operation>,
    next_serial: u64,
    /// Operations that go on at a later time.
    held: BTreeSet<(Instant, OperationId)>,
    loopback: Lanes,
    flows: HashMap<Mac, Flow>,
    /// The flows that were in use when the idle ones were last dropped.
    busy_flows: usize,
    /// Flows that can send.
    ready: VecDeque<Mac>,
    alarms: BTreeSet<(Instant, Mac)>,
    /// A new flow starts here, and so above any earlier one to the same destination.
    sequences_used: u64,
}

impl Requester {
    pub(crate) fn has_work(&self, link: &dyn Link) -> bool {
        !self.loopback.is_empty() || !(self.ready.is_empty() || link.is_congested())
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let held = self.held.first().map(|&(time, _)| time);
        let alarm = self.alarms.first().map(|&(time, _)| time);
        held.into_iter().chain(alarm).min()
    }

    pub(crate) fn start(&mut self, options: &Options, now: Instant, operation: Operation) {
        let id = (operation.whole.source_qp, self.next_serial);
        self.next_serial += 1;
        let is_held = options.out_of_order && operation.whole.kind != Kind::Datagram;
        self.operations.insert(id, operation);
        if is_held {
            // Multiples of the golden ratio are spread evenly, and neighbours are far apart.
            let microseconds = id.1.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
            self.held
                .insert((now + Duration::from_micros(microseconds), id));
        } else {
            self.enqueue(id, Lanes::push_back);
        }
    }

    /// Drops the operations of a queue pair, and returns their requests in order.
    pub(crate) fn abandon(&mut self, qpn: u16) -> Vec<SendRequest> {
        let own = self.operations.range((qpn, 0)..=(qpn, u64::MAX));
        let ids: Vec<_> = own.map(|(&id, _)| id).collect();
        self.loopback.forget(qpn);
        let operations = ids.iter().filter_map(|id| self.operations.remove(id));
        let requests = operations.map(|operation| {
            if let Some(flow) = self.flows.get_mut(&operation.destination) {
                flow.lanes.forget(qpn);
            }
            operation.work
        });
        requests.collect()
    }

    /// Drops the operations that go through an address handle, and returns their QPs and requests.
    pub(crate) fn abandon_users_of(&mut self, address_handle: u16) -> Vec<(u16, SendRequest)> {
        let mut abandoned = Vec::new();
        self.operations.retain(|&(qpn, _), operation| {
            let uses_it = operation.work.address_handle == address_handle;
            abandoned.extend(uses_it.then_some((qpn, operation.work)));
            !uses_it
        });
        abandoned
    }

    pub(crate) fn run(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        buffer: &mut [u8],
    ) {
        for _ in 0..STEPS_PER_RUN {
            if let Some(id) = pop_due(&mut self.held, env.now) {
                self.enqueue(id, Lanes::push_back);
            } else if let Some(peer) = pop_due(&mut self.alarms, env.now) {
                self.time_out(shared, env, peer);
            } else {
                break;
            }
        }

        let mut steps = 0;
        while steps < STEPS_PER_RUN {
            let Some(id) = self.loopback.pop() else { break };
            steps += self.loop_back(shared, env, id, buffer).unwrap_or(1);
        }

        for _ in 0..STEPS_PER_RUN / STEPS_PER_TURN {
            let next = (!env.link.is_congested()).then(|| self.ready.pop_front());
            let Some(peer) = next.flatten() else { break };
            for _ in 0..STEPS_PER_TURN {
                if self.send_one(shared, env, peer, buffer).is_none() || env.link.is_congested() {
                    break;
                }
            }
            if let Some(flow) = self.flows.get_mut(&peer) {
                flow.scheduled = false;
            }
            self.review(env.now, peer);
        }
    }

    /// Takes in a response. Returns `None` if it answers nothing that is in flight.
    pub(crate) fn answered(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        packet: &Packet<'_>,
        mut status: Status,
    ) -> Option<()> {
        let flow = self.flows.get_mut(&packet.source)?;
        let flight = *flow.flights.get(&packet.sequence)?;
        let brings_data = flight.piece.kind == Kind::Read && status == Status::Success;
        let expected = if brings_data { flight.piece.size } else { 0 };
        if (packet.epoch, packet.payload.len()) != (shared.options.epoch, expected as usize) {
            return None;
        }
        // Only the oldest flight's answer puts the timer off, or a lost one would wait for ever.
        if packet.sequence == flow.floor() {
            if let Some(alarm) = flow.alarm.take() {
                self.alarms.remove(&(alarm, packet.source));
            }
        }
        flow.flights.remove(&packet.sequence);
        (flow.timeouts, flow.has_answered) = (0, true);

        if let Some(operation) = self
            .operations
            .get(&flight.operation)
            .filter(|_| brings_data)
        {
            let (access, list) = (operation.local_access(), operation.work.segments());
            let offset = flight.piece.offset;
            let stored = shared
                .regions
                .scatter(env.memory, access, list, offset, packet.payload);
            status = stored.map_or(Status::BadLocalKey, |()| status);
        }
        self.settle(shared, env, flight, status);
        self.review(env.now, packet.source);
        Some(())
    }

    /// Puts an operation in line for its destination.
    fn enqueue(&mut self, id: OperationId, push: fn(&mut Lanes, OperationId)) {
        let Some(&Operation {
            destination,
            is_direct,
            ..
        }) = self.operations.get(&id)
        else {
            return;
        };
        if is_direct {
            return push(&mut self.loopback, id);
        }
        if self.flows.len() > self.busy_flows + MAX_PEERS {
            self.flows.retain(|_, flow| !flow.is_idle());
            self.busy_flows = self.flows.len();
        }
        let flow = self.flows.entry(destination);
        let flow = flow.or_insert_with(|| Flow::new(self.sequences_used));
        push(&mut flow.lanes, id);
        if !std::mem::replace(&mut flow.scheduled, true) {
            self.ready.push_back(destination);
        }
    }

    /// Gives a flow the turn and the timer that it needs.
    fn review(&mut self, now: Instant, peer: Mac) {
        let Some(flow) = self.flows.get_mut(&peer) else {
            return;
        };
        if flow.can_send() && !std::mem::replace(&mut flow.scheduled, true) {
            self.ready.push_back(peer);
        }
        if flow.alarm.is_none() && !flow.flights.is_empty() {
            let alarm = *flow.alarm.insert(now + flow.timeout());
            self.alarms.insert((alarm, peer));
        }
    }

    /// Cuts the next piece off an operation that was taken out of line, and puts the rest back.
    fn cut(&mut self, options: &Options, id: OperationId, limit: u32) -> Option<Flight> {
        let operation = self.operations.get_mut(&id)?;
        let piece = operation.next_piece(limit, options.out_of_order)?;
        if operation.stage == Stage::Sending {
            self.enqueue(id, Lanes::push_front);
        }
        Some(Flight {
            operation: id,
            piece,
        })
    }

    /// Delivers a piece inside the port. Returns how many steps that counts for.
    fn loop_back(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        id: OperationId,
        buffer: &mut [u8],
    ) -> Option<usize> {
        if env.link.carries_loopback() {
            self.operations.get_mut(&id)?.is_direct = false;
            self.enqueue(id, Lanes::push_back);
            return None;
        }
        let flight = self.cut(&shared.options, id, LOOPBACK_PIECE)?;
        let (operation, piece) = (self.operations.get(&id)?, &flight.piece);
        let bytes = match (piece.kind, operation.work.segments()) {
            (Kind::Read | Kind::Write, &[local, ..]) => {
                let local = part(local, piece.offset, piece.size);
                let checked = operation
                    .check_memory(&shared.regions)
                    .or(Err(Status::BadLocalKey));
                checked.map(|()| Bytes::Local(operation.local_access(), local))
            }
            _ => operation
                .payload(&shared.regions, env.memory, piece, buffer)
                .map(Bytes::Brought),
        };
        let packets = piece.size.div_ceil(shared.options.mtu).max(1);
        let result = bytes.map(|bytes| {
            let counts = &mut shared.statistics;
            counts.tx_pkts += u64::from(packets);
            counts.rx_pkts += u64::from(packets);
            counts.tx_bytes += u64::from(piece.size);
            counts.rx_bytes += u64::from(piece.size);
            match (
                shared.execute(env, operation.destination, piece, bytes),
                piece.kind,
            ) {
                (_, Kind::Datagram) => Status::Success,
                (status, _) => status,
            }
        });
        self.settle(shared, env, flight, result.unwrap_or_else(|status| status));
        Some(1.max(flight.piece.size / LOOPBACK_STEP) as usize)
    }

    /// Takes a step toward `peer`. Returns `None` if there is none to take.
    fn send_one(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        peer: Mac,
        buffer: &mut [u8],
    ) -> Option<()> {
        let flow = self.flows.get_mut(&peer)?;
        if let Some(sequence) = flow.overdue.pop_front() {
            if let Some(&flight) = flow.flights.get(&sequence) {
                shared.statistics.retrans_pkts += 1;
                shared.statistics.retrans_bytes += u64::from(flight.piece.size);
                self.launch(shared, env, (peer, sequence), flight, buffer);
            }
            return Some(());
        }
        let id = flow.has_room().then(|| flow.lanes.pop())??;
        if let Some(flight) = self.cut(&shared.options, id, shared.options.mtu) {
            let flow = self.flows.get_mut(&peer)?;
            let sequence = flow.next_sequence;
            if flight.piece.kind != Kind::Datagram {
                flow.flights.insert(sequence, flight);
                flow.next_sequence += 1;
                self.sequences_used += 1;
            }
            self.launch(shared, env, (peer, sequence), flight, buffer);
        }
        Some(())
    }

    /// Puts a flight on the wire, with its bytes as they are now.
    fn launch(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        (peer, sequence): (Mac, u64),
        flight: Flight,
        buffer: &mut [u8],
    ) {
        let Some(flow) = self.flows.get_mut(&peer) else {
            return;
        };
        let request = flight.piece;
        let operation = self
            .operations
            .get(&flight.operation)
            .ok_or(Status::Flushed);
        let payload =
            operation.and_then(|it| it.payload(&shared.regions, env.memory, &request, buffer));
        match payload {
            Ok(payload) => {
                let floor = flow.floor();
                let packet = Packet {
                    source: shared.options.mac,
                    destination: peer,
                    epoch: shared.options.epoch,
                    sequence,
                    body: Body::Request { floor, request },
                    payload,
                };
                shared.transmit(env.link, &packet);
                if request.kind == Kind::Datagram {
                    self.settle(shared, env, flight, Status::Success);
                }
            }
            Err(status) => {
                flow.flights.remove(&sequence);
                self.settle(shared, env, flight, status);
            }
        }
    }

    /// Acts on what became of a piece.
    fn settle(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        flight: Flight,
        status: Status,
    ) {
        let id = flight.operation;
        let Some(operation) = self.operations.get_mut(&id) else {
            return;
        };
        let status = match status {
            Status::Success => match (operation.arrived(), operation.stage) {
                (true, Stage::Sent) => status,
                (true, Stage::Fenced) => {
                    operation.stage = Stage::Sending;
                    return self.enqueue(id, Lanes::push_front);
                }
                _ => return,
            },
            Status::RemoteNotReady if !flight.piece.takes_receive() => Status::RemoteBadStatus,
            Status::RemoteNotReady => match operation.refused(&flight.piece) {
                Some(delay) => {
                    let work = &operation.work;
                    let mishap = Mishap {
                        qpn: id.0.into(),
                        subject: work.subject(),
                        peer: Some(work.peer(operation.destination)),
                        outcome: Outcome::Delayed { id: work.id.into() },
                        cause: Cause::NoReceive,
                    };
                    explain(env.queues, mishap);
                    self.held.insert((env.now + delay, id));
                    return;
                }
                None => status,
            },
            _ => status,
        };
        self.finish(shared, env, id, status);
    }

    fn finish(
        &mut self,
        shared: &mut Shared,
        env: &mut Environment<'_>,
        id: OperationId,
        status: Status,
    ) {
        let Some(operation) = self.operations.remove(&id) else {
            return;
        };
        let (work, completion) = (&operation.work, operation.work.completion(status));
        if status != Status::Success {
            let cause = match (status, operation.check_memory(&shared.regions)) {
                (Status::BadLocalKey, Err((_, cause))) => cause,
                _ => status.cause(),
            };
            let peer = Some(work.peer(operation.destination));
            explain(
                env.queues,
                completion.mishap(id.0, work.subject(), peer, cause),
            );
        }
        shared.complete_send(env.queues, id.0, completion, operation.whole.size);
    }

    fn time_out(&mut self, shared: &mut Shared, env: &mut Environment<'_>, peer: Mac) {
        let Some(flow) = self.flows.get_mut(&peer) else {
            return;
        };
        flow.alarm = None;
        flow.flights
            .retain(|_, flight| self.operations.contains_key(&flight.operation));
        flow.overdue = flow.flights.keys().copied().collect();
        if flow.flights.is_empty() {
            flow.timeouts = 0;
        } else {
            shared.statistics.retrans_timeout_events += 1;
            flow.timeouts += 1;
        }
        if flow.is_lost() {
            self.give_up(shared, env, peer);
        }
        self.review(env.now, peer);
    }

    /// Fails all that is on its way to `peer` or waits to be. Datagrams go out regardless.
    fn give_up(&mut self, shared: &mut Shared, env: &mut Environment<'_>, peer: Mac) {
        let Some(flow) = self.flows.get_mut(&peer) else {
            return;
        };
        debug!("{peer} does not answer");
        shared.statistics.unresponsive_remote_events += 1;
        let status = match flow.has_answered {
            true => Status::Unresponsive,
            false => Status::Unreachable,
        };
        flow.timeouts = 0;
        flow.overdue.clear();
        let flights = std::mem::take(&mut flow.flights).into_values();
        let mut waiting = std::mem::take(&mut flow.lanes);
        let waiting = std::iter::from_fn(|| waiting.pop());
        for id in flights.map(|flight| flight.operation).chain(waiting) {
            match self.operations.get(&id).map(|it| it.whole.kind) {
                Some(Kind::Datagram) => self.enqueue(id, Lanes::push_back),
                _ => self.finish(shared, env, id, status),
            }
        }
    }
}

fn pop_due<T: Ord>(timers: &mut BTreeSet<(Instant, T)>, now: Instant) -> Option<T> {
    timers.first().filter(|(time, _)| *time <= now)?;
    timers.pop_first().map(|(_, what)| what)
}
