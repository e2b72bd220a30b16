// SPDX-License-Identifier: GPL-2.0
#include <netinet/in.h>

#include "endpoint.h"

#define PORT 1
#define QKEY 0x11111111

void open_device(struct endpoint *self)
{
	struct ibv_device **devices = NEED(ibv_get_device_list(NULL));

	if (!devices[0])
		errx(1, "there is no RDMA device");
	self->context = NEED(ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	self->pd = NEED(ibv_alloc_pd(self->context));
	self->send_cq = NEED(ibv_create_cq(self->context, 1, NULL, NULL, 0));
	self->mr = NEED(ibv_reg_mr(self->pd, &self->inbox, sizeof(self->inbox),
				   IBV_ACCESS_LOCAL_WRITE));
}

void start_qp(struct endpoint *self, struct ibv_cq *recv_cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = self->send_cq,
		.recv_cq = recv_cq,
		.cap = { 1, 1, 1, 1, .max_inline_data = TEXT_SIZE },
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = 1,
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT, .qkey = QKEY };

	self->qp = NEED(ibv_create_qp(self->pd, &init));
	CHECK(ibv_modify_qp(self->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(self->qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(self->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

void post_receive(struct endpoint *self)
{
	struct ibv_sge sge = { (uintptr_t)&self->inbox, sizeof(self->inbox), self->mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	CHECK(ibv_post_recv(self->qp, &wr, &bad));
}

static bool are_alike(const void *one, const void *other)
{
	return IN6_IS_ADDR_V4MAPPED(one) == IN6_IS_ADDR_V4MAPPED(other) &&
	       IN6_IS_ADDR_LINKLOCAL(one) == IN6_IS_ADDR_LINKLOCAL(other);
}

struct ibv_ah *try_create_ah(struct endpoint *self, const union ibv_gid *gid)
{
	struct ibv_ah_attr attr = { .grh = { .dgid = *gid, .hop_limit = 64 }, .is_global = 1,
				    .port_num = PORT };
	struct ibv_gid_entry own;
	int error;

	for (int index = 0; index <= UINT8_MAX; index++) {
		error = ibv_query_gid_ex(self->context, PORT, index, &own, 0);
		if (!error && are_alike(&own.gid, gid)) {
			attr.grh.sgid_index = index;
			return ibv_create_ah(self->pd, &attr);
		}
	}
	errno = EADDRNOTAVAIL;
	return NULL;
}

void send_text(struct endpoint *self, struct ibv_ah *ah, uint32_t qp_number, const char *text)
{
	struct ibv_sge sge = { (uintptr_t)text, strnlen(text, TEXT_SIZE), 0 };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
		.wr.ud = { ah, qp_number, QKEY },
	};
	struct ibv_wc wc;
	int count;

	CHECK(ibv_post_send(self->qp, &wr, &bad));
	do
		count = ibv_poll_cq(self->send_cq, 1, &wc);
	while (!count);
	if (count < 0 || wc.status)
		errx(1, "sending failed");
}
