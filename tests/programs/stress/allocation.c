// SPDX-License-Identifier: GPL-2.0
/* Fails each of the kernel's allocations in turn. The script sets fault injection up. */
#include <fcntl.h>

#include "kinds.h"
#include "trials.h"

/* A stride applies only after this many, which are mostly the driver's own. */
#define ALWAYS_TRIED	40

static int fail_nth_fd;

static void arm(long nth)
{
	char text[24];
	int length = sprintf(text, "%ld", nth);

	if (!fail_nth_fd)
		fail_nth_fd = open("/proc/thread-self/fail-nth", O_RDWR);
	check(pwrite(fail_nth_fd, text, length, 0) == length, "writing to fail-nth: %m");
}

/* Returns whether an allocation has failed. */
static bool disarm(void)
{
	char text[24];

	check(pread(fail_nth_fd, text, sizeof(text), 0) > 0, "reading fail-nth: %m");
	arm(0);
	return text[0] == '0';
}

/* @attempt arms and disarms, and tells whether the operation succeeded. */
static void fail_in_turn(const char *name, long stride,
			 bool (*attempt)(void *data, long nth, bool *injected), void *data)
{
	long allocations = 0, errors = 0;
	bool injected, worked;

	for (long nth = 1;; nth += nth < ALWAYS_TRIED ? 1 : stride) {
		worked = attempt(data, nth, &injected);
		if (!injected)
			break;
		allocations++;
		errors += !worked;
	}
	check(worked, "%s fails with no allocation failing", name);
	check(errors, "no failed allocation made %s fail", name);
	printf("%s: %ld allocations failed, %ld of them with an error\n", name, allocations, errors);
}

struct verb {
	const struct kind *kind;
	struct pair parents;
};

static bool attempt_verb(void *data, long nth, bool *injected)
{
	struct verb *verb = data;
	void *object;

	arm(nth);
	object = verb->kind->create(&verb->parents);
	*injected = disarm();
	if (object)
		MUST(verb->kind->destroy(&verb->parents, object));
	return object;
}

static void fail_kinds(struct verb *verb, const struct kind *kinds, int count, long stride)
{
	long pinned = pinned_kib();

	for (verb->kind = kinds; verb->kind < kinds + count; verb->kind++) {
		fail_in_turn(verb->kind->name, stride, attempt_verb, verb);
		check(pinned_kib() == pinned, "a %s left pages pinned", verb->kind->name);
		exchange(&verb->parents, verb->kind - kinds);
	}
}

void fail_verbs(char **args)
{
	struct verb verb = { .parents = open_parents(open_device()) };
	struct kind kinds[MAX_KINDS];
	struct device *device = verb.parents.device;

	fail_kinds(&verb, kinds, list_kinds(device, kinds), number(args[0]));
	if (device->provider == RUST_PROVIDER)
		fail_kinds(&verb, kinds, list_extended_kinds(kinds), number(args[0]));
}

struct driver {
	int directory, bind, unbind;
	const char *function;
};

static bool attempt_probe(void *data, long nth, bool *injected)
{
	struct driver *driver = data;
	ssize_t length = strlen(driver->function);
	bool bound;

	arm(nth);
	bound = pwrite(driver->bind, driver->function, length, 0) == length;
	*injected = disarm();
	check(bound == !faccessat(driver->directory, driver->function, F_OK, 0),
	      "sysfs disagrees with the result of probe %ld", nth);
	if (bound)
		check(pwrite(driver->unbind, driver->function, length, 0) == length, "unbind: %m");
	return bound;
}

/* The device is unbound before and after. */
void fail_probe(char **args)
{
	struct driver driver = { .directory = open(args[0], O_PATH), .function = args[1] };

	driver.bind = openat(driver.directory, "bind", O_WRONLY);
	driver.unbind = openat(driver.directory, "unbind", O_WRONLY);
	check(driver.bind >= 0 && driver.unbind >= 0, "%s: %m", args[0]);
	fail_in_turn("probe", number(args[2]), attempt_probe, &driver);
}
