// SPDX-License-Identifier: GPL-2.0
/* Requests that fail. Each changes no byte, and leaves its QP working. */
#include "cases.h"

#define LENGTH	1000

static struct end a, b;

static struct request plain(enum ibv_wr_opcode opcode)
{
	return request_for(&a, opcode, 0, 0, LENGTH);
}

static void begin(enum ibv_qp_type type)
{
	open_pair(&a, &b, type);
	fill(a.memory, 2 * PAGE, 1);
	fill(b.memory, 2 * PAGE, 2);
}

static void fails(struct request request, enum efa_status status)
{
	post(&a, request);
	expect(&a, status);
	check(holds(a.memory, 2 * PAGE, 1) && holds(b.memory, 2 * PAGE, 2),
	      "the request with status %d changed memory", status);
}

static void still_works(void)
{
	struct ibv_sge buffer = segment(&b, MIB, PAGE);

	expect_nothing(&b);
	submit_recv(b.qp, 77, &buffer, 1);
	post(&a, plain(IBV_WR_SEND));
	expect(&a, EFA_OK);
	check(expect(&b, EFA_OK).id == 77, "another receive request was taken");
	expect_nothing(&a);
}

static uint32_t key_with(struct end *end, int access)
{
	struct ibv_mr *mr = CREATE(ibv_reg_mr(end->pd, end->memory, PAGE, access));

	return mr->lkey;
}

static void local_mistakes(int type)
{
	struct request request;

	begin(type);
	request = plain(IBV_WR_SEND);
	request.ah = b.ah;
	fails(request, EFA_BAD_AH);
	request = plain(IBV_WR_SEND);
	request.list[0] = segment(&b, 0, LENGTH);
	fails(request, EFA_BAD_LKEY);
	fails(request_for(&a, IBV_WR_SEND, MEMORY_SIZE - 1, 0, 2), EFA_BAD_LKEY);
	fails(request_for(&a, IBV_WR_SEND, 0, 0, MTU + 1), EFA_BAD_LENGTH);
	if (type != IBV_QPT_UD) {
		request = plain(IBV_WR_RDMA_READ);
		request.list[0].lkey = key_with(&a, 0);
		fails(request, EFA_BAD_LKEY);
	}
	still_works();
}

static void remote_keys(int opcode)
{
	int right = opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	struct request request;

	begin(QPT_SRD);
	request = plain(opcode);
	request.rkey = key_with(&b, ALL_ACCESS & ~right);
	fails(request, EFA_REMOTE_BAD_ADDRESS);
	request.rkey = key_with(&b, ALL_ACCESS);
	request.remote += PAGE - LENGTH + 1;
	fails(request, EFA_REMOTE_BAD_ADDRESS);
	request.rkey = a.card.rkey;
	request.remote = a.card.address + PAGE;
	fails(request, EFA_REMOTE_BAD_ADDRESS);

	MUST(ibv_dereg_mr(b.mr));
	b.mr = CREATE(ibv_reg_mr(b.pd, b.memory, MEMORY_SIZE, ALL_ACCESS));
	fails(plain(opcode), EFA_REMOTE_BAD_ADDRESS);
	a.peer.rkey = b.mr->rkey;
	MUST(ibv_destroy_ah(b.ah));
	fails(plain(opcode), EFA_REMOTE_UNKNOWN_PEER);
	still_works();
}

/* A datagram's sender learns nothing. */
static void wrong_qp(int type)
{
	enum efa_status status = type == IBV_QPT_UD ? EFA_OK : EFA_REMOTE_BAD_QP;
	struct ibv_sge buffer;
	struct request request;
	struct ibv_qp *idle;

	begin(type);
	idle = CREATE(try_qp(&b, b.cq, type));
	buffer = segment(&b, MIB, PAGE);
	submit_recv(b.qp, 0, &buffer, 1);
	request = plain(IBV_WR_SEND);
	request.qkey++;
	fails(request, status);
	request = plain(IBV_WR_SEND);
	request.qpn = idle->qp_num;
	fails(request, status);
	MUST(ibv_destroy_qp(idle));
	fails(request, status);
	expect_nothing(&b);
	post(&a, plain(IBV_WR_SEND));
	expect(&b, EFA_OK);
}

static void bad_receives(int unused)
{
	struct ibv_sge buffer;

	begin(QPT_SRD);
	buffer = segment(&b, 0, LENGTH - 1);
	submit_recv(b.qp, 0, &buffer, 1);
	fails(plain(IBV_WR_SEND), EFA_REMOTE_BAD_LENGTH);
	expect(&b, EFA_BAD_LENGTH);
	buffer = segment(&a, PAGE, LENGTH);
	submit_recv(b.qp, 0, &buffer, 1);
	fails(plain(IBV_WR_SEND), EFA_REMOTE_ABORT);
	expect(&b, EFA_BAD_LKEY);
	still_works();
}

static void not_ready(int opcode)
{
	begin(QPT_SRD);
	MUST(try_set_state(a.qp, IBV_QPS_RESET));
	MUST(try_start(a.qp, 2));
	fails(plain(opcode), EFA_REMOTE_RNR);
	still_works();
}

static void unreachable(int unused)
{
	struct request request;
	union ibv_gid gid;

	begin(QPT_SRD);
	gid = a.card.gid;
	gid.raw[14]++;
	request = plain(IBV_WR_SEND);
	request.ah = CREATE(try_ah(a.pd, gid));
	fails(request, EFA_UNREACHABLE);
	gid.raw[0] = 0x20;
	check(!try_ah(a.pd, gid) && errno == EINVAL, "a GID that no port can have was taken");
	still_works();
}

static void flush(int unused)
{
	struct ibv_sge buffer;
	int receives = 0;

	begin(QPT_SRD);
	buffer = segment(&a, 0, PAGE);
	for (int i = 0; i < 3; i++) {
		post(&a, plain(IBV_WR_SEND));
		submit_recv(a.qp, i, &buffer, 1);
	}
	MUST(try_set_state(a.qp, IBV_QPS_ERR));
	for (int i = 0; i < 6; i++)
		receives += expect(&a, EFA_FLUSHED).opcode == IBV_WC_RECV;
	check(receives == 3, "%d receives were flushed", receives);
	MUST(try_set_state(a.qp, IBV_QPS_RESET));
	MUST(try_start(a.qp, 0));
	still_works();
}

static void address_handle_goes(int unused)
{
	begin(QPT_SRD);
	/* Nobody receives the send. The write shows that the device has begun it. */
	post(&a, plain(IBV_WR_SEND));
	post(&a, request_for(&a, IBV_WR_RDMA_WRITE, 0, 0, 0));
	expect(&a, EFA_OK);
	MUST(ibv_destroy_ah(a.ah));
	expect(&a, EFA_FLUSHED);
	meet(&a, b.card);
	still_works();
}

static void too_many_pds(int unused)
{
	int count = 1;

	open_end(&a, IBV_QPT_UD);
	while (count <= a.device->limits.max_pd && ibv_alloc_pd(a.device->context))
		count++;
	check(count == a.device->limits.max_pd && errno == ENOMEM, "after %d PDs: %m", count);
}

void error_cases(void)
{
	run_case("error/srd-local", local_mistakes, QPT_SRD);
	run_case("error/ud-local", local_mistakes, IBV_QPT_UD);
	run_case("error/read-keys", remote_keys, IBV_WR_RDMA_READ);
	run_case("error/write-keys", remote_keys, IBV_WR_RDMA_WRITE);
	run_case("error/srd-wrong-qp", wrong_qp, QPT_SRD);
	run_case("error/ud-wrong-qp", wrong_qp, IBV_QPT_UD);
	run_case("error/bad-receives", bad_receives, 0);
	run_case("error/send-not-ready", not_ready, IBV_WR_SEND);
	run_case("error/write-not-ready", not_ready, IBV_WR_RDMA_WRITE_WITH_IMM);
	run_case("error/unreachable", unreachable, 0);
	run_case("error/flush", flush, 0);
	run_case("error/address-handle-goes", address_handle_goes, 0);
	run_case("error/too-many-pds", too_many_pds, 0);
}
