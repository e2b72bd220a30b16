// SPDX-License-Identifier: GPL-2.0

//! The admin queue. The driver gives it one command at a time.

use crate::{
    abi,
    registers::Registers,
    ring::{
        self,
        Ring, //
    }, //
};
use kernel::{
    device::{
        Bound,
        Device, //
    },
    prelude::*, //
};
use rdma::{
    support::dma::Buffer,
    Sleepable, //
};

const DEPTH: u16 = 32;

/// The response in a completion.
pub(crate) type Response = [u32; 14];

/// A command, before it has its place in the queue.
pub(crate) struct Request<'a> {
    pub(crate) opcode: u8,
    pub(crate) flags: abi::CommandFlags,
    pub(crate) body: &'a [u8],
}

/// What came of a command: its response, or the status with which the device did nothing.
pub(crate) type Outcome = Result<Response, u8>;

/// The CRC-16 of USB.
fn checksum(bytes: &[u8]) -> u16 {
    const POLYNOMIAL: u16 = 0x8005u16.reverse_bits();

    let shift = |crc: u16, _| (crc >> 1) ^ abi::flag_if(crc & 1 != 0, POLYNOMIAL);
    !bytes.iter().fold(u16::MAX, |crc, &byte| {
        (0..8).fold(crc ^ u16::from(byte), shift)
    })
}

/// Returns the bits of `word` that identify a command.
fn command_id(word: u16) -> u16 {
    abi::CommandId::from(word).id().get()
}

pub(crate) struct AdminQueue<'bound> {
    commands: Buffer<'bound>,
    completions: Ring<'bound, abi::Completion>,
    version: u32,
    submitted: u16,
}

impl<'bound> AdminQueue<'bound> {
    pub(crate) fn new(
        dev: &'bound Device<Bound>,
        sleepable: Sleepable,
        version: u32,
    ) -> Result<Self> {
        Ok(Self {
            commands: Buffer::new(
                dev,
                sleepable,
                usize::from(DEPTH) * size_of::<abi::LongEntry>(),
            )?,
            completions: Ring::new(dev, sleepable, DEPTH)?,
            version,
            submitted: 0,
        })
    }

    fn entry_size(&self) -> usize {
        match self.version {
            abi::LONG_VERSION.. => size_of::<abi::LongEntry>(),
            _ => size_of::<abi::ShortEntry>(),
        }
    }

    /// Shows the device both halves of the queue.
    pub(crate) fn attach(&self, registers: &Registers<'_>) -> Result {
        registers.set_command_queue(self.commands.dma_address(), DEPTH, self.entry_size())?;
        registers.set_completion_queue(&self.completions)
    }

    /// Adds `request`. Returns the number of commands so far, for the doorbell.
    pub(crate) fn push(&mut self, request: &Request<'_>) -> Result<u16> {
        let phase = ring::phase(self.submitted.into(), DEPTH.into());
        let header = abi::CommandHeader {
            command_id: command_id(self.submitted),
            opcode: request.opcode,
            flags: request.flags.with_phase(phase).into(),
        };
        let fill = |payload: &mut [u32]| {
            request
                .body
                .write_to_prefix(payload.as_mut_bytes())
                .or(Err(EINVAL))
        };

        let offset = usize::from(self.submitted % DEPTH) * self.entry_size();
        if self.version >= abi::LONG_VERSION {
            let mut entry = abi::LongEntry::default();
            entry.aq_common_descriptor.common = header;
            fill(&mut entry.request_payload)?;
            entry.aq_common_descriptor.checksum = checksum(entry.as_bytes());
            self.commands.write(offset, entry)?;
        } else {
            let mut entry = abi::ShortEntry {
                aq_common_descriptor: header,
                ..Default::default()
            };
            fill(&mut entry.request_payload)?;
            self.commands.write(offset, entry)?;
        }
        self.submitted = self.submitted.wrapping_add(1);
        Ok(self.submitted)
    }

    /// Returns the outcome of the last command, if it has come. Tells `skipped` of all else.
    pub(crate) fn outcome(&self, skipped: impl Fn(&str)) -> Option<Outcome> {
        self.completions
            .drain()
            .find_map(|completion| self.check(completion).inspect_err(|why| skipped(why)).ok())
    }

    fn check(&self, mut completion: abi::Completion) -> Result<Outcome, &'static str> {
        let header = completion.acq_common_descriptor;
        completion.acq_common_descriptor.checksum = 0;
        let intact = self.version < abi::CHECKSUM_VERSION
            || header.checksum == checksum(completion.as_bytes());
        let stray = command_id(header.command) != command_id(self.submitted.wrapping_sub(1));
        match header.status {
            _ if !intact => Err("has a bad checksum"),
            _ if stray => Err("is to no waiting command"),
            abi::ADMIN_SUCCESS => Ok(Ok(completion.response_specific_data)),
            status => Ok(Err(status)),
        }
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_admin)]
mod tests {
    use super::*;
    use rdma::support::kunit::with_device;

    const REQUEST: Request<'static> = Request {
        opcode: 7,
        flags: abi::CommandFlags::from_raw(2),
        body: &[1, 2, 3, 4],
    };

    fn with_queue(version: u32, test: impl FnOnce(&mut AdminQueue<'_>) -> Result) -> Result {
        with_device(|scope| {
            test(&mut AdminQueue::new(
                scope.device(),
                Sleepable::claim(),
                version,
            )?)
        })
    }

    #[test]
    fn the_checksum_has_its_published_value() {
        assert_eq!(checksum(b"123456789"), 0xb4c8);
    }

    #[test]
    fn the_phase_flips_on_the_second_lap() -> Result {
        with_queue(1, |queue| {
            assert_eq!(queue.push(&REQUEST), Ok(1));
            assert_eq!(queue.commands.read(0), Ok([0u8, 0, 7, 3, 1, 2, 3, 4]));
            (1..34).try_for_each(|_| queue.push(&REQUEST).map(drop))?;
            assert_eq!(queue.commands.read(64), Ok([33u8, 0, 7, 2]));
            assert_eq!(
                queue.push(&Request {
                    body: &[0; 61],
                    ..REQUEST
                }),
                Err(EINVAL)
            );
            Ok(())
        })
    }

    #[test]
    fn a_long_command_has_its_checksum_before_its_body() -> Result {
        with_queue(3, |queue| {
            queue.push(&REQUEST)?;
            queue.push(&REQUEST)?;
            let mut entry: [u8; 128] = queue.commands.read(128)?;
            let given = u16::from_le_bytes([entry[4], entry[5]]);
            entry[4..6].fill(0);
            assert_eq!(
                entry[..16],
                [1, 0, 7, 3, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4]
            );
            assert_eq!(given, checksum(&entry));
            Ok(())
        })
    }

    #[test]
    fn a_completion_must_be_the_commands_own_and_intact() -> Result {
        for version in [1, 2] {
            with_queue(version, |queue| {
                queue.push(&REQUEST)?;
                let check = |command, status, damage| {
                    let mut completion = abi::Completion::default();
                    completion.acq_common_descriptor.command = command;
                    completion.acq_common_descriptor.status = status;
                    completion.acq_common_descriptor.checksum =
                        checksum(completion.as_bytes()) ^ damage;
                    queue.check(completion).ok().map(Result::err)
                };
                assert_eq!(check(0, 0, 0), Some(None));
                assert_eq!(check(0, 5, 0), Some(Some(5)));
                assert_eq!(check(1, 0, 0), None);
                assert_eq!(check(0, 0, 1).is_none(), version == 2);
                Ok(())
            })?;
        }
        Ok(())
    }
}
