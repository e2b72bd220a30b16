// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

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
use rdma::pd;

/// Each object in a domain holds a clone, so that the device destroys the domain last.
#[derive(Clone)]
pub(crate) struct Pd<'bound>(Arc<Handle<'bound>>);

impl Pd<'_> {
    pub(crate) fn id(&self) -> u32 {
        self.0.id
    }
}

impl<'bound> pd::Operations<Pvrdma<'bound>> for Pd<'bound> {
    fn create(provider: &Pvrdma<'bound>, caller: Caller<'_, 'bound>) -> impl PinInit<Self, Error> {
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
        caller.respond(&abi::PdResponse {
            pdn: handle.id,
            reserved: 0,
        })?;
        Ok(Self(Arc::new(handle, GFP_KERNEL)?))
    }
}
