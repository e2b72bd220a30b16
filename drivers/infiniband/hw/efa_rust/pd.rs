// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{
    abi,
    ah::Addresses,
    command::AllocatePd,
    counters::Counter,
    handle::{
        Handle,
        Object, //
    },
    provider::{
        Caller,
        Efa, //
    },
    qp_states::QpStates, //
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
    /// Before the handle, as it may hold objects of the domain.
    #[pin]
    pub(crate) addresses: Mutex<Addresses<'bound>>,
    #[pin]
    pub(crate) qps: Mutex<QpStates>,
    _handle: Handle<'bound>,
    pub(crate) number: u16,
}

/// Each object in a domain holds a clone, so that the device destroys the domain last.
#[derive(Clone)]
pub(crate) struct Pd<'bound>(pub(crate) Arc<Domain<'bound>>);

impl<'bound> pd::Operations<Efa<'bound>> for Pd<'bound> {
    fn create(provider: &Efa<'bound>, caller: Caller<'_, 'bound>) -> impl PinInit<Self, Error> {
        provider.for_process(caller, Counter::PdErrors, |udata, _| {
            udata.request::<()>(0)?;
            let number = provider.hardware.execute(udata.sleepable(), AllocatePd)?.pd;
            let object = Object::new(abi::ADMIN_DEALLOC_PD, number);
            let handle = Handle::new(&provider.hardware, object, ());
            udata.respond(&abi::PdResponse {
                pdn: number,
                ..Default::default()
            })?;

            let addresses = Addresses::new(&provider.hardware, number);
            let domain = pin_init!(Domain {
                addresses <- new_mutex!(addresses, "efa_rust::addresses"),
                qps <- new_mutex!(QpStates::default(), "efa_rust::qps"),
                _handle: handle,
                number,
            });
            Arc::pin_init(domain, GFP_KERNEL).map(Self)
        })
    }
}
