// SPDX-License-Identifier: GPL-2.0

//! The pages that a queue lives in.

use crate::{
    abi::{
        self,
        PAGE_SIZE, //
    },
    page_dir::PageDirectory,
    provider::Caller, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};
use rdma::{
    mr::Access,
    support::dma::{
        Buffer,
        Pages, //
    },
    umem::Umem,
    Sleepable,
    Udata, //
};

/// Part of a queue, in a process's memory.
pub(crate) struct UserPart {
    pub(crate) address: u64,
    /// The bytes that the process says are there.
    pub(crate) size: u32,
    /// The pages that the queue needs.
    pub(crate) pages: usize,
}

/// A queue's pages. They are either the kernel's or a process's, and only the kernel's are accessed.
pub(crate) struct Memory<'bound> {
    pub(crate) directory: PageDirectory<'bound>,
    kernel: Pages<'bound>,
    _pinned: KVec<Umem<'bound>>,
}

impl<'bound> Memory<'bound> {
    /// Allocates `count` zeroed pages.
    pub(crate) fn allocate(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        count: usize,
    ) -> Result<Self> {
        PageDirectory::check_len(count)?;
        let pages = Pages::new(dev, sleepable, count * PAGE_SIZE)?;
        let addresses = pages.iter().map(Buffer::dma_address);
        Ok(Self {
            directory: PageDirectory::of(dev, sleepable, count, addresses)?,
            kernel: pages,
            _pinned: KVec::new(),
        })
    }

    /// Pins the pages of `parts`, which the device sees as one run.
    pub(crate) fn pin(
        dev: &'bound Device<Bound>,
        udata: Udata<'_>,
        parts: &[UserPart],
    ) -> Result<Self> {
        let count = parts.iter().map(|part| part.pages).sum();
        PageDirectory::check_len(count)?;

        let mut pinned = KVec::new();
        for part in parts.iter().filter(|part| part.pages > 0) {
            let len = (part.pages * PAGE_SIZE) as u64;
            let offered = u64::from(part.size).next_multiple_of(PAGE_SIZE as u64);
            if part.address % PAGE_SIZE as u64 != 0 || offered < len {
                return Err(EINVAL);
            }
            let umem = Umem::pin(dev, udata, part.address, len, Access::LocalWrite.into())?;
            pinned.push(umem, GFP_KERNEL)?;
        }
        let addresses = pinned.iter().flat_map(Umem::pages);
        Ok(Self {
            directory: PageDirectory::of(dev, udata.sleepable(), count, addresses)?,
            kernel: Pages::default(),
            _pinned: pinned,
        })
    }

    /// Gets the `pages` of a queue with one ring from whoever is calling.
    pub(crate) fn of_caller(
        dev: &'bound Device<Bound>,
        caller: Caller<'_, 'bound>,
        pages: usize,
    ) -> Result<Self> {
        match caller {
            Caller::Kernel(sleepable) => Self::allocate(dev, sleepable, pages),
            Caller::User(udata, _) => {
                let request: abi::QueueRequest = udata.request(size_of::<abi::QueueRequest>())?;
                let (address, size) = (request.buf_addr, request.buf_size);
                Self::pin(
                    dev,
                    udata,
                    &[UserPart {
                        address,
                        size,
                        pages,
                    }],
                )
            }
        }
    }

    pub(crate) fn is_kernel(&self) -> bool {
        self.kernel.iter().len() > 0
    }

    /// Copies out the value at `offset`, which must not cross a page.
    #[inline]
    pub(crate) fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Result<T> {
        self.kernel.read(offset)
    }

    /// Copies `value` in at `offset`. It must not cross a page.
    #[inline]
    pub(crate) fn write<T: FromBytes + IntoBytes>(&self, offset: usize, value: T) -> Result {
        self.kernel.write(offset, value)
    }
}
