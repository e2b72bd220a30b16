// SPDX-License-Identifier: GPL-2.0

//! A fuzzer's bytes, read as choices. Zeroes follow their end.

use rdma_emu_sanitizer::{Checks, Oversight};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) fn bytes_of(value: impl Immutable + IntoBytes) -> Vec<u8> {
    value.as_bytes().to_vec()
}

pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes `count` bytes, or those that are left.
    pub(crate) fn bytes(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(count.min(self.0.len()));
        self.0 = rest;
        taken
    }

    pub(crate) fn any<T: FromBytes + IntoBytes>(&mut self) -> T {
        let (mut value, bytes) = (T::new_zeroed(), self.bytes(size_of::<T>()));
        value.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
        value
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        match limit {
            ..=0x100 => usize::from(self.any::<u8>()) % limit,
            _ => usize::from(self.any::<u16>()) % limit,
        }
    }

    pub(crate) fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Returns a number that is often small, or at the edge of a power of two.
    pub(crate) fn number(&mut self) -> u64 {
        match self.below(4) {
            0 => self.below(20) as u64,
            1 => (1u64 << self.below(64)).wrapping_add_signed(self.pick(&[0, -1, 1])),
            2 => !(self.any::<u8>() as u64),
            _ => self.any(),
        }
    }

    /// Chooses whether a device has a sanitizer, and whether that holds requests back.
    pub(crate) fn oversight(&mut self) -> Oversight {
        let off = self.pick(&[Checks::DELAYS, Checks::empty()]);
        Oversight {
            seed: self.pick(&[None, None, Some(1)]),
            off,
            ..Default::default()
        }
    }

    /// Overwrites up to three aligned numbers in `bytes`, and often none.
    pub(crate) fn damage(&mut self, bytes: &mut [u8]) {
        for _ in 0..self.pick(&[0, 0, 0, 1, 1, 1, 2, 3]) {
            let size = self.pick(&[4, 4, 1, 2, 8]);
            if bytes.len() >= size {
                let at = self.below(bytes.len() / size) * size;
                bytes[at..at + size].copy_from_slice(&self.number().to_le_bytes()[..size]);
            }
        }
    }
}
