// SPDX-License-Identifier: GPL-2.0
#include <endian.h>

#include "end.h"

struct ibv_cq_ex *try_cq(struct end *end, int depth)
{
	struct efadv_cq_init_attr efa = { .wc_flags = EFADV_WC_EX_WITH_SGID };
	struct ibv_cq_init_attr_ex attributes = {
		.cqe = depth,
		.channel = end->channel,
		.comp_vector = end->vector,
		.wc_flags = IBV_WC_STANDARD_FLAGS,
	};

	return efadv_create_cq(end->device->context, &attributes, &efa, sizeof(efa));
}

struct ibv_qp *try_qp(struct end *end, struct ibv_cq_ex *cq, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attributes = {
		.qp_type = type,
		.send_cq = ibv_cq_ex_to_cq(cq),
		.recv_cq = ibv_cq_ex_to_cq(cq),
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 2, 3, 32 },
		.sq_sig_all = true,
		.pd = end->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};

	if (type == QPT_SRD)
		attributes.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE |
					     IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return try_create_qp(attributes);
}

struct ibv_ah *try_ah(struct ibv_pd *pd, union ibv_gid gid)
{
	struct ibv_ah_attr address = address_of(gid, 0);

	return ibv_create_ah(pd, &address);
}

int try_start(struct ibv_qp *qp, int rnr_retry)
{
	return try_start_qp(qp, (struct ibv_qp_attr){ .rnr_retry = rnr_retry });
}

void open_end(struct end *end, enum ibv_qp_type type)
{
	*end = (struct end){ .device = open_device() };
	end->pd = CREATE(ibv_alloc_pd(end->device->context));
	end->channel = CREATE(ibv_create_comp_channel(end->device->context));
	end->cq = CREATE(try_cq(end, 16 * QUEUE_DEPTH));
	end->qp = CREATE(try_qp(end, end->cq, type));
	MUST(try_start(end->qp, RNR_ENDLESS));
	end->mr = map_region(end->pd, MEMORY_SIZE, ALL_ACCESS);
	end->memory = end->mr->addr;
	end->card.address = (uintptr_t)end->memory;
	end->card.qpn = end->qp->qp_num;
	end->card.rkey = end->mr->rkey;
	end->card.gid = end->device->own_address.grh.dgid;
}

void meet(struct end *end, struct card peer)
{
	end->peer = peer;
	end->ah = CREATE(try_ah(end->pd, peer.gid));
}

void open_pair(struct end *a, struct end *b, enum ibv_qp_type type)
{
	open_end(a, type);
	open_end(b, type);
	meet(a, b->card);
	meet(b, a->card);
}

struct ibv_sge segment(struct end *end, size_t offset, uint32_t length)
{
	return span(end->mr, offset, length);
}

struct request request_for(struct end *end, enum ibv_wr_opcode opcode, size_t local,
			   size_t remote, uint32_t length)
{
	return (struct request){
		.opcode = opcode,
		.ah = end->ah,
		.qpn = end->peer.qpn,
		.qkey = QKEY,
		.rkey = end->peer.rkey,
		.remote = end->peer.address + remote,
		.count = 1,
		.list = { segment(end, local, length) },
	};
}

static void append(struct ibv_qp_ex *qp, const struct request *request)
{
	__be32 immediate = htobe32(request->immediate);

	qp->wr_id = request->immediate;
	switch (request->opcode) {
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, immediate);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, request->rkey, request->remote);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, request->rkey, request->remote);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, request->rkey, request->remote, immediate);
		break;
	default:
		ibv_wr_send(qp);
	}
	ibv_wr_set_ud_addr(qp, request->ah, request->qpn, request->qkey);
	if (request->is_inline)
		ibv_wr_set_inline_data(qp, (void *)request->list[0].addr, request->list[0].length);
	else
		ibv_wr_set_sge_list(qp, request->count, request->list);
}

int try_post(struct ibv_qp *plain, const struct request *requests, int count)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(plain);

	ibv_wr_start(qp);
	for (int i = 0; i < count; i++)
		append(qp, &requests[i]);
	return ibv_wr_complete(qp);
}

void post(struct end *end, struct request request)
{
	MUST(try_post(end->qp, &request, 1));
}

bool poll_once(struct ibv_cq_ex *cq, struct completion *completion)
{
	int error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){});

	if (error == ENOENT)
		return false;
	MUST(error);
	*completion = (struct completion){
		.id = cq->wr_id,
		.opcode = ibv_wc_read_opcode(cq),
		.status = ibv_wc_read_vendor_err(cq),
		.length = ibv_wc_read_byte_len(cq),
		.source_qp = ibv_wc_read_src_qp(cq),
		.ah = ibv_wc_read_slid(cq),
		.has_immediate = ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM,
		.immediate = be32toh(ibv_wc_read_imm_data(cq)),
	};
	completion->gid_error = efadv_wc_read_sgid(efadv_cq_from_ibv_cq_ex(cq), &completion->gid);
	ibv_end_poll(cq);
	return true;
}

struct completion next_completion(struct end *end)
{
	int64_t began = now_us();
	struct completion completion;

	while (!poll_once(end->cq, &completion))
		keep_waiting(began, "a completion");
	return completion;
}

struct completion expect(struct end *end, enum efa_status status)
{
	struct completion completion = next_completion(end);

	check(completion.status == status, "status %d, not %d", completion.status, status);
	return completion;
}

void expect_nothing(struct end *end)
{
	struct completion completion;

	check(!poll_once(end->cq, &completion), "a completion too many");
}
