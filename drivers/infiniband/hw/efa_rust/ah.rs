// SPDX-License-Identifier: GPL-2.0

//! Address handles. The device takes one for each destination of a domain, so they are shared.

use crate::{
    abi,
    counters::Counter,
    handle::{
        Handle,
        Object, //
    },
    hardware::Hardware,
    pd::Pd,
    provider::Efa, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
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

#[derive(Default)]
struct Destinations(RBTree<[u8; 16], Destination>);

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

    /// Has `destroy` try to end the handle for `gid` after its last user.
    ///
    /// One that the device keeps is there for the next user, since it would not take a second.
    fn release(&mut self, gid: Gid, destroy: impl FnOnce(u16) -> bool) {
        let Some(destination) = self.0.get_mut(&gid.0) else {
            return;
        };
        destination.users -= 1;
        if destination.users == 0 && destroy(destination.number) {
            self.0.remove(&gid.0);
        }
    }
}

/// The handles that one domain has in the device.
pub(crate) struct Addresses<'bound> {
    hardware: Arc<Hardware<'bound>>,
    pd: u16,
    destinations: Destinations,
}

fn object(pd: u16, ah: u16) -> Object {
    let body: u32 = zerocopy::transmute!(abi::DestroyAh { ah, pd });
    Object::new(abi::ADMIN_DESTROY_AH, body).within(pd)
}

impl<'bound> Addresses<'bound> {
    pub(crate) fn new(hardware: &Arc<Hardware<'bound>>, pd: u16) -> Self {
        Self {
            hardware: hardware.clone(),
            pd,
            destinations: Destinations::default(),
        }
    }

    fn acquire(&mut self, sleepable: Sleepable, gid: Gid) -> Result<u16> {
        let command = abi::CreateAh {
            dest_addr: gid.0,
            pd: self.pd,
            reserved: 0,
        };
        self.destinations
            .acquire(gid, || Ok(self.hardware.execute(sleepable, command)?.ah))
    }

    fn release(&mut self, sleepable: Sleepable, gid: Gid) {
        self.destinations.release(gid, |ah| {
            object(self.pd, ah)
                .destroy(&self.hardware, sleepable)
                .is_ok()
        });
    }
}

impl Drop for Addresses<'_> {
    fn drop(&mut self) {
        // Only those are left that the device refused to destroy.
        for destination in self.destinations.0.values() {
            let object = object(self.pd, destination.number);
            drop(Handle::new(&self.hardware, object, ()));
        }
    }
}

pub(crate) struct Ah<'bound> {
    pd: Pd<'bound>,
    gid: Gid,
}

impl<'bound> Ah<'bound> {
    fn new(udata: Udata<'_>, pd: &Pd<'bound>, gid: Gid) -> Result<Self> {
        udata.request::<()>(0)?;
        let number = pd.0.addresses.lock().acquire(udata.sleepable(), gid)?;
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
        // The lock keeps a new handle for the same destination from overtaking the command.
        let mut addresses = self.pd.0.addresses.lock();
        addresses.release(Sleepable::claim(), self.gid);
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
        destinations.release(near, |_| true);
        assert!(destinations.0.get(&near.0).is_some());
        destinations.release(near, |number| number == 5);
        assert_eq!(destinations.acquire(near, || Ok(8)), Ok(8));
    }

    #[test]
    fn a_handle_that_the_device_keeps_is_used_again() {
        let (mut destinations, gid) = (Destinations::default(), Gid([1; 16]));
        assert_eq!(destinations.acquire(gid, || Ok(5)), Ok(5));
        destinations.release(gid, |_| false);
        assert_eq!(destinations.acquire(gid, || Ok(6)), Ok(5));
    }
}
