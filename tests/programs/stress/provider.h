/* SPDX-License-Identifier: GPL-2.0 */
/* What PVRDMA's stock provider keeps behind the structures of libibverbs. */
#ifndef PROVIDER_H
#define PROVIDER_H

#include <rdma/vmw_pvrdma-abi.h>

#include "pair.h"

/* A queue's pages. All but a QP's receive queue begin with a page of indices. */
struct ring {
	uint32_t *words;
	size_t size;
};

static inline struct ring ring_behind(const void *object, int index)
{
	struct ring ring = ((const struct ring *)object)[index];

	check(ring.words && (uintptr_t)ring.words % PAGE == 0 && ring.size <= MIB,
	      "the provider has no ring where expected");
	return ring;
}

#define receive_ring(qp)	ring_behind((qp) + 1, 0)
#define send_ring(qp)		ring_behind((qp) + 1, 1)
#define cq_ring(cq)		ring_behind((cq) + 1, 0)
#define srq_ring(srq)		ring_behind((srq) + 1, 0)

/* Returns where the provider keeps the address of the doorbell page. */
static inline void **doorbell_pointer(struct device *device)
{
	void **pointer = (void **)(device->context + 1);

	check(next_register_mapping(*pointer - 1) == *pointer,
	      "the provider has no doorbell page where expected");
	return pointer;
}

static inline void ring_doorbell(void *page, int offset, uint32_t value)
{
	atomic_store((_Atomic uint32_t *)(page + offset), value);
}

#endif
