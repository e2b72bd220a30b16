// SPDX-License-Identifier: GPL-2.0

//! The BARs of doorbells and of send queues, whose pages the device hands out to processes.

use crate::{
    abi,
    context::Context,
    features::Features,
    hardware::Hardware,
    registers, //
};
use core::ops::Range;
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma::{
    mmap::{
        Entry,
        Mapping, //
    },
    support::{
        pci,
        scope::Scope, //
    },
    Sleepable, //
};

const PAGE: u64 = PAGE_SIZE as u64;

/// The part of a BAR that processes may map.
struct Window {
    bar: u32,
    usable: Range<u64>,
}

impl Window {
    /// Returns the pages around `len` bytes at `offset`, if they are in the window.
    fn pages(&self, offset: u32, len: u32) -> Option<Range<u64>> {
        let start = u64::from(offset) / PAGE * PAGE;
        let end = (u64::from(offset) + u64::from(len)).next_multiple_of(PAGE);
        (self.usable.start <= start && end <= self.usable.end).then_some(start..end)
    }
}

/// A place in a BAR that is on offer to a process.
pub(crate) struct Place {
    pub(crate) entry: Entry,
    /// Where it is in the first page.
    pub(crate) offset: u32,
}

pub(crate) struct Windows {
    doorbells: Window,
    send_queues: Window,
}

impl Windows {
    pub(crate) fn reserve<'bound>(
        scope: &mut Scope<'bound>,
        hardware: &Hardware<'bound>,
        features: &Features,
    ) -> Result<Self> {
        let pdev = hardware.pdev();
        let mut reserve = |bar| {
            pci::reserve(scope, pdev, bar, crate::NAME)
                .inspect_err(|error| dev_err!(pdev, "cannot use BAR {bar}: {error:?}\n"))
        };
        let send_queues = 0..reserve(abi::MEM_BAR)?;

        let bar = features.device.db_bar.into();
        #[allow(clippy::useless_conversion)] // Resources have 32-bit sizes on some machines.
        let usable = match bar {
            // No process gets the page of the registers.
            abi::REG_BAR => registers::SIZE as u64..pdev.resource_len(bar)?.into(),
            abi::MEM_BAR => send_queues.clone(),
            _ => 0..reserve(bar)?,
        };
        Ok(Self {
            doorbells: Window { bar, usable },
            send_queues: Window {
                bar: abi::MEM_BAR,
                usable: send_queues,
            },
        })
    }

    /// Offers the page of the doorbell at `offset`.
    pub(crate) fn doorbell(
        &self,
        context: &Context<'_>,
        sleepable: Sleepable,
        offset: u32,
    ) -> Result<Place> {
        let mapping = |index, offset| Mapping::Bar { index, offset };
        offer(
            &self.doorbells,
            context,
            sleepable,
            (offset, size_of::<u32>() as u32),
            mapping,
        )
    }

    /// Offers the pages of the send queue of `len` bytes at `offset`.
    pub(crate) fn send_queue(
        &self,
        context: &Context<'_>,
        sleepable: Sleepable,
        offset: u32,
        len: u32,
    ) -> Result<Place> {
        let mapping = |index, offset| Mapping::WriteCombiningBar { index, offset };
        offer(
            &self.send_queues,
            context,
            sleepable,
            (offset, len),
            mapping,
        )
    }
}

fn offer(
    window: &Window,
    context: &Context<'_>,
    sleepable: Sleepable,
    (offset, len): (u32, u32),
    mapping: fn(u32, u64) -> Mapping,
) -> Result<Place> {
    let bar = window.bar;
    let pages = window.pages(offset, len).ok_or_else(|| {
        context.hardware().reject(fmt!(
            "a process cannot have offset {offset:#x} of BAR {bar}"
        ))
    })?;
    let size = (pages.end - pages.start).try_into()?;
    Ok(Place {
        entry: context
            .mappings
            .offer(sleepable, mapping(bar, pages.start), size)?,
        offset: offset % PAGE_SIZE as u32,
    })
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_window)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_pages_inside_the_window_are_given() {
        let window = Window {
            bar: 0,
            usable: registers::SIZE as u64..3 * PAGE,
        };
        let page = PAGE_SIZE as u32;
        assert_eq!(window.pages(page + 8, 4), Some(PAGE..2 * PAGE));
        assert_eq!(window.pages(page + 8, page), Some(PAGE..3 * PAGE));
        for (offset, len) in [(0x100, 4), (2 * page + 8, page), (u32::MAX, u32::MAX)] {
            assert_eq!(window.pages(offset, len), None);
        }
    }
}
