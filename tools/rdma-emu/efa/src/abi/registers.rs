// SPDX-License-Identifier: GPL-2.0

//! Registers and doorbells.

use super::layout::{constants, structures};

pub const REGISTER_BAR: usize = 0;
pub const SEND_MEMORY_BAR: usize = 2;

// A CQ's doorbell is rung only by userspace, and no kernel header has its fields.
pub const CQ_DB_CONSUMER_INDEX_MASK: u32 = 0xffff;
pub const CQ_DB_ARM_MASK: u32 = 1 << 31;

/// The minor version from which responses have a checksum.
pub const CHECKSUM_VERSION: u8 = 2;
/// The minor version from which commands have one too, and 128 bytes.
pub const LARGE_COMMAND_VERSION: u8 = 3;

constants! {
    u64 {
        REGS_VERSION_OFF = 0x00,
        REGS_CONTROLLER_VERSION_OFF = 0x04,
        REGS_CAPS_OFF = 0x08,
        REGS_AQ_BASE_LO_OFF = 0x10,
        REGS_AQ_BASE_HI_OFF = 0x14,
        REGS_AQ_CAPS_OFF = 0x18,
        REGS_ACQ_BASE_LO_OFF = 0x20,
        REGS_ACQ_BASE_HI_OFF = 0x24,
        REGS_ACQ_CAPS_OFF = 0x28,
        REGS_AQ_PROD_DB_OFF = 0x2c,
        REGS_AENQ_CAPS_OFF = 0x34,
        REGS_AENQ_BASE_LO_OFF = 0x38,
        REGS_AENQ_BASE_HI_OFF = 0x3c,
        REGS_AENQ_CONS_DB_OFF = 0x40,
        REGS_INTR_MASK_OFF = 0x4c,
        REGS_DEV_CTL_OFF = 0x54,
        REGS_DEV_STS_OFF = 0x58,
        REGS_MMIO_REG_READ_OFF = 0x5c,
        REGS_MMIO_RESP_LO_OFF = 0x60,
        REGS_MMIO_RESP_HI_OFF = 0x64,
        REGS_EQ_DB_OFF = 0x68,
    }
    u32 {
        REGS_CAPS_CONTIGUOUS_QUEUE_REQUIRED_MASK = 0x1,
        REGS_CAPS_RESET_TIMEOUT_MASK = 0x3e,
        REGS_CAPS_DMA_ADDR_WIDTH_MASK = 0xff00,
        REGS_AQ_CAPS_AQ_DEPTH_MASK = 0xffff,
        REGS_AQ_CAPS_AQ_ENTRY_SIZE_MASK = 0xffff_0000,
        REGS_ACQ_CAPS_ACQ_DEPTH_MASK = 0xffff,
        REGS_ACQ_CAPS_ACQ_ENTRY_SIZE_MASK = 0xff_0000,
        REGS_ACQ_CAPS_ACQ_MSIX_VECTOR_MASK = 0xff00_0000,
        REGS_INTR_MASK_EN_MASK = 0x1,
        REGS_DEV_CTL_DEV_RESET_MASK = 0x1,
        REGS_DEV_STS_READY_MASK = 0x1,
        REGS_DEV_STS_RESET_IN_PROGRESS_MASK = 0x8,
        REGS_DEV_STS_FATAL_ERROR_MASK = 0x20,
        REGS_MMIO_REG_READ_REQ_ID_MASK = 0xffff,
        REGS_MMIO_REG_READ_REG_OFF_MASK = 0xffff_0000,
        REGS_EQ_DB_EQN_MASK = 0xffff,
        REGS_EQ_DB_ARM_MASK = 0x8000_0000,
    }
}

structures! {
    ReadlessResponse = "struct efa_admin_mmio_req_read_less_resp" {
        req_id: u16,
        reg_off: u16,
        reg_val: u32,
    }
}
