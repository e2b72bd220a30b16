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
    /// The key that it has registered.
    registered: Option<u32>,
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
    /// Of a shared receive queue, how many queue pairs take its requests.
    takers: Option<usize>,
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
                registered: None,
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

    /// Undoes all of a request that is not posted after all, and that the driver may have applied.
    #[cold]
    pub(super) fn refuse(&self, cookie: Cookie) {
        if let Ok((loan, _)) = self.state.lock().shelves[Side::of(cookie) as usize].find(cookie) {
            loan.change
                .take_if(|it| matches!(it.0, KeyChange::Register(_)));
            loan.registered.into_iter().for_each(|key| self.revoke(key));
        }
        self.recall(cookie);
    }

    fn apply(&self, cookie: Cookie) -> Result {
        let mut state = self.state.lock();
        let failed = state.failed;
        let (loan, _) = state.shelves[Side::of(cookie) as usize].find(cookie)?;
        match loan.change.take().ok_or(EPERM)? {
            (KeyChange::Invalidate(key), ticket) => self.regions.revoke(key, ticket),
            (KeyChange::Register(_), _) if failed => Err(EACCES),
            (KeyChange::Register(grant), ticket) => {
                loan.registered = Some(grant.key);
                // SAFETY: The request is a consumer's, by the type invariant. The queue pair and
                // its completion queues tell us of a refusal, a failure or an invalidation before
                // the consumer.
                unsafe { self.regions.grant(grant, ticket, self.owner()) }
            }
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
        if state.takers == Some(0) {
            return Err(ENOENT);
        }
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

impl Lender {
    /// Makes these the loans of a shared receive queue, which count only while there is a
    /// [`Taker`].
    pub(super) fn share(&self) {
        self.0.state.lock().takers = Some(0);
    }

    pub(super) fn taker(&self) -> Taker {
        self.0
            .state
            .lock()
            .takers
            .iter_mut()
            .for_each(|count| *count += 1);
        Taker(self.0.clone())
    }
}

/// A queue pair on a shared receive queue. Once the last is gone no NIC touches the queue's
/// buffers, so the NVMe target frees them before it destroys the queue.
pub(super) struct Taker(Arc<Loans>);

impl Drop for Taker {
    fn drop(&mut self) {
        self.0
            .state
            .lock()
            .takers
            .iter_mut()
            .for_each(|count| *count -= 1);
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
/// - [`ENOENT`] if the request is not outstanding: it was flushed, or its queue was reset. So too
///   for a shared receive queue that has no queue pair.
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

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_payload)]
mod tests {
    use super::{
        super::{
            ledger::{
                Entry,
                Ledger,
                Mode,
                Record, //
            },
            pool::Srq,
            regions::{
                Grant,
                Region, //
            }, //
        },
        *, //
    };
    use crate::common::access::Access;
    use kernel::types::Opaque;

    const KEY: u32 = 0x100;
    const AT: Remote = Remote {
        address: 0,
        key: KEY,
    };

    /// A send queue, and a region for it to register.
    struct Sender {
        ledger: Arc<Ledger>,
        payloads: Payloads,
        _region: Region,
        _memory: KBox<Opaque<u64>>,
    }

    impl Sender {
        fn new() -> Result<Self> {
            let (regions, memory) = (Regions::new()?, KBox::new(Opaque::new(0), GFP_KERNEL)?);
            let (loans, region) = (Loans::new(&regions)?, Region::new(&regions, KEY, 1)?);
            let address = memory.get().expose_provenance() as u64;
            // SAFETY: The memory is one page of eight bytes, and outlasts the region.
            unsafe {
                region.add_page(address)?;
                region.set_extent(address, 8, 8);
            }
            loans.open(Side::Send, 4, 1)?;
            let (ledger, _) = Ledger::new(Side::Send.first_cookie(), 4, Some(loans.clone()))?;
            ledger.enter(Mode::Open);
            Ok(Self {
                ledger,
                payloads: Payloads(loans),
                _region: region,
                _memory: memory,
            })
        }

        /// Posts `change` to a driver that applies it, and then gives `verdict`.
        fn post(&self, change: KeyChange, verdict: Result) -> Result {
            let write = |cookie| {
                // SAFETY: This is what the request asks for.
                unsafe { self.payloads.0.announce(cookie, &|| Some(change)) };
                self.payloads.apply(cookie).and(verdict)
            };
            // SAFETY: The request has no list, and no consumer gets its ID.
            unsafe { self.ledger.post().record(Entry::default(), &[], write) }
        }

        fn register(&self, verdict: Result) -> Result {
            let access = Access::LocalWrite | Access::RemoteWrite;
            self.post(
                KeyChange::Register(Grant {
                    key: KEY,
                    iova: 0,
                    access,
                }),
                verdict,
            )
        }
    }

    #[test]
    fn a_refused_registration_is_undone() -> Result {
        let sender = Sender::new()?;
        assert_eq!(sender.register(Err(ENOMEM)), Err(ENOMEM));
        assert_eq!(sender.payloads.write_for_peer(AT, b"x"), Err(EACCES));
        sender.register(Ok(()))?;
        assert_eq!(sender.payloads.write_for_peer(AT, b"x"), Ok(()));
        Ok(())
    }

    #[test]
    fn an_invalidation_counts_though_it_is_only_flushed() -> Result {
        let sender = Sender::new()?;
        sender.register(Ok(()))?;
        sender.ledger.enter(Mode::Flushing);
        sender.post(KeyChange::Invalidate(KEY), Ok(()))?;
        assert_eq!(sender.payloads.write_for_peer(AT, b"x"), Err(EACCES));
        Ok(())
    }

    #[test]
    fn a_shared_queue_lends_only_while_it_has_a_queue_pair() -> Result {
        let payloads = Payloads(Loans::new(&Regions::new()?)?);
        let srq = Srq::new(1, 1, Some(payloads.clone()))?;
        let cookie = srq.post(|pool| super::super::ledger::tests::record(pool, 1, true))?;
        // The request is a send's by its opcode, and so is there to be read.
        let read = || payloads.read(cookie, 0, &mut []);
        assert_eq!(read(), Err(ENOENT));
        let taker = srq.taker();
        assert_eq!(read(), Ok(()));
        drop(taker);
        assert_eq!(read(), Err(ENOENT));
        Ok(())
    }
}
