// SPDX-License-Identifier: GPL-2.0
/* What a queue pair that always has work leaves for the others, and for commands. */
#include <inttypes.h>
#include <sys/mman.h>

#include "pair.h"
#include "trials.h"

#define PROBES		100
#define RNR_PAIRS	64
#define BACKLOG		4096

static const enum ibv_wr_opcode transfers[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND };

/* Exchanges messages and runs commands. Returns the microseconds that the slowest took. */
static int64_t probe(struct pair *pair)
{
	int64_t slowest = 0;

	for (int i = 0; i < 2 * PROBES; i++) {
		int64_t took = -now_us();

		if (i % 2)
			run_command(pair->device);
		else
			exchange(pair, i);
		took += now_us();
		slowest = took > slowest ? took : slowest;
	}
	return slowest;
}

/* Posts @count copies of a transfer, all behind one doorbell. */
static void post_transfers(struct pair *pair, enum ibv_wr_opcode opcode, int count,
			   struct ibv_sge source, struct ibv_sge target)
{
	struct ibv_send_wr *list = CREATE(calloc(count, sizeof(*list)));
	bool read = opcode == IBV_WR_RDMA_READ;
	struct ibv_sge remote = read ? source : target;

	for (int i = 0; i < count; i++) {
		if (opcode == IBV_WR_SEND)
			post_recv(pair->receiver, target);
		list[i] = (struct ibv_send_wr){
			.next = i + 1 < count ? &list[i + 1] : NULL,
			.sg_list = read ? &target : &source,
			.num_sge = 1,
			.opcode = opcode,
			.send_flags = IBV_SEND_SIGNALED,
			.wr.rdma = { remote.addr, remote.lkey },
		};
	}
	submit_send(pair->sender, list);
	free(list);
}

/*
 * No clock is needed: if a message or a command had to wait for the end of a transfer, there would
 * be as many transfers as probes.
 */
void long_transfers(char **args)
{
	struct device *device = open_device();
	struct pair other = open_pair(device, (struct pair_options){});
	/* A copy onto itself would take no time. */
	void *memory = map_pages(GIB + PAGE);
	int64_t slowest = 0;

	for (size_t i = 0; i < ARRAY_SIZE(transfers); i++) {
		struct pair hog = open_pair(device, (struct pair_options){ .depth = PROBES });
		struct ibv_mr *mr = CREATE(ibv_reg_mr(hog.pd, memory, GIB + PAGE, FULL_ACCESS));
		struct ibv_wc wc[PROBES];
		int64_t took;
		int done;

		post_transfers(&hog, transfers[i], PROBES, span(mr, PAGE, GIB), span(mr, 0, GIB));
		took = probe(&other);
		slowest = took > slowest ? took : slowest;
		done = ibv_poll_cq(hog.send_cq, PROBES, wc);
		check(done < PROBES / 2, "%d probes took as long as %d transfers", PROBES, done);
		/* The transfers were sound, and still under way. */
		expect_status(device, hog.send_cq, IBV_WC_SUCCESS);
		MUST(try_set_state(hog.sender, IBV_QPS_ERR));
		MUST(ibv_dereg_mr(mr));
		close_pair(&hog);
	}
	printf("%" PRId64 " us\n", slowest);
}

void endless_rnr(char **args)
{
	struct device *device = open_device();
	struct pair other = open_pair(device, (struct pair_options){}), hogs[RNR_PAIRS], *hog;
	int64_t slowest;
	struct ibv_wc wc;

	for (hog = hogs; hog < hogs + RNR_PAIRS; hog++)
		*hog = open_pair(device, (struct pair_options){ .rnr_timer = RNR_10_US });
	for (hog = hogs; hog < hogs + RNR_PAIRS; hog++)
		post_send(hog->sender, IBV_WR_SEND, span(hog->mr, 0, PAIR_HALF),
			  (struct ibv_sge){});
	slowest = probe(&other);
	for (hog = hogs; hog < hogs + RNR_PAIRS; hog++) {
		check(!ibv_poll_cq(hog->send_cq, 1, &wc), "a send ended with nobody to receive it");
		post_recv(hog->receiver, span(hog->mr, PAIR_HALF, PAIR_HALF));
		expect_status(device, hog->send_cq, IBV_WC_SUCCESS);
	}
	printf("%" PRId64 " us\n", slowest);
}

static void stamp(struct ibv_mr *mr, uint8_t mark)
{
	for (size_t offset = 0; offset < mr->length; offset += PAGE)
		((uint8_t *)mr->addr)[offset] = mark;
}

static void deregister_during(struct device *device, enum ibv_wr_opcode opcode, size_t size)
{
	enum { BEFORE = 1, AFTER };
	struct pair pair = open_pair(device, (struct pair_options){ .depth = BACKLOG });
	struct ibv_mr *source = map_region(pair.pd, size, FULL_ACCESS);
	struct ibv_mr *target = map_region(pair.pd, size, FULL_ACCESS);
	atomic_uchar *written = target->addr;
	int64_t began = now_us();
	struct ibv_wc wc;

	stamp(source, BEFORE);
	post_transfers(&pair, opcode, BACKLOG, span(source, 0, size), span(target, 0, size));
	while (!*written)
		keep_waiting(began, "the first bytes");
	MUST(ibv_dereg_mr(target));
	/* From now on a write to the target gives itself away. */
	stamp(source, AFTER);

	/* A transfer that fails was under way, or still to come. */
	do {
		check(next_completion(device, pair.send_cq, &wc), "the device is lost");
	} while (!wc.status && *written != AFTER);
	for (size_t offset = 0; offset < size; offset += PAGE)
		check(written[offset] != AFTER, "opcode %d wrote at %#zx too late", opcode, offset);
	check(wc.status == (opcode == IBV_WR_RDMA_WRITE ? IBV_WC_REM_ACCESS_ERR :
			    opcode == IBV_WR_RDMA_READ ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_OP_ERR),
	      "opcode %d ended with '%s'", opcode, ibv_wc_status_str(wc.status));

	MUST(munmap(written, size));
	unmap_region(source);
	close_pair(&pair);
}

void deregister(char **args)
{
	struct device *device = open_device();

	for (size_t i = 0; i < ARRAY_SIZE(transfers); i++)
		deregister_during(device, transfers[i], number(args[0]) * MIB);
}
