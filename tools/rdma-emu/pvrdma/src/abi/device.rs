// SPDX-License-Identifier: GPL-2.0

//! Registers, doorbells, the shared region and events.

use super::layout::{constants, structures};

constants! {
    usize {
        PCI_RESOURCE_MSIX = 0,
        PCI_RESOURCE_REG = 1,
        PCI_RESOURCE_UAR = 2,
    }
    u16 {
        MAX_INTERRUPTS = 3,
    }
    u64 {
        REG_VERSION = 0x00,
        REG_DSRLOW = 0x04,
        REG_DSRHIGH = 0x08,
        REG_CTL = 0x0c,
        REG_REQUEST = 0x10,
        REG_ERR = 0x14,
        REG_ICR = 0x18,
        REG_IMR = 0x1c,
        REG_MACL = 0x20,
        REG_MACH = 0x24,

        UAR_QP_OFFSET = 0,
        UAR_CQ_OFFSET = 4,
        UAR_SRQ_OFFSET = 8,
    }
    u32 {
        ROCEV1_VERSION = 17,
        ROCEV2_VERSION = 18,
        PPN64_VERSION = 19,
        QPHANDLE_VERSION = 20,

        DEVICE_CTL_ACTIVATE = 0,
        DEVICE_CTL_UNQUIESCE = 1,
        DEVICE_CTL_RESET = 2,

        INTR_CAUSE_RESPONSE = 1 << 0,
        INTR_CAUSE_ASYNC = 1 << 1,
        INTR_CAUSE_CQ = 1 << 2,

        UAR_HANDLE_MASK = 0xff_ffff,
        UAR_QP_SEND = 1 << 30,
        UAR_QP_RECV = 1 << 31,
        UAR_CQ_ARM_SOL = 1 << 29,
        UAR_CQ_ARM = 1 << 30,
        UAR_CQ_POLL = 1 << 31,

        PAGE_DIR_MAX_PAGES = 512 * 512,
        MAX_FAST_REG_PAGES = 128,

        EVENT_CQ_ERR = 0,
        EVENT_QP_FATAL = 1,
        EVENT_QP_REQ_ERR = 2,
        EVENT_QP_ACCESS_ERR = 3,
        EVENT_COMM_EST = 4,
        EVENT_SQ_DRAINED = 5,
        EVENT_DEVICE_FATAL = 8,
        EVENT_PORT_ACTIVE = 9,
        EVENT_PORT_ERR = 10,
        EVENT_SRQ_ERR = 14,
        EVENT_SRQ_LIMIT_REACHED = 15,
        EVENT_QP_LAST_WQE_REACHED = 16,
    }
    u8 {
        DEVICE_MODE_ROCE = 0,
        ATOMIC_OP_COMP_SWAP = 1 << 0,
        ATOMIC_OP_FETCH_ADD = 1 << 1,
        BMME_FLAG_LOCAL_INV = 1 << 0,
        BMME_FLAG_REMOTE_INV = 1 << 1,
        BMME_FLAG_FAST_REG_WR = 1 << 2,
        GID_TYPE_FLAG_ROCE_V1 = 1 << 0,
        GID_TYPE_FLAG_ROCE_V2 = 1 << 1,
    }
}

structures! {
    DeviceCaps = "struct pvrdma_device_caps" {
        fw_ver: u64,
        node_guid: [u8; 8],
        sys_image_guid: [u8; 8],
        max_mr_size: u64,
        page_size_cap: u64,
        atomic_arg_sizes: u64,
        ex_comp_mask: u32,
        device_cap_flags2: u32,
        max_fa_bit_boundary: u32,
        log_max_atomic_inline_arg: u32,
        vendor_id: u32,
        vendor_part_id: u32,
        hw_ver: u32,
        max_qp: u32,
        max_qp_wr: u32,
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
    RingPageInfo = "struct pvrdma_ring_page_info" {
        num_pages: u32,
        reserved: u32,
        pdir_dma: u64,
    }
    SharedRegion = "struct pvrdma_device_shared_region" {
        driver_version: u32,
        pad: u32,
        gos_info: u64,
        cmd_slot_dma: u64,
        resp_slot_dma: u64,
        async_ring_pages: RingPageInfo,
        cq_ring_pages: RingPageInfo,
        uar_pfn64: u64,
        caps: DeviceCaps,
    }
    Eqe = "struct pvrdma_eqe" {
        r#type: u32,
        info: u32,
    }
}
