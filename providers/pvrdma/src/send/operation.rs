// SPDX-License-Identifier: GPL-2.0

//! What a send request can ask for, and on which queue pairs.

use zerocopy::{Immutable, IntoBytes};

use crate::abi;
use crate::errno::{EOPNOTSUPP, Result};
use crate::sys;

/// The part of a request's header that goes with its opcode.
pub struct Operation {
    pub(super) opcode: u32,
    /// Immediate data, or a key to invalidate.
    pub(super) extra: u32,
    pub(super) operands: [u64; 6],
}

impl Operation {
    /// Returns an operation that has no operands.
    pub fn plain(opcode: u32, extra: u32) -> Self {
        Self {
            opcode,
            extra,
            operands: [0; 6],
        }
    }

    fn with<T: IntoBytes + Immutable>(mut self, operands: T) -> Self {
        self.operands.as_mut_bytes()[..size_of::<T>()].copy_from_slice(operands.as_bytes());
        self
    }

    /// Returns a read or a write.
    pub fn rdma(opcode: u32, (rkey, remote_addr): (u32, u64), immediate: u32) -> Self {
        Self::plain(opcode, immediate).with(abi::RdmaOperands {
            remote_addr,
            rkey,
            reserved: [0; 4],
        })
    }

    pub fn atomic(
        opcode: u32,
        (rkey, remote_addr): (u32, u64),
        compare_add: u64,
        swap: u64,
    ) -> Self {
        let operands = abi::AtomicOperands {
            remote_addr,
            compare_add,
            swap,
            rkey,
            reserved: 0,
        };
        Self::plain(opcode, 0).with(operands)
    }

    pub fn atomic_write((rkey, remote_addr): (u32, u64), data: [u8; 8]) -> Self {
        let operands = abi::AtomicWriteOperands {
            remote_addr,
            rkey,
            reserved: 0,
            data,
        };
        Self::plain(abi::WR_ATOMIC_WRITE, 0).with(operands)
    }

    pub fn flush(operands: abi::FlushOperands) -> Self {
        Self::plain(abi::WR_FLUSH, 0).with(operands)
    }

    pub fn bind(operands: abi::BindOperands) -> Self {
        Self::plain(abi::WR_BIND_MW, 0).with(operands)
    }
}

/// A set of the device's opcodes.
#[derive(Clone, Copy)]
pub struct Opcodes(u64);

impl Opcodes {
    const SENDS: Self = Self::of(&[abi::WR_SEND, abi::WR_SEND_WITH_IMM]);
    const WRITES: Self = Self::of(&[abi::WR_RDMA_WRITE, abi::WR_RDMA_WRITE_WITH_IMM]);
    const FETCHES: Self = Self::of(&[
        abi::WR_RDMA_READ,
        abi::WR_ATOMIC_CMP_AND_SWP,
        abi::WR_ATOMIC_FETCH_AND_ADD,
    ]);

    /// These go to no peer.
    pub(super) const LOCAL: Self = Self::of(&[abi::WR_LOCAL_INV, abi::WR_BIND_MW]);
    /// These can have inline data.
    pub(super) const OUTBOUND: Self = Self::SENDS
        .and(Self::WRITES)
        .and(Self::of(&[abi::WR_SEND_WITH_INV]));
    /// These have data at all.
    pub(super) const WITH_DATA: Self = Self::OUTBOUND.and(Self::FETCHES);

    const fn of(opcodes: &[u32]) -> Self {
        match opcodes {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first).and(Self::of(rest)),
        }
    }

    const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn has(self, opcode: u32) -> bool {
        (self.0 >> opcode) & 1 != 0
    }

    /// Returns what a queue pair of the type `kind` can do, on a device with `features`.
    pub fn of_type(kind: sys::ibv_qp_type, features: u32) -> Result<Self> {
        let has = |feature| features & feature != 0;
        let local = if has(abi::EXT_WINDOWS) {
            Self::LOCAL
        } else {
            Self::of(&[abi::WR_LOCAL_INV])
        };
        let reliable = Self::WITH_DATA
            .and(local)
            .and(Self::of(&[abi::WR_FLUSH, abi::WR_ATOMIC_WRITE]));
        match kind {
            sys::IBV_QPT_RC => Ok(reliable),
            sys::IBV_QPT_XRC_SEND if has(abi::EXT_XRC) => Ok(reliable),
            sys::IBV_QPT_UC if has(abi::EXT_UC) => Ok(Self::SENDS.and(Self::WRITES).and(local)),
            sys::IBV_QPT_UD => Ok(Self::SENDS),
            _ => Err(EOPNOTSUPP),
        }
    }

    /// Returns the set as the `send_ops_flags` of the verbs.
    pub fn as_flags(self) -> u64 {
        [
            (abi::WR_RDMA_WRITE, sys::IBV_QP_EX_WITH_RDMA_WRITE),
            (
                abi::WR_RDMA_WRITE_WITH_IMM,
                sys::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
            ),
            (abi::WR_SEND, sys::IBV_QP_EX_WITH_SEND),
            (abi::WR_SEND_WITH_IMM, sys::IBV_QP_EX_WITH_SEND_WITH_IMM),
            (abi::WR_RDMA_READ, sys::IBV_QP_EX_WITH_RDMA_READ),
            (
                abi::WR_ATOMIC_CMP_AND_SWP,
                sys::IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
            ),
            (
                abi::WR_ATOMIC_FETCH_AND_ADD,
                sys::IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
            ),
            (abi::WR_LOCAL_INV, sys::IBV_QP_EX_WITH_LOCAL_INV),
            (abi::WR_BIND_MW, sys::IBV_QP_EX_WITH_BIND_MW),
            (abi::WR_SEND_WITH_INV, sys::IBV_QP_EX_WITH_SEND_WITH_INV),
            (abi::WR_FLUSH, sys::IBV_QP_EX_WITH_FLUSH),
            (abi::WR_ATOMIC_WRITE, sys::IBV_QP_EX_WITH_ATOMIC_WRITE),
        ]
        .into_iter()
        .filter(|&(opcode, _)| self.has(opcode))
        .map(|(_, flag)| u64::from(flag))
        .sum()
    }
}
