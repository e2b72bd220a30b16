// SPDX-License-Identifier: GPL-2.0

//! Tests that put the real core and a consumer on top of a driver that misbehaves on request.

mod consumer;
mod device;
mod driver;

use kernel::prelude::*;

#[kunit_tests(rust_rdma_verbs)]
mod verbs {
    use super::{
        consumer::{
            with_consumer,
            Consumer,
            Qp, //
        },
        driver::{
            self,
            HANDLE, //
        }, //
    };
    use crate::{
        bindings,
        event::QpEvent,
        support::kunit::await_that,
        wc::{
            Completion,
            Status, //
        },
        wr::Cookie, //
    };
    use kernel::prelude::*;

    fn success(cookie: Cookie) -> Completion {
        Completion::new(HANDLE, cookie, Status::Success)
    }

    fn id(wc: &bindings::ib_wc) -> u64 {
        // SAFETY: Any eight bytes are a valid ID.
        unsafe { wc.__bindgen_anon_1.wr_id }
    }

    /// Their IDs count from 1.
    fn post_four_receives(consumer: &Consumer<'_>, qp: &Qp<'_>) -> Result<[Cookie; 4]> {
        let mut cookies = [Cookie(0); 4];
        for (id, cookie) in (1..).zip(&mut cookies) {
            qp.post_receives(&[id], 1).map_err(|(error, _)| error)?;
            *cookie = consumer.state().last_cookie;
        }
        Ok(cookies)
    }

    /// Has the driver report `completion`. Returns what the driver and the consumer were told.
    fn report(
        consumer: &Consumer<'_>,
        completion: Completion,
    ) -> (Result, Option<bindings::ib_wc>) {
        consumer.state().pending = Some(completion);
        let wc = consumer.poll();
        (consumer.state().pushed.take().unwrap_or(Err(EAGAIN)), wc)
    }

    #[test]
    fn a_completion_names_its_request_once() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(2)?;
            assert_eq!(qp.post_receives(&[0xfeed], 1), Ok(()));
            let cookie = consumer.state().last_cookie;

            let (pushed, wc) = report(consumer, success(cookie));
            let wc = wc.ok_or(ENODATA)?;
            assert_eq!(
                (pushed, wc.qp, wc.opcode),
                (Ok(()), qp.as_raw(), bindings::IB_WC_RECV)
            );
            assert_eq!(id(&wc), 0xfeed);

            let (pushed, wc) = report(consumer, success(cookie));
            assert!(pushed == Err(EINVAL) && wc.is_none());
            Ok(())
        })
    }

    #[test]
    fn a_driver_cannot_invent_a_completion() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(2)?;
            assert_eq!(qp.post_receives(&[0xfeed], 1), Ok(()));
            let cookie = consumer.state().last_cookie;

            let (pushed, wc) = report(consumer, success(Cookie(0xfeed)));
            assert!(pushed == Err(EINVAL) && wc.is_none());
            let (pushed, wc) = report(
                consumer,
                Completion::new(HANDLE + 1, cookie, Status::Success),
            );
            assert!(pushed == Err(ENOENT) && wc.is_none());
            Ok(())
        })
    }

    #[test]
    fn nothing_completes_before_the_queue_pair_is_ready() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_unconnected_qp(4)?;
            let [first, second, ..] = post_four_receives(consumer, &qp)?;
            assert!(report(consumer, success(first)).1.is_none());
            qp.enter(bindings::IB_QPS_RTR)?;
            assert_eq!(
                report(consumer, success(second)).1.as_ref().map(id),
                Some(2)
            );
            Ok(())
        })
    }

    #[test]
    fn one_poll_has_the_drivers_completions_and_then_the_flushed_ones() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(4)?;
            let [first, second, ..] = post_four_receives(consumer, &qp)?;
            consumer.state().refuse_changes = true;
            qp.enter(bindings::IB_QPS_ERR)?;
            // This leaves no room for the flush.
            assert_eq!(report(consumer, success(first)).0, Ok(()));

            consumer.state().pending = Some(success(second));
            let polled = consumer.poll_up_to::<4>().map(|wc| (id(&wc), wc.status));
            assert!(polled.eq([
                (2, bindings::IB_WC_SUCCESS),
                (3, bindings::IB_WC_WR_FLUSH_ERR),
                (4, bindings::IB_WC_WR_FLUSH_ERR),
            ]));
            Ok(())
        })
    }

    #[test]
    fn a_list_stops_at_its_first_failure() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(2)?;
            assert_eq!(qp.post_receives(&[1], 2), Err((EINVAL, 0)));
            assert_eq!(consumer.state().doorbells, 0);
            assert_eq!(qp.post_receives(&[1, 2, 3], 1), Err((ENOMEM, 2)));
            assert_eq!(consumer.state().doorbells, 1);
            Ok(())
        })
    }

    #[test]
    fn completions_end_with_a_reset_and_with_the_queue_pair() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(1)?;
            assert_eq!(qp.post_receives(&[1], 1), Ok(()));
            let before_reset = consumer.state().last_cookie;
            qp.enter(bindings::IB_QPS_RESET)?;
            assert_eq!(qp.post_receives(&[2], 1), Err((EINVAL, 0)));
            qp.enter(bindings::IB_QPS_INIT)?;
            assert_eq!(qp.post_receives(&[2], 1), Ok(()));
            let before_destroy = consumer.state().last_cookie;
            assert_eq!(report(consumer, success(before_reset)).0, Err(EINVAL));

            drop(qp);
            assert_eq!(consumer.state().purges, 2);
            assert_eq!(report(consumer, success(before_destroy)).0, Err(ENOENT));
            let _successor = consumer.create_qp(1)?;
            assert_eq!(report(consumer, success(before_destroy)).0, Err(EINVAL));
            Ok(())
        })
    }

    /// Polls the queue dry, and returns the IDs of the requests that were flushed.
    fn flushed(consumer: &Consumer<'_>) -> Result<KVec<u64>> {
        let mut ids = KVec::new();
        while let Some(wc) = consumer
            .poll()
            .filter(|wc| wc.status == bindings::IB_WC_WR_FLUSH_ERR)
        {
            ids.push(id(&wc), GFP_KERNEL)?;
        }
        Ok(ids)
    }

    fn flushed_once_announced(consumer: &Consumer<'_>) -> Result<KVec<u64>> {
        await_that(|| consumer.handler_calls() > 0)?;
        flushed(consumer)
    }

    #[test]
    fn a_drain_works_whatever_the_driver_refuses() -> Result {
        for refuse_changes in [true, false] {
            with_consumer(|consumer| {
                let qp = consumer.create_qp(2)?;
                consumer.arm();
                assert_eq!(qp.post_receives(&[1], 1), Ok(()));
                let withheld = consumer.state().last_cookie;

                consumer.state().refuse_changes = refuse_changes;
                consumer.state().refuse_requests = !refuse_changes;
                assert_eq!(qp.enter(bindings::IB_QPS_ERR), Ok(()));
                assert_eq!(qp.post_receives(&[2], 1), Ok(()));
                assert_eq!(flushed_once_announced(consumer)?, [1, 2]);
                assert!(matches!(
                    report(consumer, success(withheld)),
                    (Ok(()), None)
                ));
                Ok(())
            })?;
        }
        Ok(())
    }

    #[test]
    fn a_drain_ends_though_the_device_keeps_silent() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(2)?;
            consumer.arm();
            assert_eq!(qp.post_receives(&[1], 1), Ok(()));
            qp.enter(bindings::IB_QPS_ERR)?;
            assert_eq!(qp.post_receives(&[2], 1), Ok(()));
            assert_eq!(consumer.state().doorbells, 2);
            assert_eq!(flushed_once_announced(consumer)?, [1, 2]);
            Ok(())
        })
    }

    #[test]
    fn a_dead_device_flushes_all_requests() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(2)?;
            consumer.arm();
            assert_eq!(qp.post_receives(&[1, 2], 1), Ok(()));
            let events = consumer.state().device_events.take().ok_or(ENODATA)?;
            events.fatal();
            assert_eq!(flushed_once_announced(consumer)?, [1, 2]);
            assert_eq!(qp.post_receives(&[3], 1), Ok(()));
            assert_eq!(flushed(consumer)?, [3]);
            assert_eq!(consumer.state().doorbells, 1);
            Ok(())
        })
    }

    #[test]
    fn a_flush_waits_until_the_queue_pair_is_ready_or_fails() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_unconnected_qp(2)?;
            assert_eq!(qp.post_receives(&[1, 2], 1), Ok(()));
            let second = consumer.state().last_cookie;
            assert!(matches!(report(consumer, success(second)), (Err(_), None)));
            qp.enter(bindings::IB_QPS_ERR)?;
            assert_eq!(flushed(consumer)?, [1, 2]);
            Ok(())
        })
    }

    #[test]
    fn a_lost_completion_flushes_the_queue_pair() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(2)?;
            assert_eq!(qp.post_receives(&[1, 2], 1), Ok(()));
            let second = consumer.state().last_cookie;
            let (pushed, first) = report(consumer, success(second));
            assert_eq!(pushed, Err(EPROTO));
            assert_eq!(
                first.map(|wc| wc.status),
                Some(bindings::IB_WC_WR_FLUSH_ERR)
            );
            assert_eq!(flushed(consumer)?, [2]);
            Ok(())
        })
    }

    #[test]
    fn a_connection_is_established_only_while_it_is_wanted() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(1)?;
            let events = consumer.state().qp_events.take().ok_or(ENODATA)?;
            for (state, calls) in [
                (bindings::IB_QPS_INIT, 0),
                (bindings::IB_QPS_RTR, 1),
                (bindings::IB_QPS_ERR, 1),
            ] {
                qp.enter(state)?;
                events.report(QpEvent::Established);
                assert_eq!(consumer.handler_calls(), calls);
            }
            Ok(())
        })
    }

    #[test]
    fn events_end_with_their_object() -> Result {
        with_consumer(|consumer| {
            let qp = consumer.create_qp(1)?;
            let events = consumer.state().qp_events.take().ok_or(ENODATA)?;
            events.report(QpEvent::AccessError);
            assert_eq!(consumer.handler_calls(), 1);
            drop(qp);
            events.report(QpEvent::Fatal);
            assert_eq!(consumer.handler_calls(), 1);
            Ok(())
        })
    }

    #[test]
    fn a_queue_is_notified_only_once_it_is_armed_and_in_use() -> Result {
        for arm_first in [true, false] {
            with_consumer(|consumer| {
                let events = consumer.state().cq_events.take().ok_or(ENODATA)?;
                let mut qp = None;
                for arm in [arm_first, !arm_first] {
                    events.completion();
                    assert_eq!(consumer.handler_calls(), 0);
                    match arm {
                        true => consumer.arm(),
                        false => qp = Some(consumer.create_qp(1)?),
                    }
                }
                events.completion();
                assert!(qp.is_some() && consumer.handler_calls() == 1);
                Ok(())
            })?;
        }
        Ok(())
    }

    #[test]
    fn a_queue_pair_that_breaks_its_contract_is_dropped() -> Result {
        with_consumer(|consumer| {
            assert_eq!(
                consumer.create_qp(driver::MAX_DEPTH + 1).err(),
                Some(EINVAL)
            );
            consumer.state().extra_sges = u32::MAX;
            assert_eq!(consumer.create_qp(1).err(), Some(EINVAL));
            consumer.state().extra_sges = 0;
            let _first = consumer.create_qp(1)?;
            consumer.state().next_qp_number = 2;
            assert_eq!(consumer.create_qp(1).err(), Some(EEXIST));
            assert_eq!(consumer.state().dropped_qps, 3);
            Ok(())
        })
    }

    #[test]
    fn a_number_is_taken_while_its_queue_pair_lives() -> Result {
        with_consumer(|consumer| {
            let create = |number| {
                consumer.state().next_qp_number = number;
                consumer.create_qp(1)
            };
            let first = create(2)?;
            // A refusal leaves the number with its owner.
            assert_eq!([create(2).err(), create(2).err()], [Some(EINVAL); 2]);
            // This one fails later, for its handle.
            assert_eq!(create(3).err(), Some(EEXIST));
            drop(first);
            assert_eq!(create(2).err(), None);
            assert_eq!(create(3).err(), None);
            Ok(())
        })
    }
}
