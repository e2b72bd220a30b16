// SPDX-License-Identifier: GPL-2.0
/* CQs and SRQs that change their size, with entries in them that wrap around the ring. */
#include "cases.h"

#define WAITING	7
#define LARGE	200
#define SMALL	8

/* Leaves either ring three entries short of its end, and returns the next message's number. */
static int advance(struct pair *pair)
{
	int id;

	for (id = 0; id < 2 * DEPTH - 3; id++) {
		deliver_numbered(pair, id, 1);
		expect_numbered(pair, id);
	}
	return id;
}

static void resized_cq(int size)
{
	struct pair pair = OPEN_PAIR();
	int first = advance(&pair);

	deliver_numbered(&pair, first, WAITING);
	MUST(ibv_req_notify_cq(pair.recv_cq, true));
	REFUSES(EINVAL, ibv_resize_cq(pair.recv_cq, 2));
	REFUSES(EINVAL, ibv_resize_cq(pair.recv_cq, pair.device->limits.max_cqe + 1));
	MUST(ibv_resize_cq(pair.recv_cq, size));
	check(pair.recv_cq->cqe >= size && pair.recv_cq->cqe < 2 * size, "the CQ has %d entries",
	      pair.recv_cq->cqe);
	deliver_numbered(&pair, first + WAITING, size - WAITING);
	for (int id = first; id < first + size; id++)
		expect_numbered(&pair, id);
	expect_empty(&pair, pair.recv_cq);

	/* It is still armed. */
	receive_numbered(&pair, 0);
	submit_send(pair.sender, &(struct ibv_send_wr){
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SOLICITED,
	});
	check(next_cq_event(pair.channel, PATIENCE_US / 1000) == pair.recv_cq, "no event came");
}

static int try_resize_srq(struct ibv_srq *srq, int size)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = size }, IBV_SRQ_MAX_WR);
}

static void resized_srq(int size)
{
	struct pair pair = OPEN_PAIR(.srq = true);
	int first = advance(&pair);
	struct ibv_srq_attr attr;

	for (int id = first; id < first + WAITING; id++)
		receive_numbered(&pair, id);
	REFUSES(EINVAL, try_resize_srq(pair.srq, 2));
	REFUSES(EINVAL, try_resize_srq(pair.srq, pair.device->limits.max_srq_wr + 1));
	MUST(try_resize_srq(pair.srq, size));
	MUST(ibv_query_srq(pair.srq, &attr));
	check((int)attr.max_wr >= size && (int)attr.max_wr < 2 * size, "the SRQ has %u entries",
	      attr.max_wr);
	for (int id = first + WAITING; id < first + size; id++)
		receive_numbered(&pair, id);
	for (int id = first; id < first + size; id++) {
		send_numbered(&pair, id);
		expect_id(&pair, pair.send_cq, id);
		expect_numbered(&pair, id);
	}
}

static void bad_limit_with_size(int unused)
{
	struct ibv_srq_attr attr = { .max_wr = SMALL, .srq_limit = DEPTH };
	struct pair pair = OPEN_PAIR(.srq = true);

	receive_numbered(&pair, 0);
	REFUSES(EINVAL, ibv_modify_srq(pair.srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
	send_numbered(&pair, 0);
	expect_numbered(&pair, 0);
}

void resizing_cases(enum provider provider)
{
	run_case("resize/cq/larger", resized_cq, LARGE);
	run_case("resize/cq/smaller", resized_cq, SMALL);
	run_case("resize/srq/larger", resized_srq, LARGE);
	run_case("resize/srq/smaller", resized_srq, SMALL);
	if (provider != RXE_PROVIDER)
		run_case("resize/srq/bad-limit", bad_limit_with_size, 0);
}
