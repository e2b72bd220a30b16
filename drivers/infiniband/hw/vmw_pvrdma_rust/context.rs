// SPDX-License-Identifier: GPL-2.0

//! User contexts.

use crate::{
    abi,
    handle::{
        DoorbellPage,
        Handle,
        Kind, //
    },
    provider::{
        Caller,
        Pvrdma, //
    },
    user, //
};
use kernel::prelude::*;
use rdma::{
    context,
    mmap::Mapping,
    Sleepable,
    Udata, //
};

/// What commands of the kernel have for a context. A device may give a process this handle too.
const KERNEL: u32 = 0;

pub(crate) struct Context<'bound>(Handle<'bound>);

/// Returns the device's handle for the context of `caller`.
pub(crate) fn handle_of(caller: Caller<'_, '_>) -> u32 {
    caller.context().map_or(KERNEL, |context| context.0.id)
}

impl<'bound> context::Operations<Pvrdma<'bound>> for Context<'bound> {
    fn create(provider: &Pvrdma<'bound>, udata: Udata<'_>) -> impl PinInit<Self, Error> {
        let hardware = &provider.hardware;
        let wanted: abi::UserFeatures = udata.request_prefix()?;
        let doorbells = DoorbellPage::new(hardware)?;
        let command = abi::CreateContext {
            pfn64: hardware.link.doorbell_frame(doorbells.index)?,
        };
        let (mut handle, _) =
            Handle::create(hardware, udata.sleepable(), Kind::Context, command, |it| {
                it.ctx_handle
            })?;
        handle.doorbells = Some(doorbells);

        udata.respond(&abi::ExtendedContextResponse {
            base: abi::ContextResponse {
                qp_tab_size: hardware.limits.max_qp,
                reserved: 0,
            },
            agreed: user::features(hardware, wanted.features),
        })?;
        Ok(Self(handle))
    }

    fn mmap(&self, _: Sleepable, offset: u64, len: usize) -> Result<Mapping> {
        if offset != 0 || len != abi::PAGE_SIZE {
            return Err(EINVAL);
        }
        let page = self.0.doorbells.as_ref().ok_or(EINVAL)?;
        let offset = (page.index * abi::PAGE_SIZE) as u64;
        Ok(Mapping::Bar {
            index: abi::PCI_RESOURCE_UAR,
            offset,
        })
    }
}
