// SPDX-License-Identifier: GPL-2.0

//! A mutex that C can hold between calls, and that a program can waive.

use std::cell::UnsafeCell;

/// It makes no system call unless threads meet. It must not move once it has been used.
pub struct Lock<T> {
    /// Missing if the program has promised to use the value from one thread at a time.
    mutex: Option<UnsafeCell<libc::pthread_mutex_t>>,
    value: UnsafeCell<T>,
}

// SAFETY: The mutex, or the program's promise, gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Releases a lock, even in a panic.
struct Release<'a, T>(&'a Lock<T>);

impl<T> Drop for Release<'_, T> {
    fn drop(&mut self) {
        // SAFETY: This is made only after `acquire`, and its maker's reference is gone.
        unsafe { self.0.release() }
    }
}

impl<T> Lock<T> {
    /// # Safety
    ///
    /// Unless it `is_shared`, the lock must never be taken while it is held.
    pub unsafe fn new(value: T, is_shared: bool) -> Self {
        Self {
            mutex: is_shared.then(|| libc::PTHREAD_MUTEX_INITIALIZER.into()),
            value: value.into(),
        }
    }

    /// Runs `action` with the lock held.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.acquire();
        let _release = Release(self);
        // SAFETY: The lock has just been taken, and the reference ends before its release.
        action(unsafe { &mut *self.value.get() })
    }

    /// Takes the lock, and keeps it until [`Self::release`].
    pub fn acquire(&self) {
        if let Some(mutex) = &self.mutex {
            // SAFETY: The mutex is initialised.
            unsafe { libc::pthread_mutex_lock(mutex.get()) };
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
        if let Some(mutex) = &self.mutex {
            // SAFETY: This thread has locked the mutex.
            unsafe { libc::pthread_mutex_unlock(mutex.get()) };
        }
    }
}
