/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What vmw_pvrdma_rust adds to the user ABI of <rdma/vmw_pvrdma-abi.h>. */

#ifndef __VMW_PVRDMA_RUST_ABI_H__
#define __VMW_PVRDMA_RUST_ABI_H__

#include <linux/types.h>

/*
 * The response to creating an address handle. The buffer must reach at least
 * to the end of dmac.
 */
struct pvrdma_create_ah_resp {
	__u32 response_length;	/* The bytes that are valid: 10. */
	__u8 dmac[6];		/* The destination's resolved MAC address. */
	__u8 reserved[6];
};

#endif /* __VMW_PVRDMA_RUST_ABI_H__ */
