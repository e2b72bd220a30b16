// SPDX-License-Identifier: GPL-2.0

//! A guest arms with a posted doorbell and then polls, while the device completes requests. The
//! device decides with its real [`Notifier`].

use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::Arc;
use loom::sync::atomic::AtomicU32;

use super::always;
use crate::notifier::{Arm, Notifier};

const COMPLETIONS: u32 = 2;

#[derive(Default)]
struct Shared {
    tail: AtomicU32,
    head: AtomicU32,
    /// These two are not 0 while one is on its way.
    doorbell: AtomicU32,
    event: AtomicU32,
}

fn arm_and_poll(shared: &Shared) {
    shared.doorbell.fetch_add(1, Release);
    shared.head.store(shared.tail.load(Acquire), Release);
}

struct Device {
    shared: Arc<Shared>,
    counts_unread: bool,
    notifier: Notifier,
    produced: u32,
}

impl Device {
    fn complete(&mut self) {
        self.produced += 1;
        self.shared.tail.store(self.produced, Release);
        if self.notifier.add(false) {
            self.shared.event.fetch_add(1, Release);
        }
    }

    fn unread(&self) -> u32 {
        self.produced - self.shared.head.load(Acquire)
    }

    fn answer_doorbell(&mut self) {
        if self.shared.doorbell.swap(0, Acquire) != 0 {
            let unread = if self.counts_unread { self.unread() } else { 0 };
            if self.notifier.arm(Arm::Any, unread) {
                self.shared.event.fetch_add(1, Release);
            }
        }
    }
}

fn strands_nothing(counts_unread: bool) -> bool {
    let shared = Arc::new(Shared::default());
    let mut device = Device {
        shared: shared.clone(),
        counts_unread,
        notifier: Notifier::default(),
        produced: 0,
    };
    let guest = loom::thread::spawn(move || {
        arm_and_poll(&shared);
        if shared.event.swap(0, Acquire) != 0 {
            arm_and_poll(&shared);
        }
    });
    for _ in 0..COMPLETIONS {
        device.answer_doorbell();
        device.complete();
    }
    guest.join().unwrap();
    device.answer_doorbell();
    device.unread() == 0 || device.shared.event.load(Acquire) != 0
}

#[test]
fn every_completion_is_polled_or_notified() {
    assert!(always(|| strands_nothing(true)));
}

#[test]
fn arming_must_count_unread_entries() {
    assert!(!always(|| strands_nothing(false)));
}
