// SPDX-License-Identifier: GPL-2.0

//! The rules that need both ends. A sender asks the other end's sanitizer, before its request.

use std::collections::VecDeque;

use rdma_emu_memory::KeyRole;
use rdma_emu_transport::wire::Mac;
use rdma_emu_transport::{Attributes, GSI_QPN, Link, Peer, State};
use zerocopy::IntoBytes;

use crate::message::{Flags, Message};
use crate::reporter::Site;
use crate::{Checks, Kind, Owner, Port, Request, Sanitizer};

/// A peer without a sanitizer never answers, so only the latest questions are remembered.
const MAX_OPEN: usize = 4096;

/// A QP that has asked about so many peers and keys forgets those, and asks again.
const MAX_ASKED: usize = 256;

struct Question {
    serial: u32,
    site: Site,
    peer: Peer,
    key: Option<u32>,
    /// The asking QP, if this is its first question to the peer.
    asker: Option<(u32, Kind, Attributes)>,
}

#[derive(Default)]
pub(crate) struct Inquiries {
    open: VecDeque<Question>,
    outbox: VecDeque<Message>,
    next_serial: u32,
}

impl Inquiries {
    pub(crate) fn has_mail(&self) -> bool {
        !self.outbox.is_empty()
    }

    fn ask(&mut self, question: Question) {
        let mut message = Message::default();
        (message.destination, message.serial) = (question.peer.mac.0, question.serial.into());
        message.qpn = question.peer.qpn.unwrap_or(0).into();
        message.key = question.key.unwrap_or(0).into();
        if self.open.len() == MAX_OPEN {
            self.open.pop_front();
        }
        self.outbox.push_back(message);
        self.open.push_back(question);
        self.next_serial = self.next_serial.wrapping_add(1);
    }
}

impl Sanitizer {
    /// Asks about what is new in `request`, if anything is. Returns whether it has asked.
    pub(crate) fn inquire(&mut self, qpn: u32, request: &Request, site: Site) -> bool {
        // The kernel's regions have one key.
        let minds_keys = self.has(Checks::LKEY_AS_RKEY) && site.call.owner != Owner::Kernel;
        let Some(qp) = self.qps.get_mut(&qpn).filter(|_| request.travels()) else {
            return false;
        };
        let peer = request.destination.or(qp.peer());
        let is_watched = |it: &Peer| qp.kind == Kind::Efa || it.qpn != Some(GSI_QPN);
        let Some(peer) = peer.filter(|it| !it.mac.is_multicast() && is_watched(it)) else {
            return false;
        };
        if qp.asked.len() >= MAX_ASKED {
            qp.asked.clear();
        }
        let is_first = match qp.kind {
            Kind::Efa => false,
            Kind::Datagram => qp.asked.insert((peer, None)),
            Kind::Reliable | Kind::Unreliable => !std::mem::replace(&mut qp.has_sent, true),
        };
        let suspect = request
            .remote_key
            .filter(|&key| minds_keys && KeyRole::guess(key) == KeyRole::Local);
        let key = suspect.filter(|&key| qp.asked.insert((peer, Some(key))));
        if is_first || key.is_some() {
            let (serial, asker) = (
                self.inquiries.next_serial,
                is_first.then_some((qpn, qp.kind, qp.attributes)),
            );
            self.inquiries.ask(Question {
                serial,
                site,
                peer,
                key,
                asker,
            });
        }
        is_first || key.is_some()
    }

    /// Takes in a frame from the wire. Returns `false` if it is not a sanitizer's for this port.
    pub fn receive(&mut self, port: &mut dyn Port, link: &mut dyn Link, frame: &[u8]) -> bool {
        let Some(message) = Message::decode(frame).filter(|it| port.has_mac(Mac(it.destination)))
        else {
            return false;
        };
        self.hear(port, &message);
        self.converse(port, link);
        true
    }

    pub(crate) fn converse(&mut self, port: &mut dyn Port, link: &mut dyn Link) {
        while let Some(mut message) = self.inquiries.outbox.pop_front() {
            message.source = port.mac().0;
            if port.has_mac(Mac(message.destination)) {
                self.hear(port, &message);
            } else {
                link.send(message.sealed().as_bytes());
            }
        }
    }

    fn hear(&mut self, port: &mut dyn Port, message: &Message) {
        if !message.has(Flags::ANSWER) {
            let answer = self.answer(port, message);
            return self.inquiries.outbox.push_back(answer);
        }
        let open = &mut self.inquiries.open;
        let index = open.iter().rposition(|it| message.serial == it.serial);
        if let Some(question) = index.and_then(|index| open.remove(index)) {
            self.judge(port, &question, message);
        }
    }

    fn answer(&self, port: &dyn Port, question: &Message) -> Message {
        let (mut answer, mut flags, qpn) = (*question, Flags::ANSWER, question.qpn.get());
        flags.set(
            Flags::LOCAL_KEY,
            port.regions().role(question.key.get()) == Some(KeyRole::Local),
        );
        if let Some((qp, present)) = self.qps.get(&qpn).zip(port.attributes(qpn)) {
            flags.set(Flags::READY, present.state.receives());
            flags.set(
                Flags::EARLY,
                present.state == State::Init || (present.state == State::Reset && qp.is_new),
            );
            answer.dest_qp = present.dest_qp.into();
            answer.psns = [qp.attributes, present].map(|it| it.receive_psn.get().into());
            answer.mtu = present.mtu.bytes().into();
            answer.max_peer_reads = u32::from(present.max_peer_reads).into();
        }
        (answer.destination, answer.flags) = (question.source, flags.bits().into());
        answer
    }

    fn judge(&self, port: &mut dyn Port, question: &Question, answer: &Message) {
        let report = |rule, message: std::fmt::Arguments<'_>| {
            self.reporter.report(rule, &question.site, message)
        };
        if let Some(key) = question.key.filter(|_| answer.has(Flags::LOCAL_KEY)) {
            report(
                Checks::LKEY_AS_RKEY,
                format_args!("has {key:#x} as its rkey, which is the region's lkey"),
            );
        }
        let Some((qpn, kind, own)) = question.asker else {
            return;
        };
        let peer = answer.qpn;
        if answer.has(Flags::EARLY) {
            report(
                Checks::PEER_NOT_READY,
                format_args!("is for QP {peer}, which is not yet in RTR"),
            );
        }
        if !answer.has(Flags::READY) {
            return if self.has(Checks::TIMEOUTS) {
                port.hasten(qpn)
            };
        }
        if kind == Kind::Datagram || answer.dest_qp != qpn {
            return;
        }
        let (mtu, psn, reads) = (own.mtu.bytes(), own.send_psn.get(), own.max_reads);
        if answer.mtu != mtu {
            report(
                Checks::MTU_MISMATCH,
                format_args!(
                    "leaves with a path MTU of {mtu}, but QP {peer} has {}",
                    answer.mtu
                ),
            );
        }
        // An unreliable QP takes any PSN at the start of a message, and has no reads.
        if kind == Kind::Reliable && !answer.psns.contains(&psn.into()) {
            report(
                Checks::PSN_MISMATCH,
                format_args!(
                    "leaves with sq_psn {psn}, but QP {peer} has rq_psn {}",
                    answer.psns[0]
                ),
            );
        }
        if kind == Kind::Reliable && answer.max_peer_reads.get() < reads.into() {
            let theirs = answer.max_peer_reads;
            report(
                Checks::RD_ATOMIC_MISMATCH,
                format_args!(
                    "leaves with max_rd_atomic {reads}, but QP {peer} has max_dest_rd_atomic {theirs}"
                ),
            );
        }
    }
}
