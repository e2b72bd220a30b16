// SPDX-License-Identifier: GPL-2.0

//! Memory regions, and the keys that guard them.

mod error;
mod twins;
mod windows;

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use crate::{DmaFault, GuestMemory, PAGE_SIZE, PageList, Pieces, Source, Table};
pub use error::AccessError;
use error::check_bounds;
pub use twins::KeyRole;
use windows::Binding;
pub use windows::{Window, WindowKind};

bitflags::bitflags! {
    /// Access rights, numbered as in the verbs. Local reads need none.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access: u32 {
        const LOCAL_WRITE = 1 << 0;
        const REMOTE_WRITE = 1 << 1;
        const REMOTE_READ = 1 << 2;
        const REMOTE_ATOMIC = 1 << 3;
        const BIND_WINDOW = 1 << 4;
        const FLUSH_GLOBAL = 1 << 8;
        const FLUSH_PERSISTENT = 1 << 9;
    }
}

/// Bytes of a region: a scatter/gather entry, or the target of an RDMA operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub address: u64,
    pub length: u32,
    pub key: u32,
}

/// A range of virtual addresses and the pages behind it.
#[derive(Debug)]
pub struct Mapping {
    range: Range<u64>,
    access: Access,
    pages: PageList,
}

impl Mapping {
    /// Maps `length` bytes at `iova`, whose low bits are also the offset in the first page.
    ///
    /// Fails if the range wraps, if `pages` is too short, or if a peer could write where the
    /// owner cannot.
    pub fn new(iova: u64, length: u64, access: Access, pages: PageList) -> Option<Self> {
        let range = iova..iova.checked_add(length)?;
        let remote_writes = access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let valid = iova % PAGE_SIZE + length <= pages.size()
            && (access.contains(Access::LOCAL_WRITE) || !remote_writes);
        valid.then_some(Self {
            range,
            access,
            pages,
        })
    }
}

/// What a key leads to.
pub enum Region {
    /// The whole bus, for local access.
    Bus { writable: bool },
    /// The same pages for all its life.
    Fixed(Mapping),
    /// Pages that work requests register and invalidate.
    Fast {
        max_pages: u32,
        mapping: Option<Mapping>,
    },
    /// Part of another region, which work requests open to peers.
    Window {
        kind: WindowKind,
        binding: Option<Binding>,
    },
}

struct Entry {
    pd: u32,
    /// The key's low byte. The rest is the entry's handle.
    tag: u8,
    /// Never used twice, so a window cannot come to show what has taken its region's place.
    serial: u64,
    region: Region,
}

/// A device's memory regions. A region's key serves both local and remote access.
pub struct Regions {
    table: Table<Entry>,
    twin_keys: bool,
    next_tag: u8,
    next_serial: u64,
}

impl Regions {
    /// Returns a table with room for `capacity` regions, which must be at most 2^24.
    pub fn new(capacity: u32) -> Self {
        Self {
            table: Table::new(0..capacity),
            twin_keys: false,
            next_tag: 0,
            next_serial: 0,
        }
    }

    /// Returns the handle of the region that `key` belongs to.
    pub fn handle(key: u32) -> u32 {
        key >> 8
    }

    /// Adds a region to protection domain `pd` and returns its key, which is never 0.
    pub fn insert(&mut self, pd: u32, region: Region) -> Option<u32> {
        let last_tag = if self.twin_keys {
            !twins::REMOTE
        } else {
            u8::MAX
        };
        self.next_tag = self.next_tag % last_tag + 1;
        self.next_serial += 1;
        let (tag, serial) = (self.next_tag, self.next_serial);
        let handle = self.table.insert(Entry {
            pd,
            tag,
            serial,
            region,
        })?;
        Some((handle << 8) | u32::from(tag))
    }

    /// Counts the regions.
    pub fn count(&self) -> usize {
        self.table.count()
    }

    /// Returns a region's protection domain.
    pub fn domain(&self, handle: u32) -> Option<u32> {
        self.table.get(handle).map(|entry| entry.pd)
    }

    /// Removes a region and returns its protection domain.
    pub fn remove(&mut self, handle: u32) -> Option<u32> {
        self.table.remove(handle).map(|entry| entry.pd)
    }

    /// Gives a fixed region another domain and mapping, and returns the domain that it had. Its
    /// key stays, and its windows lead nowhere.
    pub fn replace(&mut self, handle: u32, pd: u32, new: Mapping) -> Option<u32> {
        let entry = self.table.get_mut(handle)?;
        let Region::Fixed(mapping) = &mut entry.region else {
            return None;
        };
        self.next_serial += 1;
        (*mapping, entry.serial) = (new, self.next_serial);
        Some(std::mem::replace(&mut entry.pd, pd))
    }

    fn entry(&self, pd: u32, key: u32) -> Result<&Entry, AccessError> {
        let entry = self.table.get(Self::handle(key));
        match entry.filter(|entry| entry.tag == key as u8 || self.is_twin(entry, key)) {
            None => Err(AccessError::UnknownKey(key)),
            Some(entry) if entry.pd != pd => Err(AccessError::OtherDomain(key)),
            Some(entry) => Ok(entry),
        }
    }

    /// Finds an entry whatever the low byte of its key, which work requests change.
    fn entry_to_change(&mut self, pd: u32, key: u32) -> Result<&mut Entry, AccessError> {
        match self.table.get_mut(Self::handle(key)) {
            None => Err(AccessError::UnknownKey(key)),
            Some(entry) if entry.pd != pd => Err(AccessError::OtherDomain(key)),
            Some(entry) => Ok(entry),
        }
    }

    /// Gives an invalid fast region its pages, and `key` as its new key.
    pub fn register(&mut self, pd: u32, key: u32, new: Mapping) -> Result<(), AccessError> {
        let entry = self.entry_to_change(pd, key)?;
        let Region::Fast { max_pages, mapping } = &mut entry.region else {
            return Err(AccessError::NotFast(key));
        };
        if mapping.is_some() {
            return Err(AccessError::StillValid(key));
        }
        if new.pages.size() > u64::from(*max_pages) * PAGE_SIZE {
            return Err(AccessError::TooManyPages(key));
        }
        *mapping = Some(new);
        entry.tag = key as u8;
        Ok(())
    }

    /// Takes a fast region's pages away, or unbinds a window of type 2. It is no error if that is
    /// done already. A `peer`, which has come through that QP, unbinds only windows of that.
    pub fn invalidate(&mut self, pd: u32, key: u32, peer: Option<u32>) -> Result<(), AccessError> {
        let entry = self.entry_to_change(pd, key)?;
        let is_current = entry.tag == key as u8;
        match &mut entry.region {
            Region::Window {
                kind: WindowKind::One,
                ..
            } => Err(AccessError::WindowType(key)),
            Region::Fast {
                mapping: Some(_), ..
            }
            | Region::Window {
                binding: Some(_), ..
            } if !is_current => Err(AccessError::UnknownKey(key)),
            Region::Window {
                binding: Some(bound),
                ..
            } if peer.is_some_and(|qp| !bound.admits(qp)) => Err(AccessError::OtherQp(key)),
            Region::Fast { mapping, .. } => {
                *mapping = None;
                Ok(())
            }
            Region::Window { binding, .. } => {
                *binding = None;
                Ok(())
            }
            Region::Bus { .. } | Region::Fixed(_) => Err(AccessError::NotFast(key)),
        }
    }

    /// Checks that `key` gives `access`, and returns its mapping unless that is the bus.
    fn open(&self, pd: u32, key: u32, access: Access) -> Result<Option<&Mapping>, AccessError> {
        let (mapping, rights) = match &self.entry(pd, key)?.region {
            Region::Bus { writable: true } => (None, Access::LOCAL_WRITE),
            Region::Bus { writable: false } => (None, Access::empty()),
            Region::Fixed(mapping) => (Some(mapping), mapping.access),
            Region::Fast { mapping, .. } => {
                let mapping = mapping.as_ref().ok_or(AccessError::UnknownKey(key))?;
                (Some(mapping), mapping.access)
            }
            Region::Window { .. } => return Err(AccessError::Denied(key, access)),
        };
        match rights.contains(access) {
            true => Ok(mapping),
            false => Err(AccessError::Denied(key, access - rights)),
        }
    }

    /// Checks an access, and returns the mapping that it goes through unless that is the bus.
    fn resolve(
        &self,
        pd: u32,
        Segment {
            address,
            length,
            key,
        }: Segment,
        access: Access,
    ) -> Result<Option<&Mapping>, AccessError> {
        let mapping = self.open(pd, key, access)?;
        let range = mapping.map_or(0..u64::MAX, |mapping| mapping.range.clone());
        check_bounds(key, &range, (address, length.into())).map(|_| mapping)
    }

    /// Calls `visit` with each contiguous part of `segment`: its bus address, and its place in
    /// the segment. As in the verbs, an empty segment needs no valid key.
    fn walk(
        &self,
        pd: u32,
        segment: Segment,
        access: Access,
        mut visit: impl FnMut(u64, Range<usize>) -> Result<(), DmaFault>,
    ) -> Result<(), AccessError> {
        let len = segment.length as usize;
        if len == 0 {
            return Ok(());
        }
        let Some(mapping) = self.resolve(pd, segment, access)? else {
            return Ok(visit(segment.address, 0..len)?);
        };
        let offset = segment.address - (mapping.range.start & !(PAGE_SIZE - 1));
        let mut parts = mapping.pages.parts(offset, len);
        Ok(parts.try_for_each(|(address, place)| visit(address, place))?)
    }

    /// Checks that `segment` allows `access`, without touching it.
    pub fn check(&self, pd: u32, segment: Segment, access: Access) -> Result<(), AccessError> {
        if segment.length > 0 {
            self.resolve(pd, segment, access)?;
        }
        Ok(())
    }

    /// Returns the bus address of the byte at `address` of a region.
    pub fn bus_address(&self, pd: u32, key: u32, address: u64) -> Option<u64> {
        let (byte, mut found) = (
            Segment {
                address,
                length: 1,
                key,
            },
            None,
        );
        let walked = self.walk(pd, byte, Access::empty(), |address, _| {
            found = Some(address);
            Ok(())
        });
        walked.ok().and(found)
    }

    /// Fills `buffer` from `list`, starting `offset` bytes in. The list must be long enough.
    pub fn gather(
        &self,
        memory: &GuestMemory,
        (pd, access): (u32, Access),
        list: &[Segment],
        offset: u32,
        buffer: &mut [u8],
    ) -> Result<(), AccessError> {
        cut(list, offset, buffer.len()).try_for_each(|(segment, start)| {
            self.walk(pd, segment, access, |address, place| {
                memory.read(address, &mut buffer[start..][place])
            })
        })
    }

    /// Like [`Self::gather`], but adds `len` bytes to `pieces` without copying them.
    pub fn locate(
        &self,
        (pd, access): (u32, Access),
        list: &[Segment],
        (offset, len): (u32, usize),
        pieces: &mut Pieces<'_>,
    ) -> Result<(), AccessError> {
        cut(list, offset, len).try_for_each(|(segment, _)| {
            self.walk(pd, segment, access, |address, place| {
                pieces.push(address, place.len())
            })
        })
    }

    /// Copies `data` to `list`, starting `offset` bytes in. The list must be long enough.
    pub fn scatter(
        &self,
        memory: &GuestMemory,
        rights: (u32, Access),
        list: &[Segment],
        offset: u32,
        data: &[u8],
    ) -> Result<(), AccessError> {
        self.scatter_from(memory, rights, list, offset, Source::Host(data))
    }

    /// Like [`Self::scatter`], for data that may be in the guest.
    pub fn scatter_from(
        &self,
        memory: &GuestMemory,
        (pd, access): (u32, Access),
        list: &[Segment],
        offset: u32,
        source: Source<'_>,
    ) -> Result<(), AccessError> {
        let mut rest = source.cursor();
        cut(list, offset, source.size()).try_for_each(|(segment, _)| {
            self.walk(pd, segment, access, |address, place| {
                rest.write(memory, address, place.len())
            })
        })
    }

    /// Copies one segment to another of the same length, with no buffer in between.
    pub fn copy(
        &self,
        memory: &GuestMemory,
        (source_rights, source): ((u32, Access), Segment),
        (target_rights, target): ((u32, Access), Segment),
    ) -> Result<(), AccessError> {
        let (mut pieces, all) = (Pieces::new(memory), (0, source.length as usize));
        self.locate(source_rights, &[source], all, &mut pieces)?;
        self.scatter_from(memory, target_rights, &[target], 0, Source::Guest(&pieces))
    }

    /// Runs an atomic `operation` on `word`, which is 8 bytes long.
    pub fn atomic(
        &self,
        memory: &GuestMemory,
        (pd, access): (u32, Access),
        word: Segment,
        operation: impl Fn(&AtomicU64) -> u64,
    ) -> Result<u64, AccessError> {
        let mut original = 0;
        self.walk(pd, word, access, |address, _| {
            original = memory.atomic(address, &operation)?;
            Ok(())
        })?;
        Ok(original)
    }
}

/// Cuts `len` bytes from `offset` on out of `list`, giving each piece and its place in them.
fn cut(list: &[Segment], mut offset: u32, len: usize) -> impl Iterator<Item = (Segment, usize)> {
    let mut done = 0;
    list.iter().map(move |segment| {
        let skip = offset.min(segment.length);
        let length = (len - done).min((segment.length - skip) as usize);
        let piece = Segment {
            // An address that saturates is out of every region's bounds.
            address: segment.address.saturating_add(skip.into()),
            length: length as u32,
            key: segment.key,
        };
        offset -= skip;
        done += length;
        (piece, done - length)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PageBudget;

    const WRITE: (u32, Access) = (1, Access::LOCAL_WRITE);

    fn mapping(iova: u64, length: u64, access: Access) -> Option<Mapping> {
        let mut pages = PageBudget::new(2).allocate(2).unwrap();
        pages.addresses_mut().copy_from_slice(&[0x3000, 0x1000]);
        Mapping::new(iova, length, access, pages)
    }

    fn segment(address: u64, length: u32, key: u32) -> Segment {
        Segment {
            address,
            length,
            key,
        }
    }

    #[test]
    fn the_iova_gives_the_offset_in_the_first_page() {
        let (memory, mut regions) = (GuestMemory::anonymous(0x4000).unwrap(), Regions::new(1));
        let region = Region::Fixed(mapping(0x7_0ffe, 8, Access::LOCAL_WRITE).unwrap());
        let key = regions.insert(1, region).unwrap();
        let list = [segment(0x7_1004, 2, key), segment(0x7_0ffe, 4, key)];
        regions.scatter(&memory, WRITE, &list, 1, b"abcde").unwrap();
        assert_eq!(memory.read_value(0x3ffe), Ok(*b"bc"));
        assert_eq!(memory.read_value(0x1000), Ok(*b"de\0\0\0a"));
    }

    #[test]
    fn a_copy_follows_the_pages_of_both_segments() {
        let (memory, mut regions) = (GuestMemory::anonymous(0x4000).unwrap(), Regions::new(2));
        let region = Region::Fixed(mapping(0, 0x2000, Access::LOCAL_WRITE).unwrap());
        let key = regions.insert(1, region).unwrap();
        let bus = regions.insert(1, Region::Bus { writable: true }).unwrap();
        let (paged, flat) = (segment(0xffe, 5, key), segment(0x10, 5, bus));
        memory.write(0x10, b"abcde").unwrap();
        regions
            .copy(&memory, (WRITE, flat), (WRITE, paged))
            .unwrap();
        assert_eq!(memory.read_value(0x3ffe), Ok(*b"ab"));
        assert_eq!(memory.read_value(0x1000), Ok(*b"cde\0"));
        let flat = segment(0x20, 5, bus);
        regions
            .copy(&memory, (WRITE, paged), (WRITE, flat))
            .unwrap();
        assert_eq!(memory.read_value(0x20), Ok(*b"abcde\0"));
    }

    #[test]
    fn impossible_mappings_are_refused() {
        assert!(mapping(0, 0x2000, Access::all()).is_some());
        assert!(mapping(1, 0x2000, Access::all()).is_none());
        assert!(mapping(u64::MAX, 2, Access::all()).is_none());
        assert!(mapping(0, 1, Access::REMOTE_WRITE).is_none());
    }

    #[test]
    fn each_check_has_its_error() {
        use AccessError::*;
        let mut regions = Regions::new(1);
        let region = Region::Fixed(mapping(100, 10, Access::REMOTE_READ).unwrap());
        let key = regions.insert(1, region).unwrap();
        let read = |pd, segment| regions.check(pd, segment, Access::REMOTE_READ);
        assert_eq!(read(1, segment(100, 10, key)), Ok(()));
        assert_eq!(read(1, segment(0, 0, 0)), Ok(()));
        assert_eq!(read(1, segment(100, 1, key + 1)), Err(UnknownKey(key + 1)));
        assert_eq!(read(2, segment(100, 1, key)), Err(OtherDomain(key)));
        assert_eq!(read(1, segment(97, 5, key)), Err(Before(key, 3)));
        assert_eq!(read(1, segment(101, 13, key)), Err(Past(key, 4)));
        assert_eq!(
            read(1, segment(u64::MAX, 102, key)),
            Err(Past(key, u64::MAX - 8))
        );
        let write = regions.check(1, segment(100, 1, key), Access::REMOTE_WRITE);
        assert_eq!(write, Err(Denied(key, Access::REMOTE_WRITE)));
        assert_eq!(regions.invalidate(1, key, None), Err(NotFast(key)));
    }

    #[test]
    fn a_fast_region_works_only_between_registration_and_invalidation() {
        let mut regions = Regions::new(1);
        let region = Region::Fast {
            max_pages: 2,
            mapping: None,
        };
        let old = regions.insert(1, region).unwrap();
        let new = old ^ 0x55;
        let works =
            |regions: &Regions, key| regions.check(1, segment(0, 1, key), Access::all()).is_ok();
        let pages = || mapping(0, 1, Access::all()).unwrap();

        assert!(!works(&regions, old));
        assert_eq!(regions.register(1, new, pages()), Ok(()));
        assert!(works(&regions, new) && !works(&regions, old));
        assert_eq!(
            regions.register(1, old, pages()),
            Err(AccessError::StillValid(old))
        );
        assert_eq!(
            regions.invalidate(1, old, None),
            Err(AccessError::UnknownKey(old))
        );
        assert_eq!(
            regions.invalidate(2, new, None),
            Err(AccessError::OtherDomain(new))
        );
        assert_eq!(regions.invalidate(1, new, None), Ok(()));
        assert!(!works(&regions, new));
    }
}
