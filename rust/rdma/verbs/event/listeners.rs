// SPDX-License-Identifier: GPL-2.0

//! How an interrupt handler finds the object that an event is for.

use kernel::{
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::SpinLockIrq, //
};

struct Table<L> {
    listeners: RBTree<u32, L>,
    highest: Option<u32>,
}

/// The event handles of one kind of object, by the device's number for each.
#[pin_data]
pub struct Listeners<L> {
    #[pin]
    table: SpinLockIrq<Table<L>>,
}

impl<L: Clone + Unpin> Listeners<L> {
    /// Creates an empty table.
    pub fn new() -> impl PinInit<Self> {
        let (name, key) = lock_class!(c"rdma::event::Listeners");
        let table = Table {
            listeners: RBTree::new(),
            highest: None,
        };
        pin_init!(Self {
            table <- SpinLockIrq::new(table, name, key),
        })
    }

    /// Has the events of `number` go to `listener`. A number that is in use gives [`EEXIST`].
    ///
    /// This may sleep.
    pub fn insert(&self, number: u32, listener: L) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let mut table = self.table.lock();
        let Entry::Vacant(entry) = table.listeners.entry(number) else {
            return Err(EEXIST);
        };
        entry.insert(listener, node);
        table.highest = table.highest.max(Some(number));
        Ok(())
    }

    /// Frees `number`. Do this before the device can give it to another object.
    pub fn remove(&self, number: u32) {
        // Its destructor must not run under the lock.
        let _listener = self.table.lock().listeners.remove(&number);
    }

    /// Returns the listener of `number`, or [`None`] for an event that its object did not outlast.
    ///
    /// A number above all that were ever in use cannot be that, and gives [`ENOENT`].
    pub fn get(&self, number: u32) -> Result<Option<L>> {
        let table = self.table.lock();
        if Some(number) > table.highest {
            return Err(ENOENT);
        }
        Ok(table.listeners.get(&number).cloned())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_listeners)]
mod tests {
    use super::*;

    #[test]
    fn a_late_event_differs_from_an_invented_one() -> Result {
        let listeners = KBox::pin_init(Listeners::new(), GFP_KERNEL)?;
        assert_eq!(listeners.get(0), Err(ENOENT));
        listeners.insert(5, 'a')?;
        assert_eq!(listeners.insert(5, 'b'), Err(EEXIST));
        assert_eq!(listeners.get(5), Ok(Some('a')));
        listeners.remove(5);
        assert_eq!([5, 6].map(|it| listeners.get(it)), [Ok(None), Err(ENOENT)]);
        Ok(())
    }
}
