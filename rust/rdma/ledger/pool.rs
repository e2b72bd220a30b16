// SPDX-License-Identifier: GPL-2.0

//! The record of a shared receive queue, whose requests complete in any order and on many queues.

use super::{
    Entry,
    Record,
    Side,
    MAX_DEPTH,
    STEP, //
};
use crate::wr::Cookie;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq,
        SpinLockIrqGuard, //
    }, //
};

pub(crate) struct Pool {
    first_cookie: u64,
    slots: KVVec<Option<Entry>>,
    /// The slots that are not outstanding.
    free: KVVec<u32>,
}

pub(crate) type SharedPool = Arc<SpinLockIrq<Pool>>;

impl Pool {
    pub(crate) fn share(depth: u32) -> Result<SharedPool> {
        let (name, key) = lock_class!(c"rdma::Pool");
        Arc::pin_init(SpinLockIrq::new(Self::new(depth)?, name, key), GFP_KERNEL)
    }

    fn new(depth: u32) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(EINVAL);
        }
        let mut free = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for slot in (0..depth).rev() {
            free.push(slot, GFP_KERNEL)?;
        }
        Ok(Self {
            first_cookie: Side::Receive.first_cookie(),
            slots: KVVec::from_elem(None, depth as usize, GFP_KERNEL)?,
            free,
        })
    }

    /// Takes the request of `cookie` off the record. One that is not outstanding gives [`EINVAL`].
    pub(crate) fn redeem(&mut self, cookie: Cookie) -> Result<Entry> {
        let distance = cookie.0.wrapping_sub(self.first_cookie);
        let slot = u32::try_from(distance / STEP)
            .ok()
            .filter(|_| distance % STEP == 0)
            .ok_or(EINVAL)?;
        let entry = self
            .slots
            .get_mut(slot as usize)
            .and_then(Option::take)
            .ok_or(EINVAL)?;
        // There is room, as the slot was not in the list.
        self.free.push_within_capacity(slot).or(Err(EINVAL))?;
        Ok(entry)
    }
}

impl Record for SpinLockIrqGuard<'_, Pool> {
    #[inline]
    fn record(&mut self, entry: Entry, write: impl FnOnce(Cookie) -> Result) -> Result {
        Pool::record(self, entry, write)
    }
}

impl Record for Pool {
    #[inline]
    fn record(&mut self, entry: Entry, write: impl FnOnce(Cookie) -> Result) -> Result {
        let slot = *self.free.last().ok_or(ENOMEM)?;
        write(Cookie(
            self.first_cookie.wrapping_add(u64::from(slot) * STEP),
        ))?;
        self.free.pop();
        self.slots[slot as usize] = Some(entry);
        Ok(())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_pool)]
mod tests {
    use super::{
        super::tests::record,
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
