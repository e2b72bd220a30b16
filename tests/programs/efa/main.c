// SPDX-License-Identifier: GPL-2.0
/* Checks the bytes, statuses and events of an EFA device, and the commands of its driver. */
#include "cases.h"

static const char usage[] =
	"usage: efa-test [!PATTERN] PATTERN  run the cases that match, and print TAP\n"
	"       efa-test --exchange          trade data with the same, on standard input\n"
	"       efa-test --region[=MIB]      use a region of this size, or of the largest\n"
	"       efa-test --victim            print the first verb that fails\n"
	"       efa-test --removal           stay busy until the device is removed\n";

static void all_cases(void)
{
	data_cases();
	dma_buf_cases();
	error_cases();
	completion_cases();
	command_cases();
	attribute_cases();
	refusal_cases();
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_device *device = devices ? devices[0] : NULL;
	const char *wanted, *unwanted = "";
	size_t mib = 0;

	setlinebuf(stdout);
	if (argc == 3 && argv[1][0] == '!') {
		unwanted = argv[1] + 1;
	} else if (argc != 2) {
		fputs(usage, stderr);
		return 2;
	}
	wanted = argv[argc - 1];
	if (!strcmp(wanted, "--victim")) {
		victim(device);
		return EXIT_SUCCESS;
	}
	check(device, "there is no RDMA device");
	if (!strcmp(wanted, "--exchange"))
		exchange(STDIN_FILENO);
	else if (!strcmp(wanted, "--removal"))
		await_removal();
	else if (!strcmp(wanted, "--region") || sscanf(wanted, "--region=%zu", &mib) == 1)
		large_region(mib * MIB);
	else
		return run_cases(all_cases, wanted, unwanted);
	return EXIT_SUCCESS;
}
