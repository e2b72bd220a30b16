// SPDX-License-Identifier: GPL-2.0

//! The objects that a guest has created.

use rdma_emu_memory::Table;

use crate::Refusal;

/// A [`Table`] whose failures are refusals that name the kind of object.
pub struct Handles<T> {
    kind: &'static str,
    pub table: Table<T>,
}

impl<T> Handles<T> {
    /// Returns an empty table of `kind`s that hands out `handles`.
    pub fn new(kind: &'static str, handles: std::ops::Range<u32>) -> Self {
        Self {
            kind,
            table: Table::new(handles),
        }
    }

    /// Stores an object and returns its handle.
    pub fn insert(&mut self, value: T) -> Result<u32, Refusal> {
        self.table
            .insert(value)
            .ok_or(Refusal::Exhausted(self.kind))
    }

    /// Returns the object that `handle` names, for reading.
    pub fn peek(&self, handle: u32) -> Result<&T, Refusal> {
        self.table
            .get(handle)
            .ok_or(Refusal::Unknown(self.kind, handle))
    }

    /// Returns the object that `handle` names.
    pub fn get(&mut self, handle: u32) -> Result<&mut T, Refusal> {
        self.table
            .get_mut(handle)
            .ok_or(Refusal::Unknown(self.kind, handle))
    }

    /// Removes an object, unless `users` finds that others depend on it.
    pub fn remove(&mut self, handle: u32, users: fn(&T) -> u32) -> Result<T, Refusal> {
        if users(self.get(handle)?) > 0 {
            return Err(Refusal::Busy(self.kind));
        }
        self.table
            .remove(handle)
            .ok_or(Refusal::Unknown(self.kind, handle))
    }
}
