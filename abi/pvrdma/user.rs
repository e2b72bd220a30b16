// SPDX-License-Identifier: GPL-2.0

//! What the userspace provider sends and receives.

constants! {
    UVERBS_ABI_VERSION: u32 = 3;
}

layouts! {
    struct ContextResponse = "alloc_ucontext_resp" {
        qp_tab_size: u32,
        reserved: u32,
    }

    struct PdResponse = "alloc_pd_resp" {
        pdn: u32,
        reserved: u32,
    }

    /// The memory of a completion queue. That of a shared receive queue is described alike.
    struct QueueRequest = "create_cq" {
        buf_addr: u64,
        buf_size: u32,
        /// The stock provider leaves this uninitialised, so it can never be given a meaning.
        reserved: u32,
    }

    struct CqResponse = "create_cq_resp" {
        cqn: u32,
        reserved: u32,
    }

    struct SrqResponse = "create_srq_resp" {
        srqn: u32,
        reserved: u32,
    }

    struct QpRequest = "create_qp" {
        rbuf_addr: u64,
        /// The header page, and then the send queue.
        sbuf_addr: u64,
        rbuf_size: u32,
        sbuf_size: u32,
        qp_addr: u64,
    }

    struct QpResponse = "create_qp_resp" {
        qpn: u32,
        qp_handle: u32,
    }

    struct AhResponse = "create_ah_resp" {
        response_length: u32,
        dmac: [u8; 6],
        reserved: [u8; 6],
    }
}
