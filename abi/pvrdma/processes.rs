// SPDX-License-Identifier: GPL-2.0

//! The extensions for processes, which `Documentation/pvrdma-processes.rst` specifies.

use super::EXT_MAGIC;

constants! {
    /// In the first reserved byte of [`CreateQp`](super::CreateQp): its process writes requests as
    /// the kernel does, can put data into them, and reads the quiet words.
    QP_EXTENDED: u8 = 1 << 0;
    /// There too: it gets none of its own datagrams back from a group.
    QP_BLOCK_OWN_MULTICAST: u8 = 1 << 1;

    /// The most bytes after the header of a send request, which then fills a kibibyte.
    MAX_INLINE_DATA: u32 = 944;

    /// Where [`Cqe::qp`](super::Cqe::qp) has the number, in an extended completion queue.
    CQE_QP_NUMBER_SHIFT: u32 = 32;

    /// In each doorbell page, the halves of the nanoseconds that timestamps count.
    UAR_CLOCK_LOW_OFFSET: usize = 16;
    UAR_CLOCK_HIGH_OFFSET: usize = 20;
    /// There too, after how many empty polls of a CQ to read this again. 0 is never.
    UAR_PAUSE_OFFSET: usize = 36;

    WR_BIND_MW: u32 = 14;
    WR_FLUSH: u32 = 32;
    WR_ATOMIC_WRITE: u32 = 33;

    WC_BIND_MW: u32 = 5;
    WC_FLUSH: u32 = 32;
    WC_ATOMIC_WRITE: u32 = 33;

    ACCESS_FLUSH_GLOBAL: u32 = 1 << 8;
    ACCESS_FLUSH_PERSISTENT: u32 = 1 << 9;

    FLUSH_GLOBAL: u8 = 1 << 0;
    FLUSH_PERSISTENT: u8 = 1 << 1;

    /// The flags of a [`CreateMr`](super::CreateMr) that creates a window.
    MR_FLAG_WINDOW_1: u32 = 1 << 2;
    MR_FLAG_WINDOW_2: u32 = 1 << 3;

    QPT_XRC_INI: u8 = 9;
    QPT_XRC_TGT: u8 = 10;

    SRQT_BASIC: u8 = 0;
    SRQT_XRC: u8 = 1;

    /// In the flags of a completion: it is an XRC target's.
    WC_XRC: u32 = 1 << 8;

    CMD_ATTACH_GROUP: u32 = EXT_MAGIC + 1;
    CMD_DETACH_GROUP: u32 = EXT_MAGIC + 2;
    CMD_MOVE_CQ: u32 = EXT_MAGIC + 3;
    CMD_MOVE_SRQ: u32 = EXT_MAGIC + 4;
    CMD_MODIFY_MR: u32 = EXT_MAGIC + 5;

    MAX_GROUPS: u32 = 1024;
    MAX_GROUP_MEMBERS: u32 = 64;
}

layouts! {
    struct BindOperands = "bind_operands" {
        /// Where the window starts in its region.
        address: u64,
        length: u64,
        /// The window's key from now on. Only its low byte is free.
        key: u32,
        region_key: u32,
        access_flags: u32,
        reserved: u32,
    }

    struct FlushOperands = "flush_operands" {
        remote_addr: u64,
        rkey: u32,
        length: u32,
        /// [`FLUSH_GLOBAL`], [`FLUSH_PERSISTENT`] or both.
        placement: u8,
        /// Unless this is zero, the address and the length do not count.
        whole_region: u8,
        reserved: [u8; 6],
    }

    struct AtomicWriteOperands = "atomic_write_operands" {
        remote_addr: u64,
        rkey: u32,
        reserved: u32,
        data: [u8; 8],
    }

    /// The two handles count only for [`SRQT_XRC`]. An XRC domain is a PD to the device.
    struct CreateXrcSrq = "cmd_create_xrc_srq" {
        base: super::CreateSrq,
        domain_handle: u32,
        cq_handle: u32,
    }

    struct AttachGroup = "cmd_attach_group" {
        qp_handle: u32,
        reserved: u32,
        gid: [u8; 16],
    }

    struct DetachGroup = "cmd_detach_group" {
        qp_handle: u32,
        reserved: u32,
        gid: [u8; 16],
    }

    /// Gives a queue other pages and another depth. The device carries its entries over.
    struct MoveCq = "cmd_move_cq" {
        pdir_dma: u64,
        handle: u32,
        depth: u32,
        nchunks: u32,
        reserved: u32,
    }

    struct MoveSrq = "cmd_move_srq" {
        pdir_dma: u64,
        handle: u32,
        depth: u32,
        nchunks: u32,
        reserved: u32,
    }

    /// Replaces all of a region but its key.
    struct ModifyMr = "cmd_modify_mr" {
        base: super::CreateMr,
        mr_handle: u32,
        reserved: u32,
    }
}
