// SPDX-License-Identifier: GPL-2.0
/*
 * One queue pair that does as its input says, so that a script can play both ends: puppet TYPE
 *
 * It prints its address. Each line of input is a verb and numbers, and gets a line in return.
 */
#include <arpa/inet.h>
#include <inttypes.h>

#include "rdma.h"

#define MAX_NUMBERS	8

static struct device *device;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static struct ibv_ah *ah;
static struct ibv_ah_attr peer;
static uint32_t peer_qpn;

static struct ibv_sge local(const uint64_t *numbers)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + numbers[1], numbers[2], numbers[3] };
}

/* QPN, MTU, first PSN to send, rnr_retry, reads to send and to take, remote rights */
static void start(const uint64_t *numbers)
{
	struct ibv_qp_attr path = path_to(peer, numbers[1]);

	path.dest_qp_num = peer_qpn = numbers[0];
	path.sq_psn = numbers[2];
	path.rnr_retry = numbers[3];
	path.max_rd_atomic = numbers[4];
	path.max_dest_rd_atomic = numbers[5];
	path.qp_access_flags = numbers[6];
	path.retry_cnt = 1;
	MUST(try_start_qp(qp, path));
	if (qp->qp_type == IBV_QPT_UD || qp->qp_type == QPT_SRD)
		ah = CREATE(ibv_create_ah(pd, &peer));
}

/* wr_id, offset, length, lkey, Q_Key or rkey, remote address */
static void post(enum ibv_wr_opcode opcode, const uint64_t *numbers)
{
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(qp);
	struct ibv_sge data = local(numbers);

	ibv_wr_start(builder);
	builder->wr_id = numbers[0];
	builder->wr_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(builder);
	else if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(builder, numbers[4], numbers[5]);
	else
		ibv_wr_rdma_read(builder, numbers[4], numbers[5]);
	ibv_wr_set_sge_list(builder, 1, &data);
	if (ah)
		ibv_wr_set_ud_addr(builder, ah, peer_qpn, opcode == IBV_WR_SEND ? numbers[4] : QKEY);
	MUST(ibv_wr_complete(builder));
}

static void report_completion(void)
{
	int64_t began = now_us();
	struct ibv_wc wc = {};

	while (!poll_cq(cq, &wc))
		keep_waiting(began, "a completion");
	printf("%d %u %u", wc.status, wc.vendor_err, wc.byte_len);
}

static void obey(const char *verb, char *rest)
{
	uint64_t numbers[MAX_NUMBERS] = {};
	struct ibv_sge data;

	if (!strcmp(verb, "meet")) {
		peer = address_of(parse_gid(rest), device->own_address.grh.sgid_index);
		return;
	}
	for (int i = 0; i < MAX_NUMBERS; i++)
		numbers[i] = strtoull(rest, &rest, 0);
	data = local(numbers);
	if (!strcmp(verb, "start"))
		start(numbers);
	else if (!strcmp(verb, "state"))
		MUST(try_set_state(qp, numbers[0]));
	else if (!strcmp(verb, "receive"))
		submit_recv(qp, numbers[0], &data, 1);
	else if (!strcmp(verb, "send"))
		post(IBV_WR_SEND, numbers);
	else if (!strcmp(verb, "write"))
		post(IBV_WR_RDMA_WRITE, numbers);
	else if (!strcmp(verb, "read"))
		post(IBV_WR_RDMA_READ, numbers);
	else if (!strcmp(verb, "poll"))
		report_completion();
	else if (!strcmp(verb, "scribble"))
		++*(char *)data.addr;
	else if (!strcmp(verb, "forget"))
		MUST(ibv_destroy_ah(ah));
	else
		fail("there is no verb %s", verb);
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr_ex attr = {
		.cap = { 8, 8, 1, 1, 0 },
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	char gid[INET6_ADDRSTRLEN], *line = NULL;
	size_t room;

	check(argc == 2, "usage: puppet reliable|datagram");
	device = open_device();
	attr.qp_type = IBV_QPT_UD;
	if (!strcmp(argv[1], "reliable")) {
		attr.qp_type = device->is_roce ? IBV_QPT_RC : QPT_SRD;
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
	}
	attr.pd = pd = CREATE(ibv_alloc_pd(device->context));
	attr.send_cq = attr.recv_cq = cq = CREATE(ibv_create_cq(pd->context, 16, NULL, NULL, 0));
	mr = map_region(pd, 4 * PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	qp = CREATE(try_create_qp(attr));

	setlinebuf(stdout);
	inet_ntop(AF_INET6, &device->own_address.grh.dgid, gid, sizeof(gid));
	printf("%s %u %" PRIuPTR " %u %u ; 0\n", gid, qp->qp_num, (uintptr_t)mr->addr, mr->lkey,
	       mr->rkey);
	for (int count = 1; getline(&line, &room, stdin) > 0; count++) {
		char *verb = strtok(line, "\n ");

		obey(verb, strtok(NULL, "\n") ?: "");
		printf(" ; %d\n", count);
	}
	MUST(ibv_destroy_qp(qp));
	MUST(ibv_destroy_cq(cq));
	unmap_region(mr);
}
