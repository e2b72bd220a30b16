// SPDX-License-Identifier: GPL-2.0

//! A key of its own for remote access, so that it shows which of the two a request has.

use super::{Entry, Region, Regions};
use crate::Shuffle;

/// The bit that a fixed region's remote key has, and its local key lacks.
pub(super) const REMOTE: u8 = 0x80;

/// What a key was handed out for. It works for the other use too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRole {
    Local,
    Remote,
}

impl KeyRole {
    /// Returns the role that `key` has if it is one of twins.
    pub fn guess(key: u32) -> Self {
        match key as u8 & REMOTE {
            0 => Self::Local,
            _ => Self::Remote,
        }
    }
}

impl Regions {
    /// Has an empty table give fixed regions `twin_keys`, and `shuffle` the handles in all keys.
    pub fn with_keys(mut self, twin_keys: bool, shuffle: Shuffle) -> Self {
        self.twin_keys = twin_keys;
        self.table.shuffle(shuffle);
        self
    }

    /// Tells whether `key` is either key of `entry`, and that has two.
    pub(super) fn is_twin(&self, entry: &Entry, key: u32) -> bool {
        self.twin_keys
            && matches!(entry.region, Region::Fixed(_))
            && entry.tag == key as u8 & !REMOTE
    }

    /// Returns the role of `key`, if its region has two.
    pub fn role(&self, key: u32) -> Option<KeyRole> {
        let entry = self.table.get(Self::handle(key))?;
        self.is_twin(entry, key).then(|| KeyRole::guess(key))
    }

    /// Returns the key for peers of the region that was inserted under `key`.
    pub fn remote_key(&self, key: u32) -> u32 {
        self.role(key).map_or(key, |_| key | u32::from(REMOTE))
    }
}
