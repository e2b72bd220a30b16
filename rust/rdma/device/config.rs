// SPDX-License-Identifier: GPL-2.0

//! What cannot change while a device is registered.

use super::sysfs::File;
use crate::{
    bindings,
    common::log::Log, //
};
use kernel::{
    prelude::*,
    str::CString,
    time::Delta, //
};

const MAX_TIMEOUT: Delta = Delta::from_secs(24 * 60 * 60);

/// What cannot change while a device is registered.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Config<'a> {
    /// The device's name, before the number that the core appends. It cannot hold `%` or `/`.
    ///
    /// The device of a [link](super::link) gets no number.
    pub name: &'a CStr,
    /// The node's GUID, in network order.
    pub node_guid: [u8; 8],
    /// The firmware's version, for people. At most 31 bytes are kept.
    pub firmware: &'a CStr,
    /// The number of ports, from 1 to 255.
    pub ports: u8,
    /// The number of completion vectors, at least 1.
    pub completion_vectors: u16,
    /// The length of each port's GID table.
    pub gid_table_len: u16,
    /// The length of each port's P_Key table.
    pub pkey_table_len: u16,
    /// Files for the device's directory in sysfs.
    pub files: &'static [File],
    /// How long the device may take to flush a kernel consumer's queue pair that has failed. This
    /// crate then flushes it, so the device must have stopped using its memory. [`None`] is for
    /// ever.
    pub drain_timeout: Option<Delta>,
    /// How long kernel consumers' sends may hold up the unbinding, before the driver is asked to
    /// [`halt`](super::Provider::halt). [`None`] is for ever.
    pub removal_timeout: Option<Delta>,
}

impl<'a> Config<'a> {
    /// Describes a device with one port, one completion vector, tables of one entry and no
    /// timeouts.
    pub fn new(name: &'a CStr, node_guid: [u8; 8]) -> Self {
        Self {
            name,
            node_guid,
            firmware: c"",
            ports: 1,
            completion_vectors: 1,
            gid_table_len: 1,
            pkey_table_len: 1,
            files: &[],
            drain_timeout: None,
            removal_timeout: None,
        }
    }

    /// Refuses a field that is out of range, by its name.
    pub(super) fn check(&self, log: &Log) -> Result {
        let is_positive =
            |time: Option<Delta>| time.is_none_or(|it| it > Delta::ZERO && it <= MAX_TIMEOUT);
        let rules = [
            (self.ports > 0, "ports must be at least 1"),
            (
                self.completion_vectors > 0,
                "completion_vectors must be at least 1",
            ),
            (self.gid_table_len > 0, "gid_table_len must be at least 1"),
            (self.pkey_table_len > 0, "pkey_table_len must be at least 1"),
            (
                is_positive(self.drain_timeout),
                "drain_timeout must be positive, and at most a day",
            ),
            (
                is_positive(self.removal_timeout),
                "removal_timeout must be positive, and at most a day",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(log.refuse(fmt!("the configuration's {rule}"))),
            None => Ok(()),
        }
    }

    /// Returns the format from which the core makes the device's name.
    pub(super) fn name_format(&self, numbered: bool, log: &Log) -> Result<CString> {
        // The largest number has five digits.
        let (suffix, digits) = if numbered { ("%d", 5) } else { ("", 0) };
        let most = bindings::IB_DEVICE_NAME_MAX as usize - 1 - digits;
        match self.name.to_str() {
            Ok(name) if (1..=most).contains(&name.len()) && !name.contains(['%', '/']) => {
                CString::try_from_fmt(fmt!("{name}{suffix}"))
            }
            _ => Err(log.refuse(fmt!(
                "the name must be 1 to {most} bytes of text, without % or /"
            ))),
        }
    }
}
