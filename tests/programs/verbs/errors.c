// SPDX-License-Identifier: GPL-2.0
/* Each error status. A refused request must also leave all memory as it was. */
#include "cases.h"

#define REGION_AT	4096
#define REGION_SIZE	4096
#define LENGTH		8

enum flaw { WRONG_KEY, STALE_KEY, OTHER_PD, NO_RIGHT, BEFORE_START, PAST_END, FLAWS };

static const char * const flaw_names[FLAWS] = {
	"key", "stale-key", "pd", "rights", "before-start", "past-end",
};

static const struct named_opcode remote_operations[] = {
	{ "write", IBV_WR_RDMA_WRITE },
	{ "read", IBV_WR_RDMA_READ },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD },
};

/* Only the stock provider lacks these. */
static const struct named_opcode unsupported_operations[] = {
	{ "local-invalidate", IBV_WR_LOCAL_INV },
	{ "bind-window", IBV_WR_BIND_MW },
	{ "send-invalidate", IBV_WR_SEND_WITH_INV },
};

static int right_for(enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_RDMA_WRITE)
		return IBV_ACCESS_REMOTE_WRITE;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_ATOMIC;
}

/* A region that lacks the rights @needed, or has another @flaw. */
static struct region flawed_region(struct end *end, enum flaw flaw, int needed)
{
	struct region region = register_region(end, (struct registration){
		/* A range that misses by one byte still has to be aligned for atomics. */
		.span = { REGION_AT + (flaw == BEFORE_START), REGION_SIZE - (flaw == PAST_END) },
		.access = FULL_ACCESS & ~(flaw == NO_RIGHT ? needed : 0),
		.other_pd = flaw == OTHER_PD,
	});

	if (flaw == WRONG_KEY) {
		region.lkey ^= 1;
		region.rkey ^= 1;
	}
	if (flaw == STALE_KEY)
		deregister_region(end, region);
	return region;
}

static uint32_t flawed_offset(enum flaw flaw)
{
	return flaw == PAST_END ? REGION_AT + REGION_SIZE - LENGTH : REGION_AT;
}

static struct work small_request(enum ibv_wr_opcode opcode, uint32_t remote_offset)
{
	return request_for(opcode, 1, contiguous(0, LENGTH), remote_offset);
}

static void remote_access(struct variant v)
{
	struct work work;

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	work = small_request(v.opcode, flawed_offset(v.kind));
	work.rkey = flawed_region(responder, v.kind, right_for(v.opcode)).rkey;
	expect_failure(work, IBV_WC_REM_ACCESS_ERR);
	expect_async_event(responder, IBV_EVENT_QP_ACCESS_ERR);
}

static void local_protection(struct variant v)
{
	struct work work;

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	post_recv(responder, 1, contiguous(0, LENGTH));
	work = request_for(v.opcode, 1, contiguous(flawed_offset(v.kind), LENGTH), 0);
	work.region = flawed_region(requester, v.kind, FULL_ACCESS);
	/* Soft-RoCE flushes a send with a bad buffer before it has reported the cause. */
	expect_failure(work, requester->identity.is_rxe && v.opcode == IBV_WR_SEND ?
			     IBV_WC_WR_FLUSH_ERR : IBV_WC_LOC_PROT_ERR);
}

/* Soft-RoCE reports whatever is wrong with a receive buffer as a malformed request. */
static void expect_receive_failure(enum ibv_wc_status local, enum ibv_wc_status remote)
{
	bool rxe = responder->identity.is_rxe;

	post_recv(responder, 2, contiguous(0, LENGTH));
	expect_failure(small_request(IBV_WR_SEND, 0), rxe ? IBV_WC_REM_OP_ERR : remote);
	expect_status(responder, RECV_QUEUE, 1, rxe ? IBV_WC_LOC_QP_OP_ERR : local);
	expect_status(responder, RECV_QUEUE, 2, IBV_WC_WR_FLUSH_ERR);
}

static void receive_protection(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	post_recv_in(responder, 1, contiguous(flawed_offset(v.kind), LENGTH),
		     flawed_region(responder, v.kind, FULL_ACCESS));
	expect_receive_failure(IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
}

static void local_length(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	post_recv(responder, 1, contiguous(REGION_AT, LENGTH - 1));
	expect_receive_failure(IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
	/* What fitted may have been written. */
	accept_bytes(responder, (struct span){ REGION_AT, LENGTH - 1 });
}

static void disabled_on_qp(struct variant v)
{
	struct ibv_qp_attr path = default_path();

	path.qp_access_flags &= ~right_for(v.opcode);
	create_pair((struct setup){ .type = IBV_QPT_RC });
	connect_pair(path);
	expect_failure(small_request(v.opcode, 0), IBV_WC_REM_INV_REQ_ERR);
}

static void misaligned_atomic(struct variant v)
{
	if (requester->identity.is_rxe)
		skip("Soft-RoCE's provider refuses to post it");
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	expect_failure(small_request(IBV_WR_ATOMIC_FETCH_AND_ADD, 4), IBV_WC_REM_INV_REQ_ERR);
}

static void long_atomic(struct variant v)
{
	if (requester->identity.is_rxe)
		skip("Soft-RoCE takes any length from 8 up");
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	expect_failure(request_for(IBV_WR_ATOMIC_FETCH_AND_ADD, 1, contiguous(0, 2 * LENGTH), 0),
		       IBV_WC_LOC_LEN_ERR);
}

static void no_responder_resources(struct variant v)
{
	struct ibv_qp_attr path = default_path();

	path.max_dest_rd_atomic = 0;
	create_pair((struct setup){ .type = IBV_QPT_RC });
	connect_pair(path);
	expect_failure(small_request(v.opcode, 0), IBV_WC_REM_INV_REQ_ERR);
}

/* Short messages fit the link all the same. */
static void beyond_link(struct variant v)
{
	struct ibv_qp_attr path = default_path();

	path.path_mtu = IBV_MTU_4096;
	create_pair((struct setup){ .type = IBV_QPT_RC });
	connect_pair(path);
	exchange(7, 0);

	path.retry_cnt = 0;
	create_pair((struct setup){ .type = IBV_QPT_RC });
	connect_pair(path);
	expect_failure(request_for(IBV_WR_RDMA_WRITE, 1, contiguous(0, 4096), 0),
		       requester->identity.is_rxe ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR);
}

/* The stock provider posts these, and none may pass for another request. Ours refuses them. */
static void unsupported(struct variant v)
{
	struct work work;

	if (requester->identity.is_rxe)
		skip("Soft-RoCE has these, or ignores them");
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	post_recv(responder, 1, contiguous(0, LENGTH));
	work = small_request(v.opcode, 0);
	work.flags = v.kind;
	if (requester->identity.provider == STOCK_PROVIDER)
		expect_failure(work, IBV_WC_LOC_QP_OP_ERR);
	else
		expect_refusal(requester, REQUEST(OP_POST_SEND, .work = work), "Invalid argument");
}

/* The buffer changes before the send finds a receive. Either the old bytes arrive, or nothing. */
static void inline_send(struct variant v)
{
	struct layout layout = contiguous(0, v.length);
	struct work work;

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	work = request_for(IBV_WR_SEND, 1, layout, 0);
	work.flags |= IBV_SEND_INLINE;
	fill_data(requester, layout, 1);
	post_send(requester, work);
	fill_data(requester, layout, 2);
	post_recv(responder, 2, layout);
	if (v.length && requester->identity.provider == STOCK_PROVIDER) {
		expect_status(requester, SEND_QUEUE, 1, IBV_WC_LOC_QP_OP_ERR);
		return;
	}
	expect_sent(&work);
	expect_received(2, &work, v.length);
	expect_data(responder, layout, 1);
}

static void rnr_exceeded(struct variant v)
{
	struct ibv_qp_attr path = default_path();

	path.rnr_retry = v.kind;
	create_pair((struct setup){ .type = IBV_QPT_RC });
	connect_pair(path);
	expect_failure(small_request(IBV_WR_SEND, 0), IBV_WC_RNR_RETRY_EXC_ERR);
}

static void rnr_recovers(struct variant v)
{
	struct work work;

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	work = request_for(IBV_WR_SEND, 1, scattered(5, 9000), 0);
	fill_data(requester, work.layout, 1);
	post_send(requester, work);
	expect_no_completion(requester, SEND_QUEUE);
	post_recv(responder, 2, work.layout);
	expect_sent(&work);
	expect_received(2, &work, 9000);
	expect_data(responder, work.layout, 1);
}

static void retry_exceeded(struct variant v)
{
	struct ibv_qp_attr path = default_path();

	path.timeout = 10;
	path.retry_cnt = 2;
	create_pair((struct setup){ .type = IBV_QPT_RC });
	connect_end(requester, path);
	expect_failure(small_request(IBV_WR_RDMA_WRITE, 0), IBV_WC_RETRY_EXC_ERR);
}

static void post_unsignalled_and_receive(uint64_t id)
{
	struct work work = request_for(IBV_WR_SEND, id, contiguous(0, LENGTH), 0);

	work.flags = 0;
	post_send(requester, work);
	post_recv(requester, id, work.layout);
}

static void flush(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	for (int id = 0; id < 3; id++)
		post_unsignalled_and_receive(id);
	set_state(requester, IBV_QPS_ERR);
	for (int id = 0; id < 3; id++) {
		expect_status(requester, SEND_QUEUE, id, IBV_WC_WR_FLUSH_ERR);
		expect_status(requester, RECV_QUEUE, id, IBV_WC_WR_FLUSH_ERR);
	}
	expect_no_completion(requester, SEND_QUEUE);
}

static void flush_late(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	set_state(requester, IBV_QPS_ERR);
	post_unsignalled_and_receive(1);
	expect_status(requester, SEND_QUEUE, 1, IBV_WC_WR_FLUSH_ERR);
	/* Soft-RoCE's provider rings no doorbell for a receive. */
	if (!requester->identity.is_rxe)
		expect_status(requester, RECV_QUEUE, 1, IBV_WC_WR_FLUSH_ERR);
}

void error_cases(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(remote_operations); i++) {
		struct variant v = { .opcode = remote_operations[i].opcode };
		const char *name = remote_operations[i].name;

		for (v.kind = 0; v.kind < FLAWS; v.kind++)
			run_case(remote_access, v, "error/remote-access/%s/%s", name,
				 flaw_names[v.kind]);
		run_case(disabled_on_qp, v, "error/invalid-request/%s-disabled", name);
		if (v.opcode != IBV_WR_RDMA_WRITE)
			run_case(no_responder_resources, v, "error/invalid-request/%s-no-resources",
				 name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(unsupported_operations); i++) {
		struct variant v = { .opcode = unsupported_operations[i].opcode };

		if (requester->identity.provider == STOCK_PROVIDER)
			run_case(unsupported, v, "error/unsupported/opcode/%s",
				 unsupported_operations[i].name);
	}
	run_case(unsupported, (struct variant){ .opcode = IBV_WR_TSO },
		 "error/unsupported/opcode/tso");
	run_case(unsupported, (struct variant){ .opcode = IBV_WR_SEND, .kind = IBV_SEND_IP_CSUM },
		 "error/unsupported/checksum");
	run_case(inline_send, PLAIN, "error/inline/0");
	run_case(inline_send, (struct variant){ .length = INLINE_SIZE }, "error/inline/%d",
		 INLINE_SIZE);
	for (int flaw = 0; flaw < FLAWS; flaw++) {
		struct variant v = { .opcode = IBV_WR_RDMA_READ, .kind = flaw };
		const char *name = flaw_names[flaw];

		run_case(local_protection, v, "error/local-protection/read/%s", name);
		run_case(receive_protection, v, "error/local-protection/receive/%s", name);
		v.opcode = IBV_WR_SEND;
		/* Reading local memory takes no right. */
		if (flaw != NO_RIGHT)
			run_case(local_protection, v, "error/local-protection/send/%s", name);
	}
	run_case(local_length, PLAIN, "error/local-length");
	run_case(long_atomic, PLAIN, "error/long-atomic");
	if (requester->identity.mtu < 4096)
		run_case(beyond_link, PLAIN, "error/path-mtu-beyond-link");
	run_case(misaligned_atomic, PLAIN, "error/invalid-request/misaligned-atomic");
	run_case(rnr_exceeded, (struct variant){ .kind = 0 }, "error/rnr-exceeded/0");
	run_case(rnr_exceeded, (struct variant){ .kind = 3 }, "error/rnr-exceeded/3");
	run_case(rnr_recovers, PLAIN, "error/rnr-recovers");
	run_case(retry_exceeded, PLAIN, "error/retry-exceeded");
	run_case(flush, PLAIN, "error/flush/queued");
	run_case(flush_late, PLAIN, "error/flush/posted-late");
}
