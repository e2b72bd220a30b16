// SPDX-License-Identifier: GPL-2.0
/* Traffic on reliable connections. */
#include "fixture.h"

#define LENGTH	9001

static void send_with_immediate(struct kunit *test)
{
	struct end *a, *b;
	struct ib_wc wc;

	open_pair(test, IB_QPT_RC, &a, &b);
	fill(a->scratch, 3, LENGTH, 1);
	post_recv(test, b, 2, slice(b->scratch, 4091, LENGTH + 50));
	post_message(test, a, IB_WR_SEND_WITH_IMM, 1, slice(a->scratch, 3, LENGTH), 0, 0xc0ffee);
	wc = expect_success(test, a->send_cq, 1, IB_WC_SEND);
	KUNIT_EXPECT_PTR_EQ(test, wc.qp, a->qp);
	wc = expect_success(test, b->recv_cq, 2, IB_WC_RECV);
	KUNIT_EXPECT_PTR_EQ(test, wc.qp, b->qp);
	KUNIT_EXPECT_EQ(test, wc.byte_len, LENGTH);
	KUNIT_EXPECT_TRUE(test, wc.wc_flags & IB_WC_WITH_IMM);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wc.ex.imm_data), 0xc0ffee);
	expect_data(b->scratch, 4091, LENGTH, 1);
	verify(test, b->scratch);
}

static void write_and_read(struct kunit *test)
{
	struct buffer *region = create_region(test, 4, 0);
	struct end *a, *b;

	open_pair(test, IB_QPT_RC, &a, &b);
	register_region(test, b, region, FULL_ACCESS);
	fill(a->scratch, 3, LENGTH, 1);
	post_message(test, a, IB_WR_RDMA_WRITE, 1, slice(a->scratch, 3, LENGTH),
		     region->iova + 77, region->mr->rkey);
	post_message(test, a, IB_WR_RDMA_READ, 2, slice(a->scratch, 10001, LENGTH),
		     region->iova + 77, region->mr->rkey);
	expect_success(test, a->send_cq, 1, IB_WC_RDMA_WRITE);
	expect_success(test, a->send_cq, 2, IB_WC_RDMA_READ);
	expect_data(region, 77, LENGTH, 1);
	expect_data(a->scratch, 10001, LENGTH, 1);
	verify(test, region);
	verify(test, a->scratch);
}

static const struct room_vector {
	const char *name;
	u32 room;
} room_vectors[] = {
	/* RTRS posts such receives. */
	{ "no_buffer", 0 },
	{ "short_buffer", 64 },
	{ "long_buffer", LENGTH + 1 },
};

KUNIT_ARRAY_PARAM_DESC(room, room_vectors, name);

/* The write uses up a receive, but not its buffer. The Rust driver reports no length beyond that. */
static void write_with_immediate(struct kunit *test)
{
	const struct room_vector *vector = test->param_value;
	bool bounded = fixture(test)->driver == DRIVER_RUST ||
		       fixture(test)->driver == DRIVER_LOOPBACK;
	struct buffer *region = create_region(test, 4, 0);
	struct ib_sge sge;
	struct ib_recv_wr wr = { .wr_id = 2, .sg_list = &sge, .num_sge = !!vector->room };
	struct end *a, *b;
	struct ib_wc wc;

	open_pair(test, IB_QPT_RC, &a, &b);
	register_region(test, b, region, FULL_ACCESS);
	sge = slice(b->scratch, 0, vector->room);
	KUNIT_ASSERT_EQ(test, ib_post_recv(b->qp, &wr, NULL), 0);
	fill(a->scratch, 3, LENGTH, 1);
	post_message(test, a, IB_WR_RDMA_WRITE_WITH_IMM, 1, slice(a->scratch, 3, LENGTH),
		     region->iova + 77, region->mr->rkey);
	expect_success(test, a->send_cq, 1, IB_WC_RDMA_WRITE);
	wc = expect_success(test, b->recv_cq, 2, IB_WC_RECV_RDMA_WITH_IMM);
	KUNIT_EXPECT_EQ(test, wc.byte_len, bounded ? umin(vector->room, LENGTH) : LENGTH);
	KUNIT_EXPECT_TRUE(test, wc.wc_flags & IB_WC_WITH_IMM);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wc.ex.imm_data), region->mr->rkey);
	expect_data(region, 77, LENGTH, 1);
	verify(test, region);
	verify(test, b->scratch);
}

static const struct atomic_vector {
	const char *name;
	enum ib_wr_opcode opcode;
	enum ib_wc_opcode completion;
	u64 compare_add;
	u64 after;
} atomic_vectors[] = {
	{ "add", IB_WR_ATOMIC_FETCH_AND_ADD, IB_WC_FETCH_ADD, 0x100000001, 0x0200000000 },
	{ "swap", IB_WR_ATOMIC_CMP_AND_SWP, IB_WC_COMP_SWAP, U32_MAX, 0x0102030405060708 },
	{ "swap_misses", IB_WR_ATOMIC_CMP_AND_SWP, IB_WC_COMP_SWAP, U64_MAX, U32_MAX },
};

KUNIT_ARRAY_PARAM_DESC(atomic, atomic_vectors, name);

static void atomic_operation(struct kunit *test)
{
	const struct atomic_vector *vector = test->param_value;
	struct buffer *region = create_region(test, 1, 0);
	struct ib_sge sge;
	struct ib_atomic_wr wr = {
		.wr = {
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = vector->opcode,
			.send_flags = IB_SEND_SIGNALED,
		},
		.remote_addr = region->iova + 8,
		.compare_add = vector->compare_add,
		.swap = 0x0102030405060708,
	};
	struct end *a, *b;

	open_pair(test, IB_QPT_RC, &a, &b);
	register_region(test, b, region, FULL_ACCESS);
	*(u64 *)(region->actual + 8) = U32_MAX;
	sge = slice(a->scratch, 16, 8);
	wr.rkey = region->mr->rkey;
	if (fixture(test)->driver == DRIVER_LOOPBACK) {
		KUNIT_EXPECT_EQ(test, fixture(test)->device->attrs.atomic_cap, IB_ATOMIC_NONE);
		KUNIT_EXPECT_EQ(test, ib_post_send(a->qp, &wr.wr, NULL), -EINVAL);
		return;
	}
	post_send(test, a, &wr.wr);
	expect_success(test, a->send_cq, 0, vector->completion);
	*(u64 *)(region->expected + 8) = vector->after;
	*(u64 *)(a->scratch->expected + 16) = U32_MAX;
	verify(test, region);
	verify(test, a->scratch);
}

/* The requests before a bad one in a list must run with no further call. */
static void list_with_bad_request(struct kunit *test)
{
	struct ib_sge too_many[32] = {};
	struct ib_send_wr bad = {
		.opcode = IB_WR_SEND,
		.sg_list = too_many,
		.num_sge = ARRAY_SIZE(too_many),
	};
	struct ib_send_wr good = {
		.next = &bad,
		.wr_id = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};
	const struct ib_send_wr *refused = NULL;
	struct end *a, *b;

	if (fixture(test)->driver == DRIVER_C)
		kunit_skip(test, "the C driver rings no doorbell after a failure");
	open_pair(test, IB_QPT_RC, &a, &b);
	post_recv(test, b, 2, slice(b->scratch, 0, 1));
	KUNIT_EXPECT_EQ(test, ib_post_send(a->qp, &good, &refused), -EINVAL);
	KUNIT_EXPECT_PTR_EQ(test, refused, &bad);
	expect_success(test, a->send_cq, 1, IB_WC_SEND);
	expect_success(test, b->recv_cq, 2, IB_WC_RECV);
}

/* The PD's DMA key covers all memory, so it must never work from afar. */
static void dma_key_is_local(struct kunit *test)
{
	struct end *a, *b;

	open_pair(test, IB_QPT_RC, &a, &b);
	post_message(test, a, IB_WR_RDMA_WRITE, 1, slice(a->scratch, 0, 64), b->scratch->iova,
		     b->scratch->lkey);
	expect_status(test, a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
	verify(test, b->scratch);
}

/* RoCE has no path migration. */
static void no_alternate_path(struct kunit *test)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS, .alt_port_num = PORT };
	struct end *a, *b;

	if (fixture(test)->driver != DRIVER_RXE)
		KUNIT_EXPECT_FALSE(test, fixture(test)->device->attrs.device_cap_flags &
					 IB_DEVICE_AUTO_PATH_MIG);
	open_pair(test, IB_QPT_RC, &a, &b);
	attr.alt_ah_attr = own_address(test, GID_IPV4, GID_IPV4);
	KUNIT_EXPECT_EQ(test, ib_modify_qp(a->qp, &attr, IB_QP_STATE | IB_QP_ALT_PATH), -EINVAL);
}

static struct kunit_case rc_cases[] = {
	KUNIT_CASE(send_with_immediate),
	KUNIT_CASE(write_and_read),
	KUNIT_CASE_PARAM(write_with_immediate, room_gen_params),
	KUNIT_CASE_PARAM(atomic_operation, atomic_gen_params),
	KUNIT_CASE(list_with_bad_request),
	KUNIT_CASE(dma_key_is_local),
	KUNIT_CASE(no_alternate_path),
	{}
};

static struct kunit_suite rc_suite = {
	.name = "local_rc",
	.init = fixture_init,
	.test_cases = rc_cases,
};

kunit_test_suite(rc_suite);
