// SPDX-License-Identifier: GPL-2.0

//! The device's bus address space.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use rustix::fs::{MemfdFlags, memfd_create};
use vm_memory::{FileOffset, MmapRegion, VolatileMemory, VolatileSlice};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// An access that the bus did not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no DMA access at bus address {0:#x}")]
pub struct DmaFault(pub u64);

/// A range of bus addresses that leads into a file.
#[derive(Clone)]
struct Window {
    end: u64,
    file: Arc<MmapRegion>,
    file_offset: u64,
    writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// The memory that the device can reach, by bus address.
#[derive(Default)]
pub struct GuestMemory {
    /// Disjoint, and keyed by first address.
    windows: BTreeMap<u64, Window>,
    /// A copy of a large window, which saves the search. With no IOMMU it is most of the RAM.
    favourite: Option<(u64, Window)>,
    /// Behind an IOMMU every page is a window. They share one host mapping per file, or the
    /// host's limit on mappings would limit the guest's.
    files: HashMap<(u64, u64), Weak<MmapRegion>>,
    bus_master: bool,
    faults: AtomicU64,
}

impl GuestMemory {
    /// Returns `size` zeroed bytes at bus address 0, for running a device with no guest.
    pub fn anonymous(size: u64) -> io::Result<Self> {
        let file = File::from(memfd_create("guest", MemfdFlags::CLOEXEC)?);
        file.set_len(size)?;
        let mut memory = Self::default();
        memory.map(0..size, file, 0, true)?;
        memory.set_bus_master(true);
        Ok(memory)
    }

    /// Returns the size of the guest's memory, of which an IOMMU may show only a little.
    pub fn size(&self) -> u64 {
        let files = self.files.values().filter_map(Weak::upgrade);
        files.map(|file| file.size() as u64).sum()
    }

    /// Allows or forbids all access, as the bit in the PCI command register does.
    pub fn set_bus_master(&mut self, enabled: bool) {
        self.bus_master = enabled;
    }

    /// Makes `file`, from `file_offset` on, appear at `range` in place of what was there.
    pub fn map(
        &mut self,
        range: Range<u64>,
        file: File,
        file_offset: u64,
        writable: bool,
    ) -> io::Result<()> {
        let metadata = file.metadata()?;
        let file_end = file_offset
            .checked_add(range.end.saturating_sub(range.start))
            .filter(|&end| !range.is_empty() && end <= metadata.len())
            .ok_or_else(|| io::Error::other("the DMA window is empty or outside its file"))?;

        let identity = (metadata.dev(), metadata.ino());
        let file = match self.files.get(&identity).and_then(Weak::upgrade) {
            Some(mapped) if file_end <= mapped.size() as u64 => mapped,
            _ => {
                let size = usize::try_from(metadata.len()).map_err(io::Error::other)?;
                let mapped = MmapRegion::from_file(FileOffset::new(file, 0), size);
                let mapped = Arc::new(mapped.map_err(io::Error::other)?);
                self.files.retain(|_, file| file.strong_count() > 0);
                self.files.insert(identity, Arc::downgrade(&mapped));
                mapped
            }
        };

        self.unmap(range.clone());
        let window = Window {
            end: range.end,
            file,
            file_offset,
            writable,
        };
        let is_smaller = |(start, old): &(u64, Window)| old.end - start < range.end - range.start;
        if self.favourite.as_ref().is_none_or(is_smaller) {
            self.favourite = Some((range.start, window.clone()));
        }
        self.windows.insert(range.start, window);
        Ok(())
    }

    /// Removes `range`, which may cover many windows or part of one.
    pub fn unmap(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        self.favourite
            .take_if(|(start, window)| *start < range.end && range.start < window.end);
        self.split_at(range.start);
        self.split_at(range.end);
        while let Some((&start, _)) = self.windows.range(range.clone()).next() {
            self.windows.remove(&start);
        }
    }

    fn split_at(&mut self, address: u64) {
        let Some((&start, head)) = self.windows.range_mut(..address).next_back() else {
            return;
        };
        if address < head.end {
            let mut tail = head.clone();
            tail.file_offset += address - start;
            head.end = address;
            self.windows.insert(address, tail);
        }
    }

    /// Counts an access that an IOMMU would report. Ever fewer are logged, as a guest can cause
    /// any number.
    #[cold]
    fn deny(&self, address: u64, direction: Direction) -> DmaFault {
        let count = self.faults.fetch_add(1, Ordering::Relaxed) + 1;
        if count.is_power_of_two() {
            log::warn!("DMA fault {count}: {direction:?} at bus address {address:#x}");
        }
        DmaFault(address)
    }

    /// Returns the window that holds `address`, and its first address.
    #[inline]
    fn window(&self, address: u64) -> Option<(u64, &Window)> {
        match &self.favourite {
            Some((start, window)) if (*start..window.end).contains(&address) => {
                Some((*start, window))
            }
            _ => self.search(address),
        }
    }

    fn search(&self, address: u64) -> Option<(u64, &Window)> {
        let (&start, window) = self.windows.range(..=address).next_back()?;
        (address < window.end).then_some((start, window))
    }

    /// Returns as much of the `len` bytes at `address` as one window holds.
    #[inline]
    pub(crate) fn slice(
        &self,
        address: u64,
        len: usize,
        direction: Direction,
    ) -> Result<VolatileSlice<'_>, DmaFault> {
        let (start, window) = self
            .window(address)
            .filter(|_| self.bus_master)
            .filter(|(_, window)| window.writable || direction == Direction::Read)
            .ok_or_else(|| self.deny(address, direction))?;
        let offset = window.file_offset + (address - start);
        let len = (len as u64).min(window.end - address);
        let slice = window.file.get_slice(offset as usize, len as usize);
        slice.map_err(|_| DmaFault(address))
    }

    /// Fills `buffer` from the guest.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), DmaFault> {
        let mut done = 0;
        while done < buffer.len() {
            let slice = self.slice(address + done as u64, buffer.len() - done, Direction::Read)?;
            done += slice.copy_to(&mut buffer[done..]);
        }
        Ok(())
    }

    /// Copies `data` to the guest.
    pub fn write(&self, address: u64, data: &[u8]) -> Result<(), DmaFault> {
        let mut done = 0;
        while done < data.len() {
            let slice = self.slice(address + done as u64, data.len() - done, Direction::Write)?;
            slice.copy_from(&data[done..]);
            done += slice.len();
        }
        Ok(())
    }

    /// Copies a value out of the guest, which cannot change the copy.
    pub fn read_value<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T, DmaFault> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Copies a value to the guest.
    pub fn write_value<T: IntoBytes + Immutable>(
        &self,
        address: u64,
        value: &T,
    ) -> Result<(), DmaFault> {
        self.write(address, value.as_bytes())
    }

    /// Reads a ring index. Later reads see what the guest wrote before it.
    pub fn load_index(&self, address: u64) -> Result<u32, DmaFault> {
        let slice = self.slice(address, size_of::<u32>(), Direction::Read)?;
        let index: &AtomicU32 = slice.get_atomic_ref(0).map_err(|_| DmaFault(address))?;
        Ok(index.load(Ordering::Acquire))
    }

    /// Writes a ring index. A guest that sees it also sees all earlier writes.
    pub fn store_index(&self, address: u64, value: u32) -> Result<(), DmaFault> {
        let slice = self.slice(address, size_of::<u32>(), Direction::Write)?;
        let index: &AtomicU32 = slice.get_atomic_ref(0).map_err(|_| DmaFault(address))?;
        index.store(value, Ordering::Release);
        Ok(())
    }

    /// Runs `operation` on an aligned word, atomically even toward the guest's CPUs.
    pub fn atomic(
        &self,
        address: u64,
        operation: impl FnOnce(&AtomicU64) -> u64,
    ) -> Result<u64, DmaFault> {
        let slice = self.slice(address, size_of::<u64>(), Direction::Write)?;
        let word = slice.get_atomic_ref(0).map_err(|_| DmaFault(address))?;
        Ok(operation(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(content: &[u8]) -> File {
        let mut file = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
        io::Write::write_all(&mut file, content).unwrap();
        file
    }

    #[test]
    fn access_crosses_adjacent_windows() {
        let mut memory = GuestMemory::anonymous(8).unwrap();
        memory.map(8..12, file(b"..abcd"), 2, true).unwrap();
        memory.write(6, b"xyz").unwrap();
        assert_eq!(memory.read_value(6), Ok(*b"xyzbcd"));
        assert_eq!(memory.read_value::<[u8; 7]>(6), Err(DmaFault(12)));
    }

    #[test]
    fn unmapping_the_middle_keeps_both_ends() {
        let mut memory = GuestMemory::anonymous(6).unwrap();
        memory.write(0, b"abcdef").unwrap();
        memory.unmap(2..4);
        assert_eq!(memory.read_value(0), Ok(*b"ab"));
        assert_eq!(memory.read_value(4), Ok(*b"ef"));
        assert_eq!(memory.write(3, b"x"), Err(DmaFault(3)));
    }

    #[test]
    fn a_read_only_window_refuses_every_kind_of_write() {
        let mut memory = GuestMemory::anonymous(8).unwrap();
        memory.map(0..8, file(&[1; 8]), 0, false).unwrap();
        assert_eq!(memory.load_index(0), Ok(0x0101_0101));
        assert!(memory.write(0, b"x").is_err());
        assert!(memory.store_index(0, 0).is_err());
        assert!(memory.atomic(0, |_| 0).is_err());
    }

    #[test]
    fn a_window_must_lie_inside_its_file() {
        let mut memory = GuestMemory::default();
        assert!(memory.map(0..5, file(b"abcd"), 0, true).is_err());
        assert!(memory.map(0..4, file(b"abcd"), u64::MAX, true).is_err());
    }

    #[test]
    fn misaligned_indices_and_the_top_of_the_bus_fault() {
        let memory = GuestMemory::anonymous(16).unwrap();
        assert!(memory.load_index(2).is_err());
        assert!(memory.read_value::<u64>(u64::MAX).is_err());
    }

    #[test]
    fn nothing_is_reachable_without_bus_mastering() {
        let mut memory = GuestMemory::anonymous(8).unwrap();
        memory.set_bus_master(false);
        assert_eq!(memory.read_value::<u8>(0), Err(DmaFault(0)));
    }

    #[test]
    fn windows_into_one_file_share_a_host_mapping() {
        let (mut memory, file) = (GuestMemory::default(), file(b"abcd"));
        for start in 0..4 {
            let file = file.try_clone().unwrap();
            memory.map(start..start + 1, file, start, true).unwrap();
        }
        let shared = |window: &Window| Arc::ptr_eq(&window.file, &memory.windows[&0].file);
        assert!(memory.windows.values().all(shared));
    }
}
