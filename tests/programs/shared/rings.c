// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>

#include "rings.h"

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
		      uint64_t type)
{
	struct rings *rings = context;
	void *pages = map_pages(size);

	check(alignment <= PAGE && rings->count < MAX_RINGS, "the allocator is asked too much");
	/* A provider cannot count on zeroes. */
	memset(pages, 0xa5, size);
	rings->ring[rings->count++] = (struct ring){ pages, size, type };
	return pages;
}

static void release(struct ibv_pd *pd, void *context, void *pages, uint64_t type)
{
	struct rings *rings = context;
	struct ring *ring = rings->ring, *end = ring + rings->count;

	while (ring < end && ring->words != pages)
		ring++;
	check(ring < end && ring->type == type, "the allocator gets back what it never gave");
	MUST(munmap(pages, ring->size));
	memmove(ring, ring + 1, (end - ring - 1) * sizeof(*ring));
	rings->count--;
}

struct ibv_parent_domain_init_attr listing_in(struct rings *rings)
{
	rings->count = 0;
	return (struct ibv_parent_domain_init_attr){
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = allocate,
		.free = release,
		.pd_context = rings,
	};
}

/* The stock provider has each ring's address and size behind the structure of libibverbs. */
static void list_behind(struct rings *rings, const void *object, int index)
{
	const struct { uint32_t *words; size_t size; } *found = object;

	found += index;
	check(found->words && (uintptr_t)found->words % PAGE == 0 && found->size <= MIB,
	      "the provider has no ring where expected");
	rings->ring[rings->count++] = (struct ring){ found->words, found->size, 0 };
}

struct pair open_exposed_pair(struct device *device, struct pair_options options,
			      struct rings *rings)
{
	struct ibv_parent_domain_init_attr parent = listing_in(rings);
	struct pair pair;

	if (device->provider != STOCK_PROVIDER) {
		options.parent = &parent;
		return open_pair(device, options);
	}
	pair = open_pair(device, options);
	list_behind(rings, pair.sender + 1, 1);
	list_behind(rings, pair.receiver + 1, 1);
	list_behind(rings, pair.send_cq + 1, 0);
	list_behind(rings, pair.recv_cq + 1, 0);
	list_behind(rings, pair.srq ? (void *)(pair.srq + 1) : pair.receiver + 1, 0);
	return pair;
}

static uint32_t *map_page(void *place, int flags, int fd)
{
	void *page = mmap(place, PAGE, PROT_READ | PROT_WRITE, flags | (place ? MAP_FIXED : 0), fd,
			  0);

	check(page != MAP_FAILED, "mapping a page for doorbells: %m");
	return page;
}

uint32_t *map_doorbells(struct device *device)
{
	return map_page(NULL, MAP_SHARED, device->context->cmd_fd);
}

void ring_doorbell(uint32_t *page, int offset, uint32_t value)
{
	atomic_store((_Atomic uint32_t *)page + offset / sizeof(*page), value);
}

uint32_t *muffle_doorbells(void)
{
	return map_page(CREATE(next_register_mapping(NULL)), MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

void restore_doorbells(struct device *device, uint32_t *muffled)
{
	map_page(muffled, MAP_SHARED, device->context->cmd_fd);
}
