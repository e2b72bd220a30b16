// SPDX-License-Identifier: GPL-2.0

//! A link that keeps what a device sends, so that it can be sent back.

use std::collections::VecDeque;

use rdma_emu_transport::Link;

use crate::input::Input;

const FRAMES_KEPT: usize = 32;

pub(crate) struct Wire {
    pub(crate) carries_loopback: bool,
    pub(crate) congested: bool,
    /// The latest frames, oldest first.
    frames: VecDeque<Vec<u8>>,
    is_well_formed: fn(&[u8]) -> bool,
}

impl Wire {
    pub(crate) fn new(is_well_formed: fn(&[u8]) -> bool) -> Self {
        Self {
            carries_loopback: false,
            congested: false,
            frames: VecDeque::new(),
            is_well_formed,
        }
    }

    /// Takes the oldest frame or, now and then, a copy of any.
    pub(crate) fn take(&mut self, input: &mut Input<'_>) -> Option<Vec<u8>> {
        match input.below(8) {
            0 => self.frames.get(input.below(self.frames.len() + 1)).cloned(),
            _ => self.frames.pop_front(),
        }
    }
}

impl Link for Wire {
    fn send(&mut self, frame: &[u8]) -> bool {
        let is_known = (self.is_well_formed)(frame) || rdma_emu_sanitizer::is_own_frame(frame);
        assert!(is_known, "the device sent a bad frame");
        if self.frames.len() == FRAMES_KEPT {
            self.frames.pop_front();
        }
        self.frames.push_back(frame.to_vec());
        true
    }

    fn is_congested(&self) -> bool {
        self.congested
    }

    fn carries_loopback(&self) -> bool {
        self.carries_loopback
    }
}
