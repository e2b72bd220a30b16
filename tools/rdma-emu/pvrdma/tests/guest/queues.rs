// SPDX-License-Identifier: GPL-2.0

//! Work requests, completions, notifications and events.

use rdma_emu_pci::Function;
use rdma_emu_pvrdma::Pvrdma;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::{State, Status};

use crate::driver::*;

const FLUSHED: u32 = Status::Flushed as u32;

fn write_to(remote_addr: u64, rkey: u32) -> SendWqe {
    wqe(
        WR_RDMA_WRITE,
        RdmaOperands {
            remote_addr,
            rkey,
            reserved: [0; 4],
        },
    )
}

fn harmless_write(driver: &Driver) -> SendWqe {
    write_to(driver.buffer.addr, driver.buffer.lkey)
}

#[test]
fn rings_wrap_and_unsignalled_requests_free_their_entries() {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_RC);
    for round in 0..200u32 {
        driver.store(driver.buffer.addr, &round);
        driver.post_receive(qp.receive);
        driver.post(
            qp,
            SendWqe {
                send_flags: 0,
                ex: round.to_be(),
                ..wqe(WR_SEND_WITH_IMM, ())
            },
        );
        let seen = Vec::from_iter(driver.poll().iter().map(|cqe| {
            (
                cqe.base.wr_id,
                cqe.base.byte_len,
                cqe.base.wc_flags,
                cqe.base.imm_data,
            )
        }));
        assert_eq!(seen, [(2, 256, WC_WITH_IMM, round.to_be())]);
        assert_eq!(driver.load::<u32>(driver.buffer.addr + 4096), round);
        assert_eq!(
            driver.load::<[u32; 4]>(qp.send.indices),
            [(round + 1) % (2 * DEPTH); 4]
        );
    }
}

#[test]
fn reads_and_atomics_take_their_operands_from_the_wqe() {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_RC);
    let (remote_addr, rkey) = (driver.buffer.addr + 4096, driver.buffer.lkey);
    driver.buffer.length = 8;
    let atomic = |compare_add, swap| AtomicOperands {
        remote_addr,
        compare_add,
        swap,
        rkey,
        reserved: 0,
    };
    for (wqe, opcode, fetched) in [
        (
            wqe(WR_ATOMIC_FETCH_AND_ADD, atomic(5, 1)),
            WC_FETCH_ADD,
            0u64,
        ),
        (wqe(WR_ATOMIC_CMP_AND_SWP, atomic(5, 9)), WC_COMP_SWAP, 5),
        (
            wqe(
                WR_RDMA_READ,
                RdmaOperands {
                    remote_addr,
                    rkey,
                    reserved: [0; 4],
                },
            ),
            WC_RDMA_READ,
            9,
        ),
    ] {
        driver.post(qp, wqe);
        assert_eq!(
            (driver.outcomes(), driver.load(driver.buffer.addr)),
            (vec![(opcode, 0)], fetched)
        );
    }
}

#[test]
fn what_the_stock_provider_cannot_express_fails() {
    let flagged = |flag| SendWqe {
        send_flags: flag,
        ..wqe(WR_SEND, ())
    };
    let opcodes = (7..=10).map(|opcode| wqe(opcode, ()));
    for request in opcodes.chain([SEND_INLINE, SEND_IP_CSUM].map(flagged)) {
        let mut driver = Driver::new();
        driver.become_user(1);
        let qp = driver.open(QPT_RC);
        driver.post_receive(qp.receive);
        driver.post(qp, request);
        let statuses = Vec::from_iter(driver.outcomes().iter().map(|outcome| outcome.1));
        assert_eq!(statuses, [2, 5], "{request:?}");
    }
}

#[test]
fn a_region_is_addressed_by_its_iova_across_page_tables() {
    let mut driver = Driver::new();
    let (qp, pages, iova) = (driver.open(QPT_RC), driver.pages(513), 0xdead_0000_0123);
    let command = CreateMr {
        start: iova,
        length: 512 * 4096,
        pdir_dma: pages.directory,
        access_flags: 3 | (1 << 20),
        nchunks: 513,
        ..Default::default()
    };
    let key = driver.create_mr(command).unwrap();
    driver.store(driver.buffer.addr, &[7u8; 256]);
    let offset = 512 * 4096 - 0x123 - 100;
    driver.post(qp, write_to(iova + offset, key));
    assert_eq!(driver.outcomes(), [(WC_RDMA_WRITE, 0)]);
    assert_eq!(
        driver.load::<[u8; 256]>(pages.address + 0x123 + offset),
        [7; 256]
    );
}

#[test]
fn the_kernel_registers_and_invalidates_with_work_requests() {
    let mut driver = Driver::new();
    let (qp, pages) = (driver.open(QPT_RC), driver.pages(2));
    driver.buffer.lkey = driver
        .create_mr(CreateMr {
            flags: MR_FLAG_DMA,
            access_flags: 1,
            ..Default::default()
        })
        .unwrap();
    let rkey = driver.create_fast_mr(2).unwrap() ^ 0xff;
    let register = FastRegOperands {
        iova_start: 0x5fff,
        pl_pdir_dma: pages.directory,
        page_shift: 12,
        page_list_len: 2,
        length: 256,
        access_flags: 3,
        rkey,
        reserved: 0,
    };
    let invalidate = |opcode| SendWqe {
        ex: rkey,
        ..wqe(opcode, ())
    };

    driver.store(driver.buffer.addr, b"ab");
    driver.post(qp, wqe(WR_FAST_REG_MR, register));
    driver.post(qp, write_to(0x5fff, rkey));
    driver.post(qp, invalidate(WR_LOCAL_INV));
    driver.post(qp, wqe(WR_FAST_REG_MR, register));
    assert_eq!(
        driver.outcomes(),
        [WC_FAST_REG_MR, WC_RDMA_WRITE, WC_LOCAL_INV, WC_FAST_REG_MR].map(|opcode| (opcode, 0))
    );
    assert_eq!(&driver.load::<[u8; 2]>(pages.address + 0xfff), b"ab");

    driver.post_receive(qp.receive);
    driver.post(qp, invalidate(WR_SEND_WITH_INV));
    let cqe = driver.poll()[0].base;
    assert_eq!((cqe.wc_flags, cqe.imm_data), (WC_WITH_INVALIDATE, rkey));
    driver.post(qp, write_to(0x5fff, rkey));
    assert_eq!(driver.take_events(), [[EVENT_QP_ACCESS_ERR, qp.handle]]);
}

#[test]
fn malformed_wqes_complete_in_error() {
    let register = |page_shift, page_list_len| {
        wqe(
            WR_FAST_REG_MR,
            FastRegOperands {
                page_shift,
                page_list_len,
                ..Default::default()
            },
        )
    };
    for (wqe, status) in [
        (wqe(9, ()), Status::LocalOperation),
        (wqe(!0, ()), Status::LocalOperation),
        (
            SendWqe {
                num_sge: !0,
                ..wqe(WR_SEND, ())
            },
            Status::LocalOperation,
        ),
        (register(12, 1), Status::MemoryManagement),
        (register(12, !0), Status::MemoryManagement),
    ] {
        let mut driver = Driver::new();
        let qp = driver.open(QPT_RC);
        driver.post(
            qp,
            SendWqe {
                send_flags: 0,
                ..wqe
            },
        );
        assert_eq!(
            Vec::from_iter(driver.poll().iter().map(|cqe| cqe.base.status)),
            [status as u32]
        );
        assert_eq!(driver.query(qp).qp_state, State::Error as u32);
    }
}

#[test]
fn a_registration_takes_only_pages_of_4_kib() {
    for (page_shift, status) in [(12, Status::Success), (13, Status::MemoryManagement)] {
        let mut driver = Driver::new();
        let (qp, rkey) = (driver.open(QPT_RC), driver.create_fast_mr(1).unwrap());
        driver.post(
            qp,
            wqe(
                WR_FAST_REG_MR,
                FastRegOperands {
                    page_shift,
                    rkey,
                    ..Default::default()
                },
            ),
        );
        assert_eq!(driver.poll()[0].base.status, status as u32);
    }
}

#[test]
fn requests_posted_after_the_error_are_flushed_and_a_reset_starts_over() {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_RC);
    driver.post_receive(qp.receive);
    driver.set_state(qp, State::Error);
    assert_eq!(driver.outcomes(), [(WC_RECV, FLUSHED)]);

    driver.post(
        qp,
        SendWqe {
            send_flags: 0,
            ..write_to(0, 0)
        },
    );
    assert_eq!(driver.outcomes(), [(WC_RDMA_WRITE, FLUSHED)]);
    driver.post_receive(qp.receive);
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_RECV | qp.handle);
    assert_eq!(driver.outcomes(), [(WC_RECV, FLUSHED)]);

    driver.set_state(qp, State::Reset);
    driver.store(qp.send.indices, &[0u32; 4]);
    driver.connect(qp);
    driver.post_receive(qp.receive);
    driver.post(qp, wqe(WR_SEND, ()));
    assert_eq!(driver.outcomes(), [(WC_RECV, 0), (WC_SEND, 0)]);
}

#[test]
fn an_srq_reports_its_limit_once_and_outlives_a_qp() {
    let mut driver = Driver::new();
    let srq = driver.create_srq();
    let qp = driver
        .create_qp(QPT_RC, |qp| (qp.is_srq, qp.srq_handle) = (1, srq.handle))
        .unwrap();
    driver.connect(qp);
    let attrs = SrqAttr {
        srq_limit: 3,
        ..Default::default()
    };
    assert_eq!(
        driver.command(
            CMD_MODIFY_SRQ,
            ModifySrq {
                srq_handle: srq.handle,
                attr_mask: SRQ_LIMIT,
                attrs
            }
        ),
        Ok(())
    );
    (0..4).for_each(|_| driver.post_receive(srq.ring));

    for expected in [vec![], vec![[EVENT_SRQ_LIMIT_REACHED, srq.handle]], vec![]] {
        driver.post(qp, wqe(WR_SEND, ()));
        assert_eq!(driver.outcomes(), [(WC_RECV, 0), (WC_SEND, 0)]);
        assert_eq!(driver.take_events(), expected);
    }
    assert_eq!(
        driver
            .command::<SrqAttr>(CMD_QUERY_SRQ, srq.handle)
            .unwrap()
            .srq_limit,
        0
    );
    driver.set_state(qp, State::Error);
    driver.set_state(qp, State::Error);
    assert_eq!(
        driver.take_events(),
        [[EVENT_QP_LAST_WQE_REACHED, qp.handle]]
    );
    assert_eq!(driver.outcomes(), []);
}

#[test]
fn a_cq_notifies_once_per_arming_for_what_it_was_armed_for() {
    enum Act {
        Arm(u32),
        Send(u32),
        Fail,
        Poll,
    }
    use Act::*;
    let (any, solicited) = (UAR_CQ_ARM, UAR_CQ_ARM_SOL);
    let scripts: [&[(Act, bool)]; 7] = [
        &[(Arm(any), false), (Send(0), true), (Send(0), false)],
        &[
            (Arm(solicited), false),
            (Send(0), false),
            (Send(SEND_SOLICITED), true),
        ],
        &[(Arm(solicited), false), (Fail, true)],
        &[(Arm(any), false), (Arm(solicited), false), (Send(0), true)],
        // The arming was posted, and arrives after the completion that it was meant for.
        &[(Send(0), false), (Arm(any), true), (Arm(any), false)],
        &[
            (Send(0), false),
            (Arm(solicited), false),
            (Poll, false),
            (Send(SEND_SOLICITED), true),
        ],
        &[
            (Send(SEND_SOLICITED), false),
            (Poll, false),
            (Arm(any), false),
        ],
    ];
    for (index, script) in scripts.into_iter().enumerate() {
        let mut driver = Driver::new();
        driver.become_user(1);
        let (qp, cq) = (driver.open(QPT_RC), driver.cq.handle);
        for (act, notifies) in script {
            driver.bus.interrupts.take();
            match *act {
                Arm(bit) => driver.doorbell(UAR_CQ_OFFSET, bit | cq),
                Send(send_flags) => {
                    driver.post_receive(qp.receive);
                    driver.post(
                        qp,
                        SendWqe {
                            send_flags,
                            ..wqe(WR_SEND, ())
                        },
                    );
                }
                Fail => driver.post(qp, wqe(!0, ())),
                Poll => drop(driver.poll()),
            }
            assert_eq!(
                driver.drain::<u32>(driver.notifications),
                Vec::from_iter(notifies.then_some(cq)),
                "script {index}"
            );
            assert_eq!(
                driver.bus.interrupts.take() == INTR_CAUSE_CQ,
                *notifies,
                "script {index}"
            );
        }
    }
}

#[test]
fn only_hints_are_ignored() {
    let ignores =
        |offset: usize, value| Pvrdma::ignores(DOORBELL_BAR, 4096 + offset as u64, value | 5);
    assert!(ignores(UAR_CQ_OFFSET, UAR_CQ_POLL));
    assert!(
        !ignores(UAR_CQ_OFFSET, UAR_CQ_POLL | UAR_CQ_ARM) && !ignores(UAR_QP_OFFSET, UAR_QP_RECV)
    );
    assert!(!Pvrdma::ignores(REGISTER_BAR, REG_DSRHIGH as u64, 0));
}

#[test]
fn a_process_cannot_ring_anothers_doorbells() {
    let mut driver = Driver::new();
    driver.become_user(1);
    let (qp, cq, wqe) = (driver.open(QPT_RC), driver.cq, harmless_write(&driver));
    driver.context = 2;
    driver.doorbell(UAR_CQ_OFFSET, UAR_CQ_ARM | cq.handle);
    driver.post(qp, wqe);
    assert_eq!(driver.outcomes(), []);
    driver.context = 1;
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    assert_eq!(driver.outcomes(), [(WC_RDMA_WRITE, 0)]);
    assert!(driver.drain::<u32>(driver.notifications).is_empty());
}

#[test]
fn an_overrun_fails_the_cq_and_its_qp_and_overwrites_nothing() {
    let mut driver = Driver::new();
    driver.cq = driver.create_cq(2, [0, 0]).unwrap();
    let qp = driver.open(QPT_RC);
    for wr_id in 0..4 {
        driver.post(
            qp,
            SendWqe {
                wr_id,
                ..harmless_write(&driver)
            },
        );
    }
    assert_eq!(
        Vec::from_iter(driver.poll().iter().map(|cqe| cqe.base.wr_id)),
        [0, 1]
    );
    assert_eq!(
        driver.take_events(),
        [
            [EVENT_CQ_ERR, driver.cq.handle],
            [EVENT_QP_FATAL, qp.handle]
        ]
    );
}

#[test]
fn a_scribbled_or_unmapped_ring_is_fatal_to_its_qp_alone() {
    for index in [Some(DEPTH + 1), Some(2 * DEPTH), Some(!0), None] {
        let mut driver = Driver::new();
        let (qp, other) = (driver.open(QPT_RC), driver.open(QPT_RC));
        match index {
            Some(index) => driver.store(qp.send.indices, &index),
            None => driver
                .bus
                .memory
                .unmap(qp.send.indices..qp.send.indices + 4096),
        }
        driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
        assert_eq!(driver.take_events(), [[EVENT_QP_FATAL, qp.handle]]);
        driver.post(other, harmless_write(&driver));
        assert_eq!(driver.outcomes(), [(WC_RDMA_WRITE, 0)]);
    }
}

#[test]
fn events_wait_for_room_in_a_ring_of_512() {
    let mut driver = Driver::new();
    let srq = driver.create_srq();
    let mut expected = Vec::new();
    for _ in 0..1100 {
        let qp = driver
            .create_qp(QPT_RC, |qp| (qp.is_srq, qp.srq_handle) = (1, srq.handle))
            .unwrap();
        driver.set_state(qp, State::Error);
        expected.push([EVENT_QP_LAST_WQE_REACHED, qp.handle]);
    }
    for (chunk, more) in expected.chunks(512).zip([true, true, false]) {
        assert_eq!(driver.device.deadline().is_some(), more);
        assert_eq!(driver.take_events(), chunk);
        driver.settle();
    }
}
