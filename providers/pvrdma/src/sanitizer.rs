// SPDX-License-Identifier: GPL-2.0

//! Tells a device's sanitizer what only the process knows: who it is, the stacks of its calls, the
//! sizes that it has asked for, and when it polls. The device does the judging.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Arc, Mutex};

use crate::abi;
use crate::shared::{Doorbell, Moment, NotePort, Stack, locked};

/// Further stacks are unknown. Each is remembered at no more addresses than this either.
const MAX_STACKS: usize = 1 << 14;

/// After a stack's first posts, the device is waited for once in this many.
const WATCH_INTERVAL: u32 = 1024;

#[derive(Default)]
struct Calls {
    /// The stacks that have been seen with their numbers, by the address of a local variable.
    at: BTreeMap<usize, Vec<(Stack, u16)>>,
    remembered: usize,
    numbers: HashMap<Vec<usize>, u16>,
    /// For each number, how many requests it has posted.
    posts: Vec<u32>,
}

/// One for each context, if its device has a sanitizer.
pub struct Sanitizer {
    port: NotePort,
    /// Its lock also keeps notes apart.
    calls: Mutex<Calls>,
    posts: AtomicU32,
}

fn packed(text: &str) -> impl Iterator<Item = u32> {
    let word = |bytes: &[u8]| {
        bytes
            .iter()
            .rfold(0, |word, &byte| (word << 8) | u32::from(byte))
    };
    text.as_bytes().chunks(size_of::<u32>()).map(word)
}

/// Returns how many entries to allocate for a queue of `size`, so that one too many still fits.
pub fn with_spare(size: u32, limit: u32) -> u32 {
    size + u32::from(size < limit)
}

impl Sanitizer {
    pub fn new(port: NotePort) -> Arc<Self> {
        let name = std::fs::read_to_string("/proc/self/comm").unwrap_or_default();
        port.write(
            abi::NOTE_PROCESS,
            [std::process::id()]
                .into_iter()
                .chain(packed(name.trim_end())),
        );
        let calls = Calls {
            posts: vec![0],
            ..Default::default()
        };
        Arc::new(Self {
            port,
            calls: calls.into(),
            posts: 0.into(),
        })
    }

    /// Returns the number by which the device knows the caller's stack, or 0.
    #[inline(never)]
    fn stack(&self, calls: &mut Calls) -> u16 {
        let local = &std::hint::black_box(0);
        let address = std::ptr::from_ref(local).addr();
        let mut known = calls.at.get(&address).into_iter().flatten();
        if let Some(&(_, number)) = known.find(|(stack, _)| stack.is_current(local)) {
            return number;
        }
        let stack = Stack::above(local);
        let addresses = stack.return_addresses();
        let number = match calls.numbers.get(&addresses) {
            Some(&number) => number,
            None if calls.posts.len() == MAX_STACKS => 0,
            None => {
                let (number, lines) = (calls.posts.len() as u16, stack.describe().concat());
                self.port.write(
                    abi::NOTE_STACK,
                    [number.into()].into_iter().chain(packed(&lines)),
                );
                calls.numbers.insert(addresses, number);
                calls.posts.push(0);
                number
            }
        };
        // On a coroutine's stack, or under a signal's handler, it would never be known again.
        if calls.remembered < MAX_STACKS && stack.is_current(local) {
            calls.at.entry(address).or_default().push((stack, number));
            calls.remembered += 1;
        }
        number
    }

    pub fn note(&self, kind: u32, words: &[u32]) {
        let _calls = locked(&self.calls);
        self.port.write(kind, words.iter().copied());
    }

    /// Notes that the caller does something to `object`, and waits for the device to judge that.
    pub fn note_call(&self, kind: u32, object: u32, more: Option<u32>) {
        let mut calls = locked(&self.calls);
        let stack = self.stack(&mut calls).into();
        self.port
            .write(kind, [object, stack].into_iter().chain(more));
    }
}

/// How the device is told to look at a work queue.
pub enum Summons {
    Doorbell(Doorbell),
    SharedQueue(u32),
}

/// Marks the requests of a work queue.
pub struct Marker {
    sanitizer: Arc<Sanitizer>,
    summons: Summons,
    polled: Option<Arc<AtomicU32>>,
    is_watched: bool,
}

impl Marker {
    /// `cq` is that of the queue's completions, if it has only one.
    pub fn new(sanitizer: &Arc<Sanitizer>, summons: Summons, cq: Option<&Vigil>) -> Self {
        let polled = cq.map(|it| it.polled.clone());
        Self {
            sanitizer: sanitizer.clone(),
            summons,
            polled,
            is_watched: false,
        }
    }

    /// Adds the mark of a request that the caller posts to its `num_sge` and `total_len`.
    #[inline(never)]
    pub fn mark(&mut self, num_sge: &mut u32, total_len: &mut u32) {
        let mut calls = locked(&self.sanitizer.calls);
        let stack = self.sanitizer.stack(&mut calls);
        let posts = &mut calls.posts[usize::from(stack)];
        *posts = posts.wrapping_add(1);
        self.is_watched |= *posts <= abi::WATCHED_POSTS || *posts % WATCH_INTERVAL == 0;
        self.sanitizer.posts.fetch_add(1, Relaxed);
        *num_sge |= u32::from(stack) << abi::WQE_MARK_SHIFT;
        *total_len |= self.polled.as_ref().map_or(0, |it| it.load(Acquire)) << abi::WQE_MARK_SHIFT;
    }

    /// Now and then, lets the device see what was published before the process can change it.
    #[inline(never)]
    pub fn published(&mut self) {
        if std::mem::take(&mut self.is_watched) {
            match self.summons {
                Summons::Doorbell(doorbell) => doorbell.ring_and_wait(),
                Summons::SharedQueue(srq) => self.sanitizer.note(abi::NOTE_SRQ_POSTED, &[srq]),
            }
        }
    }
}

/// Follows the arming and the polling of a CQ.
pub struct Vigil {
    sanitizer: Arc<Sanitizer>,
    handle: u32,
    pub polled: Arc<AtomicU32>,
    owes_poll: AtomicBool,
    /// When it was armed, and how many requests the context had posted by then.
    arming: Mutex<Option<(Moment, u32)>>,
}

impl Vigil {
    pub fn new(sanitizer: &Arc<Sanitizer>, handle: u32) -> Self {
        Self {
            sanitizer: sanitizer.clone(),
            handle,
            polled: Arc::default(),
            owes_poll: false.into(),
            arming: None.into(),
        }
    }

    pub fn resized(&self, size: u32) {
        self.sanitizer.note(abi::NOTE_CQ_SIZE, &[self.handle, size]);
    }

    pub fn armed(&self) {
        *locked(&self.arming) = Some((Moment::now(), self.sanitizer.posts.load(Relaxed)));
        self.owes_poll.store(true, Relaxed);
    }

    pub fn polling(&self) {
        self.owes_poll.store(false, Relaxed);
    }

    /// An event has been read from `channel`. That can also be on another thread, or in passing.
    pub fn woken(&self, channel: std::ffi::c_int) {
        let arming = self
            .owes_poll
            .load(Relaxed)
            .then(|| *locked(&self.arming))
            .flatten();
        if let Some((_, posts)) = arming.filter(|(moment, _)| moment.was_followed_by_wait(channel))
        {
            let has_posted = posts != self.sanitizer.posts.load(Relaxed);
            self.sanitizer
                .note_call(abi::NOTE_UNPOLLED, self.handle, Some(has_posted.into()));
        }
    }
}
