// SPDX-License-Identifier: GPL-2.0
/* What the device advertises can be had, and what it cannot do is refused. */
#include "cases.h"

static struct end a, b;

static int create_qp(struct ibv_qp_cap cap, uint8_t service_level)
{
	struct efadv_qp_init_attr efa = { .sl = service_level };
	struct ibv_qp_init_attr_ex attributes = {
		.qp_type = QPT_SRD,
		.send_cq = ibv_cq_ex_to_cq(a.cq),
		.recv_cq = ibv_cq_ex_to_cq(a.cq),
		.cap = cap,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = a.pd,
	};

	return efadv_create_qp_ex(a.device->context, &attributes, &efa, sizeof(efa)) ? 0 : errno;
}

static void gives(const char *what, int error, int expected)
{
	check(error == expected, "%s: %s, not %s", what, strerror(error), strerror(expected));
}

static void queue_limits(int unused)
{
	struct efadv_device_attr efa;
	struct ibv_device_attr *most;
	struct ibv_qp_cap cap;

	open_end(&a, IBV_QPT_UD);
	most = &a.device->limits;
	MUST(efadv_query_device(a.device->context, &efa, sizeof(efa)));
	CREATE(try_cq(&a, most->max_cqe));
	gives("a CQ too deep", try_cq(&a, most->max_cqe + 1) ? 0 : errno, EINVAL);

	cap = (struct ibv_qp_cap){ most->max_qp_wr, most->max_qp_wr, efa.max_sq_sge,
				   efa.max_rq_sge, efa.inline_buf_size };
	gives("the largest QP", create_qp(cap, 15), 0);
	gives("service level 16", create_qp(cap, 16), EINVAL);
	cap.max_inline_data++;
	gives("too much inline data", create_qp(cap, 0), EINVAL);

	/* This limit counts segments. */
	cap = (struct ibv_qp_cap){ efa.max_sq_wr, efa.max_rq_wr, 1, 1, 0 };
	gives("the deepest queues", create_qp(cap, 0), 0);
	cap.max_recv_sge = 2;
	gives("too many receive segments", create_qp(cap, 0), EINVAL);
}

static int registers_with(unsigned int access)
{
	return ibv_reg_mr(a.pd, a.memory, PAGE, IBV_ACCESS_LOCAL_WRITE | access) ? 0 : errno;
}

static void access_flags(int unused)
{
	open_end(&a, IBV_QPT_UD);
	gives("atomics", registers_with(IBV_ACCESS_REMOTE_ATOMIC), EOPNOTSUPP);
	gives("windows", registers_with(IBV_ACCESS_MW_BIND), EOPNOTSUPP);
	gives("offsets as addresses", registers_with(IBV_ACCESS_ZERO_BASED), EOPNOTSUPP);
	gives("on-demand paging", registers_with(IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	gives("an optional flag", registers_with(IBV_ACCESS_RELAXED_ORDERING), 0);
}

static void send_flags(int unused)
{
	static const int lacking[] = { IBV_SEND_FENCE, IBV_SEND_SOLICITED, IBV_SEND_IP_CSUM };
	struct request write;

	open_pair(&a, &b, QPT_SRD);
	write = request_for(&a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	for (size_t i = 0; i < ARRAY_SIZE(lacking); i++) {
		ibv_qp_to_qp_ex(a.qp)->wr_flags = lacking[i];
		gives("a send flag", try_post(a.qp, &write, 1), EINVAL);
	}
	ibv_qp_to_qp_ex(a.qp)->wr_flags = 0;
	write.is_inline = true;
	post(&a, write);
	expect(&a, EFA_UNSUPPORTED);
}

/* No event would ever tell that the queue has drained. */
static void drain_event(int unused)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = true };
	int mask = IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY;

	open_end(&a, QPT_SRD);
	gives("draining with an event", ibv_modify_qp(a.qp, &drain, mask), EOPNOTSUPP);
	drain.en_sqd_async_notify = false;
	gives("draining without one", ibv_modify_qp(a.qp, &drain, mask), 0);
}

void attribute_cases(void)
{
	run_case("attributes/queue-limits", queue_limits, 0);
	run_case("attributes/access-flags", access_flags, 0);
	run_case("attributes/send-flags", send_flags, 0);
	run_case("attributes/drain-event", drain_event, 0);
}
