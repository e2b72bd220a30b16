// SPDX-License-Identifier: GPL-2.0

//! The record of a kernel queue's outstanding work requests.
//!
//! A consumer follows the ID in a completion as a pointer, and frees what it points to. So the ID
//! stays here, and drivers and devices get a cookie that redeems it at most once.
//!
//! A send or receive queue has a [`Ledger`], which is a ring. Posting holds its lock, and polling
//! that of the completion queue, so the two sides share only a [`Position`] each.

pub(crate) use super::pool::{
    Pool,
    SharedPool, //
};

use crate::{
    object::unlikely,
    support::sync::{
        IrqSaveGuard,
        IrqSaveLock,
        Position, //
    },
    wr::Cookie, //
};
use core::{
    cell::{
        Cell,
        UnsafeCell, //
    },
    marker::PhantomData, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

/// No device has deeper queues, and this bounds the memory that a driver can ask for.
pub(super) const MAX_DEPTH: u32 = 1 << 20;

/// From one cookie of a queue to the next. The lowest bit is the [`Side`].
pub(super) const STEP: u64 = 2;

/// Which of a queue pair's queues a cookie is from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Send = 0,
    Receive = 1,
}

impl Side {
    #[inline(always)]
    pub(crate) fn of(cookie: Cookie) -> Self {
        if cookie.0 % STEP == 0 {
            Self::Send
        } else {
            Self::Receive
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
pub(crate) struct Entry {
    pub(crate) id: u64,
    /// The total length of its scatter list.
    pub(crate) len: u32,
    /// An `enum ib_wc_opcode`.
    pub(crate) opcode: u8,
    /// Whether its success is reported.
    pub(crate) signalled: bool,
}

/// Where requests are recorded.
pub(crate) trait Record {
    /// Has `write` queue the request under a new cookie, and records `entry` if that succeeds.
    ///
    /// A full queue gives [`ENOMEM`].
    fn record(&mut self, entry: Entry, write: impl FnOnce(Cookie) -> Result) -> Result;
}

/// What becomes of a request that is posted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// It goes to the driver.
    Open,
    /// It is refused, as the queue pair is not ready.
    Closed,
    /// It goes to the driver, and if that refuses it, all requests are flushed.
    Failing,
    /// It is completed from here.
    Flushing,
}

/// # Invariants
///
/// - `slots` has a power of two of elements, and `mask` is one step fewer.
///   `room` is at most as many steps.
/// - The cookies from `retired` up to `posted` are outstanding, and span at most `room`. Their
///   slots are only read, by the one [`Redeemer`], which alone advances `retired`.
/// - The other slots, and `posted`, are written only with `mode` locked.
#[pin_data]
#[repr(C)]
pub(crate) struct Ledger {
    #[pin]
    mode: IrqSaveLock<Mode>,
    posted: Position,
    retired: Position,
    room: u64,
    mask: usize,
    slots: KVVec<UnsafeCell<Entry>>,
}

// SAFETY: By the type invariant, the two sides never use the same slot, and each is one thread.
unsafe impl Sync for Ledger {}

impl Ledger {
    /// Creates a closed ledger for `depth` requests, and the means to complete those.
    pub(crate) fn new(side: Side, depth: u32) -> Result<(Arc<Self>, Redeemer)> {
        Self::starting_at(side.first_cookie(), depth)
    }

    fn starting_at(first: u64, depth: u32) -> Result<(Arc<Self>, Redeemer)> {
        if depth > MAX_DEPTH {
            return Err(EINVAL);
        }
        let count = depth.next_power_of_two() as usize;
        let mut slots = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            slots.push(UnsafeCell::default(), GFP_KERNEL)?;
        }
        let (name, key) = lock_class!(c"rdma::Ledger");
        // INVARIANT: Nothing is outstanding, and this makes the one `Redeemer`.
        let ledger = pin_init!(Self {
            mode <- IrqSaveLock::new(Mode::Closed, name, key),
            posted: Position::new(first),
            retired: Position::new(first),
            room: u64::from(depth) * STEP,
            mask: (count - 1) * STEP as usize,
            slots,
        });
        let ledger = Arc::pin_init(ledger, GFP_KERNEL)?;
        Ok((ledger.clone(), Redeemer(ledger, PhantomData)))
    }

    #[inline(always)]
    fn slot(&self, cookie: u64) -> *mut Entry {
        let index = (cookie as usize & self.mask) / STEP as usize;
        // SAFETY: The mask is a whole number of steps, and leaves an index in range.
        unsafe {
            core::hint::assert_unchecked(self.mask % STEP as usize == 0);
            self.slots.get_unchecked(index).get()
        }
    }

    /// Starts a list of requests. None can be completed until the result is dropped.
    #[inline(always)]
    pub(crate) fn post(&self) -> Posting<'_> {
        let mode = self.mode.lock();
        // INVARIANT: No request has been added yet.
        Posting {
            ledger: self,
            next: self.posted.acquire(),
            mode,
        }
    }

    /// Changes the mode, unless the queue is being flushed.
    pub(crate) fn enter(&self, next: Mode) {
        let mut mode = self.mode.lock();
        if *mode != Mode::Flushing {
            *mode = next;
        }
    }
}

/// # Invariants
///
/// `mode` is that of `ledger`. The slots from `posted` up to `next` are filled, and within its
/// room.
pub(crate) struct Posting<'a> {
    ledger: &'a Ledger,
    next: u64,
    pub(crate) mode: IrqSaveGuard<'a, Mode>,
}

impl Record for Posting<'_> {
    #[inline(always)]
    fn record(&mut self, entry: Entry, write: impl FnOnce(Cookie) -> Result) -> Result {
        if self.next.wrapping_sub(self.ledger.retired.acquire()) >= self.ledger.room {
            return Err(unlikely(ENOMEM));
        }
        // SAFETY: With room left, the slot is not an outstanding one, and we hold the lock.
        unsafe { self.ledger.slot(self.next).write(entry) };
        write(Cookie(self.next))?;
        // INVARIANT: The slot was just filled.
        self.next = self.next.wrapping_add(STEP);
        Ok(())
    }
}

impl Drop for Posting<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.ledger.posted.release(self.next);
    }
}

/// Takes the requests of a [`Ledger`] off the record, on one thread at a time.
pub(crate) struct Redeemer(Arc<Ledger>, PhantomData<Cell<()>>);

impl Redeemer {
    /// Returns the oldest outstanding cookie, and the one after the latest.
    #[inline(always)]
    fn outstanding(&self) -> (u64, u64) {
        (self.0.retired.acquire(), self.0.posted.acquire())
    }

    pub(crate) fn is_empty(&self) -> bool {
        let (oldest, end) = self.outstanding();
        oldest == end
    }

    /// Returns whether a request is waiting for a completion of its own.
    pub(crate) fn is_owed(&self) -> bool {
        let (oldest, end) = self.outstanding();
        // SAFETY: The cookies up to the end are outstanding.
        unsafe { self.any_signalled(oldest, end.wrapping_sub(oldest)) }
    }

    /// # Safety
    ///
    /// The cookies from `oldest` on, and less than `distance` from it, must be outstanding.
    unsafe fn any_signalled(&self, oldest: u64, distance: u64) -> bool {
        // SAFETY: Nothing writes the slot of an outstanding cookie.
        let entry = |step| unsafe { self.0.slot(oldest.wrapping_add(step * STEP)).read() };
        (0..distance / STEP).any(|step| entry(step).signalled)
    }

    /// Does what [`Self::redeem`] does, in the usual case: for the oldest request, if that is
    /// signalled and has room for `len` bytes.
    #[inline(always)]
    pub(crate) fn redeem_oldest(&self, cookie: Cookie, len: u32) -> Option<Entry> {
        let ledger = &*self.0;
        let oldest = cookie.0;
        if ledger.retired.acquire() != oldest || ledger.posted.acquire() == oldest {
            return None;
        }
        // SAFETY: The cookie is outstanding, so nothing writes its slot.
        let entry = unsafe { ledger.slot(oldest).read() };
        if !entry.signalled || len > entry.len {
            return None;
        }
        ledger.retired.release(oldest.wrapping_add(STEP));
        Some(Entry {
            signalled: true,
            ..entry
        })
    }

    /// Takes the request of `cookie` off the record, and the earlier ones with it.
    ///
    /// Nothing changes on an error: [`EINVAL`] if the request is not outstanding or is not one
    /// whose success is reported, and [`EPROTO`] if an earlier one is still owed its completion.
    pub(crate) fn redeem(&self, cookie: Cookie, succeeded: bool) -> Result<Entry> {
        let find = || {
            let (oldest, end) = self.outstanding();
            let distance = cookie.0.wrapping_sub(oldest);
            (distance < end.wrapping_sub(oldest) && distance % STEP == 0)
                .then_some((oldest, distance))
        };
        // A device can be quicker than the rest of the list. Its consumer still needs that.
        let found = find().or_else(|| {
            drop(self.0.mode.lock());
            find()
        });
        let (oldest, distance) = found.ok_or(EINVAL)?;

        // SAFETY: Every cookie up to this one is outstanding, so nothing writes its slot.
        let (entry, passes_over) = unsafe {
            (
                self.0.slot(cookie.0).read(),
                self.any_signalled(oldest, distance),
            )
        };
        if succeeded && !entry.signalled {
            return Err(EINVAL);
        }
        if passes_over {
            return Err(EPROTO);
        }
        self.0.retired.release(cookie.0.wrapping_add(STEP));
        Ok(entry)
    }

    /// Takes the queue away from its driver.
    pub(crate) fn start_flushing(&self) {
        self.0.enter(Mode::Flushing);
    }

    /// Takes the oldest request off the record.
    pub(crate) fn next_flushed(&self) -> Option<Entry> {
        let (oldest, end) = self.outstanding();
        (oldest != end).then(|| self.redeem(Cookie(oldest), false).ok())?
    }

    /// Forgets the requests of a queue pair that was reset, and closes the queue.
    pub(crate) fn reset(&self) {
        let mut mode = self.0.mode.lock();
        *mode = Mode::Closed;
        self.0.retired.release(self.0.posted.acquire());
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_ledger)]
pub(super) mod tests {
    use super::*;

    pub(crate) fn record(book: &mut impl Record, id: u64, signalled: bool) -> Result<Cookie> {
        let mut issued = Cookie(0);
        book.record(
            Entry {
                id,
                signalled,
                ..Default::default()
            },
            |cookie| {
                issued = cookie;
                Ok(())
            },
        )?;
        Ok(issued)
    }

    struct Queue(Arc<Ledger>, Redeemer);

    impl Queue {
        fn new(depth: u32) -> Result<Self> {
            Ledger::new(Side::Send, depth).map(|(ledger, redeemer)| Self(ledger, redeemer))
        }

        fn post(&self, id: u64, signalled: bool) -> Result<Cookie> {
            record(&mut self.0.post(), id, signalled)
        }

        /// Tries both ways, as a poll does.
        fn redeem(&self, cookie: Cookie) -> Option<u64> {
            let entry = self
                .1
                .redeem_oldest(cookie, 0)
                .or_else(|| self.1.redeem(cookie, true).ok());
            entry.map(|entry| entry.id)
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
        let early = queue.1.redeem_oldest(cookie, 0);
        drop(posting);
        assert_eq!((early, queue.redeem(cookie)), (None, Some(1)));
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
        let refused = queue.0.post().record(Entry::default(), |_| Err(EIO));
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
        let new = queue.post(2, true)?;
        assert_eq!([old, new].map(|it| queue.redeem(it)), [None, Some(2)]);
        Ok(())
    }

    #[test]
    fn cookies_wrap() -> Result {
        let (ledger, redeemer) = Ledger::starting_at(u64::MAX - 3, 3)?;
        let queue = Queue(ledger, redeemer);
        let cookies = [
            queue.post(1, true)?,
            queue.post(2, false)?,
            queue.post(3, true)?,
        ];
        assert_eq!(cookies.map(|it| queue.redeem(it)), [Some(1), None, Some(3)]);
        Ok(())
    }
}
