// SPDX-License-Identifier: GPL-2.0

//! Requests that change a lock, closing a file among them, from their arrival to their reply.
//!
//! Two things that a lock needs are missing from virtio-fs, and come from the guest's agent. A
//! signal must end a wait. And mapped pages, the only data that the guest caches, must reach the
//! host before a lock is given up, and be read again after one is taken.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use libc::{F_UNLCK, F_WRLCK};
use rustix::io::{Errno, Result};

use crate::abi::{self, InHeader, LOCK_FLOCK, LockIn, opcode};
use crate::agent::{Ask, Question};
use crate::locks::Locks;
use crate::nodes::{Handle, Nodes};

/// The size of the queue. Only a guest that offers a descriptor twice can have more requests.
const MAX_WAITING: usize = 1024;
/// Half of that, so that there is always room for the request that ends a wait.
const MAX_BLOCKED: usize = MAX_WAITING / 2;
const LOOK_FOR_SIGNALS: Duration = Duration::from_millis(100);

enum Stage {
    Arrived,
    WritingBack,
    Ready,
    Blocked { looked: Instant },
    Rereading,
    Done(Result<()>),
}

struct Request<S> {
    slot: S,
    header: InHeader,
    body: LockIn,
    stage: Stage,
    /// The number of the question that the agent has yet to answer.
    question: Option<u64>,
}

/// The requests that have no reply yet. `S` says where one's reply goes.
pub(crate) struct Waiting<S>(Vec<Request<S>>);

/// Tells whether the guest may have cached pages that a lock on the node `locked` is there to guard.
fn has_mappings(nodes: &Nodes, locked: u64) -> bool {
    let counts = |Handle {
                      node, is_writable, ..
                  }: &Handle| {
        node.is_mapped.get() && !node.is_shared_memory && (*is_writable || node.id == locked)
    };
    nodes.handles().any(counts)
}

impl<S> Request<S> {
    fn is_blocked(&self) -> bool {
        matches!(self.stage, Stage::Blocked { .. })
    }

    fn waits_for_range(&self) -> bool {
        self.is_blocked() && self.body.flags & LOCK_FLOCK == 0
    }

    fn ask(&mut self, agent: &mut impl Ask, question: Question, stage: Stage) {
        self.question = Some(agent.ask(question, self.header.thread));
        self.stage = stage;
    }

    fn advance(&mut self, nodes: &Nodes, locks: &mut Locks, agent: &mut impl Ask) {
        let (kind, node) = (self.body.lock.kind, self.header.node);
        match self.stage {
            Stage::Arrived if kind != F_WRLCK && has_mappings(nodes, node) => {
                return self.ask(agent, Question::Refresh, Stage::WritingBack);
            }
            Stage::Arrived | Stage::Ready | Stage::Blocked { .. } => (),
            Stage::WritingBack | Stage::Rereading | Stage::Done(_) => return,
        }
        if self.header.opcode == opcode::FLUSH {
            locks.flush(node, self.body.owner);
            self.stage = Stage::Done(Ok(()));
            return;
        }
        let handle = nodes.handle(self.body.handle);
        match handle.and_then(|handle| locks.set(handle, &self.body)) {
            Ok(()) if kind != F_UNLCK && has_mappings(nodes, node) => {
                self.ask(agent, Question::Refresh, Stage::Rereading);
            }
            Err(Errno::AGAIN) if self.header.opcode == opcode::SETLKW => self.block(agent),
            result => (self.stage, self.question) = (Stage::Done(result), None),
        }
    }

    fn block(&mut self, agent: &mut impl Ask) {
        let from_now = Stage::Blocked {
            looked: Instant::now(),
        };
        match self.stage {
            Stage::Blocked { looked } => {
                if self.question.is_none() && looked.elapsed() >= LOOK_FOR_SIGNALS {
                    self.ask(agent, Question::Interrupted, from_now);
                }
            }
            _ => self.stage = from_now,
        }
    }
}

impl<S> Waiting<S> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn any(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_WAITING
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn add(&mut self, slot: S, header: InHeader, body: LockIn) {
        self.0.push(Request {
            slot,
            header,
            body,
            stage: Stage::Arrived,
            question: None,
        });
    }

    /// Takes the agent's answer to a question.
    pub(crate) fn hear(&mut self, question: u64, yes: bool) {
        let Some(request) = self.0.iter_mut().find(|r| r.question == Some(question)) else {
            return;
        };
        request.question = None;
        request.stage = match request.stage {
            // A descriptor closes whatever happens.
            Stage::WritingBack if yes || request.header.opcode == opcode::FLUSH => Stage::Ready,
            Stage::Rereading if yes => Stage::Done(Ok(())),
            Stage::WritingBack | Stage::Rereading => Stage::Done(Err(Errno::IO)),
            Stage::Blocked { .. } if yes => Stage::Done(Err(Errno::INTR)),
            _ => return,
        };
    }

    /// Tells whether `request` waits for a process of this guest that in turn waits for it.
    fn is_deadlocked(&self, locks: &Locks, request: &Request<S>) -> bool {
        let (mut to_follow, mut seen) = (vec![request], HashSet::new());
        while let Some(waiter) = to_follow.pop() {
            for (owner, _) in locks.in_the_way(waiter.header.node, &waiter.body) {
                if seen.insert(owner) {
                    let waits = |r: &&Request<S>| r.body.owner == owner && r.waits_for_range();
                    to_follow.extend(self.0.iter().filter(waits));
                }
            }
        }
        seen.contains(&request.body.owner)
    }

    /// Returns why the request at `index`, which has just met another lock, may not wait for it.
    fn refusal(&self, locks: &Locks, index: usize) -> Option<Errno> {
        let request = &self.0[index];
        if request.waits_for_range() && self.is_deadlocked(locks, request) {
            return Some(Errno::DEADLK);
        }
        (self.0.iter().filter(|r| r.is_blocked()).count() > MAX_BLOCKED).then_some(Errno::NOLCK)
    }

    /// Takes each request as far as it can go, and returns the replies that are due.
    pub(crate) fn advance(
        &mut self,
        nodes: &Nodes,
        locks: &mut Locks,
        agent: &mut impl Ask,
    ) -> Vec<(S, Vec<u8>)> {
        let mut replies = Vec::new();
        let mut index = 0;
        while let Some(request) = self.0.get_mut(index) {
            let was_blocked = request.is_blocked();
            request.advance(nodes, locks, agent);
            let result = match request.stage {
                Stage::Done(result) => Some(result),
                Stage::Blocked { .. } if !was_blocked => self.refusal(locks, index).map(Err),
                _ => None,
            };
            let Some(result) = result else {
                index += 1;
                continue;
            };
            let Request {
                slot, header, body, ..
            } = self.0.remove(index);
            replies.push((slot, abi::reply(header.unique, result.map(|()| Vec::new()))));
            // Those who have waited get their turn before the same process can lock again.
            if body.lock.kind == F_UNLCK {
                index = 0;
            }
        }
        replies
    }
}
