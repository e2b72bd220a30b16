/* SPDX-License-Identifier: GPL-2.0 */
/* Every create verb that a process has, behind one signature. */
#ifndef KINDS_H
#define KINDS_H

#include "pair.h"

struct kind {
	const char *name;
	/* Returns NULL and sets errno on failure. @parents has what the object depends on. */
	void *(*create)(const struct pair *parents);
	int (*destroy)(const struct pair *parents, void *object);
	/* How many of them a device advertises */
	int limit;
};

#define MAX_KINDS	8

/* Lists the kinds that @device has, and returns how many those are. */
int list_kinds(const struct device *device, struct kind *kinds);
/* Lists what our PVRDMA provider adds. Some of those change a parent, and create nothing. */
int list_extended_kinds(struct kind *kinds);
struct pair open_parents(struct device *device);

#endif
