// SPDX-License-Identifier: GPL-2.0

//! The device's registers, and the memory that it uses from the handshake to its reset.
//!
//! Writes to registers can be posted. Wherever the effect of one matters, a read follows it.

use crate::{
    abi::{
        self,
        PAGE_SIZE, //
    },
    memory::Memory,
    ring::{
        self,
        Ring,
        Shape, //
    }, //
};
use core::{
    marker::PhantomData,
    mem::offset_of, //
};
use kernel::{
    device::Bound,
    io::Io,
    num::Bounded,
    pci,
    prelude::*, //
};
use rdma::{
    support::{
        dma::{
            Buffer,
            Pages, //
        },
        net::MacAddress,
        pci::stop_dma, //
    },
    Sleepable, //
};

const REGISTERS_SIZE: usize = abi::REG_EXT_CQ_VECTORS + size_of::<u32>();

/// A write to the kernel's doorbell page.
#[derive(Clone, Copy)]
pub(crate) enum Doorbell {
    Send,
    Receive,
    SharedReceive,
    Arm,
    ArmSolicited,
    Poll,
}

/// A ring on which the device reports events.
pub(crate) struct EventRing<'bound, E> {
    pub(crate) ring: Ring<'bound>,
    memory: Memory<'bound>,
    _unused: Pages<'bound>,
    _entry: PhantomData<E>,
}

impl<'bound, E> EventRing<'bound, E> {
    fn new(pdev: &'bound pci::Device<Bound>, sleepable: Sleepable) -> Result<Self> {
        // Three pages are offered for entries. The masks that the interface applies to indices
        // assume a power of two, and leave just the first page in use.
        const OFFERED: usize = abi::NUM_RING_PAGES - 1;

        let dev = pdev.as_ref();
        let header = ring::new_header(dev, sleepable)?;
        let shape = Shape::new((PAGE_SIZE / size_of::<E>()) as u32, size_of::<E>())?;
        let ring = Ring::new(dev, sleepable, &header, shape, false)?;
        let unused = Pages::new(dev, sleepable, (OFFERED - 1) * PAGE_SIZE)?;
        let entries = Iterator::chain(ring.pages(), unused.dma_addresses());
        let memory = Memory::of_rings(dev, sleepable, &header, OFFERED, entries)?;
        Ok(Self {
            ring,
            memory,
            _unused: unused,
            _entry: PhantomData,
        })
    }

    fn pages(&self) -> abi::RingPages {
        abi::RingPages {
            num_pages: self.memory.directory.page_count(),
            reserved: 0,
            pdir_dma: self.memory.directory.dma_address(),
        }
    }
}

/// Dropping this resets the device, before its memory is freed.
pub(crate) struct Link<'bound> {
    pub(crate) pdev: &'bound pci::Device<Bound>,
    pub(crate) version: u32,
    registers: pci::Bar<'bound, REGISTERS_SIZE>,
    doorbells: pci::Bar<'bound, PAGE_SIZE>,
    shared: Buffer<'bound>,
    pub(crate) command: Buffer<'bound>,
    pub(crate) response: Buffer<'bound>,
    pub(crate) events: EventRing<'bound, abi::Event>,
    /// One for each completion vector.
    pub(crate) notifications: KVec<EventRing<'bound, abi::Notification>>,
}

impl<'bound> Link<'bound> {
    pub(crate) fn new(pdev: &'bound pci::Device<Bound>, sleepable: Sleepable) -> Result<Self> {
        let registers = pdev.iomap_region_sized(abi::PCI_RESOURCE_REG, crate::NAME)?;
        let page = || Buffer::new(pdev.as_ref(), sleepable, PAGE_SIZE);
        Ok(Self {
            pdev,
            version: registers.read32(abi::REG_VERSION),
            registers,
            doorbells: pdev.iomap_region_sized(abi::PCI_RESOURCE_UAR, crate::NAME)?,
            shared: page()?,
            command: page()?,
            response: page()?,
            events: EventRing::new(pdev, sleepable)?,
            notifications: kernel::kvec![EventRing::new(pdev, sleepable)?]?,
        })
    }

    /// Shows the device the shared region, and returns what it wrote there.
    pub(crate) fn handshake(&self) -> Result<abi::DeviceCaps> {
        const WORD_SIZE: u32 = if usize::BITS == 64 {
            abi::GOS_BITS_64
        } else {
            abi::GOS_BITS_32
        };

        let guest = abi::GuestInfo::from_raw(0)
            .with_const_word_size::<{ WORD_SIZE as u64 }>()
            .with_const_system::<{ abi::GOS_TYPE_LINUX as u64 }>()
            .with_version(1);
        let region = abi::SharedRegion {
            driver_version: abi::VERSION,
            gos_info: guest.into_raw(),
            cmd_slot_dma: self.command.dma_address(),
            resp_slot_dma: self.response.dma_address(),
            async_ring_pages: self.events.pages(),
            cq_ring_pages: self.notifications.first().ok_or(EINVAL)?.pages(),
            uar_pfn64: self.doorbell_frame(0)?,
            ..Default::default()
        };
        self.shared.write(0, region)?;

        let address = self.shared.dma_address();
        self.registers.write32(address as u32, abi::REG_DSRLOW);
        self.registers
            .write32((address >> 32) as u32, abi::REG_DSRHIGH);
        self.error();
        self.shared.read(offset_of!(abi::SharedRegion, caps))
    }

    /// Asks for those `wanted` extensions that the device has `offered`, and returns the agreed
    /// ones.
    pub(crate) fn negotiate(&self, offered: u32, wanted: u32) -> u32 {
        let features = |word: u32| (word >> 16 == abi::EXT_MAGIC >> 16).then_some(word & wanted);
        let Some(offered) = features(offered) else {
            return 0;
        };
        self.registers
            .write32(abi::EXT_MAGIC | offered, abi::REG_EXT_FEATURES);
        features(self.registers.read32(abi::REG_EXT_FEATURES)).unwrap_or(0) & offered
    }

    /// Returns the limit of the extension for large fast registrations.
    pub(crate) fn fast_registration_pages(&self) -> u32 {
        self.registers.read32(abi::REG_EXT_FAST_REG_PAGES)
    }

    /// Returns the most pages in a region, by the extension for large ones.
    pub(crate) fn region_pages(&self) -> u32 {
        self.registers.read32(abi::REG_EXT_MR_PAGES)
    }

    /// Returns the most completion vectors, by the extension for those.
    pub(crate) fn completion_vectors(&self) -> u32 {
        let offered = self.registers.read32(abi::REG_EXT_CQ_VECTORS);
        offered.clamp(1, abi::MAX_CQ_VECTORS)
    }

    /// Lists rings for `count` completion vectors in all. The device reads them as it starts.
    pub(crate) fn add_notification_rings(&mut self, sleepable: Sleepable, count: usize) -> Result {
        for index in 0..count - 1 {
            let ring = EventRing::new(self.pdev, sleepable)?;
            let offset = abi::NOTIFICATION_RINGS_OFFSET + index * size_of::<abi::RingPages>();
            self.shared.write(offset, ring.pages())?;
            self.notifications.push(ring, GFP_KERNEL)?;
        }
        Ok(())
    }

    /// Returns the number of doorbell pages. The first is the kernel's.
    pub(crate) fn doorbell_pages(&self) -> usize {
        self.doorbells.size() / PAGE_SIZE
    }

    /// Returns the frame number by which the device knows the doorbell page `index`.
    #[allow(clippy::useless_conversion)] // Resources have 32-bit addresses on some machines.
    pub(crate) fn doorbell_frame(&self, index: usize) -> Result<u64> {
        let start = u64::from(self.pdev.resource_start(abi::PCI_RESOURCE_UAR)?);
        let frame = start / PAGE_SIZE as u64 + index as u64;
        if self.version < abi::PPN64_VERSION && frame > u32::MAX.into() {
            return Err(ERANGE);
        }
        Ok(frame)
    }

    /// Waits for earlier writes to arrive, and returns the outcome of the last.
    pub(crate) fn error(&self) -> u32 {
        self.registers.read32(abi::REG_ERR)
    }

    fn control(&self, action: u32) -> u32 {
        self.registers.write32(action, abi::REG_CTL);
        self.error()
    }

    /// Unmasks the interrupts and starts the device.
    pub(crate) fn activate(&self) -> Result {
        self.registers.write32(0, abi::REG_IMR);
        match self.control(abi::DEVICE_CTL_ACTIVATE) {
            0 => Ok(()),
            error => {
                dev_err!(self.pdev, "activation failed with error {error:#x}\n");
                Err(EIO)
            }
        }
    }

    /// Resumes the device after its net device was down. Returns whether it agreed.
    pub(crate) fn unquiesce(&self) -> bool {
        self.control(abi::DEVICE_CTL_UNQUIESCE) == 0
    }

    /// Makes the device forget all objects, and stop using memory.
    pub(crate) fn reset(&self) {
        self.registers.write32(u32::MAX, abi::REG_IMR);
        if self.control(abi::DEVICE_CTL_RESET) != 0 {
            stop_dma(self.pdev);
        }
    }

    /// Has the device run the command in its slot. [`Self::error`] tells whether it refused.
    pub(crate) fn request(&self) {
        self.registers.write32(0, abi::REG_REQUEST);
    }

    /// Tells a device that has the extension for it what its net device is like.
    pub(crate) fn describe_netdev(&self, [a, b, c, d, e, f]: MacAddress, mtu: u32) {
        self.registers.write32(mtu, abi::REG_EXT_LINK_MTU);
        self.registers
            .write32(u32::from_le_bytes([a, b, c, d]), abi::REG_MACL);
        self.registers
            .write32(u32::from_le_bytes([e, f, 0, 0]), abi::REG_MACH);
        self.error();
    }

    #[inline]
    pub(crate) fn ring(&self, doorbell: Doorbell, handle: u32) {
        let handle = Bounded::<u32, 24>::from_expr(handle & abi::UAR_HANDLE_MASK);
        let page = &self.doorbells;
        let qp = abi::QpDoorbell::from_raw(0).with_handle(handle);
        let cq = abi::CqDoorbell::from_raw(0).with_handle(handle);
        let srq = abi::SrqDoorbell::from_raw(0).with_handle(handle);
        match doorbell {
            Doorbell::Send => page.write_reg(qp.with_send(true)),
            Doorbell::Receive => page.write_reg(qp.with_receive(true)),
            Doorbell::SharedReceive => page.write_reg(srq.with_receive(true)),
            Doorbell::Arm => page.write_reg(cq.with_arm(true)),
            Doorbell::ArmSolicited => page.write_reg(cq.with_arm_solicited(true)),
            Doorbell::Poll => page.write_reg(cq.with_poll(true)),
        }
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        self.reset();
    }
}
