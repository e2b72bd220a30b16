// SPDX-License-Identifier: GPL-2.0

//! The registers.

// No C header has these two.
pub(crate) const REG_BAR: u32 = 0;
pub(crate) const MEM_BAR: u32 = 2;

constants! {
    MGMNT_MSIX_VEC_IDX: usize = 0;
    COMP_EQS_VEC_BASE: usize = 1;

    REGS_VERSION_OFF: u16 = 0x00;
    REGS_CONTROLLER_VERSION_OFF: u16 = 0x04;
    REGS_CAPS_OFF: u16 = 0x08;
    REGS_DEV_STS_OFF: u16 = 0x58;

    REGS_AQ_BASE_LO_OFF: usize = 0x10;
    REGS_AQ_BASE_HI_OFF: usize = 0x14;
    REGS_AQ_CAPS_OFF: usize = 0x18;
    REGS_ACQ_BASE_LO_OFF: usize = 0x20;
    REGS_ACQ_BASE_HI_OFF: usize = 0x24;
    REGS_ACQ_CAPS_OFF: usize = 0x28;
    REGS_AQ_PROD_DB_OFF: usize = 0x2c;
    REGS_AENQ_CAPS_OFF: usize = 0x34;
    REGS_AENQ_BASE_LO_OFF: usize = 0x38;
    REGS_AENQ_BASE_HI_OFF: usize = 0x3c;
    REGS_AENQ_CONS_DB_OFF: usize = 0x40;
    REGS_INTR_MASK_OFF: usize = 0x4c;
    REGS_DEV_CTL_OFF: usize = 0x54;
    REGS_MMIO_REG_READ_OFF: usize = 0x5c;
    REGS_MMIO_RESP_LO_OFF: usize = 0x60;
    REGS_MMIO_RESP_HI_OFF: usize = 0x64;
    REGS_EQ_DB_OFF: usize = 0x68;

    REGS_CONTROLLER_VERSION_IMPL_ID_MASK: u32 = 0xff00_0000;
    REGS_CAPS_DMA_ADDR_WIDTH_MASK: u32 = 0xff00;
    REGS_CAPS_ADMIN_CMD_TO_MASK: u32 = 0xf_0000;
    /// The registers of the other two queues keep the size in the low half of this field.
    REGS_AQ_CAPS_AQ_ENTRY_SIZE_MASK: u32 = 0xffff_0000;
    REGS_INTR_MASK_EN_MASK: u32 = 1;
    REGS_DEV_CTL_DEV_RESET_MASK: u32 = 1;
    REGS_DEV_CTL_RESET_REASON_MASK: u32 = 0xf000_0000;
    REGS_DEV_STS_READY_MASK: u32 = 1;
    REGS_DEV_STS_RESET_IN_PROGRESS_MASK: u32 = 8;
    REGS_MMIO_REG_READ_REG_OFF_MASK: u32 = 0xffff_0000;
    REGS_EQ_DB_ARM_MASK: u32 = 1 << 31;

    REGS_RESET_NORMAL: u32 = 0;
    REGS_RESET_DRIVER_INVALID_STATE: u32 = 4;
    REGS_RESET_SHUTDOWN: u32 = 6;
}

layouts! {
    /// Where the device puts the value of a register. It writes `req_id` last.
    struct ReadResponse = "admin_mmio_req_read_less_resp" {
        req_id: u16,
        reg_off: u16,
        reg_val: u32,
    }
}
