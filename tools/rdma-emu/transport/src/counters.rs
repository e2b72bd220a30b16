// SPDX-License-Identifier: GPL-2.0

//! What the transport counts.

use std::ops::{Index, IndexMut};

/// Something counted. Devices show guests the values in this order, so only ever append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    TxPackets,
    TxBytes,
    RxPackets,
    RxBytes,
    LoopbackPackets,
    LoopbackBytes,
    LoopbackByFlag,
    LoopbackByMac,
    RetransmittedPackets,
    AckTimeouts,
    RnrNaksSent,
    RnrNaksReceived,
    SequenceNaksSent,
    SequenceNaksReceived,
    DuplicateRequests,
    RxDropMalformed,
    RxDropIcrc,
    RxDropUnknownQp,
    RxDropQpState,
    RxDropAddress,
    RxDropPkey,
    RxDropQkey,
    RxDropNoReceive,
    RxDropSequence,
    RxDropAccess,
    TxDropLink,
    TxDropMtu,
    RxDropMtu,
}

/// The value of each [`Counter`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters([u64; Counter::RxDropMtu as usize + 1]);

impl Counters {
    /// Returns all values, in the order of [`Counter`].
    pub fn values(&self) -> &[u64] {
        &self.0
    }
}

impl Index<Counter> for Counters {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}
