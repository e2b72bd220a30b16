// SPDX-License-Identifier: GPL-2.0

//! Completion queues: their state and their entries.

use rdma_emu_memory::GuestMemory;
use rdma_emu_transport::wire::{Atomic, Extra, Network, Route};
use rdma_emu_transport::{Operation, ReceiveCompletion, Received, SendCompletion, Status};
use zerocopy::IntoBytes;

use crate::abi::{self, CqFlags, Cqe, LargeCqe};
use crate::lead::{EarlyEntries, Lead};
use crate::notifier::{Arm, Notifier};
use crate::refusal::{Refusal, ensure};
use crate::ring::ResultRing;

/// Who reads the completion of a datagram.
#[derive(Clone, Copy)]
pub(crate) enum Reader {
    /// The driver, or a provider that knows the extensions.
    Informed {
        knows_vlans: bool,
    },
    StockProvider,
}

pub(crate) struct Cq {
    pub(crate) context: u32,
    /// Their completion vector exists.
    pub(crate) flags: CqFlags,
    /// The work queues that complete here.
    pub(crate) users: u32,
    pub(crate) failed: bool,
    pub(crate) ring: ResultRing,
    notifier: Notifier,
    early: EarlyEntries,
}

impl Cq {
    pub(crate) fn new(context: u32, flags: CqFlags, ring: ResultRing) -> Self {
        Self {
            context,
            flags,
            users: 0,
            failed: false,
            ring,
            notifier: Notifier::default(),
            early: EarlyEntries::default(),
        }
    }

    /// Arms the CQ, and returns whether to notify at once.
    pub(crate) fn arm(&mut self, memory: &GuestMemory, arm: Arm, lead: Lead) -> bool {
        let unread = self.ring.unread(memory).unwrap_or(0);
        self.notifier.arm(arm, unread.max(self.early.during(lead)))
    }

    /// Appends an entry, and returns whether to notify.
    pub(crate) fn push(
        &mut self,
        memory: &GuestMemory,
        entry: &LargeCqe,
        solicited: bool,
        lead: Lead,
    ) -> Result<bool, Refusal> {
        ensure(!self.failed, "the CQ has failed")?;
        ensure(
            self.ring.push(memory, entry.as_bytes())?,
            "the CQ is overrun",
        )?;
        self.early.add(lead);
        let has_failed = entry.base.status != Status::Success as u32;
        Ok(self.notifier.add(solicited || has_failed))
    }

    /// Only a datagram has a `reader`.
    pub(crate) fn receive_entry(
        &self,
        completion: &ReceiveCompletion,
        reader: Option<Reader>,
    ) -> LargeCqe {
        let mut entry = entry(
            completion.id,
            abi::WC_RECV,
            completion.result.err().unwrap_or(Status::Success),
            completion.vendor_error,
        );
        let Ok(Received {
            length,
            is_write,
            extra,
            source_qp,
            pkey_index,
            route,
            ..
        }) = completion.result
        else {
            return entry;
        };
        let cqe = &mut entry.base;
        (cqe.byte_len, cqe.src_qp, cqe.pkey_index) = (length, source_qp, pkey_index);
        (cqe.wc_flags, cqe.imm_data) = match extra {
            Extra::None => (0, 0),
            Extra::Immediate(data) => (abi::WC_WITH_IMM, u32::from_ne_bytes(data)),
            Extra::Invalidate(key) => (abi::WC_WITH_INVALIDATE, key),
        };
        if is_write {
            cqe.opcode = abi::WC_RECV_RDMA_WITH_IMM;
        }
        cqe.smac = route.smac.0;
        cqe.network_hdr_type = match route.network {
            Network::Grh => abi::NETWORK_ROCE_V1,
            Network::Ipv4 => abi::NETWORK_IPV4,
            Network::Ipv6 => abi::NETWORK_IPV6,
        };
        if let Some(reader) = reader {
            describe_datagram(cqe, &route, reader);
        }
        if self.flags.source_gid {
            cqe.wc_flags |= abi::WC_WITH_SOURCE_GID;
            entry.sgid = route.sgid.octets();
        }
        entry
    }
}

/// Says where a datagram came from, in the terms of its `reader`.
fn describe_datagram(cqe: &mut Cqe, route: &Route, reader: Reader) {
    cqe.wc_flags |= abi::WC_GRH;
    match reader {
        Reader::Informed { knows_vlans } => {
            cqe.wc_flags |= abi::WC_WITH_SMAC | abi::WC_WITH_NETWORK_HDR_TYPE;
            if let Some(vlan) = route.vlan.filter(|_| knows_vlans) {
                cqe.wc_flags |= abi::WC_WITH_VLAN;
                cqe.sl = vlan.priority;
                cqe.as_mut_bytes()[abi::CQE_VLAN_OFFSET..][..2].copy_from_slice(vlan.id.as_bytes());
            }
        }
        // The stock provider passes flags on as they are, and to a process the kernel's mean
        // something else. Software such as UCX looks for the header's type where mlx5 puts it.
        Reader::StockProvider => {
            cqe.sl = match route.network {
                Network::Grh => 0,
                Network::Ipv6 => 1,
                Network::Ipv4 => 2,
            }
        }
    }
}

fn entry(wr_id: u64, opcode: u32, status: Status, vendor_error: u8) -> LargeCqe {
    let base = Cqe {
        wr_id,
        opcode,
        status: status as u32,
        vendor_err: vendor_error.into(),
        port_num: 1,
        ..Default::default()
    };
    LargeCqe {
        base,
        ..Default::default()
    }
}

pub(crate) fn send_entry(completion: &SendCompletion) -> LargeCqe {
    let opcode = match completion.request.operation {
        Operation::Send(_) | Operation::SendTo(..) | Operation::Refused(..) => abi::WC_SEND,
        Operation::Write { .. } => abi::WC_RDMA_WRITE,
        Operation::Read { .. } => abi::WC_RDMA_READ,
        Operation::Atomic {
            operation: Atomic::CompareSwap { .. },
            ..
        } => abi::WC_COMP_SWAP,
        Operation::Atomic { .. } => abi::WC_FETCH_ADD,
        Operation::AtomicWrite { .. } => abi::WC_ATOMIC_WRITE,
        Operation::Flush(_) => abi::WC_FLUSH,
        Operation::Bind(_) => abi::WC_BIND_MW,
        Operation::Register { .. } => abi::WC_FAST_REG_MR,
        Operation::Invalidate(_) => abi::WC_LOCAL_INV,
    };
    let mut entry = entry(
        completion.request.id,
        opcode,
        completion.status,
        completion.vendor_error,
    );
    entry.base.byte_len = match completion.request.operation {
        Operation::AtomicWrite { data, .. } => data.len() as u32,
        _ => completion.length,
    };
    entry
}

/// Fills the fields of a failed completion that the verbs leave undefined.
pub(crate) fn spoil(cqe: &mut Cqe, random: &mut fastrand::Rng) {
    // A provider would turn an unknown opcode into one of its choice.
    let opcodes = [
        abi::WC_SEND,
        abi::WC_RDMA_WRITE,
        abi::WC_RDMA_READ,
        abi::WC_RECV,
    ];
    let others = Vec::from_iter(opcodes.into_iter().filter(|&it| it != cqe.opcode));
    cqe.opcode = others[random.usize(..others.len())];
    [cqe.byte_len, cqe.imm_data, cqe.src_qp] = [(); 3].map(|()| random.u32(1..));
    cqe.wc_flags = random.u32(..) & (abi::WC_GRH | abi::WC_WITH_IMM);
    cqe.pkey_index = random.u16(..);
}
