// SPDX-License-Identifier: GPL-2.0
/* Two processes, in one guest or in two, that do the same to each other at the same time. */
#include <sys/socket.h>

#include "cases.h"

/* The lower half of each memory is sent and read, and the upper half is written. */
#define HALF		(MEMORY_SIZE / 2)
#define SOURCE		3
#define TARGET		(HALF + PAGE - 5)
#define GUARD		64
#define GUARD_BYTE	0xa5

static struct end end;
/* A copy of the peer's lower half. */
static uint8_t *theirs;
static int line;

static void trade(void *ours, void *other, ssize_t size)
{
	check(send(line, ours, size, 0) == size && recv(line, other, size, MSG_WAITALL) == size,
	      "the other end is gone");
}

static void keep_step(void)
{
	trade(&(char){}, &(char){}, 1);
}

static void check_target(uint32_t length)
{
	uint8_t *target = end.memory + TARGET;

	check(!memcmp(target, theirs + SOURCE, length), "the %u bytes differ", length);
	for (int i = 0; i < GUARD; i++)
		check(target[-1 - i] == GUARD_BYTE && target[length + i] == GUARD_BYTE,
		      "a byte beside the %u has changed", length);
}

static void transfer(enum ibv_wr_opcode opcode, uint32_t length)
{
	bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	bool immediate = opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct ibv_sge buffer = segment(&end, TARGET, is_send ? length + GUARD : 0);
	struct request request = opcode == IBV_WR_RDMA_READ ?
		request_for(&end, opcode, TARGET, SOURCE, length) :
		request_for(&end, opcode, SOURCE, TARGET, length);
	int awaited = 1;

	memset(end.memory + TARGET - GUARD, GUARD_BYTE, length + 2 * GUARD);
	keep_step();
	request.immediate = ~length;
	post(&end, request);
	/* Late, so that some messages find the receiver not ready. */
	if (is_send || immediate) {
		submit_recv(end.qp, length, &buffer, 1);
		awaited++;
	}
	while (awaited--) {
		struct completion got = expect(&end, EFA_OK);

		if (!(got.opcode & IBV_WC_RECV))
			continue;
		check(got.opcode == (is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM) &&
		      got.id == length && got.length == length && got.source_qp == end.peer.qpn &&
		      got.has_immediate == immediate && (!immediate || got.immediate == ~length),
		      "the completion of opcode %d with %u bytes is wrong", opcode, length);
		check_target(length);
	}
	keep_step();
	check_target(length);
}

/*
 * Fills the queues twice, and returns whether any message overtook another. The second time all
 * start at once, so that they are under way together however slow the guest is.
 */
static bool burst(void)
{
	bool overtaken = false;

	for (int round = 0; round < 2; round++) {
		int batch = round ? QUEUE_DEPTH : 1;
		struct request requests[QUEUE_DEPTH];
		bool seen[QUEUE_DEPTH] = {};
		uint32_t arrived = 0;

		for (int i = 0; i < QUEUE_DEPTH; i++) {
			struct ibv_sge buffer = segment(&end, HALF + i * PAGE, PAGE);

			submit_recv(end.qp, i, &buffer, 1);
			requests[i] = request_for(&end, IBV_WR_SEND_WITH_IMM, i + round, 0,
						  PAGE - i);
			requests[i].immediate = i;
		}
		keep_step();
		for (int i = 0; i < QUEUE_DEPTH; i += batch)
			MUST(try_post(end.qp, &requests[i], batch));
		for (int i = 0; i < 2 * QUEUE_DEPTH; i++) {
			struct completion got = expect(&end, EFA_OK);
			uint32_t index = got.immediate;

			if (got.opcode != IBV_WC_RECV)
				continue;
			check(index < QUEUE_DEPTH && !seen[index], "message %u came twice", index);
			check(got.length == PAGE - index &&
			      !memcmp(end.memory + HALF + got.id * PAGE, theirs + index + round,
				      got.length), "message %u differs", index);
			seen[index] = true;
			overtaken |= index != arrived++;
		}
	}
	return overtaken;
}

/* One end forgets the other, which then sends to it. */
static void stranger(bool forgets)
{
	struct ibv_sge buffer = segment(&end, HALF, PAGE);
	struct completion got;

	if (!forgets) {
		keep_step();
		post(&end, request_for(&end, IBV_WR_SEND, 0, 0, 1));
		expect(&end, EFA_OK);
		return;
	}
	MUST(ibv_destroy_ah(end.ah));
	submit_recv(end.qp, 0, &buffer, 1);
	keep_step();
	got = expect(&end, EFA_OK);
	check(!got.gid_error && !memcmp(&got.gid, &end.peer.gid, sizeof(got.gid)),
	      "the source GID is not the peer's");
}

void exchange(int fd)
{
	static const uint32_t lengths[] = { 0, 1, MTU - 1, MTU, MTU + 1, 65536, MIB + 7 };
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	struct card peer;
	bool overtaken;

	line = fd;
	open_end(&end, QPT_SRD);
	trade(&end.card, &peer, sizeof(peer));
	meet(&end, peer);
	theirs = map_pages(HALF);
	fill(end.memory, HALF, end.card.gid.global.interface_id + end.card.qpn);
	fill(theirs, HALF, peer.gid.global.interface_id + peer.qpn);

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		for (size_t j = 0; j < ARRAY_SIZE(lengths); j++)
			if (i >= 2 || lengths[j] <= MTU)
				transfer(opcodes[i], lengths[j]);
	overtaken = burst();
	keep_step();
	stranger(memcmp(&end.card, &peer, sizeof(peer)) < 0);
	keep_step();
	expect_nothing(&end);
	fprintf(stderr, "# the messages came %s\n", overtaken ? "out of order" : "in order");
}
