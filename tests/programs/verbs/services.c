// SPDX-License-Identifier: GPL-2.0
/* The usual operations on UC and XRC, and on each type of QP through ibv_wr_*(). */
#include "transfer.h"

#define THREE_PACKETS	(2 * requester->identity.mtu + 3)
/* tests/captures/test_framing.py looks for these. */
#define UNKNOWN_SRQ	0xabcdef
#define STRAY_LENGTH	44

static void open_for(struct variant v)
{
	create_pair((struct setup){ .type = v.type, .builder = v.builder });
	connect_pair(default_path());
}

static void one_message(struct variant v)
{
	open_for(v);
	transfer(v);
	/* Nothing else tells that an unreliable write has arrived. */
	if (v.type == IBV_QPT_UC)
		transfer((struct variant){ .opcode = IBV_WR_SEND });
}

static void lost_on_uc(struct variant v)
{
	struct work work;

	open_for(v);
	work = request_for(IBV_WR_RDMA_WRITE, 1, contiguous(0, 100), 0);
	work.rkey ^= 1;
	post_send(requester, work);
	expect_sent(&work);
	exchange(2, 0);
}

static void foreign_srq(struct variant v)
{
	create_pair((struct setup){ .type = IBV_QPT_XRC_SEND, .foreign_srq = true });
	connect_pair(default_path());
	post_recv(responder, 1, contiguous(0, 8));
	expect_failure(request_for(v.opcode, 1, contiguous(0, 8), 0), IBV_WC_REM_INV_REQ_ERR);
	expect_no_completion(responder, RECV_QUEUE);
}

/* A peer without XRC drops the packet, which a capture of the link then has all the same. */
static void unanswered(struct variant v)
{
	struct ibv_qp_attr path = default_path();
	struct work work;

	path.timeout = 10;
	path.retry_cnt = 1;
	create_end(responder, (struct setup){ .type = IBV_QPT_RC });
	create_end(requester, (struct setup){ .type = IBV_QPT_XRC_SEND });
	connect_end(requester, path);
	work = request_for(IBV_WR_SEND, 1, contiguous(0, STRAY_LENGTH), 0);
	work.srq_number = UNKNOWN_SRQ;
	expect_failure(work, IBV_WC_RETRY_EXC_ERR);
}

static void each_operation(const char *prefix, struct variant v)
{
	for (int i = 0; i < OPERATIONS; i++) {
		v.opcode = operations[i].opcode;
		if (v.type != IBV_QPT_UC || v.opcode != IBV_WR_RDMA_READ)
			run_case(one_message, v, "%s/%s", prefix, operations[i].name);
	}
	if (v.type == IBV_QPT_UC)
		return;
	run_case(one_atomic, v, "%s/add", prefix);
	v.kind = 2;
	run_case(one_atomic, v, "%s/swap", prefix);
}

static void xrc_cases(void)
{
	struct variant v = { .type = IBV_QPT_XRC_SEND, .length = THREE_PACKETS };

	if (requester->identity.is_rxe)
		return;
	run_case(unanswered, PLAIN, "xrc/unanswered");
	if (responder->identity.is_rxe)
		return;
	each_operation("xrc", v);
	v.builder = true;
	v.opcode = IBV_WR_SEND;
	run_case(one_message, v, "builder/xrc/send");
	run_case(foreign_srq, v, "xrc/foreign-srq/send");
	v.opcode = IBV_WR_RDMA_WRITE;
	run_case(foreign_srq, v, "xrc/foreign-srq/write");
}

void service_cases(void)
{
	struct variant v = { .type = IBV_QPT_UC, .length = THREE_PACKETS };

	each_operation("uc/long", v);
	run_case(lost_on_uc, v, "uc/bad-key-costs-one-message");
	v.length = 77;
	v.builder = true;
	each_operation("builder/uc", v);
	v.opcode = IBV_WR_SEND;
	run_case(one_datagram, v, "builder/ud/send");
	v.opcode = IBV_WR_SEND_WITH_IMM;
	run_case(one_datagram, v, "builder/ud/send-imm");
	v.type = IBV_QPT_RC;
	v.length = THREE_PACKETS;
	each_operation("builder/rc", v);
	xrc_cases();
}
