// SPDX-License-Identifier: GPL-2.0

//! Bounded work, fairness and waiting for the link.

use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

const OTHER_QP: u32 = 3;

#[test]
fn a_long_transfer_takes_many_runs_and_starves_nobody() {
    let Net { mut a, .. } = Net::new(Service::Rc);
    for qpn in [QP, OTHER_QP] {
        a.open(qpn, Service::Rc, 0, |_| {});
    }
    a.post(a.write_to(1 << 20), 0, 1 << 20);
    a.post_on(OTHER_QP, a.write_to(0), 0, 1);
    a.run_once();
    assert_eq!(
        Vec::from_iter(a.queues.sent.iter().map(|completion| completion.length)),
        [1]
    );
    // The last step of a run can be a whole burst.
    assert!(a.count(Counter::LoopbackPackets) < 256 + 256 && a.transport.has_work(&a.outbox));
}

#[test]
fn a_congested_link_holds_its_senders_but_not_loopback() {
    let mut net = Net::new(Service::Uc);
    net.a.open(OTHER_QP, Service::Rc, 0, |_| {});
    net.a.outbox.congested = true;
    net.a.post(net.b.write_to(0), 0, 10 * 1024);
    net.a.post_on(OTHER_QP, net.a.write_to(0), 0, 1 << 20);
    net.run();
    assert_eq!((net.frames.len(), net.a.statuses().len()), (1, 1));

    net.a.outbox.congested = false;
    net.run();
    assert_eq!(
        (net.frames.len(), net.a.statuses()),
        (10, vec![Status::Success; 2])
    );
}

#[test]
fn a_destroyed_qp_leaves_no_work_timer_or_completion() {
    let mut net = Net::new(Service::Rc);
    net.a.post(SEND, 0, 1);
    net.intercept();
    net.a.post(SEND, 0, 1);
    assert!(net.a.transport.deadline().is_some());
    net.a.transport.destroy_qp(QP);
    assert!(net.a.transport.deadline().is_none() && !net.a.transport.has_work(&net.a.outbox));
    net.run();
    assert_eq!(net.a.statuses(), []);
}
