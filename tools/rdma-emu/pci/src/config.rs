// SPDX-License-Identifier: GPL-2.0

//! PCI configuration space.

/// A memory BAR, whose size is a power of two.
#[derive(Clone, Copy)]
pub struct Bar {
    pub size: u64,
    /// A 64-bit BAR also takes the next one's place.
    pub is_64_bit: bool,
}

/// A function's identity and resources.
pub struct Description {
    pub vendor: u16,
    pub device: u16,
    pub subsystem: u16,
    pub revision: u8,
    /// Class, subclass and programming interface.
    pub class: u32,
    pub bars: [Option<Bar>; 6],
    /// The BAR that holds nothing but the MSI-X table and pending bits, which QEMU emulates.
    pub msix_bar: usize,
    /// From 1 to 32.
    pub msix_vectors: u16,
}

pub(crate) const CONFIG_SIZE: usize = 256;

const COMMAND: usize = 0x04;
const COMMAND_MEMORY: u32 = 1 << 1;
const COMMAND_BUS_MASTER: u32 = 1 << 2;
const COMMAND_INTX_DISABLE: u32 = 1 << 10;
const STATUS_CAPABILITIES: u32 = 1 << 20;
const CLASS_REVISION: usize = 0x08;
const FIRST_BAR: usize = 0x10;
const BAR_64_BIT: u32 = 1 << 2;
const SUBSYSTEM: usize = 0x2c;
const CAPABILITIES: usize = 0x34;
const MSIX: usize = 0x40;
const MSIX_ID: u32 = 0x11;
const MSIX_ENABLE_AND_MASK: u32 = 3 << 30;
const MSIX_PENDING_OFFSET: u32 = 0x800;

pub(crate) struct ConfigSpace {
    bytes: [u8; CONFIG_SIZE],
    writable: [u8; CONFIG_SIZE],
}

impl ConfigSpace {
    pub(crate) fn new(function: &Description) -> Self {
        let mut space = Self {
            bytes: [0; CONFIG_SIZE],
            writable: [0; CONFIG_SIZE],
        };
        let id = |low: u16, high: u16| u32::from(low) | (u32::from(high) << 16);
        let command = COMMAND_MEMORY | COMMAND_BUS_MASTER | COMMAND_INTX_DISABLE;
        space.define(0, id(function.vendor, function.device), 0);
        space.define(COMMAND, STATUS_CAPABILITIES, command);
        space.define(
            CLASS_REVISION,
            (function.class << 8) | u32::from(function.revision),
            0,
        );
        for (index, bar) in function.bars.iter().enumerate() {
            let Some(bar) = bar else { continue };
            let (offset, address_bits) = (FIRST_BAR + 4 * index, !(bar.size - 1));
            let kind = if bar.is_64_bit { BAR_64_BIT } else { 0 };
            space.define(offset, kind, address_bits as u32);
            if bar.is_64_bit {
                space.define(offset + 4, 0, (address_bits >> 32) as u32);
            }
        }
        space.define(SUBSYSTEM, id(function.vendor, function.subsystem), 0);
        space.define(CAPABILITIES, MSIX as u32, 0);
        space.define(
            MSIX,
            MSIX_ID | id(0, function.msix_vectors - 1),
            MSIX_ENABLE_AND_MASK,
        );
        space.define(MSIX + 4, function.msix_bar as u32, 0);
        space.define(MSIX + 8, function.msix_bar as u32 | MSIX_PENDING_OFFSET, 0);
        space
    }

    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
        self.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
    }

    /// Bytes past the end read as 0.
    pub(crate) fn read(&self, offset: u64, data: &mut [u8]) {
        data.fill(0);
        for (byte, value) in data.iter_mut().zip(self.bytes.iter().skip(offset as usize)) {
            *byte = *value;
        }
    }

    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) {
        let bytes = self.bytes.iter_mut().zip(self.writable);
        for ((byte, writable), value) in bytes.skip(offset as usize).zip(data) {
            *byte = (*byte & !writable) | (value & writable);
        }
    }

    pub(crate) fn is_bus_master(&self) -> bool {
        u32::from(self.bytes[COMMAND]) & COMMAND_BUS_MASTER != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_all_ones_changes_only_what_is_writable() {
        let bar = Bar {
            size: 0x20_0000,
            is_64_bit: true,
        };
        let mut space = ConfigSpace::new(&Description {
            vendor: 0x1234,
            device: 0x5678,
            subsystem: 1,
            revision: 1,
            class: 0,
            bars: [Some(bar), None, None, None, None, None],
            msix_bar: 0,
            msix_vectors: 3,
        });
        assert!(!space.is_bus_master());
        space.write(0, &[0xff; 2 * CONFIG_SIZE]);
        assert!(space.is_bus_master());

        let words = [0, 0x10, 0x14, 0x18, 0x40, u64::MAX].map(|offset| {
            let mut word = [0xaa; 4];
            space.read(offset, &mut word);
            u32::from_le_bytes(word)
        });
        assert_eq!(words, [0x5678_1234, 0xffe0_0004, !0, 0, 0xc002_0011, 0]);
    }
}
