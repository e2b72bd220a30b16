// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    abi,
    convert::encode_access,
    handle::{
        Handle,
        Kind, //
    },
    hardware::Hardware,
    page_dir::PageDirectory,
    pd::Pd,
    provider::Pvrdma, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::Mutex, //
};
use rdma::{
    mr::{
        self,
        Access,
        AccessFlags,
        DmaBufRegion,
        Keys,
        Range,
        Reregistration,
        UserRegion, //
    },
    restrack::Details,
    umem::Umem,
    Sleepable,
    Udata, //
};

/// A process's memory or a dma-buf, as the device is told of it.
struct Pinned<'bound> {
    directory: PageDirectory<'bound>,
    _umem: Umem<'bound>,
    /// The address is an offset if it is a dma-buf.
    range: Range,
    is_dma_buf: bool,
    is_writable: bool,
}

/// Returns whether memory with these rights is pinned for writing.
fn is_writable(access: AccessFlags) -> bool {
    access.contains_any(Access::LocalWrite | Access::BindWindow)
}

impl<'bound> Pinned<'bound> {
    /// Pins `range` of the dma-buf `fd`, or else of the calling process.
    fn new(
        hardware: &Hardware<'bound>,
        udata: Udata<'_>,
        fd: Option<i32>,
        range: Range,
        access: AccessFlags,
    ) -> Result<Self> {
        const PAGE_SIZE: u64 = abi::PAGE_SIZE as u64;

        let (dev, Range { address, len, iova }) = (hardware.dev(), range);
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
        let umem = match fd {
            Some(fd) => Umem::pin_dma_buf(dev, udata, (fd, address), len, access)?,
            None => Umem::pin(dev, udata, address, len, access)?,
        };
        Ok(Self {
            directory: PageDirectory::of(dev, udata.sleepable(), pages, umem.pages())?,
            _umem: umem,
            range,
            is_dma_buf: fd.is_some(),
            is_writable: is_writable(access),
        })
    }

    fn command(&self, pd: &Pd<'bound>, access: AccessFlags) -> abi::CreateMr {
        abi::CreateMr {
            start: self.range.iova,
            length: self.range.len,
            pdir_dma: self.directory.dma_address(),
            pd_handle: pd.id(),
            access_flags: encode_access(access),
            flags: 0,
            nchunks: self.directory.page_count(),
        }
    }
}

/// What a process can change about its region.
struct Terms<'bound> {
    /// Missing for the kernel.
    pinned: Option<(Pinned<'bound>, AccessFlags)>,
    pd: Pd<'bound>,
}

impl<'bound> Terms<'bound> {
    /// Returns the memory that `change` needs pinned, if any, and the rights after it.
    fn changed(
        &self,
        change: &Reregistration<'_, Pvrdma<'bound>>,
    ) -> Result<(Option<Range>, AccessFlags)> {
        let pinned = self.pinned.as_ref().filter(|(it, _)| !it.is_dma_buf);
        let (old, old_access) = pinned.ok_or(EOPNOTSUPP)?;
        let access = change.access.unwrap_or(*old_access);
        let gains_writes = is_writable(access) && !old.is_writable;
        Ok((change.range.or(gains_writes.then_some(old.range)), access))
    }
}

#[pin_data]
pub(crate) struct Mr<'bound> {
    handle: Handle<'bound>,
    keys: Keys,
    /// Only a region for fast registration has one.
    directory: Option<PageDirectory<'bound>>,
    #[pin]
    terms: Mutex<Terms<'bound>>,
}

impl<'bound> Mr<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        command: abi::CreateMr,
        directory: Option<PageDirectory<'bound>>,
        terms: Terms<'bound>,
    ) -> Result<impl PinInit<Self, Error> + use<'bound>> {
        let (handle, created) =
            Handle::create(&provider.hardware, sleepable, Kind::Mr, command, |it| {
                it.mr_handle
            })?;
        Ok(try_pin_init!(Self {
            handle,
            keys: Keys {
                local: created.lkey,
                remote: created.rkey,
            },
            directory,
            terms <- new_mutex!(terms, "vmw_pvrdma_rust::Mr"),
        }))
    }

    fn for_process(
        provider: &Pvrdma<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        (fd, range): (Option<i32>, Range),
        access: AccessFlags,
    ) -> Result<impl PinInit<Self, Error> + use<'bound>> {
        let pinned = Pinned::new(&provider.hardware, udata, fd, range, access)?;
        let command = pinned.command(pd, access);
        let terms = Terms {
            pinned: Some((pinned, access)),
            pd: pd.clone(),
        };
        Self::create(provider, udata.sleepable(), command, None, terms)
    }

    fn for_kernel(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        pd: &Pd<'bound>,
        (flags, access): (u32, AccessFlags),
        directory: Option<PageDirectory<'bound>>,
    ) -> Result<impl PinInit<Self, Error> + use<'bound>> {
        let command = abi::CreateMr {
            pd_handle: pd.id(),
            access_flags: encode_access(access),
            flags,
            nchunks: directory.as_ref().map_or(0, PageDirectory::page_count),
            ..Default::default()
        };
        let terms = Terms {
            pinned: None,
            pd: pd.clone(),
        };
        Self::create(provider, sleepable, command, directory, terms)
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
        let (address, len, iova) = (region.address, region.len, region.iova);
        let place = (None, Range { address, len, iova });
        pin_init::pin_init_scope(move || {
            Self::for_process(provider, udata, pd, place, region.access)
        })
    }

    fn keys(&self) -> Keys {
        self.keys
    }

    fn describe(&self, details: &Details) -> Result {
        let terms = self.terms.lock();
        let pinned = terms.pinned.as_ref().map(|(pinned, _)| &pinned.directory);
        let directory = pinned.or(self.directory.as_ref());
        details.add(c"handle", self.handle.id)?;
        details.add(c"pages", directory.map_or(0, PageDirectory::page_count))
    }
}

impl<'bound> mr::DmaBufOperations<Pvrdma<'bound>> for Mr<'bound> {
    fn register_dma_buf(
        provider: &Pvrdma<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        region: &DmaBufRegion,
    ) -> impl PinInit<Self, Error> {
        let (address, len, iova) = (region.offset, region.len, region.iova);
        let place = (Some(region.fd), Range { address, len, iova });
        pin_init::pin_init_scope(move || {
            Self::for_process(provider, udata, pd, place, region.access)
        })
    }
}

impl<'bound> mr::Reregister<Pvrdma<'bound>> for Mr<'bound> {
    fn reregister(
        &self,
        provider: &Pvrdma<'bound>,
        udata: Udata<'_>,
        change: &Reregistration<'_, Pvrdma<'bound>>,
    ) -> Result<Option<impl PinInit<Self, Error>>> {
        let hardware = &provider.hardware;
        let (range, access) = self.terms.lock().changed(change)?;
        // Pinning takes as long as the process likes, so the lock is free meanwhile. The core lets
        // one change run at a time.
        let new = range
            .map(|it| Pinned::new(hardware, udata, None, it, access))
            .transpose()?;
        let mut terms = self.terms.lock();
        let (old, old_access) = terms.pinned.as_mut().ok_or(EINVAL)?;
        let command = abi::ModifyMr {
            base: new.as_ref().unwrap_or(old).command(change.pd, access),
            mr_handle: self.handle.id,
            reserved: 0,
        };
        hardware.execute(udata.sleepable(), command)?;
        if let Some(new) = new {
            *old = new;
        }
        *old_access = access;
        terms.pd = change.pd.clone();
        Ok(None::<Result<Self>>)
    }
}

impl<'bound> mr::KernelOperations<Pvrdma<'bound>> for Mr<'bound> {
    fn for_dma(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        pd: &Pd<'bound>,
        access: AccessFlags,
    ) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            if access.contains_any(!Access::LocalWrite) {
                return Err(EOPNOTSUPP);
            }
            Self::for_kernel(provider, sleepable, pd, (abi::MR_FLAG_DMA, access), None)
        })
    }
}

impl<'bound> mr::FastOperations<Pvrdma<'bound>> for Mr<'bound> {
    fn allocate(
        provider: &Pvrdma<'bound>,
        sleepable: Sleepable,
        pd: &Pd<'bound>,
        max_pages: u32,
    ) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let hardware = &provider.hardware;
            if max_pages > hardware.limits.max_fast_registration_pages {
                return Err(EINVAL);
            }
            let directory = PageDirectory::new(hardware.dev(), sleepable, max_pages as usize)?;
            let kind = (abi::MR_FLAG_FRMR, AccessFlags::empty());
            Self::for_kernel(provider, sleepable, pd, kind, Some(directory))
        })
    }

    fn set_page(&self, index: u32, address: u64) -> Result {
        self.directory()?.set(index as usize, address)
    }
}
