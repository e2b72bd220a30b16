// SPDX-License-Identifier: GPL-2.0

//! Access to bytes that a device may change at any time.

use core::{
    marker::PhantomData,
    mem::MaybeUninit, //
};
use kernel::{
    prelude::*,
    sync::barrier::{
        dma_mb,
        Full, //
    }, //
};

/// Some coherent DMA memory, which is at least as large and as aligned as an `E`.
///
/// Values are copied in and out, never borrowed. An offset must be in range and aligned, or gives
/// [`EINVAL`]. That check costs nothing for a constant offset inside the `E`. An integer of at most
/// a word is copied in one access.
///
/// # Invariants
///
/// For `'a`, `start` is valid for volatile accesses to `len` bytes, and fits an `E`.
pub struct View<'a, E> {
    start: *mut u8,
    len: usize,
    _memory: PhantomData<&'a E>,
}

/// Whether a `T` is copied word by word, which spares the compiler a copy on the stack.
const fn is_words<T>() -> bool {
    align_of::<T>() >= align_of::<usize>()
}

/// # Safety
///
/// `place` must be aligned, and valid for a volatile write.
#[inline(always)]
unsafe fn store<T: IntoBytes>(place: *mut T, value: T) {
    // SAFETY: The caller vouches for `place`. With their alignment, both values are whole words,
    // and all bytes of `value` are initialised.
    unsafe {
        if is_words::<T>() {
            let (to, from) = (place.cast::<usize>(), (&raw const value).cast::<usize>());
            for word in 0..size_of::<T>() / size_of::<usize>() {
                to.add(word).write_volatile(from.add(word).read());
            }
        } else {
            place.write_volatile(value);
        }
    }
}

/// Keeps the accesses before it ahead of the writes after it, and a read ahead of all after it.
#[inline(always)]
fn order() {
    // The kernel's barriers are calls. x86 keeps this order unasked.
    if cfg!(CONFIG_X86) {
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    } else {
        dma_mb(Full);
    }
}

impl<E> View<'_, E> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline(always)]
    pub(super) unsafe fn new(start: *mut u8, len: usize) -> Self {
        // INVARIANT: The caller vouches for it.
        Self {
            start,
            len,
            _memory: PhantomData,
        }
    }

    /// Returns the place of `count` values at `offset`, which is aligned and in range.
    #[inline(always)]
    fn place<T>(&self, offset: usize, count: usize) -> Result<*mut T> {
        const { assert!(align_of::<T>() <= align_of::<E>()) };
        // SAFETY: The view fits an `E`, by the type invariant.
        unsafe { core::hint::assert_unchecked(self.len >= size_of::<E>()) };
        let fits = |len: usize| {
            offset <= len && count <= (len - offset).checked_div(size_of::<T>()).unwrap_or(count)
        };
        if offset % align_of::<T>() != 0 || !fits(self.len) {
            return Err(EINVAL);
        }
        Ok(self.start.wrapping_add(offset).cast())
    }

    /// Returns the place of one value, as [`Self::place`] does.
    #[inline(always)]
    fn one<T>(&self, offset: usize) -> Result<*mut T> {
        const { assert!(align_of::<T>() <= align_of::<E>()) };
        let inside = offset
            .checked_add(size_of::<T>())
            .is_some_and(|end| end <= size_of::<E>());
        match inside && offset % align_of::<T>() == 0 {
            true => Ok(self.start.wrapping_add(offset).cast()),
            false => self.place(offset, 1),
        }
    }

    /// Copies out the value at `offset`.
    #[inline(always)]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Result<T> {
        let place = self.one::<T>(offset)?;
        // SAFETY: The place is valid by the type invariant, and any bytes are a `T`. With its
        // alignment, a `T` is whole words.
        unsafe {
            if !is_words::<T>() {
                return Ok(place.read_volatile());
            }
            let mut value = MaybeUninit::<T>::uninit();
            let (to, from) = (value.as_mut_ptr().cast::<usize>(), place.cast::<usize>());
            for word in 0..size_of::<T>() / size_of::<usize>() {
                to.add(word).write(from.add(word).read_volatile());
            }
            Ok(value.assume_init())
        }
    }

    /// Copies `value` in at `offset`.
    #[inline(always)]
    pub fn write<T: IntoBytes>(&self, offset: usize, value: T) -> Result {
        // SAFETY: The place is aligned, and valid by the type invariant.
        self.one(offset).map(|place| unsafe { store(place, value) })
    }

    /// Copies in what `convert` makes of each of `items`, one after the other from `offset`.
    #[inline(always)]
    pub fn write_list<S, T: IntoBytes>(
        &self,
        offset: usize,
        items: &[S],
        convert: impl Fn(&S) -> T,
    ) -> Result {
        let first = self.place::<T>(offset, items.len())?;
        for (index, item) in items.iter().enumerate() {
            // SAFETY: There are that many aligned places, which are valid by the type invariant.
            unsafe { store(first.add(index), convert(item)) };
        }
        Ok(())
    }

    /// Reads an index, before any later access to DMA memory.
    #[inline(always)]
    pub fn acquire(&self, offset: usize) -> Result<u32> {
        self.read(offset).inspect(|_| order())
    }

    /// Writes an index, after all earlier accesses to DMA memory.
    #[inline(always)]
    pub fn release(&self, offset: usize, index: u32) -> Result {
        order();
        self.write(offset, index)
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_dma)]
mod tests {
    use crate::{
        support::{
            dma::Slots,
            kunit::with_device, //
        },
        Sleepable, //
    };
    use kernel::{
        page::PAGE_SIZE,
        prelude::*, //
    };

    #[test]
    fn an_access_stays_aligned_and_inside_its_slot() -> Result {
        with_device(|scope| {
            let slots = Slots::<u64>::new(scope.device(), Sleepable::claim(), 4, 32)?;
            let slot = slots.get(1);
            assert_eq!(
                slot.write_list(8, &[1u8, 2, 3], |&it| u64::from(it)),
                Ok(())
            );
            assert_eq!(slot.write_list(8, &[0u64; 4], |&it| it), Err(EINVAL));
            assert_eq!(slot.read(8), Ok([1u64, 2, 3]));
            for offset in [2, 30, 32, usize::MAX - 3] {
                assert_eq!(slot.write(offset, 1u32), Err(EINVAL));
            }
            assert_eq!(
                [0, 2].map(|index| slots.get(index).read(0)),
                [Ok([0u64; 4]); 2]
            );
            Ok(())
        })
    }

    #[test]
    fn slots_span_pages_and_wrap() -> Result {
        with_device(|scope| {
            let new =
                |count, size| Slots::<u64>::new(scope.device(), Sleepable::claim(), count, size);
            let slots = new(4, PAGE_SIZE / 2)?;
            slots.get(u32::MAX).write(0, 7u64)?;
            assert_eq!(slots.pages().read(PAGE_SIZE + PAGE_SIZE / 2), Ok(7u64));
            for (count, size) in [(0, 8), (3, 8), (1, 4), (1, 24), (1, 2 * PAGE_SIZE)] {
                assert_eq!(new(count, size).err(), Some(EINVAL));
            }
            Ok(())
        })
    }
}
