// SPDX-License-Identifier: GPL-2.0

//! Whom a finding is about: the process, its call and the request.

use std::fmt;
use std::hash::BuildHasher;

use rdma_emu_transport::Subject;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;

use crate::{Checks, Journal, QueueId, Sanitizer};

/// For the call stacks of all processes. Further ones stay unknown.
const MAX_STACK_BYTES: usize = 64 << 20;

/// Who has created an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Kernel,
    Context(u32),
}

/// A call of a verb.
#[derive(Clone, Copy)]
pub struct Call {
    pub owner: Owner,
    /// What the provider has called its stack. 0 is unknown.
    pub stack: u16,
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Queue(QueueId),
    Cq(u32),
    Context,
}

/// What a finding is about.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub(crate) call: Call,
    pub(crate) place: Place,
    pub(crate) request: Option<(u64, Subject)>,
}

struct Stack {
    /// A line for each frame, with the offset in a file and that file.
    frames: String,
    fingerprint: u64,
    posts: u32,
}

/// A process whose provider helps us.
pub(crate) struct Process {
    pid: u32,
    name: String,
    stacks: FxHashMap<u16, Stack>,
    /// The QPs, CQs and regions that it has created and not destroyed.
    pub(crate) objects: u64,
}

pub(crate) struct Reporter {
    journal: Journal,
    checks: Checks,
    processes: FxHashMap<Owner, Process>,
    stack_bytes: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(QueueId::Send(qpn) | QueueId::Receive(qpn)) => write!(f, "QP {qpn}"),
            Self::Queue(QueueId::Shared(srq)) => write!(f, "SRQ {srq}"),
            Self::Cq(cq) => write!(f, "CQ {cq}"),
            Self::Context => Ok(()),
        }
    }
}

/// Names a second request in a message.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, subject) = self.request.unwrap_or((0, Subject::UNKNOWN));
        match id > u32::MAX.into() {
            true => write!(f, "the {subject} with ID {id:#x} on {}", self.place),
            false => write!(f, "the {subject} with ID {id} on {}", self.place),
        }
    }
}

impl Stack {
    fn size(&self) -> usize {
        size_of::<Self>() + self.frames.len()
    }
}

impl Reporter {
    pub(crate) fn new(journal: Journal, checks: Checks) -> Self {
        Self {
            journal,
            checks,
            processes: Default::default(),
            stack_bytes: 0,
        }
    }

    /// Tells whether any of `checks` is on.
    pub(crate) fn has(&self, checks: Checks) -> bool {
        self.checks.intersects(checks)
    }

    pub(crate) fn process(&mut self, owner: Owner) -> Option<&mut Process> {
        self.processes.get_mut(&owner)
    }

    pub(crate) fn forget(&mut self, owner: Owner) {
        let stacks = self
            .processes
            .remove(&owner)
            .into_iter()
            .flat_map(|it| it.stacks.into_values());
        self.stack_bytes -= stacks.map(|it| it.size()).sum::<usize>();
    }

    fn stack(&self, call: Call) -> Option<&Stack> {
        self.processes.get(&call.owner)?.stacks.get(&call.stack)
    }

    /// Counts a post by `call`, and returns how many its stack has made.
    pub(crate) fn count_post(&mut self, call: Call) -> Option<u32> {
        let stack = self.process(call.owner)?.stacks.get_mut(&call.stack)?;
        stack.posts = stack.posts.saturating_add(1);
        Some(stack.posts)
    }

    /// Reports that `site` breaks `rule`. The `message` continues a sentence about its request.
    pub(crate) fn report(&self, rule: Checks, site: &Site, message: fmt::Arguments<'_>) {
        self.report_with(rule, site, None, message);
    }

    /// Like [`Self::report`], with a second call that is part of the fault, and its title.
    pub(crate) fn report_with(
        &self,
        rule: Checks,
        site: &Site,
        other: Option<(&str, Call)>,
        message: fmt::Arguments<'_>,
    ) {
        if !self.has(rule) {
            return;
        }
        let (owner, stack) = (site.call.owner, self.stack(site.call));
        let process = self.processes.get(&owner);
        // It is the same in each run of a program.
        let identity = FxBuildHasher.hash_one((
            owner == Owner::Kernel,
            process.map(|it| &it.name),
            stack.map(|it| it.fingerprint),
            site.request.map(|(_, subject)| subject.action),
        ));
        self.journal.report(rule, identity, || {
            let first = (site.request.map_or("called", |_| "posted"), site.call);
            let stacks = [first]
                .into_iter()
                .chain(other)
                .filter_map(|(title, call)| {
                    let frames = Vec::from_iter(self.stack(call)?.frames.lines());
                    Some(json!({ "title": title, "frames": frames }))
                });
            json!({
                "process": match owner {
                    Owner::Kernel => Some("the kernel"),
                    Owner::Context(_) => process.map(|it| it.name.as_str()),
                },
                "pid": process.map(|it| it.pid),
                "queue": site.place.to_string(),
                "id": site.request.map(|(id, _)| id),
                "message": match site.request {
                    Some((_, subject)) => format!("{subject} {message}"),
                    None => message.to_string(),
                },
                "stacks": Vec::from_iter(stacks),
            })
        });
    }
}

/// What a provider tells us.
impl Sanitizer {
    /// Learns which process `owner` is. A context that several share keeps the first's name.
    pub fn introduce(&mut self, owner: Owner, pid: u32, name: String) {
        let process = Process {
            pid,
            name,
            stacks: Default::default(),
            objects: 0,
        };
        self.reporter.processes.entry(owner).or_insert(process);
    }

    /// Learns the `frames` that the stack of `call` stands for.
    pub fn learn_stack(&mut self, call: Call, frames: String) {
        let Reporter {
            processes,
            stack_bytes,
            ..
        } = &mut self.reporter;
        let stack = Stack {
            fingerprint: FxBuildHasher.hash_one(&frames),
            frames,
            posts: 0,
        };
        let has_room = *stack_bytes + stack.size() <= MAX_STACK_BYTES;
        if let Some(process) = processes.get_mut(&call.owner).filter(|_| has_room) {
            *stack_bytes += stack.size();
            *stack_bytes -= process
                .stacks
                .insert(call.stack, stack)
                .map_or(0, |old| old.size());
        }
    }
}
