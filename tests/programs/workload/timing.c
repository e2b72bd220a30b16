// SPDX-License-Identifier: GPL-2.0
/* Measurements. Each prints its figure as "= seconds VALUE", and checks what it moves. */
#include <stdio.h>
#include <unistd.h>

#include "workload.h"

#define DEPTH		16
#define MANY_QPS	1000
#define LARGE_REGION	(256 << 20)
#define REGISTRATIONS	16
#define TRIPS_PER_LOOK	64

/* Two connected QPs, and a CQ for their sends and one for their receives. */
struct pair {
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_qp *qp[2];
};

static struct pair create_cqs(void)
{
	return (struct pair){
		.send_cq = CREATE(ibv_create_cq(context, DEPTH, NULL, NULL, 0)),
		.recv_cq = CREATE(ibv_create_cq(context, DEPTH, NULL, NULL, 0)),
	};
}

static struct pair create_pair(struct pair cqs)
{
	for (int i = 0; i < 2; i++)
		cqs.qp[i] = create_qp(cqs.send_cq, cqs.recv_cq, NULL, DEPTH);
	connect_qps(cqs.qp[0], cqs.qp[1]);
	return cqs;
}

/* Sends message @number from one end, out of @source and into @target, which are in @mr. */
static void pass(const struct pair *pair, uint64_t number, struct ibv_mr *mr,
		 struct message *source, struct message *target)
{
	int from = number % 2;
	struct ibv_wc wc;

	post_receive(pair->qp[!from], mr, target);
	post_message(pair->qp[from], mr, source, number);
	wc = busy_wait(pair->recv_cq);
	expect_number(&wc, number);
	busy_wait(pair->send_cq);
}

static void round_trip(const struct pair *pair, uint64_t trip, struct ibv_mr *mr)
{
	struct message *messages = mr->addr;

	pass(pair, 2 * trip, mr, messages, messages + 1);
	pass(pair, 2 * trip + 1, mr, messages, messages + 1);
}

static void print_seconds(double seconds)
{
	printf("= seconds %.9f\n", seconds);
}

/* The mean over a second. */
void time_round_trips(void)
{
	struct pair pair = create_pair(create_cqs());
	struct ibv_mr *mr = create_messages(2);
	double start = now();
	uint64_t trips = 0;

	while (trips % TRIPS_PER_LOOK || now() < start + 1)
		round_trip(&pair, trips++, mr);
	print_seconds((now() - start) / trips);
}

/* Returns how long it took to create and connect the QPs. Then each has carried a message. */
static double open_many(struct pair *pairs)
{
	struct ibv_mr *mr = create_messages(2);
	struct pair cqs = create_cqs();
	double seconds = -now();

	for (int i = 0; i < MANY_QPS / 2; i++)
		pairs[i] = create_pair(cqs);
	seconds += now();
	for (int i = 0; i < MANY_QPS / 2; i++)
		round_trip(&pairs[i], i, mr);
	return seconds;
}

void time_qps(void)
{
	static struct pair pairs[MANY_QPS / 2];
	double seconds = open_many(pairs);

	seconds -= now();
	for (int i = 0; i < MANY_QPS; i++)
		MUST(ibv_destroy_qp(pairs[i / 2].qp[i % 2]));
	print_seconds(seconds + now());
}

void hold_qps(void)
{
	static struct pair pairs[MANY_QPS / 2];

	open_many(pairs);
	puts("holding");
	fflush(stdout);
	pause();
}

/* The mean of several, as one is short enough for a timer's tick to show. */
void time_registration(void)
{
	const size_t count = LARGE_REGION / sizeof(struct message);
	struct pair pair = create_pair(create_cqs());
	struct message *messages = map_pages(LARGE_REGION);
	double seconds = 0;

	for (int i = 0; i < REGISTRATIONS; i++) {
		double start = now();
		struct ibv_mr *mr = register_memory(messages, LARGE_REGION);

		seconds += now() - start;
		/* A sample of the pages, from both ends. */
		for (size_t at = i; at < count; at += count / 32 + 1)
			pass(&pair, at, mr, messages + at, messages + count - 1 - at);
		MUST(ibv_dereg_mr(mr));
	}
	print_seconds(seconds / REGISTRATIONS);
}
