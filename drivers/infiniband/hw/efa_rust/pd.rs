// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{
    abi,
    ah::Destinations,
    command::AllocatePd,
    counters::Counter,
    hardware::Handle,
    provider::{
        Caller,
        Efa, //
    }, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use rdma::pd;

#[pin_data]
pub(crate) struct Domain<'bound> {
    pub(crate) handle: Handle<'bound>,
    pub(crate) number: u16,
    #[pin]
    pub(crate) destinations: Mutex<Destinations>,
}

/// Each object in a domain holds a clone, so that the device destroys the domain last.
#[derive(Clone)]
pub(crate) struct Pd<'bound>(pub(crate) Arc<Domain<'bound>>);

impl<'bound> pd::Operations<Efa<'bound>> for Pd<'bound> {
    fn create(provider: &Efa<'bound>, caller: Caller<'_, 'bound>) -> impl PinInit<Self, Error> {
        provider.for_process(caller, Counter::PdErrors, |udata, _| {
            udata.request::<()>(0)?;
            let number = provider.hardware.execute(udata.sleepable(), AllocatePd)?.pd;
            let handle = Handle::new(&provider.hardware, abi::ADMIN_DEALLOC_PD, number);
            udata.respond(&abi::PdResponse {
                pdn: number,
                ..Default::default()
            })?;

            let domain = pin_init!(Domain {
                handle,
                number,
                destinations <- new_mutex!(Destinations::default(), "efa_rust::destinations"),
            });
            Arc::pin_init(domain, GFP_KERNEL).map(Self)
        })
    }
}
