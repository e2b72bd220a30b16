// SPDX-License-Identifier: GPL-2.0

//! What the keys of a software device's kernel consumers stand for.
//!
//! Such a device has no DMA, so a consumer's addresses are the kernel's own. A driver that could
//! follow one could reach all memory. The translation is therefore kept here.

use crate::{
    bindings,
    common::access::{
        Access,
        AccessFlags, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLockIrq, //
    }, //
};

/// The driver's side of a copy.
pub(super) enum Transfer<'a> {
    /// The driver reads the consumer's memory into this.
    Read(&'a mut [u8]),
    /// The driver writes this to the consumer's memory.
    Write(&'a [u8]),
}

impl<'a> Transfer<'a> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Read(bytes) => bytes.len(),
            Self::Write(bytes) => bytes.len(),
        }
    }

    pub(super) fn writes(&self) -> bool {
        matches!(self, Self::Write(_))
    }

    /// Returns the first `most` bytes, or as many as there are, and the rest.
    pub(super) fn split(self, most: u64) -> (Self, Self) {
        let len = self.len().min(most.try_into().unwrap_or(usize::MAX));
        match self {
            Self::Read(bytes) => {
                let (first, rest) = bytes.split_at_mut(len);
                (Self::Read(first), Self::Read(rest))
            }
            Self::Write(bytes) => {
                let (first, rest) = bytes.split_at(len);
                (Self::Write(first), Self::Write(rest))
            }
        }
    }

    /// # Safety
    ///
    /// `address` must be the kernel's for memory that a consumer has lent for this kind of access.
    unsafe fn run(self, address: u64) {
        // CAST: Without DMA, a DMA address is a pointer.
        let place: *mut c_void = core::ptr::with_exposed_provenance_mut(address as usize);
        let (len, (to, from)) = (
            self.len(),
            match self {
                Self::Read(bytes) => (bytes.as_mut_ptr().cast(), place.cast_const()),
                Self::Write(bytes) => (place, bytes.as_ptr().cast()),
            },
        );
        // SAFETY: Both sides have `len` bytes. C's copy allows for races on the consumer's side.
        unsafe { bindings::memcpy(to, from, len) };
    }
}

/// The operands of a fast registration.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) key: u32,
    pub(crate) iova: u64,
    pub(crate) access: AccessFlags,
}

/// What a request does to a key.
#[derive(Clone, Copy)]
pub(crate) enum KeyChange {
    Register(Grant),
    Invalidate(u32),
}

/// Orders the changes to regions as their consumers asked for them, whenever a driver gets to them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

/// What a consumer has mapped to a region for fast registration.
#[derive(Default)]
struct Mapped {
    pages: KVVec<u64>,
    page_size: u64,
    /// The place of the first byte in the first page.
    offset: u64,
    len: u64,
    /// There from a registration to its end, with the queue pair that it came through.
    grant: Option<(Grant, Owner)>,
    /// That of the latest change. An earlier one has been overtaken, and has no effect.
    changed: Ticket,
    /// That of the latest invalidation to be posted. Peers cannot use an earlier registration.
    withdrawn: Ticket,
}

/// Tells a queue pair from all others that exist.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Owner(pub(super) usize);

enum Kind {
    Dma { key: u32 },
    Fast(Mapped),
}

/// A consumer changes the low byte of a key as it likes, and the rest names the region.
fn index(key: u32) -> u32 {
    key >> 8
}

/// # Invariants
///
/// While a region has a grant, `len` bytes from `offset` in its pages are lent to the device.
#[pin_data]
pub(super) struct Regions {
    #[pin]
    by_index: SpinLockIrq<RBTree<u32, Kind>>,
    tickets: Atomic<u64>,
}

impl Regions {
    pub(super) fn new() -> Result<Arc<Self>> {
        let (name, key) = lock_class!(c"rdma::Regions");
        let regions = pin_init!(Self {
            by_index <- SpinLockIrq::new(RBTree::new(), name, key),
            tickets: Atomic::new(1),
        });
        Arc::pin_init(regions, GFP_KERNEL)
    }

    fn with_mapped<R>(&self, key: u32, change: impl FnOnce(&mut Mapped) -> R) -> Option<R> {
        match self.by_index.lock().get_mut(&index(key)) {
            Some(Kind::Fast(mapped)) => Some(change(mapped)),
            _ => None,
        }
    }

    pub(super) fn ticket(&self) -> Ticket {
        Ticket(self.tickets.fetch_add(1, Relaxed))
    }

    fn set_grant(&self, key: u32, ticket: Ticket, grant: Option<(Grant, Owner)>) -> Result {
        let set = |it: &mut Mapped| {
            if ticket > it.changed {
                (it.grant, it.changed) = (grant, ticket);
            }
        };
        self.with_mapped(key, set).ok_or(EACCES)
    }

    /// # Safety
    ///
    /// `grant` must be a consumer's request, and `ticket` from its posting. It must be revoked
    /// once the consumer can know that the registration has failed or ended.
    pub(super) unsafe fn grant(&self, grant: Grant, ticket: Ticket, owner: Owner) -> Result {
        // INVARIANT: The consumer lends what it had mapped, and a new mapping has a later ticket.
        self.set_grant(grant.key, ticket, Some((grant, owner)))
    }

    /// Ends the registrations that were posted before `ticket`, also those that have yet to begin.
    pub(super) fn revoke(&self, key: u32, ticket: Ticket) -> Result {
        self.set_grant(key, ticket, None)
    }

    /// Keeps peers from the registrations that were posted before `ticket`.
    pub(super) fn withdraw_from_peers(&self, key: u32, ticket: Ticket) {
        self.with_mapped(key, |it| it.withdrawn = it.withdrawn.max(ticket));
    }

    /// Ends the registration of just this `key`, if it came through `owner`.
    pub(super) fn revoke_remote(&self, owner: Owner, key: u32) -> Result {
        let is_it = |(grant, through): &mut (Grant, Owner)| grant.key == key && *through == owner;
        let revoked = self.with_mapped(key, |it| it.grant.take_if(is_it));
        revoked.flatten().map(drop).ok_or(EACCES)
    }

    pub(super) fn revoke_all_of(&self, owner: Owner) {
        for kind in self.by_index.lock().values_mut() {
            if let Kind::Fast(mapped) = kind {
                mapped.grant.take_if(|(_, it)| *it == owner);
            }
        }
    }

    /// Copies from or to `address` in the region of the local `key`.
    ///
    /// # Safety
    ///
    /// Those bytes must be in a request that stays outstanding, and allows that kind of access.
    pub(super) unsafe fn copy_local(
        &self,
        key: u32,
        address: u64,
        transfer: Transfer<'_>,
    ) -> Result {
        match self.by_index.lock().get(&index(key)) {
            Some(Kind::Dma { key: own }) if *own == key => {
                // SAFETY: With this key the address is a DMA address, and the request lends it.
                unsafe { transfer.run(address) };
                Ok(())
            }
            Some(Kind::Fast(mapped)) => {
                let needed = transfer.writes().then_some(Access::LocalWrite);
                mapped.copy(key, address, transfer, |it, _| {
                    needed.is_none_or(|needed| it.contains(needed))
                })
            }
            _ => Err(EACCES),
        }
    }

    /// Copies from or to `address` in a region that was registered through `owner`.
    pub(super) fn copy_remote(
        &self,
        owner: Owner,
        key: u32,
        address: u64,
        transfer: Transfer<'_>,
    ) -> Result {
        let needed = match transfer {
            Transfer::Read(_) => Access::RemoteRead,
            Transfer::Write(_) => Access::RemoteWrite,
        };
        let allows = |access: AccessFlags, through| through == owner && access.contains(needed);
        let copy = |it: &mut Mapped| {
            (it.changed > it.withdrawn).then(|| it.copy(key, address, transfer, allows))
        };
        self.with_mapped(key, copy).flatten().unwrap_or(Err(EACCES))
    }
}

impl Mapped {
    fn copy(
        &self,
        key: u32,
        address: u64,
        mut transfer: Transfer<'_>,
        allows: impl FnOnce(AccessFlags, Owner) -> bool,
    ) -> Result {
        let (grant, owner) = self.grant.ok_or(EACCES)?;
        let start = address.wrapping_sub(grant.iova);
        let fits = start <= self.len && transfer.len() as u64 <= self.len - start;
        if grant.key != key || !fits || !allows(grant.access, owner) {
            return Err(EACCES);
        }
        let mut at = self.offset + start;
        while transfer.len() > 0 {
            let (page, offset) = (
                at >> self.page_size.trailing_zeros(),
                at & (self.page_size - 1),
            );
            let page = self.pages.get(usize::try_from(page)?).ok_or(EACCES)?;
            let (piece, rest) = transfer.split(self.page_size - offset);
            (at, transfer) = (at + piece.len() as u64, rest);
            // SAFETY: The piece is in one page and within `len`, so it is lent, by the invariant of
            // `Regions`. The grant allows the access, and the lock keeps it from ending.
            unsafe { piece.run(page + offset) };
        }
        Ok(())
    }
}

/// A kernel consumer's region on a software device. Dropping it may sleep.
pub(crate) struct Region {
    regions: Arc<Regions>,
    key: u32,
}

impl Region {
    /// Records a region of DMA addresses, or with room for `max_pages` one for fast registration.
    ///
    /// A key that differs from another only in its low byte gives [`EEXIST`].
    pub(super) fn new(regions: &Arc<Regions>, key: u32, max_pages: u32) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let kind = match max_pages {
            0 => Kind::Dma { key },
            _ => Kind::Fast(Mapped {
                pages: KVVec::with_capacity(max_pages as usize, GFP_KERNEL)?,
                changed: regions.ticket(),
                ..Default::default()
            }),
        };
        let mut by_index = regions.by_index.lock();
        let Entry::Vacant(entry) = by_index.entry(index(key)) else {
            return Err(EEXIST);
        };
        entry.insert(kind, node);
        Ok(Self {
            regions: regions.clone(),
            key,
        })
    }

    /// Ends any registration, and forgets the pages.
    pub(crate) fn unmap(&self) {
        self.regions.with_mapped(self.key, |it| {
            it.pages.clear();
            (it.len, it.grant, it.changed) = (0, None, self.regions.ticket());
        });
    }

    /// # Safety
    ///
    /// `address` must be that of the next page that the consumer maps.
    pub(crate) unsafe fn add_page(&self, address: u64) -> Result {
        let add = |it: &mut Mapped| it.pages.push_within_capacity(address).ok();
        self.regions
            .with_mapped(self.key, add)
            .flatten()
            .ok_or(ENOMEM)
    }

    /// # Safety
    ///
    /// The consumer must have mapped `len` bytes from the DMA address `start`, to the pages that
    /// were added, which are of `page_size`.
    pub(crate) unsafe fn set_extent(&self, start: u64, len: u64, page_size: u32) {
        let page_size = u64::from(page_size);
        self.regions.with_mapped(self.key, |it| {
            let (offset, room) = (
                start & page_size.wrapping_sub(1),
                it.pages.len() as u64 * page_size,
            );
            // The core's count of the bytes can wrap when a page is refused.
            if page_size.is_power_of_two() && offset.checked_add(len).is_some_and(|end| end <= room)
            {
                (it.page_size, it.offset, it.len) = (page_size, offset, len);
            }
        });
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // Freeing the list of pages may sleep, so it waits until the lock is free.
        let _removed = self.regions.by_index.lock().remove_node(&index(self.key));
    }
}
