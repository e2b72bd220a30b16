/* SPDX-License-Identifier: GPL-2.0 */
/* An end's objects, and posting to its queues. */
#ifndef POST_H
#define POST_H

#include "memory.h"

#define MAX_MRS		4

/* What one case owns. */
struct objects {
	struct memory memory;
	struct ibv_pd *pd[2];
	struct ibv_xrcd *xrcd[2];
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq[2];
	struct ibv_srq *srq;
	struct ibv_qp *qp[MAX_QPS];
	struct ibv_ah *ah[MAX_QPS];
	uint32_t remote_qpn[MAX_QPS];
	struct ibv_mr *mr[MAX_MRS];
	struct ibv_mw *mw[MAX_WINDOWS];
	bool builder;
};

/* The send_ops_flags that both Soft-RoCE and our provider have. */
uint64_t operations_of(enum ibv_qp_type type);
void post_to_send_queue(const struct objects *own, int index, const struct work *work);
void post_to_recv_queue(const struct objects *own, int index, const struct work *work);

#endif
