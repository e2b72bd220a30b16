// SPDX-License-Identifier: GPL-2.0

//! The pages that a queue lives in.

use crate::{
    abi::{
        self,
        PAGE_SIZE, //
    },
    hardware::Hardware,
    page_dir::PageDirectory,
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

    /// Allocates a queue with one ring, for the kernel.
    pub(crate) fn with_ring(
        hardware: &Hardware<'bound>,
        sleepable: Sleepable,
        shape: Shape,
    ) -> Result<(Self, Option<Ring<'bound>>)> {
        let (dev, quiet) = (hardware.dev(), hardware.has(abi::EXT_QUIET_DOORBELLS));
        PageDirectory::check_len(1 + shape.pages())?;
        let header = ring::new_header(dev, sleepable)?;
        let ring = Ring::new(dev, sleepable, &header, shape, quiet)?;
        let memory = Self::of_rings(dev, sleepable, &header, shape.pages(), ring.pages())?;
        Ok((memory, Some(ring)))
    }

    /// Pins a process's queue with one ring, which is where `request` says.
    pub(crate) fn pin_ring(
        hardware: &Hardware<'bound>,
        udata: Udata<'_>,
        request: abi::QueueRequest,
        shape: Shape,
    ) -> Result<Self> {
        let part = UserPart {
            address: request.buf_addr,
            size: request.buf_size,
            pages: 1 + shape.pages(),
        };
        Self::pin(hardware.dev(), udata, &[part])
    }
}

/// The least that a process says about a queue with one ring.
pub(crate) const QUEUE_REQUEST_LEN: usize = size_of::<abi::QueueRequest>();
