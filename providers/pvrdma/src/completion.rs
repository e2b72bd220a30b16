// SPDX-License-Identifier: GPL-2.0

//! The entries of a completion queue, in the terms of the verbs.

use crate::abi::{self, Cqe};
use crate::sys::{self, ibv_wc};

pub fn qp_number(cqe: &Cqe) -> u32 {
    (cqe.qp >> abi::CQE_QP_NUMBER_SHIFT) as u32
}

pub fn opcode(cqe: &Cqe) -> sys::ibv_wc_opcode {
    match cqe.opcode {
        abi::WC_RDMA_WRITE => sys::IBV_WC_RDMA_WRITE,
        abi::WC_RDMA_READ => sys::IBV_WC_RDMA_READ,
        abi::WC_COMP_SWAP => sys::IBV_WC_COMP_SWAP,
        abi::WC_FETCH_ADD => sys::IBV_WC_FETCH_ADD,
        abi::WC_BIND_MW => sys::IBV_WC_BIND_MW,
        abi::WC_LOCAL_INV => sys::IBV_WC_LOCAL_INV,
        abi::WC_FLUSH => sys::IBV_WC_FLUSH,
        abi::WC_ATOMIC_WRITE => sys::IBV_WC_ATOMIC_WRITE,
        abi::WC_RECV => sys::IBV_WC_RECV,
        abi::WC_RECV_RDMA_WITH_IMM => sys::IBV_WC_RECV_RDMA_WITH_IMM,
        _ => sys::IBV_WC_SEND,
    }
}

/// The device numbers statuses as the verbs do. Programs index tables with them.
pub fn status(cqe: &Cqe) -> sys::ibv_wc_status {
    cqe.status.min(sys::IBV_WC_GENERAL_ERR)
}

pub fn flags(cqe: &Cqe) -> u32 {
    [
        (abi::WC_GRH, sys::IBV_WC_GRH),
        (abi::WC_WITH_IMM, sys::IBV_WC_WITH_IMM),
        (abi::WC_WITH_INVALIDATE, sys::IBV_WC_WITH_INV),
    ]
    .into_iter()
    .filter(|(ours, _)| cqe.wc_flags & ours != 0)
    .fold(0, |flags, (_, theirs)| flags | theirs)
}

/// Returns the kind of header that a message had, if `cqe` is that of one that was received.
pub fn network_type(cqe: &Cqe) -> Option<sys::pvrdmadv_network_type> {
    match cqe.network_hdr_type {
        _ if cqe.status != abi::WC_SUCCESS || cqe.opcode < abi::WC_RECV => None,
        abi::NETWORK_ROCE_V1 => Some(sys::PVRDMADV_NETWORK_ROCE_V1),
        abi::NETWORK_IPV4 => Some(sys::PVRDMADV_NETWORK_IPV4),
        abi::NETWORK_IPV6 => Some(sys::PVRDMADV_NETWORK_IPV6),
        _ => None,
    }
}

/// RoCE has no service level. UCX looks for a datagram's kind of header here, as mlx5 numbers it.
pub fn service_level(cqe: &Cqe) -> u8 {
    match cqe.network_hdr_type {
        _ if cqe.wc_flags & abi::WC_GRH == 0 => 0,
        abi::NETWORK_IPV6 => 1,
        abi::NETWORK_IPV4 => 2,
        _ => 0,
    }
}

pub fn work_completion(cqe: &Cqe) -> ibv_wc {
    ibv_wc {
        wr_id: cqe.wr_id,
        status: status(cqe),
        opcode: opcode(cqe),
        vendor_err: cqe.vendor_err,
        byte_len: cqe.byte_len,
        __bindgen_anon_1: sys::ibv_wc__bindgen_ty_1 {
            imm_data: cqe.imm_data,
        },
        qp_num: qp_number(cqe),
        src_qp: cqe.src_qp,
        wc_flags: flags(cqe),
        pkey_index: cqe.pkey_index,
        slid: 0,
        sl: service_level(cqe),
        dlid_path_bits: 0,
    }
}
