// SPDX-License-Identifier: GPL-2.0
#include "post.h"

uint64_t operations_of(enum ibv_qp_type type)
{
	const uint64_t sends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	const uint64_t connected = sends | IBV_QP_EX_WITH_RDMA_WRITE |
				   IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_BIND_MW;

	if (type == IBV_QPT_UD)
		return sends;
	if (type == IBV_QPT_UC)
		return connected;
	return connected | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
	       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_LOCAL_INV |
	       IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE;
}

static int gather(const struct work *work, struct ibv_sge *sge)
{
	for (int i = 0; i < work->layout.count; i++)
		sge[i] = (struct ibv_sge){
			.addr = work->region.base + work->layout.span[i].offset,
			.length = work->layout.span[i].length,
			/* Inline data needs no key. */
			.lkey = work->flags & IBV_SEND_INLINE ? 0 : work->region.lkey,
		};
	return work->layout.count;
}

static struct ibv_mw_bind_info binding(const struct objects *own, const struct work *work)
{
	return (struct ibv_mw_bind_info){
		.mr = own->mr[work->region.index],
		.addr = work->region.base + work->layout.span[0].offset,
		.length = work->layout.span[0].length,
		.mw_access_flags = work->access,
	};
}

static void post_plainly(const struct objects *own, int index, const struct work *work)
{
	struct ibv_sge sge[MAX_SPANS];
	struct ibv_send_wr wr = {
		.wr_id = work->id,
		.sg_list = sge,
		.num_sge = gather(work, sge),
		.opcode = work->opcode,
		.send_flags = work->flags,
		.imm_data = work->imm,
		.qp_type.xrc.remote_srqn = work->srq_number,
	};

	if (own->ah[index]) {
		wr.wr.ud.ah = own->ah[index];
		wr.wr.ud.remote_qpn = own->remote_qpn[index];
		wr.wr.ud.remote_qkey = work->qkey;
	} else if (work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = work->remote_addr;
		wr.wr.atomic.rkey = work->rkey;
		wr.wr.atomic.compare_add = work->compare_add;
		wr.wr.atomic.swap = work->swap;
	} else if (work->opcode == IBV_WR_BIND_MW && own->mw[work->window.index]) {
		wr.num_sge = 0;
		wr.imm_data = 0;
		wr.bind_mw.mw = own->mw[work->window.index];
		wr.bind_mw.rkey = work->window.rkey;
		wr.bind_mw.bind_info = binding(own, work);
	} else {
		wr.wr.rdma.remote_addr = work->remote_addr;
		wr.wr.rdma.rkey = work->rkey;
	}
	submit_send(own->qp[index], &wr);
}

/* Returns whether the request is of a kind that has data. */
static bool begin_request(const struct objects *own, struct ibv_qp_ex *qp, const struct work *work)
{
	struct ibv_mw_bind_info info = binding(own, work);
	uint64_t address = work->remote_addr;

	switch (work->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		return true;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, work->imm);
		return true;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(qp, work->imm);
		return true;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, work->rkey, address);
		return true;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, work->rkey, address, work->imm);
		return true;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, work->rkey, address);
		return true;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, work->rkey, address, work->compare_add, work->swap);
		return true;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, work->rkey, address, work->compare_add);
		return true;
	case IBV_WR_ATOMIC_WRITE:
		ibv_wr_atomic_write(qp, work->rkey, address, &work->swap);
		return false;
	case IBV_WR_FLUSH:
		ibv_wr_flush(qp, work->rkey, address, work->layout.span[0].length, work->placement,
			     work->selectivity);
		return false;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qp, work->imm);
		return false;
	case IBV_WR_BIND_MW:
		ibv_wr_bind_mw(qp, own->mw[work->window.index], work->window.rkey, &info);
		return false;
	default:
		fail("opcode %d has no builder", work->opcode);
	}
}

static void add_data(struct ibv_qp_ex *qp, const struct work *work)
{
	struct ibv_data_buf pieces[MAX_SPANS];
	struct ibv_sge sge[MAX_SPANS];
	int count = gather(work, sge);

	for (int i = 0; i < count; i++)
		pieces[i] = (struct ibv_data_buf){ (void *)sge[i].addr, sge[i].length };
	if (work->flags & IBV_SEND_INLINE && count == 1)
		ibv_wr_set_inline_data(qp, pieces->addr, pieces->length);
	else if (work->flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data_list(qp, count, pieces);
	else if (count == 1)
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
	else
		ibv_wr_set_sge_list(qp, count, sge);
}

static void build(const struct objects *own, int index, const struct work *work)
{
	struct ibv_qp_ex *qp = CREATE(ibv_qp_to_qp_ex(own->qp[index]));
	bool has_data;

	ibv_wr_start(qp);
	qp->wr_id = work->id;
	qp->wr_flags = work->flags;
	has_data = begin_request(own, qp, work);
	if (own->ah[index])
		ibv_wr_set_ud_addr(qp, own->ah[index], own->remote_qpn[index], work->qkey);
	if (qp->qp_base.qp_type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, work->srq_number);
	if (has_data)
		add_data(qp, work);
	MUST(ibv_wr_complete(qp));
}

/* For a window of type 1 the provider chooses the key. */
static void bind_by_verb(const struct objects *own, int index, const struct work *work)
{
	struct ibv_mw_bind bind = { work->id, work->flags, binding(own, work) };
	struct ibv_mw *mw = own->mw[work->window.index];

	MUST(ibv_bind_mw(own->qp[index], mw, &bind));
	check(mw->rkey == work->window.rkey, "the key is %#x, not %#x", mw->rkey,
	      work->window.rkey);
}

void post_to_send_queue(const struct objects *own, int index, const struct work *work)
{
	struct ibv_mw *mw = work->opcode == IBV_WR_BIND_MW ? own->mw[work->window.index] : NULL;

	if (mw && mw->type == IBV_MW_TYPE_1)
		bind_by_verb(own, index, work);
	else if (own->builder)
		build(own, index, work);
	else
		post_plainly(own, index, work);
	/* Soft-RoCE's next bind looks for the window under this. */
	if (mw)
		mw->rkey = work->window.rkey;
}

void post_to_recv_queue(const struct objects *own, int index, const struct work *work)
{
	struct ibv_sge sge[MAX_SPANS];
	int count = gather(work, sge);

	if (own->srq)
		submit_shared_recv(own->srq, work->id, sge, count);
	else
		submit_recv(own->qp[index], work->id, sge, count);
}
