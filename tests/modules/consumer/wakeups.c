// SPDX-License-Identifier: GPL-2.0
/*
 * Messages whose senders sleep until a completion event, sent just as the
 * device goes to sleep. Nothing polls on a timer, so one lost wakeup, on either
 * side, stops a sender for good.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/prandom.h>

#include "fixture.h"

/* How long rdma-emu stays awake for want of work, unless it sleeps at once. */
#define DEVICE_WAIT_NS	(200 * NSEC_PER_USEC)
#define MAX_SENDERS	3

static unsigned int round_trips = 1000;
module_param(round_trips, uint, 0);
MODULE_PARM_DESC(round_trips, "Round trips of one sender in the wakeups suite");

static unsigned int shared_trips = 1000;
module_param(shared_trips, uint, 0);
MODULE_PARM_DESC(shared_trips, "Round trips of those that share their queues, in all");

/* Passes messages back and forth between two QPs, one at a time. */
struct sender {
	struct work_struct work;
	struct hub *hub;
	struct end *end[2];
	struct rnd_state random;
	unsigned int messages;
	atomic_t sent, received;
};

struct message {
	u32 sender, number;
};

/* What senders share. Each takes whatever completions it finds, for all of them. */
struct hub {
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct buffer *inbox;
	struct sender senders[MAX_SENDERS];
	int count;
	atomic_t events;
	wait_queue_head_t news;
	const char *failure;
};

static void require(struct hub *hub, bool condition, const char *failure)
{
	if (!condition)
		cmpxchg(&hub->failure, NULL, failure);
}

static void on_completion(struct ib_cq *cq, void *context)
{
	struct hub *hub = context;

	atomic_inc(&hub->events);
	wake_up_all(&hub->news);
}

/* A receive's ID is its slot in the inbox. */
static void offer_slot(struct hub *hub, struct ib_qp *qp, u64 slot)
{
	struct ib_sge sge = slice(hub->inbox, slot * sizeof(struct message),
				  sizeof(struct message));
	struct ib_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	require(hub, !(hub->srq ? ib_post_srq_recv(hub->srq, &wr, NULL) :
				  ib_post_recv(qp, &wr, NULL)), "a receive was refused");
}

static void take_message(struct hub *hub, const struct ib_wc *wc)
{
	struct message message = ((struct message *)hub->inbox->actual)[wc->wr_id];
	struct sender *sender = &hub->senders[message.sender % hub->count];

	offer_slot(hub, wc->qp, wc->wr_id);
	require(hub, wc->qp == sender->end[!(message.number % 2)]->qp,
		"a message came to the wrong QP");
	require(hub, atomic_fetch_inc(&sender->received) == message.number,
		"a message was lost or repeated");
}

static void take_completions(struct hub *hub)
{
	struct ib_wc wc;

	while (ib_poll_cq(hub->cq, 1, &wc) > 0) {
		if (wc.status)
			require(hub, false, ib_wc_status_msg(wc.status));
		else if (wc.opcode == IB_WC_RECV)
			take_message(hub, &wc);
		else
			atomic_inc(&hub->senders[wc.wr_id].sent);
		wake_up_all(&hub->news);
	}
}

/* Returns the count of events before the one that it asks for. */
static int arm(struct hub *hub)
{
	int events = atomic_read_acquire(&hub->events);

	require(hub, !ib_req_notify_cq(hub->cq, IB_CQ_NEXT_COMP), "arming failed");
	return events;
}

static bool is_over(struct sender *sender, unsigned int number)
{
	return READ_ONCE(sender->hub->failure) ||
	       (atomic_read(&sender->sent) > number && atomic_read(&sender->received) > number);
}

/* A third of the gaps are of any length. The rest end near a moment when the device may sleep. */
static u32 random_gap(struct sender *sender)
{
	u32 kind = prandom_u32_state(&sender->random) % 3;
	u32 any = prandom_u32_state(&sender->random) % (2 * DEVICE_WAIT_NS);

	return kind == 2 ? any : kind * DEVICE_WAIT_NS + any / 10;
}

static void send_message(struct sender *sender, unsigned int number)
{
	struct end *from = sender->end[number % 2];
	struct hub *hub = sender->hub;
	struct message message = { sender - hub->senders, number };
	struct ib_sge sge = slice(from->scratch, 0, sizeof(message));
	struct ib_rdma_wr nothing = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct ib_send_wr wr = {
		.wr_id = message.sender,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};
	int events = arm(hub);

	memcpy(from->scratch->actual, &message, sizeof(message));
	/* The empty write has the device watch this ring, and starts its patience. */
	require(hub, !ib_post_send(from->qp, &nothing.wr, NULL), "a write was refused");
	ndelay(random_gap(sender));
	require(hub, !ib_post_send(from->qp, &wr, NULL), "a send was refused");

	while (!is_over(sender, number)) {
		long left = wait_event_timeout(hub->news, atomic_read(&hub->events) != events ||
					       is_over(sender, number), PATIENCE);

		require(hub, left, "a wakeup was lost");
		take_completions(hub);
		if (is_over(sender, number))
			break;
		events = arm(hub);
		take_completions(hub);
	}
}

static void send_all(struct work_struct *work)
{
	struct sender *sender = container_of(work, struct sender, work);

	for (unsigned int n = 0; n < sender->messages && !READ_ONCE(sender->hub->failure); n++)
		send_message(sender, n);
}

KUNIT_DEFINE_ACTION_WRAPPER(destroy_cq, ib_destroy_cq, struct ib_cq *);

static struct hub *create_hub(struct kunit *test, int count)
{
	struct hub *hub = kunit_kzalloc(test, sizeof(*hub), GFP_KERNEL);
	struct ib_cq_init_attr attr = { .cqe = 4 * QUEUE_DEPTH };

	KUNIT_ASSERT_NOT_NULL(test, hub);
	hub->count = count;
	init_waitqueue_head(&hub->news);
	hub->cq = ib_create_cq(fixture(test)->device, on_completion, NULL, hub, &attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, hub->cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_cq, hub->cq), 0);
	return hub;
}

static void run_senders(struct kunit *test, struct hub *hub, unsigned int trips)
{
	struct end_options options = {
		.type = IB_QPT_RC,
		.srq = hub->srq,
		.send_cq = hub->cq,
		.recv_cq = hub->cq,
	};
	struct sender *sender, *last = hub->senders + hub->count;
	int slot = 0;

	/* Any end's memory will do. */
	hub->inbox = create_end(test, options)->scratch;
	for (sender = hub->senders; sender < last; sender++) {
		sender->hub = hub;
		sender->messages = 2 * DIV_ROUND_UP(trips, hub->count);
		prandom_seed_state(&sender->random, slot);
		for (int i = 0; i < 2; i++)
			sender->end[i] = create_end(test, options);
		connect_ends(test, sender->end[0], sender->end[1]);
		for (int i = 0; i < 2; i++)
			offer_slot(hub, sender->end[i]->qp, slot++);
		INIT_WORK(&sender->work, send_all);
	}
	for (sender = hub->senders; sender < last; sender++)
		queue_work(system_dfl_wq, &sender->work);
	for (sender = hub->senders; sender < last; sender++) {
		/* A long flush would be reported as a hung task. */
		while (work_busy(&sender->work))
			msleep(100);
		flush_work(&sender->work);
		KUNIT_EXPECT_EQ(test, atomic_read(&sender->sent), sender->messages);
		KUNIT_EXPECT_EQ(test, atomic_read(&sender->received), sender->messages);
	}
	KUNIT_EXPECT_NULL_MSG(test, hub->failure, "%s", hub->failure);
}

static void one_sender(struct kunit *test)
{
	run_senders(test, create_hub(test, 1), round_trips);
}

static void shared_cq_and_srq(struct kunit *test)
{
	struct hub *hub = create_hub(test, MAX_SENDERS);

	hub->srq = open_srq(test, NULL);
	run_senders(test, hub, shared_trips);
}

static struct kunit_case wakeup_cases[] = {
	KUNIT_CASE_SLOW(one_sender),
	KUNIT_CASE_SLOW(shared_cq_and_srq),
	{}
};

static struct kunit_suite wakeup_suite = {
	.name = "wakeups",
	.init = fixture_init,
	.test_cases = wakeup_cases,
};

kunit_test_suite(wakeup_suite);
