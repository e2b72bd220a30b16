// SPDX-License-Identifier: GPL-2.0
/* What the cases share: small numbered messages, and expectations. */
#include <inttypes.h>

#include "cases.h"

void refused(int wanted, int error, const char *call)
{
	check(error == wanted, "%s gave error %d, not '%s'", call, error, strerror(wanted));
}

struct ibv_wc expect_id(struct pair *pair, struct ibv_cq *cq, uint64_t id)
{
	struct ibv_wc wc;

	check(next_completion(pair->device, cq, &wc), "the device is lost");
	check(!wc.status && wc.wr_id == id, "request %" PRIu64 " ended with '%s', not %" PRIu64,
	      wc.wr_id, ibv_wc_status_str(wc.status), id);
	return wc;
}

void expect_empty(struct pair *pair, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	run_command(pair->device);
	check(!poll_cq(cq, &wc), "request %" PRIu64 " has a completion", wc.wr_id);
}

uint64_t *outbox(struct pair *pair, uint64_t id)
{
	return pair->mr->addr + id * WORD;
}

uint64_t *inbox(struct pair *pair, uint64_t id)
{
	return pair->mr->addr + PAIR_HALF + id * WORD;
}

struct ibv_sge numbered_source(struct pair *pair, uint64_t id)
{
	fill(outbox(pair, id), WORD, id);
	return span(pair->mr, id * WORD, WORD);
}

struct ibv_sge numbered_target(struct pair *pair, uint64_t id)
{
	return span(pair->mr, PAIR_HALF + id * WORD, WORD);
}

void receive_numbered(struct pair *pair, uint64_t id)
{
	struct ibv_sge sge = numbered_target(pair, id);

	submit_recv(pair->receiver, id, &sge, 1);
}

void send_numbered(struct pair *pair, uint64_t id)
{
	struct ibv_sge sge = numbered_source(pair, id);

	submit_send(pair->sender, &(struct ibv_send_wr){
		.wr_id = id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	});
}

void expect_numbered(struct pair *pair, uint64_t id)
{
	expect_id(pair, pair->recv_cq, id);
	check(holds(inbox(pair, id), WORD, id), "message %" PRIu64 " is wrong", id);
}

void deliver_numbered(struct pair *pair, uint64_t first, int count)
{
	for (uint64_t id = first; id < first + count; id++) {
		receive_numbered(pair, id);
		send_numbered(pair, id);
		expect_id(pair, pair->send_cq, id);
	}
	run_command(pair->device);
}

enum ibv_wc_status try_write(struct pair *pair, struct ibv_sge target)
{
	struct ibv_qp_attr path = own_path(pair->device, RNR_1_MS);
	struct ibv_wc wc;

	post_send(pair->sender, IBV_WR_RDMA_WRITE, numbered_source(pair, 0), target);
	check(next_completion(pair->device, pair->send_cq, &wc), "the device is lost");
	if (wc.status) {
		MUST(try_set_state(pair->sender, IBV_QPS_RESET));
		MUST(try_set_state(pair->receiver, IBV_QPS_RESET));
		connect_qp(pair->receiver, pair->sender, path);
		connect_qp(pair->sender, pair->receiver, path);
	}
	return wc.status;
}

uint32_t receive_by_xrc(struct pair *pair, struct ibv_xrcd *xrcd, uint64_t id)
{
	struct ibv_srq_attr size = { DEPTH, 1, 0 };
	struct ibv_srq *srq = create_xrc_srq(pair->pd, xrcd, pair->recv_cq, size);
	struct ibv_sge sge = numbered_target(pair, id);
	uint32_t number;

	submit_shared_recv(srq, id, &sge, 1);
	MUST(ibv_get_srq_num(srq, &number));
	return number;
}

void send_by_xrc(struct pair *pair, struct ibv_qp *qp, uint32_t srq, uint64_t id)
{
	struct ibv_sge sge = numbered_source(pair, id);

	submit_send(qp, &(struct ibv_send_wr){
		.wr_id = id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.qp_type.xrc.remote_srqn = srq,
	});
	expect_id(pair, pair->send_cq, id);
}
