// SPDX-License-Identifier: GPL-2.0
/* Fast registration, and both ways to undo it. */
#include "fixture.h"

#define STOCK_PAGE_LIMIT	128

/* Either side of the stock limit, and of one page of addresses. */
static const unsigned int page_counts[] = { 1, 128, 129, 512, 513 };

static void describe_pages(const unsigned int *pages, char *text)
{
	snprintf(text, KUNIT_PARAM_DESC_SIZE, "%u_pages", *pages);
}

KUNIT_ARRAY_PARAM(pages, page_counts, describe_pages);

static unsigned int page_limit(struct kunit *test)
{
	return fixture(test)->device->attrs.max_fast_reg_page_list_len;
}

static void expect_refusal(struct kunit *test, unsigned int pages)
{
	struct ib_mr *mr = ib_alloc_mr(fixture(test)->pd, IB_MR_TYPE_MEM_REG, pages);

	if (!IS_ERR(mr))
		ib_dereg_mr(mr);
	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(mr), -EINVAL);
}

/* Copies one whole region to another, each starting within a page. */
static void whole_region(struct kunit *test)
{
	unsigned int pages = *(const unsigned int *)test->param_value;
	struct buffer *from, *to;
	struct end *a, *b;

	if (pages > STOCK_PAGE_LIMIT && !fixture(test)->extended &&
	    fixture(test)->driver != DRIVER_RXE && fixture(test)->driver != DRIVER_LOOPBACK) {
		KUNIT_EXPECT_EQ(test, page_limit(test), STOCK_PAGE_LIMIT);
		expect_refusal(test, pages);
		return;
	}
	from = create_region(test, pages, 1001);
	to = create_region(test, pages, 24);
	open_pair(test, IB_QPT_RC, &a, &b);
	register_region(test, a, from, 0);
	register_region(test, b, to, FULL_ACCESS);
	fill(from, 0, from->size, 1);
	post_message(test, a, IB_WR_RDMA_WRITE, 1, slice(from, 0, from->size),
		     to->iova + to->size - from->size, to->mr->rkey);
	expect_success(test, a->send_cq, 1, IB_WC_RDMA_WRITE);
	expect_data(to, to->size - from->size, from->size, 1);
	verify(test, to);
}

static void absurd_size(struct kunit *test)
{
	if (fixture(test)->driver == DRIVER_RXE)
		kunit_skip(test, "Soft-RoCE has no limit but memory");
	expect_refusal(test, U32_MAX);
}

struct registered {
	struct end *a, *b;
	struct buffer *region;
};

static struct registered open_registered(struct kunit *test, int access)
{
	struct registered r = { .region = create_region(test, 2, 0) };

	open_pair(test, IB_QPT_RC, &r.a, &r.b);
	register_region(test, r.b, r.region, access);
	return r;
}

static void write_with(struct kunit *test, struct registered r, u32 key, enum ib_wc_status status)
{
	fill(r.a->scratch, 0, 100, key);
	post_message(test, r.a, IB_WR_RDMA_WRITE, key, slice(r.a->scratch, 0, 100),
		     r.region->iova + 4050, key);
	expect_status(test, r.a->send_cq, key, status);
	if (status == IB_WC_SUCCESS)
		expect_data(r.region, 4050, 100, key);
	verify(test, r.region);
}

static void invalidate(struct kunit *test, struct registered r)
{
	post_invalidation(test, r.b, 7, r.region->mr->rkey);
	expect_success(test, r.b->send_cq, 7, IB_WC_LOCAL_INV);
}

static void rights_apply(struct kunit *test)
{
	struct registered r = open_registered(test, FULL_ACCESS & ~IB_ACCESS_REMOTE_WRITE);

	write_with(test, r, r.region->mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static void local_invalidation(struct kunit *test)
{
	struct registered r = open_registered(test, FULL_ACCESS);

	write_with(test, r, r.region->mr->rkey, IB_WC_SUCCESS);
	invalidate(test, r);
	write_with(test, r, r.region->mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static void new_key_replaces_old(struct kunit *test)
{
	struct registered r = open_registered(test, FULL_ACCESS);
	u32 old = r.region->mr->rkey;

	invalidate(test, r);
	register_region(test, r.b, r.region, FULL_ACCESS);
	write_with(test, r, r.region->mr->rkey, IB_WC_SUCCESS);
	write_with(test, r, old, IB_WC_REM_ACCESS_ERR);
}

static void remote_invalidation(struct kunit *test)
{
	struct registered r = open_registered(test, FULL_ACCESS);
	u32 key = r.region->mr->rkey;
	struct ib_wc wc;

	post_recv(test, r.b, 2, slice(r.b->scratch, 0, 64));
	post_message(test, r.a, IB_WR_SEND_WITH_INV, 1, slice(r.a->scratch, 0, 64), 0, key);
	expect_success(test, r.a->send_cq, 1, IB_WC_SEND);
	wc = expect_success(test, r.b->recv_cq, 2, IB_WC_RECV);
	KUNIT_EXPECT_EQ(test, wc.wc_flags & (IB_WC_WITH_INVALIDATE | IB_WC_WITH_IMM),
			IB_WC_WITH_INVALIDATE);
	KUNIT_EXPECT_EQ(test, wc.ex.invalidate_rkey, key);
	write_with(test, r, key, IB_WC_REM_ACCESS_ERR);
}

/* As storage initiators do it: register, use and invalidate, with no wait in between. */
static void back_to_back(struct kunit *test)
{
	struct buffer *region = create_region(test, 2, 0);
	struct end *a, *b;

	open_pair(test, IB_QPT_RC, &a, &b);
	fill(region, 0, 5000, 1);
	for (int i = 0; i < 3; i++) {
		post_recv(test, b, i, slice(b->scratch, i * 6000, 5000));
		post_registration(test, a, region, 0);
		post_message(test, a, IB_WR_SEND, 1, slice(region, 0, 5000), 0, 0);
		post_invalidation(test, a, 2, region->mr->rkey);
	}
	for (int i = 0; i < 3; i++) {
		expect_success(test, a->send_cq, 0, IB_WC_REG_MR);
		expect_success(test, a->send_cq, 1, IB_WC_SEND);
		expect_success(test, a->send_cq, 2, IB_WC_LOCAL_INV);
		expect_success(test, b->recv_cq, i, IB_WC_RECV);
		expect_data(b->scratch, i * 6000, 5000, 1);
	}
	verify(test, b->scratch);
}

static struct kunit_case registration_cases[] = {
	KUNIT_CASE_PARAM(whole_region, pages_gen_params),
	KUNIT_CASE(absurd_size),
	KUNIT_CASE(rights_apply),
	KUNIT_CASE(local_invalidation),
	KUNIT_CASE(new_key_replaces_old),
	KUNIT_CASE(remote_invalidation),
	KUNIT_CASE(back_to_back),
	{}
};

static struct kunit_suite registration_suite = {
	.name = "local_registration",
	.init = fixture_init,
	.test_cases = registration_cases,
};

kunit_test_suite(registration_suite);
