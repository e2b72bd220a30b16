// SPDX-License-Identifier: GPL-2.0
/* Queue pairs: their creation, their states and their requests. */
#include <infiniband/efadv.h>

#include "rdma.h"

struct ibv_qp *try_create_qp(struct ibv_qp_init_attr_ex attr)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };

	attr.comp_mask = IBV_QP_INIT_ATTR_PD;
	if (attr.send_ops_flags)
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (attr.qp_type == QPT_SRD)
		return efadv_create_qp_ex(attr.pd->context, &attr, &srd, sizeof(srd));
	return ibv_create_qp_ex(attr.pd->context, &attr);
}

struct ibv_qp_attr path_to(struct ibv_ah_attr address, enum ibv_mtu mtu)
{
	return (struct ibv_qp_attr){
		.ah_attr = address,
		.path_mtu = mtu,
		.qp_access_flags = REMOTE_ACCESS,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = RNR_1_MS,
		/* About a second, as a guest without KVM can stall for long. */
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = RNR_ENDLESS,
	};
}

int try_start_qp(struct ibv_qp *qp, struct ibv_qp_attr path)
{
	int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	int error = 0;

	if (qp->qp_type == IBV_QPT_RC) {
		masks[IBV_QPS_INIT] |= IBV_QP_ACCESS_FLAGS;
		masks[IBV_QPS_RTR] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER;
		masks[IBV_QPS_RTS] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_MAX_QP_RD_ATOMIC;
	} else {
		masks[IBV_QPS_INIT] |= IBV_QP_QKEY;
	}
	if (qp->qp_type != IBV_QPT_UD)
		masks[IBV_QPS_RTS] |= IBV_QP_RNR_RETRY;

	path.port_num = PORT;
	path.qkey = QKEY;
	for (path.qp_state = IBV_QPS_INIT; !error && path.qp_state <= IBV_QPS_RTS; path.qp_state++)
		error = ibv_modify_qp(qp, &path, IBV_QP_STATE | masks[path.qp_state]);
	return error;
}

void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, struct ibv_qp_attr path)
{
	path.dest_qp_num = peer->qp_num;
	MUST(try_start_qp(qp, path));
}

int try_set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	MUST(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

void submit_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	MUST(ibv_post_send(qp, wr, &bad));
}

void submit_recv(struct ibv_qp *qp, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = list, .num_sge = count };

	if (qp->srq)
		MUST(ibv_post_srq_recv(qp->srq, &wr, &bad));
	else
		MUST(ibv_post_recv(qp, &wr, &bad));
}
