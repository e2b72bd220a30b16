// SPDX-License-Identifier: GPL-2.0
/*
 * Messages whose senders sleep until a completion event, sent just as the
 * device goes to sleep. Nothing polls on a timer, so one lost wakeup, on either
 * side, stops a sender for good.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "workload.h"

/* Twice as long as rdma-emu stays awake for want of work. */
#define MAX_GAP_SECONDS	400e-6
#define MAX_SENDERS	3
#define DEPTH		16

/* Passes messages back and forth between two QPs, one at a time. */
static struct sender {
	pthread_t thread;
	struct ibv_qp *qp[2];
	uint64_t messages, sent, received;
} senders[MAX_SENDERS];

/* Each sender takes whatever completions it finds, for all of them. */
static struct ibv_cq *cq;
/* A message for each sender to send from, and two to receive into. */
static struct ibv_mr *outbox, *inbox;

/* Guards the counts. No verb is called under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static uint64_t events;

/* Adds to a count, and returns what it was. */
static uint64_t count(uint64_t *counter, int more)
{
	uint64_t old;

	pthread_mutex_lock(&lock);
	old = *counter;
	*counter += more;
	pthread_mutex_unlock(&lock);
	if (more)
		pthread_cond_broadcast(&news);
	return old;
}

static void *count_events(void *channel)
{
	while (next_cq_event(channel, -1))
		count(&events, 1);
	return NULL;
}

static void take_message(const struct ibv_wc *wc)
{
	uint64_t label = received_number(wc), number = label / MAX_SENDERS;
	struct sender *sender = &senders[label % MAX_SENDERS];
	struct ibv_qp *qp = sender->qp[!(number % 2)];

	if (!qp || qp->qp_num != wc->qp_num)
		errx(EXIT_FAILURE, "a message came to the wrong QP");
	post_receive(qp, inbox, (void *)wc->wr_id);
	if (count(&sender->received, 1) != number)
		errx(EXIT_FAILURE, "a message was lost or repeated");
}

static void take_completions(void)
{
	struct ibv_wc wc;

	while (poll_one(cq, &wc)) {
		if (wc.opcode == IBV_WC_RECV)
			take_message(&wc);
		else
			count(&senders[(struct message *)wc.wr_id -
				       (struct message *)outbox->addr].sent, 1);
	}
}

/* Returns the count of events before the one that it asks for. */
static uint64_t arm(void)
{
	uint64_t before = count(&events, 0);

	MUST(ibv_req_notify_cq(cq, 0));
	return before;
}

static bool is_over(struct sender *sender, uint64_t number)
{
	return count(&sender->sent, 0) > number && count(&sender->received, 0) > number;
}

/* Sleeps until an event has come, or others have taken both completions of the message. */
static void await_news(struct sender *sender, uint64_t number, uint64_t events_before)
{
	struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE_SECONDS };

	pthread_mutex_lock(&lock);
	while (events == events_before && (sender->sent <= number || sender->received <= number))
		if (pthread_cond_timedwait(&news, &lock, &deadline))
			errx(EXIT_FAILURE, "a wakeup was lost");
	pthread_mutex_unlock(&lock);
}

static void *send_all(void *argument)
{
	struct sender *sender = argument;
	int index = sender - senders;
	unsigned short seed[3] = { index };

	for (uint64_t number = 0; number < sender->messages; number++) {
		/* This doorbell starts the device's patience. */
		uint64_t events_before = arm();
		double end_of_gap = now() + MAX_GAP_SECONDS * erand48(seed);

		while (now() < end_of_gap)
			;
		post_message(sender->qp[number % 2], outbox, (struct message *)outbox->addr + index,
			     number * MAX_SENDERS + index);
		while (!is_over(sender, number)) {
			await_news(sender, number, events_before);
			take_completions();
			if (is_over(sender, number))
				break;
			events_before = arm();
			take_completions();
		}
	}
	return NULL;
}

static void run_senders(int how_many, struct ibv_srq *srq, unsigned long round_trips)
{
	struct ibv_comp_channel *channel = CREATE(ibv_create_comp_channel(context));
	struct sender *sender, *last = senders + how_many;
	struct message *slot;
	uint64_t received = 0;
	pthread_t counter;

	cq = CREATE(ibv_create_cq(context, DEPTH, NULL, channel, 0));
	outbox = create_messages(how_many);
	inbox = create_messages(2 * how_many);
	slot = inbox->addr;
	for (sender = senders; sender < last; sender++) {
		sender->messages = 2 * ((round_trips + how_many - 1) / how_many);
		for (int i = 0; i < 2; i++)
			sender->qp[i] = create_qp(cq, cq, srq, DEPTH);
		connect_qps(sender->qp[0], sender->qp[1]);
		for (int i = 0; i < 2; i++)
			post_receive(sender->qp[i], inbox, slot++);
	}
	MUST(pthread_create(&counter, NULL, count_events, channel));
	for (sender = senders; sender < last; sender++)
		MUST(pthread_create(&sender->thread, NULL, send_all, sender));
	for (sender = senders; sender < last; sender++) {
		MUST(pthread_join(sender->thread, NULL));
		received += count(&sender->received, 0);
	}
	printf("%lu round trips, %lu events\n", received / 2, count(&events, 0));
}

void wake_one_sender(unsigned long round_trips)
{
	run_senders(1, NULL, round_trips);
}

void wake_sharing_senders(unsigned long round_trips)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };

	run_senders(MAX_SENDERS, CREATE(ibv_create_srq(pd, &attr)), round_trips);
}
