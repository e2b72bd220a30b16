// SPDX-License-Identifier: GPL-2.0

//! The device's numbers for the core's enumerations and flags. They are matched by name, never
//! cast.

use crate::abi;
use rdma::{
    mr::{
        Access,
        AccessFlags, //
    },
    port::{
        self,
        Mtu,
        Speed,
        Width, //
    },
    qp::{
        self,
        MigrationState, //
    },
    wc::{
        NetworkType,
        Status, //
    },
    wr::{
        SendFlag,
        SendFlags, //
    }, //
};

/// A value that the device has a number for.
pub(crate) trait Coded: Copy + PartialEq + 'static {
    type Code: Copy + PartialEq + 'static;

    const CODES: &'static [(Self, Self::Code)];

    #[inline]
    fn decode(code: Self::Code) -> Option<Self> {
        Self::CODES
            .iter()
            .find(|pair| pair.1 == code)
            .map(|pair| pair.0)
    }

    #[inline]
    fn encode(self) -> Option<Self::Code> {
        Self::CODES
            .iter()
            .find(|pair| pair.0 == self)
            .map(|pair| pair.1)
    }
}

macro_rules! codes {
    ($($type:ty: $code:ty { $($variant:ident = $constant:ident,)+ })+) => {$(
        impl Coded for $type {
            type Code = $code;

            const CODES: &'static [(Self, $code)] = &[$((Self::$variant, abi::$constant)),+];
        }
    )+};
}

codes! {
    Mtu: u32 {
        Bytes256 = MTU_256,
        Bytes512 = MTU_512,
        Bytes1024 = MTU_1024,
        Bytes2048 = MTU_2048,
        Bytes4096 = MTU_4096,
    }
    port::State: u32 {
        Down = PORT_DOWN,
        Init = PORT_INIT,
        Armed = PORT_ARMED,
        Active = PORT_ACTIVE,
        ActiveDefer = PORT_ACTIVE_DEFER,
    }
    Width: u8 {
        X1 = WIDTH_1X,
        X4 = WIDTH_4X,
        X8 = WIDTH_8X,
        X12 = WIDTH_12X,
    }
    Speed: u8 {
        Sdr = SPEED_SDR,
        Ddr = SPEED_DDR,
        Qdr = SPEED_QDR,
        Fdr10 = SPEED_FDR10,
        Fdr = SPEED_FDR,
        Edr = SPEED_EDR,
    }
    qp::Type: u8 {
        Gsi = QPT_GSI,
        Rc = QPT_RC,
        Uc = QPT_UC,
        Ud = QPT_UD,
        XrcInitiator = QPT_XRC_INI,
        XrcTarget = QPT_XRC_TGT,
    }
    qp::State: u32 {
        Reset = QPS_RESET,
        Init = QPS_INIT,
        ReadyToReceive = QPS_RTR,
        ReadyToSend = QPS_RTS,
        SendQueueDrain = QPS_SQD,
        SendQueueError = QPS_SQE,
        Error = QPS_ERR,
    }
    MigrationState: u32 {
        Migrated = MIG_MIGRATED,
        Rearm = MIG_REARM,
        Armed = MIG_ARMED,
    }
    Status: u32 {
        Success = WC_SUCCESS,
        LocalLength = WC_LOC_LEN_ERR,
        LocalOperation = WC_LOC_QP_OP_ERR,
        LocalProtection = WC_LOC_PROT_ERR,
        Flushed = WC_WR_FLUSH_ERR,
        Bind = WC_MW_BIND_ERR,
        BadResponse = WC_BAD_RESP_ERR,
        LocalAccess = WC_LOC_ACCESS_ERR,
        RemoteInvalidRequest = WC_REM_INV_REQ_ERR,
        RemoteAccess = WC_REM_ACCESS_ERR,
        RemoteOperation = WC_REM_OP_ERR,
        RetriesExceeded = WC_RETRY_EXC_ERR,
        RnrRetriesExceeded = WC_RNR_RETRY_EXC_ERR,
        RemoteAbort = WC_REM_ABORT_ERR,
        Fatal = WC_FATAL_ERR,
        ResponseTimeout = WC_RESP_TIMEOUT_ERR,
    }
    NetworkType: u8 {
        RoceV1 = NETWORK_ROCE_V1,
        Ipv4 = NETWORK_IPV4,
        Ipv6 = NETWORK_IPV6,
    }
    Access: u32 {
        LocalWrite = ACCESS_LOCAL_WRITE,
        RemoteWrite = ACCESS_REMOTE_WRITE,
        RemoteRead = ACCESS_REMOTE_READ,
        RemoteAtomic = ACCESS_REMOTE_ATOMIC,
        BindWindow = ACCESS_MW_BIND,
        ZeroBased = ZERO_BASED,
        FlushGlobal = ACCESS_FLUSH_GLOBAL,
        FlushPersistent = ACCESS_FLUSH_PERSISTENT,
    }
    SendFlag: u32 {
        Fence = SEND_FENCE,
        Signalled = SEND_SIGNALED,
        Solicited = SEND_SOLICITED,
    }
}

#[inline]
fn encode_flags<F: Coded<Code = u32>>(is_set: impl Fn(F) -> bool) -> u32 {
    F::CODES
        .iter()
        .filter(|pair| is_set(pair.0))
        .fold(0, |bits, pair| bits | pair.1)
}

pub(crate) fn encode_access(flags: AccessFlags) -> u32 {
    encode_flags(|flag| flags.contains(flag))
}

pub(crate) fn decode_access(bits: u32) -> AccessFlags {
    let set = Access::CODES.iter().filter(|pair| bits & pair.1 != 0);
    set.fold(AccessFlags::empty(), |flags, pair| flags | pair.0)
}

#[inline]
pub(crate) fn encode_send_flags(flags: SendFlags) -> u32 {
    encode_flags(|flag| flags.contains(flag))
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kernel::prelude::kunit_tests(vmw_pvrdma_rust_convert)]
mod tests {
    use super::*;

    fn is_one_to_one<C: Coded>() -> bool {
        let agrees = |&(value, code): &(C, _)| {
            C::decode(code) == Some(value) && value.encode() == Some(code)
        };
        C::CODES.iter().all(agrees)
    }

    #[test]
    fn every_table_is_one_to_one() {
        assert!(is_one_to_one::<Mtu>() && is_one_to_one::<port::State>());
        assert!(is_one_to_one::<Width>() && is_one_to_one::<Speed>());
        assert!(is_one_to_one::<qp::Type>() && is_one_to_one::<qp::State>());
        assert!(is_one_to_one::<MigrationState>() && is_one_to_one::<Status>());
        assert!(is_one_to_one::<NetworkType>() && is_one_to_one::<Access>());
    }

    #[test]
    fn statuses_have_the_numbers_of_the_verbs() {
        assert!(Status::CODES
            .iter()
            .all(|&(status, code)| status as u32 == code));
    }

    #[test]
    fn unknown_numbers_decode_to_nothing() {
        assert_eq!((Mtu::decode(0), Mtu::decode(6)), (None, None));
        assert_eq!(
            (qp::State::decode(7), Status::decode(u32::MAX)),
            (None, None)
        );
    }

    #[test]
    fn flags_keep_their_meaning() {
        let flags = Access::LocalWrite | Access::RemoteRead;
        assert_eq!(encode_access(flags), 0b101);
        assert_eq!(decode_access(0xffff_fcc0 | 0b101), flags);
        assert_eq!(
            encode_send_flags(SendFlag::Fence | SendFlag::Solicited),
            0b101
        );
    }
}
