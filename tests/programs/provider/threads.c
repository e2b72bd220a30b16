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
