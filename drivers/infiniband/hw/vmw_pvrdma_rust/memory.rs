// SPDX-License-Identifier: GPL-2.0

//! The pages that a queue lives in.

use crate::{
    abi::{
        self,
        PAGE_SIZE, //
    },
    hardware::Hardware,
    page_dir::PageDirectory,
    provider::Caller,
    ring::{
        self,
        Header,
        Ring,
        Shape, //
    }, //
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

/// How the device finds a queue's pages: those of the kernel's rings, or a process's.
pub(crate) struct Memory<'bound> {
    pub(crate) directory: PageDirectory<'bound>,
    _pinned: KVec<Umem<'bound>>,
}

impl<'bound> Memory<'bound> {
    /// Lists `header`, and then the `count` pages at `entries`.
    pub(crate) fn of_rings(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        header: &Header<'_>,
        count: usize,
        entries: impl Iterator<Item = u64>,
    ) -> Result<Self> {
        let addresses = Iterator::chain(core::iter::once(header.dma_address()), entries);
        Ok(Self {
            directory: PageDirectory::of(dev, sleepable, 1 + count, addresses)?,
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
            _pinned: pinned,
        })
    }

    /// Gets the pages of a queue with one ring from whoever is calling. A process keeps its own
    /// ring.
    pub(crate) fn of_caller(
        hardware: &Hardware<'bound>,
        caller: Caller<'_, 'bound>,
        shape: Shape,
    ) -> Result<(Self, Option<Ring<'bound>>)> {
        let (dev, pages) = (hardware.dev(), 1 + shape.pages());
        PageDirectory::check_len(pages)?;
        match caller {
            Caller::Kernel(sleepable) => {
                let header = ring::new_header(dev, sleepable)?;
                let ring = Ring::new(
                    dev,
                    sleepable,
                    &header,
                    shape,
                    hardware.has(abi::EXT_QUIET_DOORBELLS),
                )?;
                let memory = Self::of_rings(dev, sleepable, &header, shape.pages(), ring.pages())?;
                Ok((memory, Some(ring)))
            }
            Caller::User(udata, _) => {
                let request: abi::QueueRequest = udata.request(size_of::<abi::QueueRequest>())?;
                let (address, size) = (request.buf_addr, request.buf_size);
                Ok((
                    Self::pin(
                        dev,
                        udata,
                        &[UserPart {
                            address,
                            size,
                            pages,
                        }],
                    )?,
                    None,
                ))
            }
        }
    }
}
