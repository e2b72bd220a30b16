// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: disk-test DISK FILE
 *
 * Copies FILE to DISK and reads it back, with direct I/O from buffers of shapes that dd cannot make.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base.h"

#define SECTOR		512UL
#define MAX_PIECES	24
#define ARENA_SIZE	(4 * MIB)
#define GUARD		0xa5

/* Buffers of @size bytes, which begin at @offset and have @gap bytes between them. */
static const struct shape {
	size_t size, offset, gap;
	int pieces;
} shapes[] = {
	/* A write of these fits into its command. */
	{ SECTOR, 0, 0, 1 },
	{ 2 * SECTOR, PAGE - SECTOR, 0, 1 },
	{ PAGE, 0, 0, 1 },
	/* One registration */
	{ 17 * SECTOR, SECTOR, 0, 1 },
	{ 513 * SECTOR, 3 * SECTOR, 0, 1 },
	/* No registration can span a gap within a page. */
	{ 9 * SECTOR, SECTOR, 2 * SECTOR, 3 },
	{ 3 * SECTOR, 0, SECTOR, MAX_PIECES },
	/* More than either initiator puts under one key */
	{ 3 * MIB + SECTOR, 5 * SECTOR, 0, 1 },
};

/* What the buffers hold, and what they should. */
static char *arena, *image;

/* Moves @size bytes of @data, or as many as @shape has room for. Returns how many. */
static size_t transfer(int disk, bool writing, const struct shape *shape, const char *data,
		       size_t at, size_t size)
{
	size_t span = shape->offset + shape->pieces * (shape->size + shape->gap) + PAGE;
	struct iovec pieces[MAX_PIECES];
	size_t total = 0;
	int count;

	memset(image, GUARD, span);
	for (count = 0; count < shape->pieces && total < size; count++) {
		size_t start = shape->offset + count * (shape->size + shape->gap);
		size_t length = size - total < shape->size ? size - total : shape->size;

		pieces[count] = (struct iovec){ arena + start, length };
		memcpy(image + start, data + at + total, length);
		total += length;
	}

	if (writing)
		memcpy(arena, image, span);
	else
		memset(arena, GUARD, span);
	check((writing ? pwritev : preadv)(disk, pieces, count, at) == (ssize_t)total,
	      "%s %zu bytes at %zu: %m", writing ? "writing" : "reading", total, at);
	check(!memcmp(arena, image, span), "%zu bytes at %zu, or their guards, differ", total, at);
	return total;
}

int main(int argc, char **argv)
{
	struct stat status;
	size_t size;
	char *data;
	FILE *file;
	int disk;

	check(argc == 3, "usage: disk-test DISK FILE");
	disk = open(argv[1], O_RDWR | O_DIRECT);
	check(disk >= 0, "%s: %m", argv[1]);
	file = CREATE(fopen(argv[2], "r"));
	MUST(fstat(fileno(file), &status));
	size = status.st_size;
	check(size >= ARENA_SIZE, "%s is too short for every shape", argv[2]);
	data = map_pages(size);
	check(fread(data, size, 1, file) == 1, "cannot read %s", argv[2]);
	arena = map_pages(ARENA_SIZE);
	image = map_pages(ARENA_SIZE);

	for (size_t at = 0, i = 0; at < size; i++)
		at += transfer(disk, true, &shapes[i % ARRAY_SIZE(shapes)], data, at, size - at);
	/* In the other order, so that no read has the bounds of a write. */
	for (size_t at = 0, i = 0; at < size; i++)
		at += transfer(disk, false, &shapes[ARRAY_SIZE(shapes) - 1 - i % ARRAY_SIZE(shapes)],
			       data, at, size - at);
	return 0;
}
