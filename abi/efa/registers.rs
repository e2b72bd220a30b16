// SPDX-License-Identifier: GPL-2.0

//! The registers.
//!
//! - **Command queue** (AQ in C): carries the driver's commands.
//! - **Completion queue** (ACQ): carries the device's responses to those.
//! - **Notice queue** (AENQ): carries what the device says unasked, about itself as a whole.
//! - **Event queue** (EQ): names the completion queues of processes that have a new entry.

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

    REGS_RESET_NORMAL: u32 = 0;
    REGS_RESET_DRIVER_INVALID_STATE: u32 = 4;
    REGS_RESET_SHUTDOWN: u32 = 6;
}

registers! {
    /// The DMA address of the command queue, in two halves.
    struct CommandQueueLow(u32) @ 0x10 as REGS_AQ_BASE_LO_OFF {
        31:0 bits;
    }

    struct CommandQueueHigh(u32) @ 0x14 as REGS_AQ_BASE_HI_OFF {
        31:0 bits;
    }

    /// Written after the address, which the device takes then.
    struct CommandQueueShape(u32) @ 0x18 as REGS_AQ_CAPS_OFF {
        15:0 depth => u16 = "REGS_AQ_CAPS_AQ_DEPTH_MASK";
        /// In bytes.
        31:16 entry_size => u16 = "REGS_AQ_CAPS_AQ_ENTRY_SIZE_MASK";
    }

    /// The DMA address of the completion queue, in two halves.
    struct CompletionQueueLow(u32) @ 0x20 as REGS_ACQ_BASE_LO_OFF {
        31:0 bits;
    }

    struct CompletionQueueHigh(u32) @ 0x24 as REGS_ACQ_BASE_HI_OFF {
        31:0 bits;
    }

    /// Written after the address, which the device takes then.
    struct CompletionQueueShape(u32) @ 0x28 as REGS_ACQ_CAPS_OFF {
        15:0 depth => u16 = "REGS_ACQ_CAPS_ACQ_DEPTH_MASK";
        /// In bytes.
        23:16 entry_size => u8 = "REGS_ACQ_CAPS_ACQ_ENTRY_SIZE_MASK";
        /// The MSI-X vector that announces entries.
        31:24 vector => u8 = "REGS_ACQ_CAPS_ACQ_MSIX_VECTOR_MASK";
    }

    struct CommandDoorbell(u32) @ 0x2c as REGS_AQ_PROD_DB_OFF {
        /// How many commands there have been.
        15:0 submitted => u16;
    }

    /// Written after the address, which the device takes then.
    struct NoticeQueueShape(u32) @ 0x34 as REGS_AENQ_CAPS_OFF {
        15:0 depth => u16 = "REGS_AENQ_CAPS_AENQ_DEPTH_MASK";
        /// In bytes.
        23:16 entry_size => u8 = "REGS_AENQ_CAPS_AENQ_ENTRY_SIZE_MASK";
        /// The MSI-X vector that announces entries.
        31:24 vector => u8 = "REGS_AENQ_CAPS_AENQ_MSIX_VECTOR_MASK";
    }

    /// The DMA address of the notice queue, in two halves.
    struct NoticeQueueLow(u32) @ 0x38 as REGS_AENQ_BASE_LO_OFF {
        31:0 bits;
    }

    struct NoticeQueueHigh(u32) @ 0x3c as REGS_AENQ_BASE_HI_OFF {
        31:0 bits;
    }

    struct NoticeDoorbell(u32) @ 0x40 as REGS_AENQ_CONS_DB_OFF {
        /// How many notices have been read.
        31:0 taken;
    }

    struct InterruptMask(u32) @ 0x4c as REGS_INTR_MASK_OFF {
        /// Holds back the interrupts of the completion queue and the notice queue.
        0:0 masked => bool as REGS_INTR_MASK_EN_MASK;
    }

    struct DeviceControl(u32) @ 0x54 as REGS_DEV_CTL_OFF {
        /// The device stays in its reset until this is cleared.
        0:0 reset => bool = "REGS_DEV_CTL_DEV_RESET_MASK";
        /// Such as [`REGS_RESET_NORMAL`].
        31:28 reason = "REGS_DEV_CTL_RESET_REASON_MASK";
    }

    /// Asks for a [`ReadResponse`].
    struct ReadRequest(u32) @ 0x5c as REGS_MMIO_REG_READ_OFF {
        /// The response repeats it.
        15:0 id => u16 = "REGS_MMIO_REG_READ_REQ_ID_MASK";
        /// That of the register to read.
        31:16 offset => u16 = "REGS_MMIO_REG_READ_REG_OFF_MASK";
    }

    /// The DMA address of the [`ReadResponse`], in two halves.
    struct ReadResponseLow(u32) @ 0x60 as REGS_MMIO_RESP_LO_OFF {
        31:0 bits;
    }

    struct ReadResponseHigh(u32) @ 0x64 as REGS_MMIO_RESP_HI_OFF {
        31:0 bits;
    }

    struct EqDoorbell(u32) @ 0x68 as REGS_EQ_DB_OFF {
        15:0 number => u16 = "REGS_EQ_DB_EQN_MASK";
        /// Asks for an interrupt when that event queue next has an entry.
        31:31 arm => bool as REGS_EQ_DB_ARM_MASK;
    }
}

// These are read by DMA, with a `ReadRequest`. As `registers!` they could be read by MMIO too.
bitfields! {
    /// At [`REGS_VERSION_OFF`]. That of the admin queue.
    struct Version(u32) {
        7:0 minor => u8 = "REGS_VERSION_MINOR_VERSION_MASK";
        15:8 major => u8 = "REGS_VERSION_MAJOR_VERSION_MASK";
    }

    /// At [`REGS_CONTROLLER_VERSION_OFF`].
    struct ControllerVersion(u32) {
        7:0 subminor => u8 = "REGS_CONTROLLER_VERSION_SUBMINOR_VERSION_MASK";
        15:8 minor => u8 = "REGS_CONTROLLER_VERSION_MINOR_VERSION_MASK";
        23:16 major => u8 = "REGS_CONTROLLER_VERSION_MAJOR_VERSION_MASK";
        31:24 implementation => u8 = "REGS_CONTROLLER_VERSION_IMPL_ID_MASK";
    }

    /// At [`REGS_CAPS_OFF`]. Timeouts are in units of 100 ms.
    struct Capabilities(u32) {
        0:0 contiguous_queues => bool = "REGS_CAPS_CONTIGUOUS_QUEUE_REQUIRED_MASK";
        5:1 reset_timeout = "REGS_CAPS_RESET_TIMEOUT_MASK";
        15:8 dma_bits = "REGS_CAPS_DMA_ADDR_WIDTH_MASK";
        19:16 command_timeout = "REGS_CAPS_ADMIN_CMD_TO_MASK";
    }

    /// At [`REGS_DEV_STS_OFF`].
    struct DeviceStatus(u32) {
        0:0 ready => bool = "REGS_DEV_STS_READY_MASK";
        3:3 resetting => bool = "REGS_DEV_STS_RESET_IN_PROGRESS_MASK";
        5:5 failed => bool = "REGS_DEV_STS_FATAL_ERROR_MASK";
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
