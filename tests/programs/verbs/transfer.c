// SPDX-License-Identifier: GPL-2.0
#include "transfer.h"

const struct named_opcode operations[OPERATIONS] = {
	{ "send", IBV_WR_SEND },
	{ "write", IBV_WR_RDMA_WRITE },
	{ "read", IBV_WR_RDMA_READ },
	{ "send-imm", IBV_WR_SEND_WITH_IMM },
	{ "write-imm", IBV_WR_RDMA_WRITE_WITH_IMM },
};

static bool is_send(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

bool takes_receive(enum ibv_wr_opcode opcode)
{
	return is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

struct work prepare(enum ibv_wr_opcode opcode, uint64_t id, uint32_t offset, uint32_t length)
{
	struct layout local = scattered(offset + LOCAL_AT, length);
	struct layout remote = (is_send(opcode) ? scattered : contiguous)(offset + REMOTE_AT,
									  length);

	if (opcode == IBV_WR_RDMA_READ) {
		fill_data(responder, remote, id);
		expect_data(requester, local, id);
	} else {
		fill_data(requester, local, id);
		expect_data(responder, remote, id);
	}
	/* A write's immediate must leave the receive buffer alone. */
	if (takes_receive(opcode))
		post_recv(responder, ~id, is_send(opcode) ? remote : contiguous(1, 99));
	return request_for(opcode, id, local, offset + REMOTE_AT);
}

struct work in_one_piece(struct work work, uint32_t length)
{
	/* What prepare() expects of the pieces must not be left behind. */
	fill_data(requester, work.layout, 0);
	work.layout = contiguous(LOCAL_AT, length);
	if (work.opcode == IBV_WR_RDMA_READ)
		expect_data(requester, work.layout, work.id);
	else
		fill_data(requester, work.layout, work.id);
	return work;
}

void transfer(struct variant v)
{
	struct work work = prepare(v.opcode, 0x1122334455667788 + v.length, 0, v.length);
	struct ibv_wc wc;

	/* Soft-RoCE's provider adds a list up wrongly in ibv_wr_*(). */
	if (v.builder && requester->identity.is_rxe)
		work = in_one_piece(work, v.length);
	post_send(requester, work);
	wc = expect_sent(&work);
	if (v.opcode == IBV_WR_RDMA_READ)
		check_equal("the read's byte_len", wc.byte_len, v.length);
	if (takes_receive(v.opcode))
		expect_received(~work.id, &work, v.length);
}
