// SPDX-License-Identifier: GPL-2.0
/*
 * What a kernel consumer pays for small sends. Each case logs its figures as
 * "= NAME VALUE", and fails only if a message is lost or damaged.
 */
#include <linux/delay.h>
#include <linux/timex.h>

#include "fixture.h"

#define DEPTH		256
#define MESSAGE_SIZE	64
#define MESSAGE_WORDS	(MESSAGE_SIZE / sizeof(u64))
/* As many as the core's own pollers ask for. */
#define BATCH		16

/* Numbered messages from one QP to another. Each has its own slot at both ends. */
struct stream {
	struct kunit *test;
	struct end *from, *to;
	struct ib_sge sge;
	struct ib_send_wr send;
	struct ib_recv_wr recv;
	struct ib_wc wc[BATCH];
	u64 receives_posted, sends_posted, sent, received;
};

static struct stream *open_stream(struct kunit *test)
{
	struct stream *s = kunit_kzalloc(test, sizeof(*s), GFP_KERNEL);
	struct end_options options = { .type = IB_QPT_RC, .depth = DEPTH };

	KUNIT_ASSERT_NOT_NULL(test, s);
	s->test = test;
	s->from = create_end(test, options);
	s->to = create_end(test, options);
	connect_ends(test, s->from, s->to);
	s->recv = (struct ib_recv_wr){ .sg_list = &s->sge, .num_sge = 1 };
	s->send = (struct ib_send_wr){
		.sg_list = &s->sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};
	return s;
}

static size_t slot(u64 message)
{
	return message % DEPTH * MESSAGE_SIZE;
}

static u64 *words(struct end *end, u64 message)
{
	return (u64 *)(end->scratch->actual + slot(message));
}

static void prepare_recv(struct stream *s)
{
	s->recv.wr_id = s->receives_posted++;
	s->sge = slice(s->to->scratch, slot(s->recv.wr_id), MESSAGE_SIZE);
}

static void prepare_send(struct stream *s)
{
	u64 message = s->sends_posted++;

	for (int i = 0; i < MESSAGE_WORDS; i++)
		words(s->from, message)[i] = message * MESSAGE_WORDS + i;
	s->send.wr_id = message;
	s->sge = slice(s->from->scratch, slot(message), MESSAGE_SIZE);
}

static bool arrived_intact(struct stream *s, const struct ib_wc *wc)
{
	for (int i = 0; i < MESSAGE_WORDS; i++)
		if (words(s->to, wc->wr_id)[i] != wc->wr_id * MESSAGE_WORDS + i)
			return false;
	return wc->byte_len == MESSAGE_SIZE;
}

/* Takes @count completions that a poll of @cq left in the stream. */
static void accept(struct stream *s, struct ib_cq *cq, int count)
{
	bool receives = cq == s->to->recv_cq;
	u64 *next = receives ? &s->received : &s->sent;

	if (count < 0)
		KUNIT_FAIL_AND_ABORT(s->test, "polling failed with %d", count);
	for (const struct ib_wc *wc = s->wc; wc < s->wc + count; wc++, ++*next)
		if (wc->status || wc->wr_id != *next || (receives && !arrived_intact(s, wc)))
			KUNIT_FAIL_AND_ABORT(s->test, "message %llu went wrong: %s", *next,
					     ib_wc_status_msg(wc->status));
}

static void posted(struct stream *s, int error)
{
	if (error)
		KUNIT_FAIL_AND_ABORT(s->test, "error %d with %llu receives and %llu sends out",
				     error, s->receives_posted - s->received,
				     s->sends_posted - s->sent);
}

/* Keeps the queues full for a second, with a call for each request. */
static void sends(struct kunit *test)
{
	unsigned long stop = jiffies + HZ, deadline = stop + PATIENCE;
	struct stream *s = open_stream(test);
	struct ib_cq *send_cq = s->from->send_cq, *recv_cq = s->to->recv_cq;
	ktime_t start = ktime_get();
	u64 done;

	do {
		done = min(s->sent, s->received);
		if (time_before(jiffies, stop)) {
			while (s->receives_posted < done + DEPTH) {
				prepare_recv(s);
				posted(s, ib_post_recv(s->to->qp, &s->recv, NULL));
				prepare_send(s);
				posted(s, ib_post_send(s->from->qp, &s->send, NULL));
			}
		}
		accept(s, send_cq, ib_poll_cq(send_cq, BATCH, s->wc));
		accept(s, recv_cq, ib_poll_cq(recv_cq, BATCH, s->wc));
		cond_resched();
	} while (done < s->sends_posted && time_before(jiffies, deadline));
	KUNIT_ASSERT_EQ(test, done, s->sends_posted);
	kunit_info(test, "= rate %llu\n",
		   div64_u64(done * NSEC_PER_SEC, ktime_sub(ktime_get(), start)));
}

/*
 * Under QEMU's -icount shift=0 the cycle counter counts instructions. This has
 * no interrupt in it, and a few instructions of its own.
 */
#define RAW_COUNT(statement) ({			\
	cycles_t start_, count_;		\
						\
	local_irq_disable();			\
	start_ = get_cycles();			\
	barrier();				\
	statement;				\
	barrier();				\
	count_ = get_cycles() - start_;		\
	local_irq_enable();			\
	count_;					\
})

/* One function for each thing counted, so that the compiler surrounds them all alike. */
static noinline u64 count_nothing(void)
{
	return RAW_COUNT();
}

static noinline u64 count_100_nops(void)
{
	return RAW_COUNT(asm volatile(".rept 100; nop; .endr"));
}

static noinline u64 count_post_recv(struct stream *s, int *error)
{
	return RAW_COUNT(*error = ib_post_recv(s->to->qp, &s->recv, NULL));
}

static noinline u64 count_post_send(struct stream *s, int *error)
{
	return RAW_COUNT(*error = ib_post_send(s->from->qp, &s->send, NULL));
}

static noinline u64 count_poll(struct stream *s, struct ib_cq *cq, int wanted, int *polled)
{
	return RAW_COUNT(*polled = ib_poll_cq(cq, wanted, s->wc));
}

struct tally {
	u64 instructions, items;
};

static void add(struct tally *tally, u64 raw_count, int items)
{
	tally->instructions += raw_count - count_nothing();
	tally->items += items;
}

static u64 hundredths(struct kunit *test, struct tally tally)
{
	KUNIT_ASSERT_GT(test, tally.items, 0);
	return div64_u64(100 * tally.instructions, tally.items);
}

static void log_hundredths(struct kunit *test, const char *name, u32 value)
{
	kunit_info(test, "= %s %u.%02u\n", name, value / 100, value % 100);
}

/* Polls BATCH completions, @at_once to a call. A call that comes too early does not count. */
static void poll_batch(struct stream *s, struct ib_cq *cq, int at_once, struct tally *tally)
{
	unsigned long deadline = jiffies + PATIENCE;
	int polled;

	for (int left = BATCH; left; left -= polled) {
		u64 count = count_poll(s, cq, min(at_once, left), &polled);

		accept(s, cq, polled);
		if (polled == at_once)
			add(tally, count, polled);
		else
			fsleep(USEC_PER_MSEC);
		KUNIT_ASSERT_TRUE(s->test, time_before(jiffies, deadline));
	}
}

/*
 * Means over enough messages for every ring to wrap. Each send finds the device
 * idle, so no driver is spared its doorbell.
 */
static void instructions(struct kunit *test)
{
	struct tally send = {}, recv = {}, sent[2] = {}, received[2] = {};
	struct stream *s;
	int error;

	if (count_100_nops() - count_nothing() != 100)
		kunit_skip(test, "this needs QEMU's -icount shift=0");
	s = open_stream(test);
	for (int round = 0; round < 2 * DEPTH / BATCH; round++) {
		bool batched = round % 2;

		for (int i = 0; i < BATCH; i++) {
			prepare_recv(s);
			add(&recv, count_post_recv(s, &error), 1);
			posted(s, error);
			prepare_send(s);
			add(&send, count_post_send(s, &error), 1);
			posted(s, error);
			fsleep(USEC_PER_MSEC);
		}
		poll_batch(s, s->from->send_cq, batched ? BATCH : 1, &sent[batched]);
		poll_batch(s, s->to->recv_cq, batched ? BATCH : 1, &received[batched]);
	}
	log_hundredths(test, "post-send", hundredths(test, send));
	log_hundredths(test, "post-recv", hundredths(test, recv));
	for (int batched = 0; batched < 2; batched++)
		log_hundredths(test, batched ? "poll-batch" : "poll-one",
			       (hundredths(test, sent[batched]) +
				hundredths(test, received[batched])) / 2);
}

static struct kunit_case bench_cases[] = {
	KUNIT_CASE_SLOW(sends),
	KUNIT_CASE_SLOW(instructions),
	{}
};

static struct kunit_suite bench_suite = {
	.name = "bench",
	.init = fixture_init,
	.test_cases = bench_cases,
};

kunit_test_suite(bench_suite);
