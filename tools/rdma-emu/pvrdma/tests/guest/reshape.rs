// SPDX-License-Identifier: GPL-2.0

//! Moving CQs and SRQs, and modifying regions.

use std::ops::Range;

use rdma_emu_pvrdma::Features;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::limits::{MAX_CQE, MAX_WR};

use crate::driver::*;

/// Adds a completion to the CQ for each of `ids`.
fn complete(driver: &mut Driver, qp: Qp, ids: Range<u64>) {
    for wr_id in ids {
        driver.post(
            qp,
            SendWqe {
                wr_id,
                num_sge: 0,
                ..wqe(WR_RDMA_WRITE, ())
            },
        );
    }
}

fn post_receives(driver: &Driver, srq: Queue, ids: Range<u64>) {
    for wr_id in ids {
        driver.push(
            srq.ring,
            ReceiveWqe {
                wr_id,
                num_sge: 1,
                total_len: 0,
            },
            driver.buffer,
        );
    }
}

/// Uses `count` receives up, and returns their IDs.
fn consume(driver: &mut Driver, qp: Qp, count: u64) -> Vec<u64> {
    for _ in 0..count {
        driver.post(
            qp,
            SendWqe {
                send_flags: 0,
                ..wqe(WR_SEND, ())
            },
        );
    }
    ids(driver)
}

fn ids(driver: &Driver) -> Vec<u64> {
    let entries = driver.poll();
    assert!(entries.iter().all(|cqe| cqe.base.status == WC_SUCCESS));
    entries.iter().map(|cqe| cqe.base.wr_id).collect()
}

fn with_srq(driver: &mut Driver) -> (Qp, Queue) {
    let srq = driver.create_srq();
    let qp = driver.create_qp(QPT_RC, |qp| (qp.is_srq, qp.srq_handle) = (1, srq.handle));
    (driver.connect(qp.unwrap()), srq)
}

/// Moves from a depth of 8, after so many entries, to each depth with so many entries waiting.
fn moves() -> impl Iterator<Item = (u64, u32, u64)> {
    (0..=16).flat_map(|used| {
        [(4, 0), (4, 4), (8, 8), (32, 7)].map(|(depth, waiting)| (used, depth, waiting))
    })
}

#[test]
fn a_cq_keeps_its_entries_in_order_wherever_its_indices_are() {
    let mut driver = Driver::with_process();
    for (used, depth, waiting) in moves() {
        driver.cq = driver.create_cq(8, [64 << (used % 2), 0]).unwrap();
        let qp = driver.open(QPT_RC);
        for _ in 0..used {
            complete(&mut driver, qp, 0..1);
            driver.poll();
        }
        complete(&mut driver, qp, 0..waiting);
        let old = driver.cq.ring;
        let old_indices: [u32; 2] = driver.load(old.indices);
        driver.cq = driver.move_queue(CMD_MOVE_CQ, driver.cq, depth).unwrap();
        complete(&mut driver, qp, waiting..depth.into());
        for _ in 0..3 {
            assert_eq!(
                ids(&driver),
                Vec::from_iter(0..depth.into()),
                "{used} {depth} {waiting}"
            );
            complete(&mut driver, qp, 0..depth.into());
        }
        assert_eq!(driver.load::<[u32; 2]>(old.indices), old_indices);
    }
    assert!(driver.take_events().is_empty());
}

#[test]
fn an_srq_keeps_its_requests_in_order_wherever_its_indices_are() {
    let mut driver = Driver::with_process();
    for (used, depth, waiting) in moves() {
        let (qp, srq) = with_srq(&mut driver);
        for _ in 0..used {
            post_receives(&driver, srq, 0..1);
            consume(&mut driver, qp, 1);
        }
        post_receives(&driver, srq, 0..waiting);
        let srq = driver.move_queue(CMD_MOVE_SRQ, srq, depth).unwrap();
        assert_eq!(
            driver
                .command::<SrqAttr>(CMD_QUERY_SRQ, srq.handle)
                .unwrap()
                .max_wr,
            depth
        );
        post_receives(&driver, srq, waiting..depth.into());
        for _ in 0..3 {
            let seen = consume(&mut driver, qp, depth.into());
            assert_eq!(
                seen,
                Vec::from_iter(0..depth.into()),
                "{used} {depth} {waiting}"
            );
            let [producer, consumer]: [u32; 2] = driver.load(srq.ring.indices);
            assert_eq!(producer, consumer);
            post_receives(&driver, srq, 0..depth.into());
        }
    }
}

#[test]
fn a_refused_move_leaves_the_queue_as_it_was() {
    let mut driver = Driver::with_process();
    let (qp, srq) = with_srq(&mut driver);
    post_receives(&driver, srq, 5..8);
    complete(&mut driver, qp, 0..3);
    for (cmd, queue, most) in [
        (CMD_MOVE_CQ, driver.cq, MAX_CQE),
        (CMD_MOVE_SRQ, srq, MAX_WR),
    ] {
        for depth in [0, 2, 6, 2 * most] {
            assert_eq!(
                driver.move_queue(cmd, queue, depth).err(),
                Some(EINVAL),
                "{depth}"
            );
        }
        let (good, _) = driver.prepare_move(queue, 8);
        for (bad, error) in [
            (MoveCq { handle: 99, ..good }, EINVAL),
            (MoveCq { nchunks: 1, ..good }, EINVAL),
            (
                MoveCq {
                    pdir_dma: !0,
                    ..good
                },
                EFAULT,
            ),
        ] {
            assert_eq!(driver.command::<()>(cmd, bad), Err(error));
        }
        let indices: [u32; 2] = driver.load(queue.ring.indices);
        driver.store(queue.ring.indices, &[u32::MAX; 2]);
        assert_eq!(driver.command::<()>(cmd, good), Err(EINVAL));
        driver.store(queue.ring.indices, &indices);
    }
    assert_eq!(consume(&mut driver, qp, 3), [0, 1, 2, 5, 6, 7]);
}

#[test]
fn a_moved_cq_stays_armed() {
    let mut driver = Driver::with_process();
    let qp = driver.open(QPT_RC);
    driver.doorbell(UAR_CQ_OFFSET, UAR_CQ_ARM | driver.cq.handle);
    driver.cq = driver.move_queue(CMD_MOVE_CQ, driver.cq, 4).unwrap();
    complete(&mut driver, qp, 0..2);
    assert_eq!(
        driver.drain::<u32>(driver.notifications),
        [driver.cq.handle]
    );
}

#[test]
fn a_moved_srq_keeps_its_limit_and_its_quiet_word() {
    let mut driver = Driver::new();
    let (qp, srq) = with_srq(&mut driver);
    let attrs = SrqAttr {
        srq_limit: 4,
        ..Default::default()
    };
    let limit = ModifySrq {
        srq_handle: srq.handle,
        attr_mask: SRQ_LIMIT,
        attrs,
    };
    assert_eq!(driver.command(CMD_MODIFY_SRQ, limit), Ok(()));
    assert_eq!(driver.move_queue(CMD_MOVE_SRQ, srq, 2).err(), Some(EINVAL));
    let srq = driver.move_queue(CMD_MOVE_SRQ, srq, 4).unwrap();
    assert_eq!(
        driver.load::<u32>(srq.ring.indices / PAGE * PAGE + QUIET_RECEIVE_OFFSET as u64),
        1
    );
    post_receives(&driver, srq, 0..4);
    consume(&mut driver, qp, 1);
    assert_eq!(
        driver.take_events(),
        [[EVENT_SRQ_LIMIT_REACHED, srq.handle]]
    );
}

/// Registers a page at address 0. Returns its key, its page, and a command that changes nothing.
fn region(driver: &mut Driver) -> (u32, Pages, ModifyMr) {
    let pages = driver.pages(1);
    let base = CreateMr {
        length: PAGE,
        pdir_dma: pages.directory,
        pd_handle: driver.pd,
        access_flags: 3,
        nchunks: 1,
        ..Default::default()
    };
    let key = driver.create_mr(base).unwrap();
    (
        key,
        pages,
        ModifyMr {
            base,
            mr_handle: key >> 8,
            reserved: 0,
        },
    )
}

fn can_write(driver: &mut Driver, address: u64, key: u32) -> bool {
    driver.attempt(wqe(WR_RDMA_WRITE, [address, key.into()])) == WC_SUCCESS
}

#[test]
fn a_modified_region_keeps_only_its_key() {
    let driver = &mut Driver::with_process();
    let ((key, old, mut command), new) = (region(driver), driver.pages(1));
    driver.store(driver.buffer.addr, &7u8);
    (command.base.start, command.base.pdir_dma) = (0x5000, new.directory);
    assert_eq!(driver.command(CMD_MODIFY_MR, command), Ok(()));
    assert!(!can_write(driver, 0, key) && can_write(driver, 0x5000, key));
    assert_eq!(
        [old, new].map(|pages| driver.load::<u8>(pages.address)),
        [0, 7]
    );
    command.base.access_flags = ACCESS_LOCAL_WRITE;
    assert_eq!(driver.command(CMD_MODIFY_MR, command), Ok(()));
    assert!(!can_write(driver, 0x5000, key));
}

#[test]
fn a_region_takes_its_hold_to_its_new_pd() {
    let driver = &mut Driver::with_process();
    let ((key, _, mut command), first) = (region(driver), driver.pd);
    let other: u32 = driver.command(CMD_CREATE_PD, driver.context).unwrap();
    command.base.pd_handle = other;
    assert_eq!(driver.command(CMD_MODIFY_MR, command), Ok(()));
    assert!(!can_write(driver, 0, key));
    assert_eq!(driver.command::<()>(CMD_DESTROY_PD, other), Err(EBUSY));
    command.base.pd_handle = first;
    assert_eq!(driver.command(CMD_MODIFY_MR, command), Ok(()));
    assert!(can_write(driver, 0, key));
    assert_eq!(driver.command(CMD_DESTROY_PD, other), Ok(()));
}

#[test]
fn a_refused_modification_leaves_the_region_as_it_was() {
    let driver = &mut Driver::new();
    let ((key, _, same), pd_handle) = (region(driver), driver.create_domain());
    let good = ModifyMr {
        base: CreateMr {
            pd_handle,
            ..same.base
        },
        ..same
    };
    let with = |base| ModifyMr { base, ..good };
    let of = |key: Result<u32, u32>| ModifyMr {
        mr_handle: key.unwrap() >> 8,
        ..good
    };
    for (bad, error) in [
        (
            with(CreateMr {
                pd_handle: 99,
                ..good.base
            }),
            EINVAL,
        ),
        (
            with(CreateMr {
                flags: MR_FLAG_DMA,
                ..good.base
            }),
            EINVAL,
        ),
        (
            with(CreateMr {
                length: PAGE + 1,
                ..good.base
            }),
            EINVAL,
        ),
        (
            with(CreateMr {
                access_flags: ACCESS_REMOTE_WRITE,
                ..good.base
            }),
            EINVAL,
        ),
        (
            with(CreateMr {
                access_flags: ACCESS_ON_DEMAND,
                ..good.base
            }),
            EOPNOTSUPP,
        ),
        (
            with(CreateMr {
                pdir_dma: !0,
                ..good.base
            }),
            EFAULT,
        ),
        (of(Ok(!0)), EINVAL),
        (of(driver.create_fast_mr(1)), EINVAL),
        (of(driver.create_window(MR_FLAG_WINDOW_1)), EINVAL),
    ] {
        assert_eq!(
            driver.command::<()>(CMD_MODIFY_MR, bad),
            Err(error),
            "{bad:?}"
        );
    }
    assert!(can_write(driver, 0, key));
    assert_eq!(driver.command(CMD_DESTROY_PD, pd_handle), Ok(()));
}

#[test]
fn without_the_feature_nothing_is_reshaped() {
    let mut driver = Driver::start(OPTIONS, Features::all() - Features::RESHAPE);
    let (srq, (_, _, command)) = (driver.create_srq(), region(&mut driver));
    assert_eq!(
        driver.move_queue(CMD_MOVE_CQ, driver.cq, 8).err(),
        Some(EOPNOTSUPP)
    );
    assert_eq!(
        driver.move_queue(CMD_MOVE_SRQ, srq, 8).err(),
        Some(EOPNOTSUPP)
    );
    assert_eq!(
        driver.command::<()>(CMD_MODIFY_MR, command),
        Err(EOPNOTSUPP)
    );
}
