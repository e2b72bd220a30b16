// SPDX-License-Identifier: GPL-2.0

//! The addresses of a region's pages, in the three forms that the device copies them from.

use crate::abi::{
    self,
    Address,
    ControlBuffer, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};
use rdma::{
    support::dma::Pages,
    Sleepable, //
};

const ADDRESS_SIZE: usize = size_of::<u64>();

/// The size of a piece of a long list, and of a chunk of the addresses of those pieces.
const PIECE_SIZE: usize = 4096;

/// A chunk keeps room at its end to point to the next.
const PIECES_PER_CHUNK: usize = (PIECE_SIZE - size_of::<ControlBuffer>()) / ADDRESS_SIZE;

/// It must last until its command is done.
pub(crate) struct PageList<'bound> {
    /// For the command's body.
    pub(crate) field: [Address; 4],
    /// For the command's header.
    pub(crate) flags: abi::CommandFlags,
    list: Pages<'bound>,
    chunks: Pages<'bound>,
}

impl<'bound> PageList<'bound> {
    pub(crate) fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        addresses: impl ExactSizeIterator<Item = u64>,
    ) -> Result<Self> {
        let mut this = Self {
            field: Default::default(),
            flags: Zeroable::zeroed(),
            list: Pages::default(),
            chunks: Pages::default(),
        };
        if addresses.len() <= this.field.len() {
            for (slot, address) in this.field.iter_mut().zip(addresses) {
                *slot = address.into();
            }
            return Ok(this);
        }

        let size = addresses.len().checked_mul(ADDRESS_SIZE).ok_or(EINVAL)?;
        this.list = Pages::new(dev, sleepable, size)?;
        this.list.fill(addresses)?;
        this.flags = this.flags.with_has_buffer(true);
        let start = if size <= PIECE_SIZE {
            ControlBuffer {
                length: size.try_into()?,
                address: this.list.dma_address(0)?.into(),
            }
        } else {
            let pieces = size.div_ceil(PIECE_SIZE);
            this.chunks = Pages::new(
                dev,
                sleepable,
                pieces.div_ceil(PIECES_PER_CHUNK) * PIECE_SIZE,
            )?;
            this.flags = this.flags.with_is_indirect(true);
            this.link_chunks(pieces)?
        };
        start
            .write_to_prefix(this.field.as_mut_bytes())
            .or(Err(EINVAL))?;
        Ok(this)
    }

    /// Fills the chunks from the last to the first, and returns the pointer to that.
    fn link_chunks(&self, pieces: usize) -> Result<ControlBuffer> {
        let mut next = ControlBuffer::default();
        for chunk in (0..pieces.div_ceil(PIECES_PER_CHUNK)).rev() {
            let (start, first) = (chunk * PIECE_SIZE, chunk * PIECES_PER_CHUNK);
            let count = (pieces - first).min(PIECES_PER_CHUNK);
            for index in 0..count {
                let piece = self.list.dma_address((first + index) * PIECE_SIZE)?;
                self.chunks.write(start + index * ADDRESS_SIZE, piece)?;
            }
            self.chunks.write(start + count * ADDRESS_SIZE, next)?;
            next = ControlBuffer {
                length: (count * ADDRESS_SIZE + size_of::<ControlBuffer>()).try_into()?,
                address: self.chunks.dma_address(start)?.into(),
            };
        }
        Ok(next)
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_page_list)]
mod tests {
    use super::*;
    use rdma::support::kunit::with_device;

    fn with_list(pages: u32, test: impl FnOnce(&PageList<'_>, [u32; 8]) -> Result) -> Result {
        with_device(|scope| {
            let addresses = (0..pages).map(|page| (1 << 32) + u64::from(page));
            let list = PageList::new(scope.device(), Sleepable::claim(), addresses)?;
            test(&list, zerocopy::transmute!(list.field))
        })
    }

    fn pointer(length: u32, address: u64) -> [u32; 3] {
        [length, address as u32, (address >> 32) as u32]
    }

    #[test]
    fn four_pages_fit_the_command() -> Result {
        with_list(4, |list, field| {
            assert_eq!(
                (list.flags.into_raw(), field),
                (0, [0, 1, 1, 1, 2, 1, 3, 1])
            );
            Ok(())
        })
    }

    #[test]
    fn one_piece_is_pointed_to_directly() -> Result {
        with_list(512, |list, field| {
            assert_eq!(list.flags.into_raw(), 2);
            assert_eq!(field[..3], pointer(4096, list.list.dma_address(0)?));
            assert_eq!(list.list.read(511 * 8), Ok((1u64 << 32) + 511));
            Ok(())
        })
    }

    #[test]
    fn a_full_chunk_points_to_the_next() -> Result {
        with_list(510 * 512 + 1, |list, field| {
            assert_eq!(list.flags.into_raw(), 6);
            assert_eq!(field[..3], pointer(4092, list.chunks.dma_address(0)?));
            assert_eq!(list.chunks.read(509 * 8), list.list.dma_address(509 * 4096));
            assert_eq!(
                list.chunks.read(510 * 8),
                Ok(pointer(20, list.chunks.dma_address(4096)?))
            );
            assert_eq!(list.chunks.read(4096), list.list.dma_address(510 * 4096));
            assert_eq!(list.chunks.read(4096 + 8), Ok([0u32; 3]));
            Ok(())
        })
    }
}
