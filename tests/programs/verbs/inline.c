// SPDX-License-Identifier: GPL-2.0
/* Data that is copied into the request. */
#include "transfer.h"

/* The most that Soft-RoCE and our provider take. */
#define RXE_LIMIT	512
#define LIMIT		944

static void open_for(struct variant v)
{
	struct setup setup = { .type = v.type, .builder = v.builder };
	struct ibv_qp_attr path = default_path();

	if (requester->identity.is_rxe && v.length > RXE_LIMIT)
		skip("Soft-RoCE takes 512 bytes");
	path.path_mtu = v.mtu ?: path.path_mtu;
	create_end(responder, setup);
	setup.inline_size = v.length;
	create_end(requester, setup);
	connect_pair(path);
}

/* On RC a send with no receiver holds the queue, until the buffer has been used for other data. */
static void reused_buffer(struct variant v)
{
	bool is_held = v.type != IBV_QPT_UC;
	struct work held, work;

	open_for(v);
	held = request_for(IBV_WR_SEND, 1, contiguous(0, 0), 0);
	if (is_held)
		post_send(requester, held);

	work = request_for(v.opcode, 2, scattered(LOCAL_AT, v.length), REMOTE_AT);
	/* Soft-RoCE's provider loses the length of a list in ibv_wr_*(). */
	if (v.builder && (requester->identity.is_rxe || v.kind))
		work.layout = contiguous(LOCAL_AT, v.length);
	work.flags |= IBV_SEND_INLINE;
	fill_data(requester, work.layout, 1);
	if (!is_held)
		post_recv(responder, 2, contiguous(REMOTE_AT, v.length));
	post_send(requester, work);
	fill_data(requester, work.layout, 2);

	if (is_held) {
		post_recv(responder, 1, held.layout);
		post_recv(responder, 2, contiguous(REMOTE_AT, v.length));
		expect_sent(&held);
		expect_received(1, &held, 0);
	}
	expect_sent(&work);
	if (takes_receive(v.opcode))
		expect_received(2, &work, v.length);
	expect_data(responder, contiguous(REMOTE_AT, v.length), 1);
}

static void datagram(struct variant v)
{
	struct work work;

	open_for(v);
	work = request_for(IBV_WR_SEND, 1, scattered(LOCAL_AT, v.length), 0);
	work.flags |= IBV_SEND_INLINE;
	fill_data(requester, work.layout, 1);
	post_recv(responder, 2, contiguous(REMOTE_AT, GRH_SIZE + v.length));
	post_send(requester, work);
	fill_data(requester, work.layout, 2);
	expect_sent(&work);
	expect_received(2, &work, GRH_SIZE + v.length);
	accept_bytes(responder, (struct span){ REMOTE_AT, GRH_SIZE });
	expect_data(responder, contiguous(REMOTE_AT + GRH_SIZE, v.length), 1);
}

void inline_cases(void)
{
	struct variant v = { .type = IBV_QPT_RC, .length = RXE_LIMIT };

	for (int i = 0; i < OPERATIONS; i++) {
		v.opcode = operations[i].opcode;
		if (v.opcode != IBV_WR_RDMA_READ)
			run_case(reused_buffer, v, "inline/%s", operations[i].name);
	}
	v.opcode = IBV_WR_SEND;
	v.builder = true;
	run_case(reused_buffer, v, "inline/builder/list");
	v.kind = true;
	run_case(reused_buffer, v, "inline/builder/one-piece");

	v = (struct variant){ .opcode = IBV_WR_SEND, .type = IBV_QPT_UD, .length = RXE_LIMIT };
	run_case(datagram, v, "inline/ud");
	v.mtu = IBV_MTU_256;
	v.type = IBV_QPT_UC;
	run_case(reused_buffer, v, "inline/uc");
	v.type = IBV_QPT_RC;
	run_case(reused_buffer, v, "inline/two-packets");
	v.length = LIMIT;
	run_case(reused_buffer, v, "inline/limit/four-packets");
	v.mtu = 0;
	run_case(reused_buffer, v, "inline/limit/one-packet");
}
