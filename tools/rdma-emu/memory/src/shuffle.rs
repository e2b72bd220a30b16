// SPDX-License-Identifier: GPL-2.0

//! Numbers that show no order.

use std::ops::Range;

/// Gives each small index a number of its own.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    base: u32,
    mask: u32,
    factor: u32,
    inverse: u32,
    offset: u32,
}

impl Shuffle {
    /// Leaves every index as it is.
    pub const NONE: Self = Self {
        base: 0,
        mask: !0,
        factor: 1,
        inverse: 1,
        offset: 0,
    };

    /// Spreads indices over `numbers`, whose length is a power of two that divides its start.
    pub fn new(numbers: Range<u32>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let factor = random.u32(..) | 1;
        // Modulo 2^32, the powers of an odd number repeat after 2^30.
        let inverse = factor.wrapping_pow((1 << 30) - 1);
        let (base, mask) = (numbers.start, numbers.end - numbers.start - 1);
        Self {
            base,
            mask,
            factor,
            inverse,
            offset: random.u32(..),
        }
    }

    /// Returns the number of `index`.
    pub fn number(self, index: u32) -> u32 {
        self.base | (index.wrapping_mul(self.factor).wrapping_add(self.offset) & self.mask)
    }

    /// Undoes [`Self::number`].
    pub fn index(self, number: u32) -> Option<u32> {
        let index = number.wrapping_sub(self.offset).wrapping_mul(self.inverse) & self.mask;
        (number & !self.mask == self.base).then_some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_of_the_range_has_one_index() {
        for seed in 0..20 {
            let shuffle = Shuffle::new(512..768, seed);
            for index in 0..256 {
                assert!((512..768).contains(&shuffle.number(index)));
                assert_eq!(shuffle.index(shuffle.number(index)), Some(index));
            }
            assert_eq!([511, 768].map(|it| shuffle.index(it)), [None; 2]);
        }
    }
}
