// SPDX-License-Identifier: GPL-2.0

//! Data on its way into the guest, from the host or from elsewhere in the guest.

use vm_memory::VolatileSlice;

use crate::guest::Direction;
use crate::{DmaFault, GuestMemory};

/// Bytes of the guest that have passed the checks for reading, and are still where they were.
///
/// While it exists, no window of the memory can be unmapped.
pub struct Pieces<'a> {
    memory: &'a GuestMemory,
    slices: Vec<VolatileSlice<'a>>,
    len: usize,
}

impl<'a> Pieces<'a> {
    /// Returns no bytes of `memory`.
    pub fn new(memory: &'a GuestMemory) -> Self {
        Self {
            memory,
            slices: Vec::new(),
            len: 0,
        }
    }

    /// Forgets the bytes.
    pub fn clear(&mut self) {
        self.slices.clear();
        self.len = 0;
    }

    /// Adds the `len` bytes at bus address `address`.
    pub fn push(&mut self, address: u64, len: usize) -> Result<(), DmaFault> {
        let mut done = 0;
        while done < len {
            let slice = self
                .memory
                .slice(address + done as u64, len - done, Direction::Read)?;
            done += slice.len();
            self.len += slice.len();
            self.slices.push(slice);
        }
        Ok(())
    }

    /// Copies the bytes to the start of `buffer`, which must have room, and returns that part.
    pub fn copy_out<'b>(&self, buffer: &'b mut [u8]) -> &'b [u8] {
        let mut done = 0;
        for slice in &self.slices {
            done += slice.copy_to(&mut buffer[done..]);
        }
        &buffer[..done]
    }
}

/// What is to be written to the guest.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Host(&'a [u8]),
    /// If it overlaps the place that it is written to, the result is garbled.
    Guest(&'a Pieces<'a>),
}

impl<'a> Source<'a> {
    /// Counts the bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            Self::Guest(pieces) => pieces.len,
        }
    }

    pub(crate) fn cursor(self) -> Cursor<'a> {
        match self {
            Self::Host(bytes) => Cursor::Host(bytes),
            Self::Guest(pieces) => Cursor::Guest {
                slices: &pieces.slices,
                used: 0,
            },
        }
    }
}

/// What is left of a [`Source`].
pub(crate) enum Cursor<'a> {
    Host(&'a [u8]),
    Guest {
        slices: &'a [VolatileSlice<'a>],
        /// The bytes of the first slice that are written already.
        used: usize,
    },
}

impl Cursor<'_> {
    /// Writes the next `len` bytes, of which there must be as many, at bus address `address`.
    pub(crate) fn write(
        &mut self,
        memory: &GuestMemory,
        address: u64,
        len: usize,
    ) -> Result<(), DmaFault> {
        let (slices, used) = match self {
            Self::Guest { slices, used } => (slices, used),
            Self::Host(bytes) => {
                let part;
                (part, *bytes) = bytes.split_at(len);
                return memory.write(address, part);
            }
        };
        let mut done = 0;
        while done < len {
            let at = address + done as u64;
            let from = slices[0].offset(*used).map_err(|_| DmaFault(at))?;
            let to = memory.slice(at, from.len().min(len - done), Direction::Write)?;
            done += to.len();
            *used += to.len();
            if to.len() == from.len() {
                (*slices, *used) = (&slices[1..], 0);
            }
            from.copy_to_volatile_slice(to);
        }
        Ok(())
    }
}
