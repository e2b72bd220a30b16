// SPDX-License-Identifier: GPL-2.0

//! Memory windows, which give peers part of a region under a key of their own.

use std::ops::Range;

use super::{Access, AccessError, Region, Regions, Segment, check_bounds};

/// The types of window in the verbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowKind {
    /// For all QPs of its domain. Each bind replaces the last.
    One,
    /// For the QP that bound it, until it is invalidated.
    Two,
}

/// What a request asks to bind a window to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The window's key from now on.
    pub key: u32,
    pub region_key: u32,
    pub address: u64,
    /// Zero unbinds a window of type 1.
    pub length: u64,
    pub access: Access,
    /// Peers count from the window's start.
    pub zero_based: bool,
}

/// What a bound window shows.
pub struct Binding {
    region_key: u32,
    region_serial: u64,
    /// The address of the first byte in the region.
    address: u64,
    /// The addresses that peers use.
    range: Range<u64>,
    access: Access,
    qp: Option<u32>,
}

impl Binding {
    pub(super) fn admits(&self, qp: u32) -> bool {
        self.qp.is_none_or(|own| own == qp)
    }
}

/// Returns what a region must allow its owner, for a window on it to allow `access`.
fn local_access(access: Access) -> Access {
    match access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC) {
        true => Access::LOCAL_WRITE,
        false => Access::empty(),
    }
}

impl Regions {
    fn binding(&self, pd: u32, window: &Window) -> Result<Binding, AccessError> {
        let &Window {
            region_key: key,
            address,
            length,
            access,
            ..
        } = window;
        let needed = Access::BIND_WINDOW | local_access(access);
        let entry = self.entry(pd, key)?;
        let region = match &entry.region {
            Region::Fixed(mapping) if mapping.access.contains(needed) => &mapping.range,
            _ => return Err(AccessError::Denied(key, needed)),
        };
        let end = check_bounds(key, region, (address, length))?;
        Ok(Binding {
            region_key: key,
            region_serial: entry.serial,
            address,
            range: if window.zero_based {
                0..length
            } else {
                address..end
            },
            access,
            qp: None,
        })
    }

    /// Carries out a request of the QP `qp` to bind a window, or changes nothing.
    pub fn bind(&mut self, pd: u32, qp: u32, window: &Window) -> Result<(), AccessError> {
        let key = window.key;
        let new = (window.length > 0).then(|| self.binding(pd, window));
        let entry = self.entry_to_change(pd, key)?;
        let Region::Window { kind, binding } = &mut entry.region else {
            return Err(AccessError::NotWindow(key));
        };
        *binding = match (kind, new.transpose()?) {
            (WindowKind::One, new) if !window.zero_based => new,
            (WindowKind::Two, _) if binding.is_some() => return Err(AccessError::StillValid(key)),
            (WindowKind::Two, Some(new)) => Some(Binding {
                qp: Some(qp),
                ..new
            }),
            _ => return Err(AccessError::WindowType(key)),
        };
        entry.tag = key as u8;
        Ok(())
    }

    /// Returns what the window of `key` shows a peer that has come through `qp` for `access`, or
    /// `None` if the key is no window's.
    fn open_window(
        &self,
        (pd, qp): (u32, u32),
        key: u32,
        access: Access,
    ) -> Result<Option<&Binding>, AccessError> {
        let Ok(Region::Window { binding, .. }) = self.entry(pd, key).map(|it| &it.region) else {
            return Ok(None);
        };
        let has_region = |bound: &&Binding| {
            let region = self.entry(pd, bound.region_key);
            region.is_ok_and(|entry| entry.serial == bound.region_serial)
        };
        match binding.as_ref().filter(has_region) {
            None => Err(AccessError::UnknownKey(key)),
            Some(bound) if !bound.admits(qp) => Err(AccessError::OtherQp(key)),
            Some(bound) if !bound.access.contains(access) => Err(AccessError::Denied(key, access)),
            bound => Ok(bound),
        }
    }

    /// Checks that `key` names a region or a window that gives `access` to the peer of `qp`.
    pub fn check_remote_key(
        &self,
        (pd, qp): (u32, u32),
        key: u32,
        access: Access,
    ) -> Result<(), AccessError> {
        match self.open_window((pd, qp), key, access)? {
            Some(_) => Ok(()),
            None => self.open(pd, key, access).map(drop),
        }
    }

    /// Looks through the window that `segment` names, for a peer that has come through `qp`.
    ///
    /// Returns the same bytes in the window's region, and the access to ask of that. Without a
    /// window these are `segment` and `access`.
    pub fn through_window(
        &self,
        (pd, qp): (u32, u32),
        segment: Segment,
        access: Access,
    ) -> Result<(Segment, Access), AccessError> {
        let Segment {
            address,
            length,
            key,
        } = segment;
        let bound = match length {
            0 => None,
            _ => self.open_window((pd, qp), key, access)?,
        };
        let Some(bound) = bound else {
            return Ok((segment, access));
        };
        check_bounds(key, &bound.range, (address, length.into()))?;
        let inner = Segment {
            address: bound.address + (address - bound.range.start),
            length,
            key: bound.region_key,
        };
        Ok((inner, local_access(access)))
    }
}
