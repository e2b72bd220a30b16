// SPDX-License-Identifier: GPL-2.0

//! Commands as types that name their opcode and their response.

use crate::abi;
use core::marker::PhantomData;
use kernel::prelude::*;
use zerocopy::Immutable;

pub(crate) trait Command {
    const OPCODE: u8;

    type Body: IntoBytes + Immutable;
    type Response: FromBytes;

    fn body(&self) -> Self::Body;

    /// Says what the body points to, if anything.
    fn flags(&self) -> abi::CommandFlags {
        Zeroable::zeroed()
    }
}

#[derive(Clone, Copy, zerocopy_derive::IntoBytes, zerocopy_derive::Immutable)]
#[repr(C)]
pub(crate) struct AllocatePd;

#[derive(Clone, Copy, zerocopy_derive::IntoBytes, zerocopy_derive::Immutable)]
#[repr(C)]
pub(crate) struct AllocateUar;

macro_rules! commands {
    ($($command:ty = $opcode:ident -> $response:ty;)+) => {$(
        impl Command for $command {
            const OPCODE: u8 = abi::$opcode;

            type Body = Self;
            type Response = $response;

            fn body(&self) -> Self {
                *self
            }
        }
    )+};
}

commands! {
    AllocatePd = ADMIN_ALLOC_PD -> abi::AllocatedPd;
    AllocateUar = ADMIN_ALLOC_UAR -> abi::AllocatedUar;
    abi::CreateAh = ADMIN_CREATE_AH -> abi::CreatedAh;
    abi::CreateCq = ADMIN_CREATE_CQ -> abi::CreatedCq;
    abi::CreateEq = ADMIN_CREATE_EQ -> abi::CreatedEq;
    abi::CreateQp = ADMIN_CREATE_QP -> abi::CreatedQp;
    abi::ModifyQp = ADMIN_MODIFY_QP -> ();
    abi::QueryQp = ADMIN_QUERY_QP -> abi::QueriedQp;
    abi::GetStatistics = ADMIN_GET_STATS -> [u64; 6];
    abi::SetFeature = ADMIN_SET_FEATURE -> ();
}

/// Registers a region, whose page list is where `flags` says.
pub(crate) struct RegisterMr {
    pub(crate) body: abi::RegisterMr,
    pub(crate) flags: abi::CommandFlags,
}

impl Command for RegisterMr {
    const OPCODE: u8 = abi::ADMIN_REG_MR;

    type Body = abi::RegisterMr;
    type Response = abi::RegisteredMr;

    fn body(&self) -> abi::RegisterMr {
        self.body
    }

    fn flags(&self) -> abi::CommandFlags {
        self.flags
    }
}

/// Something that the device says about itself.
pub(crate) trait Feature: FromBytes {
    const ID: abi::FeatureId;
}

macro_rules! features {
    ($($feature:ident = $id:ident;)+) => {$(
        impl Feature for abi::$feature {
            const ID: abi::FeatureId = abi::FeatureId {
                reserved0: 0,
                feature_id: abi::$id,
                reserved16: 0,
            };
        }
    )+};
}

features! {
    DeviceFeature = ADMIN_DEVICE_ATTR;
    NoticeFeature = ADMIN_AENQ_CONFIG;
    NetworkFeature = ADMIN_NETWORK_ATTR;
    QueueFeature = ADMIN_QUEUE_ATTR_1;
    EventQueueFeature = ADMIN_EVENT_QUEUE_ATTR;
    MoreQueueFeature = ADMIN_QUEUE_ATTR_2;
}

/// Asks for the feature `F`.
pub(crate) struct Get<F>(pub(crate) PhantomData<F>);

impl<F: Feature> Command for Get<F> {
    const OPCODE: u8 = abi::ADMIN_GET_FEATURE;

    type Body = abi::GetFeature;
    type Response = F;

    fn body(&self) -> abi::GetFeature {
        abi::GetFeature {
            feature_common: F::ID,
            ..Default::default()
        }
    }
}
