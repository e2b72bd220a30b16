/* SPDX-License-Identifier: GPL-2.0 */
/* What PVRDMA's providers keep from a program: the rings, and the doorbell page. */
#ifndef RINGS_H
#define RINGS_H

#include <rdma/vmw_pvrdma-abi.h>

#include "pair.h"

#define MAX_RINGS	8

/* A queue's pages. Any of more than a page begins with a page of indices. */
struct rings {
	int count;
	struct ring {
		uint32_t *words;
		size_t size;
		uint64_t type;
	} ring[MAX_RINGS];
};

/* For a parent domain whose allocator lists in @rings what it has given out, oldest first. */
struct ibv_parent_domain_init_attr listing_in(struct rings *rings);
/* Lists the new pair's rings in @rings, with either provider. */
struct pair open_exposed_pair(struct device *device, struct pair_options options,
			      struct rings *rings);

/* Another mapping of the context's page. */
uint32_t *map_doorbells(struct device *device);
void ring_doorbell(uint32_t *page, int offset, uint32_t value);
/* Puts plain memory where the process's first mapping of a doorbell page is, and returns that. */
uint32_t *muffle_doorbells(void);
void restore_doorbells(struct device *device, uint32_t *muffled);

#endif
