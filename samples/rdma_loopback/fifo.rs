// SPDX-License-Identifier: GPL-2.0

//! A queue of fixed size, as posting and completing must not allocate.

use kernel::prelude::*;

pub(crate) struct Fifo<T> {
    slots: KVVec<Option<T>>,
    first: usize,
    len: usize,
}

impl<T: Copy> Fifo<T> {
    pub(crate) fn new(capacity: u32) -> Result<Self> {
        Ok(Self {
            slots: KVVec::from_elem(None, capacity.max(1) as usize, GFP_KERNEL)?,
            first: 0,
            len: 0,
        })
    }

    pub(crate) fn push(&mut self, item: T) -> Result {
        if self.len == self.slots.len() {
            return Err(ENOMEM);
        }
        let index = (self.first + self.len) % self.slots.len();
        self.slots[index] = Some(item);
        self.len += 1;
        Ok(())
    }

    pub(crate) fn peek(&self) -> Option<T> {
        self.slots[self.first]
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.slots[self.first].take()?;
        self.first = (self.first + 1) % self.slots.len();
        self.len -= 1;
        Some(item)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for _ in 0..self.len {
            if let Some(item) = self.pop().filter(&mut keep) {
                // Taking it out has made room.
                let _ = self.push(item);
            }
        }
    }
}
