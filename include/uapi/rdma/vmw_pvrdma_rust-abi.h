/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What vmw_pvrdma_rust adds to the user ABI of <rdma/vmw_pvrdma-abi.h>. */

#ifndef __VMW_PVRDMA_RUST_ABI_H__
#define __VMW_PVRDMA_RUST_ABI_H__

#include <linux/types.h>
#include <rdma/vmw_pvrdma-abi.h>

/*
 * The response to creating an address handle. The buffer must reach at least
 * to the end of dmac.
 */
struct pvrdma_create_ah_resp {
	__u32 response_length;	/* The bytes that are valid: 10, or all. */
	__u8 dmac[6];		/* The destination's resolved MAC address. */
	__u8 reserved[6];
};

/* A buffer with room for this gets the vector that a datagram's request takes. */
struct pvrdma_ext_create_ah_resp {
	struct pvrdma_create_ah_resp base;
	struct pvrdma_av av;
};

/*
 * The request to create a context, with the extensions that the provider knows,
 * and the response to a query of the device, with all that a process can use.
 */
struct pvrdma_user_features {
	__u32 features;		/* PVRDMA_EXT_*, without the magic value. */
	__u32 reserved;
};

struct pvrdma_ext_alloc_ucontext_resp {
	struct pvrdma_alloc_ucontext_resp base;
	struct pvrdma_user_features agreed;
};

#define PVRDMA_USER_CQ_EXTENDED		(1 << 0)
#define PVRDMA_USER_CQ_SOURCE_GID	(1 << 1)

struct pvrdma_ext_create_cq {
	struct pvrdma_create_cq base;
	__u32 flags;
	__u32 reserved;
};

#define PVRDMA_USER_QP_EXTENDED		(1 << 0)

struct pvrdma_ext_create_qp {
	struct pvrdma_create_qp base;
	__u32 flags;
	__u32 reserved;
};

#endif /* __VMW_PVRDMA_RUST_ABI_H__ */
