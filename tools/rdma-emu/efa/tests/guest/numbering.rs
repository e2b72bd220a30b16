// SPDX-License-Identifier: GPL-2.0

//! The transport's enums go into the guest's structures by a cast, so their numbers must be the ABI's.

use rdma_emu_efa::abi::*;
use rdma_emu_srd::{MAX_INLINE, MAX_SEND_SEGMENTS, Opcode, Status::*};

#[test]
fn statuses() {
    for (status, number) in [
        (Success, IO_COMP_STATUS_OK),
        (Flushed, IO_COMP_STATUS_FLUSHED),
        (Unsupported, IO_COMP_STATUS_LOCAL_ERROR_UNSUPPORTED_OP),
        (BadAddressHandle, IO_COMP_STATUS_LOCAL_ERROR_INVALID_AH),
        (BadLocalKey, IO_COMP_STATUS_LOCAL_ERROR_INVALID_LKEY),
        (BadLength, IO_COMP_STATUS_LOCAL_ERROR_BAD_LENGTH),
        (RemoteBadAddress, IO_COMP_STATUS_REMOTE_ERROR_BAD_ADDRESS),
        (RemoteAbort, IO_COMP_STATUS_REMOTE_ERROR_ABORT),
        (RemoteBadQp, IO_COMP_STATUS_REMOTE_ERROR_BAD_DEST_QPN),
        (RemoteNotReady, IO_COMP_STATUS_REMOTE_ERROR_RNR),
        (RemoteBadLength, IO_COMP_STATUS_REMOTE_ERROR_BAD_LENGTH),
        (RemoteBadStatus, IO_COMP_STATUS_REMOTE_ERROR_BAD_STATUS),
        (Unresponsive, IO_COMP_STATUS_LOCAL_ERROR_UNRESP_REMOTE),
        (RemoteUnknownPeer, IO_COMP_STATUS_REMOTE_ERROR_UNKNOWN_PEER),
        (Unreachable, IO_COMP_STATUS_LOCAL_ERROR_UNREACH_REMOTE),
    ] {
        assert_eq!(status as u8, number, "{status:?}");
    }
}

#[test]
fn opcodes() {
    assert_eq!(
        [Opcode::Send, Opcode::Read, Opcode::Write].map(|opcode| opcode as u8),
        [IO_SEND, IO_RDMA_READ, IO_RDMA_WRITE]
    );
}

#[test]
fn the_room_in_a_request() {
    assert_eq!(
        (MAX_SEND_SEGMENTS, MAX_INLINE),
        (IO_TX_DESC_NUM_BUFS, IO_TX_DESC_INLINE_MAX_SIZE)
    );
}
