// SPDX-License-Identifier: GPL-2.0
/* What a post refuses, and what becomes of the requests around the bad one. */
#include "cases.h"

/* More than any QP here is granted. */
#define TOO_MANY_SGES	64
#define SEND_OPS	IBV_QP_EX_WITH_SEND

static struct ibv_sge long_list[TOO_MANY_SGES];

static uint32_t granted_inline(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	MUST(ibv_query_qp(qp, &attr, IBV_QP_CAP, &init));
	return init.cap.max_inline_data;
}

static void inline_sizes(int limit)
{
	const int sizes[] = { 1, 48, 49, 176, 177, 432, 433, 512, limit, limit + 1, -1 };
	struct pair pair = OPEN_PAIR();

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		uint32_t size = sizes[i];
		struct ibv_qp_init_attr attr = {
			.send_cq = pair.send_cq,
			.recv_cq = pair.recv_cq,
			.cap = { 1, 1, 1, 1, size },
			.qp_type = IBV_QPT_RC,
		};
		struct ibv_qp *qp = ibv_create_qp(pair.pd, &attr);

		if (size > (uint32_t)limit) {
			CANNOT_CREATE(EINVAL, qp);
			continue;
		}
		check(qp && attr.cap.max_inline_data >= size, "%u bytes were not granted", size);
		check(granted_inline(qp) == attr.cap.max_inline_data, "a query says otherwise");
	}
}

static int try_inline(struct pair *pair, uint32_t size, bool builder)
{
	struct ibv_sge sge = span(pair->mr, 0, size);
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
	};
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair->sender);

	if (!builder)
		return ibv_post_send(pair->sender, &wr, &bad);
	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = wr.send_flags;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, pair->mr->addr, size);
	return ibv_wr_complete(qp);
}

static void one_byte_over(int builder)
{
	struct pair pair = OPEN_PAIR(.inline_size = 100, .send_ops = SEND_OPS);
	uint32_t size = granted_inline(pair.sender);

	fill(pair.mr->addr, PAIR_HALF, 1);
	post_recv(pair.receiver, span(pair.mr, PAIR_HALF, PAIR_HALF));
	check(try_inline(&pair, size + 1, builder), "%u bytes and one were posted", size);
	MUST(try_inline(&pair, size, builder));
	check(expect_id(&pair, pair.recv_cq, 0).byte_len == size, "the length is wrong");
	check(!memcmp(inbox(&pair, 0), outbox(&pair, 0), size), "the message is wrong");
}

/* Nothing of an earlier post comes before the next message. */
static void expect_next(struct pair *pair, uint64_t id)
{
	receive_numbered(pair, id);
	send_numbered(pair, id);
	expect_id(pair, pair->send_cq, id);
	expect_numbered(pair, id);
}

static void bad_send(int unused)
{
	struct pair pair = OPEN_PAIR();
	struct ibv_send_wr wr[4], *bad = NULL;
	struct ibv_sge sge[4];

	for (int id = 0; id < 4; id++) {
		sge[id] = numbered_source(&pair, id);
		wr[id] = (struct ibv_send_wr){
			.wr_id = id,
			.next = id < 3 ? &wr[id + 1] : NULL,
			.sg_list = id == 2 ? long_list : &sge[id],
			.num_sge = id == 2 ? TOO_MANY_SGES : 1,
			.opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_SIGNALED,
		};
	}
	receive_numbered(&pair, 0);
	receive_numbered(&pair, 1);
	REFUSES(EINVAL, ibv_post_send(pair.sender, wr, &bad));
	check(bad == &wr[2], "bad_wr is not the bad request");
	for (int id = 0; id < 2; id++) {
		expect_id(&pair, pair.send_cq, id);
		expect_numbered(&pair, id);
	}
	expect_next(&pair, 9);
}

static void link_receives(struct pair *pair, struct ibv_recv_wr *wr, struct ibv_sge *sge, int count)
{
	for (int id = 0; id < count; id++) {
		sge[id] = numbered_target(pair, id);
		wr[id] = (struct ibv_recv_wr){ id, id + 1 < count ? &wr[id + 1] : NULL, &sge[id], 1 };
	}
}

/* The list is refused at @first_bad with @error, and all before that can be used. */
static void expect_cut(struct pair *pair, struct ibv_recv_wr *wr, int first_bad, int error)
{
	struct ibv_recv_wr *bad = NULL;

	REFUSES(error, pair->srq ? ibv_post_srq_recv(pair->srq, wr, &bad) :
				   ibv_post_recv(pair->receiver, wr, &bad));
	check(bad == &wr[first_bad], "bad_wr is not the bad request");
	for (int id = 0; id < first_bad; id++) {
		send_numbered(pair, id);
		expect_id(pair, pair->send_cq, id);
		expect_numbered(pair, id);
	}
	expect_next(pair, 99);
}

static void bad_receive(int srq)
{
	struct pair pair = OPEN_PAIR(.srq = srq);
	struct ibv_recv_wr wr[4];
	struct ibv_sge sge[4];

	link_receives(&pair, wr, sge, 4);
	wr[2].sg_list = long_list;
	wr[2].num_sge = TOO_MANY_SGES;
	expect_cut(&pair, wr, 2, EINVAL);
}

static void too_many_receives(int srq)
{
	struct pair pair = OPEN_PAIR(.srq = srq);
	struct ibv_recv_wr wr[DEPTH + 2];
	struct ibv_sge sge[DEPTH + 2];

	link_receives(&pair, wr, sge, DEPTH + 2);
	expect_cut(&pair, wr, DEPTH, ENOMEM);
}

/* Begins a batch of @count messages. */
static struct ibv_qp_ex *build(struct pair *pair, int count)
{
	struct ibv_qp_ex *qp = CREATE(ibv_qp_to_qp_ex(pair->sender));

	ibv_wr_start(qp);
	for (int id = 0; id < count; id++) {
		struct ibv_sge sge = numbered_source(pair, id);

		qp->wr_id = id;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_send(qp);
		ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	}
	return qp;
}

static void expect_full_batch(struct pair *pair)
{
	for (int id = 0; id < DEPTH; id++)
		receive_numbered(pair, id);
	MUST(ibv_wr_complete(build(pair, DEPTH)));
	for (int id = 0; id < DEPTH; id++) {
		expect_id(pair, pair->send_cq, id);
		expect_numbered(pair, id);
	}
}

enum ending { ABORTED, BAD_LIST, TOO_LONG };

static void nothing_posted(int ending)
{
	struct pair pair = OPEN_PAIR(.send_ops = SEND_OPS);
	struct ibv_qp_ex *qp = build(&pair, ending == TOO_LONG ? 4 * DEPTH : 3);

	if (ending == BAD_LIST) {
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, TOO_MANY_SGES, long_list);
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, 0, NULL);
	}
	if (ending == ABORTED)
		ibv_wr_abort(qp);
	else
		check(ibv_wr_complete(qp), "the batch was posted");
	expect_next(&pair, 99);
	expect_full_batch(&pair);
}

static void no_address(int unused)
{
	struct pair pair = OPEN_PAIR(.type = IBV_QPT_UD, .send_ops = SEND_OPS);

	REFUSES(EINVAL, ibv_wr_complete(build(&pair, 1)));
	exchange(&pair, 1);
	expect_empty(&pair, pair.send_cq);
}

void posting_cases(enum provider provider)
{
	run_case("inline/one-byte-over/post", one_byte_over, false);
	run_case("inline/one-byte-over/builder", one_byte_over, true);
	run_case("list/bad-send", bad_send, 0);
	run_case("list/bad-receive", bad_receive, false);
	run_case("list/bad-shared-receive", bad_receive, true);
	run_case("batch/aborted", nothing_posted, ABORTED);
	run_case("batch/bad-list", nothing_posted, BAD_LIST);
	run_case("batch/too-long", nothing_posted, TOO_LONG);
	if (provider == RXE_PROVIDER)
		return;
	run_case("inline/granted-or-refused", inline_sizes, 944);
	run_case("list/too-many-receives", too_many_receives, false);
	run_case("list/too-many-shared-receives", too_many_receives, true);
	run_case("batch/no-address", no_address, 0);
}
