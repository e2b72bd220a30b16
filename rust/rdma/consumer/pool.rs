// SPDX-License-Identifier: GPL-2.0

//! The record of a shared receive queue, whose requests complete in any order and on many queues.

use super::{
    ledger::{
        slot_of,
        Entry,
        Record,
        Side,
        MAX_DEPTH,
        STEP, //
    },
    payload::{
        Lender,
        Loans,
        Payloads,
        Taker, //
    }, //
};
use crate::common::request::{
    Cookie,
    Sge, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};

/// The low bits of a cookie name its slot. The others are a generation, which moves on with each
/// use of the slot, so that a spent cookie does not match the request that has taken its place.
pub(crate) struct Pool {
    /// The outstanding requests, in a power of two of slots.
    slots: KVVec<Option<(Cookie, Entry)>>,
    /// The next cookie of each slot that can take a request.
    free: KVVec<Cookie>,
    loans: Option<Arc<Loans>>,
}

pub(super) type SharedPool = Arc<SpinLockIrq<Pool>>;

/// A kernel consumer's shared receive queue. Dropping it may sleep.
pub(crate) struct Srq {
    lender: Option<Lender>,
    pub(super) pool: SharedPool,
}

impl Srq {
    /// `payloads` are new, and are there on a software device.
    pub(crate) fn new(depth: u32, max_sge: u32, payloads: Option<Payloads>) -> Result<Self> {
        let mut pool = Pool::new(depth)?;
        let lender = payloads.map(|it| Lender(it.0));
        if let Some(lender @ Lender(loans)) = &lender {
            lender.share();
            loans.open(Side::Receive, depth, max_sge)?;
            pool.loans = Some(loans.clone());
        }
        let (name, key) = lock_class!(c"rdma::Pool");
        let pool = Arc::pin_init(SpinLockIrq::new(pool, name, key), GFP_KERNEL)?;
        Ok(Self { lender, pool })
    }

    /// Returns what each of the queue's queue pairs holds, on a software device.
    pub(super) fn taker(&self) -> Option<Taker> {
        self.lender.as_ref().map(Lender::taker)
    }

    /// Has `post` record a list of requests.
    #[inline]
    pub(crate) fn post<R>(&self, post: impl FnOnce(&mut Pool) -> R) -> R {
        post(&mut self.pool.lock())
    }
}

impl Pool {
    fn new(depth: u32) -> Result<Self> {
        Self::starting_at(Side::Receive.first_cookie(), depth)
    }

    fn starting_at(first: u64, depth: u32) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(EINVAL);
        }
        let mut free = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for step in (0..u64::from(depth)).rev() {
            free.push(Cookie(first.wrapping_add(step * STEP)), GFP_KERNEL)?;
        }
        let slots = KVVec::from_elem(None, depth.next_power_of_two() as usize, GFP_KERNEL)?;
        Ok(Self {
            slots,
            free,
            loans: None,
        })
    }

    #[inline]
    fn slot(&mut self, cookie: Cookie) -> &mut Option<(Cookie, Entry)> {
        let index = slot_of(cookie, self.slots.len());
        &mut self.slots[index]
    }

    /// Takes the request of `cookie` off the record. One that is not outstanding gives [`EINVAL`].
    pub(super) fn redeem(&mut self, cookie: Cookie) -> Result<Entry> {
        let (_, entry) = self
            .slot(cookie)
            .take_if(|(issued, _)| *issued == cookie)
            .ok_or(EINVAL)?;
        self.loans.iter().for_each(|it| it.recall(cookie));
        let next = Cookie(cookie.0.wrapping_add(self.slots.len() as u64 * STEP));
        // There is room, as the slot was not in the list.
        self.free.push_within_capacity(next).or(Err(EINVAL))?;
        Ok(entry)
    }
}

impl Record for Pool {
    #[inline]
    unsafe fn record(
        &mut self,
        entry: Entry,
        sges: &[Sge],
        write: impl FnOnce(Cookie) -> Result,
    ) -> Result {
        let cookie = *self.free.last().ok_or(ENOMEM)?;
        if let Some(loans) = &self.loans {
            // SAFETY: The caller vouches for the request. It is recalled below, when it is
            // redeemed, or when the queue is dropped.
            unsafe { loans.lend(cookie, entry.opcode, sges) };
        }
        write(cookie).inspect_err(|_| self.loans.iter().for_each(|it| it.recall(cookie)))?;
        self.free.pop();
        *self.slot(cookie) = Some((cookie, entry));
        Ok(())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_pool)]
mod tests {
    use super::{
        super::ledger::tests::record,
        *, //
    };

    fn redeem(pool: &mut Pool, cookie: u64) -> Option<u64> {
        pool.redeem(Cookie(cookie)).ok().map(|entry| entry.id)
    }

    #[test]
    fn requests_complete_once_and_in_any_order() -> Result {
        let mut pool = Pool::new(2)?;
        let (first, second) = (record(&mut pool, 1, true)?.0, record(&mut pool, 2, true)?.0);
        assert_eq!(record(&mut pool, 3, true), Err(ENOMEM));
        assert_eq!(
            [second, first, first].map(|it| redeem(&mut pool, it)),
            [Some(2), Some(1), None]
        );
        assert!(record(&mut pool, 3, true).is_ok() && Pool::new(u32::MAX).is_err());
        Ok(())
    }

    #[test]
    fn a_cookie_stays_spent_when_its_slot_is_used_again() -> Result {
        for depth in [1, 3, 4] {
            let mut pool = Pool::new(depth)?;
            let mut spent = KVec::new();
            for id in 0..10 {
                let cookie = record(&mut pool, id, true)?.0;
                assert!(spent.iter().all(|&it| redeem(&mut pool, it).is_none()));
                assert_eq!(redeem(&mut pool, cookie), Some(id));
                spent.push(cookie, GFP_KERNEL)?;
            }
        }
        Ok(())
    }

    #[test]
    fn cookies_wrap() -> Result {
        let mut pool = Pool::starting_at(u64::MAX - 10, 3)?;
        for _ in 0..3 {
            let mut post = |id| record(&mut pool, id, true).map(|cookie| cookie.0);
            let cookies = [post(1)?, post(2)?, post(3)?];
            assert_eq!(post(4), Err(ENOMEM));
            assert_eq!(cookies.map(|it| redeem(&mut pool, it)), [1, 2, 3].map(Some));
        }
        Ok(())
    }

    #[test]
    fn forged_and_foreign_cookies_fail() -> Result {
        let mut pool = Pool::new(4)?;
        let foreign = record(&mut Pool::new(4)?, 1, true)?.0;
        let own = record(&mut pool, 2, true)?.0;
        for cookie in [foreign, own + 1, own + 2, own + 8, own - 2, own + (1 << 33)] {
            assert_eq!(redeem(&mut pool, cookie), None);
        }
        assert_eq!(redeem(&mut pool, own), Some(2));
        Ok(())
    }
}
