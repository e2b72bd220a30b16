// SPDX-License-Identifier: GPL-2.0
/* Work for the benchmarks and the long runs, between QPs of one process. */
#include <stdio.h>
#include <string.h>

#include "workload.h"

static const struct workload {
	const char *name;
	void (*run)(void);
	const char *help;
} workloads[] = {
	{ "round-trip", time_round_trips, "time a 64-byte send and its answer" },
	{ "qps", time_qps, "time the creation, connection and destruction of 1,000 QPs" },
	{ "register", time_registration, "time the registration of 256 MiB" },
	{ "hold", hold_qps, "keep 1,000 QPs open until a signal comes" },
	{}
};

int main(int argc, char **argv)
{
	for (const struct workload *each = workloads; each->name; each++) {
		if (argc == 2 && !strcmp(argv[1], each->name)) {
			open_device();
			each->run();
			return 0;
		}
	}
	fputs("usage: workload NAME\n", stderr);
	for (const struct workload *each = workloads; each->name; each++)
		fprintf(stderr, "  %-12s %s\n", each->name, each->help);
	return 2;
}
