// SPDX-License-Identifier: GPL-2.0

//! Multicast groups.

use rdma_emu_pvrdma::Features;
use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::State;

use crate::driver::*;
use crate::process::*;

fn attach(driver: &mut Driver, qp: Qp, number: u16) -> Result<(), u32> {
    driver.membership(CMD_ATTACH_GROUP, qp, group(number))
}

fn detach(driver: &mut Driver, qp: Qp, number: u16) -> Result<(), u32> {
    driver.membership(CMD_DETACH_GROUP, qp, group(number))
}

/// Polls, and returns the numbers of the QPs that have received something.
fn receivers(driver: &Driver) -> Vec<u32> {
    let receives = driver
        .poll()
        .into_iter()
        .filter(|cqe| cqe.base.opcode == WC_RECV);
    receives.map(|cqe| (cqe.base.qp >> 32) as u32).collect()
}

#[test]
fn a_datagram_reaches_the_members_of_every_process_and_the_wire() {
    let mut driver = Driver::new();
    let members = [(1, 7), (2, 7), (3, 8)].map(|(page, number)| {
        let (process, qp) = (driver.start_process(page), driver.open_extended(QPT_UD));
        driver.post_receive(qp.receive);
        attach(&mut driver, qp, number).unwrap();
        (process, qp, number == 7)
    });
    driver.store(driver.buffer.addr, b"abc");
    driver.post(members[2].1, to_group(7));
    assert_eq!(driver.wire.0.len(), 1);
    for (process, qp, is_member) in members {
        driver.resume(process);
        assert_eq!(
            receivers(&driver),
            Vec::from_iter(is_member.then_some(qp.number))
        );
        assert_eq!(
            &driver.load::<[u8; 3]>(driver.buffer.addr + PAGE + 40) == b"abc",
            is_member
        );
    }
}

#[test]
fn a_flag_keeps_a_qps_own_datagrams_from_it() {
    for flags in [0, QP_BLOCK_OWN_MULTICAST] {
        let mut driver = Driver::with_process();
        let qp = driver
            .create_qp(QPT_UD, |qp| qp.reserved[0] = flags)
            .unwrap();
        driver.connect(qp);
        attach(&mut driver, qp, 7).unwrap();
        driver.post_receive(qp.receive);
        driver.post(qp, to_group(7));
        assert_eq!(
            receivers(&driver),
            Vec::from_iter((flags == 0).then_some(qp.number))
        );
    }
}

#[test]
fn frames_are_the_nics_unless_their_group_has_a_member() {
    let mut driver = Driver::with_process();
    let qp = driver.open_extended(QPT_UD);
    [7, 8]
        .into_iter()
        .for_each(|number| driver.post(qp, to_group(number)));
    let frames = std::mem::take(&mut driver.wire.0);
    let taken = |driver: &mut Driver| [0, 1].map(|index| driver.receive(&frames[index]));
    assert_eq!(taken(&mut driver), [false, false]);
    attach(&mut driver, qp, 7).unwrap();
    driver.post_receive(qp.receive);
    assert_eq!(taken(&mut driver), [true, false]);
    assert_eq!(receivers(&driver), [qp.number]);

    let mut other_port = frames[0].clone();
    other_port[37] ^= 1;
    assert!(!driver.receive(&other_port));

    attach(&mut driver, qp, 8).unwrap();
    driver.set_state(qp, State::Reset);
    assert_eq!(taken(&mut driver), [true, true]);
    assert_eq!(
        [detach(&mut driver, qp, 7), detach(&mut driver, qp, 7)],
        [Ok(()); 2]
    );
    assert_eq!(taken(&mut driver), [false, true]);
    assert_eq!(driver.command(CMD_DESTROY_QP, qp.handle), Ok(()));
    assert_eq!(taken(&mut driver), [false, false]);
}

#[test]
fn only_a_ud_qp_joins_or_leaves_and_only_a_group_and_with_the_feature() {
    for cmd in [CMD_ATTACH_GROUP, CMD_DETACH_GROUP] {
        let mut driver = Driver::new();
        let [ud, rc, uc, gsi] = [QPT_UD, QPT_RC, QPT_UC, QPT_GSI].map(|kind| driver.open(kind));
        for qp in [rc, uc, gsi, Qp { handle: !0, ..ud }] {
            assert_eq!(driver.membership(cmd, qp, group(7)), Err(EINVAL));
        }
        let results = [gid(0), gid(2), [0xff; 16]].map(|gid| driver.membership(cmd, ud, gid));
        assert_eq!(results, [Err(EINVAL), Err(EINVAL), Ok(())]);

        let mut driver = Driver::start(OPTIONS, Features::all() - Features::MULTICAST);
        let ud = driver.open(QPT_UD);
        assert_eq!(driver.membership(cmd, ud, group(7)), Err(EOPNOTSUPP));
    }
}

#[test]
fn both_limits_can_be_reached_but_not_passed() {
    let driver = &mut Driver::with_process();
    let qps = Vec::from_iter((0..=MAX_GROUP_MEMBERS).map(|_| driver.open(QPT_UD)));
    let (&extra, members) = qps.split_last().unwrap();
    members
        .iter()
        .for_each(|&qp| attach(driver, qp, 0).unwrap());
    assert_eq!(
        [attach(driver, extra, 0), attach(driver, members[0], 0)],
        [Err(ENOMEM), Ok(())]
    );
    detach(driver, members[0], 0).unwrap();
    assert_eq!(attach(driver, extra, 0), Ok(()));

    let last = MAX_GROUPS as u16;
    (1..last).for_each(|number| attach(driver, extra, number).unwrap());
    assert_eq!(
        [attach(driver, extra, last), attach(driver, members[0], 1)],
        [Err(ENOMEM), Ok(())]
    );
    detach(driver, extra, 2).unwrap();
    assert_eq!(attach(driver, extra, last), Ok(()));
}

#[test]
fn a_member_with_a_scribbled_ring_fails_alone() {
    let mut driver = Driver::with_process();
    let [bad, good] = [(); 2].map(|()| driver.open_extended(QPT_UD));
    [bad, good]
        .into_iter()
        .for_each(|qp| attach(&mut driver, qp, 7).unwrap());
    driver.store(bad.receive.indices, &u32::MAX);
    driver.post_receive(good.receive);
    driver.post(good, to_group(7));
    assert_eq!(driver.outcomes(), [(WC_RECV, 0), (WC_SEND, 0)]);
    assert_eq!(driver.take_events(), [[EVENT_QP_FATAL, bad.handle]]);
}
