// SPDX-License-Identifier: GPL-2.0

//! The device's registers. They are only written: the device answers a read by DMA.

use crate::abi::{
    self,
    field,
    in_field, //
};
use core::mem::offset_of;
use kernel::{
    device::Bound,
    dma::DmaMask,
    io::{
        poll::read_poll_timeout,
        Io, //
    },
    pci,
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
    },
    time::Delta, //
};
use rdma::{
    support::dma::Buffer,
    Sleepable, //
};

/// The bytes that the registers take at the start of their BAR.
pub(crate) const SIZE: usize = abi::REGS_EQ_DB_OFF + size_of::<u32>();

/// Devices are meant to answer within 50 ms.
const READ_TIMEOUT: Delta = Delta::from_millis(100);
/// For a second try. An emulated device can be kept waiting by its host.
const LONG_READ_TIMEOUT: Delta = Delta::from_secs(2);
const READ_PAUSE: Delta = Delta::from_micros(20);

/// More than the capabilities register can ask for, which need not be readable during a reset.
const RESET_TIMEOUT: Delta = Delta::from_secs(5);
const RESET_PAUSE: Delta = Delta::from_millis(5);

/// The unit of the timeout in the capabilities register.
const TICK_MS: i64 = 100;
const DEFAULT_COMMAND_TIMEOUT: Delta = Delta::from_secs(30);

/// The queues that the device learns of through registers.
#[derive(Clone, Copy)]
pub(crate) enum Queue {
    Commands,
    Completions,
    Notices,
}

/// Callers serialise the methods that sleep.
pub(crate) struct Registers<'bound> {
    pub(crate) pdev: &'bound pci::Device<Bound>,
    bar: pci::Bar<'bound, SIZE>,
    response: Buffer<'bound>,
    reads: Atomic<u32>,
}

impl<'bound> Registers<'bound> {
    pub(crate) fn new(pdev: &'bound pci::Device<Bound>, sleepable: Sleepable) -> Result<Self> {
        let registers = Self {
            pdev,
            bar: pdev.iomap_region_sized(abi::REG_BAR, crate::NAME)?,
            response: Buffer::new(pdev.as_ref(), sleepable, size_of::<abi::ReadResponse>())?,
            reads: Atomic::new(0),
        };
        registers.answer_at(registers.response.dma_address());
        Ok(registers)
    }

    fn answer_at(&self, address: u64) {
        let address = abi::Address::from(address);
        self.bar
            .write32(address.mem_addr_high, abi::REGS_MMIO_RESP_HI_OFF);
        self.bar
            .write32(address.mem_addr_low, abi::REGS_MMIO_RESP_LO_OFF);
    }

    fn ask(&self, _: Sleepable, offset: u16, timeout: Delta) -> Result<u32> {
        const ID: usize = offset_of!(abi::ReadResponse, req_id);

        // CAST: The device has 16 bits for it.
        let id = self.reads.fetch_add(1, Relaxed) as u16;
        self.response.write(ID, !id)?;
        let request = in_field(offset.into(), abi::REGS_MMIO_REG_READ_REG_OFF_MASK);
        self.bar
            .write32(request | u32::from(id), abi::REGS_MMIO_REG_READ_OFF);

        let answered = || self.response.read::<u16>(ID);
        read_poll_timeout(answered, |&it| it == id, READ_PAUSE, timeout)?;
        dma_mb(Read);
        let response: abi::ReadResponse = self.response.read(0)?;
        (response.reg_off == offset)
            .then_some(response.reg_val)
            .ok_or(EIO)
    }

    fn read(&self, sleepable: Sleepable, offset: u16) -> Result<u32> {
        self.ask(sleepable, offset, READ_TIMEOUT)
            .or_else(|_| self.ask(sleepable, offset, LONG_READ_TIMEOUT))
            .inspect_err(|error| {
                dev_err!(self.pdev, "cannot read register {offset:#x}: {error:?}\n")
            })
    }

    /// Returns whether the status has `flag`, unless the device is silent, as it may be in a reset.
    fn status(&self, sleepable: Sleepable, flag: u32) -> Option<bool> {
        let status = self.ask(sleepable, abi::REGS_DEV_STS_OFF, READ_TIMEOUT);
        Some(status.ok()? & flag != 0)
    }

    fn await_status(
        &self,
        sleepable: Sleepable,
        flag: u32,
        reached: fn(&Option<bool>) -> bool,
    ) -> Result {
        let status = || Ok(self.status(sleepable, flag));
        read_poll_timeout(status, reached, RESET_PAUSE, RESET_TIMEOUT).map(drop)
    }

    fn capability(&self, sleepable: Sleepable, mask: u32) -> Result<u32> {
        Ok(field(self.read(sleepable, abi::REGS_CAPS_OFF)?, mask))
    }

    pub(crate) fn dma_mask(&self, sleepable: Sleepable) -> Result<DmaMask> {
        match self.capability(sleepable, abi::REGS_CAPS_DMA_ADDR_WIDTH_MASK)? {
            width @ 32..=64 => DmaMask::try_new(width),
            width => {
                dev_err!(self.pdev, "unsupported device: {width}-bit DMA\n");
                Err(ENODEV)
            }
        }
    }

    /// Returns the version of the admin queue: the minor number, and the major above its byte.
    pub(crate) fn version(&self, sleepable: Sleepable) -> Result<u32> {
        let version = self.read(sleepable, abi::REGS_VERSION_OFF)?;
        let controller = self.read(sleepable, abi::REGS_CONTROLLER_VERSION_OFF)?;
        if version == 0 || controller & !abi::REGS_CONTROLLER_VERSION_IMPL_ID_MASK == 0 {
            dev_err!(
                self.pdev,
                "unsupported device: version {version:#x}, controller {controller:#x}\n"
            );
            return Err(ENODEV);
        }
        Ok(version)
    }

    pub(crate) fn command_timeout(&self, sleepable: Sleepable) -> Result<Delta> {
        Ok(
            match self.capability(sleepable, abi::REGS_CAPS_ADMIN_CMD_TO_MASK)? {
                0 => DEFAULT_COMMAND_TIMEOUT,
                ticks => Delta::from_millis(TICK_MS * i64::from(ticks)),
            },
        )
    }

    /// Tells the device to forget all objects, and to stop using memory. This does not wait.
    pub(crate) fn start_reset(&self, reason: u32) {
        let reason = in_field(reason, abi::REGS_DEV_CTL_RESET_REASON_MASK);
        self.bar.write32(
            abi::REGS_DEV_CTL_DEV_RESET_MASK | reason,
            abi::REGS_DEV_CTL_OFF,
        );
        // That address is among what it forgets.
        self.answer_at(self.response.dma_address());
    }

    /// Waits for the device to be in the reset that was started, and takes it out again.
    pub(crate) fn finish_reset(&self, sleepable: Sleepable) -> Result {
        const RESETTING: u32 = abi::REGS_DEV_STS_RESET_IN_PROGRESS_MASK;

        self.await_status(sleepable, RESETTING, |&it| it != Some(false))?;
        self.bar.write32(0, abi::REGS_DEV_CTL_OFF);
        self.await_status(sleepable, RESETTING, |&it| it == Some(false))
    }

    /// Clears whatever an earlier driver left in the device.
    pub(crate) fn start_afresh(&self, sleepable: Sleepable) -> Result {
        const READY: u32 = abi::REGS_DEV_STS_READY_MASK;

        if self.status(sleepable, READY) == Some(false) {
            return Err(ENODEV);
        }
        self.start_reset(abi::REGS_RESET_NORMAL);
        self.finish_reset(sleepable)?;
        self.await_status(sleepable, READY, |&it| it == Some(true))
    }

    /// Shows the device a queue. Its interrupts go to the first vector.
    pub(crate) fn set_queue(
        &self,
        queue: Queue,
        address: u64,
        depth: u32,
        entry_size: usize,
    ) -> Result {
        let [low, high, shape] = match queue {
            Queue::Commands => [
                abi::REGS_AQ_BASE_LO_OFF,
                abi::REGS_AQ_BASE_HI_OFF,
                abi::REGS_AQ_CAPS_OFF,
            ],
            Queue::Completions => [
                abi::REGS_ACQ_BASE_LO_OFF,
                abi::REGS_ACQ_BASE_HI_OFF,
                abi::REGS_ACQ_CAPS_OFF,
            ],
            Queue::Notices => [
                abi::REGS_AENQ_BASE_LO_OFF,
                abi::REGS_AENQ_BASE_HI_OFF,
                abi::REGS_AENQ_CAPS_OFF,
            ],
        };
        let address = abi::Address::from(address);
        let entry_size = in_field(entry_size.try_into()?, abi::REGS_AQ_CAPS_AQ_ENTRY_SIZE_MASK);
        self.bar.try_write32(address.mem_addr_low, low)?;
        self.bar.try_write32(address.mem_addr_high, high)?;
        self.bar.try_write32(depth | entry_size, shape)
    }

    pub(crate) fn mask_admin_interrupt(&self, masked: bool) {
        self.bar.write32(
            abi::flag_if(masked, abi::REGS_INTR_MASK_EN_MASK),
            abi::REGS_INTR_MASK_OFF,
        );
    }

    /// Tells the device how many commands there have been.
    pub(crate) fn submit(&self, commands: u16) {
        self.bar.write32(commands.into(), abi::REGS_AQ_PROD_DB_OFF);
    }

    /// Tells the device how many notices have been read.
    pub(crate) fn acknowledge(&self, notices: u32) {
        self.bar.write32(notices, abi::REGS_AENQ_CONS_DB_OFF);
    }

    /// Asks for an interrupt when the event queue `number` next has an entry.
    pub(crate) fn arm(&self, number: u16) {
        self.bar.write32(
            abi::REGS_EQ_DB_ARM_MASK | u32::from(number),
            abi::REGS_EQ_DB_OFF,
        );
    }
}

impl Drop for Registers<'_> {
    fn drop(&mut self) {
        // A read that timed out could still be answered. Only a real read shows that a write
        // arrived.
        let last = self.reads.load(Relaxed).wrapping_sub(1) as u16;
        if self.response.read(offset_of!(abi::ReadResponse, req_id)) != Ok(last) {
            self.answer_at(0);
            self.bar.read32(abi::REGS_MMIO_RESP_LO_OFF);
        }
    }
}
