// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "workload.h"

#define VENDOR_AMAZON	0x1d0f
#define GID_IPV4	1
#define MESSAGE_WORDS	(sizeof(struct message) / sizeof(uint64_t))
/* Reading the clock may be a system call. */
#define POLLS_PER_LOOK	1024

struct ibv_context *context;
struct ibv_pd *pd;
union ibv_gid gid;

static bool is_efa;

void open_device(void)
{
	struct ibv_device **devices = CREATE(ibv_get_device_list(NULL));
	struct ibv_device_attr device;

	if (!devices[0])
		errx(EXIT_FAILURE, "there is no RDMA device");
	context = CREATE(ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	pd = CREATE(ibv_alloc_pd(context));
	MUST(ibv_query_device(context, &device));
	is_efa = device.vendor_id == VENDOR_AMAZON;
	MUST(ibv_query_gid(context, PORT, is_efa ? 0 : GID_IPV4, &gid));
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
	size_t size = count * sizeof(struct message);

	return register_memory(map_pages(size), size);
}

struct ibv_qp *create_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq, struct ibv_srq *srq,
			 int depth)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = send_cq,
		.recv_cq = recv_cq,
		.srq = srq,
		.cap = { depth, depth, 1, 1 },
	};

	return is_efa ? create_srd_qp(&attr) : CREATE(ibv_create_qp(pd, &attr));
}

static void connect_rc_qp(struct ibv_qp *qp, uint32_t to)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = to,
		.ah_attr = {
			.is_global = 1,
			.grh = { .dgid = gid, .sgid_index = GID_IPV4, .hop_limit = 1 },
			.port_num = PORT,
		},
		.min_rnr_timer = 1,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	attr.qp_state = IBV_QPS_INIT;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			   IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
			   IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

void connect_qps(struct ibv_qp *a, struct ibv_qp *b)
{
	void (*connect_qp)(struct ibv_qp *qp, uint32_t to) =
		is_efa ? connect_srd_qp : connect_rc_qp;

	connect_qp(a, b->qp_num);
	connect_qp(b, a->qp_num);
}

void post_receive(struct ibv_qp *qp, struct ibv_mr *mr, struct message *message)
{
	struct ibv_sge sge = { (uintptr_t)message, sizeof(*message), mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = sge.addr, .sg_list = &sge, .num_sge = 1 };

	if (qp->srq)
		MUST(ibv_post_srq_recv(qp->srq, &wr, &bad));
	else
		MUST(ibv_post_recv(qp, &wr, &bad));
}

void post_message(struct ibv_qp *qp, struct ibv_mr *mr, struct message *message, uint64_t number)
{
	struct ibv_sge sge = { (uintptr_t)message, sizeof(*message), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = sge.addr,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		message->word[i] = number * MESSAGE_WORDS + i;
	if (is_efa)
		address_srd_send(qp, &wr);
	MUST(ibv_post_send(qp, &wr, &bad));
}

bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	if (count < 0)
		errx(EXIT_FAILURE, "polling failed");
	if (count && wc->status)
		errx(EXIT_FAILURE, "a request ended with '%s'", ibv_wc_status_str(wc->status));
	return count;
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
