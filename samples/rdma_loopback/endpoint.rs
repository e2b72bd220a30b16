// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, as the engine sees them.

use crate::{
    cq::Cq,
    request::{
        Queues,
        SendRequest, //
    },
    Loopback, //
};
use core::cell::Cell;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};
use rdma::{
    event::{
        QpEvent,
        QpEvents, //
    },
    mr::Access,
    qp::{
        self,
        State, //
    },
    wc::{
        Completion,
        Status, //
    },
    wr::{
        Extra,
        Payloads, //
    }, //
};

/// The number of retries that stands for no limit.
const FOR_EVER: u8 = 7;

pub(crate) struct Endpoint {
    pub(crate) number: u32,
    pub(crate) queues: Arc<SpinLockIrq<Queues>>,
    pub(crate) payloads: Payloads,
    /// A transfer changes it at both ends, which can be the same.
    pub(crate) state: Cell<State>,
    /// Only those that mean something without a wire.
    attributes: qp::Attributes,
    send_cq: Cq,
    recv_cq: Cq,
    events: QpEvents,
}

impl Endpoint {
    pub(crate) fn new(
        number: u32,
        queues: Arc<SpinLockIrq<Queues>>,
        request: qp::Request<'_, Loopback<'_>>,
    ) -> Result<Self> {
        let (_, send_cq, recv_cq) = request.parents()?;
        Ok(Self {
            number,
            queues,
            payloads: request.payloads.ok_or(EOPNOTSUPP)?,
            state: Cell::new(State::Reset),
            attributes: qp::Attributes::default(),
            send_cq: send_cq.clone(),
            recv_cq: recv_cq.clone(),
            events: request.events,
        })
    }

    pub(crate) fn modify(&mut self, change: &qp::Change) -> Result {
        let state = change.next_state(self.state.get())?;
        let (own, new) = (&mut self.attributes, change.attributes());
        match state {
            State::SendQueueDrain => return Err(EOPNOTSUPP),
            State::Reset => {
                *own = qp::Attributes::default();
                let mut queues = self.queues.lock();
                queues.sends.retain(|_| false);
                queues.receives.retain(|_| false);
            }
            _ => {
                own.port = new.port.or(own.port);
                own.access = new.access.or(own.access);
                own.peer_number = new.peer_number.or(own.peer_number);
                own.rnr_retries = new.rnr_retries.or(own.rnr_retries);
            }
        }
        self.state.set(state);
        Ok(())
    }

    pub(crate) fn attributes(&self) -> qp::Attributes {
        let mut attributes = self.attributes;
        attributes.state = Some(self.state.get());
        attributes
    }

    pub(crate) fn answers(&self, other: &Self) -> bool {
        matches!(self.state.get(), State::ReadyToReceive | State::ReadyToSend)
            && self.attributes.peer_number == Some(other.number)
    }

    pub(crate) fn allows(&self, access: Access) -> bool {
        self.attributes.access.is_some_and(|it| it.contains(access))
    }

    /// Returns whether a message waits for the peer to post a receive. The device keeps no time, so
    /// any finite number of retries is used up at once.
    pub(crate) fn is_patient(&self) -> bool {
        self.attributes.rnr_retries == Some(FOR_EVER)
    }

    /// Ends the oldest send request. A failure is that of the queue pair too.
    pub(crate) fn complete_send(&self, status: Status) {
        let Some(request) = self.queues.lock().sends.pop() else {
            return;
        };
        if status != Status::Success {
            self.state.set(State::Error);
        } else if !request.signalled {
            return;
        }
        let mut completion = Completion::new(self.number, request.cookie, status);
        completion.byte_len = request.len;
        self.send_cq.add(completion, false);
    }

    /// Ends the oldest receive request, which `by` has used up.
    pub(crate) fn complete_receive(&self, by: &SendRequest, extra: Extra, by_write: bool) {
        let Some(request) = self.queues.lock().receives.pop() else {
            return;
        };
        let mut completion = Completion::new(self.number, request.cookie, Status::Success);
        (completion.byte_len, completion.extra, completion.by_write) = (by.len, extra, by_write);
        self.recv_cq.add(completion, by.solicited);
    }

    /// Fails the oldest receive request, and the queue pair with it.
    pub(crate) fn fail_receive(&self, status: Status) {
        let Some(request) = self.queues.lock().receives.pop() else {
            return;
        };
        self.state.set(State::Error);
        self.recv_cq
            .add(Completion::new(self.number, request.cookie, status), false);
    }

    /// Fails the queue pair for what its peer has tried, which no completion here tells of.
    pub(crate) fn refuse_access(&self) {
        self.state.set(State::Error);
        self.events.report(QpEvent::AccessError);
    }

    /// Flushes the oldest request of each queue. Returns whether there was one.
    pub(crate) fn flush_some(&self) -> bool {
        let queues = self.queues.lock();
        let any = queues.sends.peek().is_some() || queues.receives.peek().is_some();
        drop(queues);
        self.complete_send(Status::Flushed);
        self.fail_receive(Status::Flushed);
        any
    }
}
