// SPDX-License-Identifier: GPL-2.0

//! The bytes of a kernel consumer's requests, for a software device to copy.
//!
//! A request lends its scatter list from its posting until its completion is delivered. The driver
//! names it by its cookie, and never follows an address.

use super::{
    ledger::{
        slot_of,
        Side, //
    },
    regions::{
        KeyChange,
        Owner,
        Regions,
        Ticket,
        Transfer, //
    }, //
};
use crate::{
    bindings,
    common::request::{
        Cookie,
        Remote,
        Sge, //
    }, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};

#[derive(Clone, Copy)]
struct Loan {
    cookie: Cookie,
    /// Whether the device fills the list, or else reads it.
    is_target: bool,
    sges: usize,
    /// What the request has yet to do to a key.
    change: Option<(KeyChange, Ticket)>,
}

/// The loans of one queue, each in the slot of its cookie.
#[derive(Default)]
struct Shelf {
    loans: KVVec<Option<Loan>>,
    /// `max_sge` elements for each slot.
    sges: KVVec<Sge>,
    max_sge: usize,
}

impl Shelf {
    fn new(depth: u32, max_sge: u32) -> Result<Self> {
        let slots = depth.checked_next_power_of_two().ok_or(EINVAL)? as usize;
        let max_sge = max_sge.max(1) as usize;
        let sges = slots.checked_mul(max_sge).ok_or(ENOMEM)?;
        Ok(Self {
            loans: KVVec::from_elem(None, slots, GFP_KERNEL)?,
            sges: KVVec::from_elem(Sge::default(), sges, GFP_KERNEL | __GFP_NOWARN)?,
            max_sge,
        })
    }

    /// Returns the place of the loan of `cookie`, and that of its scatter list.
    fn slot(&mut self, cookie: Cookie) -> Option<(&mut Option<Loan>, &mut [Sge])> {
        let index = slot_of(cookie, self.loans.len());
        let sges = self.sges.chunks_mut(self.max_sge.max(1)).nth(index)?;
        Some((self.loans.get_mut(index)?, sges))
    }

    /// Returns the loan of `cookie` and its scatter list, if its request is outstanding.
    fn find(&mut self, cookie: Cookie) -> Result<(&mut Loan, &[Sge])> {
        let (loan, room) = self.slot(cookie).ok_or(ENOENT)?;
        let loan = loan
            .as_mut()
            .filter(|it| it.cookie == cookie)
            .ok_or(ENOENT)?;
        let sges = &room[..loan.sges];
        Ok((loan, sges))
    }
}

#[derive(Default)]
struct State {
    /// By [`Side`].
    shelves: [Shelf; 2],
    /// Whether the consumer may have learnt that the queue pair has failed.
    failed: bool,
}

/// # Invariants
///
/// Each loan is the scatter list of an outstanding request, and what that does to a key.
#[pin_data]
pub(super) struct Loans {
    regions: Arc<Regions>,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Loans {
    /// Creates loans with room for none.
    pub(super) fn new(regions: &Arc<Regions>) -> Result<Arc<Self>> {
        let (regions, (name, key)) = (regions.clone(), lock_class!(c"rdma::Loans"));
        // INVARIANT: There are none.
        let loans = pin_init!(Self {
            regions,
            state <- SpinLockIrq::new(State::default(), name, key),
        });
        Arc::pin_init(loans, GFP_KERNEL)
    }

    fn owner(&self) -> Owner {
        Owner(ptr::from_ref(self).addr())
    }

    /// Makes room for the requests of a new queue.
    pub(super) fn open(&self, side: Side, depth: u32, max_sge: u32) -> Result {
        let shelf = Shelf::new(depth, max_sge)?;
        let _empty = mem::replace(&mut self.state.lock().shelves[side as usize], shelf);
        Ok(())
    }

    /// # Safety
    ///
    /// `sges` must be the list of a request with `opcode`. It must be recalled before the consumer
    /// can know that the request has been refused or has ended.
    #[cold]
    pub(super) unsafe fn lend(&self, cookie: Cookie, opcode: u8, sges: &[Sge]) {
        let is_target = !matches!(
            opcode.into(),
            bindings::IB_WC_SEND | bindings::IB_WC_RDMA_WRITE
        );
        let mut state = self.state.lock();
        if let Some((loan, room)) = state.shelves[Side::of(cookie) as usize].slot(cookie) {
            let sges = room
                .iter_mut()
                .zip(sges)
                .map(|(to, from)| *to = *from)
                .count();
            // INVARIANT: The caller recalls it in time.
            *loan = Some(Loan {
                cookie,
                is_target,
                sges,
                change: None,
            });
        }
    }

    /// Adds `change` to the loan of `cookie`, for the driver to apply in its turn.
    ///
    /// # Safety
    ///
    /// `change` must return what the consumer's request of `cookie` asks for.
    #[cold]
    pub(super) unsafe fn announce(&self, cookie: Cookie, change: &dyn Fn() -> Option<KeyChange>) {
        let Some(change) = change() else {
            return;
        };
        if let Ok((loan, _)) = self.state.lock().shelves[Side::Send as usize].find(cookie) {
            let ticket = self.regions.ticket();
            // INVARIANT: The caller vouches for `change`.
            loan.change = Some((change, ticket));
            // SRP frees the memory without waiting for the request.
            if let KeyChange::Invalidate(key) = change {
                self.regions.withdraw_from_peers(key, ticket);
            }
        }
    }

    /// Ends the loan of `cookie`, and waits for a copy that is under way.
    pub(super) fn recall(&self, cookie: Cookie) {
        let mut state = self.state.lock();
        let slot = state.shelves[Side::of(cookie) as usize].slot(cookie);
        let loan = slot.and_then(|(loan, _)| loan.take_if(|it| it.cookie == cookie));
        // The consumer relies on an invalidation, even if the driver has passed it over.
        if let Some((KeyChange::Invalidate(key), ticket)) = loan.and_then(|it| it.change) {
            let _ = self.regions.revoke(key, ticket);
        }
    }

    fn apply(&self, cookie: Cookie) -> Result {
        let mut state = self.state.lock();
        let (loan, _) = state.shelves[Side::of(cookie) as usize].find(cookie)?;
        match loan.change.take().ok_or(EPERM)? {
            (KeyChange::Invalidate(key), ticket) => self.regions.revoke(key, ticket),
            (KeyChange::Register(_), _) if state.failed => Err(EACCES),
            // SAFETY: The request is a consumer's, by the type invariant. The queue pair and its
            // completion queues tell us of a failure or an invalidation before the consumer.
            (KeyChange::Register(grant), ticket) => unsafe {
                self.regions.grant(grant, ticket, self.owner())
            },
        }
    }

    /// Ends the registration of `key`, as the consumer is about to hear that a peer has.
    #[cold]
    pub(super) fn revoke(&self, key: u32) {
        let _ = self.regions.revoke(key, self.regions.ticket());
    }

    /// Ends the registrations of a queue pair that has failed: its consumer will not invalidate
    /// them before it frees their memory.
    #[cold]
    pub(super) fn fail(&self) {
        let mut state = self.state.lock();
        if !mem::replace(&mut state.failed, true) {
            self.regions.revoke_all_of(self.owner());
        }
    }

    /// Lets a queue pair that was reset register again.
    pub(super) fn recover(&self) {
        self.state.lock().failed = false;
    }

    fn copy(&self, cookie: Cookie, offset: u32, mut transfer: Transfer<'_>) -> Result {
        let mut state = self.state.lock();
        let (loan, sges) = state.shelves[Side::of(cookie) as usize].find(cookie)?;
        let mut skip = u64::from(offset);
        if transfer.writes() != loan.is_target {
            return Err(EPERM);
        } else if skip + transfer.len() as u64 > sges.iter().map(|it| u64::from(it.len)).sum() {
            return Err(EMSGSIZE);
        }
        for sge in sges {
            let skipped = skip.min(sge.len.into());
            let (piece, rest) = transfer.split(u64::from(sge.len) - skipped);
            (skip, transfer) = (skip - skipped, rest);
            if piece.len() > 0 {
                let address = sge.address.wrapping_add(skipped);
                // SAFETY: The piece is within the element. Its request is outstanding by the type
                // invariant, and stays so while we hold the lock. The direction was checked.
                unsafe { self.regions.copy_local(sge.key, address, piece) }?;
            }
        }
        Ok(())
    }
}

/// A queue's own hold on its loans. Dropping it ends them and all registrations for good, and may
/// sleep so that no later drop does.
pub(super) struct Lender(pub(super) Arc<Loans>);

impl Drop for Lender {
    fn drop(&mut self) {
        let _shelves = mem::take(&mut self.0.state.lock().shelves);
        self.0.fail();
    }
}

/// Copies the bytes of the requests of one kernel queue pair, or shared receive queue, on a
/// [software device](crate::device::Unregistered::enable_software).
///
/// No method sleeps, and each may be called with any lock held. Interrupts are off during a copy,
/// so move a long message in pieces. The value may outlive its queue, and then reaches nothing.
///
/// When a list of sends is refused part of the way, or an invalidation is, the consumer may free
/// its memory. The rest of that list is then out of reach, and the queue pair's registrations end.
///
/// # Errors
///
/// - [`ENOENT`] if the request is not outstanding: it was flushed, or its queue was reset.
/// - [`EPERM`] for reading a request that is to be filled, or the reverse, and for applying one
///   that has nothing to apply.
/// - [`EMSGSIZE`] for bytes beyond the end of the scatter list.
/// - [`EACCES`] if a key does not allow the access. Earlier elements may have been copied.
#[derive(Clone)]
pub struct Payloads(pub(super) Arc<Loans>);

impl Payloads {
    /// Reads the bytes at `offset` in the scatter list of a send or a write.
    pub fn read(&self, request: Cookie, offset: u32, out: &mut [u8]) -> Result {
        self.0.copy(request, offset, Transfer::Read(out))
    }

    /// Writes `bytes` at `offset` in the scatter list of a receive, a read or an atomic operation.
    pub fn write(&self, request: Cookie, offset: u32, bytes: &[u8]) -> Result {
        self.0.copy(request, offset, Transfer::Write(bytes))
    }

    /// Carries out a [`Register`](crate::wr::Operation::Register) or an
    /// [`Invalidate`](crate::wr::Operation::Invalidate), when its turn in the send queue has come.
    ///
    /// The registration lasts until it is invalidated, its region is mapped again, or the queue
    /// pair fails. Peers lose their access as soon as the invalidation is posted.
    pub fn apply(&self, request: Cookie) -> Result {
        self.0.apply(request)
    }

    /// Serves a peer's read of a region that was registered through this queue pair.
    ///
    /// With no bytes it only checks the key, and that `at` is in the region or at its end.
    pub fn read_for_peer(&self, at: Remote, out: &mut [u8]) -> Result {
        let loans = &self.0;
        loans
            .regions
            .copy_remote(loans.owner(), at.key, at.address, Transfer::Read(out))
    }

    /// Serves a peer's write, as [`Self::read_for_peer`] does its read.
    pub fn write_for_peer(&self, at: Remote, bytes: &[u8]) -> Result {
        let loans = &self.0;
        loans
            .regions
            .copy_remote(loans.owner(), at.key, at.address, Transfer::Write(bytes))
    }

    /// Serves a peer's invalidation of a region that was registered through this queue pair.
    pub fn invalidate_for_peer(&self, key: u32) -> Result {
        self.0.regions.revoke_remote(self.0.owner(), key)
    }
}
