// SPDX-License-Identifier: GPL-2.0

//! GIDs and address handles. A port's GID is the link-local address of its MAC.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use rdma_emu_model::{Handles, Refusal, ensure};
use rdma_emu_transport::wire::Mac;

/// Returns the GID of the port at `mac`.
pub fn gid_of(mac: Mac) -> Ipv6Addr {
    Ipv6Addr::from_bits((0xfe80 << 112) | u128::from(u64::from_be_bytes(mac.eui64())))
}

fn mac_of(gid: Ipv6Addr) -> Option<Mac> {
    let [.., a, b, c, _, _, d, e, f] = gid.octets();
    let mac = Mac([a ^ 2, b, c, d, e, f]);
    (gid_of(mac) == gid && !mac.is_multicast()).then_some(mac)
}

struct Entry {
    pd: u32,
    mac: Mac,
    users: u32,
}

/// Address handles. A protection domain has at most one for a peer, and sees no other's.
pub struct AddressHandles {
    entries: Handles<Entry>,
    numbers: HashMap<(u32, Mac), u16>,
}

impl AddressHandles {
    /// Returns a table that hands out the numbers below `capacity`.
    pub fn new(capacity: u16) -> Self {
        Self {
            entries: Handles::new("AH", 0..capacity.into()),
            numbers: HashMap::new(),
        }
    }

    /// Adds a reference to the handle that `pd` has for `gid`, and returns its number.
    pub fn acquire(&mut self, pd: u32, gid: Ipv6Addr) -> Result<u16, Refusal> {
        let mac = mac_of(gid).ok_or(Refusal::Invalid("no port can have that GID"))?;
        let number = match self.number(pd, mac) {
            Some(number) => number,
            None => self.entries.insert(Entry { pd, mac, users: 0 })? as u16,
        };
        let entry = self.entries.get(number.into())?;
        let users = entry.users.checked_add(1);
        entry.users = users.ok_or(Refusal::Exhausted("AH"))?;
        self.numbers.insert((pd, mac), number);
        Ok(number)
    }

    /// Drops a reference. The last takes the handle with it.
    pub(crate) fn release(&mut self, pd: u32, number: u16) -> Result<(), Refusal> {
        let entry = self.entries.get(number.into())?;
        ensure(entry.pd == pd, "the AH is another PD's")?;
        entry.users -= 1;
        if entry.users == 0 {
            self.numbers.remove(&(pd, entry.mac));
            self.entries.table.remove(number.into());
        }
        Ok(())
    }

    pub(crate) fn number(&self, pd: u32, mac: Mac) -> Option<u16> {
        self.numbers.get(&(pd, mac)).copied()
    }

    pub(crate) fn destination(&self, pd: u32, number: u16) -> Option<Mac> {
        let entry = self.entries.table.get(number.into())?;
        (entry.pd == pd).then_some(entry.mac)
    }
}
