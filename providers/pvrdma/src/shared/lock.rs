// SPDX-License-Identifier: GPL-2.0

//! A mutex that C can hold between calls, and that a program can waive.

use std::cell::UnsafeCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// It calls no function unless threads meet: under TCG, a call costs more than the rest of it.
pub struct Lock<T> {
    /// Borrows `mutex` from [`Self::acquire`] to [`Self::release`], and is declared first so that
    /// it is dropped first.
    guard: UnsafeCell<Option<MutexGuard<'static, ()>>>,
    /// Missing if the program has promised to use the value from one thread at a time.
    mutex: Option<Mutex<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: The mutex, or the program's promise, gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}
// SAFETY: A guard stays with the thread that took it, as `acquire` requires.
unsafe impl<T: Send> Send for Lock<T> {}

/// Takes `mutex`, even after a panic under it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Lock<T> {
    /// # Safety
    ///
    /// Unless it `is_shared`, the lock must never be taken while it is held.
    pub unsafe fn new(value: T, is_shared: bool) -> Self {
        Self {
            guard: None.into(),
            mutex: is_shared.then(Mutex::default),
            value: value.into(),
        }
    }

    /// Runs `action` with the lock held.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let _guard = self.mutex.as_ref().map(locked);
        // SAFETY: The lock has just been taken, and the reference ends before its release.
        action(unsafe { &mut *self.value.get() })
    }

    /// Takes the lock, and keeps it until [`Self::release`].
    ///
    /// # Safety
    ///
    /// Until this thread has called that, the lock must not move, or be dropped by another.
    #[inline]
    pub unsafe fn acquire(&self) {
        if let Some(mutex) = &self.mutex {
            // SAFETY: The guard is in `self`, which stays where it is, and ends before the mutex.
            let guard = locked(unsafe { &*std::ptr::from_ref(mutex) });
            // SAFETY: Only the thread that holds the mutex uses the cell.
            unsafe { *self.guard.get() = Some(guard) };
        }
    }

    /// # Safety
    ///
    /// The thread must hold the lock by [`Self::acquire`], or be the value's only user by other
    /// means. It must be in no other call of this.
    pub unsafe fn while_held<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: So nothing else has a reference.
        action(unsafe { &mut *self.value.get() })
    }

    /// # Safety
    ///
    /// The thread must hold the lock by [`Self::acquire`], and be in no call of
    /// [`Self::while_held`].
    pub unsafe fn release(&self) {
        // SAFETY: This thread holds the mutex until the guard has left the cell.
        drop(unsafe { self.guard.get().replace(None) });
    }
}
