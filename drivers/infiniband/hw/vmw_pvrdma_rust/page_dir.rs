// SPDX-License-Identifier: GPL-2.0

//! Page directories, by which the device finds the pages of a queue or a region.

use crate::abi::{
    DEEP_DIR_MAX_PAGES,
    PAGE_DIR_MAX_PAGES,
    PAGE_SIZE, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};
use rdma::{
    support::dma::{
        Buffer,
        Pages, //
    },
    Sleepable, //
};

// The pages of a process are handed to the device as they are.
static_assert!(PAGE_SIZE == kernel::page::PAGE_SIZE);

const ADDRESS_SIZE: usize = size_of::<u64>();

/// A page of addresses of tables, each a page of addresses of pages.
///
/// A region that outgrows that has a level of such pages in between, by the extension for it.
///
/// The device can change them all, so the driver only ever writes to them.
pub(crate) struct PageDirectory<'bound> {
    root: Buffer<'bound>,
    middle: Pages<'bound>,
    tables: Pages<'bound>,
    len: usize,
}

impl<'bound> PageDirectory<'bound> {
    /// Makes room for the addresses of `len` pages.
    pub(crate) fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        len: usize,
    ) -> Result<Self> {
        if !(1..=DEEP_DIR_MAX_PAGES).contains(&len) {
            return Err(EINVAL);
        }
        let root = Buffer::new(dev, sleepable, PAGE_SIZE)?;
        let tables = Pages::new(dev, sleepable, len * ADDRESS_SIZE)?;
        let mut directory = Self {
            root,
            middle: Pages::default(),
            tables,
            len,
        };

        let mut below_root = &directory.tables;
        if len > PAGE_DIR_MAX_PAGES {
            let tables = directory.tables.dma_addresses();
            directory.middle = Pages::new(dev, sleepable, tables.len() * ADDRESS_SIZE)?;
            directory.middle.fill(tables)?;
            below_root = &directory.middle;
        }
        for (index, page) in below_root.dma_addresses().enumerate() {
            directory.root.write(index * ADDRESS_SIZE, page)?;
        }
        Ok(directory)
    }

    /// Creates a directory of the `len` pages at `addresses`.
    pub(crate) fn of(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        len: usize,
        addresses: impl Iterator<Item = u64>,
    ) -> Result<Self> {
        let directory = Self::new(dev, sleepable, len)?;
        let count = directory.tables.fill(addresses)?;
        (count == len).then_some(directory).ok_or(EINVAL)
    }

    /// Refuses a number of pages that no queue can have, before anything is spent on them.
    pub(crate) fn check_len(len: usize) -> Result {
        (1..=PAGE_DIR_MAX_PAGES)
            .contains(&len)
            .then_some(())
            .ok_or(EINVAL)
    }

    pub(crate) fn set(&self, index: usize, address: u64) -> Result {
        if index >= self.len {
            return Err(EINVAL);
        }
        self.tables.write(index * ADDRESS_SIZE, address)
    }

    pub(crate) fn dma_address(&self) -> u64 {
        self.root.dma_address()
    }

    pub(crate) fn page_count(&self) -> u32 {
        // CAST: `new` has bounded it.
        self.len as u32
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_page_dir)]
mod tests {
    use super::*;
    use rdma::support::kunit::with_device;

    #[test]
    fn pages_spill_into_a_second_table() -> Result {
        with_device(|scope| {
            let addresses = (0..513).map(|page| 0x1_0000_0000 + page * 4096);
            let directory = PageDirectory::of(scope.device(), Sleepable::claim(), 513, addresses)?;

            assert_eq!(directory.tables.dma_addresses().len(), 2);
            assert_eq!(directory.root.read(8), directory.tables.dma_address(4096));
            assert_eq!(directory.root.read(16), Ok(0u64));
            assert_eq!(directory.tables.read(511 * 8), Ok(0x1_001f_f000u64));
            assert_eq!(directory.tables.read(4096), Ok(0x1_0020_0000u64));
            Ok(())
        })
    }

    #[test]
    fn a_third_level_starts_above_a_gibibyte() -> Result {
        with_device(|scope| {
            let new = |len| PageDirectory::new(scope.device(), Sleepable::claim(), len);
            let flat = new(PAGE_DIR_MAX_PAGES)?;
            assert_eq!(flat.root.read(511 * 8), flat.tables.dma_address(511 * 4096));

            let deep = new(PAGE_DIR_MAX_PAGES + 1)?;
            assert_eq!(deep.root.read(8), deep.middle.dma_address(4096));
            assert_eq!(deep.root.read(16), Ok(0u64));
            assert_eq!(deep.middle.read(4096), deep.tables.dma_address(512 * 4096));
            assert_eq!(new(DEEP_DIR_MAX_PAGES + 1).err(), Some(EINVAL));
            Ok(())
        })
    }

    #[test]
    fn an_index_past_the_end_is_refused() -> Result {
        with_device(|scope| {
            let directory = PageDirectory::new(scope.device(), Sleepable::claim(), 3)?;
            assert_eq!(directory.set(2, 4096), Ok(()));
            assert_eq!(directory.set(3, 4096), Err(EINVAL));
            assert_eq!(directory.set(usize::MAX, 4096), Err(EINVAL));
            Ok(())
        })
    }

    #[test]
    fn the_page_count_must_match() -> Result {
        with_device(|scope| {
            for given in [1, 3] {
                let directory = PageDirectory::of(scope.device(), Sleepable::claim(), 2, 0..given);
                assert_eq!(directory.err(), Some(EINVAL));
            }
            Ok(())
        })
    }

    #[test]
    fn a_queue_has_one_page_to_a_gibibyte() {
        assert_eq!(PageDirectory::check_len(0), Err(EINVAL));
        assert_eq!(PageDirectory::check_len(1), Ok(()));
        assert_eq!(PageDirectory::check_len(262_144), Ok(()));
        assert_eq!(PageDirectory::check_len(262_145), Err(EINVAL));
    }
}
