// SPDX-License-Identifier: GPL-2.0

//! The frames in which one sanitizer asks another about a QP and a key.

use zerocopy::byteorder::network_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// IEEE's second type for local experiments. EFA's packets have the first.
const ETHER_TYPE: u16 = 0x88b6;

/// An answer is its question, with the addresses swapped and the rest filled in.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct Message {
    pub(crate) destination: [u8; 6],
    pub(crate) source: [u8; 6],
    ether_type: U16,
    pub(crate) flags: U16,
    pub(crate) serial: U32,
    pub(crate) qpn: U32,
    pub(crate) key: U32,
    /// The QP that `qpn` is connected to.
    pub(crate) dest_qp: U32,
    /// The PSN that it expected first, and the one that it expects now.
    pub(crate) psns: [U32; 2],
    pub(crate) mtu: U32,
    pub(crate) max_peer_reads: U32,
    reserved: [u8; 12],
    checksum: U32,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Flags: u16 {
        const ANSWER = 1 << 0;
        /// The QP takes in packets.
        const READY = 1 << 1;
        /// It is on its way to that.
        const EARLY = 1 << 2;
        /// The key is an lkey.
        const LOCAL_KEY = 1 << 3;
    }
}

impl Message {
    fn sum(&self) -> U32 {
        crc32fast::hash(&self.as_bytes()[..std::mem::offset_of!(Self, checksum)]).into()
    }

    pub(crate) fn has(&self, flags: Flags) -> bool {
        Flags::from_bits_retain(self.flags.get()).contains(flags)
    }

    /// Returns it as it goes on the wire.
    pub(crate) fn sealed(mut self) -> Self {
        self.ether_type = ETHER_TYPE.into();
        self.checksum = self.sum();
        self
    }

    pub(crate) fn decode(frame: &[u8]) -> Option<Self> {
        let message = Self::read_from_bytes(frame).ok()?;
        (message.ether_type == ETHER_TYPE && message.checksum == message.sum()).then_some(message)
    }
}

/// Tells whether `frame` is a well-formed one between two sanitizers.
pub fn is_own_frame(frame: &[u8]) -> bool {
    Message::decode(frame).is_some()
}
