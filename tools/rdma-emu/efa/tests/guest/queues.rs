// SPDX-License-Identifier: GPL-2.0

//! Doorbells, work queues, completions and events.

use rdma_emu_efa::abi::*;
use rdma_emu_srd::Status;

use crate::driver::*;

#[test]
fn small_completions_and_doorbell_counters_go_round() {
    let mut driver = Driver::new(1);
    let (sender, receiver) = (driver.process(None), driver.process(None));
    for count in 0..70_000u32 {
        let (index, mut send) = (count as u16, sender.request(IO_SEND, &receiver));
        send.meta.req_id = !index;
        driver.put(sender.page, count);
        driver.post_receive(
            &receiver,
            index,
            ReceiveDescriptor {
                req_id: index,
                ..receiver.buffer()
            },
        );
        assert!(driver.completion(&receiver, count).is_none());
        driver.post_send(&sender, index, send);
        let [sent, got] = [sender, receiver].map(|it| driver.completion(&it, count).unwrap());
        assert_eq!((sent.common.req_id, sent.common.status), (!index, 0));
        assert_eq!(
            (got.common.req_id, got.length, got.ah),
            (index, 8, receiver.ah)
        );
        assert_eq!(driver.get::<u32>(receiver.page), count);
    }
    assert_eq!(
        driver.get::<[u8; 16]>(receiver.cq_ring + 16 * u64::from(QUEUE_DEPTH)),
        [0; 16]
    );
}

#[test]
fn a_doorbell_works_only_from_its_own_context_and_within_its_queue() {
    let mut driver = Driver::new(1);
    let (ring, eqn) = driver.event_queue(4);
    driver.set(REGS_EQ_DB_OFF, REGS_EQ_DB_ARM_MASK | u32::from(eqn));
    let (victim, intruder) = (driver.process(Some(eqn)), driver.process(None));
    driver.put_send(&victim, 0, victim.request(IO_RDMA_WRITE, &victim));
    let pages = [
        intruder.qp.sq_db_offset,
        intruder.qp.rq_db_offset,
        intruder.cq.db_offset,
    ];
    for page in pages.map(|offset| offset & !4095) {
        for offset in (page..page + 4096).step_by(4) {
            driver.ring(offset, ARM_CQ | 1);
        }
    }
    driver.ring(victim.qp.sq_db_offset, u32::from(QUEUE_DEPTH) + 1);
    assert!(driver.completion(&victim, 0).is_none());
    driver.ring(victim.qp.sq_db_offset, 1);
    assert_eq!(driver.completion(&victim, 0).unwrap().common.status, 0);
    assert_eq!(driver.get::<u32>(ring), 0);
}

#[test]
fn a_malformed_request_fails_alone() {
    let mut driver = Driver::new(1);
    let (process, peer) = (driver.process(None), driver.process(None));
    let changes: [fn(&mut SendHeader); 7] = [
        |it| it.ctrl1 |= 3,
        |it| it.ctrl1 ^= IO_TX_META_DESC_META_DESC_MASK,
        |it| it.ctrl1 ^= IO_TX_META_DESC_META_EXTENSION_MASK,
        |it| it.ctrl2 ^= IO_TX_META_DESC_COMP_REQ_MASK,
        |it| it.length = 3,
        |it| (it.ctrl1, it.length) = (it.ctrl1 | IO_RDMA_READ, 2),
        |it| (it.ctrl1, it.length) = (it.ctrl1 | IO_TX_META_DESC_INLINE_MSG_MASK, 33),
    ];
    let mut sent = 0;
    let mut outcome = |driver: &mut Driver, change: fn(&mut SendHeader)| {
        let mut send = process.request(IO_SEND, &peer);
        change(&mut send.meta);
        driver.post_send(&process, sent, send);
        sent += 1;
        driver
            .completion(&process, u32::from(sent) - 1)
            .unwrap()
            .common
            .status
    };
    for change in changes {
        assert_eq!(outcome(&mut driver, change), Status::Unsupported as u8);
    }
    let marks = [IO_RX_DESC_FIRST_MASK, IO_RX_DESC_LAST_MASK, 0];
    for (index, missing) in (0..).zip(marks) {
        let mut buffer = peer.buffer();
        buffer.lkey_ctrl &= !missing;
        driver.post_receive(&peer, index, buffer);
        let status = if missing == 0 {
            Status::Success
        } else {
            Status::RemoteAbort
        };
        assert_eq!(outcome(&mut driver, |_| {}), status as u8);
    }
}

#[test]
fn no_process_can_overrun_an_event_queue() {
    let mut driver = Driver::new(1);
    let (ring, eqn) = driver.event_queue(4);
    let processes = [(); 4].map(|()| driver.process(Some(eqn)));
    for process in processes {
        driver.post_send(&process, 0, process.request(IO_RDMA_WRITE, &process));
        for _ in 0..10 {
            driver.ring(process.cq.db_offset, ARM_CQ);
        }
    }
    assert_eq!(
        driver.status(ADMIN_DESTROY_QP, processes[1].qp.qp_handle),
        0
    );
    assert_eq!(driver.status(ADMIN_DESTROY_CQ, processes[1].cq.cq_idx), 0);
    driver.bus.interrupts.take();
    for (expected, interrupts) in [(&[0, 2][..], 2), (&[0, 2, 3], 2), (&[0, 2, 3], 0)] {
        driver.set(REGS_EQ_DB_OFF, REGS_EQ_DB_ARM_MASK | u32::from(eqn));
        let events = driver
            .get::<[Event; 4]>(ring)
            .into_iter()
            .filter(|it| it.common == 1);
        assert_eq!(Vec::from_iter(events.map(|it| it.u.cqn)), expected);
        assert_eq!(driver.bus.interrupts.take(), interrupts);
    }
}
