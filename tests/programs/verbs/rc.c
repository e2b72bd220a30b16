// SPDX-License-Identifier: GPL-2.0
/* Sends, writes and reads on reliable connections. */
#include "transfer.h"

#define LARGE		(8 << 20)

static void one_message(struct variant v)
{
	struct ibv_qp_attr path = default_path();

	path.path_mtu = v.mtu ?: path.path_mtu;
	create_pair((struct setup){ .type = IBV_QPT_RC, .memory = v.length + SMALL_MEMORY });
	connect_pair(path);
	transfer(v);
}

static void short_message(struct variant v)
{
	struct work work;

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	work = request_for(IBV_WR_SEND, 1, contiguous(LOCAL_AT, 101), 0);
	fill_data(requester, work.layout, 1);
	post_recv(responder, 2, contiguous(REMOTE_AT, 9000));
	post_send(requester, work);
	expect_received(2, &work, 101);
	expect_data(responder, contiguous(REMOTE_AT, 101), 1);
}

/* Fills the send queue with mixed requests, often enough for every ring to wrap twice. */
static void pipeline(struct variant v)
{
	const uint32_t slot = 16 << 10, length = 5003;
	struct work work[QUEUE_DEPTH];

	open_pair(IBV_QPT_RC, slot * QUEUE_DEPTH);
	for (int round = 0; round < 8; round++) {
		for (int i = 0; i < QUEUE_DEPTH; i++) {
			int id = round * QUEUE_DEPTH + i;

			work[i] = prepare(operations[id % ARRAY_SIZE(operations)].opcode, id,
					  i * slot, length);
			if (i % 2 == 0)
				work[i].flags &= ~IBV_SEND_SIGNALED;
		}
		for (int i = 0; i < QUEUE_DEPTH; i++)
			post_send(requester, work[i]);
		for (int i = 0; i < QUEUE_DEPTH; i++) {
			if (work[i].flags & IBV_SEND_SIGNALED)
				expect_sent(&work[i]);
			if (takes_receive(work[i].opcode))
				expect_received(~work[i].id, &work[i], length);
		}
		verify_memory();
	}
	expect_no_completion(requester, SEND_QUEUE);
}

/* The write sends back what the read fetched, so it must not start before that ends. */
static void fence(struct variant v)
{
	const uint32_t length = 256 << 10;
	struct work held, read, write;

	open_pair(IBV_QPT_RC, 2 * length);
	held = request_for(IBV_WR_SEND, 1, contiguous(0, 0), 0);
	read = request_for(IBV_WR_RDMA_READ, 2, contiguous(0, length), 0);
	write = request_for(IBV_WR_RDMA_WRITE, 3, read.layout, length);
	write.flags |= IBV_SEND_FENCE;
	fill_data(responder, read.layout, 1);

	/* A send with no receiver holds the queue until both are on it. */
	post_send(requester, held);
	post_send(requester, read);
	post_send(requester, write);
	post_recv(responder, 1, held.layout);
	expect_sent(&held);
	expect_sent(&read);
	expect_sent(&write);
	expect_data(requester, read.layout, 1);
	expect_data(responder, contiguous(length, length), 1);
}

static void reuse_after_reset(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	exchange(1, 0);
	post_recv(responder, 2, contiguous(0, 100));
	set_state(requester, IBV_QPS_RESET);
	set_state(responder, IBV_QPS_RESET);
	connect_pair(default_path());
	exchange(3, 0);
}

/* The provider, the driver and the device must agree on the size of a queue's entries. */
static void sge_limit(struct variant v)
{
	create_pair((struct setup){ .type = IBV_QPT_RC, .sges = v.length, .srq = v.kind });
	connect_pair(default_path());
	for (int id = 1; id <= 3; id++)
		exchange(id, 0);
}

static struct region register_at(struct end *end, uint64_t iova)
{
	/* The core wants the address and the iova at the same offset in a page. */
	return register_region(end, (struct registration){
		.span = { 123, SMALL_MEMORY - 123 },
		.access = FULL_ACCESS,
		.iova = iova + 123,
	});
}

static void chosen_iova(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	requester->all = register_at(requester, 0x5000);
	responder->all = register_at(responder, 0xabcd00000000);
	transfer(v);
}

void rc_cases(void)
{
	const uint32_t mtu = requester->identity.mtu;
	const uint32_t lengths[] = { 0, 1, mtu - 1, mtu, mtu + 1, LARGE };

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const char *name = operations[i].name;
		struct variant v = { .opcode = operations[i].opcode };
		bool imm = takes_receive(v.opcode) && v.opcode != IBV_WR_SEND;

		for (size_t j = 0; j < ARRAY_SIZE(lengths); j++) {
			v.length = lengths[j];
			if (!imm || v.length != LARGE)
				run_case(one_message, v, "rc/%s/%u", name, v.length);
		}
		if (imm)
			continue;
		v.length = 2 * mtu + 3;
		run_case(chosen_iova, v, "iova/%s", name);
		for (v.mtu = IBV_MTU_256; 128U << v.mtu < mtu; v.mtu++)
			run_case(one_message, v, "rc/%s/mtu-%u", name, 128 << v.mtu);
	}
	for (uint32_t sges = 1; sges <= 11; sges += 2) {
		run_case(sge_limit, (struct variant){ .length = sges }, "rc/sges/%u", sges);
		run_case(sge_limit, (struct variant){ .length = sges, .kind = true }, "srq/sges/%u",
			 sges);
	}
	run_case(short_message, PLAIN, "rc/short-message");
	run_case(pipeline, PLAIN, "rc/pipeline");
	run_case(fence, PLAIN, "rc/fence");
	run_case(reuse_after_reset, PLAIN, "rc/reuse-after-reset");
}
