// SPDX-License-Identifier: GPL-2.0

//! The port's uplinks, and who is behind each.
//!
//! No frame passes from one uplink to another. Ports that all have an uplink to each other are
//! therefore one Ethernet, with no loop and no switch in between.

use std::collections::HashMap;

use crate::endpoint::Endpoint;

/// Past this many addresses all are forgotten, and learnt again.
const MAX_STATIONS: usize = 1024;

pub(crate) struct Mesh {
    pub(crate) uplinks: Vec<Endpoint>,
    /// The uplink on which each source address was last seen.
    stations: HashMap<[u8; 6], usize>,
}

impl Mesh {
    pub(crate) fn new(uplinks: Vec<Endpoint>) -> Self {
        let stations = HashMap::new();
        Self { uplinks, stations }
    }

    pub(crate) fn learn(&mut self, frame: &[u8], uplink: usize) {
        let source = frame.get(6..).and_then(<[u8]>::first_chunk::<6>);
        // A group's frames go everywhere, whoever claims its address.
        if let Some(&source) = source.filter(|mac| self.uplinks.len() > 1 && mac[0] & 1 == 0) {
            if self.stations.len() == MAX_STATIONS {
                self.stations.clear();
            }
            self.stations.insert(source, uplink);
        }
    }

    /// Queues `frame` where its destination is, or else everywhere. Returns whether any took it.
    pub(crate) fn send(&mut self, frame: &[u8]) -> bool {
        match frame.first_chunk().and_then(|to| self.stations.get(to)) {
            Some(&uplink) => self.uplinks[uplink].send(frame),
            None => {
                let uplinks = self.uplinks.iter_mut();
                uplinks.fold(false, |sent, uplink| uplink.send(frame) | sent)
            }
        }
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.uplinks.iter().any(Endpoint::is_congested)
    }
}
