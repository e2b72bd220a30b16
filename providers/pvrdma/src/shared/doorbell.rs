// SPDX-License-Identifier: GPL-2.0

//! A context's page of the device's registers.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use super::full_barrier;
use crate::abi::{self, PAGE_SIZE};
use crate::errno::{Errno, Result};

/// A CQ that is seldom found empty never pauses.
const POLLS_BEFORE_FIRST_PAUSE: u32 = 1024;

/// The mapping keeps the kernel's context alive, so only its own context may own it.
pub struct DoorbellPage(NonNull<u32>);

/// One register of a [`DoorbellPage`], and what to write to it.
#[derive(Clone, Copy)]
pub struct Doorbell {
    register: NonNull<u32>,
    value: u32,
}

/// The registers of a [`DoorbellPage`] that are for the device's sanitizer.
pub struct NotePort([Doorbell; 3]);

/// Now and then stops a thread that polls in vain, for as long as the device takes to answer.
///
/// That lends the host's core to whatever has to run before a completion can come.
pub struct Pauses {
    register: Doorbell,
    /// At 0 there are no more pauses.
    polls_left: u32,
}

// SAFETY: The device takes writes from any thread, in any order.
unsafe impl Send for Doorbell {}
// SAFETY: As above.
unsafe impl Sync for Doorbell {}
// SAFETY: As above, and reads change nothing.
unsafe impl Sync for DoorbellPage {}

impl DoorbellPage {
    /// Maps the page of the context that the device file `fd` has.
    pub fn map(fd: c_int) -> Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: A new mapping replaces nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), PAGE_SIZE, access, libc::MAP_SHARED, fd, 0) };
        let page = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        page.map(Self).ok_or_else(Errno::last)
    }

    fn register(&self, offset: usize) -> NonNull<u32> {
        // SAFETY: The result is within the page.
        unsafe { self.0.add(offset % PAGE_SIZE / size_of::<u32>()) }
    }

    /// # Safety
    ///
    /// The result must not be rung once the page is dropped.
    pub unsafe fn doorbell(&self, offset: usize, value: u32) -> Doorbell {
        Doorbell {
            register: self.register(offset),
            value,
        }
    }

    /// # Safety
    ///
    /// The result must not be used once the page is dropped.
    pub unsafe fn pauses(&self) -> Pauses {
        Pauses {
            // SAFETY: The caller meets the same requirement.
            register: unsafe { self.doorbell(abi::UAR_PAUSE_OFFSET, 0) },
            polls_left: POLLS_BEFORE_FIRST_PAUSE,
        }
    }

    /// Returns the way to the device's sanitizer, if it has one.
    ///
    /// # Safety
    ///
    /// The result must not be used once the page is dropped.
    pub unsafe fn note_port(&self) -> Option<NotePort> {
        let offsets = [
            abi::UAR_SANITIZER_OFFSET,
            abi::UAR_NOTE_WORD_OFFSET,
            abi::UAR_NOTE_END_OFFSET,
        ];
        // SAFETY: The caller meets the same requirement.
        let port = NotePort(offsets.map(|offset| unsafe { self.doorbell(offset, 0) }));
        port.catch_up().then_some(port)
    }

    /// Returns the nanoseconds that timestamps count.
    pub fn clock(&self) -> u64 {
        // SAFETY: The register is mapped.
        let read = |offset| u64::from(unsafe { self.register(offset).read_volatile() });
        let (before, low) = (
            read(abi::UAR_CLOCK_HIGH_OFFSET),
            read(abi::UAR_CLOCK_LOW_OFFSET),
        );
        match read(abi::UAR_CLOCK_HIGH_OFFSET) {
            high if high == before => (high << 32) | low,
            // The low half has wrapped, so the clock has shown this during the call.
            high => high << 32,
        }
    }
}

impl Drop for DoorbellPage {
    fn drop(&mut self) {
        // SAFETY: The mapping is ours, and its doorbells are no longer rung.
        unsafe { libc::munmap(self.0.as_ptr().cast(), PAGE_SIZE) };
    }
}

impl Doorbell {
    pub fn ring(self) {
        // The device must find in memory what the doorbell announces.
        full_barrier();
        // SAFETY: The doorbell's maker vouched that its page is still mapped.
        unsafe { self.register.write_volatile(self.value) };
    }

    /// Rings, and returns once the device has heard that.
    pub fn ring_and_wait(self) {
        self.ring();
        self.read();
    }

    /// Waits until the device has had all earlier writes, and returns its answer.
    fn read(self) -> u32 {
        // SAFETY: As in `ring`, and reads change nothing.
        unsafe { self.register.read_volatile() }
    }
}

impl Pauses {
    #[inline]
    pub fn count_empty_poll(&mut self) {
        self.polls_left = match self.polls_left {
            1 => self.register.read(),
            left => left.saturating_sub(1),
        };
    }
}

impl NotePort {
    /// Waits until the device has had all earlier writes. Returns whether it has a sanitizer.
    fn catch_up(&self) -> bool {
        self.0[0].read() == 1
    }

    /// Returns once the device has the note, which a request in a ring could otherwise overtake.
    ///
    /// No other thread may write a note meanwhile, or both are garbled.
    pub fn write(&self, kind: u32, words: impl IntoIterator<Item = u32>) {
        let [_, word, end] = self.0;
        for value in words.into_iter().take(abi::MAX_NOTE_WORDS) {
            Doorbell { value, ..word }.ring();
        }
        Doorbell { value: kind, ..end }.ring();
        self.catch_up();
    }
}
