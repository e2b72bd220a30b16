// SPDX-License-Identifier: GPL-2.0

//! Rings in guest memory.

use rdma_emu_memory::{DmaFault, GuestMemory};
use rdma_emu_model::{Refusal, ensure};

const WORD: usize = size_of::<u32>();

/// Contiguous entries, whose number is a power of two.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    base: u64,
    pub(crate) depth: u32,
    pub(crate) entry_size: usize,
    /// How many entries the device has read or written.
    pub(crate) position: u32,
}

impl Ring {
    pub(crate) fn new(
        base: u64,
        depth: u32,
        limit: u32,
        entry_size: usize,
    ) -> Result<Self, Refusal> {
        ensure(
            depth.is_power_of_two() && depth <= limit,
            "a ring's depth is no power of two, or too large",
        )?;
        let end = base.checked_add(u64::from(depth) * entry_size as u64);
        ensure(
            end.is_some() && base % WORD as u64 == 0,
            "a ring is misaligned, or wraps around the bus",
        )?;
        Ok(Self {
            base,
            depth,
            entry_size,
            position: 0,
        })
    }

    /// Returns the address of the next entry, and moves past it.
    pub(crate) fn advance(&mut self) -> u64 {
        let index = self.position % self.depth;
        self.position = self.position.wrapping_add(1);
        self.base + u64::from(index) * self.entry_size as u64
    }

    /// Returns how many entries a doorbell's 16-bit counter announces.
    pub(crate) fn announced(&self, counter: u16) -> u32 {
        counter.wrapping_sub(self.position as u16).into()
    }

    /// Returns the bit that marks the next entry as new. It flips with each lap.
    pub(crate) fn phase(&self) -> u8 {
        (self.position & self.depth == 0).into()
    }

    /// Writes the next entry. The word at `phase_offset` goes last, since the guest polls it.
    pub(crate) fn publish(
        &mut self,
        memory: &GuestMemory,
        entry: &[u8],
        phase_offset: usize,
    ) -> Result<(), DmaFault> {
        let address = self.advance();
        let start = phase_offset / WORD * WORD;
        let (before, rest) = entry[..self.entry_size].split_at(start);
        let (word, after) = rest.split_at(WORD);
        memory.write(address, before)?;
        memory.write(address + (start + WORD) as u64, after)?;
        let word = u32::from_le_bytes([word[0], word[1], word[2], word[3]]);
        memory.store_index(address + start as u64, word)
    }
}
