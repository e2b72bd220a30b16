/* SPDX-License-Identifier: GPL-2.0 */
#ifndef DATAGRAM_H
#define DATAGRAM_H

#include "fixture.h"

#define HEADER_SIZE	sizeof(union rdma_network_hdr)
#define DATAGRAM_SIZE	100

/* A UD QP that is ready, with one receive posted at the start of its scratch memory. */
struct end *create_datagram_end(struct kunit *test, struct ib_cq *recv_cq);
/* Sends DATAGRAM_SIZE bytes, and waits for the send to complete. */
void send_datagram(struct kunit *test, struct end *from, struct rdma_ah_attr address, u32 qpn,
		   u32 qkey);

#endif
