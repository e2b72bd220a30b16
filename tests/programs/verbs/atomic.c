// SPDX-License-Identifier: GPL-2.0
/* Fetch-and-add and compare-and-swap. */
#include "cases.h"

#define RESULT_AT	1000
#define TARGET_AT	4088
#define BEFORE		0x01234567ffffffff

static const struct vector {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint64_t compare_add;
	uint64_t swap;
	uint64_t after;
} vectors[] = {
	{ "add", IBV_WR_ATOMIC_FETCH_AND_ADD, 0x1000000000000002, 0, 0x1123456800000001 },
	{ "add-wraps", IBV_WR_ATOMIC_FETCH_AND_ADD, -BEFORE + 5, 0, 5 },
	{ "swap", IBV_WR_ATOMIC_CMP_AND_SWP, BEFORE, 0xfedcba9876543210, 0xfedcba9876543210 },
	{ "swap-misses", IBV_WR_ATOMIC_CMP_AND_SWP, BEFORE ^ 1ULL << 63, 7, BEFORE },
};

void one_atomic(struct variant v)
{
	const struct vector *vector = &vectors[v.kind];
	struct work work;

	create_pair((struct setup){ .type = v.type ?: IBV_QPT_RC, .builder = v.builder });
	connect_pair(default_path());
	store_word(responder, TARGET_AT, BEFORE);
	work = request_for(vector->opcode, 1, contiguous(RESULT_AT, 8), TARGET_AT);
	work.compare_add = vector->compare_add;
	work.swap = vector->swap;
	post_send(requester, work);
	check_equal("byte_len", expect_sent(&work).byte_len, 8);
	expect_word(requester, RESULT_AT, BEFORE);
	expect_word(responder, TARGET_AT, vector->after);
}

/* More than may be outstanding at once: each must run once, and in order. */
static void queued_adds(struct variant v)
{
	struct work work[QUEUE_DEPTH];

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	store_word(responder, TARGET_AT, BEFORE);
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		work[i] = request_for(IBV_WR_ATOMIC_FETCH_AND_ADD, i,
				      contiguous(RESULT_AT + 16 * i, 8), TARGET_AT);
		work[i].compare_add = 3;
		post_send(requester, work[i]);
	}
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		expect_sent(&work[i]);
		expect_word(requester, RESULT_AT + 16 * i, BEFORE + 3 * i);
	}
	expect_word(responder, TARGET_AT, BEFORE + 3 * QUEUE_DEPTH);
}

void atomic_cases(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
		run_case(one_atomic, (struct variant){ .kind = i }, "atomic/%s", vectors[i].name);
	run_case(queued_adds, PLAIN, "atomic/queued");
}
