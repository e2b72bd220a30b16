// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. */
#include "cases.h"

#define LENGTH	5001

static void open_shared(void)
{
	create_pair((struct setup){ .type = IBV_QPT_RC, .qps = MAX_QPS, .srq = true });
	for (int i = 0; i < MAX_QPS; i++) {
		use_qp(i);
		connect_pair(default_path());
	}
}

static struct layout buffer(int index)
{
	return scattered(3 + index * 6001, LENGTH);
}

static void post_buffers(int count)
{
	for (int i = 0; i < count; i++)
		post_recv(responder, i, buffer(i));
}

static void consume(int index, uint64_t seed)
{
	struct work work = request_for(IBV_WR_SEND, seed, scattered(77, LENGTH), 0);

	fill_data(requester, work.layout, seed);
	post_send(requester, work);
	expect_received(index, &work, LENGTH);
	expect_sent(&work);
	expect_data(responder, buffer(index), seed);
}

/* Two QPs take the buffers in the order of posting, while the ring wraps. */
static void shared(struct variant v)
{
	open_shared();
	for (int round = 0; round < 5; round++) {
		post_buffers(7);
		for (int i = 0; i < 7; i++) {
			use_qp(i % MAX_QPS);
			consume(i, round * 7 + i);
		}
		verify_memory();
	}
}

static void limit(struct variant v)
{
	open_shared();
	post_buffers(4);
	set_srq_limit(responder, 3);
	consume(0, 1);
	expect_no_async_event(responder, IBV_EVENT_SRQ_LIMIT_REACHED);
	consume(1, 2);
	expect_async_event(responder, IBV_EVENT_SRQ_LIMIT_REACHED);
	consume(2, 3);
	expect_no_async_event(responder, IBV_EVENT_SRQ_LIMIT_REACHED);
}

/* A QP that fails says so, and leaves the shared buffers to the other. */
static void last_wqe(struct variant v)
{
	open_shared();
	post_buffers(1);
	use_qp(1);
	set_state(responder, IBV_QPS_ERR);
	expect_async_event(responder, IBV_EVENT_QP_LAST_WQE_REACHED);
	use_qp(0);
	consume(0, 1);
}

void srq_cases(void)
{
	run_case(shared, PLAIN, "srq/shared");
	run_case(limit, PLAIN, "srq/limit");
	run_case(last_wqe, PLAIN, "srq/last-wqe");
}
