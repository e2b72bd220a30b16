// SPDX-License-Identifier: GPL-2.0
/* XRC: its queues, and what processes share of it. */
#include <fcntl.h>

#include "cases.h"

static void shared_receive_queue(int unused)
{
	struct object srq, qp;

	MUST(create_srq(&srq, IBV_SRQT_XRC));
	EQUAL(created_srq.srqn, srq.id);
	REFUSED(EINVAL, create_qp(&qp, IBV_QPT_RC, pd, &srq));
	REFUSED(EOPNOTSUPP, create_srq(&srq, IBV_SRQT_TM));
	reflected("srq %u pd %u 20x2 limit 3 xrc Some((%u, %u));", srq.id, pd.id, xrcd.id, cq.id);
	REFUSED(EBUSY, destroy(XRCD, xrcd, submit));
}

static void initiator(int unused)
{
	struct object qp;

	MUST(create_qp(&qp, IBV_QPT_XRC_SEND, pd, NULL));
	reflected("qp %u XrcInitiator [%u, %u, 0, 0, 0] sends 5 receives 0;", qp.id, pd.id, cq.id);
}

static void target(int unused)
{
	const int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
	struct ib_uverbs_query_qp_resp out;
	struct object qp;

	MUST(create_qp(&qp, IBV_QPT_XRC_RECV, xrcd, NULL));
	reflected("qp %u XrcTarget [0, 0, 0, 0, %u] sends 0 receives 0;", qp.id, xrcd.id);
	MUST(invoke(CMD(MODIFY_QP),
		    IN(modify_qp, .qp_handle = qp.handle, .qp_state = IBV_QPS_INIT,
		       .attr_mask = mask, .port_num = 1), NO_OUT));
	EQUAL(response.id, qp.id);
	MUST(submit(CMD(QUERY_QP), IN(query_qp, .qp_handle = qp.handle), BYTES(out)));
	EQUAL(out.qp_state, IBV_QPS_INIT);
	MUST(ring(qp));
	expect_async_event(IBV_EVENT_QP_REQ_ERR, QP_COOKIE);
	MUST(destroy(QP, qp, submit));
	reflected("qp %u Init port Some(1);qp %u drop;", qp.id, qp.id);
}

/* A domain and its target outlast the context that created them. */
static void shared(int unused)
{
	int file = open("/tmp", O_TMPFILE | O_RDWR, 0600), first = device_fd;
	struct object domain, same_domain, qp;
	struct ib_uverbs_create_qp_resp opened;

	MUST(create_xrcd(&domain, file));
	MUST(create_qp(&qp, IBV_QPT_XRC_RECV, domain, NULL));
	open_device();
	MUST(create_xrcd(&same_domain, file));
	MUST(submit(CMD(OPEN_QP), IN(open_qp, .pd_handle = same_domain.handle, .qpn = qp.id,
				     .qp_type = IBV_QPT_XRC_RECV), BYTES(opened)));
	close(first);
	contains(read_journal(), "xrcd %u drop;", xrcd.id);

	qp.handle = opened.qp_handle;
	MUST(destroy(QP, qp, submit));
	MUST(destroy(XRCD, same_domain, submit));
	reflected("qp %u drop;xrcd %u drop;", qp.id, domain.id);
}

/* The core would never destroy a domain whose driver had once refused that. */
static void close_with_bad_data(int unused)
{
	request.excess = 1;
	MUST(destroy(XRCD, xrcd, invoke));
	reflected("xrcd %u drop;", xrcd.id);
}

void xrc_cases(void)
{
	run_case("xrc/srq", shared_receive_queue, 0);
	run_case("xrc/initiator", initiator, 0);
	run_case("xrc/target", target, 0);
	run_case("xrc/shared", shared, 0);
	run_case("xrc/close-with-bad-data", close_with_bad_data, 0);
}
