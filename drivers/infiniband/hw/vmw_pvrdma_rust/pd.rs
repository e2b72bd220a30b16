// SPDX-License-Identifier: GPL-2.0

//! Protection domains, and XRC domains.

use crate::{
    abi,
    context,
    handle::{
        Handle,
        Kind, //
    },
    provider::{
        Caller,
        Pvrdma, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    pd,
    xrcd, //
};

/// Each object in a domain holds a clone, so that the device destroys the domain last.
#[derive(Clone)]
pub(crate) struct Pd<'bound>(Arc<Handle<'bound>>);

impl<'bound> Pd<'bound> {
    fn new(provider: &Pvrdma<'bound>, caller: Caller<'_, 'bound>) -> Result<Self> {
        let command = abi::CreatePd {
            ctx_handle: context::handle_of(caller),
            reserved: [0; 4],
        };
        let (handle, _) = Handle::create(
            &provider.hardware,
            caller.sleepable(),
            Kind::Pd,
            command,
            |it| it.pd_handle,
        )?;
        Ok(Self(Arc::new(handle, GFP_KERNEL)?))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id
    }
}

impl<'bound> pd::Operations<Pvrdma<'bound>> for Pd<'bound> {
    fn create(provider: &Pvrdma<'bound>, caller: Caller<'_, 'bound>) -> impl PinInit<Self, Error> {
        let pd = Self::new(provider, caller)?;
        caller.respond(&abi::PdResponse {
            pdn: pd.id(),
            reserved: 0,
        })?;
        Ok(pd)
    }
}

/// To the device this is a protection domain. It is the kernel's, as processes come and go.
pub(crate) struct Xrcd<'bound>(pub(crate) Pd<'bound>);

impl<'bound> xrcd::Operations<Pvrdma<'bound>> for Xrcd<'bound> {
    fn create(provider: &Pvrdma<'bound>, caller: Caller<'_, 'bound>) -> impl PinInit<Self, Error> {
        Pd::new(provider, Caller::Kernel(caller.sleepable())).map(Self)
    }
}
