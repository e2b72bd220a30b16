// SPDX-License-Identifier: GPL-2.0

//! The parts of a work request that its completion and its payload need too.

use crate::bindings;
use core::mem::offset_of;
use kernel::prelude::*;

/// The longest scatter list. The core's arithmetic overflows with lengths far beyond it.
pub(crate) const MAX_SGE: u32 = u16::MAX as u32;

/// Stands for a work request, from its posting to its completion.
///
/// A driver passes it through the device, and returns it in a
/// [`Completion`](crate::wc::Completion). It is checked there, so any value is safe: one that is
/// not outstanding completes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cookie(pub u64);

/// An element of a scatter list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Sge {
    /// Where the bytes are in the region.
    pub address: u64,
    /// How many there are.
    pub len: u32,
    /// The region's local key.
    pub key: u32,
}

static_assert!(size_of::<Sge>() == size_of::<bindings::ib_sge>());
static_assert!(align_of::<Sge>() == align_of::<bindings::ib_sge>());
static_assert!(offset_of!(Sge, len) == offset_of!(bindings::ib_sge, length));
static_assert!(offset_of!(Sge, key) == offset_of!(bindings::ib_sge, lkey));

/// A value that travels beside a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extra {
    /// There is none.
    #[default]
    None,
    /// Immediate data, in network order.
    Immediate([u8; 4]),
    /// A key that the receiver invalidates.
    Invalidate(u32),
}

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// The address in the region.
    pub address: u64,
    /// The region's remote key.
    pub key: u32,
}
