/* SPDX-License-Identifier: GPL-2.0 */
/* What rdma_mirror exchanges with a process. Its abi.rs explains these. */
#ifndef ABI_H
#define ABI_H

#include <stdint.h>

#define JOURNAL_SIZE	4096
#define QUEUE_SIZE	(4 * 4096)

enum { FAIL = 1 << 0, CHEAT = 1 << 1, READ_ONLY = 1 << 2 };

struct request {
	uint64_t flags, address, len;
	/* The driver does not know this field. */
	uint64_t excess;
};

struct response {
	uint64_t id, offset;
};

enum { READ, WRITE, PORT_EVENT };

struct queue {
	uint32_t operation, len;
	uint64_t operand;
	uint8_t data[];
};

#endif
