// SPDX-License-Identifier: GPL-2.0
#include "workload.h"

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
