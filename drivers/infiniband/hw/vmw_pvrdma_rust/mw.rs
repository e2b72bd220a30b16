// SPDX-License-Identifier: GPL-2.0

//! Memory windows. To the device they are a kind of region.

use crate::{
    abi,
    handle::{
        Handle,
        Kind, //
    },
    pd::Pd,
    provider::Pvrdma, //
};
use kernel::prelude::*;
use rdma::{
    mw::{
        self,
        Type, //
    },
    Udata, //
};

pub(crate) struct Mw<'bound> {
    _handle: Handle<'bound>,
    key: u32,
    _pd: Pd<'bound>,
}

impl<'bound> mw::Operations<Pvrdma<'bound>> for Mw<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        kind: Type,
    ) -> impl PinInit<Self, Error> {
        udata.exchange_nothing()?;
        let command = abi::CreateMr {
            pd_handle: pd.id(),
            flags: match kind {
                Type::One => abi::MR_FLAG_WINDOW_1,
                Type::Two => abi::MR_FLAG_WINDOW_2,
            },
            ..Default::default()
        };
        let (handle, created) = Handle::create(
            &provider.hardware,
            udata.sleepable(),
            Kind::Mr,
            command,
            |it| it.mr_handle,
        )?;
        Ok(Self {
            _handle: handle,
            key: created.rkey,
            _pd: pd.clone(),
        })
    }

    fn key(&self) -> u32 {
        self.key
    }
}
