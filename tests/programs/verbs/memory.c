// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>

#include "memory.h"

/* Word @index of the stream @seed, by the SplitMix64 generator. */
static uint64_t noise_word(uint64_t seed, uint64_t index)
{
	uint64_t word = ((seed << 32) + index + 1) * 0x9e3779b97f4a7c15;

	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
	word = (word ^ word >> 27) * 0x94d049bb133111eb;
	return word ^ word >> 31;
}

static void noise(uint8_t *out, uint64_t seed, size_t position, size_t length)
{
	size_t end = position + length;

	while (position < end) {
		uint64_t word = noise_word(seed, position / 8);

		if (position % 8 == 0 && end - position >= 8) {
			memcpy(out, &word, 8);
			out += 8;
			position += 8;
		} else {
			*out++ = word >> position % 8 * 8;
			position++;
		}
	}
}

void memory_create(struct memory *memory, size_t size, uint64_t seed)
{
	uint8_t *both = map_pages(2 * size);

	*memory = (struct memory){ .actual = both, .expected = both + size, .size = size };
	noise(memory->actual, seed, 0, size);
	memcpy(memory->expected, memory->actual, size);
}

void memory_destroy(struct memory *memory)
{
	if (memory->actual)
		munmap(memory->actual, 2 * memory->size);
	*memory = (struct memory){};
}

void memory_check_span(const struct memory *memory, struct span span)
{
	if ((size_t)span.offset + span.length > memory->size)
		fail("%u bytes at %u are outside the memory", span.length, span.offset);
}

void memory_scatter(const struct memory *memory, uint8_t *image, const struct pattern *pattern)
{
	size_t position = 0;

	for (int i = 0; i < pattern->layout.count; i++) {
		struct span span = pattern->layout.span[i];

		memory_check_span(memory, span);
		noise(image + span.offset, pattern->seed, position, span.length);
		position += span.length;
	}
}

void memory_verify(const struct memory *memory)
{
	size_t first = 0, wrong = 0;

	if (!memcmp(memory->actual, memory->expected, memory->size))
		return;
	for (size_t i = 0; i < memory->size; i++)
		if (memory->actual[i] != memory->expected[i] && !wrong++)
			first = i;
	fail("%zu bytes are wrong; the first, at %zu, is %#04x and not %#04x",
	     wrong, first, memory->actual[first], memory->expected[first]);
}
