// SPDX-License-Identifier: GPL-2.0
/* A process that writes seeded nonsense to its own rings, beside one that behaves. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "rings.h"
#include "trials.h"

#define DEPTH		16
#define BURSTS		4
#define INDEX_WORDS	4
/* A send request with one scatter entry takes 128 bytes. */
#define ENTRY_WORDS	32

/* Pure noise fails the first check that it meets. Values that could be right get further. */
static uint32_t plausible_word(const struct pair *pair, uint64_t *seed)
{
	const uint32_t choices[] = {
		0, 1, ~0U, 1U << 31, pair->mr->lkey, (uintptr_t)pair->mr->addr,
		random_next(seed) % (2 * DEPTH), random_next(seed),
	};

	return choices[random_next(seed) % ARRAY_SIZE(choices)];
}

static void deface(const struct pair *pair, struct ring ring, size_t first, size_t count,
		   uint64_t *seed)
{
	for (int left = random_next(seed) % 4; left; left--)
		ring.words[first + random_next(seed) % count] = plausible_word(pair, seed);
}

static void deface_all(const struct pair *pair, const struct rings *rings, uint64_t *seed)
{
	struct ring ring = rings->ring[random_next(seed) % rings->count];
	bool has_indices = ring.size > PAGE;

	switch (random_next(seed) % 5) {
	case 0:
		fill(ring.words, ring.size, random_next(seed));
		break;
	case 1:
		deface(pair, ring, 0, INDEX_WORDS, seed);
		break;
	case 2:
		/* Our provider has a QP's receive queue in the last page. */
		deface(pair, ring, (ring.size - PAGE) / 4, 2 * ENTRY_WORDS, seed);
		break;
	default:
		deface(pair, ring, has_indices ? PAGE / 4 : 0, 2 * ENTRY_WORDS, seed);
	}
}

/* Any result will do, but the calls must return, and with a status that has a name. */
static void use_and_close(struct pair *pair)
{
	struct ibv_sge sge = span(pair->mr, 0, 8);
	struct ibv_send_wr *bad, wr = { .sg_list = &sge, .num_sge = 1, .wr.ud.ah = pair->ah };
	struct ibv_wc wc[2 * DEPTH];
	int count;

	for (int i = 0; i <= DEPTH; i++)
		ibv_post_send(pair->sender, &wr, &bad);
	count = ibv_poll_cq(pair->send_cq, ARRAY_SIZE(wc), wc);
	while (count-- > 0)
		check(wc[count].status <= IBV_WC_GENERAL_ERR, "a status is %d", wc[count].status);
	close_pair(pair);
}

/* Returns whether the device objected, by failing a queue pair. */
static bool one_round(uint64_t seed)
{
	struct device *device = open_device();
	struct rings rings;
	struct pair pair = open_exposed_pair(device, (struct pair_options){
		.type = random_next(&seed) % 2 ? IBV_QPT_RC : IBV_QPT_UD,
		.srq = random_next(&seed) % 2,
		.depth = DEPTH,
	}, &rings);
	uint32_t *page = muffle_doorbells(), noted;
	bool objected;

	/* Sound requests, which the device has yet to hear of. */
	for (int i = 0; i < DEPTH / 2; i++)
		start_message(&pair, i);
	noted = page[PVRDMA_UAR_QP_OFFSET];
	restore_doorbells(device, page);
	MUST(ibv_req_notify_cq(pair.send_cq, 0));
	MUST(ibv_req_notify_cq(pair.recv_cq, 0));

	for (int i = 0; i < BURSTS; i++) {
		deface_all(&pair, &rings, &seed);
		deface_all(&pair, &rings, &seed);
		ring_doorbell(page, PVRDMA_UAR_QP_OFFSET, noted);
		ring_doorbell(page, random_next(&seed) % 4 * 4, random_next(&seed));
	}

	/* The kernel's calls must all still work. */
	objected = state_of(pair.sender) != IBV_QPS_RTS || state_of(pair.receiver) != IBV_QPS_RTS;
	MUST(try_set_state(pair.sender, IBV_QPS_ERR));
	MUST(try_set_state(pair.receiver, IBV_QPS_ERR));
	check(!is_lost(device), "the driver gave the device up");
	/* The stock provider trusts its CQs, so there destroying is left to the kernel. */
	if (device->provider != STOCK_PROVIDER)
		use_and_close(&pair);
	close_device(device);
	return objected;
}

void scribble(char **args)
{
	struct pair bystander = open_pair(open_device(), (struct pair_options){});
	long rounds = number(args[0]), objections = 0, messages = 0;
	pid_t child = spawn();
	int status;

	if (!child) {
		/* That is the bystander's, and muffle_doorbells() must find ours. */
		MUST(munmap(CREATE(next_register_mapping(NULL)), PAGE));
		for (long round = 0; round < rounds; round++)
			objections += one_round(round);
		printf("the device failed a QP in %ld of %ld rounds\n", objections, rounds);
		check(objections, "the device never noticed");
		exit(EXIT_SUCCESS);
	}
	for (; !waitpid(child, &status, WNOHANG); usleep(10000))
		exchange(&bystander, messages++);
	check(!status, "the scribbling process failed");
	exchange(&bystander, messages);
	check(!is_lost(bystander.device) && !bystander.device->events, "the bystander had events");
}
