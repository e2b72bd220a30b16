// SPDX-License-Identifier: GPL-2.0
/* EFA has no RC. Its SRD QPs stand in, each with the number of its partner as its context. */
#include <err.h>
#include <infiniband/efadv.h>
#include <stdlib.h>

#include "workload.h"

#define QKEY	0x11223344

static struct ibv_ah *self;

struct ibv_qp *create_srd_qp(const struct ibv_qp_init_attr *wanted)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_DRIVER,
		.send_cq = wanted->send_cq,
		.recv_cq = wanted->recv_cq,
		.cap = wanted->cap,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ,
	};

	return CREATE(efadv_create_qp_ex(context, &attr, &srd, sizeof(srd)));
}

void connect_srd_qp(struct ibv_qp *qp, uint32_t to)
{
	struct ibv_qp_attr attr = { .port_num = PORT, .qkey = QKEY };
	struct ibv_ah_attr address = { .is_global = 1, .grh.dgid = gid, .port_num = PORT };

	self = self ?: CREATE(ibv_create_ah(pd, &address));
	qp->qp_context = (void *)(uintptr_t)to;
	attr.qp_state = IBV_QPS_INIT;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			   IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

void address_srd_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	wr->wr.ud.ah = self;
	wr->wr.ud.remote_qpn = (uintptr_t)qp->qp_context;
	wr->wr.ud.remote_qkey = QKEY;
}

/* What ib_read_bw does and does not check: a mebibyte arrives whole, and no more than that. */
void check_srd_read(void)
{
	const size_t size = 1 << 20, words = size / sizeof(uint64_t);
	struct ibv_cq *cq = CREATE(ibv_create_cq(context, 2, NULL, NULL, 0));
	struct ibv_qp *a = create_qp(cq, cq, NULL, 1), *b = create_qp(cq, cq, NULL, 1);
	uint64_t *source = map_pages(2 * size), *target = map_pages(2 * size);
	struct ibv_mr *theirs = CREATE(ibv_reg_mr(pd, source, 2 * size, IBV_ACCESS_REMOTE_READ));
	struct ibv_mr *ours = register_memory(target, 2 * size);
	struct ibv_qp_ex *reader = CREATE(ibv_qp_to_qp_ex(a));

	for (size_t i = 0; i < 2 * words; i++)
		source[i] = ~i;
	connect_qps(a, b);
	ibv_wr_start(reader);
	reader->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_read(reader, theirs->rkey, (uintptr_t)source);
	ibv_wr_set_sge(reader, ours->lkey, (uintptr_t)target, size);
	ibv_wr_set_ud_addr(reader, self, b->qp_num, QKEY);
	MUST(ibv_wr_complete(reader));
	busy_wait(cq);
	for (size_t i = 0; i < 2 * words; i++)
		if (target[i] != (i < words ? ~i : 0))
			errx(EXIT_FAILURE, "word %zu of the read is wrong", i);
}
