// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use std::collections::VecDeque;

use rdma_emu_transport::State;

use crate::Completion;

/// With this many retries for a receiver that is not ready, there is no limit.
pub(crate) const ENDLESS_RETRIES: u8 = 7;

/// The kinds of queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Ud,
    Srd,
}

/// A queue pair's attributes, with the meanings that the verbs give them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    pub state: State,
    pub qkey: u32,
    /// Kept only for queries: sequence numbers belong to the port.
    pub send_psn: u32,
    pub rnr_retry: u8,
}

impl Default for Attributes {
    fn default() -> Self {
        Self {
            state: State::Reset,
            qkey: 0,
            send_psn: 0,
            rnr_retry: ENDLESS_RETRIES,
        }
    }
}

pub(crate) struct Qp {
    pub(crate) service: Service,
    pub(crate) pd: u32,
    /// The most send requests that may be in progress.
    pub(crate) depth: u32,
    pub(crate) in_progress: u32,
    pub(crate) attributes: Attributes,
    /// Whether it is in line to have its queues looked at.
    pub(crate) awake: bool,
    /// The requests that were given up while in progress, and have no completion yet.
    pub(crate) flushed: VecDeque<Completion>,
}
