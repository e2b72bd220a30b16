// SPDX-License-Identifier: GPL-2.0
/* Thousands of queue pairs at once, and the largest region. */
#include <inttypes.h>

#include "pair.h"
#include "trials.h"

#define ROUNDS		4
#define MESSAGE		1024

/* Queue pair n talks to n ^ 1, and has two slots in the region. */
struct crowd {
	struct device *device;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp **qps;
	int count;
};

static struct ibv_sge outbox(struct crowd *crowd, int n)
{
	return span(crowd->mr, 2 * n * MESSAGE, MESSAGE);
}

static struct ibv_sge inbox(struct crowd *crowd, int n)
{
	return span(crowd->mr, (2 * n + 1) * MESSAGE, MESSAGE);
}

static void post_all_receives(struct crowd *crowd)
{
	for (int n = 0; n < crowd->count; n++)
		post_recv(crowd->qps[n], inbox(crowd, n));
}

static void post_all_sends(struct crowd *crowd, uint64_t round)
{
	for (int n = 0; n < crowd->count; n++) {
		fill((void *)outbox(crowd, n).addr, MESSAGE, round << 32 | n);
		post_send(crowd->qps[n], IBV_WR_SEND, outbox(crowd, n), (struct ibv_sge){});
	}
}

static void finish_round(struct crowd *crowd, uint64_t round)
{
	for (int i = 0; i < 2 * crowd->count; i++)
		expect_status(crowd->device, crowd->cq, IBV_WC_SUCCESS);
	for (int n = 0; n < crowd->count; n++)
		check(holds((void *)inbox(crowd, n).addr, MESSAGE, round << 32 | (n ^ 1)),
		      "QP %d has the wrong message", n);
}

/* With no receives posted, every queue pair has a message under way at the same time. */
static void overlap_all(struct crowd *crowd)
{
	struct ibv_wc wc;

	post_all_sends(crowd, ROUNDS);
	run_command(crowd->device);
	check(!ibv_poll_cq(crowd->cq, 1, &wc), "a send ended with nobody to receive it");
	post_all_receives(crowd);
	finish_round(crowd, ROUNDS);
}

/* MemFree leaves out the pages that each CPU keeps at hand. */
static long free_bytes(void)
{
	return sum_in_file("/proc/meminfo", "MemFree:") * 1024 +
	       sum_in_file("/proc/zoneinfo", "count:") * PAGE;
}

/*
 * Stops at "before" and at "peak" for the script to measure the emulator. Then prints the
 * nanoseconds to create, connect, use and destroy a QP, and the bytes of the guest that it takes.
 */
void many_qps(char **args)
{
	struct crowd crowd = { .device = open_device(), .count = number(args[0]) };
	struct ibv_pd *pd = CREATE(ibv_alloc_pd(crowd.device->context));
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 16, 16, 1, 1, 0 } };
	int64_t us, bytes;

	check(crowd.count && crowd.count % 2 == 0, "QPs come in pairs");
	crowd.qps = map_pages(crowd.count * sizeof(*crowd.qps));
	crowd.mr = map_region(pd, 2 * crowd.count * MESSAGE, FULL_ACCESS);
	crowd.cq = CREATE(ibv_create_cq(crowd.device->context, 2 * crowd.count, NULL, NULL, 0));
	attr.send_cq = crowd.cq;
	attr.recv_cq = crowd.cq;

	rendezvous("before");
	bytes = free_bytes();
	us = -now_us();
	for (int n = 0; n < crowd.count; n++)
		crowd.qps[n] = CREATE(ibv_create_qp(pd, &attr));
	for (int n = 0; n < crowd.count; n++)
		connect_qp(crowd.qps[n], crowd.qps[n ^ 1], own_path(crowd.device, RNR_328_MS));
	for (int round = 0; round < ROUNDS; round++) {
		post_all_receives(&crowd);
		post_all_sends(&crowd, round);
		finish_round(&crowd, round);
	}
	us += now_us();

	overlap_all(&crowd);
	bytes -= free_bytes();
	rendezvous("peak");

	us -= now_us();
	for (int n = 0; n < crowd.count; n++)
		MUST(ibv_destroy_qp(crowd.qps[n]));
	us += now_us();
	printf("%" PRId64 " %" PRId64 "\n", us * 1000 / crowd.count, bytes / crowd.count);
}

/* The longest message goes from the start of an unaligned region of 2 GiB to its end. */
void largest_region(char **args)
{
	struct device *device = open_device();
	struct pair pair = open_pair(device, (struct pair_options){});
	uint8_t *source = (uint8_t *)map_pages(2 * GIB + PAGE) + PAGE - 8, *target = source + GIB;
	struct ibv_mr *mr = CREATE(ibv_reg_mr(pair.pd, source, 2 * GIB,
					      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));

	fill(source, GIB, 1);
	post_send(pair.sender, IBV_WR_RDMA_WRITE, span(mr, 0, GIB), span(mr, GIB, GIB));
	expect_status(device, pair.send_cq, IBV_WC_SUCCESS);
	check(holds(target, GIB, 1), "the region holds the wrong data");
}
