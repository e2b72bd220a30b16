// SPDX-License-Identifier: GPL-2.0
/* Threads that share queues. */
#include <pthread.h>
#include <sched.h>

#include "cases.h"

#define THREADS		4
#define BURST		(DEPTH / THREADS)
#define MESSAGES	(PAIR_HALF / WORD)

static struct pair pair;
static atomic_int next_id, running = THREADS;
static atomic_char sent[MESSAGES], received[MESSAGES], arrived[MESSAGES];

static void send_id(uint64_t id)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair.sender);
	struct ibv_sge sge = span(pair.mr, id * WORD, WORD);
	struct ibv_send_wr wr = {
		.wr_id = id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	*outbox(&pair, id) = id;
	if (id % 2) {
		submit_send(pair.sender, &wr);
		return;
	}
	ibv_wr_start(qp);
	qp->wr_id = id;
	qp->wr_flags = wr.send_flags;
	ibv_wr_send(qp);
	/* Even on one CPU, the others then meet a request that is half built. Soft-RoCE spins. */
	if (id % 8 == 0 && pair.device->provider != RXE_PROVIDER)
		sched_yield();
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	MUST(ibv_wr_complete(qp));
}

static uint64_t take(struct ibv_cq *cq)
{
	int64_t began = now_us();
	struct ibv_wc wc;

	while (!poll_cq(cq, &wc))
		keep_waiting(began, "a completion");
	check(!wc.status && wc.wr_id < MESSAGES, "a request ended with '%s'",
	      ibv_wc_status_str(wc.status));
	return wc.wr_id;
}

/* Each takes as many completions as it causes, whoever's they are, so no queue overflows. */
static void *work(void *unused)
{
	for (uint64_t first; (first = atomic_fetch_add(&next_id, BURST)) < MESSAGES;) {
		for (int i = 0; i < BURST; i++) {
			receive_numbered(&pair, first + i);
			send_id(first + i);
		}
		for (int i = 0; i < BURST; i++) {
			uint64_t slot = take(pair.recv_cq);

			check(*inbox(&pair, slot) < MESSAGES, "a message is corrupt");
			received[slot]++;
			arrived[*inbox(&pair, slot)]++;
			sent[take(pair.send_cq)]++;
		}
	}
	running--;
	return NULL;
}

static void keep_resizing(void)
{
	for (int round = 0; running; round++, usleep(2000)) {
		struct ibv_srq_attr attr = { .max_wr = DEPTH << round % 3 };

		MUST(ibv_resize_cq(pair.recv_cq, attr.max_wr));
		MUST(ibv_modify_srq(pair.srq, &attr, IBV_SRQ_MAX_WR));
	}
}

/* All post to one QP and one SRQ, and poll the same CQs. */
static void crowd(int resize)
{
	pthread_t threads[THREADS];

	pair = OPEN_PAIR(.srq = true, .send_ops = IBV_QP_EX_WITH_SEND);
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_create(&threads[i], NULL, work, NULL));
	if (resize)
		keep_resizing();
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_join(threads[i], NULL));
	for (size_t id = 0; id < MESSAGES; id++)
		check(sent[id] == 1 && received[id] == 1 && arrived[id] == 1,
		      "message %zu was sent %d times and arrived %d; its buffer was used %d", id,
		      sent[id], arrived[id], received[id]);
}

void thread_cases(enum provider provider)
{
	if (provider == RXE_PROVIDER)
		run_case("threads/one-qp-srq-and-cq", crowd, false);
	else
		run_case("threads/one-qp-srq-and-cq-resized-meanwhile", crowd, true);
}

static void *destroy_qp(void *qp)
{
	MUST(ibv_destroy_qp(qp));
	return NULL;
}

/* The device reuses numbers in the order of their release, so this goes through them all. */
static struct ibv_qp *qp_numbered(uint32_t one, uint32_t other)
{
	const struct ibv_qp_cap cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_recv_sge = 1 };

	for (;;) {
		struct ibv_qp *qp = CREATE(try_extra_qp(&pair, IBV_QPT_RC, NULL, cap));

		if (qp->qp_num == one || qp->qp_num == other)
			return qp;
		MUST(ibv_destroy_qp(qp));
	}
}

/* An event that is not acknowledged holds ibv_destroy_qp() up, with the QP's number free. */
static void number_of_an_ending_qp(int unused)
{
	uint32_t ending, released_later;
	struct ibv_async_event event;
	struct ibv_qp *successor;
	pthread_t thread;

	pair = OPEN_PAIR(.srq = true);
	ending = pair.receiver->qp_num;
	released_later = pair.sender->qp_num;
	MUST(try_set_state(pair.receiver, IBV_QPS_ERR));
	check(is_readable(pair.device->context->async_fd, PATIENCE_US / 1000), "no event came");
	MUST(ibv_get_async_event(pair.device->context, &event));
	MUST(pthread_create(&thread, NULL, destroy_qp, pair.receiver));
	usleep(200000);
	MUST(ibv_destroy_qp(pair.sender));

	successor = qp_numbered(ending, released_later);
	connect_qp(successor, successor, own_path(pair.device, 1));
	post_recv(successor, span(pair.mr, 0, WORD));
	MUST(ibv_req_notify_cq(pair.recv_cq, false));
	MUST(try_set_state(successor, IBV_QPS_ERR));
	check(next_cq_event(pair.channel, PATIENCE_US / 1000), "the receive was not flushed");

	ibv_ack_async_event(&event);
	MUST(pthread_join(thread, NULL));
	check(poll_cq(pair.recv_cq, &(struct ibv_wc){}), "the old QP took the new one's completion");
}

void slow_cases(void)
{
	run_case("threads/number-of-an-ending-qp", number_of_an_ending_qp, 0);
}
