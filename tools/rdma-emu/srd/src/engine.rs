// SPDX-License-Identifier: GPL-2.0

//! All queue pairs of a port, and the order in which they work.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use log::debug;
use rdma_emu_memory::{GuestMemory, Regions};
use rdma_emu_model::Refusal;
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Link, ModifyError, State};

use crate::history::History;
use crate::operation::Operation;
use crate::qp::{ENDLESS_RETRIES, Qp};
use crate::requester::Requester;
use crate::wire::{self, Body, MAX_PAYLOAD, Packet};
use crate::work::explain;
use crate::{AddressHandles, Attributes, Completion, Opcode, Queues, Service, Side, Status};

/// How many timers, how many requests and how many packets one call of [`Srd::run`] deals with.
pub(crate) const STEPS_PER_RUN: usize = 256;

/// The steps that a queue pair or a destination takes before the next has its turn.
pub(crate) const STEPS_PER_TURN: usize = 16;

/// A port's fixed properties.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub mac: Mac,
    /// The longest send, and the size of the pieces of reads and writes on the wire.
    /// From 1 to [`MAX_PAYLOAD`].
    pub mtu: u32,
    /// Must differ from that of each earlier port with this address.
    pub epoch: u64,
    /// Holds each SRD request back for up to a millisecond, and sends its pieces last first.
    pub out_of_order: bool,
}

/// The world outside the port, for the length of one call.
pub struct Environment<'a> {
    pub now: Instant,
    pub memory: &'a GuestMemory,
    pub queues: &'a mut dyn Queues,
    pub link: &'a mut dyn Link,
}

/// What a port counts, under EFA's names. Bytes are those of payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub tx_bytes: u64,
    pub tx_pkts: u64,
    pub rx_bytes: u64,
    pub rx_pkts: u64,
    pub rx_drops: u64,
    pub qkey_viol: u64,
    pub send_bytes: u64,
    pub send_wrs: u64,
    pub recv_bytes: u64,
    pub recv_wrs: u64,
    pub read_wrs: u64,
    pub read_bytes: u64,
    pub read_wr_err: u64,
    pub read_resp_bytes: u64,
    pub write_wrs: u64,
    pub write_bytes: u64,
    pub write_wr_err: u64,
    pub write_recv_bytes: u64,
    pub retrans_bytes: u64,
    pub retrans_pkts: u64,
    pub retrans_timeout_events: u64,
    pub unresponsive_remote_events: u64,
}

/// What both the sending and the receiving half of a port use.
pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) regions: Regions,
    pub(crate) address_handles: AddressHandles,
    pub(crate) statistics: Statistics,
    pub(crate) qps: HashMap<u16, Qp>,
    /// The queue pairs whose queues are to be looked at.
    awake: VecDeque<u16>,
    frame: Vec<u8>,
}

impl Shared {
    fn wake(&mut self, qpn: u16) {
        if let Some(qp) = self.qps.get_mut(&qpn).filter(|qp| !qp.awake) {
            qp.awake = true;
            self.awake.push_back(qpn);
        }
    }

    pub(crate) fn transmit(&mut self, link: &mut dyn Link, packet: &Packet<'_>) {
        self.statistics.tx_pkts += 1;
        self.statistics.tx_bytes += packet.payload.len() as u64;
        packet.encode(&mut self.frame);
        if !link.send(&self.frame) {
            let destination = packet.destination;
            debug!("dropped a frame for {destination}: the link is absent or stalled");
        }
    }

    /// Ends a send request that was in progress, and would have moved `length` bytes.
    pub(crate) fn complete_send(
        &mut self,
        queues: &mut dyn Queues,
        qpn: u16,
        completion: Completion,
        length: u32,
    ) {
        let counts = &mut self.statistics;
        let (requests, bytes, errors) = match completion.opcode {
            Opcode::Send => (&mut counts.send_wrs, &mut counts.send_bytes, &mut 0),
            Opcode::Read => (
                &mut counts.read_wrs,
                &mut counts.read_bytes,
                &mut counts.read_wr_err,
            ),
            Opcode::Write => (
                &mut counts.write_wrs,
                &mut counts.write_bytes,
                &mut counts.write_wr_err,
            ),
        };
        if completion.status == Status::Success {
            *requests += 1;
            *bytes += u64::from(length);
        } else {
            *errors += 1;
        }
        queues.complete(qpn, completion, &self.regions);
        let Some(qp) = self.qps.get_mut(&qpn) else {
            return;
        };
        qp.in_progress -= 1;
        if qp.in_progress + 1 == qp.depth {
            self.wake(qpn);
        }
    }
}

/// The transport of one EFA port.
pub struct Srd {
    shared: Shared,
    requester: Requester,
    history: History,
    payload: Box<[u8]>,
}

impl Srd {
    /// Returns a port with no queue pairs.
    pub fn new(options: Options, regions: Regions, address_handles: AddressHandles) -> Self {
        Self {
            shared: Shared {
                options,
                regions,
                address_handles,
                statistics: Statistics::default(),
                qps: HashMap::new(),
                awake: VecDeque::new(),
                frame: Vec::new(),
            },
            requester: Requester::default(),
            history: History::default(),
            payload: vec![0; MAX_PAYLOAD as usize].into(),
        }
    }

    /// Returns the port's address.
    pub fn mac(&self) -> Mac {
        self.shared.options.mac
    }

    /// Returns where the address handle `number` of `pd` leads.
    pub fn destination(&self, pd: u32, number: u16) -> Option<Mac> {
        self.shared.address_handles.destination(pd, number)
    }

    /// Returns the memory regions.
    pub fn regions(&self) -> &Regions {
        &self.shared.regions
    }

    /// Returns the memory regions. Changes apply from the next packet.
    pub fn regions_mut(&mut self) -> &mut Regions {
        &mut self.shared.regions
    }

    /// Returns the address handles.
    pub fn address_handles_mut(&mut self) -> &mut AddressHandles {
        &mut self.shared.address_handles
    }

    /// Drops a reference to an address handle. The last flushes the requests that are using it.
    pub fn release_address_handle(&mut self, pd: u32, number: u16) -> Result<(), Refusal> {
        let shared = &mut self.shared;
        shared.address_handles.release(pd, number)?;
        if shared.address_handles.destination(pd, number).is_none() {
            for (qpn, work) in self.requester.abandon_users_of(number) {
                if let Some(qp) = shared.qps.get_mut(&qpn) {
                    qp.flushed.push_back(work.completion(Status::Flushed));
                }
                shared.wake(qpn);
            }
        }
        Ok(())
    }

    /// Returns the counters.
    pub fn statistics(&self) -> &Statistics {
        &self.shared.statistics
    }

    /// Adds a queue pair in the reset state, with room for `depth` send requests in progress.
    pub fn create_qp(&mut self, qpn: u16, service: Service, pd: u32, depth: u32) {
        self.destroy_qp(qpn);
        let qp = Qp {
            service,
            pd,
            depth,
            in_progress: 0,
            attributes: Attributes::default(),
            awake: false,
            flushed: VecDeque::new(),
        };
        self.shared.qps.insert(qpn, qp);
    }

    /// Removes a queue pair. Its requests get no completions.
    pub fn destroy_qp(&mut self, qpn: u16) {
        self.requester.abandon(qpn);
        if self.shared.qps.remove(&qpn).is_some_and(|qp| qp.awake) {
            self.shared.awake.retain(|&other| other != qpn);
        }
    }

    /// Returns a queue pair's attributes, and whether it is still draining its sends.
    pub fn query_qp(&self, qpn: u16) -> Option<(Attributes, bool)> {
        let qp = self.shared.qps.get(&qpn)?;
        let draining = qp.attributes.state == State::SendDrain && qp.in_progress > 0;
        Some((qp.attributes, draining))
    }

    /// Gives a queue pair new attributes, or changes nothing.
    pub fn modify_qp(&mut self, qpn: u16, attributes: Attributes) -> Result<(), ModifyError> {
        let qp = self.shared.qps.get_mut(&qpn);
        let qp = qp.ok_or(ModifyError::UnknownQp)?;
        let (old, new) = (qp.attributes.state, attributes.state);
        if old != new && !old.may_become(new) {
            return Err(ModifyError::Transition(old, new));
        }
        if attributes.rnr_retry > ENDLESS_RETRIES {
            return Err(ModifyError::OutOfRange("rnr_retry"));
        }
        qp.attributes = attributes;
        match new {
            State::Reset => {
                self.requester.abandon(qpn);
                (qp.attributes, qp.in_progress, qp.flushed) = Default::default();
            }
            State::Error => {
                let abandoned = self.requester.abandon(qpn).into_iter();
                qp.flushed
                    .extend(abandoned.map(|work| work.completion(Status::Flushed)));
            }
            _ => {}
        }
        self.wake(qpn);
        Ok(())
    }

    /// Has a queue pair look at its queues in the next [`Self::run`].
    pub fn wake(&mut self, qpn: u16) {
        self.shared.wake(qpn);
    }

    /// Tells whether [`Self::run`] has something to do, timers aside.
    pub fn has_work(&self, link: &dyn Link) -> bool {
        !self.shared.awake.is_empty() || self.requester.has_work(link)
    }

    /// Returns when [`Self::run`] must be called for the sake of a timer.
    pub fn deadline(&self) -> Option<Instant> {
        self.requester.deadline()
    }

    /// Does a bounded amount of work, shared fairly among the queue pairs that have some.
    pub fn run(&mut self, env: &mut Environment<'_>) {
        for _ in 0..STEPS_PER_RUN / STEPS_PER_TURN {
            let Some(qpn) = self.shared.awake.pop_front() else {
                break;
            };
            if let Some(qp) = self.shared.qps.get_mut(&qpn) {
                qp.awake = false;
            }
            if (0..STEPS_PER_TURN).all(|_| self.take_request(env, qpn).is_some()) {
                self.wake(qpn);
            }
        }
        self.requester.run(&mut self.shared, env, &mut self.payload);
    }

    /// Takes in a frame from the wire. Returns `false` if it is not for this port.
    pub fn receive(&mut self, env: &mut Environment<'_>, frame: &[u8]) -> bool {
        let shared = &mut self.shared;
        if !wire::is_for(frame, shared.options.mac) {
            return false;
        }
        let packet = Packet::decode(frame);
        let taken = packet.and_then(|packet| {
            shared.statistics.rx_pkts += 1;
            shared.statistics.rx_bytes += packet.payload.len() as u64;
            match packet.body {
                Body::Response(status) => self.requester.answered(shared, env, &packet, status),
                Body::Request { floor, request } => {
                    let history = (&mut self.history, floor);
                    shared.respond(env, history, &packet, &request, &mut self.payload)
                }
            }
        });
        if taken.is_none() {
            let why = packet.map_or("damaged", |_| "late or unwelcome");
            debug!("dropped a frame of {} bytes: it is {why}", frame.len());
            shared.statistics.rx_drops += 1;
        }
        true
    }

    /// Starts or flushes one request of a queue pair, if it has one.
    fn take_request(&mut self, env: &mut Environment<'_>, qpn: u16) -> Option<()> {
        let qp = self.shared.qps.get_mut(&qpn)?;
        let bare = |failed: Completion| (failed, failed.bare_mishap(qpn));
        let (failed, mishap) = match qp.attributes.state {
            _ if !qp.flushed.is_empty() => qp.flushed.pop_front().map(bare)?,
            State::ReadyToSend if qp.in_progress < qp.depth => {
                let work = env.queues.next_send(qpn)?;
                qp.in_progress += 1;
                let operation = work.map_err(bare).and_then(|work| {
                    Operation::new(&self.shared, qpn, &self.shared.qps[&qpn], work).map_err(
                        |(status, cause)| {
                            let failed = work.completion(status);
                            (failed, failed.mishap(qpn, work.subject(), None, cause))
                        },
                    )
                });
                match operation {
                    Ok(operation) => {
                        self.requester
                            .start(&self.shared.options, env.now, operation);
                        return Some(());
                    }
                    Err(failed) => failed,
                }
            }
            State::Error => return flush_one(env.queues, qpn, &self.shared.regions),
            _ => return None,
        };
        explain(env.queues, mishap);
        self.shared.complete_send(env.queues, qpn, failed, 0);
        Some(())
    }
}

/// Flushes a request that was never started, if there is one.
fn flush_one(queues: &mut dyn Queues, qpn: u16, regions: &Regions) -> Option<()> {
    let status = Status::Flushed;
    let completion = match queues.next_send(qpn) {
        Some(Ok(work)) => work.completion(status),
        Some(Err(failed)) => Completion { status, ..failed },
        None => Completion {
            id: queues
                .next_receive(qpn)?
                .map_or_else(|id| id, |work| work.id),
            opcode: Opcode::Send,
            status,
            side: Side::Receive(None),
        },
    };
    explain(queues, completion.bare_mishap(qpn));
    queues.complete(qpn, completion, regions);
    Some(())
}
