// SPDX-License-Identifier: GPL-2.0
/* Atomic writes and flushes, which only ibv_wr_*() can post. */
#include "transfer.h"

#define TARGET_AT	4088
#define VALUE		0x0123456789abcdef
#define LENGTH		5000

static void open_for_flushes(int region_access)
{
	struct ibv_qp_attr path = default_path();

	/* Soft-RoCE takes only our second try at a flush. This is a quarter of a second. */
	path.timeout = 16;
	path.qp_access_flags |= IBV_ACCESS_FLUSH_GLOBAL;
	create_pair((struct setup){ .type = IBV_QPT_RC, .builder = true });
	connect_pair(path);
	responder->all = register_region(responder, (struct registration){
		.span.length = SMALL_MEMORY / 2,
		.access = region_access,
	});
}

static struct work atomic_write(uint32_t offset)
{
	struct work work = request_for(IBV_WR_ATOMIC_WRITE, 3, contiguous(0, 0), offset);

	work.swap = VALUE;
	return work;
}

static struct work flush(uint32_t offset, enum ibv_selectivity_level selectivity)
{
	struct work work = request_for(IBV_WR_FLUSH, 2, contiguous(0, LENGTH), offset);

	work.placement = IBV_FLUSH_GLOBAL;
	work.selectivity = selectivity;
	return work;
}

/* This is their purpose: the data, a flush, and then a word that says that it is there. */
static void commit(struct variant v)
{
	struct work work[3];

	open_for_flushes(FULL_ACCESS | IBV_ACCESS_FLUSH_GLOBAL);
	work[0] = in_one_piece(prepare(IBV_WR_RDMA_WRITE, 1, 0, LENGTH), LENGTH);
	work[1] = flush(REMOTE_AT, v.kind);
	work[2] = atomic_write(TARGET_AT);
	for (int i = 0; i < 3; i++)
		post_send(requester, work[i]);
	for (int i = 0; i < 3; i++)
		expect_sent(&work[i]);
	expect_word(responder, TARGET_AT, VALUE);
}

static void misaligned(struct variant v)
{
	open_for_flushes(FULL_ACCESS);
	expect_failure(atomic_write(TARGET_AT + 4), IBV_WC_REM_INV_REQ_ERR);
}

static void unwritable(struct variant v)
{
	open_for_flushes(FULL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE);
	expect_failure(atomic_write(TARGET_AT), IBV_WC_REM_ACCESS_ERR);
}

static void unflushable(struct variant v)
{
	open_for_flushes(FULL_ACCESS);
	expect_failure(flush(0, v.kind), IBV_WC_REM_ACCESS_ERR);
}

static void flush_past_end(struct variant v)
{
	open_for_flushes(FULL_ACCESS | IBV_ACCESS_FLUSH_GLOBAL);
	expect_failure(flush(SMALL_MEMORY / 2 - LENGTH + 1, IBV_FLUSH_RANGE),
		       IBV_WC_REM_ACCESS_ERR);
}

void placement_cases(void)
{
	const struct variant range = { .kind = IBV_FLUSH_RANGE }, region = { .kind = IBV_FLUSH_MR };

	run_case(commit, range, "placement/commit/range");
	run_case(commit, region, "placement/commit/region");
	run_case(misaligned, PLAIN, "placement/atomic-write/misaligned");
	run_case(unwritable, PLAIN, "placement/atomic-write/rights");
	run_case(unflushable, region, "placement/flush/rights");
	run_case(flush_past_end, PLAIN, "placement/flush/past-end");
}
