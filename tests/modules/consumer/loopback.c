// SPDX-License-Identifier: GPL-2.0
/* What the local suites leave out for the loopback sample, where the CPU copies and checks. */
#include "fixture.h"

#define SGES		4
#define INLINE_SIZE	64
#define LENGTH		9001

/* The region is registered through @b. */
struct pair {
	struct end *a, *b;
	struct buffer *region;
};

static struct pair open_with(struct kunit *test, struct end_options options, int access)
{
	struct pair p = { .region = create_region(test, 4, 100) };

	options.type = IB_QPT_RC;
	options.sges = SGES;
	options.inline_size = INLINE_SIZE;
	p.a = create_end(test, options);
	p.b = create_end(test, options);
	connect_ends(test, p.a, p.b);
	register_region(test, p.b, p.region, access);
	return p;
}

static struct pair open_plain(struct kunit *test)
{
	return open_with(test, (struct end_options){}, FULL_ACCESS);
}

static void verify_all(struct kunit *test, struct pair p)
{
	verify(test, p.a->scratch);
	verify(test, p.b->scratch);
	verify(test, p.region);
}

static void expect_state(struct kunit *test, struct end *end, enum ib_qp_state state)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	KUNIT_ASSERT_EQ(test, ib_query_qp(end->qp, &attr, IB_QP_STATE, &init), 0);
	KUNIT_EXPECT_EQ(test, attr.qp_state, state);
}

static void modify(struct kunit *test, struct end *end, struct ib_qp_attr attr, int mask)
{
	KUNIT_ASSERT_EQ(test, ib_modify_qp(end->qp, &attr, mask), 0);
}

static const struct operation_vector {
	const char *name;
	enum ib_wr_opcode opcode;
	enum ib_wc_opcode completion;
} operation_vectors[] = {
	{ "send", IB_WR_SEND, IB_WC_SEND },
	{ "write", IB_WR_RDMA_WRITE, IB_WC_RDMA_WRITE },
	{ "read", IB_WR_RDMA_READ, IB_WC_RDMA_READ },
};

KUNIT_ARRAY_PARAM_DESC(operation, operation_vectors, name);

struct span {
	size_t offset;
	u32 length;
};

/* Each adds up to LENGTH. They are out of order, cross pages, and part at different bytes. */
static const struct span near_spans[] = { { 20000, 1 }, { 4090, 5000 }, { 7, 0 }, { 11, 4000 } };
static const struct span far_spans[] = { { 9000, 4097 }, { 1, 0 }, { 3990, 4900 }, { 5, 4 } };
static const struct span remote_span = { 3001, LENGTH };

static u8 *expected_byte(struct buffer *buffer, const struct span *span, size_t index)
{
	for (; index >= span->length; span++)
		index -= span->length;
	return buffer->expected + span->offset + index;
}

static void scatter_and_gather(struct kunit *test)
{
	const struct operation_vector *vector = test->param_value;
	bool send = vector->opcode == IB_WR_SEND, read = vector->opcode == IB_WR_RDMA_READ;
	struct pair p = open_plain(test);
	struct ib_sge near[SGES], far[SGES];
	struct ib_recv_wr receive = { .wr_id = 2, .sg_list = far, .num_sge = SGES };
	struct ib_rdma_wr wr = {
		.wr = {
			.wr_id = 1,
			.sg_list = near,
			.num_sge = SGES,
			.opcode = vector->opcode,
			.send_flags = IB_SEND_SIGNALED,
		},
		.remote_addr = p.region->iova + remote_span.offset,
		.rkey = p.region->mr->rkey,
	};
	struct ib_wc wc;

	for (int i = 0; i < SGES; i++) {
		near[i] = slice(p.a->scratch, near_spans[i].offset, near_spans[i].length);
		far[i] = slice(p.region, far_spans[i].offset, far_spans[i].length);
	}
	for (size_t i = 0; i < LENGTH; i++) {
		u8 *here = expected_byte(p.a->scratch, near_spans, i);
		u8 *there = expected_byte(p.region, send ? far_spans : &remote_span, i);

		*(read ? here : there) = *(read ? there : here);
	}
	KUNIT_ASSERT_EQ(test, ib_post_recv(p.b->qp, &receive, NULL), 0);
	post_send(test, p.a, &wr.wr);
	wc = expect_success(test, p.a->send_cq, 1, vector->completion);
	if (send)
		wc = expect_success(test, p.b->recv_cq, 2, IB_WC_RECV);
	KUNIT_EXPECT_EQ(test, wc.byte_len, LENGTH);
	expect_no_completion(test, p.b->recv_cq);
	verify_all(test, p);
}

/* It needs no key. */
static void empty_message(struct kunit *test)
{
	const struct operation_vector *vector = test->param_value;
	struct pair p = open_plain(test);

	post_recv(test, p.b, 2, slice(p.b->scratch, 0, 64));
	post_message(test, p.a, vector->opcode, 1, (struct ib_sge){}, 0, 0);
	expect_success(test, p.a->send_cq, 1, vector->completion);
	if (vector->opcode == IB_WR_SEND)
		KUNIT_EXPECT_EQ(test, expect_success(test, p.b->recv_cq, 2, IB_WC_RECV).byte_len,
				0);
	verify_all(test, p);
}

/* The send waits for its receive, by when the bytes that it was posted with have changed. */
static void inline_data(struct kunit *test)
{
	struct pair p = open_plain(test);
	u8 *bytes = p.a->scratch->actual;
	struct ib_sge sges[] = {
		{ (uintptr_t)bytes, 3 },
		{ (uintptr_t)bytes + 3, INLINE_SIZE - 3 },
	};
	struct ib_rdma_wr wr = {
		.wr = {
			.sg_list = sges,
			.num_sge = ARRAY_SIZE(sges),
			.opcode = IB_WR_SEND,
			.send_flags = IB_SEND_SIGNALED | IB_SEND_INLINE,
		},
		.remote_addr = p.region->iova + 3990,
		.rkey = p.region->mr->rkey,
	};

	fill(p.a->scratch, 0, INLINE_SIZE, 1);
	post_send(test, p.a, &wr.wr);
	fill(p.a->scratch, 0, INLINE_SIZE, 2);
	wr.wr.opcode = IB_WR_RDMA_WRITE;
	post_send(test, p.a, &wr.wr);
	fill(p.a->scratch, 0, INLINE_SIZE, 3);
	sges[0].length++;
	KUNIT_EXPECT_EQ(test, ib_post_send(p.a->qp, &wr.wr, NULL), -EINVAL);
	expect_no_completion(test, p.a->send_cq);

	post_recv(test, p.b, 2, slice(p.b->scratch, 9, 100));
	expect_success(test, p.a->send_cq, 0, IB_WC_SEND);
	expect_success(test, p.a->send_cq, 0, IB_WC_RDMA_WRITE);
	KUNIT_EXPECT_EQ(test, expect_success(test, p.b->recv_cq, 2, IB_WC_RECV).byte_len,
			INLINE_SIZE);
	expect_data(p.b->scratch, 9, INLINE_SIZE, 1);
	expect_data(p.region, 3990, INLINE_SIZE, 2);
	verify_all(test, p);
}

static void signalling(struct kunit *test)
{
	struct ib_rdma_wr quiet = { .wr = { .wr_id = 1, .opcode = IB_WR_RDMA_WRITE } };
	struct pair all = open_with(test, (struct end_options){ .signal_all = true }, FULL_ACCESS);
	struct pair some = open_plain(test);

	post_send(test, all.a, &quiet.wr);
	expect_success(test, all.a->send_cq, 1, IB_WC_RDMA_WRITE);
	post_send(test, some.a, &quiet.wr);
	post_message(test, some.a, IB_WR_RDMA_READ, 2, (struct ib_sge){}, 0, 0);
	expect_success(test, some.a->send_cq, 2, IB_WC_RDMA_READ);
}

/* Has @a post a request that fails with @status, and shows that it touched nothing. */
static void expect_failure(struct kunit *test, struct pair p, enum ib_wr_opcode opcode,
			   struct ib_sge sge, u64 address, u32 key, enum ib_wc_status status)
{
	post_message(test, p.a, opcode, 1, sge, address, key);
	post_message(test, p.a, IB_WR_SEND, 3, (struct ib_sge){}, 0, 0);
	expect_status(test, p.a->send_cq, 1, status);
	expect_status(test, p.a->send_cq, 3, IB_WC_WR_FLUSH_ERR);
	expect_state(test, p.a, IB_QPS_ERR);
	verify_all(test, p);
}

static const struct refusal_vector {
	const char *name;
	enum ib_wr_opcode opcode;
	/* What the region and the QP do not allow */
	int region_denies, qp_denies;
	/* From the region's start, or from the last place that fits */
	int offset;
	bool at_end;
	u32 key_change;
} refusal_vectors[] = {
	{ "write_old_key", IB_WR_RDMA_WRITE, .key_change = 1 },
	{ "read_old_key", IB_WR_RDMA_READ, .key_change = 1 },
	{ "write_unknown_key", IB_WR_RDMA_WRITE, .key_change = BIT(31) },
	{ "read_unknown_key", IB_WR_RDMA_READ, .key_change = BIT(31) },
	{ "write_before_start", IB_WR_RDMA_WRITE, .offset = -1 },
	{ "read_before_start", IB_WR_RDMA_READ, .offset = -1 },
	{ "write_past_end", IB_WR_RDMA_WRITE, .offset = 1, .at_end = true },
	{ "read_past_end", IB_WR_RDMA_READ, .offset = 1, .at_end = true },
	{ "write_region_rights", IB_WR_RDMA_WRITE, .region_denies = IB_ACCESS_REMOTE_WRITE },
	{ "read_region_rights", IB_WR_RDMA_READ, .region_denies = IB_ACCESS_REMOTE_READ },
	{ "write_qp_rights", IB_WR_RDMA_WRITE, .qp_denies = IB_ACCESS_REMOTE_WRITE },
	{ "read_qp_rights", IB_WR_RDMA_READ, .qp_denies = IB_ACCESS_REMOTE_READ },
};

KUNIT_ARRAY_PARAM_DESC(refusal, refusal_vectors, name);

static void remote_refusal(struct kunit *test)
{
	const struct refusal_vector *vector = test->param_value;
	struct pair p = open_with(test, (struct end_options){},
				  FULL_ACCESS & ~vector->region_denies);
	u64 base = p.region->iova + (vector->at_end ? p.region->size - LENGTH : 0);

	modify(test, p.b,
	       (struct ib_qp_attr){ .qp_access_flags = REMOTE_ACCESS & ~vector->qp_denies },
	       IB_QP_ACCESS_FLAGS);
	post_recv(test, p.b, 2, slice(p.b->scratch, 0, 64));
	expect_failure(test, p, vector->opcode, slice(p.a->scratch, 0, LENGTH),
		       base + vector->offset, p.region->mr->rkey ^ vector->key_change,
		       IB_WC_REM_ACCESS_ERR);
	expect_status(test, p.b->recv_cq, 2, IB_WC_WR_FLUSH_ERR);
}

static void region_of_another_connection(struct kunit *test)
{
	struct pair p = open_plain(test), other = open_plain(test);

	expect_failure(test, p, IB_WR_RDMA_READ, slice(p.a->scratch, 0, 64), other.region->iova,
		       other.region->mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static void bad_local_key(struct kunit *test)
{
	const struct operation_vector *vector = test->param_value;
	struct pair p = open_plain(test);
	struct ib_sge sge = slice(p.a->scratch, 0, 64);

	sge.lkey ^= 1;
	post_recv(test, p.b, 2, slice(p.b->scratch, 0, 64));
	expect_failure(test, p, vector->opcode, sge, p.region->iova, p.region->mr->rkey,
		       IB_WC_LOC_PROT_ERR);
	expect_state(test, p.b, IB_QPS_RTS);
}

static void local_bounds(struct kunit *test)
{
	struct buffer *source = create_region(test, 1, 0);
	struct pair p = open_plain(test);

	register_region(test, p.a, source, 0);
	expect_failure(test, p, IB_WR_RDMA_WRITE, slice(source, source->size - 63, 64),
		       p.region->iova, p.region->mr->rkey, IB_WC_LOC_PROT_ERR);
}

static void read_only_receive(struct kunit *test)
{
	struct pair p = open_with(test, (struct end_options){}, 0);

	post_recv(test, p.b, 2, slice(p.region, 0, 64));
	expect_failure(test, p, IB_WR_SEND, slice(p.a->scratch, 0, 64), 0, 0, IB_WC_REM_OP_ERR);
	expect_status(test, p.b->recv_cq, 2, IB_WC_LOC_PROT_ERR);
}

static void short_receive(struct kunit *test)
{
	struct pair p = open_plain(test);

	post_recv(test, p.b, 2, slice(p.b->scratch, 0, LENGTH - 1));
	post_recv(test, p.b, 4, slice(p.b->scratch, 0, LENGTH));
	expect_failure(test, p, IB_WR_SEND, slice(p.a->scratch, 0, LENGTH), 0, 0,
		       IB_WC_REM_INV_REQ_ERR);
	expect_status(test, p.b->recv_cq, 2, IB_WC_LOC_LEN_ERR);
	expect_status(test, p.b->recv_cq, 4, IB_WC_WR_FLUSH_ERR);
}

static void stale_local_key(struct kunit *test)
{
	struct buffer *source = create_region(test, 1, 0);
	struct pair p = open_plain(test);

	register_region(test, p.a, source, 0);
	post_invalidation(test, p.a, 7, source->mr->rkey);
	expect_success(test, p.a->send_cq, 7, IB_WC_LOCAL_INV);
	expect_failure(test, p, IB_WR_RDMA_WRITE, slice(source, 0, 64), p.region->iova,
		       p.region->mr->rkey, IB_WC_LOC_PROT_ERR);
}

/* The key dies with the message, though the receiver has not polled. */
static void stale_remote_key(struct kunit *test)
{
	struct pair p = open_plain(test);

	post_recv(test, p.b, 2, slice(p.b->scratch, 0, 64));
	post_message(test, p.a, IB_WR_SEND_WITH_INV, 5, (struct ib_sge){}, 0, p.region->mr->rkey);
	expect_success(test, p.a->send_cq, 5, IB_WC_SEND);
	expect_failure(test, p, IB_WR_RDMA_WRITE, slice(p.a->scratch, 0, 64), p.region->iova,
		       p.region->mr->rkey, IB_WC_REM_ACCESS_ERR);
}

/* All of it is posted before any of it runs, as the first send waits for its receive. */
static void keys_change_in_queue_order(struct kunit *test)
{
	struct buffer *source = create_region(test, 1, 0);
	struct pair p = open_plain(test);

	fill(source, 0, 64, 1);
	post_message(test, p.a, IB_WR_SEND, 1, (struct ib_sge){}, 0, 0);
	for (int i = 0; i < 2; i++) {
		post_registration(test, p.a, source, 0);
		post_message(test, p.a, IB_WR_RDMA_WRITE, 3, slice(source, 0, 64),
			     p.region->iova + i * 100, p.region->mr->rkey);
		post_invalidation(test, p.a, 4, source->mr->rkey);
	}
	post_recv(test, p.b, 2, slice(p.b->scratch, 0, 64));
	expect_success(test, p.a->send_cq, 1, IB_WC_SEND);
	for (int i = 0; i < 2; i++) {
		expect_success(test, p.a->send_cq, 0, IB_WC_REG_MR);
		expect_success(test, p.a->send_cq, 3, IB_WC_RDMA_WRITE);
		expect_success(test, p.a->send_cq, 4, IB_WC_LOCAL_INV);
		expect_data(p.region, i * 100, 64, 1);
	}
	verify_all(test, p);
}

static const struct list_vector {
	const char *name;
	enum ib_wr_opcode opcode;
} list_vectors[] = {
	{ "by_the_driver", IB_WR_ATOMIC_FETCH_AND_ADD },
	{ "by_the_abstractions", IB_WR_LSO },
};

KUNIT_ARRAY_PARAM_DESC(list, list_vectors, name);

/* Consumers free the memory of a whole list when any of it is refused. */
static void refused_list(struct kunit *test)
{
	const struct list_vector *vector = test->param_value;
	struct pair p = open_plain(test);
	struct ib_sge sge = slice(p.a->scratch, 0, 64);
	struct ib_atomic_wr refused = { .wr.opcode = vector->opcode };
	struct ib_rdma_wr taken = {
		.wr = {
			.next = &refused.wr,
			.wr_id = 3,
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = IB_WR_RDMA_READ,
			.send_flags = IB_SEND_SIGNALED,
		},
		.remote_addr = p.region->iova,
		.rkey = p.region->mr->rkey,
	};

	fill(p.region, 0, 64, 1);
	post_message(test, p.a, IB_WR_SEND, 1, (struct ib_sge){}, 0, 0);
	KUNIT_ASSERT_EQ(test, ib_post_send(p.a->qp, &taken.wr, NULL), -EINVAL);
	post_recv(test, p.b, 2, slice(p.b->scratch, 0, 64));
	expect_success(test, p.a->send_cq, 1, IB_WC_SEND);
	expect_status(test, p.a->send_cq, 3, IB_WC_LOC_PROT_ERR);
	verify_all(test, p);
}

/* The send holds the invalidation up, and its consumer does not wait. */
static void posted_invalidation(struct kunit *test)
{
	struct pair p = open_plain(test);

	post_message(test, p.b, IB_WR_SEND, 5, (struct ib_sge){}, 0, 0);
	post_invalidation(test, p.b, 7, p.region->mr->rkey);
	expect_failure(test, p, IB_WR_RDMA_WRITE, slice(p.a->scratch, 0, 64), p.region->iova,
		       p.region->mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static void peer_fails(struct kunit *test)
{
	struct pair p = open_plain(test);

	post_message(test, p.a, IB_WR_SEND, 1, slice(p.a->scratch, 0, 64), 0, 0);
	expect_no_completion(test, p.a->send_cq);
	set_error_state(test, p.b);
	expect_status(test, p.a->send_cq, 1, IB_WC_RETRY_EXC_ERR);
}

/* Neither the waiting requests nor the completions of a queue pair survive its reset. */
static void reset_and_reuse(struct kunit *test)
{
	struct pair p = open_plain(test);

	post_recv(test, p.b, 5, slice(p.b->scratch, 0, 64));
	post_recv(test, p.b, 6, slice(p.b->scratch, 0, 64));
	post_message(test, p.a, IB_WR_SEND, 1, (struct ib_sge){}, 0, 0);
	expect_success(test, p.a->send_cq, 1, IB_WC_SEND);
	modify(test, p.a, (struct ib_qp_attr){ .qp_state = IB_QPS_RESET }, IB_QP_STATE);
	modify(test, p.b, (struct ib_qp_attr){ .qp_state = IB_QPS_RESET }, IB_QP_STATE);
	connect_ends(test, p.a, p.b);

	fill(p.a->scratch, 0, 64, 1);
	post_recv(test, p.b, 2, slice(p.b->scratch, 100, 64));
	post_message(test, p.a, IB_WR_SEND, 1, slice(p.a->scratch, 0, 64), 0, 0);
	expect_success(test, p.a->send_cq, 1, IB_WC_SEND);
	expect_success(test, p.b->recv_cq, 2, IB_WC_RECV);
	expect_data(p.b->scratch, 100, 64, 1);
	expect_failure(test, p, IB_WR_RDMA_READ, slice(p.a->scratch, 0, 64), p.region->iova,
		       p.region->mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static void only_rc(struct kunit *test)
{
	static const enum ib_qp_type types[] = { IB_QPT_UC, IB_QPT_UD };

	for (int i = 0; i < ARRAY_SIZE(types); i++) {
		struct end *end = try_create_end(test, (struct end_options){ .type = types[i] });

		KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(end), -EOPNOTSUPP);
	}
}

static struct kunit_case loopback_cases[] = {
	KUNIT_CASE_PARAM(scatter_and_gather, operation_gen_params),
	KUNIT_CASE_PARAM(empty_message, operation_gen_params),
	KUNIT_CASE(inline_data),
	KUNIT_CASE(signalling),
	KUNIT_CASE_PARAM(remote_refusal, refusal_gen_params),
	KUNIT_CASE(region_of_another_connection),
	KUNIT_CASE_PARAM(bad_local_key, operation_gen_params),
	KUNIT_CASE(local_bounds),
	KUNIT_CASE(read_only_receive),
	KUNIT_CASE(short_receive),
	KUNIT_CASE(stale_local_key),
	KUNIT_CASE(stale_remote_key),
	KUNIT_CASE(keys_change_in_queue_order),
	KUNIT_CASE_PARAM(refused_list, list_gen_params),
	KUNIT_CASE(posted_invalidation),
	KUNIT_CASE(peer_fails),
	KUNIT_CASE(reset_and_reuse),
	KUNIT_CASE(only_rc),
	{}
};

static struct kunit_suite loopback_suite = {
	.name = "loopback",
	.init = fixture_init,
	.test_cases = loopback_cases,
};

kunit_test_suite(loopback_suite);
