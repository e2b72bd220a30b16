// SPDX-License-Identifier: GPL-2.0

//! A guest posts while the device stops watching, is rung awake, and stops again.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, fence};

use super::always;

const POSTS: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Omitted {
    Nothing,
    GuestBarrier,
    DeviceBarrier,
    LastLook,
    ReleaseOfEntry,
}

#[derive(Default)]
struct Shared {
    entries: [AtomicU32; POSTS as usize],
    tail: AtomicU32,
    quiet: AtomicU32,
    /// Not 0 while a doorbell is on its way.
    doorbell: AtomicU32,
}

/// As the driver's `produce` and `is_watched`, and the provider's `publish`.
fn post(shared: &Shared, index: u32, omitted: Omitted) {
    shared.entries[index as usize].store(1, Relaxed);
    let order = match omitted {
        Omitted::ReleaseOfEntry => Relaxed,
        _ => Release,
    };
    shared.tail.store(index + 1, order);
    if omitted != Omitted::GuestBarrier {
        fence(SeqCst);
    }
    if shared.quiet.load(Relaxed) == 0 {
        shared.doorbell.fetch_add(1, Release);
    }
}

struct Device {
    shared: Arc<Shared>,
    omitted: Omitted,
    taken: u32,
    intact: u32,
}

impl Device {
    fn look(&mut self) {
        let tail = self.shared.tail.load(Acquire);
        for index in std::mem::replace(&mut self.taken, tail)..tail {
            self.intact += self.shared.entries[index as usize].load(Relaxed);
        }
    }

    /// As `Watcher::stop`.
    fn fall_asleep(&mut self) {
        self.shared.quiet.store(0, Release);
        if self.omitted != Omitted::DeviceBarrier {
            fence(SeqCst);
        }
        if self.omitted != Omitted::LastLook {
            self.look();
        }
    }

    /// As `Watcher::start`, and what follows it.
    fn answer_doorbell(&mut self) {
        if self.shared.doorbell.swap(0, Acquire) != 0 {
            self.shared.quiet.store(1, Release);
            self.look();
            self.fall_asleep();
        }
    }
}

fn takes_all(omitted: Omitted) -> bool {
    let shared = Arc::new(Shared::default());
    shared.quiet.store(1, Relaxed);
    let mut device = Device {
        shared: shared.clone(),
        omitted,
        taken: 0,
        intact: 0,
    };
    let guest = loom::thread::spawn(move || (0..POSTS).for_each(|it| post(&shared, it, omitted)));
    device.fall_asleep();
    device.answer_doorbell();
    guest.join().unwrap();
    device.answer_doorbell();
    device.intact == POSTS
}

#[test]
fn every_request_is_found_or_rung_for() {
    assert!(always(|| takes_all(Omitted::Nothing)));
}

#[test]
fn each_step_is_needed() {
    use Omitted::*;
    for omitted in [GuestBarrier, DeviceBarrier, LastLook, ReleaseOfEntry] {
        assert!(!always(move || takes_all(omitted)));
    }
}
