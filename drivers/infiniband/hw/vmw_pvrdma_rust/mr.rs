// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    abi,
    convert::encode_access,
    handle::{
        Handle,
        Kind, //
    },
    page_dir::PageDirectory,
    pd::Pd,
    provider::Pvrdma, //
};
use kernel::prelude::*;
use rdma::{
    mr::{
        self,
        Access,
        AccessFlags,
        Keys,
        UserRegion, //
    },
    restrack::Details,
    umem::Umem,
    Sleepable,
    Udata, //
};

pub(crate) struct Mr<'bound> {
    handle: Handle<'bound>,
    keys: Keys,
    /// A region of DMA addresses has none.
    directory: Option<PageDirectory<'bound>>,
    _pinned: Option<Umem<'bound>>,
    _pd: Pd<'bound>,
}

impl<'bound> Mr<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        pd: &Pd<'bound>,
        command: abi::CreateMr,
        directory: Option<PageDirectory<'bound>>,
        pinned: Option<Umem<'bound>>,
    ) -> Result<Self> {
        let nchunks = directory.as_ref().map_or(0, PageDirectory::page_count);
        let command = abi::CreateMr {
            pd_handle: pd.id(),
            nchunks,
            ..command
        };
        let (handle, created) =
            Handle::create(&provider.hardware, sleepable, Kind::Mr, command, |it| {
                it.mr_handle
            })?;
        Ok(Self {
            handle,
            keys: Keys {
                local: created.lkey,
                remote: created.rkey,
            },
            directory,
            _pinned: pinned,
            _pd: pd.clone(),
        })
    }

    pub(crate) fn directory(&self) -> Result<&PageDirectory<'bound>> {
        self.directory.as_ref().ok_or(EINVAL)
    }
}

impl<'bound> mr::Operations<Pvrdma<'bound>> for Mr<'bound> {
    fn register(
        provider: &Pvrdma<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        region: &UserRegion,
    ) -> impl PinInit<Self, Error> {
        const PAGE_SIZE: u64 = abi::PAGE_SIZE as u64;
        let UserRegion {
            address,
            len,
            iova,
            access,
            ..
        } = *region;
        let hardware = &provider.hardware;

        // The device takes the offset into the first page from the iova.
        let offset = address % PAGE_SIZE;
        // The advertised size fits at any offset. A directory of two levels is full at a gibibyte.
        let most = match hardware.has(abi::EXT_LARGE_MR) {
            true => hardware.limits.max_mr_size,
            false => {
                (abi::PAGE_DIR_MAX_PAGES as u64 * PAGE_SIZE - offset).min(hardware.caps.max_mr_size)
            }
        };
        let fits = (1..=most).contains(&len);
        if !fits || iova % PAGE_SIZE != offset || iova.checked_add(len - 1).is_none() {
            return Err(EINVAL);
        }
        let pages = (offset + len).div_ceil(PAGE_SIZE).try_into()?;

        let umem = Umem::pin(hardware.dev(), udata, address, len, access)?;
        let directory = PageDirectory::of(hardware.dev(), udata.sleepable(), pages, umem.pages())?;
        let command = abi::CreateMr {
            start: iova,
            length: len,
            pdir_dma: directory.dma_address(),
            access_flags: encode_access(access),
            ..Default::default()
        };
        Self::create(
            provider,
            udata.sleepable(),
            pd,
            command,
            Some(directory),
            Some(umem),
        )
    }

    fn keys(&self) -> Keys {
        self.keys
    }

    fn describe(&self, details: &Details) -> Result {
        details.add(c"handle", self.handle.id)?;
        details.add(
            c"pages",
            self.directory().map_or(0, PageDirectory::page_count),
        )
    }
}

impl<'bound> mr::KernelOperations<Pvrdma<'bound>> for Mr<'bound> {
    fn for_dma(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        pd: &Pd<'bound>,
        access: AccessFlags,
    ) -> impl PinInit<Self, Error> {
        if access.contains_any(!Access::LocalWrite) {
            return Err(EOPNOTSUPP);
        }
        let command = abi::CreateMr {
            access_flags: encode_access(access),
            flags: abi::MR_FLAG_DMA,
            ..Default::default()
        };
        Self::create(provider, sleepable, pd, command, None, None)
    }
}

impl<'bound> mr::FastOperations<Pvrdma<'bound>> for Mr<'bound> {
    fn allocate(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        pd: &Pd<'bound>,
        max_pages: u32,
    ) -> impl PinInit<Self, Error> {
        let hardware = &provider.hardware;
        if max_pages > hardware.limits.max_fast_registration_pages {
            return Err(EINVAL);
        }
        let directory = PageDirectory::new(hardware.dev(), sleepable, max_pages as usize)?;
        let command = abi::CreateMr {
            flags: abi::MR_FLAG_FRMR,
            ..Default::default()
        };
        Self::create(provider, sleepable, pd, command, Some(directory), None)
    }

    fn set_page(&self, index: u32, address: u64) -> Result {
        self.directory()?.set(index as usize, address)
    }
}
