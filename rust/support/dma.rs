// SPDX-License-Identifier: GPL-2.0

//! Memory that is shared with a device.

mod pages;
mod slots;
mod user;
mod view;

pub use self::{
    pages::Pages,
    slots::Slots,
    user::{
        UserBuffer,
        UserPages, //
    },
    view::View, //
};

use super::sync::Sleepable;
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    dma::Coherent,
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};

/// Coherent DMA memory that cannot be used once the device is unbound.
///
/// It starts with an `E`. The device may write to it at any time, so it is accessed as a [`View`].
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::support::dma::Buffer;
///
/// #[derive(FromBytes, IntoBytes)]
/// #[repr(C)]
/// struct Event {
///     kind: u32,
///     handle: u32,
/// }
///
/// fn event(ring: &Buffer<'_>, index: usize) -> Result<Event> {
///     ring.read(index * size_of::<Event>())
/// }
/// ```
///
/// # Invariants
///
/// `bytes` fits an `E`.
pub struct Buffer<'bound, E = [u64; 0]> {
    bytes: Coherent<[u8]>,
    _bound: PhantomData<&'bound Device<Bound>>,
    _start: PhantomData<fn(E) -> E>,
}

impl<'bound, E> Buffer<'bound, E> {
    /// Allocates `size` zeroed bytes, aligned to a page. Too few for an `E` give [`EINVAL`].
    pub fn new(dev: &'bound Device<Bound>, _: Sleepable, size: usize) -> Result<Self> {
        if size < size_of::<E>() || align_of::<E>() > PAGE_SIZE {
            return Err(EINVAL);
        }
        // INVARIANT: The size and the alignment were checked.
        Ok(Self {
            bytes: Coherent::zeroed_slice(dev, size, GFP_KERNEL)?,
            _bound: PhantomData,
            _start: PhantomData,
        })
    }

    /// Returns the address at which the device sees the buffer.
    #[inline]
    #[allow(clippy::useless_conversion)] // `dma_addr_t` has 32 bits on some machines.
    pub fn dma_address(&self) -> u64 {
        self.bytes.dma_address().into()
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.bytes.as_mut_ptr().cast()
    }

    /// Returns the whole buffer.
    #[inline(always)]
    pub fn view(&self) -> View<'_, E> {
        // SAFETY: The memory is ours while it is borrowed, and fits an `E` by the type invariant.
        unsafe { View::new(self.start(), self.bytes.len()) }
    }

    /// Copies out the value at `offset`, as [`View::read`] does.
    #[inline]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Result<T> {
        self.view().read(offset)
    }

    /// Copies `value` in at `offset`, as [`View::write`] does.
    #[inline]
    pub fn write<T: IntoBytes>(&self, offset: usize, value: T) -> Result {
        self.view().write(offset, value)
    }
}

/// A [`Buffer`] with several owners. Unlike with a plain [`Arc`], its address is one load away.
///
/// # Invariants
///
/// `start` is that of `buffer`.
pub struct Shared<'bound, E> {
    start: NonNull<u8>,
    buffer: Arc<Buffer<'bound, E>>,
}

// SAFETY: The pointer is into `buffer`, which is `Send`.
unsafe impl<E> Send for Shared<'_, E> {}

// SAFETY: The pointer is used for the same volatile accesses that a shared `buffer` allows.
unsafe impl<E> Sync for Shared<'_, E> {}

impl<E> Clone for Shared<'_, E> {
    fn clone(&self) -> Self {
        // INVARIANT: It is the same buffer.
        Self {
            start: self.start,
            buffer: self.buffer.clone(),
        }
    }
}

impl<'bound, E> Shared<'bound, E> {
    /// Allocates a zeroed `E`, aligned to a page.
    pub fn new(dev: &'bound Device<Bound>, sleepable: Sleepable) -> Result<Self> {
        let buffer = Arc::new(Buffer::new(dev, sleepable, size_of::<E>())?, GFP_KERNEL)?;
        // INVARIANT: The memory of a buffer does not move.
        Ok(Self {
            start: NonNull::new(buffer.start()).ok_or(ENOMEM)?,
            buffer,
        })
    }

    /// Returns the address at which the device sees the buffer.
    pub fn dma_address(&self) -> u64 {
        self.buffer.dma_address()
    }

    /// Returns the whole buffer.
    #[inline(always)]
    pub fn view(&self) -> View<'_, E> {
        // SAFETY: This is the memory of `buffer`, which fits an `E` and lives while we do.
        unsafe { View::new(self.start.as_ptr(), size_of::<E>()) }
    }
}
