// SPDX-License-Identifier: GPL-2.0
/* Changes to queues, and their details. */
#include "cases.h"

static void cq_options(int unused)
{
	struct ib_uverbs_ex_create_cq command = {
		.cqe = 9, .comp_vector = 2, .comp_channel = -1,
		.flags = IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
	};
	struct object it;

	MUST(create_cq(&it, command));
	EQUAL(created_cq.base.cqe, 10);
	command.flags = IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	REFUSED(EOPNOTSUPP, create_cq(&it, command));
	command.flags = 1 << 31;
	REFUSED(EOPNOTSUPP, create_cq(&it, command));
	command.flags = 0;
	command.comp_vector = 3;
	REFUSED(EINVAL, create_cq(&it, command));
	reflected("cq %u entries 9 vector 2 Flags(2);", it.id);
}

static int resize_cq(uint32_t entries, struct ib_uverbs_resize_cq_resp *out)
{
	return invoke(CMD(RESIZE_CQ), IN(resize_cq, .cq_handle = cq.handle, .cqe = entries),
		      BYTES(*out));
}

static void cq_resizing(int unused)
{
	struct ib_uverbs_resize_cq_resp out;

	MUST(resize_cq(100, &out));
	EQUAL(out.cqe, 101);
	EQUAL(response.id, cq.id);
	REFUSED(EINVAL, resize_cq(0, &out));
	REFUSED(EINVAL, resize_cq(1U << 31, &out));
	request.flags = FAIL;
	REFUSED(ENOSPC, resize_cq(200, &out));
	reflected("cq %u resize 100;", cq.id);
	request.flags = CHEAT;
	REFUSED(EINVAL, resize_cq(300, &out));
}

static int moderate(uint16_t count, uint16_t period)
{
	return invoke(EX_CMD(MODIFY_CQ),
		      IN(ex_modify_cq, .cq_handle = cq.handle, .attr_mask = IBV_CQ_ATTR_MODERATE,
			 .attr = { count, period }), NO_OUT);
}

static void cq_moderation(int unused)
{
	MUST(moderate(5, 6));
	REFUSED(ERANGE, moderate(0, 6));
	reflected("cq %u moderate 5 6;", cq.id);
}

static int modify_srq(struct object srq, uint32_t mask, uint32_t max_wr, uint32_t limit)
{
	return invoke(CMD(MODIFY_SRQ), IN(modify_srq, srq.handle, mask, max_wr, limit), NO_OUT);
}

static void srq_resizing(int unused)
{
	const uint32_t both = IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT;
	struct ib_uverbs_query_srq_resp out;
	struct object srq;

	MUST(create_srq(&srq, IBV_SRQT_BASIC));
	reflected("srq %u pd %u 20x2 limit 3 xrc None;", srq.id, pd.id);
	EQUAL(created_srq.max_wr, 21);
	REFUSED(EINVAL, modify_srq(srq, IBV_SRQ_LIMIT, 99, 22));
	REFUSED(EINVAL, modify_srq(srq, both, 10, 11));
	REFUSED(EINVAL, modify_srq(srq, 0, 10, 5));
	REFUSED(EINVAL, modify_srq(srq, both | 4, 10, 5));
	request.flags = FAIL;
	REFUSED(ENOSPC, modify_srq(srq, both, 10, 5));
	MUST(modify_srq(srq, both, 40, 30));
	EQUAL(response.id, srq.id);
	MUST(modify_srq(srq, IBV_SRQ_MAX_WR, 50, 99));
	reflected("srq %u size Some(40) limit Some(30);srq %u size Some(50) limit None;", srq.id,
		  srq.id);
	MUST(submit(CMD(QUERY_SRQ), IN(query_srq, .srq_handle = srq.handle), BYTES(out)));
	EQUAL(out.max_wr, 51);
	EQUAL(out.max_sge, 2);
	EQUAL(out.srq_limit, 30);
}

static void qp_change(int unused)
{
	struct object srq = make(SRQ), qp;

	MUST(create_qp(&qp, IBV_QPT_UD, pd, &srq));
	reflected("qp %u Ud [%u, %u, %u, %u, 0] sends 5 receives 0;", qp.id, pd.id, cq.id, cq.id,
		  srq.id);
	EQUAL(created_qp.max_send_wr, 6);
	REFUSED(EINVAL, init_qp(qp, 3));
	request.flags = FAIL;
	REFUSED(ENOSPC, init_qp(qp, 1));
	MUST(init_qp(qp, 2));
	EQUAL(response.id, qp.id);
	reflected("qp %u Init port Some(2);", qp.id);
}

static void groups(int unused)
{
	struct object qp = make(QP), connection;

	MUST(multicast(CMD(ATTACH_MCAST), qp, 0xc001));
	REFUSED(ERANGE, multicast(CMD(ATTACH_MCAST), qp, 0));
	REFUSED(EBUSY, destroy(QP, qp, submit));
	REFUSED(EINVAL, multicast(CMD(DETACH_MCAST), qp, 0xc002));
	MUST(multicast(CMD(DETACH_MCAST), qp, 0xc001));
	MUST(destroy(QP, qp, submit));
	reflected("qp %u attach ff0e::1 0xc001;qp %u detach ff0e::1 0xc001;qp %u drop;", qp.id,
		  qp.id, qp.id);
	MUST(create_qp(&connection, IBV_QPT_RC, pd, NULL));
	REFUSED(EINVAL, multicast(CMD(ATTACH_MCAST), connection, 0xc001));
}

static void groups_left_at_close(int unused)
{
	struct object qp = make(QP);
	int first = device_fd;

	MUST(multicast(CMD(ATTACH_MCAST), qp, 0xc001));
	open_device();
	close(first);
	contains(read_journal(), "qp %u detach ff0e::1 0xc001;qp %u drop;", qp.id, qp.id);
}

/* The driver would know nothing of a buffer that the process brings for a queue. */
static void own_buffers(int unused)
{
	struct ib_uverbs_buffer_desc buffer = {
		.type = IB_UVERBS_BUFFER_TYPE_VA,
		.addr = (uintptr_t)map_pages(PAGE),
		.length = PAGE,
	};
	struct ib_uverbs_qp_cap capacity = { .max_send_wr = 1 };
	uint32_t out;

	REFUSED(EOPNOTSUPP,
		METHOD(CQ, CQ_CREATE, HANDLE(CREATE_CQ_HANDLE, 0), VALUE32(CREATE_CQ_CQE, 1),
		       VALUE(CREATE_CQ_USER_HANDLE, 0), VALUE32(CREATE_CQ_COMP_VECTOR, 0),
		       POINTER(CREATE_CQ_RESP_CQE, out), POINTER(CREATE_CQ_BUF_UMEM, buffer)));
	REFUSED(EOPNOTSUPP,
		METHOD(SRQ, SRQ_CREATE, HANDLE(CREATE_SRQ_HANDLE, 0),
		       HANDLE(CREATE_SRQ_PD_HANDLE, pd.handle), VALUE(CREATE_SRQ_USER_HANDLE, 0),
		       VALUE(CREATE_SRQ_TYPE, IBV_SRQT_BASIC), VALUE32(CREATE_SRQ_MAX_WR, 1),
		       VALUE32(CREATE_SRQ_MAX_SGE, 1), VALUE32(CREATE_SRQ_LIMIT, 0),
		       POINTER(CREATE_SRQ_RESP_MAX_WR, out), POINTER(CREATE_SRQ_RESP_MAX_SGE, out),
		       POINTER(CREATE_SRQ_BUF_UMEM, buffer)));
	REFUSED(EOPNOTSUPP,
		METHOD(QP, QP_CREATE, HANDLE(CREATE_QP_HANDLE, 0), VALUE(CREATE_QP_USER_HANDLE, 0),
		       HANDLE(CREATE_QP_PD_HANDLE, pd.handle), VALUE(CREATE_QP_TYPE, IBV_QPT_UD),
		       HANDLE(CREATE_QP_SEND_CQ_HANDLE, cq.handle),
		       HANDLE(CREATE_QP_RECV_CQ_HANDLE, cq.handle),
		       POINTER(CREATE_QP_CAP, capacity), POINTER(CREATE_QP_RESP_CAP, capacity),
		       POINTER(CREATE_QP_RESP_QP_NUM, out),
		       POINTER(CREATE_QP_SQ_BUF_UMEM, buffer)));
}

static void details(int kind)
{
	const char *name = kinds[kind].name;
	uint32_t id = make(kind).id;
	const char *link = kind == QP ? "link" : "dev";

	contains(shell("rdma -dd resource show %s %s %s", name, link, device_name), "drv_id %u ",
		 id);
	contains(shell("rdma -j -r resource show %s %s %s", name, link, device_name),
		 "\"data\":[%u,%u,%u]", id >> 16, id >> 8 & 0xff, id & 0xff);
}

void queue_cases(void)
{
	run_case("cq/options", cq_options, 0);
	run_case("cq/resizing", cq_resizing, 0);
	run_case("cq/moderation", cq_moderation, 0);
	run_case("srq/resizing", srq_resizing, 0);
	run_case("qp/change", qp_change, 0);
	run_case("refused/own-buffers", own_buffers, 0);
	run_case("multicast/groups", groups, 0);
	run_case("multicast/left-at-close", groups_left_at_close, 0);
	/* Starting the tool is slow, and RoCE changes nothing here. */
	if (is_roce())
		return;
	run_case("details/mr", details, MR);
	run_case("details/cq", details, CQ);
	run_case("details/srq", details, SRQ);
	run_case("details/qp", details, QP);
}
