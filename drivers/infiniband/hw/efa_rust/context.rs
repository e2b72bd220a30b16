// SPDX-License-Identifier: GPL-2.0

//! User contexts. Each has a user access region of the device, which holds its doorbells.

use crate::{
    abi::{
        self,
        flag_if, //
    },
    command::AllocateUar,
    counters::Counter,
    handle::{
        Handle,
        Object, //
    },
    hardware::Hardware,
    provider::Efa, //
};
use kernel::prelude::*;
use rdma::{
    context,
    mmap::{
        Mapping,
        Table, //
    },
    Sleepable,
    Udata, //
};

pub(crate) struct Context<'bound> {
    handle: Handle<'bound>,
    pub(crate) uar: u16,
    pub(crate) mappings: Table,
}

impl<'bound> Context<'bound> {
    fn new(provider: &Efa<'bound>, udata: Udata<'_>) -> Result<Self> {
        let (hardware, features) = (&provider.hardware, &provider.features);
        let queues = &features.queues;

        // An older provider would break the device's rules for send queues.
        let request: abi::ContextRequest = udata.request_prefix()?;
        let rules = flag_if(
            queues.max_tx_batch > 0,
            abi::ALLOC_UCONTEXT_CMD_SUPP_CAPS_TX_BATCH,
        ) | flag_if(
            queues.min_sq_depth > 0,
            abi::ALLOC_UCONTEXT_CMD_SUPP_CAPS_MIN_SQ_WR,
        );
        if rules & !request.supported_caps != 0 {
            return Err(EOPNOTSUPP);
        }

        let mappings = Table::new(udata.sleepable())?;
        let uar = hardware.execute(udata.sleepable(), AllocateUar)?.uar;
        let handle = Handle::new(hardware, Object::new(abi::ADMIN_DEALLOC_UAR, uar), ());
        udata.respond(&abi::ContextResponse {
            cmds_supp_udata_mask: abi::USER_CMDS_SUPP_UDATA_QUERY_DEVICE
                | abi::USER_CMDS_SUPP_UDATA_CREATE_AH,
            sub_cqs_per_cq: queues.sub_cqs_per_cq,
            inline_buf_size: features.basic_inline_data(),
            max_llq_size: queues.max_llq_size,
            max_tx_batch: queues.max_tx_batch,
            min_sq_wr: queues.min_sq_depth,
            inline_buf_size_ex: features.max_inline_data,
            ..Default::default()
        })?;
        Ok(Self {
            handle,
            uar,
            mappings,
        })
    }

    pub(crate) fn hardware(&self) -> &Hardware<'bound> {
        &self.handle.hardware
    }
}

impl<'bound> context::Operations<Efa<'bound>> for Context<'bound> {
    fn create(provider: &Efa<'bound>, udata: Udata<'_>) -> impl PinInit<Self, Error> {
        provider
            .hardware
            .tally
            .on_error(Counter::ContextErrors, Self::new(provider, udata))
    }

    fn mmap(&self, sleepable: Sleepable, offset: u64, len: usize) -> Result<Mapping> {
        let mapping = self.mappings.find(sleepable, offset, len);
        self.hardware().tally.on_error(Counter::MmapErrors, mapping)
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        // What the device held on to may have been in use, and now no longer be.
        let hardware = self.hardware();
        hardware
            .leftovers
            .lock()
            .retry(hardware, Sleepable::claim());
    }
}
