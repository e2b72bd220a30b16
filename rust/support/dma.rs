// SPDX-License-Identifier: GPL-2.0

//! Memory that is shared with a device.
//!
//! It is accessed with `io_read!` and `io_write!`, through the [`SysMem`] that a `CoherentView`
//! wraps. The latter cannot serve a ring: it also tracks the DMA address, at the cost of two checks
//! for overflow in each access.

mod pages;
mod user;

pub use self::{
    pages::{
        Entry,
        Pages, //
    },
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
    dma::Coherent,
    io::{
        io_project,
        Io,
        IoBase,
        SysMem,
        SysMemBackend, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

/// Returns the `T` at `offset` in `bytes`. One that is misaligned or does not fit gives an error.
#[inline]
fn value_at<T: FromBytes + IntoBytes>(
    bytes: SysMem<'_, [u8]>,
    offset: usize,
) -> Result<SysMem<'_, T>> {
    io_project!(bytes, [try: offset..]).try_cast()
}

/// Coherent DMA memory that starts with an `E`.
///
/// A bare [`Coherent`] cannot serve: it can outlive its device's binding, and its type needs two
/// traits that only `unsafe` code can implement.
///
/// # Examples
///
/// ```
/// use kernel::{io::io_read, prelude::*};
/// use rdma::support::dma::Buffer;
///
/// #[derive(FromBytes, IntoBytes)]
/// #[repr(C)]
/// struct Ring {
///     head: u32,
///     entries: [u32; 15],
/// }
///
/// fn oldest(ring: &Buffer<'_, Ring>) -> Result<u32> {
///     let head = io_read!(ring, .head) as usize;
///     Ok(io_read!(ring, .entries[try: head]))
/// }
/// ```
///
/// # Invariants
///
/// `bytes` is as large and as aligned as an `E`.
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

    /// Returns the whole buffer.
    #[inline]
    pub fn bytes(&self) -> SysMem<'_, [u8]> {
        // SAFETY: The kernel can reach coherent memory, which stays while `self` is borrowed.
        unsafe { SysMem::new(self.bytes.as_mut_ptr()) }
    }

    /// Copies out the value at `offset`.
    #[inline]
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Result<T> {
        value_at(self.bytes(), offset).map(Io::copy_read)
    }

    /// Copies `value` in at `offset`.
    #[inline]
    pub fn write<T: FromBytes + IntoBytes>(&self, offset: usize, value: T) -> Result {
        value_at(self.bytes(), offset).map(|place| place.copy_write(value))
    }
}

impl<'a, E: FromBytes + IntoBytes> IoBase<'a> for &'a Buffer<'_, E> {
    type Backend = SysMemBackend;
    type Target = E;

    #[inline]
    fn as_view(self) -> SysMem<'a, E> {
        // SAFETY: The bytes start with room for an `E`, by the type invariant. Any bytes are one,
        // and it has no padding.
        unsafe { SysMem::new(self.bytes().as_ptr().cast()) }
    }
}
