// SPDX-License-Identifier: GPL-2.0

//! Address handles. The device takes one for each destination of a domain, so they are shared.

use crate::{
    abi,
    counters::Counter,
    pd::Pd,
    provider::Efa, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    }, //
};
use rdma::{
    ah::{
        self,
        Address, //
    },
    port::Gid,
    Sleepable,
    Udata, //
};

struct Destination {
    number: u16,
    users: usize,
}

/// The handles that one domain has in the device.
#[derive(Default)]
pub(crate) struct Destinations(RBTree<[u8; 16], Destination>);

impl Destinations {
    /// Returns the number of the handle for `gid`, which `create` makes for the first user.
    fn acquire(&mut self, gid: Gid, create: impl FnOnce() -> Result<u16>) -> Result<u16> {
        if let Some(destination) = self.0.get_mut(&gid.0) {
            destination.users += 1;
            return Ok(destination.number);
        }
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let number = create()?;
        self.0
            .insert(node.into_node(gid.0, Destination { number, users: 1 }));
        Ok(number)
    }

    /// Returns the number of the handle for `gid` if this was its last user.
    fn release(&mut self, gid: Gid) -> Option<u16> {
        let destination = self.0.get_mut(&gid.0)?;
        destination.users -= 1;
        if destination.users > 0 {
            return None;
        }
        self.0.remove(&gid.0).map(|destination| destination.number)
    }
}

pub(crate) struct Ah<'bound> {
    pd: Pd<'bound>,
    gid: Gid,
}

impl<'bound> Ah<'bound> {
    fn new(udata: Udata<'_>, pd: &Pd<'bound>, gid: Gid) -> Result<Self> {
        udata.request::<()>(0)?;
        let domain = &pd.0;
        let number = domain.destinations.lock().acquire(gid, || {
            let command = abi::CreateAh {
                dest_addr: gid.0,
                pd: domain.number,
                reserved: 0,
            };
            Ok(domain
                .handle
                .hardware
                .execute(udata.sleepable(), command)?
                .ah)
        })?;
        let ah = Self {
            pd: pd.clone(),
            gid,
        };
        udata.respond(&abi::AhResponse {
            efa_address_handle: number,
            ..Default::default()
        })?;
        Ok(ah)
    }
}

impl<'bound> ah::UserOperations<Efa<'bound>> for Ah<'bound> {
    fn create(
        provider: &Efa<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        address: &Address,
    ) -> impl PinInit<Self, Error> {
        let gid = address.route.unwrap_or_default().destination;
        provider
            .hardware
            .tally
            .on_error(Counter::AhErrors, Self::new(udata, pd, gid))
    }
}

impl Drop for Ah<'_> {
    fn drop(&mut self) {
        let domain = &self.pd.0;
        // The lock keeps a new handle for the same destination from overtaking the command.
        let mut destinations = domain.destinations.lock();
        if let Some(ah) = destinations.release(self.gid) {
            let command = abi::DestroyAh {
                ah,
                pd: domain.number,
            };
            domain.handle.hardware.destroy(
                Sleepable::claim(),
                abi::ADMIN_DESTROY_AH,
                command.as_bytes(),
            );
        }
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_ah)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_has_one_handle_until_its_last_user_goes() {
        let (mut destinations, near, far) = (Destinations::default(), Gid([1; 16]), Gid([2; 16]));
        assert_eq!(destinations.acquire(near, || Err(ENOMEM)), Err(ENOMEM));
        assert_eq!(destinations.acquire(near, || Ok(5)), Ok(5));
        assert_eq!(destinations.acquire(near, || Ok(6)), Ok(5));
        assert_eq!(destinations.acquire(far, || Ok(7)), Ok(7));
        assert_eq!(
            [near, near].map(|gid| destinations.release(gid)),
            [None, Some(5)]
        );
        assert_eq!(destinations.acquire(near, || Ok(8)), Ok(8));
    }
}
