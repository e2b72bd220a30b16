// SPDX-License-Identifier: GPL-2.0
/* Completion handlers, draining, full queues and shared receive queues. */
#include "fixture.h"

#define PENDING	5

static const struct poll_vector {
	const char *name;
	enum ib_poll_context context;
} poll_vectors[] = {
	{ "direct", IB_POLL_DIRECT },
	{ "softirq", IB_POLL_SOFTIRQ },
	{ "workqueue", IB_POLL_WORKQUEUE },
};

KUNIT_ARRAY_PARAM_DESC(poll, poll_vectors, name);

struct tally {
	struct ib_cqe cqe;
	int flushed;
};

static void count_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		container_of(wc->wr_cqe, struct tally, cqe)->flushed++;
}

static struct tally *create_tally(struct kunit *test)
{
	struct tally *tally = kunit_kzalloc(test, sizeof(*tally), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, tally);
	tally->cqe.done = count_flush;
	return tally;
}

/* The unsignalled sends find no receiver, so all are pending when the drain starts. */
static void drain(struct kunit *test)
{
	struct tally *sends = create_tally(test), *receives = create_tally(test);
	const struct poll_vector *vector = test->param_value;
	struct end_options options = {
		.type = IB_QPT_RC,
		.use_poll = true,
		.poll = vector->context,
	};
	struct end *a = create_end(test, options), *b = create_end(test, options);

	connect_ends(test, a, b);
	for (int i = 0; i < PENDING; i++) {
		post_recv(test, a, (uintptr_t)&receives->cqe, slice(a->scratch, 0, 1));
		post_send(test, a, &(struct ib_send_wr){
			.wr_cqe = &sends->cqe,
			.opcode = IB_WR_SEND,
		});
	}
	ib_drain_qp(a->qp);
	KUNIT_EXPECT_EQ(test, sends->flushed, PENDING);
	KUNIT_EXPECT_EQ(test, receives->flushed, PENDING);
}

/* Returns an end whose sends find no receiver, and whose handlers run only in a drain. */
static struct end *create_stalled_end(struct kunit *test)
{
	struct end_options options = { .type = IB_QPT_RC, .use_poll = true, .poll = IB_POLL_DIRECT };
	struct end *end;

	if (fixture(test)->driver == DRIVER_C || fixture(test)->driver == DRIVER_RXE)
		kunit_skip(test, "only the Rust abstractions promise this");
	end = create_end(test, options);
	connect_ends(test, end, create_end(test, options));
	return end;
}

static void drain_without_room(struct kunit *test)
{
	struct tally *sends = create_tally(test);
	struct ib_send_wr wr = { .wr_cqe = &sends->cqe, .opcode = IB_WR_SEND };
	struct end *end = create_stalled_end(test);
	int posted = 0;

	while (!ib_post_send(end->qp, &wr, NULL))
		posted++;
	ib_drain_qp(end->qp);
	KUNIT_EXPECT_GE(test, posted, QUEUE_DEPTH);
	KUNIT_EXPECT_EQ(test, sends->flushed, posted);
}

/* SMB Direct frees all of a list when a part of it is refused. */
static void refused_list_is_not_flushed(struct kunit *test)
{
	struct tally *sends = create_tally(test);
	struct ib_send_wr bad = { .opcode = IB_WR_SEND, .num_sge = -1 };
	struct ib_send_wr good = { .next = &bad, .wr_cqe = &sends->cqe, .opcode = IB_WR_SEND };
	struct end *end = create_stalled_end(test);

	KUNIT_EXPECT_EQ(test, ib_post_send(end->qp, &good, NULL), -EINVAL);
	ib_drain_qp(end->qp);
	KUNIT_EXPECT_EQ(test, sends->flushed, 0);
}

struct answerer {
	struct ib_cqe cqe;
	struct tally *answers;
};

static void answer(struct ib_cq *cq, struct ib_wc *wc)
{
	struct answerer *answerer = container_of(wc->wr_cqe, struct answerer, cqe);
	struct ib_send_wr wr = { .wr_cqe = &answerer->answers->cqe, .opcode = IB_WR_SEND };

	ib_post_send(wc->qp, &wr, NULL);
}

/* NVMe posts an invalidation for a reply, which can come while its receives are drained. */
static void drain_covers_sends_of_handlers(struct kunit *test)
{
	struct answerer answerer = { .cqe.done = answer, .answers = create_tally(test) };
	struct end *end = create_stalled_end(test);

	post_recv(test, end, (uintptr_t)&answerer.cqe, slice(end->scratch, 0, 1));
	ib_drain_qp(end->qp);
	KUNIT_EXPECT_EQ(test, answerer.answers->flushed, 1);
}

static void full_queue(struct kunit *test)
{
	struct ib_recv_wr wr = {};
	struct end *a, *b;
	int error = 0;

	open_pair(test, IB_QPT_RC, &a, &b);
	/* A device may round the depth up, to less than double. */
	while (wr.wr_id < 2 * QUEUE_DEPTH && !(error = ib_post_recv(a->qp, &wr, NULL)))
		wr.wr_id++;
	KUNIT_EXPECT_EQ(test, error, -ENOMEM);
	KUNIT_EXPECT_GE(test, wr.wr_id, QUEUE_DEPTH);
	set_error_state(test, a);
	for (u64 id = 0; id < wr.wr_id; id++)
		expect_status(test, a->recv_cq, id, IB_WC_WR_FLUSH_ERR);
}

struct shared {
	struct ib_srq *srq;
	struct end *senders[2], *receivers[2];
	struct completion limit, last_wqe;
};

static struct shared *open_shared(struct kunit *test)
{
	struct shared *s = kunit_kzalloc(test, sizeof(*s), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, s);
	init_completion(&s->limit);
	init_completion(&s->last_wqe);
	s->srq = open_srq(test, &s->limit);
	for (int i = 0; i < 2; i++) {
		s->senders[i] = create_end(test, (struct end_options){ .type = IB_QPT_RC });
		s->receivers[i] = create_end(test, (struct end_options){
			.type = IB_QPT_RC,
			.srq = s->srq,
			.last_wqe = &s->last_wqe,
		});
		connect_ends(test, s->senders[i], s->receivers[i]);
	}
	return s;
}

static void post_shared(struct kunit *test, struct shared *s, int id)
{
	post_recv(test, s->receivers[0], id, slice(s->receivers[0]->scratch, id * 300, 299));
}

static void consume(struct kunit *test, struct shared *s, int qp, int id)
{
	struct end *sender = s->senders[qp], *receiver = s->receivers[qp];
	struct ib_wc wc;

	fill(sender->scratch, 0, 299, id);
	post_message(test, sender, IB_WR_SEND, id, slice(sender->scratch, 0, 299), 0, 0);
	expect_success(test, sender->send_cq, id, IB_WC_SEND);
	wc = expect_success(test, receiver->recv_cq, id, IB_WC_RECV);
	KUNIT_EXPECT_PTR_EQ(test, wc.qp, receiver->qp);
	expect_data(s->receivers[0]->scratch, id * 300, 299, id);
	verify(test, s->receivers[0]->scratch);
}

static void srq_traffic(struct kunit *test)
{
	struct shared *s = open_shared(test);

	post_shared(test, s, 0);
	for (int id = 0; id < 2 * QUEUE_DEPTH + 2; id++) {
		post_shared(test, s, id + 1);
		consume(test, s, id % 2, id);
	}
}

static void srq_limit(struct kunit *test)
{
	struct shared *s = open_shared(test);
	struct ib_srq_attr attr = { .srq_limit = 2 };

	for (int id = 0; id < 3; id++)
		post_shared(test, s, id);
	KUNIT_ASSERT_EQ(test, ib_modify_srq(s->srq, &attr, IB_SRQ_LIMIT), 0);
	consume(test, s, 0, 0);
	attr.srq_limit = 0;
	KUNIT_ASSERT_EQ(test, ib_query_srq(s->srq, &attr), 0);
	KUNIT_EXPECT_EQ(test, attr.srq_limit, 2);
	KUNIT_EXPECT_FALSE(test, completion_done(&s->limit));
	consume(test, s, 1, 1);
	KUNIT_EXPECT_GT(test, wait_for_completion_timeout(&s->limit, PATIENCE), 0);
}

static void srq_drain(struct kunit *test)
{
	struct shared *s = open_shared(test);

	post_shared(test, s, 0);
	ib_drain_qp(s->receivers[1]->qp);
	KUNIT_EXPECT_GT(test, wait_for_completion_timeout(&s->last_wqe, PATIENCE), 0);
	consume(test, s, 0, 0);
}

static struct kunit_case queue_cases[] = {
	KUNIT_CASE_PARAM(drain, poll_gen_params),
	KUNIT_CASE(drain_without_room),
	KUNIT_CASE(refused_list_is_not_flushed),
	KUNIT_CASE(drain_covers_sends_of_handlers),
	KUNIT_CASE(full_queue),
	KUNIT_CASE(srq_traffic),
	KUNIT_CASE(srq_limit),
	KUNIT_CASE(srq_drain),
	{}
};

static struct kunit_suite queue_suite = {
	.name = "local_queues",
	.init = fixture_init,
	.test_cases = queue_cases,
};

kunit_test_suite(queue_suite);
