// SPDX-License-Identifier: GPL-2.0

//! The record of a kernel queue's outstanding work requests.
//!
//! A consumer follows the ID in a completion as a pointer, and frees what it points to. So the ID
//! stays here, and drivers and devices get a cookie that redeems it at most once.
//!
//! A send or receive queue has a [`Ledger`], which is a ring. Posting holds its lock, and polling
//! that of the completion queue, so the two sides share only a counter each.

use super::payload::Loans;
use crate::common::request::{
    Cookie,
    Sge, //
};
use core::cell::{
    Cell,
    UnsafeCell, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc,
        SpinLockIrq,
        SpinLockIrqGuard, //
    }, //
};

/// No device has deeper queues, and this bounds the memory that a driver can ask for.
pub(super) const MAX_DEPTH: u32 = 1 << 20;

/// From one cookie of a queue to the next. The lowest bit is the [`Side`].
pub(super) const STEP: u64 = 2;

/// Returns the place of `cookie` among a power of two of `slots`.
#[inline]
pub(super) fn slot_of(cookie: Cookie, slots: usize) -> usize {
    (cookie.0 / STEP) as usize & slots.wrapping_sub(1)
}

/// Returns the cookies of one queue from `first` up to `end`.
fn cookies(first: u64, end: u64) -> impl Iterator<Item = u64> {
    (0..end.wrapping_sub(first) / STEP).map(move |step| first.wrapping_add(step * STEP))
}

/// Which of a queue pair's queues a cookie is from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Send = 0,
    Receive = 1,
}

impl Side {
    #[inline]
    pub(super) fn of(cookie: Cookie) -> Self {
        match cookie.0 % STEP {
            0 => Self::Send,
            _ => Self::Receive,
        }
    }

    /// Returns the first cookie of a new queue. It is far from those of all recent ones.
    pub(super) fn first_cookie(self) -> u64 {
        static QUEUES: Atomic<u32> = Atomic::new(1);

        u64::from(QUEUES.fetch_add(1, Relaxed)).reverse_bits() | self as u64
    }
}

/// What is remembered of a work request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)] // The error of a `Result` then takes the place of `len`, and does not split `id`.
pub(crate) struct Entry {
    /// The total length of its scatter list.
    pub(crate) len: u32,
    /// An `enum ib_wc_opcode`.
    pub(crate) opcode: u8,
    /// Whether its success is reported.
    pub(crate) signalled: bool,
    /// Whether not even its failure is, as its consumer may have freed it.
    pub(crate) abandoned: bool,
    pub(crate) id: u64,
}

impl Entry {
    /// Returns whether the request can have a completion that says this.
    #[inline]
    fn may_end(&self, succeeded: bool) -> bool {
        self.signalled || !succeeded
    }
}

/// A list of requests that is being posted, with the queue locked. None completes until it ends.
pub(crate) trait Record {
    /// Has `write` hand a request to the driver under a new cookie, and records it if that
    /// succeeds. A full queue gives [`ENOMEM`].
    ///
    /// # Safety
    ///
    /// `entry` and `sges` must describe a consumer's request, which must be refused on an error.
    unsafe fn record(
        &mut self,
        entry: Entry,
        sges: &[Sge],
        write: impl FnOnce(Cookie) -> Result,
    ) -> Result;
}

/// What becomes of a request that is posted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// It goes to the driver.
    Open,
    /// It goes to the driver, and if that refuses it, all requests are flushed.
    Failing,
    /// It is refused, as the queue pair is not ready.
    Closed,
    /// It is completed from here.
    Flushing,
}

/// The side of a ledger that posts.
struct Poster {
    mode: Mode,
    next: u64,
    /// Where `next` would leave no room, when `retired` was last looked at.
    limit: u64,
}

/// # Invariants
///
/// - `slots` has a power of two of elements, and `room` is at most as many steps.
/// - The cookies from `retired` up to `posted` are outstanding. Their slots are only read, by the
///   one [`Redeemer`], which alone advances `retired`.
/// - The other slots, and `posted`, are written only with `poster` locked. Its `next` lies from
///   `posted` to its `limit`, which is at most `room` beyond `retired`.
#[pin_data]
pub(super) struct Ledger {
    #[pin]
    poster: SpinLockIrq<Poster>,
    posted: Atomic<u64>,
    retired: Atomic<u64>,
    room: u64,
    slots: KVVec<UnsafeCell<Entry>>,
    loans: Option<Arc<Loans>>,
}

// SAFETY: By the type invariant, the two sides never use the same slot, and each is one thread.
unsafe impl Sync for Ledger {}

impl Ledger {
    /// Creates a closed ledger for `depth` requests from the cookie `first` on, and the means to
    /// complete those.
    pub(super) fn new(
        first: u64,
        depth: u32,
        loans: Option<Arc<Loans>>,
    ) -> Result<(Arc<Self>, Redeemer)> {
        if depth > MAX_DEPTH {
            return Err(EINVAL);
        }
        let count = depth.next_power_of_two() as usize;
        let mut slots = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            slots.push(UnsafeCell::default(), GFP_KERNEL)?;
        }
        let (name, key) = lock_class!(c"rdma::Ledger");
        let poster = Poster {
            mode: Mode::Closed,
            next: first,
            limit: first,
        };
        // INVARIANT: Nothing is outstanding, and this makes the one `Redeemer`.
        let ledger = pin_init!(Self {
            poster <- SpinLockIrq::new(poster, name, key),
            posted: Atomic::new(first),
            retired: Atomic::new(first),
            room: u64::from(depth) * STEP,
            slots,
            loans,
        });
        let ledger = Arc::pin_init(ledger, GFP_KERNEL)?;
        let redeemer = Redeemer {
            ledger: ledger.clone(),
            oldest: Cell::new(first),
            end: Cell::new(first),
        };
        Ok((ledger, redeemer))
    }

    #[inline]
    fn slot(&self, cookie: u64) -> *mut Entry {
        let index = slot_of(Cookie(cookie), self.slots.len());
        // SAFETY: The index is masked to the length, which is a power of two by the type invariant.
        unsafe { self.slots.get_unchecked(index) }.get()
    }

    pub(super) fn has_places(&self) -> bool {
        self.room > 0
    }

    #[inline]
    pub(super) fn post(&self) -> Posting<'_> {
        Posting {
            ledger: self,
            poster: self.poster.lock(),
            written: false,
            withheld: false,
        }
    }

    /// Looks how much room the other side has made. None gives [`ENOMEM`].
    #[cold]
    fn find_room(&self, poster: &mut Poster) -> Result {
        poster.limit = self.retired.load(Acquire).wrapping_add(self.room);
        (poster.next != poster.limit).then_some(()).ok_or(ENOMEM)
    }

    /// Deals with a request that the driver has not got. Success leaves it for us to flush.
    #[cold]
    fn withhold(&self, poster: &mut Poster, error: Error) -> Result {
        if let Some(loans) = &self.loans {
            loans.refuse(Cookie(poster.next));
        }
        if matches!(poster.mode, Mode::Open | Mode::Closed) {
            return Err(error);
        }
        poster.mode = Mode::Flushing;
        // The request may be an invalidation, on which its consumer now relies.
        self.loans.iter().for_each(|loans| loans.fail());
        Ok(())
    }

    #[cold]
    fn abandon(&self, poster: &mut Poster) {
        let first = self.posted.load(Relaxed);
        for cookie in cookies(first, poster.next) {
            // SAFETY: The slot is not an outstanding one yet, and `poster` shows that we hold the
            // lock.
            let entry = unsafe { &mut *self.slot(cookie) };
            entry.abandoned = !entry.signalled;
        }
        if let Some(loans) = &self.loans {
            cookies(first, poster.next).for_each(|it| loans.recall(Cookie(it)));
            loans.fail();
        }
    }

    /// Changes the mode, unless the queue is being flushed.
    pub(super) fn enter(&self, next: Mode) {
        let mut poster = self.poster.lock();
        if poster.mode != Mode::Flushing {
            poster.mode = next;
        }
    }
}

/// # Invariants
///
/// `poster` is that of `ledger`. The slots from `posted` up to its `next` are filled.
pub(crate) struct Posting<'a> {
    ledger: &'a Ledger,
    poster: SpinLockIrqGuard<'a, Poster>,
    /// Whether the driver has taken a request.
    pub(super) written: bool,
    /// Whether one is left for us to flush.
    pub(super) withheld: bool,
}

impl Posting<'_> {
    /// Takes the memory of the list so far, and all registrations, out of a software device's
    /// reach. Its unsignalled requests get no completion.
    #[inline]
    pub(crate) fn abandon(&mut self) {
        self.ledger.abandon(&mut self.poster);
    }
}

impl Record for Posting<'_> {
    #[inline]
    unsafe fn record(
        &mut self,
        entry: Entry,
        sges: &[Sge],
        write: impl FnOnce(Cookie) -> Result,
    ) -> Result {
        let (ledger, poster) = (self.ledger, &mut *self.poster);
        if poster.next == poster.limit {
            ledger.find_room(poster)?;
        }
        let cookie = Cookie(poster.next);
        // SAFETY: Below the limit the slot is not an outstanding one, and we hold the lock.
        unsafe { ledger.slot(cookie.0).write(entry) };
        let result = match poster.mode {
            Mode::Open | Mode::Failing => {
                if let Some(loans) = &ledger.loans {
                    // SAFETY: The caller vouches for it. `withhold` or the redeemer recalls it.
                    unsafe { loans.lend(cookie, entry.opcode, sges) };
                }
                write(cookie)
            }
            Mode::Closed | Mode::Flushing => Err(EINVAL),
        };
        match result {
            Ok(()) => self.written = true,
            Err(error) => {
                ledger.withhold(poster, error)?;
                self.withheld = true;
            }
        }
        // INVARIANT: The slot was just filled, and is below the limit.
        poster.next = poster.next.wrapping_add(STEP);
        Ok(())
    }
}

impl Drop for Posting<'_> {
    #[inline]
    fn drop(&mut self) {
        self.ledger.posted.store(self.poster.next, Release);
    }
}

/// Takes the requests of a [`Ledger`] off the record, on one thread at a time.
///
/// # Invariants
///
/// `oldest` is the ledger's `retired`, and `end` is a value that its `posted` has had since.
pub(super) struct Redeemer {
    ledger: Arc<Ledger>,
    oldest: Cell<u64>,
    end: Cell<u64>,
}

impl Redeemer {
    /// Returns whether `cookie` is known to be outstanding.
    fn knows(&self, cookie: u64) -> bool {
        let oldest = self.oldest.get();
        let distance = cookie.wrapping_sub(oldest);
        distance < self.end.get().wrapping_sub(oldest) && distance % STEP == 0
    }

    /// Learns of the requests that were posted since the last look.
    fn catch_up(&self) {
        self.end.set(self.ledger.posted.load(Acquire));
    }

    /// Returns the request of `cookie`, if it is known to be outstanding.
    fn entry(&self, cookie: u64) -> Option<Entry> {
        self.knows(cookie).then(|| {
            // SAFETY: Nothing writes the slot of an outstanding cookie.
            unsafe { self.ledger.slot(cookie).read() }
        })
    }

    /// Returns the cookies from the oldest up to `end`.
    fn before(&self, end: u64) -> impl Iterator<Item = u64> {
        cookies(self.oldest.get(), end)
    }

    /// Returns whether a request before `end` is waiting for a completion of its own.
    fn owes_before(&self, end: u64) -> bool {
        self.before(end)
            .filter_map(|it| self.entry(it))
            .any(|it| it.signalled)
    }

    /// Takes the requests before `end` off the record. They must be known to be outstanding.
    #[inline]
    fn retire_before(&self, end: u64) {
        if let Some(loans) = &self.ledger.loans {
            self.recall_before(loans, end);
        }
        // INVARIANT: Both move together.
        self.oldest.set(end);
        self.ledger.retired.store(end, Release);
    }

    #[cold]
    fn recall_before(&self, loans: &Loans, end: u64) {
        self.before(end).for_each(|it| loans.recall(Cookie(it)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.catch_up();
        self.oldest == self.end
    }

    /// Returns whether a request is waiting for a completion of its own.
    pub(super) fn is_owed(&self) -> bool {
        self.catch_up();
        self.owes_before(self.end.get())
    }

    /// Succeeds if `cookie` is outstanding and may complete next, with the errors of `redeem`.
    #[cold]
    fn search(&self, cookie: u64, succeeded: bool) -> Result {
        self.catch_up();
        if !self.knows(cookie) {
            // A device can be quicker than the rest of the list. Its consumer still needs that.
            drop(self.ledger.poster.lock());
            self.catch_up();
        }
        self.entry(cookie)
            .filter(|it| it.may_end(succeeded))
            .ok_or(EINVAL)?;
        (!self.owes_before(cookie)).then_some(()).ok_or(EPROTO)
    }

    /// Takes the request of `cookie` off the record, and the earlier ones with it.
    ///
    /// Nothing changes on an error: [`EINVAL`] if the request is not outstanding or is not one
    /// whose success is reported, and [`EPROTO`] if an earlier one is still owed its completion.
    #[inline]
    pub(super) fn redeem(&self, Cookie(cookie): Cookie, succeeded: bool) -> Result<Entry> {
        if cookie != self.oldest.get() || cookie == self.end.get() {
            self.search(cookie, succeeded)?;
        }
        // SAFETY: The cookie is outstanding, so nothing writes its slot.
        let entry = unsafe { self.ledger.slot(cookie).read() };
        if !entry.may_end(succeeded) {
            return Err(EINVAL);
        }
        self.retire_before(cookie.wrapping_add(STEP));
        Ok(entry)
    }

    /// Takes the queue away from its driver.
    pub(super) fn start_flushing(&self) {
        self.ledger.enter(Mode::Flushing);
    }

    /// Takes the oldest request off the record.
    pub(super) fn next_flushed(&self) -> Option<Entry> {
        let oldest = self.oldest.get();
        self.catch_up();
        self.entry(oldest)
            .inspect(|_| self.retire_before(oldest.wrapping_add(STEP)))
    }

    /// Forgets the requests of a queue pair that was reset, and closes the queue.
    pub(super) fn reset(&self) {
        let mut poster = self.ledger.poster.lock();
        poster.mode = Mode::Closed;
        self.catch_up();
        self.retire_before(self.end.get());
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_ledger)]
pub(super) mod tests {
    use super::*;

    pub(crate) fn record(book: &mut impl Record, id: u64, signalled: bool) -> Result<Cookie> {
        let mut issued = Cookie(0);
        let entry = Entry {
            id,
            signalled,
            ..Default::default()
        };
        let write = |cookie| {
            issued = cookie;
            Ok(())
        };
        // SAFETY: The request lends no memory, and no consumer gets its ID.
        unsafe { book.record(entry, &[], write) }?;
        Ok(issued)
    }

    struct Queue(Arc<Ledger>, Redeemer);

    impl Queue {
        fn starting_at(first: u64, depth: u32) -> Result<Self> {
            let (ledger, redeemer) = Ledger::new(first, depth, None)?;
            ledger.enter(Mode::Open);
            Ok(Self(ledger, redeemer))
        }

        fn new(depth: u32) -> Result<Self> {
            Self::starting_at(Side::Send.first_cookie(), depth)
        }

        fn post(&self, id: u64, signalled: bool) -> Result<Cookie> {
            record(&mut self.0.post(), id, signalled)
        }

        fn redeem(&self, cookie: Cookie) -> Option<u64> {
            self.1.redeem(cookie, true).ok().map(|entry| entry.id)
        }
    }

    #[test]
    fn a_cookie_redeems_once() -> Result {
        let queue = Queue::new(4)?;
        let cookie = queue.post(7, true)?;
        assert_eq!([cookie; 2].map(|it| queue.redeem(it)), [Some(7), None]);
        Ok(())
    }

    #[test]
    fn a_cookie_stays_spent_when_its_slot_is_used_again() -> Result {
        let queue = Queue::new(1)?;
        let spent = queue.post(1, true)?;
        assert_eq!(queue.redeem(spent), Some(1));
        let new = queue.post(2, true)?;
        assert_eq!(queue.1.redeem(spent, false), Err(EINVAL));
        assert_eq!([spent, new].map(|it| queue.redeem(it)), [None, Some(2)]);
        Ok(())
    }

    #[test]
    fn forged_and_foreign_cookies_fail() -> Result {
        let queue = Queue::new(4)?;
        let (foreign, own) = (Queue::new(4)?.post(1, true)?, queue.post(2, true)?);
        for cookie in [
            foreign.0,
            own.0 + 1,
            own.0 + 2,
            own.0 + 8,
            own.0 - 2,
            u64::MAX,
        ] {
            assert_eq!(queue.redeem(Cookie(cookie)), None);
        }
        assert_eq!(queue.redeem(own), Some(2));
        assert_eq!(queue.redeem(Cookie(own.0 + 2)), None);
        Ok(())
    }

    #[test]
    fn no_request_completes_while_its_list_is_read() -> Result {
        let queue = Queue::new(1)?;
        let mut posting = queue.0.post();
        let cookie = record(&mut posting, 1, true)?;
        let was_empty = queue.1.is_empty();
        drop(posting);
        assert_eq!((was_empty, queue.redeem(cookie)), (true, Some(1)));
        Ok(())
    }

    #[test]
    fn a_completion_retires_earlier_requests() -> Result {
        let queue = Queue::new(2)?;
        let (first, second) = (queue.post(1, false)?, queue.post(2, true)?);
        assert_eq!(queue.redeem(second), Some(2));
        assert_eq!(queue.1.redeem(first, false), Err(EINVAL));
        queue.post(3, true)?;
        queue.post(4, true)?;
        Ok(())
    }

    #[test]
    fn a_signalled_request_cannot_be_passed_over() -> Result {
        let queue = Queue::new(2)?;
        let (first, second) = (queue.post(1, true)?, queue.post(2, true)?);
        assert_eq!(queue.1.redeem(second, true), Err(EPROTO));
        assert_eq!(
            [first, second].map(|it| queue.redeem(it)),
            [Some(1), Some(2)]
        );
        Ok(())
    }

    #[test]
    fn an_unsignalled_request_can_only_fail() -> Result {
        let queue = Queue::new(1)?;
        let cookie = queue.post(1, false)?;
        assert_eq!(queue.redeem(cookie), None);
        assert_eq!(queue.1.redeem(cookie, false).map(|entry| entry.id), Ok(1));
        Ok(())
    }

    #[test]
    fn a_full_queue_refuses() -> Result {
        let queue = Queue::new(3)?;
        // SAFETY: The request lends no memory, and is refused.
        let refused = unsafe { queue.0.post().record(Entry::default(), &[], |_| Err(EIO)) };
        assert_eq!(refused, Err(EIO));
        for id in 0..3 {
            queue.post(id, true)?;
        }
        assert_eq!(queue.post(3, true), Err(ENOMEM));
        assert_eq!(Queue::new(0)?.post(0, true), Err(ENOMEM));
        assert!(Queue::new(u32::MAX).is_err());
        Ok(())
    }

    #[test]
    fn a_reset_voids_cookies() -> Result {
        let queue = Queue::new(1)?;
        let old = queue.post(1, true)?;
        queue.1.reset();
        queue.0.enter(Mode::Open);
        let new = queue.post(2, true)?;
        assert_eq!([old, new].map(|it| queue.redeem(it)), [None, Some(2)]);
        Ok(())
    }

    #[test]
    fn cookies_wrap() -> Result {
        let queue = Queue::starting_at(u64::MAX - 3, 3)?;
        let cookies = [
            queue.post(1, true)?,
            queue.post(2, false)?,
            queue.post(3, true)?,
        ];
        assert_eq!(cookies.map(|it| queue.redeem(it)), [Some(1), None, Some(3)]);
        Ok(())
    }
}
