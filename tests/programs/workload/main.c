// SPDX-License-Identifier: GPL-2.0
/* Work for the benchmarks and the long runs, between QPs of one process. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

/* Each has one of the two functions. */
static const struct workload {
	const char *name;
	void (*run)(void);
	void (*repeat)(unsigned long count);
	const char *help;
} workloads[] = {
	{ "round-trip", time_round_trips, NULL, "time a 64-byte send and its answer" },
	{ "sends", NULL, time_sends, "count the 64-byte sends of a second, over COUNT QPs" },
	{ "qps", time_qps, NULL, "time the creation, connection and destruction of 1,000 QPs" },
	{ "register", time_registration, NULL, "time the registration of 256 MiB" },
	{ "hold", hold_qps, NULL, "keep 1,000 QPs open until a signal comes" },
	{ "srd-read", check_srd_read, NULL, "check an RDMA read of 1 MiB, on EFA" },
	{ "wake-one", NULL, wake_one_sender, "make COUNT round trips, asleep between events" },
	{ "wake-shared", NULL, wake_sharing_senders, "the same, by threads on one CQ and SRQ" },
	{}
};

int main(int argc, char **argv)
{
	unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;

	for (const struct workload *each = workloads; each->name; each++) {
		if (!(each->run ? argc == 2 : count > 0) || strcmp(argv[1], each->name))
			continue;
		set_up();
		if (each->run)
			each->run();
		else
			each->repeat(count);
		return 0;
	}
	fputs("usage: workload NAME [COUNT]\n", stderr);
	for (const struct workload *each = workloads; each->name; each++)
		fprintf(stderr, "  %-12s %s\n", each->name, each->help);
	return 2;
}
