// SPDX-License-Identifier: GPL-2.0

//! Finds misuse of the verbs, and keeps the reasons for failures.
//!
//! Every device has a [`Journal`], to which it passes its transport's mishaps. On request it also
//! has a [`Sanitizer`], and tells that of each object and of each request's life:
//!
//! 1. [`Sanitizer::posted`], as soon as the request is in its ring;
//! 2. [`Sanitizer::start_send`] or [`Sanitizer::start_receive`], before the transport takes it;
//! 3. [`Sanitizer::end_send`] or [`Sanitizer::end_receive`], when the transport is done with it;
//! 4. [`Sanitizer::written`], once its completion is in a CQ. It may be [`Late`] until then.
//!
//! A device learns of a post or a poll only some time after it. Each rule allows for that by
//! missing a fault, and never by inventing one. `Documentation/sanitizer.rst` has the rules.

mod checks;
mod completions;
mod connections;
mod journal;
mod message;
mod objects;
mod pace;
mod port;
mod queue;
mod reporter;
mod request;
mod requests;
mod slots;
mod snapshot;
mod targets;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Instant;

use rdma_emu_memory::{GuestMemory, Regions, Shuffle};
use rdma_emu_transport::Link;
use rdma_emu_transport::wire::Mac;
use rustc_hash::FxHashMap;

pub use checks::Checks;
pub use completions::{Arming, Ticket};
pub use journal::Journal;
pub use message::is_own_frame;
pub use objects::{Kind, NewQp};
pub use pace::Late;
pub use port::Port;
pub use reporter::{Call, Owner};
pub use request::{Mark, QueueId, Request};
pub use requests::{Turn, WATCHED_POSTS};

/// What a device is asked to do beyond its work.
#[derive(Clone, Default)]
pub struct Oversight {
    pub journal: Journal,
    /// The seed of the sanitizer's choices. Without one there is no sanitizer.
    pub seed: Option<u64>,
    pub off: Checks,
}

/// Counts the entries that have been polled from a CQ, if the device knows.
pub type Polled<'a> = &'a dyn Fn(u32) -> Option<u64>;

/// The guest's memory, as requests name it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub memory: &'a GuestMemory,
    pub regions: &'a Regions,
}

/// Watches one device, from its activation to its reset.
pub struct Sanitizer {
    reporter: reporter::Reporter,
    random: fastrand::Rng,
    qps: FxHashMap<u32, objects::Qp>,
    queues: FxHashMap<QueueId, queue::Queue>,
    /// The outstanding requests of all those.
    tracked: usize,
    cqs: completions::Cqs,
    targets: targets::Targets,
    snapshots: snapshot::Camera,
    pace: pace::Pace,
    /// When each QP may start the send that it is waiting with.
    starts: BTreeSet<(Instant, u32)>,
    inquiries: connections::Inquiries,
    /// Requests whose region was destroyed, perhaps by the kernel as their process ended.
    orphans: VecDeque<(u32, reporter::Site)>,
}

impl Sanitizer {
    /// Returns the sanitizer of the device at `mac`, if `oversight` asks for one.
    pub fn new(oversight: &Oversight, Mac([a, b, c, d, e, f]): Mac) -> Option<Self> {
        // Two ends that had the same numbers would hide a program that mixes them up.
        let seed = oversight.seed? ^ u64::from_be_bytes([a, b, c, d, e, f, 0, 0]);
        Some(Self {
            reporter: reporter::Reporter::new(oversight.journal.clone(), !oversight.off),
            random: fastrand::Rng::with_seed(seed),
            qps: Default::default(),
            queues: Default::default(),
            tracked: 0,
            cqs: Default::default(),
            targets: Default::default(),
            snapshots: Default::default(),
            pace: pace::Pace::new(!oversight.off.contains(Checks::DELAYS), !seed),
            starts: Default::default(),
            inquiries: Default::default(),
            orphans: Default::default(),
        })
    }

    fn has(&self, checks: Checks) -> bool {
        self.reporter.has(checks)
    }

    /// Returns how to spread a kind of object over the `numbers` that it can have.
    pub fn shuffle(&mut self, numbers: Range<u32>) -> Shuffle {
        match self.has(Checks::NUMBERS) {
            true => Shuffle::new(numbers, self.random.u64(..)),
            false => Shuffle::NONE,
        }
    }

    /// Returns a table for `capacity` regions, whose keys begin with one of `handles`.
    pub fn regions(&mut self, capacity: u32, handles: Range<u32>) -> Regions {
        let has_twins = self.has(Checks::LKEY_AS_RKEY | Checks::RKEY_AS_LKEY);
        Regions::new(capacity).with_keys(has_twins, self.shuffle(handles))
    }

    /// Returns the source of what the undefined fields of a failed completion are to hold.
    pub fn rubbish(&mut self) -> Option<&mut fastrand::Rng> {
        self.has(Checks::RUBBISH).then_some(&mut self.random)
    }

    /// Returns when a completion that is ready `now` is to be written, if not at once.
    pub fn lateness(&mut self, now: Instant) -> Option<Instant> {
        self.pace.delay(now).map(|delay| now + delay)
    }

    /// Does what is due. Call it before each run of the transport.
    pub fn run(
        &mut self,
        port: &mut dyn Port,
        link: &mut dyn Link,
        now: Instant,
        polled: Polled<'_>,
    ) {
        self.converse(port, link);
        while let Some(&(_, qpn)) = self.starts.first().filter(|(time, _)| *time <= now) {
            self.starts.pop_first();
            port.wake(qpn);
        }
        self.find_sleepers(now, polled);
    }

    /// Tells whether [`Self::run`] has something to do, timers aside.
    pub fn has_work(&self) -> bool {
        self.inquiries.has_mail()
    }

    /// Returns when [`Self::run`] must be called for the sake of a timer.
    pub fn deadline(&self) -> Option<Instant> {
        let start = self.starts.first().map(|&(time, _)| time);
        start.into_iter().chain(self.cqs.deadline()).min()
    }
}
