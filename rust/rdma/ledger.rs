// SPDX-License-Identifier: GPL-2.0

//! The record of a kernel queue's outstanding work requests.
//!
//! A consumer follows the ID in a completion as a pointer, and frees what it points to. So the ID
//! stays here, and drivers and devices get a cookie that redeems it at most once.

use crate::{
    bindings,
    wr::Cookie, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLockIrq, //
    }, //
};

/// No device has deeper queues, and this bounds the memory that a driver can ask for.
const MAX_DEPTH: u32 = 1 << 20;

/// What is remembered of a work request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) id: u64,
    /// The total length of its scatter list.
    pub(crate) len: u32,
    pub(crate) opcode: bindings::ib_wc_opcode,
    /// Whether its success is reported.
    pub(crate) signalled: bool,
}

enum Order {
    /// Requests complete as they were posted. The sequence numbers of `head..tail` are outstanding.
    Posted { head: u32, tail: u32, depth: u32 },
    /// Requests complete in any order. The slots in `free` are not outstanding.
    Any { free: KVVec<u32> },
}

pub(crate) struct Ledger {
    /// The top half of each cookie, which tells this ledger's from those of others.
    tag: u32,
    slots: KVVec<Option<Entry>>,
    order: Order,
    /// Whether requests are completed from here, and no longer reach the driver.
    flushing: bool,
}

pub(crate) type SharedLedger = Arc<SpinLockIrq<Ledger>>;

impl Ledger {
    /// Creates the ledger of a send or receive queue.
    pub(crate) fn in_order(depth: u32) -> Result<Self> {
        // A power of two, so that sequence numbers keep their slot when they wrap.
        let slots = Self::checked(depth)?.next_power_of_two();
        Self::new(
            slots,
            Order::Posted {
                head: 0,
                tail: 0,
                depth,
            },
        )
    }

    /// Creates the ledger of a shared receive queue.
    pub(crate) fn any_order(depth: u32) -> Result<Self> {
        let mut free = KVVec::with_capacity(Self::checked(depth)? as usize, GFP_KERNEL)?;
        for slot in (0..depth).rev() {
            free.push(slot, GFP_KERNEL)?;
        }
        Self::new(depth, Order::Any { free })
    }

    fn checked(depth: u32) -> Result<u32> {
        (depth <= MAX_DEPTH).then_some(depth).ok_or(EINVAL)
    }

    fn new(slots: u32, order: Order) -> Result<Self> {
        static NEXT_TAG: Atomic<u32> = Atomic::new(1);

        Ok(Self {
            tag: NEXT_TAG.fetch_add(1, Relaxed),
            slots: KVVec::from_elem(None, slots as usize, GFP_KERNEL)?,
            order,
            flushing: false,
        })
    }

    pub(crate) fn share(self) -> Result<SharedLedger> {
        let (name, key) = lock_class!(c"rdma::Ledger");
        Arc::pin_init(SpinLockIrq::new(self, name, key), GFP_KERNEL)
    }

    /// Returns the slot of an outstanding request, if `cookie` can be for one.
    #[inline]
    fn slot(&self, cookie: Cookie) -> Option<usize> {
        let (tag, number) = ((cookie.0 >> 32) as u32, cookie.0 as u32);
        match self.order {
            _ if tag != self.tag => None,
            Order::Posted { head, tail, .. } => (number.wrapping_sub(head)
                < tail.wrapping_sub(head))
            .then(|| number as usize & (self.slots.len() - 1)),
            Order::Any { .. } => Some(number as usize),
        }
    }

    /// Has `post` queue a request under a new cookie, and records it if that succeeds.
    ///
    /// A full queue gives [`ENOMEM`].
    #[inline]
    pub(crate) fn record(&mut self, post: impl FnOnce(Cookie) -> Result<Entry>) -> Result {
        let tag = u64::from(self.tag) << 32;
        let post = |number: u32| post(Cookie(tag | u64::from(number)));

        let (slot, entry) = match &mut self.order {
            Order::Posted { head, tail, depth } => {
                if tail.wrapping_sub(*head) >= *depth {
                    return Err(ENOMEM);
                }
                let recorded = (*tail as usize & (self.slots.len() - 1), post(*tail)?);
                *tail = tail.wrapping_add(1);
                recorded
            }
            Order::Any { free } => {
                let slot = *free.last().ok_or(ENOMEM)?;
                let recorded = (slot as usize, post(slot)?);
                free.pop();
                recorded
            }
        };
        self.slots[slot] = Some(entry);
        Ok(())
    }

    /// Takes the request of `cookie` off the record. In an ordered queue, earlier ones go with it.
    ///
    /// Nothing changes on an error: [`EINVAL`] if the request is not outstanding or is not one whose
    /// success is reported, and [`EPROTO`] if an earlier one is still owed its completion.
    #[inline]
    pub(crate) fn redeem(&mut self, cookie: Cookie, succeeded: bool) -> Result<Entry> {
        let (slot, number) = (self.slot(cookie).ok_or(EINVAL)?, cookie.0 as u32);
        let entry = self.slots.get(slot).copied().flatten();
        let entry = entry
            .filter(|entry| entry.signalled || !succeeded)
            .ok_or(EINVAL)?;
        match &mut self.order {
            Order::Posted { head, .. } => {
                let mask = self.slots.len() - 1;
                let is_owed = |earlier| {
                    self.slots[head.wrapping_add(earlier) as usize & mask]
                        .is_some_and(|it| it.signalled)
                };
                if (0..number.wrapping_sub(*head)).any(is_owed) {
                    return Err(EPROTO);
                }
                *head = number.wrapping_add(1);
            }
            // There is room, as the slot was not in the list.
            Order::Any { free } => free.push_within_capacity(number).or(Err(EINVAL))?,
        }
        self.slots[slot] = None;
        Ok(entry)
    }

    /// Takes a send or receive queue away from its driver. A shared queue outlasts a queue pair.
    pub(crate) fn start_flushing(&mut self) {
        self.flushing = matches!(self.order, Order::Posted { .. });
    }

    #[inline]
    pub(crate) fn is_flushing(&self) -> bool {
        self.flushing
    }

    /// Takes the oldest request off the record, if the queue is being flushed.
    pub(crate) fn next_flushed(&mut self) -> Option<Entry> {
        match &mut self.order {
            Order::Posted { head, tail, .. } if self.flushing && head != tail => {
                let slot = *head as usize & (self.slots.len() - 1);
                *head = head.wrapping_add(1);
                self.slots[slot].take()
            }
            _ => None,
        }
    }

    /// Forgets the requests of a queue pair that was reset. A shared queue keeps its own.
    pub(crate) fn reset(&mut self) {
        if let Order::Posted { head, tail, .. } = &mut self.order {
            *head = *tail;
        }
        self.flushing = false;
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_ledger)]
mod tests {
    use super::*;

    fn post(ledger: &mut Ledger, id: u64, signalled: bool) -> Result<Cookie> {
        let mut issued = Cookie(0);
        ledger.record(|cookie| {
            issued = cookie;
            Ok(Entry {
                id,
                signalled,
                ..Default::default()
            })
        })?;
        Ok(issued)
    }

    fn redeem(ledger: &mut Ledger, cookie: Cookie) -> Option<u64> {
        ledger.redeem(cookie, true).ok().map(|entry| entry.id)
    }

    #[test]
    fn a_cookie_redeems_once() -> Result {
        for mut ledger in [Ledger::in_order(4)?, Ledger::any_order(4)?] {
            let cookie = post(&mut ledger, 7, true)?;
            assert_eq!(redeem(&mut ledger, cookie), Some(7));
            assert_eq!(redeem(&mut ledger, cookie), None);
        }
        Ok(())
    }

    #[test]
    fn forged_and_foreign_cookies_fail() -> Result {
        for mut ledger in [Ledger::in_order(4)?, Ledger::any_order(4)?] {
            let foreign = post(&mut Ledger::in_order(4)?, 1, true)?;
            let own = post(&mut ledger, 2, true)?;
            for cookie in [
                foreign.0,
                own.0 + 1,
                own.0 + 4,
                own.0 | 0xffff_ffff,
                u64::MAX,
            ] {
                assert_eq!(redeem(&mut ledger, Cookie(cookie)), None);
            }
            assert_eq!(redeem(&mut ledger, own), Some(2));
        }
        Ok(())
    }

    #[test]
    fn a_completion_retires_earlier_requests() -> Result {
        let mut ledger = Ledger::in_order(2)?;
        let first = post(&mut ledger, 1, false)?;
        let second = post(&mut ledger, 2, true)?;
        assert_eq!(redeem(&mut ledger, second), Some(2));
        assert_eq!(ledger.redeem(first, false), Err(EINVAL));
        post(&mut ledger, 3, true)?;
        post(&mut ledger, 4, true)?;
        Ok(())
    }

    #[test]
    fn a_signalled_request_cannot_be_passed_over() -> Result {
        let mut ledger = Ledger::in_order(2)?;
        let (first, second) = (post(&mut ledger, 1, true)?, post(&mut ledger, 2, true)?);
        assert_eq!(ledger.redeem(second, true), Err(EPROTO));
        assert_eq!(
            [first, second].map(|it| redeem(&mut ledger, it)),
            [Some(1), Some(2)]
        );
        Ok(())
    }

    #[test]
    fn an_unsignalled_request_can_only_fail() -> Result {
        let mut ledger = Ledger::in_order(1)?;
        let cookie = post(&mut ledger, 1, false)?;
        assert_eq!(ledger.redeem(cookie, true), Err(EINVAL));
        assert_eq!(ledger.redeem(cookie, false).map(|entry| entry.id), Ok(1));
        Ok(())
    }

    #[test]
    fn a_full_queue_refuses() -> Result {
        for mut ledger in [Ledger::in_order(3)?, Ledger::any_order(3)?] {
            assert_eq!(ledger.record(|_| Err(EIO)), Err(EIO));
            for id in 0..3 {
                post(&mut ledger, id, true)?;
            }
            assert_eq!(post(&mut ledger, 3, true), Err(ENOMEM));
        }
        assert_eq!(post(&mut Ledger::in_order(0)?, 0, true), Err(ENOMEM));
        assert!(Ledger::in_order(u32::MAX).is_err() && Ledger::any_order(u32::MAX).is_err());
        Ok(())
    }

    #[test]
    fn a_shared_queue_completes_in_any_order() -> Result {
        let mut ledger = Ledger::any_order(2)?;
        let (first, second) = (post(&mut ledger, 1, true)?, post(&mut ledger, 2, true)?);
        assert_eq!(redeem(&mut ledger, second), Some(2));
        ledger.reset();
        assert_eq!(redeem(&mut ledger, first), Some(1));
        Ok(())
    }

    #[test]
    fn a_reset_voids_cookies() -> Result {
        let mut ledger = Ledger::in_order(1)?;
        let old = post(&mut ledger, 1, true)?;
        ledger.reset();
        let new = post(&mut ledger, 2, true)?;
        assert_eq!(redeem(&mut ledger, old), None);
        assert_eq!(redeem(&mut ledger, new), Some(2));
        Ok(())
    }

    #[test]
    fn sequence_numbers_wrap() -> Result {
        let start = u32::MAX - 1;
        let mut ledger = Ledger::new(
            4,
            Order::Posted {
                head: start,
                tail: start,
                depth: 3,
            },
        )?;
        let cookies = [1, 2, 3].map(|id| post(&mut ledger, id, true));
        for (id, cookie) in (1..).zip(cookies) {
            assert_eq!(redeem(&mut ledger, cookie?), Some(id));
        }
        Ok(())
    }
}
