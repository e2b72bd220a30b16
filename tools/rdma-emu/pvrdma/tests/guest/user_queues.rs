// SPDX-License-Identifier: GPL-2.0

//! Extended QPs and CQs.

use rdma_emu_pci::Function;
use rdma_emu_pvrdma::Features;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::wire::Packet;

use crate::driver::*;
use crate::process::*;

fn inline(request: SendWqe, total_len: u32) -> SendWqe {
    SendWqe {
        total_len,
        num_sge: !0,
        send_flags: SEND_SIGNALED | SEND_INLINE,
        ..request
    }
}

fn flush(driver: &Driver, placement: u8, length: u32, whole_region: u8) -> SendWqe {
    let (remote_addr, rkey) = (driver.buffer.addr, driver.buffer.lkey);
    wqe(
        WR_FLUSH,
        FlushOperands {
            remote_addr,
            rkey,
            length,
            placement,
            whole_region,
            reserved: [0; 6],
        },
    )
}

fn atomic_write(driver: &Driver) -> SendWqe {
    let (remote_addr, rkey) = (driver.buffer.addr + 8, driver.buffer.lkey);
    wqe(
        WR_ATOMIC_WRITE,
        AtomicWriteOperands {
            remote_addr,
            rkey,
            reserved: 0,
            data: *b"abcdefgh",
        },
    )
}

fn clock(driver: &mut Driver) -> u64 {
    let page = u64::from(driver.context) * PAGE;
    let mut read = |offset| u64::from(driver.device.read(DOORBELL_BAR, page + offset as u64));
    loop {
        let (high, low) = (read(UAR_CLOCK_HIGH_OFFSET), read(UAR_CLOCK_LOW_OFFSET));
        if read(UAR_CLOCK_HIGH_OFFSET) == high {
            return (high << 32) | low;
        }
    }
}

#[test]
fn inline_data_comes_from_the_entry_up_to_its_last_byte() {
    for (qp_type, offset) in [(QPT_RC, 0), (QPT_UC, 0), (QPT_UD, 40)] {
        let mut driver = Driver::with_process();
        let largest = |qp: &mut CreateQp| {
            (qp.reserved[0], qp.max_inline_data, qp.max_send_wr) = (QP_EXTENDED, MAX_INLINE_DATA, 4)
        };
        let mut qp = driver.create_qp(qp_type, largest).unwrap();
        (qp.send.depth, qp.send.stride) = (4, 1024);
        driver.connect(qp);
        assert_eq!(driver.query(qp).cap.max_inline_data, MAX_INLINE_DATA);
        for round in 1..=9u8 {
            let data: [u8; 944] = std::array::from_fn(|at| (at % 241) as u8 + round);
            driver.post_receive(qp.receive);
            driver.push(qp.send, inline(datagram(qp, 0, |_| {}), 944), data);
            driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
            let lengths = Vec::from_iter(driver.poll().iter().map(|cqe| cqe.base.byte_len));
            assert_eq!(lengths, [944 + offset, 944]);
            assert_eq!(
                driver.load::<[u8; 944]>(driver.buffer.addr + PAGE + u64::from(offset)),
                data
            );
        }
    }
}

#[test]
fn inline_data_is_granted_in_full_or_refused() {
    let mut driver = Driver::with_process();
    let mut create = |flags, max_inline_data, max_send_wr| {
        let pages = driver.pages(3);
        let command = CreateQp {
            max_inline_data,
            max_send_wr,
            reserved: [flags, 0, 0],
            ..driver.qp_command(QPT_RC, pages)
        };
        driver
            .command(CMD_CREATE_QP, command)
            .map(|it: CreatedQp| it.max_inline_data)
    };
    assert_eq!(create(QP_EXTENDED, 500, 4), Ok(500));
    // The entries no longer fit the send queue's page.
    assert_eq!(create(QP_EXTENDED, 500, 8), Err(EINVAL));
    assert_eq!(create(QP_EXTENDED, MAX_INLINE_DATA + 1, 1), Err(EINVAL));
    assert_eq!(create(0, 500, 8), Ok(0));
}

#[test]
fn what_a_process_may_not_post_fails() {
    let mut driver = Driver::with_process();
    let target = [driver.buffer.addr, driver.buffer.lkey.into()];
    for (request, status) in [
        (inline(wqe(WR_RDMA_WRITE, target), INLINE_ROOM), WC_SUCCESS),
        (
            inline(wqe(WR_RDMA_WRITE, target), INLINE_ROOM + 1),
            WC_LOC_QP_OP_ERR,
        ),
        (inline(wqe(WR_RDMA_WRITE, target), !0), WC_LOC_QP_OP_ERR),
        (inline(wqe(WR_RDMA_READ, target), 8), WC_LOC_QP_OP_ERR),
        (inline(atomic_write(&driver), 8), WC_LOC_QP_OP_ERR),
        (flush(&driver, 0, 8, 0), WC_LOC_QP_OP_ERR),
        (flush(&driver, 0x11, 8, 0), WC_LOC_QP_OP_ERR),
        (wqe(7, ()), WC_LOC_QP_OP_ERR),
        (wqe(9, ()), WC_LOC_QP_OP_ERR),
    ] {
        assert_eq!(driver.attempt(request), status, "{request:?}");
    }
}

#[test]
fn an_extended_qp_never_names_bus_addresses() {
    // Only the kernel has a region that this could work on.
    let mut driver = Driver::new();
    let rkey = driver.create_fast_mr(1).unwrap();
    let register = FastRegOperands {
        page_shift: 12,
        rkey,
        ..Default::default()
    };
    assert_eq!(
        driver.attempt(wqe(WR_FAST_REG_MR, register)),
        WC_MW_BIND_ERR
    );
}

#[test]
fn atomic_writes_and_flushes_take_their_operands_and_no_list() {
    let mut driver = Driver::with_process();
    let qp = driver.open_extended(QPT_RC);
    for request in [atomic_write(&driver), flush(&driver, FLUSH_GLOBAL, 8192, 0)] {
        driver.post(
            qp,
            SendWqe {
                num_sge: !0,
                ..request
            },
        );
    }
    let seen = driver
        .poll()
        .into_iter()
        .map(|it| (it.base.opcode, it.base.status, it.base.byte_len));
    assert_eq!(
        Vec::from_iter(seen),
        [(WC_ATOMIC_WRITE, 0, 8), (WC_FLUSH, 0, 0)]
    );
    assert_eq!(
        &driver.load::<[u8; 10]>(driver.buffer.addr + 7),
        b"\0abcdefgh\0"
    );
    for (placement, whole_region, status) in [
        (FLUSH_GLOBAL, 0, WC_REM_ACCESS_ERR),
        (FLUSH_GLOBAL, 1, WC_SUCCESS),
        (FLUSH_PERSISTENT, 1, WC_REM_ACCESS_ERR),
    ] {
        assert_eq!(
            driver.attempt(flush(&driver, placement, 8193, whole_region)),
            status
        );
    }
    let persistent = CreateMr {
        access_flags: ACCESS_FLUSH_PERSISTENT,
        ..Default::default()
    };
    assert_eq!(driver.create_mr(persistent), Err(EOPNOTSUPP));
}

#[test]
fn the_new_requests_need_the_feature_and_the_flag() {
    for (features, flags) in [
        (Features::all() - Features::USER_QUEUES, QP_EXTENDED),
        (Features::all(), 0),
    ] {
        let mut driver = Driver::start(OPTIONS, features);
        driver.become_user(1);
        let window = driver.create_window(MR_FLAG_WINDOW_2).unwrap();
        for (request, status) in [
            (atomic_write(&driver), WC_LOC_QP_OP_ERR),
            (flush(&driver, FLUSH_GLOBAL, 8, 0), WC_LOC_QP_OP_ERR),
            (
                SendWqe {
                    num_sge: 1,
                    ..inline(wqe(WR_SEND, ()), 0)
                },
                WC_LOC_QP_OP_ERR,
            ),
            (
                SendWqe {
                    ex: window,
                    ..wqe(WR_LOCAL_INV, ())
                },
                WC_LOC_QP_OP_ERR,
            ),
            (wqe(WR_BIND_MW, driver.binding(window)), WC_MW_BIND_ERR),
        ] {
            let qp = driver
                .create_qp(QPT_RC, |qp| qp.reserved[0] = flags)
                .unwrap();
            driver.connect(qp);
            driver.post(qp, request);
            assert_eq!(driver.statuses(), [status], "{request:?}");
        }
    }
}

#[test]
fn an_extended_cq_has_the_qps_number_and_the_kernels_flags() {
    let mut driver = Driver::with_process();
    let qp = driver.open_extended(QPT_UD);
    driver.post_receive(qp.receive);
    driver.post(qp, datagram(qp, 0, |_| {}));
    let [receive, send] = driver.poll()[..] else {
        panic!()
    };
    let both = (u64::from(qp.number) << 32) | u64::from(qp.handle);
    assert_eq!([receive.base.qp, send.base.qp], [both; 2]);
    assert_eq!(
        (receive.base.wc_flags, receive.base.sl),
        (WC_GRH | WC_WITH_SMAC | WC_WITH_NETWORK_HDR_TYPE, 0)
    );
}

#[test]
fn timestamps_lie_between_two_readings_of_the_clock() {
    let mut driver = Driver::with_process();
    assert_eq!(driver.create_cq(8, [64, CQ_TIMESTAMPS]).err(), Some(EINVAL));
    for flags in [CQ_TIMESTAMPS, 0] {
        driver.cq = driver.create_cq(8, [128, flags]).unwrap();
        let (qp, before) = (driver.open_extended(QPT_RC), clock(&mut driver));
        driver.post_receive(qp.receive);
        driver.post(qp, wqe(WR_SEND, ()));
        let [receive, send] = driver.poll()[..] else {
            panic!()
        };
        let times = [
            before,
            receive.timestamp,
            send.timestamp,
            clock(&mut driver),
        ];
        match flags {
            0 => assert_eq!(times[1..3], [0, 0]),
            _ => assert!(before > 0 && times.is_sorted(), "{times:?}"),
        }
    }
}

#[test]
fn only_a_provider_that_knows_the_feature_is_asked_for_pauses() {
    for (features, polls) in [(Features::all(), 7), (Features::empty(), 0)] {
        let mut device = Driver::start(OPTIONS, features).device;
        device.ask_for_pauses(7);
        assert_eq!(device.read(DOORBELL_BAR, UAR_PAUSE_OFFSET as u64), polls);
    }
}

#[test]
fn without_the_feature_there_is_no_clock_and_no_such_cq() {
    let mut driver = Driver::start(OPTIONS, Features::all() - Features::USER_QUEUES);
    assert_eq!(clock(&mut driver), 0);
    for flag in [CQ_EXTENDED, CQ_TIMESTAMPS] {
        assert_eq!(driver.create_cq(8, [128, flag]).err(), Some(EINVAL));
    }
}

#[test]
fn an_extended_qp_has_the_quiet_words_if_those_were_negotiated() {
    for (features, word) in [(Features::all(), 1u32), (Features::USER_QUEUES, 0)] {
        let mut driver = Driver::start(OPTIONS, features);
        driver.start_process(1);
        let qp = driver.open_extended(QPT_RC);
        driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
        for offset in [QUIET_SEND_OFFSET, QUIET_RECEIVE_OFFSET] {
            assert_eq!(driver.load::<u32>(qp.send.indices + offset as u64), word);
        }
    }
}

#[test]
fn a_retry_sends_inline_data_again_and_its_entry_waits_for_that() {
    let mut driver = Driver::with_process();
    let qp = driver.open_extended(QPT_RC);
    let mut attrs = driver.query(qp);
    (attrs.ah_attr.dmac, attrs.timeout, attrs.retry_cnt) = ([2; 6], 14, 1);
    driver
        .modify(qp, QP_AV | QP_TIMEOUT | QP_RETRY_CNT, attrs)
        .unwrap();
    driver.push(qp.send, inline(wqe(WR_SEND, ()), 3), *b"abcd");
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    let timeout = driver.device.deadline().unwrap();
    driver
        .device
        .run(&mut driver.bus, &mut driver.wire, timeout);
    let payloads = driver
        .wire
        .0
        .iter()
        .map(|frame| Packet::decode(frame).unwrap().payload);
    assert_eq!(Vec::from_iter(payloads), [b"abc"; 2]);
    assert_eq!(driver.load::<[u32; 2]>(qp.send.indices), [1, 0]);
}

#[test]
fn the_new_requests_reach_no_other_process() {
    let mut driver = Driver::with_process();
    let (victim, requests) = (
        driver.buffer,
        [atomic_write(&driver), flush(&driver, FLUSH_GLOBAL, 8, 1)],
    );
    driver.start_process(2);
    assert_eq!(
        requests.map(|request| driver.attempt(request)),
        [WC_REM_ACCESS_ERR; 2]
    );
    assert_eq!(driver.load::<[u8; 16]>(victim.addr), [0; 16]);
}
