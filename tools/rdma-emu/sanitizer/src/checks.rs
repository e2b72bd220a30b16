// SPDX-License-Identifier: GPL-2.0

//! What can be switched off by name.

use std::fmt;
use std::str::FromStr;

bitflags::bitflags! {
    /// The rules, and after them the freedoms that the device takes.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Checks: u32 {
        const BUFFER_CHANGED = 1 << 0;
        const OVERLAP = 1 << 1;
        const REGION_IN_USE = 1 << 2;
        const AH_IN_USE = 1 << 3;
        const MISSING_FENCE = 1 << 4;
        const SEND_QUEUE_OVERFLOW = 1 << 5;
        const RECEIVE_QUEUE_OVERFLOW = 1 << 6;
        const CQ_OVERFLOW = 1 << 7;
        const MTU_MISMATCH = 1 << 8;
        const PSN_MISMATCH = 1 << 9;
        const RD_ATOMIC_MISMATCH = 1 << 10;
        const PEER_NOT_READY = 1 << 11;
        const NO_RECEIVE = 1 << 12;
        const MISSED_POLL = 1 << 13;
        const LKEY_AS_RKEY = 1 << 14;
        const RKEY_AS_LKEY = 1 << 15;
        const OBJECTS_LEFT = 1 << 16;
        const DELAYS = 1 << 24;
        const NUMBERS = 1 << 25;
        const RUBBISH = 1 << 26;
        const TIMEOUTS = 1 << 27;
    }
}

impl Checks {
    /// The rules whose findings are no faults.
    pub(crate) const ADVICE: Self = Self::OBJECTS_LEFT;
}

impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.iter_names().map(|(name, _)| name));
        f.write_str(&names.join(", ").to_lowercase().replace('_', "-"))
    }
}

impl FromStr for Checks {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::from_name(&name.trim().to_uppercase().replace('-', "_"));
        found.ok_or_else(|| format!("expected one of {}", Self::all()))
    }
}
