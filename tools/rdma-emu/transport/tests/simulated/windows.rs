// SPDX-License-Identifier: GPL-2.0

//! Memory windows, which `b` binds and `a` uses.

use rdma_emu_memory::{Access, Region, Regions, Window, WindowKind};
use rdma_emu_transport::Status::*;
use rdma_emu_transport::wire::*;
use rdma_emu_transport::*;

use crate::network::*;

const KINDS: [WindowKind; 2] = [WindowKind::One, WindowKind::Two];
const OTHER_QP: u32 = 3;
const START: u64 = 0x1000;
const LENGTH: u32 = 3000;

/// Returns a network with a new window, and what would bind that under a new key.
fn unbound(kind: WindowKind) -> (Net, Window) {
    let mut net = Net::new(Service::Rc);
    let binding = None;
    let window = Window {
        key: net.b.add_region(Region::Window { kind, binding }) ^ 0x40,
        // The region itself is closed to peers.
        region_key: net.b.add_region(Region::Fixed(mapping(
            0x4000,
            Access::LOCAL_WRITE | Access::BIND_WINDOW,
        ))),
        address: START,
        length: LENGTH.into(),
        access: Access::all(),
        zero_based: false,
    };
    (net, window)
}

fn bound(kind: WindowKind) -> (Net, Window) {
    let (mut net, window) = unbound(kind);
    assert_eq!(owner_does(&mut net, Operation::Bind(window)), Success);
    (net, window)
}

fn reconnect(net: &mut Net, qpn: u32) {
    net.a.open(qpn, Service::Rc, 1, |_| {});
    net.b.open(qpn, Service::Rc, 0, |_| {});
}

fn owner_does(net: &mut Net, operation: Operation) -> Status {
    reconnect(net, QP);
    net.b.post(operation, 0, 0);
    net.run();
    net.b.queues.sent.pop().unwrap().status
}

fn peer_does(net: &mut Net, qpn: u32, operation: Operation, length: u32) -> Status {
    reconnect(net, qpn);
    net.a.post_on(qpn, operation, 0, length);
    net.run();
    net.a.queues.sent.pop().unwrap().status
}

fn write(key: u32, address: u64) -> Operation {
    Operation::Write {
        address,
        key,
        extra: Extra::None,
    }
}

fn works(net: &mut Net, key: u32) -> bool {
    peer_does(net, QP, write(key, START), 1) == Success
}

#[test]
fn a_window_shows_its_bytes_and_no_others() {
    for (kind, zero_based, start) in [
        (WindowKind::One, false, START),
        (WindowKind::Two, false, START),
        (WindowKind::Two, true, 0),
    ] {
        let (net, window) = &mut unbound(kind);
        let (key, data) = (window.key, net.a.fill(0, LENGTH));
        assert!(!works(net, key ^ 0x40));
        assert_eq!(
            owner_does(
                net,
                Operation::Bind(Window {
                    zero_based,
                    ..*window
                })
            ),
            Success
        );
        assert!(!works(net, key ^ 0x40) && !works(net, window.region_key));
        for address in [start.wrapping_sub(1), start + 1] {
            assert_eq!(
                peer_does(net, QP, write(key, address), LENGTH),
                RemoteAccess
            );
            let beyond = flush(key, Some((address, LENGTH)));
            assert_eq!(peer_does(net, QP, beyond, 0), RemoteAccess);
        }
        assert_eq!(peer_does(net, QP, write(key, start), LENGTH), Success);
        assert_eq!(
            net.b.bytes(START - 1, LENGTH + 2),
            [&[0], &data[..], &[0]].concat()
        );

        let read = Operation::Read {
            address: start + 7,
            key,
        };
        assert_eq!(peer_does(net, QP, read, LENGTH - 7), Success);
        assert_eq!(net.a.bytes(0, LENGTH - 7), data[7..]);
    }
}

#[test]
fn a_window_has_rights_of_its_own_and_is_no_local_key() {
    let (net, window) = &mut unbound(WindowKind::One);
    let (address, key, operation) = (START, window.key, Atomic::FetchAdd(1));
    for access in [
        Access::REMOTE_WRITE,
        Access::REMOTE_READ,
        Access::REMOTE_ATOMIC,
        Access::FLUSH_GLOBAL,
    ] {
        assert_eq!(
            owner_does(net, Operation::Bind(Window { access, ..*window })),
            Success
        );
        for (needed, operation) in [
            (Access::REMOTE_WRITE, write(key, START)),
            (Access::REMOTE_WRITE, atomic_write(key, START, 1)),
            (Access::REMOTE_READ, Operation::Read { address, key }),
            (
                Access::REMOTE_ATOMIC,
                Operation::Atomic {
                    address,
                    key,
                    operation,
                },
            ),
            (Access::FLUSH_GLOBAL, flush(key, Some((START, 8)))),
            (Access::FLUSH_GLOBAL, flush(key, None)),
        ] {
            let status = if needed == access {
                Success
            } else {
                RemoteAccess
            };
            assert_eq!(
                peer_does(net, QP, operation, 8),
                status,
                "{access:?} {needed:?}"
            );
        }
    }
    net.b.post(SEND, START, 1).segments[0].key = key;
    net.run();
    assert_eq!(net.b.statuses(), [LocalProtection]);
}

#[test]
fn an_atomic_must_be_aligned_in_the_region_too() {
    for (address, status) in [(START + 8, Success), (START + 4, RemoteInvalidRequest)] {
        let (net, window) = &mut unbound(WindowKind::Two);
        let bind = Window {
            address,
            zero_based: true,
            ..*window
        };
        assert_eq!(owner_does(net, Operation::Bind(bind)), Success);
        assert_eq!(
            peer_does(net, QP, atomic_write(window.key, 0, 1), 0),
            status
        );
    }
}

#[test]
fn only_a_window_of_type_1_serves_other_qps() {
    for (kind, status) in KINDS.into_iter().zip([Success, RemoteAccess]) {
        let (net, window) = &mut bound(kind);
        assert_eq!(
            peer_does(net, OTHER_QP, write(window.key, START), 1),
            status
        );
    }
}

#[test]
fn a_window_of_type_1_is_rebound_or_unbound_but_never_invalidated() {
    let (net, old) = &mut bound(WindowKind::One);
    let new = Window {
        key: old.key + 1,
        ..*old
    };
    assert_eq!(
        owner_does(net, Operation::Invalidate(old.key)),
        LocalProtection
    );
    net.b.post_receive(0, 0);
    assert_eq!(
        peer_does(net, QP, Operation::Send(Extra::Invalidate(old.key)), 0),
        RemoteAccess
    );
    assert!(works(net, old.key));
    assert_eq!(owner_does(net, Operation::Bind(new)), Success);
    assert!(works(net, new.key) && !works(net, old.key));
    let nothing = Window {
        length: 0,
        region_key: 0,
        ..new
    };
    assert_eq!(owner_does(net, Operation::Bind(nothing)), Success);
    assert!(!works(net, new.key));
}

#[test]
fn a_window_of_type_2_must_be_invalidated_before_the_next_bind() {
    let (net, window) = &mut bound(WindowKind::Two);
    let (key, bind) = (window.key, || Operation::Bind(*window));
    assert_eq!(owner_does(net, bind()), MemoryManagement);
    assert_eq!(
        owner_does(net, Operation::Invalidate(key + 1)),
        LocalProtection
    );
    assert!(works(net, key));
    assert_eq!(owner_does(net, Operation::Invalidate(key)), Success);
    assert!(!works(net, key));

    assert_eq!(owner_does(net, bind()), Success);
    for (qpn, status) in [(OTHER_QP, RemoteAccess), (QP, Success)] {
        assert!(works(net, key));
        net.b.post_receive(0, 0);
        assert_eq!(
            peer_does(net, qpn, Operation::Send(Extra::Invalidate(key)), 0),
            status
        );
    }
    assert!(!works(net, key));
}

#[test]
fn a_refused_bind_changes_nothing() {
    fn region(net: &mut Net, pd: u32, access: Access) -> u32 {
        let region = Region::Fixed(mapping(0x4000, access));
        net.b.transport.regions_mut().insert(pd, region).unwrap()
    }
    let changes: [fn(&mut Net, &mut Window); 9] = [
        |_, window| window.address = 0x4000 - u64::from(LENGTH) + 1,
        |_, window| window.length = u64::MAX,
        |_, window| window.zero_based = true,
        |_, window| window.region_key += 1,
        |_, window| window.region_key = window.key - 1,
        |_, window| window.key = window.region_key + 1,
        |net, window| window.region_key = region(net, PD, Access::LOCAL_WRITE),
        |net, window| window.region_key = region(net, PD, Access::BIND_WINDOW),
        |net, window| window.region_key = region(net, PD + 1, Access::all()),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let (net, old) = &mut bound(WindowKind::One);
        let mut new = Window {
            key: old.key + 1,
            ..*old
        };
        change(net, &mut new);
        assert_eq!(
            owner_does(net, Operation::Bind(new)),
            MemoryManagement,
            "change {index}"
        );
        assert!(works(net, old.key), "change {index}");
    }
    let (net, window) = &mut unbound(WindowKind::Two);
    let empty = Window {
        length: 0,
        ..*window
    };
    assert_eq!(owner_does(net, Operation::Bind(empty)), MemoryManagement);
}

#[test]
fn a_window_does_not_outlast_its_region_even_if_the_key_comes_back() {
    let ways: [fn(&mut Regions, u32); 2] = [
        |regions, key| {
            regions.replace(Regions::handle(key), PD, mapping(0x4000, Access::all()));
        },
        |regions, key| {
            let mut last = key;
            let came_back = (0..10_000).any(|_| {
                regions.remove(Regions::handle(last));
                let region = Region::Fixed(mapping(0x4000, Access::all()));
                last = regions.insert(PD, region).unwrap();
                last == key
            });
            assert!(came_back);
        },
    ];
    for (kind, way) in KINDS
        .into_iter()
        .flat_map(|kind| ways.map(|way| (kind, way)))
    {
        let (net, window) = &mut bound(kind);
        way(net.b.transport.regions_mut(), window.region_key);
        assert!(works(net, window.region_key) && !works(net, window.key));
    }
}

#[test]
fn an_invalidation_stops_a_read_that_is_under_way() {
    let (net, window) = &mut bound(WindowKind::Two);
    net.a.post(
        Operation::Read {
            address: START,
            key: window.key,
        },
        0,
        LENGTH,
    );
    let request = net.intercept();
    net.b.receive(&request);
    net.b
        .transport
        .regions_mut()
        .invalidate(PD, window.key, None)
        .unwrap();
    net.run();
    assert_eq!(net.a.statuses(), [RemoteAccess]);
}

#[test]
fn a_retry_repeats_no_bind() {
    let (mut net, window) = unbound(WindowKind::Two);
    net.lose_once(|_| true);
    net.b.post(net.a.write_to(0), 0, 1);
    net.b.post(Operation::Bind(window), 0, 0);
    net.b.post(net.a.write_to(0), 0, 1);
    net.run();
    assert_eq!(net.b.count(Counter::RetransmittedPackets), 2);
    assert_eq!(net.b.statuses(), [Success; 3]);
}
