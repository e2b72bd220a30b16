// SPDX-License-Identifier: GPL-2.0
/* A QP's completions are its own, though another has the same number before or after it. */
#include <pthread.h>
#include <sys/syscall.h>

#include "cases.h"

static const struct ibv_qp_cap small = { 1, 1, 1, 1, 0 };
static struct pair pair;
static atomic_int destroyer;

static void *destroy_qp(void *qp)
{
	destroyer = gettid();
	MUST(ibv_destroy_qp(qp));
	return NULL;
}

/* Its only sleep in a futex is for the acknowledgement of events. */
static bool destroyer_is_held_up(void)
{
	char path[64];
	int call;
	FILE *file;

	if (!destroyer)
		return false;
	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", destroyer);
	file = CREATE(fopen(path, "r"));
	/* A thread that runs has a word there. */
	if (fscanf(file, "%d", &call) != 1)
		call = -1;
	fclose(file);
	return call == SYS_futex;
}

/* The device reuses numbers in the order of their release, so this goes through them all. */
static struct ibv_qp *qp_numbered(uint32_t one, uint32_t other)
{
	for (;;) {
		struct ibv_qp *qp = CREATE(try_extra_qp(&pair, IBV_QPT_RC, NULL, small));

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
	for (int64_t began = now_us(); !destroyer_is_held_up();)
		keep_waiting(began, "ibv_destroy_qp() to leave the kernel");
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

static void number_of_an_xrc_target(int unused)
{
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_XRC_RECV };
	struct ibv_qp *initiator, *target;
	struct ibv_qp_attr path;
	uint32_t number;

	pair = OPEN_PAIR();
	path = own_path(pair.device, RNR_1_MS);
	attr.xrcd = CREATE(try_open_xrcd(pair.device->context, -1));
	target = CREATE(try_create_qp(attr));
	initiator = CREATE(try_extra_qp(&pair, IBV_QPT_XRC_SEND, NULL, small));
	connect_qp(target, initiator, path);
	connect_qp(initiator, target, path);
	send_by_xrc(&pair, initiator, receive_by_xrc(&pair, attr.xrcd, 0), 0);

	number = target->qp_num;
	MUST(ibv_destroy_qp(target));
	MUST(ibv_destroy_qp(qp_numbered(number, number)));
	check(poll_cq(pair.recv_cq, &(struct ibv_wc){}), "the new QP took the target's completion");
}

void slow_cases(void)
{
	run_case("numbers/ending-qp", number_of_an_ending_qp, 0);
	run_case("numbers/xrc-target", number_of_an_xrc_target, 0);
}
