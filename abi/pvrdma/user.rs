// SPDX-License-Identifier: GPL-2.0

//! What the userspace provider sends and receives.
//!
//! The stock provider knows only the `base` of a structure that has one.

constants! {
    UVERBS_ABI_VERSION: u32 = 3;

    /// In [`ExtendedCqRequest::flags`].
    USER_CQ_EXTENDED: u32 = 1 << 0;
    USER_CQ_SOURCE_GID: u32 = 1 << 1;

    /// In [`ExtendedQpRequest::flags`].
    USER_QP_EXTENDED: u32 = 1 << 0;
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

    /// Some of the device's extensions: those that a provider knows, or those that it may use.
    struct UserFeatures = "user_features" {
        features: u32,
        reserved: u32,
    }

    struct ExtendedContextResponse = "ext_alloc_ucontext_resp" {
        base: ContextResponse,
        agreed: UserFeatures,
    }

    struct ExtendedCqRequest = "ext_create_cq" {
        base: QueueRequest,
        flags: u32,
        reserved: u32,
    }

    struct ExtendedQpRequest = "ext_create_qp" {
        base: QpRequest,
        flags: u32,
        reserved: u32,
    }

    struct ExtendedAhResponse = "ext_create_ah_resp" {
        base: AhResponse,
        av: super::AddressVector,
    }
}
