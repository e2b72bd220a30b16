// SPDX-License-Identifier: GPL-2.0

//! Protection domains and memory regions.
//!
//! The abstractions keep what a key stands for, and check it in each copy. So a region is no more
//! than its key here. A peer reaches it only through the queue pair that registered it, and local
//! keys work in any domain.

use crate::Loopback;
use kernel::prelude::*;
use rdma::{
    mr::{
        self,
        Access,
        AccessFlags, //
    },
    pd,
    Caller,
    Sleepable,
    Udata, //
};

pub(crate) const MAX_PAGES: u32 = 1024;

pub(crate) struct Pd;

impl<'bound> pd::Operations<Loopback<'bound>> for Pd {
    fn create(_: &Loopback<'bound>, _: Caller<'_, Loopback<'bound>>) -> impl PinInit<Self, Error> {
        Ok(Self)
    }
}

pub(crate) struct Mr {
    key: u32,
}

impl Mr {
    fn new(device: &Loopback<'_>) -> Self {
        // The low byte is the consumer's.
        Self {
            key: device.next_number() << 8,
        }
    }
}

impl mr::Operations<Loopback<'_>> for Mr {
    fn register(
        _: &Loopback<'_>,
        _: Udata<'_>,
        _: &Pd,
        _: &mr::UserRegion,
    ) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn keys(&self) -> mr::Keys {
        mr::Keys {
            local: self.key,
            remote: self.key,
        }
    }
}

impl mr::KernelOperations<Loopback<'_>> for Mr {
    fn for_dma(
        device: &Loopback<'_>,
        _: Sleepable,
        _: &Pd,
        access: AccessFlags,
    ) -> impl PinInit<Self, Error> {
        // Such a region covers all memory, and no peer gets at it.
        (access == Access::LocalWrite.into())
            .then(|| Self::new(device))
            .ok_or(EOPNOTSUPP)
    }
}

impl mr::FastOperations<Loopback<'_>> for Mr {
    fn allocate(
        device: &Loopback<'_>,
        _: Sleepable,
        _: &Pd,
        max_pages: u32,
    ) -> impl PinInit<Self, Error> {
        (max_pages <= MAX_PAGES)
            .then(|| Self::new(device))
            .ok_or(EINVAL)
    }

    fn set_page(&self, _index: u32, _address: u64) -> Result {
        Ok(())
    }
}
