// SPDX-License-Identifier: GPL-2.0

//! Memory that is shared with a device.

mod pages;
mod user;

pub use self::{
    pages::Pages,
    user::{
        UserBuffer,
        UserPages, //
    }, //
};

use super::sync::Sleepable;
use core::marker::PhantomData;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    dma::{
        Coherent,
        CoherentView, //
    },
    io::{
        io_project,
        Io, //
    },
    prelude::*, //
};

/// Coherent DMA memory that cannot be used once the device is unbound.
///
/// The device may write to it at any time, so values are copied in and out, never borrowed.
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
pub struct Buffer<'bound> {
    bytes: Coherent<[u8]>,
    _bound: PhantomData<&'bound Device<Bound>>,
}

impl<'bound> Buffer<'bound> {
    /// Allocates `size` zeroed bytes, aligned to a page.
    pub fn new(dev: &'bound Device<Bound>, _: Sleepable, size: usize) -> Result<Self> {
        Ok(Self {
            bytes: Coherent::zeroed_slice(dev, size, GFP_KERNEL)?,
            _bound: PhantomData,
        })
    }

    /// Returns the address at which the device sees the buffer.
    #[inline]
    #[allow(clippy::useless_conversion)] // `dma_addr_t` has 32 bits on some machines.
    pub fn dma_address(&self) -> u64 {
        self.bytes.dma_address().into()
    }

    /// Copies out the value at `offset`, which must be in range and aligned.
    ///
    /// An integer of at most a word is read in one access.
    #[inline]
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Result<T> {
        Ok(self.view::<T>(offset)?.copy_read())
    }

    /// Copies `value` in at `offset`, which must be in range and aligned.
    ///
    /// An integer of at most a word is written in one access.
    #[inline]
    pub fn write<T: FromBytes + IntoBytes>(&self, offset: usize, value: T) -> Result {
        self.view::<T>(offset)?.copy_write(value);
        Ok(())
    }

    #[inline]
    fn view<T: FromBytes + IntoBytes>(&self, offset: usize) -> Result<CoherentView<'_, T>> {
        io_project!(&self.bytes, [try: offset..]).try_cast()
    }
}
