// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>

#include "end.h"

/* Only a failing case waits this long. On a bad wire, one request can meet many timeouts. */
#define PATIENCE_MS	100000
/* How long to watch for what must not happen. */
#define QUIET_MS	30
/* Any message of three packets crosses the wrap. */
#define FIRST_PSN	0xfffffe
#define RD_ATOMIC	4

struct end *requester, *responder;

static struct reply attempt(struct end *end, struct request request)
{
	struct reply reply;

	request.qp = end->qp;
	if (!write_all(end->fd, &request, sizeof(request)) ||
	    !read_all(end->fd, &reply, sizeof(reply))) {
		printf("Bail out! The %s is gone\n", end->name);
		exit(EXIT_FAILURE);
	}
	return reply;
}

struct reply call(struct end *end, struct request request)
{
	struct reply reply = attempt(end, request);

	if (reply.error[0])
		fail("%s: %s", end->name, reply.error);
	return reply;
}

void expect_refusal(struct end *end, struct request request, const char *reason)
{
	struct reply reply = attempt(end, request);

	if (!strstr(reply.error, reason))
		fail("%s: the error is '%s', not '%s'", end->name, reply.error, reason);
}

void pair_up(struct end *from, struct end *to)
{
	requester = from;
	responder = to;
	requester->name = "requester";
	responder->name = "responder";
}

void check_equal(const char *what, uint64_t got, uint64_t wanted)
{
	if (got != wanted)
		fail("%s is %#" PRIx64 ", not %#" PRIx64, what, got, wanted);
}

void identify(struct end *end)
{
	end->identity = CALL(end, OP_IDENTIFY).identity;
}

void create_end(struct end *end, struct setup setup)
{
	struct reply reply;

	setup.qps = setup.qps ?: 1;
	setup.sges = setup.sges ?: MAX_SPANS;
	setup.memory = setup.memory ?: SMALL_MEMORY;
	setup.inline_size = setup.inline_size ?: INLINE_SIZE;
	setup.guard_seed = end == responder ? 0xa0000 : 0xb0000;
	end->qp = 0;
	reply = CALL(end, OP_SETUP, .setup = setup);
	memcpy(end->qpn, reply.numbers.qp, sizeof(end->qpn));
	end->srq_number = reply.numbers.srq;
	end->all = register_region(end, (struct registration){
		.span.length = setup.memory,
		.access = FULL_ACCESS,
	});
}

void create_pair(struct setup setup)
{
	setup.srq |= setup.type == IBV_QPT_XRC_SEND;
	create_end(responder, setup);
	setup.srq = false;
	create_end(requester, setup);
}

struct ibv_qp_attr default_path(void)
{
	enum ibv_mtu mtu = __builtin_ctz(requester->identity.mtu / 128);
	struct ibv_qp_attr path = path_to(address_of((union ibv_gid){}, 0), mtu);

	path.sq_psn = FIRST_PSN;
	path.rq_psn = FIRST_PSN;
	path.max_rd_atomic = RD_ATOMIC;
	path.max_dest_rd_atomic = RD_ATOMIC;
	return path;
}

struct ibv_qp_attr route(struct end *end, struct ibv_qp_attr path)
{
	struct end *other = end == requester ? responder : requester;

	path.ah_attr.grh.dgid = other->identity.gid;
	path.ah_attr.grh.sgid_index = end->identity.gid_index;
	path.dest_qp_num = other->qpn[end->qp];
	return path;
}

void connect_end(struct end *end, struct ibv_qp_attr path)
{
	CALL(end, OP_CONNECT, .path = route(end, path));
}

void connect_pair(struct ibv_qp_attr path)
{
	connect_end(responder, path);
	connect_end(requester, path);
}

void open_pair(enum ibv_qp_type type, uint32_t memory)
{
	create_pair((struct setup){ .type = type, .memory = memory });
	connect_pair(default_path());
}

void use_qp(int index)
{
	requester->qp = index;
	responder->qp = index;
}

struct region register_region(struct end *end, struct registration registration)
{
	return CALL(end, OP_REGISTER, .registration = registration).region;
}

void deregister_region(struct end *end, struct region region)
{
	CALL(end, OP_DEREGISTER, .value = region.index);
}

void set_state(struct end *end, enum ibv_qp_state state)
{
	CALL(end, OP_SET_STATE, .value = state);
}

void expect_state(struct end *end, enum ibv_qp_state state)
{
	check_equal("the QP's state", CALL(end, OP_GET_STATE).value, state);
}

void set_srq_limit(struct end *end, int limit)
{
	CALL(end, OP_SRQ_LIMIT, .value = limit);
}

struct layout contiguous(uint32_t offset, uint32_t length)
{
	return (struct layout){ .count = !!length, .span[0] = { offset, length } };
}

struct layout scattered(uint32_t offset, uint32_t length)
{
	/* The cuts depend on the offset, so that the two ends' lists do not line up. */
	uint32_t sizes[MAX_SPANS] = { length ? 1 : 0, length / (3 + offset % 5), length / 4 };
	struct layout layout = {};

	sizes[3] = length - sizes[0] - sizes[1] - sizes[2];
	/* Later pieces lie lower in memory. */
	offset += length + 13 * MAX_SPANS;
	for (int i = 0; i < MAX_SPANS; i++) {
		offset -= sizes[i] + 13;
		if (sizes[i])
			layout.span[layout.count++] = (struct span){ offset, sizes[i] };
	}
	return layout;
}

void expect_data(struct end *end, struct layout layout, uint64_t seed)
{
	CALL(end, OP_EXPECT, .pattern = { layout, seed });
}

void fill_data(struct end *end, struct layout layout, uint64_t seed)
{
	CALL(end, OP_FILL, .pattern = { layout, seed });
	expect_data(end, layout, seed);
}

static struct bytes word_bytes(uint32_t offset, uint64_t word)
{
	struct bytes bytes = { .span = { offset, sizeof(word) } };

	memcpy(bytes.data, &word, sizeof(word));
	return bytes;
}

void expect_word(struct end *end, uint32_t offset, uint64_t word)
{
	CALL(end, OP_EXPECT_BYTES, .bytes = word_bytes(offset, word));
}

void store_word(struct end *end, uint32_t offset, uint64_t word)
{
	CALL(end, OP_POKE, .bytes = word_bytes(offset, word));
	expect_word(end, offset, word);
}

struct bytes accept_bytes(struct end *end, struct span span)
{
	struct bytes bytes = CALL(end, OP_PEEK, .bytes.span = span).bytes;

	CALL(end, OP_EXPECT_BYTES, .bytes = bytes);
	return bytes;
}

void verify_memory(void)
{
	CALL(requester, OP_VERIFY);
	CALL(responder, OP_VERIFY);
}

struct work request_for(enum ibv_wr_opcode opcode, uint64_t id, struct layout layout,
			uint32_t remote_offset)
{
	return (struct work){
		.id = id,
		.layout = layout,
		.region = requester->all,
		.opcode = opcode,
		.flags = IBV_SEND_SIGNALED,
		.imm = 0xc0ffee00 ^ id,
		.remote_addr = responder->all.base + remote_offset,
		.rkey = responder->all.rkey,
		.qkey = QKEY,
		.srq_number = responder->srq_number,
	};
}

void post_send(struct end *end, struct work work)
{
	CALL(end, OP_POST_SEND, .work = work);
}

void post_recv_in(struct end *end, uint64_t id, struct layout layout, struct region region)
{
	CALL(end, OP_POST_RECV, .work = { .id = id, .layout = layout, .region = region });
}

void post_recv(struct end *end, uint64_t id, struct layout layout)
{
	post_recv_in(end, id, layout, end->all);
}

void exchange(uint64_t id, unsigned int flags)
{
	struct layout layout = contiguous(SMALL_MEMORY - 100, 50);
	struct work work = request_for(IBV_WR_SEND, id, layout, 0);

	work.flags |= flags;
	fill_data(requester, layout, id);
	post_recv(responder, id, layout);
	post_send(requester, work);
	expect_received(id, &work, 50);
	expect_sent(&work);
	expect_data(responder, layout, id);
}

struct ibv_wc expect_status(struct end *end, enum queue queue, uint64_t id,
			    enum ibv_wc_status status)
{
	struct reply reply = CALL(end, OP_POLL, .queue = queue, .wait_ms = PATIENCE_MS);

	if (!reply.found)
		fail("%s: request %#" PRIx64 " did not complete", end->name, id);
	if (reply.wc.status != status)
		fail("%s: request %#" PRIx64 " ended with '%s', not '%s'", end->name,
		     reply.wc.wr_id, ibv_wc_status_str(reply.wc.status), ibv_wc_status_str(status));
	check_equal("wr_id", reply.wc.wr_id, id);
	check_equal("qp_num", reply.wc.qp_num, end->qpn[end->qp]);
	return reply.wc;
}

void expect_failure(struct work work, enum ibv_wc_status status)
{
	/* Errors complete whether they are signalled or not. */
	work.flags &= ~IBV_SEND_SIGNALED;
	work.compare_add = 1;
	post_send(requester, work);
	expect_status(requester, SEND_QUEUE, work.id, status);
	post_send(requester, request_for(IBV_WR_RDMA_WRITE, 99, contiguous(0, 8), 0));
	expect_status(requester, SEND_QUEUE, 99, IBV_WC_WR_FLUSH_ERR);
	expect_state(requester, IBV_QPS_ERR);
}

struct ibv_wc expect_sent(const struct work *work)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
		[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
		[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
		[IBV_WR_FLUSH] = IBV_WC_FLUSH,
		[IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
	};
	struct ibv_wc wc = expect_status(requester, SEND_QUEUE, work->id, IBV_WC_SUCCESS);

	check_equal("the requester's opcode", wc.opcode, opcodes[work->opcode]);
	return wc;
}

struct ibv_wc expect_received(uint64_t id, const struct work *sent, uint32_t length)
{
	struct ibv_wc wc = expect_status(responder, RECV_QUEUE, id, IBV_WC_SUCCESS);
	bool write = sent->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool imm = write || sent->opcode == IBV_WR_SEND_WITH_IMM;
	bool invalidates = sent->opcode == IBV_WR_SEND_WITH_INV;
	unsigned int flags = (imm ? IBV_WC_WITH_IMM : 0) | (invalidates ? IBV_WC_WITH_INV : 0);

	check_equal("the responder's opcode", wc.opcode,
		    write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
	check_equal("byte_len", wc.byte_len, length);
	/* Soft-RoCE lets the kernel's flags through, and the others mean other things here. */
	if (responder->identity.is_rxe) {
		wc.wc_flags &= IBV_WC_GRH | IBV_WC_WITH_IMM;
		flags &= IBV_WC_WITH_IMM;
	}
	check_equal("wc_flags", wc.wc_flags & ~IBV_WC_GRH, flags);
	if (imm || invalidates)
		check_equal("imm_data", wc.imm_data, sent->imm);
	return wc;
}

void expect_no_completion(struct end *end, enum queue queue)
{
	struct reply reply = CALL(end, OP_POLL, .queue = queue, .wait_ms = QUIET_MS);

	if (reply.found)
		fail("%s: request %#" PRIx64 " should not have ended, but did with '%s'",
		     end->name, reply.wc.wr_id, ibv_wc_status_str(reply.wc.status));
}

void arm(struct end *end, enum queue queue, bool solicited_only)
{
	CALL(end, OP_ARM, .queue = queue, .value = solicited_only);
	/* Doorbells may be posted. A command waits for those before it. */
	CALL(end, OP_GET_STATE);
}

void expect_cq_event(struct end *end, enum queue queue)
{
	struct reply reply = CALL(end, OP_CQ_EVENT, .wait_ms = PATIENCE_MS);

	if (!reply.found)
		fail("%s: no completion event came", end->name);
	check_equal("the event's CQ", reply.value, queue);
}

void expect_no_cq_event(struct end *end)
{
	struct reply reply = CALL(end, OP_CQ_EVENT, .wait_ms = QUIET_MS);

	if (reply.found)
		fail("%s: a completion event came unasked", end->name);
}

void expect_async_event(struct end *end, enum ibv_event_type type)
{
	struct reply reply = CALL(end, OP_ASYNC_EVENT, .wait_ms = PATIENCE_MS, .value = type);

	if (!reply.found)
		fail("%s: no '%s' event came", end->name, ibv_event_type_str(type));
}

void expect_no_async_event(struct end *end, enum ibv_event_type type)
{
	struct reply reply = CALL(end, OP_ASYNC_EVENT, .wait_ms = QUIET_MS, .value = type);

	if (reply.found)
		fail("%s: a '%s' event came too soon", end->name, ibv_event_type_str(type));
}

uint64_t counter(struct end *end, const char *name)
{
	struct request request = { .op = OP_COUNTER };

	snprintf(request.counter, sizeof(request.counter), "%s", name);
	return call(end, request).count;
}
