// SPDX-License-Identifier: GPL-2.0

//! What a driver sees of each fault.

use rdma_emu_pvrdma::abi::*;
use rdma_emu_pvrdma::limits::MAX_CQ;

use crate::driver::*;

const EIO: u32 = 5;

/// Returns a driver with a connected QP, whose device then gets `rule`.
fn with(rule: &str) -> (Driver, Qp) {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_RC);
    driver.faults.add(&[rule]).unwrap();
    driver.settle();
    (driver, qp)
}

fn write(driver: &mut Driver, qp: Qp) {
    let target = [driver.buffer.addr + 4096, driver.buffer.lkey.into()];
    driver.post(qp, wqe(WR_RDMA_WRITE, target));
}

fn create_pd(driver: &mut Driver) -> Result<u32, u32> {
    driver.command(CMD_CREATE_PD, 0u32)
}

#[test]
fn a_failed_or_ignored_command_does_nothing() {
    let (mut driver, qp) = with("fail-command,on=create-pd,count=1,errno=12");
    driver.query(qp);
    assert_eq!(create_pd(&mut driver), Err(ENOMEM));

    driver.faults.add(&["ignore-command,count=1"]).unwrap();
    driver.bus.interrupts.take();
    assert_eq!(driver.command(CMD_CREATE_PD, 0u32), Ok(()));
    assert_eq!(driver.bus.interrupts.take(), 0);
    assert_eq!(create_pd(&mut driver), Ok(1));
}

#[test]
fn a_fatal_fault_stops_the_device_until_it_is_reset() {
    let (mut driver, qp) = with("fatal,on=completion,after=2");
    (0..4).for_each(|_| write(&mut driver, qp));
    assert_eq!(driver.poll().len(), 2);
    assert_eq!(driver.take_events(), [[EVENT_DEVICE_FATAL, 0]]);
    assert_eq!(create_pd(&mut driver), Err(EIO));
    driver.write(REG_DSRHIGH, 0);
    driver.write(REG_CTL, DEVICE_CTL_ACTIVATE);
    assert_eq!(create_pd(&mut driver), Ok(0));
}

#[test]
fn a_flood_of_events_waits_for_room() {
    let (mut driver, _) = with("event,type=99,info=7,count=600");
    assert_eq!(driver.take_events(), [[99, 7]; 512]);
    driver.settle();
    assert_eq!(driver.take_events(), [[99, 7]; 88]);

    let (driver, _) = with("notification,cq=9");
    assert_eq!(driver.drain::<u32>(driver.notifications), [9]);
}

#[test]
fn the_port_follows_the_link() {
    let (mut driver, _) = with("link-down");
    for (event, state) in [
        (EVENT_PORT_ERR, PORT_DOWN),
        (EVENT_PORT_ACTIVE, PORT_ACTIVE),
    ] {
        assert_eq!(driver.take_events(), [[event, 1]]);
        assert_eq!(driver.command(CMD_QUERY_PORT, 1u8), Ok(state));
        driver.faults.clear(&[]).unwrap();
        driver.settle();
    }
}

#[test]
fn completions_are_lost_repeated_and_falsified() {
    let good = (WC_RDMA_WRITE, 0);
    for (rule, outcomes) in [
        ("lost-completion,count=1", &[good][..]),
        ("lost-completion,on=receive", &[good; 2]),
        ("duplicate-completion,after=1", &[good; 3]),
        (
            "bad-completion,count=1,opcode=7,status=99",
            &[(7, 99), good],
        ),
    ] {
        let (mut driver, qp) = with(rule);
        (0..2).for_each(|_| write(&mut driver, qp));
        assert_eq!(driver.outcomes(), outcomes, "{rule}");
    }
}

#[test]
fn an_injected_overrun_fails_the_cq_and_the_qp() {
    let (mut driver, qp) = with("cq-overrun");
    write(&mut driver, qp);
    let events = [
        [EVENT_CQ_ERR, driver.cq.handle],
        [EVENT_QP_FATAL, qp.handle],
    ];
    assert_eq!(driver.take_events(), events);
    assert_eq!(driver.outcomes(), []);
}

#[test]
fn a_lie_reaches_only_its_own_field() {
    let (mut driver, qp) = with("bad-index,on=send,value=77");
    write(&mut driver, qp);
    assert_eq!(driver.load::<[u32; 2]>(qp.send.indices), [1, 77]);
    assert_eq!(driver.poll().len(), 1);

    let (mut driver, _) = with("bad-response,on=create-pd,pd_handle=0xabc,count=1");
    assert_eq!([(); 2].map(|()| create_pd(&mut driver)), [Ok(0xabc), Ok(2)]);

    let (mut driver, _) = with("bad-register,on=version,value=3");
    assert_eq!([REG_VERSION, REG_ERR].map(|at| driver.read(at)), [3, 0]);

    let (mut driver, _) = with("bad-capability,max_qp=0");
    driver.write(REG_CTL, DEVICE_CTL_RESET);
    driver.write(REG_DSRHIGH, 0);
    assert_eq!((driver.caps().max_qp, driver.caps().max_cq), (0, MAX_CQ));
}
