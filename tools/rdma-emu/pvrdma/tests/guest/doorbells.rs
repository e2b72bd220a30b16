// SPDX-License-Identifier: GPL-2.0

//! Watched rings, and the doorbells that a driver may leave out.

use rdma_emu_pvrdma::abi::*;
use rdma_emu_transport::State;

use crate::driver::*;

const WRITTEN: (u32, u32) = (WC_RDMA_WRITE, 0);

fn is_quiet(driver: &Driver, ring: Ring, word: usize) -> bool {
    driver.load::<u32>((ring.indices & !0xfff) + word as u64) != 0
}

fn push_write(driver: &Driver, qp: Qp) {
    let write = SendWqe {
        num_sge: 0,
        ..wqe(WR_RDMA_WRITE, ())
    };
    driver.push(qp.send, write, Sge::default());
}

/// Returns a QP that the device is watching.
fn watched(driver: &mut Driver) -> Qp {
    let qp = driver.open(QPT_RC);
    assert!(!is_quiet(driver, qp.send, QUIET_SEND_OFFSET));
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    qp
}

#[test]
fn a_watched_ring_needs_no_doorbell() {
    let mut driver = Driver::new();
    let qp = watched(&mut driver);
    for _ in 0..3 * DEPTH {
        assert!(is_quiet(&driver, qp.send, QUIET_SEND_OFFSET));
        assert!(!driver.device.watch(&driver.bus));
        push_write(&driver, qp);
        assert!(driver.device.watch(&driver.bus));
        driver.settle();
        assert_eq!(driver.outcomes(), [WRITTEN]);
    }
    assert!(!driver.device.stop_watching(&driver.bus));
    assert!(!is_quiet(&driver, qp.send, QUIET_SEND_OFFSET));
}

#[test]
fn the_last_look_finds_what_was_posted_on_the_promise() {
    let mut driver = Driver::new();
    let qps = [watched(&mut driver), watched(&mut driver)];
    qps.iter().for_each(|&qp| push_write(&driver, qp));
    assert!(driver.device.stop_watching(&driver.bus));
    driver.settle();
    assert_eq!(driver.outcomes(), [WRITTEN; 2]);
}

#[test]
fn a_ring_is_watched_until_it_has_long_been_idle() {
    let mut driver = Driver::new();
    let (idle, busy) = (watched(&mut driver), watched(&mut driver));
    for look in 1..=2048 {
        if look % 512 == 0 {
            push_write(&driver, busy);
        }
        assert_eq!(driver.device.watch(&driver.bus), look % 512 == 0);
        assert_eq!(is_quiet(&driver, idle.send, QUIET_SEND_OFFSET), look < 1024);
        assert!(is_quiet(&driver, busy.send, QUIET_SEND_OFFSET));
        driver.settle();
    }
    assert_eq!(driver.outcomes(), [WRITTEN; 4]);
}

#[test]
fn a_ring_that_has_long_been_idle_gets_a_last_look() {
    let mut driver = Driver::new();
    let qp = watched(&mut driver);
    for _ in 1..1024 {
        assert!(!driver.device.watch(&driver.bus));
    }
    push_write(&driver, qp);
    assert!(driver.device.watch(&driver.bus));
    assert!(!is_quiet(&driver, qp.send, QUIET_SEND_OFFSET));
    driver.settle();
    assert_eq!(driver.outcomes(), [WRITTEN]);
}

#[test]
fn many_rings_are_watched_at_once() {
    let mut driver = Driver::new();
    let qps = [(); 24].map(|()| watched(&mut driver));
    for qp in qps {
        assert!(is_quiet(&driver, qp.send, QUIET_SEND_OFFSET));
    }
}

#[test]
fn requests_that_must_wait_do_not_keep_the_device_awake() {
    let mut driver = Driver::new();
    let qp = watched(&mut driver);
    driver.set_state(qp, State::SendDrain);
    push_write(&driver, qp);
    driver.device.watch(&driver.bus);
    driver.settle();
    assert!(!driver.device.watch(&driver.bus));
    assert_eq!(driver.outcomes(), []);
    driver.set_state(qp, State::ReadyToSend);
    assert_eq!(driver.outcomes(), [WRITTEN]);
}

#[test]
fn a_corrupt_index_in_a_watched_ring_is_fatal_once() {
    let mut driver = Driver::new();
    let qp = watched(&mut driver);
    driver.store(qp.send.indices, &u32::MAX);
    assert!(driver.device.watch(&driver.bus));
    driver.settle();
    assert_eq!(driver.take_events(), [[EVENT_QP_FATAL, qp.handle]]);
    assert!(!driver.device.watch(&driver.bus));
}

#[test]
fn a_qp_with_the_number_of_a_destroyed_one_is_watched_anew() {
    let mut driver = Driver::new();
    for _ in 0..2 {
        let qp = driver.create_qp(QPT_GSI, |_| {}).unwrap();
        driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
        assert!(is_quiet(&driver, qp.send, QUIET_SEND_OFFSET));
        driver.command::<()>(CMD_DESTROY_QP, qp.handle).unwrap();
    }
}

#[test]
fn a_receive_ring_wants_doorbells_only_in_the_error_state() {
    let mut driver = Driver::new();
    let qp = driver.open(QPT_RC);
    let by_command = |driver: &mut Driver| driver.set_state(qp, State::Error);
    let by_failure = |driver: &mut Driver| driver.post(qp, wqe(u32::MAX, ()));
    for fail in [&by_command as &dyn Fn(&mut Driver), &by_failure] {
        assert!(is_quiet(&driver, qp.receive, QUIET_RECEIVE_OFFSET));
        driver.post_receive(qp.receive);
        fail(&mut driver);
        assert!(!is_quiet(&driver, qp.receive, QUIET_RECEIVE_OFFSET));
        assert_eq!(driver.outcomes().last(), Some(&(WC_RECV, 5)));

        driver.set_state(qp, State::Reset);
        driver.store(qp.send.indices, &[0u32; 4]);
        driver.connect(qp);
    }
    let srq = driver.create_srq();
    assert!(is_quiet(&driver, srq.ring, QUIET_RECEIVE_OFFSET));
}

#[test]
fn a_process_is_watched_but_its_pages_get_no_words() {
    let mut driver = Driver::new();
    driver.become_user(1);
    let (qp, srq) = (watched(&mut driver), driver.create_srq());
    assert!(!is_quiet(&driver, qp.send, QUIET_SEND_OFFSET));
    assert!(!is_quiet(&driver, qp.receive, QUIET_RECEIVE_OFFSET));
    assert!(!is_quiet(&driver, srq.ring, QUIET_RECEIVE_OFFSET));
    push_write(&driver, qp);
    assert!(driver.device.watch(&driver.bus));
}

/// Has the device find a write before its doorbell, and polls the completion.
fn complete_early(driver: &mut Driver, qp: Qp) {
    push_write(driver, qp);
    assert!(driver.device.watch(&driver.bus));
    driver.settle();
    assert_eq!(driver.outcomes(), [WRITTEN]);
}

fn arming_notifies(driver: &mut Driver) -> bool {
    driver.doorbell(UAR_CQ_OFFSET, UAR_CQ_ARM | driver.cq.handle);
    !driver.drain::<u32>(driver.notifications).is_empty()
}

#[test]
fn an_arming_covers_the_requests_whose_doorbells_follow_it() {
    let mut driver = Driver::new();
    driver.become_user(1);
    let qp = watched(&mut driver);
    for _ in 0..2 {
        complete_early(&mut driver, qp);
        assert!(arming_notifies(&mut driver));
        driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    }

    // The doorbell of a receive has the device look at the sends too.
    push_write(&driver, qp);
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_RECV | qp.handle);
    assert_eq!(driver.outcomes(), [WRITTEN]);
    assert!(arming_notifies(&mut driver));
    assert!(!arming_notifies(&mut driver));
}

#[test]
fn an_arming_covers_no_polled_request_that_has_had_its_doorbell_or_needs_none() {
    let mut driver = Driver::new();
    let qp = watched(&mut driver);
    complete_early(&mut driver, qp);
    assert!(!arming_notifies(&mut driver));

    let mut driver = Driver::new();
    driver.become_user(1);
    let qp = watched(&mut driver);
    complete_early(&mut driver, qp);
    driver.doorbell(UAR_QP_OFFSET, UAR_QP_SEND | qp.handle);
    assert!(!arming_notifies(&mut driver));
}
