// SPDX-License-Identifier: GPL-2.0

//! What becomes of frames, in simulated time.

use std::time::{Duration, Instant};

use rdma_emu_faults::Faults;
use rdma_emu_faults::wire::{Impairment, LINK_DOWN};

fn wire(rule: &str) -> (Impairment, Faults) {
    let faults = Faults::new(&[]);
    faults.add(&[rule]).unwrap();
    (Impairment::new(faults.clone()), faults)
}

/// Sends frames 0 to 4 at once, and returns after how many milliseconds which arrives.
fn arrivals(rule: &str) -> Vec<(u128, u8)> {
    let (mut wire, start, mut arrived) = (wire(rule).0, Instant::now(), Vec::new());
    (0..5).for_each(|number| wire.enter(start, &[number; 60], None));
    while let Some(due) = wire.deadline() {
        assert!(wire.is_active());
        assert_eq!(wire.leave(due - Duration::from_nanos(1)), None);
        arrived.push(((due - start).as_millis(), wire.leave(due).unwrap().bytes[0]));
    }
    arrived
}

#[test]
fn each_fault_has_its_effect() {
    let at_once = |numbers: &[u8]| Vec::from_iter(numbers.iter().map(|&number| (0, number)));
    for (rule, order) in [
        ("loss,after=1,count=2", &[0, 3, 4][..]),
        ("link-down,after=3", &[0, 1, 2]),
        ("duplicate,count=1", &[0, 0, 1, 2, 3, 4]),
        ("reorder,after=1,count=2", &[0, 3, 2, 1, 4]),
    ] {
        assert_eq!(arrivals(rule), at_once(order), "{rule}");
    }
    let late = [(0, 2), (0, 3), (0, 4), (7, 0), (7, 1)];
    assert_eq!(arrivals("delay,ms=7,count=2"), late);
    let never_overtaken = [(0, 0), (0, 1), (0, 2), (2, 4), (2, 3)];
    assert_eq!(arrivals("reorder,after=3"), never_overtaken);
}

#[test]
fn corruption_flips_one_bit_behind_the_ethernet_header() {
    let (mut wire, now, mut seen) = (wire("corrupt").0, Instant::now(), 0);
    for _ in 0..200 {
        wire.enter(now, &[0; 16], None);
        let bits = u128::from_be_bytes(wire.leave(now).unwrap().bytes.try_into().unwrap());
        assert_eq!(bits.count_ones(), 1);
        seen |= bits;
    }
    assert_eq!(seen, 0xffff);
}

#[test]
fn every_copy_of_a_frame_keeps_its_sender() {
    let (mut wire, now) = (wire("duplicate").0, Instant::now());
    wire.enter(now, &[0; 60], Some(7));
    let senders = std::iter::from_fn(|| wire.leave(now)).map(|frame| frame.local_sender);
    assert_eq!(Vec::from_iter(senders), [Some(7); 2]);
}

#[test]
fn the_link_is_down_between_after_and_count() {
    let (mut wire, faults) = wire("link-down,after=1,count=2");
    let states = [(); 4].map(|()| {
        let down = faults.holds(&LINK_DOWN);
        wire.enter(Instant::now(), &[0; 60], None);
        down
    });
    assert_eq!(states, [false, true, true, false]);
}

#[test]
fn delayed_frames_take_bounded_memory() {
    let ((mut wire, faults), now) = (wire("delay"), Instant::now());
    for sent in 0..5000 {
        assert_eq!(wire.is_congested(), sent >= 256);
        wire.enter(now, &[0; 4096], None);
    }
    faults.clear(&[]).unwrap();
    let later = now + Duration::from_secs(1);
    assert_eq!(std::iter::from_fn(|| wire.leave(later)).count(), 4096);
    assert!(!wire.is_active() && !wire.is_congested());
}
