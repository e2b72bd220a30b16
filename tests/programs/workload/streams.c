// SPDX-License-Identifier: GPL-2.0
/* The rate of small sends, of which as many are in flight however many QPs share them. */
#include <stdio.h>

#include "workload.h"

#define IN_FLIGHT	1000
#define BATCH		16
#define POLLS_PER_LOOK	64

/* Has one message in flight, on a QP that is connected to itself. */
static struct stream {
	struct ibv_qp *qp;
	uint64_t number;
	int completions_owed;
} streams[IN_FLIGHT];

/* For each stream, its source and then its target. */
static struct ibv_mr *buffers;

static void send_next(struct stream *stream)
{
	struct message *source = (struct message *)buffers->addr + 2 * (stream - streams);

	stream->number += IN_FLIGHT;
	stream->completions_owed = 2;
	post_receive(stream->qp, buffers, source + 1);
	post_message(stream->qp, buffers, source, stream->number);
}

/* Returns whether @wc was the last completion of a message. */
static bool take(const struct ibv_wc *wc)
{
	struct stream *stream = &streams[((struct message *)wc->wr_id -
					  (struct message *)buffers->addr) / 2];

	check(!wc->status, "a request ended with '%s'", ibv_wc_status_str(wc->status));
	if (wc->opcode == IBV_WC_RECV)
		expect_number(wc, stream->number);
	if (--stream->completions_owed)
		return false;
	send_next(stream);
	return true;
}

/* Returns the messages per second. */
static double keep_busy(struct ibv_cq *cq, double seconds)
{
	double start = now();
	uint64_t messages = 0;

	for (unsigned int polls = 1; polls % POLLS_PER_LOOK || now() < start + seconds; polls++) {
		struct ibv_wc wc[BATCH];
		int count = ibv_poll_cq(cq, BATCH, wc);

		check(count >= 0, "polling failed");
		for (int i = 0; i < count; i++)
			messages += take(&wc[i]);
	}
	return messages / (now() - start);
}

void time_sends(unsigned long qps)
{
	struct ibv_cq *cq = CREATE(ibv_create_cq(context, 2 * IN_FLIGHT, NULL, NULL, 0));
	double rate;

	check(IN_FLIGHT % qps == 0, "the number of QPs must divide %d", IN_FLIGHT);
	buffers = create_messages(2 * IN_FLIGHT);
	for (unsigned long i = 0; i < IN_FLIGHT; i++) {
		streams[i].number = i;
		streams[i].qp = i < qps ? create_looped_qp(cq, IN_FLIGHT / qps) : streams[i % qps].qp;
	}
	for (int i = 0; i < IN_FLIGHT; i++)
		send_next(&streams[i]);
	/* The first use of each page costs more than its messages. */
	keep_busy(cq, 0.3);
	rate = keep_busy(cq, 1);
	for (int i = 0; i < IN_FLIGHT; i++)
		check(streams[i].number >= 2 * IN_FLIGHT, "a QP has made no progress");
	printf("= rate %.0f\n", rate);
}
