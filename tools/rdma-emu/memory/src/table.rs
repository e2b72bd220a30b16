// SPDX-License-Identifier: GPL-2.0

//! Objects by handle.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Shuffle;

/// Hands out the handles of a range, and reuses each as late as it can.
///
/// The delay keeps a late doorbell, event or packet from reaching a new owner.
pub struct Table<T> {
    handles: Range<u32>,
    shuffle: Shuffle,
    slots: Vec<Option<Box<T>>>,
    freed: VecDeque<u32>,
}

impl<T> Table<T> {
    /// Returns an empty table that hands out `handles`.
    pub fn new(handles: Range<u32>) -> Self {
        Self {
            slots: (0..handles.start).map(|_| None).collect(),
            handles,
            shuffle: Shuffle::NONE,
            freed: VecDeque::new(),
        }
    }

    /// Has an empty table hand out other numbers in place of those of its range.
    pub fn shuffle(&mut self, shuffle: Shuffle) {
        self.shuffle = shuffle;
    }

    /// Returns the handle that stands for `slot`.
    pub fn handle(&self, slot: u32) -> u32 {
        match self.handles.contains(&slot) {
            true => self.shuffle.number(slot),
            false => slot,
        }
    }

    /// Returns what `handle` would be without a shuffle.
    pub fn slot(&self, handle: u32) -> Option<u32> {
        match handle < self.handles.start {
            true => Some(handle),
            false => self
                .shuffle
                .index(handle)
                .filter(|&slot| slot >= self.handles.start),
        }
    }

    /// Stores `value` and returns its handle, unless the table is full.
    pub fn insert(&mut self, value: T) -> Option<u32> {
        let mut slot = self.slots.len() as u32;
        if slot < self.handles.end {
            self.slots.push(None);
        } else {
            slot = self.freed.pop_front()?;
        }
        self.slots[slot as usize] = Some(Box::new(value));
        Some(self.handle(slot))
    }

    /// Stores `value` under a handle below the table's range, if that one is free.
    pub fn insert_reserved(&mut self, handle: u32, value: T) -> Option<u32> {
        (handle < self.handles.start && self.get(handle).is_none()).then(|| {
            self.slots[handle as usize] = Some(Box::new(value));
            handle
        })
    }

    /// Counts the objects.
    pub fn count(&self) -> usize {
        self.slots.iter().flatten().count()
    }

    /// Returns the object that `handle` names.
    pub fn get(&self, handle: u32) -> Option<&T> {
        self.slots.get(self.slot(handle)? as usize)?.as_deref()
    }

    /// Returns the object that `handle` names, for changing.
    pub fn get_mut(&mut self, handle: u32) -> Option<&mut T> {
        let slot = self.slot(handle)?;
        self.slots.get_mut(slot as usize)?.as_deref_mut()
    }

    /// Returns all objects and their handles.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let slots = (0..).zip(&self.slots);
        slots.filter_map(|(slot, value)| Some((self.handle(slot), value.as_deref()?)))
    }

    /// Takes out the object that `handle` names.
    pub fn remove(&mut self, handle: u32) -> Option<T> {
        let slot = self.slot(handle)?;
        let value = self.slots.get_mut(slot as usize)?.take()?;
        if self.handles.contains(&slot) {
            self.freed.push_back(slot);
        }
        Some(*value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_are_reused_last_and_oldest_first() {
        let mut table = Table::new(1..4);
        assert_eq!([table.insert('a'), table.insert('b')], [Some(1), Some(2)]);
        assert_eq!([table.remove(2), table.remove(1)], [Some('b'), Some('a')]);
        assert_eq!((table.remove(1), table.count()), (None, 0));
        let handles = [(); 4].map(|()| table.insert('c'));
        assert_eq!(handles, [Some(3), Some(2), Some(1), None]);
        assert_eq!(table.count(), 3);
    }

    #[test]
    fn a_reserved_handle_is_never_handed_out() {
        let mut table = Table::new(1..1);
        assert_eq!(table.insert_reserved(0, 'a'), Some(0));
        assert_eq!(table.insert_reserved(0, 'b'), None);
        assert_eq!(table.remove(0), Some('a'));
        assert_eq!(table.insert('c'), None);
    }
}
