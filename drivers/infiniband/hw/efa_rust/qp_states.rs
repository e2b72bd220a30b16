// SPDX-License-Identifier: GPL-2.0

//! The states of a domain's queue pairs.
//!
//! The device reaches a region only through a queue pair of its domain. So where it refuses to
//! destroy one or the other, stopping those keeps it from memory that the process has taken back.

use crate::{
    hardware::Hardware,
    qp_attr, //
};
use kernel::{
    prelude::*,
    rbtree::RBTree, //
};
use rdma::{
    event::{
        QpEvent,
        QpEvents, //
    },
    qp::{
        Attributes,
        State,
        Type, //
    },
    Sleepable, //
};

fn is_stopped(state: State) -> bool {
    matches!(state, State::Reset | State::Error)
}

pub(crate) struct Member {
    handle: u32,
    kind: Type,
    /// What the device last accepted.
    state: State,
    events: QpEvents,
}

impl Member {
    fn modify(&mut self, hardware: &Hardware<'_>, sleepable: Sleepable, to: &Attributes) -> Result {
        let (next, mut command) = qp_attr::encode(self.kind, self.state, to)?;
        command.qp_handle = self.handle;
        hardware.execute(sleepable, command)?;
        self.state = next;
        Ok(())
    }

    /// Moves a queue pair to `state`, unless it is reset already, or else resets the device.
    pub(crate) fn stop(&mut self, hardware: &Hardware<'_>, sleepable: Sleepable, state: State) {
        let mut change = Attributes::default();
        change.state = Some(state);
        if ![State::Reset, state].contains(&self.state)
            && self.modify(hardware, sleepable, &change).is_err()
        {
            hardware.abandon(sleepable, fmt!("QP {} cannot be stopped", self.handle));
        }
    }
}

#[derive(Default)]
pub(crate) struct QpStates {
    by_handle: RBTree<u32, Member>,
    /// Whether the domain has a region that should be gone.
    closed: bool,
}

impl QpStates {
    /// A handle that is in use gives [`EEXIST`].
    pub(crate) fn add(&mut self, handle: u32, kind: Type, events: QpEvents) -> Result {
        if self.by_handle.get(&handle).is_some() {
            return Err(EEXIST);
        }
        let member = Member {
            handle,
            kind,
            state: State::Reset,
            events,
        };
        self.by_handle
            .try_create_and_insert(handle, member, GFP_KERNEL)
            .map(drop)
    }

    pub(crate) fn remove(&mut self, handle: u32) -> Option<Member> {
        self.by_handle.remove(&handle)
    }

    pub(crate) fn modify(
        &mut self,
        hardware: &Hardware<'_>,
        sleepable: Sleepable,
        handle: u32,
        change: &Attributes,
    ) -> Result {
        if self.closed && !change.state.is_some_and(is_stopped) {
            return Err(EIO);
        }
        let member = self.by_handle.get_mut(&handle).ok_or(EINVAL)?;
        member.modify(hardware, sleepable, change)
    }

    /// Fails every queue pair that is at work, and lets none start again.
    pub(crate) fn close(&mut self, hardware: &Hardware<'_>, sleepable: Sleepable) {
        self.closed = true;
        for member in self.by_handle.values_mut() {
            if !is_stopped(member.state) {
                member.stop(hardware, sleepable, State::Error);
                member.events.report(QpEvent::Fatal);
            }
        }
    }
}
