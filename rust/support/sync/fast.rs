// SPDX-License-Identifier: GPL-2.0

//! Cheaper forms of a lock and an atomic, for the paths that every work request takes.

use crate::bindings;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        lock::{
            spinlock::SpinLockBackend,
            Backend,
            Guard,
            Lock, //
        }, //
    }, //
};

/// A spinlock that is taken with `spin_lock_irqsave`, in half the instructions of a `SpinLockIrq`.
///
/// Guards must be dropped in the reverse of the order in which they were taken, or interrupts come
/// back too early. That is why drivers do not get this.
pub(crate) type IrqSaveLock<T> = Lock<T, IrqSave>;

pub(crate) type IrqSaveGuard<'a, T> = Guard<'a, T, IrqSave>;

pub(crate) struct IrqSave;

// SAFETY: A `spinlock_t` gives mutual exclusion, and `relock` is the default, which calls `lock`.
unsafe impl Backend for IrqSave {
    type State = <SpinLockBackend as Backend>::State;
    type GuardState = c_ulong;

    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut kernel::bindings::lock_class_key,
    ) {
        // SAFETY: The caller meets the same requirements.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    #[inline]
    unsafe fn lock(lock: *mut Self::State) -> c_ulong {
        // SAFETY: The caller has initialised the lock.
        unsafe { bindings::spin_lock_irqsave(lock.cast()) }
    }

    /// Nothing here needs it, and it may always fail.
    unsafe fn try_lock(_: *mut Self::State) -> Option<c_ulong> {
        None
    }

    #[inline]
    unsafe fn unlock(lock: *mut Self::State, flags: &c_ulong) {
        // SAFETY: The caller holds the lock, and `lock` gave it these flags.
        unsafe { bindings::spin_unlock_irqrestore(lock.cast(), *flags) }
    }

    #[inline]
    unsafe fn assert_is_held(lock: *mut Self::State) {
        // Each new guard calls this, and without lockdep the call would do nothing.
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: The caller meets the same requirements.
            unsafe { SpinLockBackend::assert_is_held(lock) }
        }
    }
}

/// A number that one side advances and the other follows.
///
/// Each operation of an [`Atomic`] is a call into C. On x86-64 these two are what C inlines: a
/// plain access, and a barrier for the compiler.
pub(crate) struct Position(Atomic<u64>);

#[inline(always)]
fn barrier() {
    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
}

impl Position {
    pub(crate) fn new(value: u64) -> Self {
        Self(Atomic::new(value))
    }

    #[inline(always)]
    pub(crate) fn acquire(&self) -> u64 {
        if !cfg!(CONFIG_X86_64) {
            return self.0.load(Acquire);
        }
        // SAFETY: The pointer is valid and aligned. This is `READ_ONCE`, which is atomic.
        let value = unsafe { self.0.as_ptr().read_volatile() };
        barrier();
        value
    }

    #[inline(always)]
    pub(crate) fn release(&self, value: u64) {
        if !cfg!(CONFIG_X86_64) {
            return self.0.store(value, Release);
        }
        barrier();
        // SAFETY: The pointer is valid and aligned. This is `WRITE_ONCE`, which is atomic.
        unsafe { self.0.as_ptr().write_volatile(value) }
    }
}
