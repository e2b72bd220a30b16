// SPDX-License-Identifier: GPL-2.0
/* Checks what our PVRDMA provider does within one guest. The wire is left to verbs-test. */
#include "cases.h"

static const char usage[] =
	"usage: provider-test PATTERN            run the cases that match, and print TAP\n"
	"       provider-test --slow PATTERN     those that make thousands of QPs\n"
	"       provider-test --lacking PATTERN  those for a device with fewer extensions\n"
	"       provider-test --aside PATTERN    those for a device of the stock provider\n"
	"       provider-test --victim           print the first command that fails\n"
	"       provider-test --hold tidy|leave  keep objects until a line of input comes\n";

static void all_cases(void)
{
	struct device *device = open_device();
	enum provider provider = device->provider;

	close_device(device);
	posting_cases(provider);
	completion_cases(provider);
	resizing_cases(provider);
	thread_cases(provider);
	if (provider == RXE_PROVIDER)
		return;
	region_cases();
	domain_cases();
	sharing_cases();
	direct_cases();
	doorbell_cases();
	refusal_cases();
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 2 && argv[1][0] != '-')
		return run_cases(all_cases, argv[1], "");
	if (argc == 3 && !strcmp(argv[1], "--slow"))
		return run_cases(slow_cases, argv[2], "");
	if (argc == 3 && !strcmp(argv[1], "--lacking"))
		return run_cases(lacking_cases, argv[2], "");
	if (argc == 3 && !strcmp(argv[1], "--aside"))
		return run_cases(aside_cases, argv[2], "");

	if (argc == 2 && !strcmp(argv[1], "--victim")) {
		victim();
	} else if (argc == 3 && !strcmp(argv[1], "--hold")) {
		hold(!strcmp(argv[2], "tidy"));
	} else {
		fputs(usage, stderr);
		return 2;
	}
	return EXIT_SUCCESS;
}
