// SPDX-License-Identifier: GPL-2.0

//! Rings that the device fills. A phase bit in each entry is 1 on the first lap, and flips with
//! each.

use crate::abi;
use core::{
    marker::PhantomData,
    mem::offset_of, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        barrier::{
            dma_mb,
            Read, //
        }, //
    }, //
};
use rdma::{
    support::dma::Buffer,
    Sleepable, //
};

/// What such a ring holds.
pub(crate) trait Entry: FromBytes + IntoBytes {
    /// The offset of its [`abi::EntryFlags`].
    const FLAGS: usize;
}

impl Entry for abi::Completion {
    const FLAGS: usize = offset_of!(Self, acq_common_descriptor.flags);
}

impl Entry for abi::Notice {
    const FLAGS: usize = offset_of!(Self, aenq_common_desc.flags);
}

impl Entry for abi::Event {
    const FLAGS: usize = offset_of!(Self, common);
}

/// Returns the phase of the entry that `earlier` others came before, in a ring of `depth`.
pub(crate) fn phase(earlier: u32, depth: u32) -> bool {
    earlier & depth == 0
}

/// One thread at a time takes entries.
pub(crate) struct Ring<'bound, E> {
    memory: Buffer<'bound>,
    depth: u32,
    taken: Atomic<u32>,
    _entries: PhantomData<E>,
}

impl<'bound, E: Entry> Ring<'bound, E> {
    /// `depth` is a power of two.
    pub(crate) fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        depth: u16,
    ) -> Result<Self> {
        if !depth.is_power_of_two() {
            return Err(EINVAL);
        }
        Ok(Self {
            memory: Buffer::new(dev, sleepable, usize::from(depth) * size_of::<E>())?,
            depth: depth.into(),
            taken: Atomic::new(0),
            _entries: PhantomData,
        })
    }

    pub(crate) fn dma_address(&self) -> u64 {
        self.memory.dma_address()
    }

    pub(crate) fn depth(&self) -> u32 {
        self.depth
    }

    /// Returns how many entries have been taken.
    pub(crate) fn taken(&self) -> u32 {
        self.taken.load(Relaxed)
    }

    /// Takes the next entry, if the device has written it.
    pub(crate) fn take(&self) -> Option<E> {
        let taken = self.taken();
        let offset = (taken & (self.depth - 1)) as usize * size_of::<E>();
        let flags: u8 = self.memory.read(offset + E::FLAGS).ok()?;
        if abi::EntryFlags::from(flags).phase() != phase(taken, self.depth) {
            return None;
        }
        dma_mb(Read);
        self.taken.store(taken.wrapping_add(1), Relaxed);
        self.memory.read(offset).ok()
    }

    /// Takes at most one lap of entries, so that a device cannot keep the caller busy.
    pub(crate) fn drain(&self) -> impl Iterator<Item = E> + '_ {
        (0..self.depth).map_while(|_| self.take())
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_ring)]
mod tests {
    use super::*;
    use rdma::support::kunit::with_device;

    /// Writes the entry that `earlier` others came before, as a device does.
    fn put(ring: &Ring<'_, abi::Event>, earlier: u32) -> Result {
        let common = (earlier / 4 + 1) % 2;
        let event = abi::Event {
            common,
            reserved: earlier,
            ..Default::default()
        };
        ring.memory.write(earlier as usize % 4 * 16, event)
    }

    #[test]
    fn each_entry_is_taken_once_over_many_laps() -> Result {
        with_device(|scope| {
            let ring = Ring::new(scope.device(), Sleepable::claim(), 4)?;
            for earlier in 0..14 {
                assert!(ring.take().is_none());
                put(&ring, earlier)?;
                assert_eq!(ring.take().map(|event| event.reserved), Some(earlier));
            }
            Ok(())
        })
    }

    #[test]
    fn an_endless_device_gets_one_lap() -> Result {
        with_device(|scope| {
            let ring = Ring::new(scope.device(), Sleepable::claim(), 4)?;
            put(&ring, 0)?;
            let refilled = ring
                .drain()
                .take(9)
                .filter(|it| put(&ring, it.reserved + 1).is_ok());
            assert_eq!(refilled.count(), 4);
            Ok(())
        })
    }

    #[test]
    fn a_depth_is_a_power_of_two() -> Result {
        with_device(|scope| {
            let ring = |depth| Ring::<abi::Event>::new(scope.device(), Sleepable::claim(), depth);
            assert_eq!(
                [0, 3, 8].map(|depth| ring(depth).is_ok()),
                [false, false, true]
            );
            Ok(())
        })
    }
}
