// SPDX-License-Identifier: GPL-2.0
/* Traffic for a script to disturb, and what a process sees once its device is gone. */
#include "kinds.h"
#include "trials.h"

#define MAX_MAPPINGS	16
#define BULK_DEPTH	16
#define BULK_SIZE	MIB
#define WARM_UP		10

/* Writes that keep the device's DMA going between the checked messages. */
struct bulk {
	struct pair pair;
	struct ibv_mr *mr;
	int posted;
};

static void top_up(struct bulk *bulk)
{
	struct ibv_wc wc[BULK_DEPTH];

	bulk->posted -= ibv_poll_cq(bulk->pair.send_cq, BULK_DEPTH, wc);
	for (; bulk->posted < BULK_DEPTH; bulk->posted++)
		post_send(bulk->pair.sender, IBV_WR_RDMA_WRITE, span(bulk->mr, 0, BULK_SIZE),
			  span(bulk->mr, BULK_SIZE, BULK_SIZE));
}

/* Only memory gives back what was written to it. No register is at the end of a page. */
static bool is_memory(void *page)
{
	_Atomic uint32_t *word = page + PAGE - sizeof(*word);

	atomic_store_explicit(word, 0x1badb002, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load_explicit(word, memory_order_relaxed) == 0x1badb002;
}

static int list_mappings(void **mappings)
{
	bool any_registers = false;
	void *page = NULL;
	int count = 0;

	while ((page = next_register_mapping(page))) {
		check(count < MAX_MAPPINGS, "there are too many mappings");
		any_registers |= !is_memory(page);
		mappings[count++] = page;
	}
	check(any_registers, "no mapping reaches the device to begin with");
	return count;
}

static void expect_calls_to_fail(struct pair *pair)
{
	struct ibv_context *context = pair->device->context;
	struct kind kinds[MAX_KINDS];
	int count = list_kinds(pair->device, kinds);
	struct ibv_qp_init_attr init;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;

	/* The first kind is a new context, which a device that is back may grant. */
	for (int i = 1; i < count; i++)
		check(!kinds[i].create(pair), "a new %s was created", kinds[i].name);
	check(ibv_query_port(context, PORT, &port) == EIO, "querying the port did not give EIO");
	check(ibv_query_qp(pair->sender, &attr, IBV_QP_STATE, &init) == EIO,
	      "querying a QP did not give EIO");
	check(try_set_state(pair->sender, IBV_QPS_ERR) == EIO, "modifying a QP did not give EIO");
}

/* Posting needs no kernel, so it goes on working, but to no effect. */
static void expect_no_dma(struct pair *pair)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(pair->send_cq, 1, &wc) > 0)
		;
	fill(pair->mr->addr + PAIR_HALF, PAIR_HALF, 1);
	start_message(pair, 2);
	usleep(50000);
	check(!ibv_poll_cq(pair->send_cq, 1, &wc), "a request completed");
	check(holds(pair->mr->addr + PAIR_HALF, PAIR_HALF, 1), "memory was written");
}

void exchange_some(char **args)
{
	struct pair pair = open_parents(open_device());

	for (int seed = 0; seed < WARM_UP; seed++)
		exchange(&pair, seed);
}

/*
 * Prints "running" once messages flow, "stopped" when they no longer do, and "lost" at
 * IBV_EVENT_DEVICE_FATAL. A line of input then says that the driver has let go of the device.
 */
void traffic(char **args)
{
	struct device *device = open_device();
	struct pair pair = open_parents(device);
	void *mappings[MAX_MAPPINGS];
	int count = list_mappings(mappings);
	struct bulk bulk = {};
	int64_t began;

	if (device->is_roce) {
		bulk.pair = open_pair(device, (struct pair_options){ .depth = BULK_DEPTH });
		bulk.mr = map_region(bulk.pair.pd, 2 * BULK_SIZE, FULL_ACCESS);
	}
	for (uint64_t seed = 0;; seed++) {
		if (bulk.mr)
			top_up(&bulk);
		start_message(&pair, seed);
		if (!finish_message(&pair, seed))
			break;
		if (seed == WARM_UP)
			puts("running");
	}
	puts("stopped");

	for (began = now_us(); !is_lost(device); usleep(10000))
		keep_waiting(began, "IBV_EVENT_DEVICE_FATAL");
	rendezvous("lost");
	expect_calls_to_fail(&pair);
	for (int i = 0; i < count; i++)
		check(is_memory(mappings[i]), "the mapping at %p is still there", mappings[i]);
	expect_no_dma(&pair);
	/* The core lets only these calls through, so that a process can clean up. */
	close_pair(&pair);
	close_device(device);
}
