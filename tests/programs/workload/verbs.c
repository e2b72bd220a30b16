// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <time.h>

#include "workload.h"

#define MESSAGE_WORDS	(sizeof(struct message) / sizeof(uint64_t))
/* Reading the clock may be a system call. */
#define POLLS_PER_LOOK	1024

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_ah *self;

static struct device *device;
static struct ibv_qp_attr path;

void set_up(void)
{
	device = open_device();
	context = device->context;
	pd = CREATE(ibv_alloc_pd(context));
	path = path_to(device->own_address, IBV_MTU_4096);
	/* Over RC there are only sends. */
	path.qp_access_flags = 0;
	path.max_rd_atomic = 0;
	path.max_dest_rd_atomic = 0;
	path.min_rnr_timer = RNR_10_US;
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

struct ibv_mr *register_memory(void *memory, size_t size)
{
	return CREATE(ibv_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE));
}

struct ibv_mr *create_messages(int count)
{
	return map_region(pd, count * sizeof(struct message), IBV_ACCESS_LOCAL_WRITE);
}

struct ibv_qp *create_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq, struct ibv_srq *srq,
			 int depth)
{
	struct ibv_qp_init_attr_ex attr = {
		.pd = pd,
		.qp_type = IBV_QPT_RC,
		.send_cq = send_cq,
		.recv_cq = recv_cq,
		.srq = srq,
		.cap = { depth, depth, 1, 1 },
	};

	if (!device->is_roce) {
		attr.qp_type = QPT_SRD;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ;
	}
	return CREATE(try_create_qp(attr));
}

void connect_qps(struct ibv_qp *a, struct ibv_qp *b)
{
	connect_qp(a, b, path);
	connect_qp(b, a, path);
	if (device->is_roce)
		return;
	/* An SRD QP does not remember its partner. */
	self = self ?: CREATE(ibv_create_ah(pd, &device->own_address));
	a->qp_context = (void *)(uintptr_t)b->qp_num;
	b->qp_context = (void *)(uintptr_t)a->qp_num;
}

struct ibv_qp *create_looped_qp(struct ibv_cq *cq, int depth)
{
	struct ibv_qp *qp = create_qp(cq, cq, NULL, depth);

	connect_qp(qp, qp, path);
	return qp;
}

void post_receive(struct ibv_qp *qp, struct ibv_mr *mr, struct message *message)
{
	struct ibv_sge sge = { (uintptr_t)message, sizeof(*message), mr->lkey };

	submit_recv(qp, sge.addr, &sge, 1);
}

void post_message(struct ibv_qp *qp, struct ibv_mr *mr, struct message *message, uint64_t number)
{
	struct ibv_sge sge = { (uintptr_t)message, sizeof(*message), mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = sge.addr,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { self, (uintptr_t)qp->qp_context, QKEY },
	};

	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		message->word[i] = number * MESSAGE_WORDS + i;
	submit_send(qp, &wr);
}

bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc)
{
	if (!poll_cq(cq, wc))
		return false;
	check(!wc->status, "a request ended with '%s'", ibv_wc_status_str(wc->status));
	return true;
}

struct ibv_wc busy_wait(struct ibv_cq *cq)
{
	double deadline = 0;
	struct ibv_wc wc;

	for (unsigned int polls = 1; !poll_one(cq, &wc); polls++) {
		if (polls % POLLS_PER_LOOK)
			continue;
		deadline = deadline ?: now() + PATIENCE_SECONDS;
		if (now() > deadline)
			errx(EXIT_FAILURE, "no completion came");
	}
	return wc;
}

uint64_t received_number(const struct ibv_wc *wc)
{
	const struct message *message = (void *)wc->wr_id;
	uint64_t number = message->word[0] / MESSAGE_WORDS;

	if (wc->opcode != IBV_WC_RECV || wc->byte_len != sizeof(*message))
		errx(EXIT_FAILURE, "opcode %d with %u bytes is no message", wc->opcode,
		     wc->byte_len);
	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		if (message->word[i] != number * MESSAGE_WORDS + i)
			errx(EXIT_FAILURE, "message %" PRIu64 " is damaged", number);
	return number;
}

void expect_number(const struct ibv_wc *wc, uint64_t number)
{
	if (received_number(wc) != number)
		errx(EXIT_FAILURE, "message %" PRIu64 " came in place of %" PRIu64,
		     received_number(wc), number);
}
