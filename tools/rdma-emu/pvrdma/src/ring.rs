// SPDX-License-Identifier: GPL-2.0

//! Page directories, and the rings in their pages.
//!
//! The device keeps its own copy of each index that it owns, and checks the guest's at every use.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use rdma_emu_faults::Faults;
use rdma_emu_memory::{DmaFault, GuestMemory, PAGE_SIZE, PageBudget, PageList};
use zerocopy::IntoBytes;

use crate::abi;
use crate::faults::BAD_INDEX;
use crate::refusal::{Refusal, ensure};

const ADDRESS_SIZE: u64 = size_of::<u64>() as u64;
const PAGES_PER_TABLE: u64 = PAGE_SIZE / ADDRESS_SIZE;

/// A list of pages in guest memory. It has two levels, or three if two cannot hold it.
pub(crate) struct PageDirectory<'a> {
    pub(crate) memory: &'a GuestMemory,
    pub(crate) budget: &'a PageBudget,
    pub(crate) address: u64,
    pub(crate) len: u32,
    pub(crate) max_len: u32,
}

impl PageDirectory<'_> {
    /// Returns the address of the table with the number `table`.
    fn table(&self, table: u64) -> Result<u64, DmaFault> {
        let entry = |page: u64, index| {
            let address = page.saturating_add(index * ADDRESS_SIZE);
            self.memory.read_value(address)
        };
        let directory = match self.len as usize > abi::PAGE_DIR_MAX_PAGES {
            true => entry(self.address, table / PAGES_PER_TABLE)?,
            false => self.address,
        };
        entry(directory, table % PAGES_PER_TABLE)
    }

    /// Copies out the addresses of `pages`.
    pub(crate) fn read(&self, pages: Range<u64>) -> Result<PageList, Refusal> {
        ensure(
            self.len <= self.max_len,
            "a page directory cannot hold that many pages",
        )?;
        ensure(
            pages.end <= self.len.into(),
            "there are too few pages for that size",
        )?;
        let list = self.budget.allocate((pages.end - pages.start) as usize);
        let mut list = list.ok_or(Refusal::Exhausted("pages"))?;

        let (mut page, mut rest) = (pages.start, list.addresses_mut());
        while !rest.is_empty() {
            let (table, index) = (self.table(page / PAGES_PER_TABLE)?, page % PAGES_PER_TABLE);
            let (part, tail) =
                rest.split_at_mut(rest.len().min((PAGES_PER_TABLE - index) as usize));
            self.memory.read(
                table.saturating_add(index * ADDRESS_SIZE),
                part.as_mut_bytes(),
            )?;
            (page, rest) = (page + part.len() as u64, tail);
        }
        Ok(list)
    }
}

/// Where in the header page a ring's producer index is. The consumer's follows it.
#[derive(Clone, Copy)]
pub(crate) enum Indices {
    Tx = offset_of!(abi::RingState, tx) as isize,
    Rx = offset_of!(abi::RingState, rx) as isize,
}

/// A ring. Its indices run modulo twice its depth, which tells full from empty.
struct Ring {
    indices: u64,
    entries: PageList,
    depth: u32,
    stride: usize,
    /// The faults that can falsify the device's index, and the ring's name in their rules.
    lies: Option<(Faults, &'static str)>,
}

impl Ring {
    /// `stride` is a power of two and at most a page, so no entry spans two.
    fn new(
        directory: &PageDirectory<'_>,
        indices: Indices,
        first_page: u64,
        (depth, stride): (u32, usize),
    ) -> Result<Self, Refusal> {
        ensure(
            depth.is_power_of_two(),
            "the queue's depth is no power of two",
        )?;
        let pages = (u64::from(depth) * stride as u64).div_ceil(PAGE_SIZE);
        Ok(Self {
            indices: directory.read(0..1)?.address(indices as u64),
            entries: directory.read(first_page..first_page + pages)?,
            depth,
            stride,
            lies: None,
        })
    }

    fn wrap(&self, index: u32) -> u32 {
        index & (2 * self.depth - 1)
    }

    fn entry(&self, index: u32) -> u64 {
        self.entries
            .address(u64::from(index % self.depth) * self.stride as u64)
    }

    fn load(&self, memory: &GuestMemory, offset: u64) -> Result<u32, Refusal> {
        let index = memory.load_index(self.indices + offset)?;
        ensure(
            index == self.wrap(index),
            "the ring's index is out of range",
        )?;
        Ok(index)
    }

    fn store(&self, memory: &GuestMemory, offset: u64, index: u32) -> Result<(), Refusal> {
        let lies = self.lies.as_ref();
        let hit = lies.and_then(|(faults, ring)| faults.fire_on(&BAD_INDEX, ring));
        let index = hit.map_or(index, |hit| hit.replace(index));
        Ok(memory.store_index(self.indices + offset, index)?)
    }

    /// Returns a ring in `directory` with copies of `count` entries, from the one that the running
    /// count `first` names on. The same counts name them there.
    fn moved(
        &self,
        directory: &PageDirectory<'_>,
        depth: u32,
        (first, count): (u32, u32),
    ) -> Result<Self, Refusal> {
        ensure(count <= depth, "the queue has more entries than that")?;
        let (memory, mut entry) = (directory.memory, vec![0; self.stride]);
        let mut new = Self::new(directory, Indices::Rx, 1, (depth, self.stride))?;
        for index in (0..count).map(|offset| first.wrapping_add(offset)) {
            memory.read(self.entry(index), &mut entry)?;
            memory.write(new.entry(index), &entry)?;
        }
        new.store(memory, CONSUMER, new.wrap(first))?;
        new.store(memory, PRODUCER, new.wrap(first.wrapping_add(count)))?;
        new.lies = self.lies.clone();
        Ok(new)
    }

    fn occupancy(&self, producer: u32, consumer: u32) -> Result<u32, Refusal> {
        let entries = self.wrap(producer.wrapping_sub(consumer));
        ensure(
            entries <= self.depth,
            "the ring's indices are too far apart",
        )?;
        Ok(entries)
    }
}

const PRODUCER: u64 = offset_of!(abi::RingIndices, prod_tail) as u64;
const CONSUMER: u64 = offset_of!(abi::RingIndices, cons_head) as u64;

/// A ring that the guest fills: a send, receive or shared receive queue.
pub(crate) struct WorkRing {
    ring: Ring,
    max_sge: u32,
    max_inline: u32,
    /// The next entry to read.
    taken: u32,
    /// How many entries from there on the sanitizer has seen.
    seen: u32,
    /// Its entries can carry a provider's marks for the sanitizer.
    pub(crate) is_marked: bool,
    /// The oldest entry that the guest may not yet overwrite.
    released: u32,
    /// The last attempt to take an entry found none, so only news will bring another attempt.
    ran_dry: bool,
    /// A send doorbell has come since such an attempt.
    pub(crate) was_rung: bool,
    /// The bus address of the word that waives doorbells, if the driver reads one.
    quiet_word: Option<u64>,
    /// How much longer a send ring is watched. While this is 0 it is not.
    pub(crate) looks_left: u32,
}

impl WorkRing {
    /// Opens a ring whose entries are a `Header` and up to `max_sge` scatter/gather entries, or
    /// `max_inline` bytes.
    pub(crate) fn new<Header>(
        directory: &PageDirectory<'_>,
        indices: Indices,
        first_page: u64,
        depth: u32,
        (max_sge, max_inline): (u32, u32),
    ) -> Result<Self, Refusal> {
        ensure(depth <= crate::limits::MAX_WR, "the queue is too deep")?;
        ensure(
            max_sge <= crate::limits::MAX_SGE,
            "there are too many SGEs per request",
        )?;
        ensure(
            max_inline <= abi::MAX_INLINE_DATA,
            "there is too much inline data per request",
        )?;
        let body = (max_sge as usize * size_of::<abi::Sge>()).max(max_inline as usize);
        let stride = (size_of::<Header>() + body).next_power_of_two();
        let ring = Ring::new(directory, indices, first_page, (depth, stride))?;
        Ok(Self {
            ring,
            max_sge,
            max_inline,
            taken: 0,
            seen: 0,
            is_marked: false,
            released: 0,
            ran_dry: false,
            was_rung: false,
            quiet_word: None,
            looks_left: 0,
        })
    }

    /// Makes this the ring that `faults` know as `name`.
    pub(crate) fn exposed(mut self, faults: &Faults, name: &'static str) -> Self {
        self.ring.lies = Some((faults.clone(), name));
        self
    }

    pub(crate) fn depth(&self) -> u32 {
        self.ring.depth
    }

    pub(crate) fn max_sge(&self) -> u32 {
        self.max_sge
    }

    pub(crate) fn max_inline(&self) -> u32 {
        self.max_inline
    }

    /// Returns a shared receive queue's successor in `directory`, with the requests that wait.
    pub(crate) fn moved(&self, directory: &PageDirectory<'_>, depth: u32) -> Result<Self, Refusal> {
        ensure(depth <= crate::limits::MAX_WR, "the queue is too deep")?;
        let waiting = (self.taken, self.waiting(directory.memory)?);
        let ring = self.ring.moved(directory, depth, waiting)?;
        let taken = ring.wrap(self.taken);
        let mut new = Self {
            ring,
            taken,
            released: taken,
            ..*self
        };
        if let Some(word) = self.quiet_word {
            new.set_quiet_word((word % PAGE_SIZE) as usize);
            new.waive_doorbells(directory.memory);
        }
        Ok(new)
    }

    /// Starts over. The guest zeroes its copies of the indices itself.
    pub(crate) fn reset(&mut self) {
        (self.taken, self.seen, self.released) = (0, 0, 0);
    }

    /// Counts the entries that are posted and not yet taken.
    pub(crate) fn waiting(&self, memory: &GuestMemory) -> Result<u32, Refusal> {
        let producer = self.ring.load(memory, PRODUCER)?;
        self.ring.occupancy(producer, self.released)?;
        self.ring.occupancy(producer, self.taken)
    }

    /// Returns the next entry's bus address.
    pub(crate) fn take(&mut self, memory: &GuestMemory) -> Result<Option<u64>, Refusal> {
        self.ran_dry = self.waiting(memory)? == 0;
        self.was_rung &= !self.ran_dry;
        Ok((!self.ran_dry).then(|| {
            let address = self.ring.entry(self.taken);
            self.taken = self.ring.wrap(self.taken + 1);
            self.seen = self.seen.saturating_sub(1);
            address
        }))
    }

    /// Returns the bus address of the first entry that is neither taken nor seen by this.
    pub(crate) fn peek(&mut self, memory: &GuestMemory) -> Option<u64> {
        (self.seen < self.waiting(memory).ok()?).then(|| {
            self.seen += 1;
            self.ring.entry(self.taken + self.seen - 1)
        })
    }

    /// Does as an attempt to take an entry does that finds none.
    pub(crate) fn run_dry(&mut self, memory: &GuestMemory) -> Result<(), Refusal> {
        self.ran_dry = true;
        self.waiting(memory).map(drop)
    }

    /// Tells whether an attempt to take an entry would meet neither one nor a corrupt index.
    pub(crate) fn is_dry(&self, memory: &GuestMemory) -> bool {
        matches!(self.waiting(memory), Ok(0))
    }

    /// Tells, once, that a ring which ran dry is so no longer.
    pub(crate) fn was_refilled(&mut self, memory: &GuestMemory) -> bool {
        let refilled = self.ran_dry && !self.is_dry(memory);
        self.ran_dry &= !refilled;
        refilled
    }

    /// Says that the driver reads the word at `offset` in the page of the indices.
    pub(crate) fn set_quiet_word(&mut self, offset: usize) {
        self.quiet_word = Some(self.ring.indices / PAGE_SIZE * PAGE_SIZE + offset as u64);
    }

    /// Tells whether a doorbell is sure to follow for the entry that was last taken.
    pub(crate) fn awaits_doorbell(&self) -> bool {
        self.quiet_word.is_none() && !self.was_rung
    }

    /// Promises the driver that new entries will be seen without a doorbell.
    pub(crate) fn waive_doorbells(&self, memory: &GuestMemory) {
        self.store_quiet_word(memory, 1);
    }

    /// Takes that promise back. The next look at the ring sees all that was posted under it.
    pub(crate) fn demand_doorbells(&self, memory: &GuestMemory) {
        self.store_quiet_word(memory, 0);
        // Pairs with the driver's, between its write of the index and its read of the word.
        fence(Ordering::SeqCst);
    }

    fn store_quiet_word(&self, memory: &GuestMemory, value: u32) {
        if let Some(address) = self.quiet_word {
            // If the page is out of reach so are the indices, and their next use says so.
            let _ = memory.store_index(address, value);
        }
    }

    /// Gives the oldest entry back to the guest.
    pub(crate) fn release(&mut self, memory: &GuestMemory) -> Result<(), Refusal> {
        self.released = self.ring.wrap(self.released + 1);
        self.ring.store(memory, CONSUMER, self.released)
    }
}

/// A ring that the device fills, with completions or events.
pub(crate) struct ResultRing {
    ring: Ring,
    produced: u64,
}

impl ResultRing {
    pub(crate) fn new(
        directory: &PageDirectory<'_>,
        depth: u32,
        stride: usize,
    ) -> Result<Self, Refusal> {
        let ring = Ring::new(directory, Indices::Rx, 1, (depth, stride))?;
        Ok(Self { ring, produced: 0 })
    }

    /// Makes this the ring that `faults` know as `name`.
    pub(crate) fn exposed(mut self, faults: &Faults, name: &'static str) -> Self {
        self.ring.lies = Some((faults.clone(), name));
        self
    }

    /// Returns the ring's successor in `directory`, with the entries that are unread.
    pub(crate) fn moved(&self, directory: &PageDirectory<'_>, depth: u32) -> Result<Self, Refusal> {
        let unread = self.unread(directory.memory)?;
        let first = (self.produced as u32).wrapping_sub(unread);
        let ring = self.ring.moved(directory, depth, (first, unread))?;
        Ok(Self { ring, ..*self })
    }

    pub(crate) fn depth(&self) -> u32 {
        self.ring.depth
    }

    /// Counts all entries that the guest has consumed.
    pub(crate) fn consumed(&self, memory: &GuestMemory) -> Option<u64> {
        self.produced.checked_sub(self.unread(memory).ok()?.into())
    }

    /// Counts all entries ever written.
    pub(crate) fn produced(&self) -> u64 {
        self.produced
    }

    /// Counts the entries that the guest has yet to consume.
    pub(crate) fn unread(&self, memory: &GuestMemory) -> Result<u32, Refusal> {
        self.ring
            .occupancy(self.produced as u32, self.ring.load(memory, CONSUMER)?)
    }

    /// Appends as much of `entry` as the stride holds. Returns `false` if the ring is full.
    pub(crate) fn push(&mut self, memory: &GuestMemory, entry: &[u8]) -> Result<bool, Refusal> {
        if self.unread(memory)? == self.ring.depth {
            return Ok(false);
        }
        memory.write(
            self.ring.entry(self.produced as u32),
            &entry[..self.ring.stride],
        )?;
        let next = self.ring.wrap((self.produced + 1) as u32);
        self.ring.store(memory, PRODUCER, next)?;
        self.produced += 1;
        Ok(true)
    }
}
