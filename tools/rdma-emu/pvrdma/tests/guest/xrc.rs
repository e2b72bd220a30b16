// SPDX-License-Identifier: GPL-2.0

//! XRC domains, their SRQs, and both kinds of QP.

use rdma_emu_pvrdma::Features;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::State;

use crate::driver::*;
use crate::process::*;

fn via(srq: Queue, request: SendWqe) -> SendWqe {
    SendWqe {
        reserved: srq.handle,
        ..request
    }
}

/// Starts a process with an SRQ in `domain`, and a receive in that.
fn receiver(driver: &mut Driver, page: u64, domain: u32) -> (Process, Queue) {
    let (process, srq) = (
        driver.start_process(page),
        driver.create_xrc_srq(domain).unwrap(),
    );
    driver.post_receive(srq.ring);
    (process, srq)
}

#[test]
fn one_target_serves_each_process_in_its_own_memory_and_cq() {
    let mut driver = Driver::new();
    let domain = driver.create_domain();
    let receivers = [1, 2].map(|page| receiver(&mut driver, page, domain));
    driver.start_process(3);
    let [initiator, target] = driver.open_xrc(domain);
    for (process, srq) in receivers {
        driver.store(driver.buffer.addr, &process.context);
        driver.post(initiator, via(srq, wqe(WR_SEND, ())));
    }
    assert_eq!(driver.outcomes(), [(WC_SEND, 0); 2]);
    for (process, _) in receivers {
        driver.resume(process);
        let [LargeCqe { base: cqe, .. }] = driver.poll()[..] else {
            panic!()
        };
        assert_eq!(
            (cqe.opcode, cqe.status, cqe.qp >> 32, cqe.wc_flags),
            (WC_RECV, 0, target.number.into(), WC_XRC)
        );
        assert_eq!(
            driver.load::<u32>(driver.buffer.addr + PAGE),
            process.context
        );
    }
}

#[test]
fn a_request_reaches_only_the_pd_of_an_xrc_srq_of_the_targets_domain() {
    let mut driver = Driver::new();
    let [domain, other_domain] = [(); 2].map(|()| driver.create_domain());
    let (_, neighbours) = receiver(&mut driver, 1, domain);
    let (victim, own) = receiver(&mut driver, 2, domain);
    let foreign = driver.create_xrc_srq(other_domain).unwrap();
    let basic = driver.create_srq();
    let missing = Queue { handle: 99, ..own };
    let write = wqe(
        WR_RDMA_WRITE,
        [victim.buffer.addr, victim.buffer.lkey.into()],
    );
    driver.start_process(3);
    driver.store(driver.buffer.addr, &7u8);
    for (srq, status) in [
        (neighbours, WC_REM_ACCESS_ERR),
        (foreign, WC_REM_INV_REQ_ERR),
        (basic, WC_REM_INV_REQ_ERR),
        (missing, WC_REM_INV_REQ_ERR),
        (own, WC_SUCCESS),
    ] {
        let [initiator, _] = driver.open_xrc(domain);
        driver.post(initiator, via(srq, write));
        assert_eq!(driver.statuses(), [status]);
        assert_eq!(
            driver.load::<u8>(victim.buffer.addr) == 7,
            status == WC_SUCCESS
        );
    }
}

#[test]
fn a_failed_initiator_or_target_takes_no_receive() {
    let mut driver = Driver::new();
    let domain = driver.create_domain();
    let (_, srq) = receiver(&mut driver, 1, domain);
    for qp in driver.open_xrc(domain) {
        driver.set_state(qp, State::Error);
    }
    assert_eq!((driver.outcomes(), driver.take_events()), (vec![], vec![]));
    assert_eq!(driver.load::<[u32; 2]>(srq.ring.indices), [1, 0]);
}

/// Has a target take the first of a send's two packets. Returns it, its SRQ and the last frame.
fn mid_message(driver: &mut Driver) -> (Qp, Queue, Vec<u8>) {
    let domain = driver.create_domain();
    let (_, srq) = receiver(driver, 1, domain);
    let [initiator, target] = driver.open_xrc(domain);
    let mut attrs = driver.query(initiator);
    attrs.ah_attr.dmac = [2; 6];
    driver.modify(initiator, QP_AV, attrs).unwrap();
    driver.store(driver.buffer.addr, &[7u8; 2048]);
    driver.buffer.length = 2048;
    driver.post(initiator, via(srq, wqe(WR_SEND, ())));
    assert_eq!(driver.command(CMD_DESTROY_QP, initiator.handle), Ok(()));

    let mut frames = std::mem::take(&mut driver.wire.0);
    frames
        .iter_mut()
        .for_each(|frame| frame[..6].copy_from_slice(&MAC));
    assert!(driver.receive(&frames[0]));
    assert_eq!(
        driver.load::<[u8; 2]>(driver.buffer.addr + PAGE + 1023),
        [7, 0]
    );
    (target, srq, frames.remove(1))
}

#[test]
fn destroying_an_srq_in_mid_message_fails_the_target_and_ends_the_message() {
    let mut driver = Driver::new();
    let (target, srq, last) = mid_message(&mut driver);
    assert_eq!(driver.command(CMD_DESTROY_SRQ, srq.handle), Ok(()));
    assert_eq!(driver.take_events(), [[EVENT_QP_FATAL, target.handle]]);
    assert_eq!(driver.query(target).qp_state, State::Error as u32);
    driver.receive(&last);
    assert_eq!(driver.load::<u8>(driver.buffer.addr + PAGE + 1024), 0);
    assert_eq!(driver.outcomes(), []);
}

#[test]
fn a_target_forgets_its_srq_when_the_message_is_over() {
    type Case = (fn(&mut Driver, Qp, &[u8]), &'static [u32]);
    let cases: [Case; 3] = [
        (
            |driver, _, last| assert!(driver.receive(last)),
            &[WC_SUCCESS],
        ),
        (
            |driver, target, _| driver.set_state(target, State::Error),
            &[WC_WR_FLUSH_ERR],
        ),
        (
            |driver, target, _| driver.set_state(target, State::Reset),
            &[],
        ),
    ];
    for (end, statuses) in cases {
        let mut driver = Driver::new();
        let (target, srq, last) = mid_message(&mut driver);
        end(&mut driver, target, &last);
        assert_eq!(driver.statuses(), statuses);
        assert_eq!(driver.command(CMD_DESTROY_SRQ, srq.handle), Ok(()));
        assert!(driver.take_events().is_empty());
    }
}

#[test]
fn a_scribbled_srq_fails_only_the_target_that_meets_it() {
    let mut driver = Driver::new();
    let domain = driver.create_domain();
    let [(_, bad), (_, good)] = [1, 2].map(|page| receiver(&mut driver, page, domain));
    let [[first, target], [second, _]] = [(); 2].map(|()| driver.open_xrc(domain));
    driver.store(bad.ring.indices, &u32::MAX);
    driver.post(first, via(bad, wqe(WR_SEND, ())));
    driver.post(second, via(good, wqe(WR_SEND, ())));
    assert_eq!(driver.statuses(), [WC_REM_OP_ERR, WC_SUCCESS, WC_SUCCESS]);
    assert_eq!(
        driver.take_events(),
        [[EVENT_SRQ_ERR, bad.handle], [EVENT_QP_FATAL, target.handle]]
    );
}

#[test]
fn an_srq_keeps_its_domain_pd_and_cq_and_a_refused_one_keeps_nothing() {
    let mut driver = Driver::with_process();
    let (domain, pages) = (driver.create_domain(), driver.pages(2));
    driver.pd = driver.command(CMD_CREATE_PD, driver.context).unwrap();
    let good = driver.xrc_srq_command(domain, pages);
    let with = |base| CreateXrcSrq { base, ..good };
    for (bad, error) in [
        (
            CreateXrcSrq {
                domain_handle: 99,
                ..good
            },
            EINVAL,
        ),
        (
            CreateXrcSrq {
                cq_handle: 99,
                ..good
            },
            EINVAL,
        ),
        (
            with(CreateSrq {
                nchunks: 1,
                ..good.base
            }),
            EINVAL,
        ),
        (
            with(CreateSrq {
                srq_type: 2,
                ..good.base
            }),
            EOPNOTSUPP,
        ),
    ] {
        assert_eq!(driver.command::<()>(CMD_CREATE_SRQ, bad), Err(error));
    }
    let srq = driver.create_xrc_srq(domain).unwrap();
    let shared = |qp: &mut CreateQp| (qp.is_srq, qp.srq_handle) = (1, srq.handle);
    assert_eq!(driver.create_qp(QPT_RC, shared).err(), Some(EINVAL));

    let kept = [
        (CMD_DESTROY_PD, domain),
        (CMD_DESTROY_PD, driver.pd),
        (CMD_DESTROY_CQ, driver.cq.handle),
    ];
    assert_eq!(
        kept.map(|(cmd, handle)| driver.command::<()>(cmd, handle)),
        [Err(EBUSY); 3]
    );
    assert_eq!(driver.command(CMD_DESTROY_SRQ, srq.handle), Ok(()));
    assert_eq!(
        kept.map(|(cmd, handle)| driver.command(cmd, handle)),
        [Ok(()); 3]
    );
}

#[test]
fn a_target_keeps_only_its_domain_and_an_initiator_has_only_sends() {
    let mut driver = Driver::with_process();
    let domain = driver.create_domain();
    let [initiator, target] = driver.open_xrc(domain);
    let depths = [initiator, target].map(|qp| driver.query(qp).cap);
    assert_eq!(
        depths.map(|it| (it.max_send_wr, it.max_recv_wr)),
        [(DEPTH, 0), (0, 0)]
    );
    driver.context = 0;
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | target.handle);
    for (qp, cmd, handle) in [
        (initiator, CMD_DESTROY_CQ, driver.cq.handle),
        (target, CMD_DESTROY_PD, domain),
    ] {
        assert_eq!(driver.command::<()>(cmd, handle), Err(EBUSY));
        assert_eq!(driver.command(CMD_DESTROY_QP, qp.handle), Ok(()));
        assert_eq!(driver.command(cmd, handle), Ok(()));
    }
}

#[test]
fn without_the_feature_there_is_no_xrc() {
    let mut driver = Driver::start(OPTIONS, Features::all() - Features::XRC);
    assert_eq!(driver.create_xrc_srq(driver.pd).err(), Some(EOPNOTSUPP));
    for qp_type in [QPT_XRC_INI, QPT_XRC_TGT] {
        assert_eq!(driver.create_qp(qp_type, |_| {}).err(), Some(EOPNOTSUPP));
    }
}
