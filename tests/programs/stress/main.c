// SPDX-License-Identifier: GPL-2.0
/* Treats the first RDMA device and its driver badly. See Documentation/testing.rst. */
#include "base.h"
#include "trials.h"

static const struct trial {
	const char *name;
	void (*run)(char **args);
	int count;
	const char *usage;
} trials[] = {
	{ "exchange", exchange_some, 0, "" },
	{ "traffic", traffic, 0, "" },
	{ "interrupt-verbs", interrupt_verbs, 1, "HITS" },
	{ "kill-verbs", kill_verbs, 1, "HITS" },
	{ "fail-verbs", fail_verbs, 1, "STRIDE" },
	{ "fail-probe", fail_probe, 3, "DRIVER_DIRECTORY PCI_FUNCTION STRIDE" },
	{ "churn", churn, 2, "ROUNDS SECONDS" },
	{ "foreign-keys", foreign_keys, 0, "" },
	{ "kernel-key", kernel_key, 1, "KEY" },
	{ "foreign-queues", foreign_queues, 0, "" },
	{ "foreign-doorbells", foreign_doorbells, 0, "" },
	{ "scribble", scribble, 1, "ROUNDS" },
	{ "long-transfers", long_transfers, 0, "" },
	{ "endless-rnr", endless_rnr, 0, "" },
	{ "deregister", deregister, 1, "MEBIBYTES" },
	{ "many-qps", many_qps, 1, "COUNT" },
	{ "largest-region", largest_region, 0, "" },
	{ "size-limits", size_limits, 0, "" },
	{ "count-limit", count_limit, 2, "KIND UNAVAILABLE" },
	{ "page-limit", page_limit, 1, "GIBIBYTES" },
};

long number(const char *text)
{
	char *rest;
	long value = strtol(text, &rest, 0);

	if (rest == text || *rest || value < 0)
		errx(2, "'%s' is not a count", text);
	return value;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (size_t i = 0; i < ARRAY_SIZE(trials); i++) {
		if (argc == 2 + trials[i].count && !strcmp(argv[1], trials[i].name)) {
			trials[i].run(argv + 2);
			return EXIT_SUCCESS;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
		fprintf(stderr, "usage: verbs-stress %s %s\n", trials[i].name, trials[i].usage);
	return 2;
}
