// SPDX-License-Identifier: GPL-2.0

//! Objects by handle.

use std::collections::VecDeque;
use std::ops::Range;

/// Hands out the handles of a range, and reuses each as late as it can.
///
/// The delay keeps a late doorbell, event or packet from reaching a new owner.
pub struct Table<T> {
    handles: Range<u32>,
    slots: Vec<Option<Box<T>>>,
    freed: VecDeque<u32>,
}

impl<T> Table<T> {
    /// Returns an empty table that hands out `handles`.
    pub fn new(handles: Range<u32>) -> Self {
        Self {
            slots: (0..handles.start).map(|_| None).collect(),
            handles,
            freed: VecDeque::new(),
        }
    }

    /// Stores `value` and returns its handle, unless the table is full.
    pub fn insert(&mut self, value: T) -> Option<u32> {
        let mut handle = self.slots.len() as u32;
        if handle < self.handles.end {
            self.slots.push(None);
        } else {
            handle = self.freed.pop_front()?;
        }
        self.slots[handle as usize] = Some(Box::new(value));
        Some(handle)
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
        self.slots.get(handle as usize)?.as_deref()
    }

    /// Returns the object that `handle` names, for changing.
    pub fn get_mut(&mut self, handle: u32) -> Option<&mut T> {
        self.slots.get_mut(handle as usize)?.as_deref_mut()
    }

    /// Returns all objects and their handles, for changing.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        let slots = (0..).zip(&mut self.slots);
        slots.filter_map(|(handle, slot)| Some((handle, slot.as_deref_mut()?)))
    }

    /// Takes out the object that `handle` names.
    pub fn remove(&mut self, handle: u32) -> Option<T> {
        let value = self.slots.get_mut(handle as usize)?.take()?;
        if self.handles.contains(&handle) {
            self.freed.push_back(handle);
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
