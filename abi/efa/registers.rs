// SPDX-License-Identifier: GPL-2.0

//! The registers.

// No C header has these two.
pub const REG_BAR: u32 = 0;
pub const MEM_BAR: u32 = 2;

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

    REGS_INTR_MASK_EN_MASK: u32 = 1;

    REGS_RESET_NORMAL: u32 = 0;
    REGS_RESET_DRIVER_INVALID_STATE: u32 = 4;
    REGS_RESET_SHUTDOWN: u32 = 6;
}

bitfields! {
    /// At [`REGS_CONTROLLER_VERSION_OFF`].
    struct ControllerVersion(u32) {
        7:0 subminor => u8 = "REGS_CONTROLLER_VERSION_SUBMINOR_VERSION_MASK";
        15:8 minor => u8 = "REGS_CONTROLLER_VERSION_MINOR_VERSION_MASK";
        23:16 major => u8 = "REGS_CONTROLLER_VERSION_MAJOR_VERSION_MASK";
        31:24 implementation => u8 as REGS_CONTROLLER_VERSION_IMPL_ID_MASK;
    }

    /// At [`REGS_CAPS_OFF`]. Timeouts are in units of 100 ms.
    struct Capabilities(u32) {
        0:0 contiguous_queues => bool as REGS_CAPS_CONTIGUOUS_QUEUE_REQUIRED_MASK;
        5:1 reset_timeout as REGS_CAPS_RESET_TIMEOUT_MASK;
        15:8 dma_bits as REGS_CAPS_DMA_ADDR_WIDTH_MASK;
        19:16 command_timeout as REGS_CAPS_ADMIN_CMD_TO_MASK;
    }

    /// At [`REGS_AQ_CAPS_OFF`].
    struct CommandQueueShape(u32) {
        15:0 depth as REGS_AQ_CAPS_AQ_DEPTH_MASK;
        /// In bytes.
        31:16 entry_size as REGS_AQ_CAPS_AQ_ENTRY_SIZE_MASK;
    }

    /// At [`REGS_ACQ_CAPS_OFF`] and [`REGS_AENQ_CAPS_OFF`], for the queues that the device fills.
    struct ResultQueueShape(u32) {
        15:0 depth as REGS_ACQ_CAPS_ACQ_DEPTH_MASK;
        /// In bytes.
        23:16 entry_size as REGS_ACQ_CAPS_ACQ_ENTRY_SIZE_MASK;
        31:24 vector as REGS_ACQ_CAPS_ACQ_MSIX_VECTOR_MASK;
    }

    /// At [`REGS_DEV_CTL_OFF`].
    struct DeviceControl(u32) {
        0:0 reset => bool as REGS_DEV_CTL_DEV_RESET_MASK;
        31:28 reason as REGS_DEV_CTL_RESET_REASON_MASK;
    }

    /// At [`REGS_DEV_STS_OFF`].
    struct DeviceStatus(u32) {
        0:0 ready => bool as REGS_DEV_STS_READY_MASK;
        3:3 resetting => bool as REGS_DEV_STS_RESET_IN_PROGRESS_MASK;
        5:5 failed => bool as REGS_DEV_STS_FATAL_ERROR_MASK;
    }

    /// At [`REGS_MMIO_REG_READ_OFF`]. It asks for a [`ReadResponse`].
    struct ReadRequest(u32) {
        15:0 id => u16 as REGS_MMIO_REG_READ_REQ_ID_MASK;
        31:16 offset => u16 as REGS_MMIO_REG_READ_REG_OFF_MASK;
    }

    /// At [`REGS_EQ_DB_OFF`].
    struct EqDoorbell(u32) {
        15:0 number => u16 as REGS_EQ_DB_EQN_MASK;
        31:31 arm => bool as REGS_EQ_DB_ARM_MASK;
    }
}

layouts! {
    /// Where the device puts the value of a register. It writes `req_id` last.
    struct ReadResponse = "admin_mmio_req_read_less_resp" {
        req_id: u16,
        reg_off: u16,
        reg_val: u32,
    }
}
