// SPDX-License-Identifier: GPL-2.0

//! Registers, doorbells, the shared region and events.

constants! {
    /// The size of a page, as the device counts them. A page table fills one.
    PAGE_SIZE: usize = 4096 => "sizeof(u64) << PVRDMA_PTABLE_SHIFT";

    /// The first version, which has only RoCE v1.
    ROCEV1_VERSION: u32 = 17;
    /// From here on, a device can have RoCE v2.
    ROCEV2_VERSION: u32 = 18;
    /// From here on, frame numbers of doorbell pages have 64 bits.
    PPN64_VERSION: u32 = 19;
    /// From here on, a queue pair's handle can differ from its number.
    QPHANDLE_VERSION: u32 = 20;
    /// The newest version.
    VERSION: u32 = 20;

    PCI_RESOURCE_MSIX: u32 = 0;
    PCI_RESOURCE_REG: u32 = 1;
    PCI_RESOURCE_UAR: u32 = 2;

    INTR_VECTOR_RESPONSE: usize = 0;
    INTR_VECTOR_ASYNC: usize = 1;
    INTR_VECTOR_CQ: usize = 2;
    MAX_INTERRUPTS: u32 = 3;

    INTR_CAUSE_RESPONSE: u32 = 1 << 0;
    INTR_CAUSE_ASYNC: u32 = 1 << 1;
    INTR_CAUSE_CQ: u32 = 1 << 2;

    REG_VERSION: usize = 0x00;
    REG_DSRLOW: usize = 0x04;
    REG_DSRHIGH: usize = 0x08;
    REG_CTL: usize = 0x0c;
    REG_REQUEST: usize = 0x10;
    REG_ERR: usize = 0x14;
    REG_ICR: usize = 0x18;
    REG_IMR: usize = 0x1c;
    REG_MACL: usize = 0x20;
    REG_MACH: usize = 0x24;

    DEVICE_CTL_ACTIVATE: u32 = 0;
    DEVICE_CTL_UNQUIESCE: u32 = 1;
    DEVICE_CTL_RESET: u32 = 2;

    GOS_BITS_32: u32 = 1;
    GOS_BITS_64: u32 = 2;
    GOS_TYPE_LINUX: u32 = 1;

    DEVICE_MODE_ROCE: u8 = 0;
    GID_TYPE_FLAG_ROCE_V1: u8 = 1 << 0;
    GID_TYPE_FLAG_ROCE_V2: u8 = 1 << 1;
    ATOMIC_OP_COMP_SWAP: u8 = 1 << 0;
    ATOMIC_OP_FETCH_ADD: u8 = 1 << 1;
    BMME_FLAG_LOCAL_INV: u8 = 1 << 0;
    BMME_FLAG_REMOTE_INV: u8 = 1 << 1;
    BMME_FLAG_FAST_REG_WR: u8 = 1 << 2;

    MAX_FAST_REG_PAGES: u32 = 128;
    PAGE_DIR_MAX_PAGES: usize = 512 * 512;
    /// The pages of each event ring, with its header page.
    NUM_RING_PAGES: usize = 4;

    EVENT_CQ_ERR: u32 = 0;
    EVENT_QP_FATAL: u32 = 1;
    EVENT_QP_REQ_ERR: u32 = 2;
    EVENT_QP_ACCESS_ERR: u32 = 3;
    EVENT_COMM_EST: u32 = 4;
    EVENT_SQ_DRAINED: u32 = 5;
    EVENT_DEVICE_FATAL: u32 = 8;
    EVENT_PORT_ACTIVE: u32 = 9;
    EVENT_PORT_ERR: u32 = 10;
    EVENT_LID_CHANGE: u32 = 11;
    EVENT_PKEY_CHANGE: u32 = 12;
    EVENT_SM_CHANGE: u32 = 13;
    EVENT_SRQ_ERR: u32 = 14;
    EVENT_SRQ_LIMIT_REACHED: u32 = 15;
    EVENT_QP_LAST_WQE_REACHED: u32 = 16;
    EVENT_CLIENT_REREGISTER: u32 = 17;
    EVENT_GID_CHANGE: u32 = 18;
}

// These are in each doorbell page. The registers above are plain numbers, with no fields.
registers! {
    /// Announces new requests of a queue pair.
    struct QpDoorbell(u32) @ 0 as UAR_QP_OFFSET {
        23:0 handle as UAR_HANDLE_MASK;
        30:30 send => bool as UAR_QP_SEND;
        31:31 receive => bool as UAR_QP_RECV;
    }

    /// Asks a completion queue for a notification, or for the entries that it holds back.
    struct CqDoorbell(u32) @ 4 as UAR_CQ_OFFSET {
        23:0 handle = "UAR_HANDLE_MASK";
        29:29 arm_solicited => bool as UAR_CQ_ARM_SOL;
        30:30 arm => bool as UAR_CQ_ARM;
        31:31 poll => bool as UAR_CQ_POLL;
    }

    /// Announces new requests of a shared receive queue.
    struct SrqDoorbell(u32) @ 8 as UAR_SRQ_OFFSET {
        23:0 handle = "UAR_HANDLE_MASK";
        30:30 receive => bool as UAR_SRQ_RECV;
    }
}

bitfields! {
    /// What the driver says about the guest. C has bit fields for it, and no masks.
    struct GuestInfo(u64) {
        /// [`GOS_BITS_32`] or [`GOS_BITS_64`].
        1:0 word_size;
        5:2 system;
        21:6 version => u16;
    }
}

layouts! {
    /// What the device can do.
    struct DeviceCaps = "device_caps" {
        fw_ver: u64,
        node_guid: [u8; 8],
        sys_image_guid: [u8; 8],
        max_mr_size: u64,
        page_size_cap: u64,
        atomic_arg_sizes: u64,
        ex_comp_mask: u32,
        /// The extensions on offer.
        device_cap_flags2: u32,
        max_fa_bit_boundary: u32,
        log_max_atomic_inline_arg: u32,
        vendor_id: u32,
        vendor_part_id: u32,
        hw_ver: u32,
        max_qp: u32,
        max_qp_wr: u32,
        /// Numbered as in the verbs' user ABI.
        device_cap_flags: u32,
        max_sge: u32,
        max_sge_rd: u32,
        max_cq: u32,
        max_cqe: u32,
        max_mr: u32,
        max_pd: u32,
        max_qp_rd_atom: u32,
        max_ee_rd_atom: u32,
        max_res_rd_atom: u32,
        max_qp_init_rd_atom: u32,
        max_ee_init_rd_atom: u32,
        max_ee: u32,
        max_rdd: u32,
        max_mw: u32,
        max_raw_ipv6_qp: u32,
        max_raw_ethy_qp: u32,
        max_mcast_grp: u32,
        max_mcast_qp_attach: u32,
        max_total_mcast_qp_attach: u32,
        max_ah: u32,
        max_fmr: u32,
        max_map_per_fmr: u32,
        max_srq: u32,
        max_srq_wr: u32,
        max_srq_sge: u32,
        max_uar: u32,
        gid_tbl_len: u32,
        max_pkeys: u16,
        local_ca_ack_delay: u8,
        phys_port_cnt: u8,
        mode: u8,
        atomic_ops: u8,
        bmme_flags: u8,
        gid_types: u8,
        max_fast_reg_page_list_len: u32,
    }

    /// Where an event ring is.
    struct RingPages = "ring_page_info" {
        num_pages: u32,
        reserved: u32,
        pdir_dma: u64,
    }

    /// The root of all that the driver shares with the device. The device fills in `caps`.
    struct SharedRegion = "device_shared_region" {
        driver_version: u32,
        pad: u32,
        /// [`GuestInfo`].
        gos_info: u64,
        cmd_slot_dma: u64,
        resp_slot_dma: u64,
        async_ring_pages: RingPages,
        cq_ring_pages: RingPages,
        uar_pfn64: u64,
        caps: DeviceCaps,
    }

    /// An entry of the ring of asynchronous events.
    struct Event = "eqe" {
        r#type: u32,
        /// A handle or a port.
        info: u32,
    }

    /// An entry of the ring of completion notifications.
    struct Notification = "cqne" {
        /// The completion queue's handle.
        info: u32,
    }
}
