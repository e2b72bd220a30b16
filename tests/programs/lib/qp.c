// SPDX-License-Identifier: GPL-2.0
/* Queue pairs: their creation, their states and their requests. */
#include <fcntl.h>
#include <infiniband/efadv.h>

#include "rdma.h"

struct ibv_qp *try_create_qp(struct ibv_qp_init_attr_ex attr)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };

	attr.comp_mask = attr.xrcd ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD;
	if (attr.create_flags)
		attr.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
	if (attr.send_ops_flags)
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (attr.qp_type == QPT_SRD)
		return efadv_create_qp_ex(attr.pd->context, &attr, &srd, sizeof(srd));
	return ibv_create_qp_ex(attr.xrcd ? attr.xrcd->context : attr.pd->context, &attr);
}

struct ibv_xrcd *try_open_xrcd(struct ibv_context *context, int fd)
{
	return ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = O_CREAT,
	});
}

struct ibv_srq *create_xrc_srq(struct ibv_pd *pd, struct ibv_xrcd *xrcd, struct ibv_cq *cq,
			       struct ibv_srq_attr size)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = size,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = xrcd,
		.cq = cq,
	};

	return CREATE(ibv_create_srq_ex(pd->context, &attr));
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

	if (qp->qp_type == IBV_QPT_UD || qp->qp_type == QPT_SRD) {
		masks[IBV_QPS_INIT] |= IBV_QP_QKEY;
	} else {
		masks[IBV_QPS_INIT] |= IBV_QP_ACCESS_FLAGS;
		masks[IBV_QPS_RTR] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	/* The kernel passes over those that one half of an XRC connection lacks. */
	if (qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_XRC_SEND ||
	    qp->qp_type == IBV_QPT_XRC_RECV) {
		masks[IBV_QPS_RTR] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[IBV_QPS_RTS] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_MAX_QP_RD_ATOMIC;
	}
	if (qp->qp_type != IBV_QPT_UD && qp->qp_type != IBV_QPT_UC)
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

void submit_shared_recv(struct ibv_srq *srq, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = list, .num_sge = count };

	MUST(ibv_post_srq_recv(srq, &wr, &bad));
}

void submit_recv(struct ibv_qp *qp, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = list, .num_sge = count };

	if (qp->srq)
		submit_shared_recv(qp->srq, id, list, count);
	else
		MUST(ibv_post_recv(qp, &wr, &bad));
}
