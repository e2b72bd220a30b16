// SPDX-License-Identifier: GPL-2.0
/* Threads that create, use and destroy objects, in a context that they share and in their own. */
#include <pthread.h>
#include <sched.h>

#include "kinds.h"
#include "trials.h"

#define THREADS		4
#define MAX_MESSAGES	8

static struct device *shared;
static long least_rounds;
static int64_t deadline;
static pthread_barrier_t start;
static atomic_long rounds, messages;
static atomic_ulong cpus;

static void use(struct pair *pair, uint64_t *seed)
{
	struct kind kinds[MAX_KINDS];
	int count = list_kinds(pair->device, kinds);
	const struct kind *kind = &kinds[random_next(seed) % count];
	void *object = CREATE(kind->create(pair));

	for (int left = 1 + random_next(seed) % MAX_MESSAGES; left; left--, messages++)
		exchange(pair, random_next(seed));
	MUST(kind->destroy(pair, object));

	/* Destruction then meets a request in flight, perhaps with an event to come. */
	if (pair->channel && random_next(seed) % 2)
		MUST(ibv_req_notify_cq(pair->recv_cq, 0));
	start_message(pair, random_next(seed));
}

static bool used_one_cpu(void)
{
	unsigned long used = cpus;

	return !(used & (used - 1));
}

/* A busy host may leave a whole CPU of the guest waiting for longer than a few rounds take. */
static bool goes_on(long round)
{
	return round < least_rounds || now_us() < deadline + (used_one_cpu() ? PATIENCE_US : 0);
}

static void *work(void *number)
{
	uint64_t seed = (uintptr_t)number;

	pthread_barrier_wait(&start);
	for (long round = 0; goes_on(round); round++, rounds++) {
		struct device *device = random_next(&seed) % 4 ? shared : open_device();
		struct pair pair = open_pair(device, (struct pair_options){
			.type = random_next(&seed) % 2 ? usual_type(device) : IBV_QPT_UD,
			.srq = device->limits.max_srq && random_next(&seed) % 2,
		});

		use(&pair, &seed);
		cpus |= 1UL << sched_getcpu();
		close_pair(&pair);
		if (device != shared)
			close_device(device);
	}
	return NULL;
}

/* Each thread does at least so many rounds, and goes on for at least so many seconds. */
void churn(char **args)
{
	pthread_t threads[THREADS];

	shared = open_device();
	least_rounds = number(args[0]);
	deadline = now_us() + number(args[1]) * 1000000;
	MUST(pthread_barrier_init(&start, NULL, THREADS));
	for (uintptr_t i = 0; i < THREADS; i++)
		MUST(pthread_create(&threads[i], NULL, work, (void *)i));
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_join(threads[i], NULL));
	check(!used_one_cpu(), "the threads ran on one CPU");
	printf("%ld rounds and %ld checked messages\n", rounds, messages);
}
