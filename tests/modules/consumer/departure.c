// SPDX-License-Identifier: GPL-2.0
/* A consumer that has traffic in flight when its device is taken away. */
#include <linux/module.h>

#include "fixture.h"

#define STREAMS	4
#define LENGTH	5000
#define SLOT	6000

static bool streaming;
module_param(streaming, bool, 0400);
MODULE_PARM_DESC(streaming, "Tells that the device may be removed now");

static DECLARE_COMPLETION(warmed_up);
static DECLARE_COMPLETION(departing);
static DECLARE_COMPLETION(released);
static struct ib_device *watched;

/* Each of its requests is posted again when it succeeds. */
struct stream {
	struct ib_cqe sent, received;
	struct end *from, *to;
	struct ib_sge source, target;
	atomic_t outstanding, messages;
};

/* Keeps a request from being posted behind the drain. */
static DEFINE_SPINLOCK(posting_lock);
static bool stopped;

static void post(struct stream *stream, bool send)
{
	struct ib_recv_wr receive = {
		.wr_cqe = &stream->received,
		.sg_list = &stream->target,
		.num_sge = 1,
	};
	struct ib_send_wr message = {
		.wr_cqe = &stream->sent,
		.sg_list = &stream->source,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
	};

	guard(spinlock)(&posting_lock);
	if (stopped)
		return;
	/* A refusal leaves the count too high, which fails the case. */
	atomic_inc(&stream->outstanding);
	if (send)
		ib_post_send(stream->from->qp, &message, NULL);
	else
		ib_post_recv(stream->to->qp, &receive, NULL);
}

static void on_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct stream *stream = container_of(wc->wr_cqe, struct stream, sent);

	if (wc->status == IB_WC_SUCCESS)
		post(stream, true);
	atomic_dec(&stream->outstanding);
}

static void on_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct stream *stream = container_of(wc->wr_cqe, struct stream, received);

	if (wc->status == IB_WC_SUCCESS) {
		post(stream, false);
		if (atomic_inc_return(&stream->messages) == QUEUE_DEPTH)
			complete(&warmed_up);
	}
	atomic_dec(&stream->outstanding);
}

static int on_add(struct ib_device *device)
{
	return device == watched ? 0 : -EOPNOTSUPP;
}

static void on_remove(struct ib_device *device, void *data)
{
	complete(&departing);
	wait_for_completion(&released);
}

static struct ib_client client = { .name = "departure", .add = on_add, .remove = on_remove };

static void release(void *unused)
{
	complete(&released);
	if (watched)
		ib_unregister_client(&client);
}

/* Actions run in reverse, so the removal goes on once the fixture has let go of everything. */
static int departure_init(struct kunit *test)
{
	return kunit_add_action(test, release, NULL) ?: fixture_init(test);
}

static void under_traffic(struct kunit *test)
{
	struct end_options options = {
		.type = IB_QPT_RC,
		.signal_all = true,
		.use_poll = true,
		.poll = IB_POLL_WORKQUEUE,
	};
	struct stream *streams = kunit_kcalloc(test, STREAMS, sizeof(*streams), GFP_KERNEL);
	struct end *a = create_end(test, options), *b = create_end(test, options);

	KUNIT_ASSERT_NOT_NULL(test, streams);
	connect_ends(test, a, b);
	watched = fixture(test)->device;
	if (ib_register_client(&client))
		watched = NULL;
	KUNIT_ASSERT_NOT_NULL(test, watched);

	fill(a->scratch, 0, LENGTH, 1);
	for (int i = 0; i < STREAMS; i++) {
		streams[i] = (struct stream){
			.sent.done = on_sent,
			.received.done = on_received,
			.from = a,
			.to = b,
			.source = slice(a->scratch, 0, LENGTH),
			.target = slice(b->scratch, i * SLOT, SLOT),
		};
		expect_data(b->scratch, i * SLOT, LENGTH, 1);
		post(&streams[i], false);
		post(&streams[i], true);
	}
	for (int i = 0; i < STREAMS; i++)
		KUNIT_EXPECT_GT(test, wait_for_completion_timeout(&warmed_up, PATIENCE), 0);
	WRITE_ONCE(streaming, true);
	KUNIT_EXPECT_GT(test, wait_for_completion_timeout(&departing, 6 * PATIENCE), 0);

	for (int i = 0; i < STREAMS; i++)
		KUNIT_EXPECT_GT(test, atomic_read(&streams[i].outstanding), 0);
	scoped_guard(spinlock, &posting_lock)
		stopped = true;
	ib_drain_qp(a->qp);
	ib_drain_qp(b->qp);
	for (int i = 0; i < STREAMS; i++)
		KUNIT_EXPECT_EQ(test, atomic_read(&streams[i].outstanding), 0);
	verify(test, b->scratch);
}

static struct kunit_case departure_cases[] = {
	KUNIT_CASE_SLOW(under_traffic),
	{}
};

static struct kunit_suite departure_suite = {
	.name = "departure",
	.init = departure_init,
	.test_cases = departure_cases,
};

kunit_test_suite(departure_suite);
