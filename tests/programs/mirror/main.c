// SPDX-License-Identifier: GPL-2.0
/* Calls the operations of tests/drivers/rdma_mirror, and checks what reached it. */
#include <fnmatch.h>
#include <sys/wait.h>

#include "cases.h"

static const char usage[] =
	"usage: mirror-test DEVICE PATTERN    run the cases that match, and print TAP\n"
	"       mirror-test DEVICE --journal  print the driver's journal\n"
	"       mirror-test DEVICE --outlive  hold objects while the device is removed\n";

static const char *wanted;
static int ran, failed;

static long count_objects(void)
{
	return sum_in_file(in_sysfs("hw_counters/objects"), "");
}

void run_case(const char *name, void (*body)(int variant), int variant)
{
	long before, left;
	int status;
	pid_t child;

	if (fnmatch(wanted, name, 0))
		return;
	before = count_objects();
	child = spawn();
	if (!child) {
		open_device();
		create_parents();
		body(variant);
		exit(EXIT_SUCCESS);
	}
	waitpid(child, &status, 0);
	left = count_objects() - before;
	if (left)
		printf("# %ld objects are left\n", left);
	failed += status || left;
	printf("%sok %d %s\n", status || left ? "not " : "", ++ran, name);
}

static int run_cases(void)
{
	puts("TAP version 13");
	device_cases();
	lifetime_cases();
	memory_cases();
	queue_cases();
	xrc_cases();
	doorbell_cases();
	counter_cases();
	net_device_cases();
	printf("1..%d\n", ran);
	return failed || !ran;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc != 3) {
		fputs(usage, stderr);
		return 2;
	}
	device_name = argv[1];
	wanted = argv[2];
	if (wanted[0] != '-')
		return run_cases();
	open_device();
	if (!strcmp(wanted, "--journal"))
		puts(read_journal());
	else if (!strcmp(wanted, "--outlive"))
		outlive_device();
	else
		fail("there is no option %s", wanted);
	return EXIT_SUCCESS;
}
