// SPDX-License-Identifier: GPL-2.0

//! What can be set on a queue pair.

use rdma_emu_memory::Access;

use crate::wire::{Psn, Service};
use crate::{MAX_READS, Path, PathError, Port};

/// A queue pair's state, numbered as in the verbs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Reset,
    Init,
    ReadyToReceive,
    ReadyToSend,
    SendDrain,
    /// Sends are flushed but receives go on. Only UC and UD get here.
    SendError,
    Error,
}

impl State {
    /// Tells whether a queue pair in this state takes in packets.
    pub fn receives(self) -> bool {
        !matches!(self, Self::Reset | Self::Init | Self::Error)
    }

    /// Tells whether the verbs allow a change to `next`.
    pub fn may_become(self, next: Self) -> bool {
        use State::*;
        matches!(
            (self, next),
            (_, Reset | Error)
                | (Reset | Init, Init)
                | (Init, ReadyToReceive)
                | (
                    ReadyToReceive | ReadyToSend | SendDrain | SendError,
                    ReadyToSend
                )
                | (ReadyToSend | SendDrain, SendDrain)
        )
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"][*self as usize])
    }
}

/// The largest payload of a packet, numbered as in the verbs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mtu {
    #[default]
    Bytes256 = 1,
    Bytes512,
    Bytes1024,
    Bytes2048,
    Bytes4096,
}

impl Mtu {
    /// Every MTU, smallest first.
    pub const ALL: [Self; 5] = [
        Self::Bytes256,
        Self::Bytes512,
        Self::Bytes1024,
        Self::Bytes2048,
        Self::Bytes4096,
    ];

    /// Returns the MTU in bytes.
    pub const fn bytes(self) -> u32 {
        128 << self as u32
    }

    /// Returns how many packets a message takes. An empty one takes one.
    pub(crate) fn packets(self, length: u32) -> u32 {
        length.div_ceil(self.bytes()).max(1)
    }
}

/// A queue pair's attributes, with the meanings that the verbs give them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub state: State,
    /// Whether reaching the end of the sends in [`State::SendDrain`] is an event.
    pub notify_drained: bool,
    /// What the peer may do.
    pub access: Access,
    pub pkey_index: u16,
    pub qkey: u32,
    pub path: Option<Path>,
    pub mtu: Mtu,
    pub dest_qp: u32,
    /// Takes effect on the way from [`State::Init`] to [`State::ReadyToReceive`].
    pub receive_psn: Psn,
    /// Takes effect on the way from [`State::ReadyToReceive`] to [`State::ReadyToSend`].
    pub send_psn: Psn,
    /// An acknowledgement may take 4.096 µs × 2^`timeout`. With 0 it may take for ever.
    pub timeout: u8,
    pub retry_count: u8,
    /// 7 means no limit.
    pub rnr_retry: u8,
    pub min_rnr_timer: u8,
    pub max_reads: u8,
    pub max_peer_reads: u8,
}

/// Why a queue pair was left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModifyError {
    #[error("there is no such QP")]
    UnknownQp,
    #[error("a QP cannot go from {0:?} to {1:?}")]
    Transition(State, State),
    #[error("{0} is out of range")]
    OutOfRange(&'static str),
    #[error("a connected QP needs a path")]
    NoPath,
    #[error("the path MTU of a connection cannot change")]
    MtuChanged,
    #[error(transparent)]
    Path(#[from] PathError),
}

impl Attributes {
    /// Checks that a QP with these attributes may be given `new` ones.
    pub(crate) fn check(
        &self,
        new: &Self,
        service: Service,
        port: &Port,
    ) -> Result<(), ModifyError> {
        if !self.state.may_become(new.state) {
            return Err(ModifyError::Transition(self.state, new.state));
        }
        let ranges = [
            (
                "the P_Key index",
                usize::from(new.pkey_index) < port.pkeys.len(),
            ),
            ("the path MTU", new.mtu <= port.mtu),
            ("the destination QP", new.dest_qp < 1 << 24),
            ("the timeout", new.timeout < 32),
            ("the retry count", new.retry_count < 8),
            ("the RNR retry count", new.rnr_retry < 8),
            ("the RNR timer", new.min_rnr_timer < 32),
            (
                "the number of reads",
                new.max_reads.max(new.max_peer_reads) <= MAX_READS,
            ),
        ];
        if let Some((name, _)) = ranges.into_iter().find(|(_, valid)| !valid) {
            return Err(ModifyError::OutOfRange(name));
        }
        if self.state.receives() && new.mtu != self.mtu {
            return Err(ModifyError::MtuChanged);
        }
        if service != Service::Ud && new.state.receives() {
            port.route(&new.path.ok_or(ModifyError::NoPath)?, (0, 0))?;
        }
        Ok(())
    }
}
