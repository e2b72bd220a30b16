// SPDX-License-Identifier: GPL-2.0

//! The device's registers. They are only written: the device answers a read by DMA.

use crate::{
    abi,
    ring::Ring, //
};
use kernel::{
    device::Bound,
    dma::DmaMask,
    io::{
        io_read,
        io_write,
        poll::read_poll_timeout,
        Io, //
    },
    num::Bounded,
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

/// Why the device is reset.
#[derive(Clone, Copy)]
pub(crate) enum Reason {
    Normal,
    Failure,
    Shutdown,
}

impl From<Reason> for Bounded<u32, 4> {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Normal => Self::new::<{ abi::REGS_RESET_NORMAL }>(),
            Reason::Failure => Self::new::<{ abi::REGS_RESET_DRIVER_INVALID_STATE }>(),
            Reason::Shutdown => Self::new::<{ abi::REGS_RESET_SHUTDOWN }>(),
        }
    }
}

/// A register that is read. `Io::read` cannot serve, as asking for one sleeps and can fail.
trait Readable: From<u32> {
    const OFFSET: u16;
}

impl Readable for abi::Version {
    const OFFSET: u16 = abi::REGS_VERSION_OFF;
}

impl Readable for abi::ControllerVersion {
    const OFFSET: u16 = abi::REGS_CONTROLLER_VERSION_OFF;
}

impl Readable for abi::Capabilities {
    const OFFSET: u16 = abi::REGS_CAPS_OFF;
}

impl Readable for abi::DeviceStatus {
    const OFFSET: u16 = abi::REGS_DEV_STS_OFF;
}

/// Returns the values of the two registers that hold `address`, the low half first.
fn halves<L: From<u32>, H: From<u32>>(address: u64) -> (L, H) {
    let address = abi::Address::from(address);
    (address.mem_addr_low.into(), address.mem_addr_high.into())
}

/// Callers serialise the methods that sleep.
pub(crate) struct Registers<'bound> {
    pub(crate) pdev: &'bound pci::Device<Bound>,
    bar: pci::Bar<'bound, SIZE>,
    response: Buffer<'bound, abi::ReadResponse>,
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
        let (low, high) = halves(address);
        self.bar.write(abi::ReadResponseHigh, high);
        self.bar.write(abi::ReadResponseLow, low);
    }

    fn ask<R: Readable>(&self, _: Sleepable, timeout: Delta) -> Result<R> {
        // CAST: The device has 16 bits for it.
        let id = self.reads.fetch_add(1, Relaxed) as u16;
        let response = &self.response;
        io_write!(response, .req_id, !id);
        self.bar.write_reg(
            abi::ReadRequest::zeroed()
                .with_id(id)
                .with_offset(R::OFFSET),
        );

        let answered = || Ok(io_read!(response, .req_id));
        read_poll_timeout(answered, |&it| it == id, READ_PAUSE, timeout)?;
        dma_mb(Read);
        if io_read!(response, .reg_off) != R::OFFSET {
            return Err(EIO);
        }
        Ok(io_read!(response, .reg_val).into())
    }

    fn read<R: Readable>(&self, sleepable: Sleepable) -> Result<R> {
        self.ask(sleepable, READ_TIMEOUT)
            .or_else(|_| self.ask(sleepable, LONG_READ_TIMEOUT))
            .inspect_err(|error| {
                dev_err!(
                    self.pdev,
                    "cannot read register {:#x}: {error:?}\n",
                    R::OFFSET
                )
            })
    }

    /// Returns the status, unless the device is silent, as it may be in a reset.
    fn status(&self, sleepable: Sleepable) -> Option<abi::DeviceStatus> {
        self.ask(sleepable, READ_TIMEOUT).ok()
    }

    fn await_status(
        &self,
        sleepable: Sleepable,
        reached: fn(&Option<abi::DeviceStatus>) -> bool,
    ) -> Result {
        let status = || Ok(self.status(sleepable));
        read_poll_timeout(status, reached, RESET_PAUSE, RESET_TIMEOUT).map(drop)
    }

    pub(crate) fn dma_mask(&self, sleepable: Sleepable) -> Result<DmaMask> {
        let capabilities: abi::Capabilities = self.read(sleepable)?;
        match capabilities.dma_bits().get() {
            width @ 32..=64 => DmaMask::try_new(width),
            width => {
                dev_err!(self.pdev, "unsupported device: {width}-bit DMA\n");
                Err(ENODEV)
            }
        }
    }

    /// Returns the version of the admin queue: the minor number, and the major above its byte.
    pub(crate) fn version(&self, sleepable: Sleepable) -> Result<u32> {
        let version = self.read::<abi::Version>(sleepable)?.into_raw();
        let controller: abi::ControllerVersion = self.read(sleepable)?;
        if version == 0
            || [
                controller.major(),
                controller.minor(),
                controller.subminor(),
            ] == [0; 3]
        {
            dev_err!(
                self.pdev,
                "unsupported device: version {version:#x}, controller {:#x}\n",
                controller.into_raw()
            );
            return Err(ENODEV);
        }
        Ok(version)
    }

    pub(crate) fn command_timeout(&self, sleepable: Sleepable) -> Result<Delta> {
        let capabilities: abi::Capabilities = self.read(sleepable)?;
        Ok(match capabilities.command_timeout().get() {
            0 => DEFAULT_COMMAND_TIMEOUT,
            ticks => Delta::from_millis(TICK_MS * i64::from(ticks)),
        })
    }

    /// Tells the device to forget all objects, and to stop using memory. This does not wait.
    pub(crate) fn start_reset(&self, reason: Reason) {
        self.bar.write_reg(
            abi::DeviceControl::zeroed()
                .with_reset(true)
                .with_reason(reason),
        );
        // That address is among what it forgets.
        self.answer_at(self.response.dma_address());
    }

    /// Waits for the device to be in the reset that was started, and takes it out again.
    pub(crate) fn finish_reset(&self, sleepable: Sleepable) -> Result {
        self.await_status(sleepable, |status| status.is_none_or(|it| it.resetting()))?;
        self.bar.write_reg(abi::DeviceControl::zeroed());
        self.await_status(sleepable, |status| status.is_some_and(|it| !it.resetting()))
    }

    /// Clears whatever an earlier driver left in the device.
    pub(crate) fn start_afresh(&self, sleepable: Sleepable) -> Result {
        if self.status(sleepable).is_some_and(|it| !it.ready()) {
            return Err(ENODEV);
        }
        self.start_reset(Reason::Normal);
        self.finish_reset(sleepable)?;
        self.await_status(sleepable, |status| status.is_some_and(|it| it.ready()))
    }

    pub(crate) fn set_command_queue(&self, address: u64, depth: u16, entry_size: usize) -> Result {
        let (low, high) = halves(address);
        let shape = abi::CommandQueueShape::zeroed()
            .with_depth(depth)
            .with_entry_size(entry_size.try_into()?);
        self.bar.write(abi::CommandQueueLow, low);
        self.bar.write(abi::CommandQueueHigh, high);
        self.bar.write_reg(shape);
        Ok(())
    }

    pub(crate) fn set_completion_queue(&self, ring: &Ring<'_, abi::Completion>) -> Result {
        let (low, high) = halves(ring.dma_address());
        let shape = abi::CompletionQueueShape::zeroed()
            .with_depth(ring.depth().try_into()?)
            .with_entry_size(size_of::<abi::Completion>().try_into()?)
            .with_vector(abi::MGMNT_MSIX_VEC_IDX.try_into()?);
        self.bar.write(abi::CompletionQueueLow, low);
        self.bar.write(abi::CompletionQueueHigh, high);
        self.bar.write_reg(shape);
        Ok(())
    }

    pub(crate) fn set_notice_queue(&self, ring: &Ring<'_, abi::Notice>) -> Result {
        let (low, high) = halves(ring.dma_address());
        let shape = abi::NoticeQueueShape::zeroed()
            .with_depth(ring.depth().try_into()?)
            .with_entry_size(size_of::<abi::Notice>().try_into()?)
            .with_vector(abi::MGMNT_MSIX_VEC_IDX.try_into()?);
        self.bar.write(abi::NoticeQueueLow, low);
        self.bar.write(abi::NoticeQueueHigh, high);
        self.bar.write_reg(shape);
        Ok(())
    }

    pub(crate) fn mask_admin_interrupt(&self, masked: bool) {
        self.bar
            .write_reg(abi::InterruptMask::zeroed().with_masked(masked));
    }

    /// Tells the device how many commands there have been.
    pub(crate) fn submit(&self, commands: u16) {
        self.bar
            .write_reg(abi::CommandDoorbell::zeroed().with_submitted(commands));
    }

    /// Tells the device how many notices have been read.
    pub(crate) fn acknowledge(&self, notices: u32) {
        self.bar
            .write_reg(abi::NoticeDoorbell::zeroed().with_taken(notices));
    }

    /// Asks for an interrupt when the event queue `number` next has an entry.
    pub(crate) fn arm(&self, number: u16) {
        self.bar
            .write_reg(abi::EqDoorbell::zeroed().with_number(number).with_arm(true));
    }
}

impl Drop for Registers<'_> {
    fn drop(&mut self) {
        // A read that timed out could still be answered. Only a real read shows that a write
        // arrived.
        let last = self.reads.load(Relaxed).wrapping_sub(1) as u16;
        if io_read!(&self.response, .req_id) != last {
            self.answer_at(0);
            self.bar.read(abi::ReadResponseLow);
        }
    }
}
