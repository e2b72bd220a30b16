// SPDX-License-Identifier: GPL-2.0

//! The transport's enums go into the guest's structures by a cast, so their numbers must be the ABI's.

use rdma_emu_memory::Access;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::{Mtu, State, Status};

#[test]
fn statuses() {
    for (status, number) in [
        (Status::Success, WC_SUCCESS),
        (Status::LocalLength, WC_LOC_LEN_ERR),
        (Status::LocalOperation, WC_LOC_QP_OP_ERR),
        (Status::LocalProtection, WC_LOC_PROT_ERR),
        (Status::Flushed, WC_WR_FLUSH_ERR),
        (Status::MemoryManagement, WC_MW_BIND_ERR),
        (Status::BadResponse, WC_BAD_RESP_ERR),
        (Status::RemoteInvalidRequest, WC_REM_INV_REQ_ERR),
        (Status::RemoteAccess, WC_REM_ACCESS_ERR),
        (Status::RemoteOperation, WC_REM_OP_ERR),
        (Status::RetriesExceeded, WC_RETRY_EXC_ERR),
        (Status::RnrRetriesExceeded, WC_RNR_RETRY_EXC_ERR),
    ] {
        assert_eq!(status as u32, number, "{status:?}");
    }
}

#[test]
fn states() {
    for (state, number) in [
        (State::Reset, QPS_RESET),
        (State::Init, QPS_INIT),
        (State::ReadyToReceive, QPS_RTR),
        (State::ReadyToSend, QPS_RTS),
        (State::SendDrain, QPS_SQD),
        (State::SendError, QPS_SQE),
        (State::Error, QPS_ERR),
    ] {
        assert_eq!(state as u32, number, "{state:?}");
    }
}

#[test]
fn mtus() {
    assert_eq!(
        Mtu::ALL.map(|mtu| mtu as u32),
        [MTU_256, MTU_512, MTU_1024, MTU_2048, MTU_4096]
    );
}

#[test]
fn rights() {
    for (right, bit) in [
        (Access::LOCAL_WRITE, ACCESS_LOCAL_WRITE),
        (Access::REMOTE_WRITE, ACCESS_REMOTE_WRITE),
        (Access::REMOTE_READ, ACCESS_REMOTE_READ),
        (Access::REMOTE_ATOMIC, ACCESS_REMOTE_ATOMIC),
    ] {
        assert_eq!(right.bits(), bit, "{right:?}");
    }
}
