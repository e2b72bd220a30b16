/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MEMORY_H
#define MEMORY_H

#include "protocol.h"

/*
 * An end's memory, and an image of what it should hold. Both start as the same
 * seeded noise, so every byte that a case does not name is a guard byte.
 */
struct memory {
	uint8_t *actual;
	uint8_t *expected;
	size_t size;
};

void memory_create(struct memory *memory, size_t size, uint64_t seed);
void memory_destroy(struct memory *memory);
void memory_check_span(const struct memory *memory, struct span span);
void memory_scatter(const struct memory *memory, uint8_t *image, const struct pattern *pattern);
void memory_verify(const struct memory *memory);

#endif
