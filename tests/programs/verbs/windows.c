// SPDX-License-Identifier: GPL-2.0
/* Memory windows, which the responder binds, and their invalidation from either end. */
#include "cases.h"

#define WINDOW_AT	4096
#define WINDOW_SIZE	9000
#define BINDABLE	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)

/* It gives peers no right of its own. */
static struct region region;
static struct window window;
/* What peers call the window's first byte. */
static uint64_t start;

static void open_window(struct variant v, int region_access)
{
	create_pair((struct setup){ .type = IBV_QPT_RC, .qps = MAX_QPS, .builder = v.builder });
	for (int i = MAX_QPS - 1; i >= 0; i--) {
		use_qp(i);
		connect_pair(default_path());
	}
	region = register_region(responder, (struct registration){
		.span.length = SMALL_MEMORY / 2,
		.access = region_access,
	});
	window = CALL(responder, OP_CREATE_WINDOW, .value = v.kind).window;
}

static void post_at_responder(struct work work, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	/* Soft-RoCE flushes a bad bind before it has reported the cause. */
	if (status && responder->identity.is_rxe)
		status = IBV_WC_WR_FLUSH_ERR;
	work.flags = IBV_SEND_SIGNALED;
	post_send(responder, work);
	wc = expect_status(responder, SEND_QUEUE, work.id, status);
	if (status == IBV_WC_SUCCESS)
		check_equal("the opcode", wc.opcode,
			    work.opcode == IBV_WR_BIND_MW ? IBV_WC_BIND_MW : IBV_WC_LOCAL_INV);
}

static void try_bind(uint32_t offset, uint32_t length, int access, enum ibv_wc_status status)
{
	window.rkey = ibv_inc_rkey(window.rkey);
	start = access & IBV_ACCESS_ZERO_BASED ? 0 : region.base + offset;
	post_at_responder((struct work){
		.id = 7,
		.opcode = IBV_WR_BIND_MW,
		.layout = contiguous(offset, length),
		.region = region,
		.window = window,
		.access = access,
	}, status);
}

static void open_bound(struct variant v, int access)
{
	open_window(v, BINDABLE);
	try_bind(WINDOW_AT, WINDOW_SIZE, access, IBV_WC_SUCCESS);
}

static struct work through_window(enum ibv_wr_opcode opcode, int offset, uint32_t length)
{
	struct work work = request_for(opcode, 1, contiguous(0, length), 0);

	work.remote_addr = start + offset;
	work.rkey = window.rkey;
	return work;
}

static void run(struct work work)
{
	post_send(requester, work);
	expect_sent(&work);
}

static void write_all_of(uint32_t offset, uint64_t seed)
{
	fill_data(requester, contiguous(0, WINDOW_SIZE), seed);
	run(through_window(IBV_WR_RDMA_WRITE, 0, WINDOW_SIZE));
	expect_data(responder, contiguous(offset, WINDOW_SIZE), seed);
}

static void expect_closed(void)
{
	expect_failure(through_window(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_REM_ACCESS_ERR);
}

static void access_in_each_way(void)
{
	struct work add;

	write_all_of(WINDOW_AT, 1);
	fill_data(responder, contiguous(WINDOW_AT + 1, WINDOW_SIZE - 1), 2);
	run(through_window(IBV_WR_RDMA_READ, 1, WINDOW_SIZE - 1));
	expect_data(requester, contiguous(0, WINDOW_SIZE - 1), 2);

	store_word(responder, WINDOW_AT + 16, 40);
	add = through_window(IBV_WR_ATOMIC_FETCH_AND_ADD, 16, 8);
	add.compare_add = 2;
	run(add);
	expect_word(requester, 0, 40);
	expect_word(responder, WINDOW_AT + 16, 42);
}

static void each_access(struct variant v)
{
	open_bound(v, REMOTE_ACCESS);
	access_in_each_way();
}

static void zero_based(struct variant v)
{
	open_bound(v, REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED);
	access_in_each_way();
}

static void other_qp(struct variant v)
{
	open_bound(v, REMOTE_ACCESS);
	use_qp(1);
	if (v.kind == IBV_MW_TYPE_1)
		write_all_of(WINDOW_AT, 1);
	else
		expect_closed();
}

static void rights(struct variant v)
{
	open_bound(v, IBV_ACCESS_REMOTE_READ);
	expect_closed();
}

/* The region has that byte. */
static void one_byte_outside(struct variant v, int offset)
{
	if (responder->identity.is_rxe)
		skip("Soft-RoCE checks only the bounds of the region");
	open_bound(v, REMOTE_ACCESS);
	expect_failure(through_window(IBV_WR_RDMA_WRITE, offset, 8), IBV_WC_REM_ACCESS_ERR);
}

static void before_start(struct variant v)
{
	one_byte_outside(v, -1);
}

static void past_end(struct variant v)
{
	one_byte_outside(v, WINDOW_SIZE - 7);
}

static void destroyed(struct variant v)
{
	open_bound(v, REMOTE_ACCESS);
	CALL(responder, OP_DESTROY_WINDOW, .value = window.index);
	expect_closed();
}

/* A new region of the same memory may well get the old one's handle. */
static void deregistered(struct variant v)
{
	if (responder->identity.is_rxe)
		skip("Soft-RoCE keeps a region that has windows");
	open_bound(v, REMOTE_ACCESS);
	deregister_region(responder, region);
	register_region(responder, (struct registration){
		.span.length = SMALL_MEMORY / 2,
		.access = BINDABLE | REMOTE_ACCESS,
	});
	expect_closed();
}

static void unbindable_region(struct variant v)
{
	open_window(v, FULL_ACCESS);
	try_bind(WINDOW_AT, WINDOW_SIZE, REMOTE_ACCESS, IBV_WC_MW_BIND_ERR);
}

static void beyond_region(struct variant v)
{
	open_window(v, BINDABLE);
	try_bind(SMALL_MEMORY / 2 - WINDOW_SIZE + 1, WINDOW_SIZE, REMOTE_ACCESS,
		 IBV_WC_MW_BIND_ERR);
}

/* Only a window of type 1 needs no invalidation first. */
static void bound_again(struct variant v)
{
	bool works = v.kind == IBV_MW_TYPE_1;
	uint32_t old_key;

	open_bound(v, REMOTE_ACCESS);
	old_key = window.rkey;
	try_bind(2 * WINDOW_AT, WINDOW_SIZE, REMOTE_ACCESS,
		 works ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR);
	if (!works)
		return;
	write_all_of(2 * WINDOW_AT, 1);
	window.rkey = old_key;
	expect_closed();
}

static void unbound(struct variant v)
{
	open_bound(v, REMOTE_ACCESS);
	try_bind(WINDOW_AT, 0, REMOTE_ACCESS, IBV_WC_SUCCESS);
	expect_closed();
}

static void invalidate(struct variant v)
{
	struct layout layout = contiguous(SMALL_MEMORY / 2, v.length);
	struct work work = request_for(v.opcode, 5, layout, 0);

	work.imm = window.rkey;
	if (v.opcode == IBV_WR_LOCAL_INV) {
		post_at_responder(work, IBV_WC_SUCCESS);
		return;
	}
	fill_data(requester, layout, 5);
	post_recv(responder, 6, layout);
	run(work);
	expect_received(6, &work, v.length);
	expect_data(responder, layout, 5);
}

static void invalidated(struct variant v)
{
	open_bound(v, REMOTE_ACCESS);
	invalidate(v);
	try_bind(2 * WINDOW_AT, WINDOW_SIZE, REMOTE_ACCESS, IBV_WC_SUCCESS);
	write_all_of(2 * WINDOW_AT, 1);
	invalidate(v);
	expect_closed();
}

static void invalidation_cases(const char *prefix, struct variant v)
{
	v.opcode = IBV_WR_LOCAL_INV;
	run_case(invalidated, v, "%sinvalidate/local", prefix);
	v.opcode = IBV_WR_SEND_WITH_INV;
	v.length = v.builder ? 77 : requester->identity.mtu + 1;
	run_case(invalidated, v, "%sinvalidate/send", prefix);
}

void window_cases(void)
{
	static const struct {
		const char *name;
		void (*body)(struct variant v);
	} of_both[] = {
		{ "each-access", each_access },
		{ "other-qp", other_qp },
		{ "rights", rights },
		{ "before-start", before_start },
		{ "past-end", past_end },
		{ "destroyed", destroyed },
		{ "deregistered", deregistered },
		{ "unbindable-region", unbindable_region },
		{ "beyond-region", beyond_region },
		{ "bound-again", bound_again },
	};
	struct variant v = {};

	for (v.kind = IBV_MW_TYPE_1; v.kind <= IBV_MW_TYPE_2; v.kind++)
		for (size_t i = 0; i < ARRAY_SIZE(of_both); i++)
			run_case(of_both[i].body, v, "window/%d/%s", v.kind, of_both[i].name);
	run_case(unbound, (struct variant){ .kind = IBV_MW_TYPE_1 }, "window/1/unbound");

	v = (struct variant){ .kind = IBV_MW_TYPE_2 };
	invalidation_cases("", v);
	v.builder = true;
	invalidation_cases("builder/", v);
	run_case(zero_based, v, "window/2/zero-based");
}
