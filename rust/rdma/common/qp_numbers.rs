// SPDX-License-Identifier: GPL-2.0

//! The numbers of a device's queue pairs.

use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::Mutex, //
};

/// Keeps a number from going to two queue pairs, whose completions a process could not tell apart.
#[pin_data]
pub(crate) struct QpNumbers {
    #[pin]
    taken: Mutex<RBTree<u32, ()>>,
}

impl QpNumbers {
    pub(crate) fn new() -> impl PinInit<Self> {
        let (name, key) = lock_class!(c"rdma::QpNumbers");
        pin_init!(Self {
            taken <- Mutex::new(RBTree::new(), name, key),
        })
    }

    /// Takes `number`, and returns whether it was free.
    pub(crate) fn take(&self, number: u32) -> Result<bool> {
        // Reclaim can wait for storage that needs a new queue pair, so not under the lock.
        let node = RBTreeNode::new(number, (), GFP_KERNEL)?;
        Ok(self.taken.lock().insert(node).is_none())
    }

    /// Frees `number`. Do this before the driver can give it to another queue pair.
    pub(crate) fn give_back(&self, number: u32) {
        self.taken.lock().remove(&number);
    }
}
