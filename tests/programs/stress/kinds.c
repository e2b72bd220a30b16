// SPDX-License-Identifier: GPL-2.0
#include <rdma/ib_user_verbs.h>

#include "kinds.h"

/* The verbs have no limit on contexts. On PVRDMA each needs one of these. */
#define DOORBELL_PAGES	512

static void *create_context(const struct pair *parents)
{
	return ibv_open_device(parents->device->context->device);
}

static int destroy_context(const struct pair *parents, void *context)
{
	return ibv_close_device(context);
}

static void *create_pd(const struct pair *parents)
{
	return ibv_alloc_pd(parents->device->context);
}

static int destroy_pd(const struct pair *parents, void *pd)
{
	return ibv_dealloc_pd(pd);
}

static void *create_mr(const struct pair *parents)
{
	return ibv_reg_mr(parents->pd, parents->mr->addr, PAIR_MEMORY, IBV_ACCESS_LOCAL_WRITE);
}

static int destroy_mr(const struct pair *parents, void *mr)
{
	return ibv_dereg_mr(mr);
}

static void *create_cq(const struct pair *parents)
{
	return ibv_create_cq(parents->device->context, 16, NULL, parents->channel, 0);
}

static int destroy_cq(const struct pair *parents, void *cq)
{
	return ibv_destroy_cq(cq);
}

static void *create_srq(const struct pair *parents)
{
	return ibv_create_srq(parents->pd, &(struct ibv_srq_init_attr){ .attr = { 16, 1, 0 } });
}

static int destroy_srq(const struct pair *parents, void *srq)
{
	return ibv_destroy_srq(srq);
}

static const struct ibv_qp_cap small_queues = { 16, 16, 1, 1, 0 };

static void *create_qp(const struct pair *parents)
{
	return try_extra_qp(parents, usual_type(parents->device), NULL, small_queues);
}

static void *create_qp_on_srq(const struct pair *parents)
{
	return try_extra_qp(parents, IBV_QPT_UD, parents->srq, small_queues);
}

static int destroy_qp(const struct pair *parents, void *qp)
{
	return ibv_destroy_qp(qp);
}

/* PVRDMA's stock provider makes its handles without the kernel, so this does without it. */
static void *create_ah(const struct pair *parents)
{
	const struct ibv_global_route *route = &parents->device->own_address.grh;
	struct {
		struct ib_uverbs_create_ah_resp core;
		uint32_t driver[4];
	} response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_create_ah body;
	} command = {
		.header = { IB_USER_VERBS_CMD_CREATE_AH, sizeof(command) / 4, sizeof(response) / 4 },
		.body = {
			.response = (uintptr_t)&response,
			.pd_handle = parents->pd->handle,
			.attr = {
				.is_global = 1,
				.port_num = PORT,
				.grh = { .sgid_index = route->sgid_index, .hop_limit = 64 },
			},
		},
	};

	memcpy(command.body.attr.grh.dgid, &route->dgid, sizeof(route->dgid));
	if (write(parents->device->context->cmd_fd, &command, sizeof(command)) < 0)
		return NULL;
	/* Handle 0 must not look like a failure. */
	return (void *)(response.core.ah_handle + 1UL);
}

static int destroy_ah(const struct pair *parents, void *ah)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_destroy_ah body;
	} command = {
		.header = { IB_USER_VERBS_CMD_DESTROY_AH, sizeof(command) / 4, 0 },
		.body.ah_handle = (uintptr_t)ah - 1,
	};

	return write(parents->device->context->cmd_fd, &command, sizeof(command)) < 0 ? errno : 0;
}

int list_kinds(const struct device *device, struct kind *kinds)
{
	const struct ibv_device_attr *limits = &device->limits;
	const struct kind all[MAX_KINDS] = {
		{ "context", create_context, destroy_context, DOORBELL_PAGES },
		{ "pd", create_pd, destroy_pd, limits->max_pd },
		{ "mr", create_mr, destroy_mr, limits->max_mr },
		{ "cq", create_cq, destroy_cq, limits->max_cq },
		{ "qp", create_qp, destroy_qp, limits->max_qp },
		{ "ah", create_ah, destroy_ah, limits->max_ah },
		{ "srq", create_srq, destroy_srq, limits->max_srq },
		{ "qp-on-srq", create_qp_on_srq, destroy_qp, limits->max_qp },
	};

	memcpy(kinds, all, sizeof(all));
	return limits->max_srq ? MAX_KINDS : MAX_KINDS - 2;
}

static void *create_window(const struct pair *parents)
{
	return ibv_alloc_mw(parents->pd, IBV_MW_TYPE_2);
}

static int destroy_window(const struct pair *parents, void *mw)
{
	return ibv_dealloc_mw(mw);
}

static void *create_xrcd(const struct pair *parents)
{
	return try_open_xrcd(parents->device->context, -1);
}

static int destroy_xrcd(const struct pair *parents, void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

static void *create_member(const struct pair *parents)
{
	struct ibv_qp *qp = create_qp_on_srq(parents);

	if (!qp || !ibv_attach_mcast(qp, &group, 0))
		return qp;
	MUST(ibv_destroy_qp(qp));
	return NULL;
}

static int destroy_member(const struct pair *parents, void *qp)
{
	return ibv_detach_mcast(qp, &group, 0) ?: ibv_destroy_qp(qp);
}

static void *move_cq(const struct pair *parents)
{
	return ibv_resize_cq(parents->recv_cq, parents->recv_cq->cqe) ? NULL : parents->recv_cq;
}

static void *move_srq(const struct pair *parents)
{
	struct ibv_srq_attr attr = { .max_wr = 16 };

	return ibv_modify_srq(parents->srq, &attr, IBV_SRQ_MAX_WR) ? NULL : parents->srq;
}

static void *modify_mr(const struct pair *parents)
{
	struct ibv_mr *mr = parents->mr;

	if (ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, mr->addr, mr->length, 0))
		return NULL;
	return mr;
}

static int keep(const struct pair *parents, void *parent)
{
	return 0;
}

int list_extended_kinds(struct kind *kinds)
{
	static const struct kind all[] = {
		{ "window", create_window, destroy_window, 0 },
		{ "xrcd", create_xrcd, destroy_xrcd, 0 },
		{ "group-member", create_member, destroy_member, 0 },
		{ "moved-cq", move_cq, keep, 0 },
		{ "moved-srq", move_srq, keep, 0 },
		{ "modified-mr", modify_mr, keep, 0 },
	};

	memcpy(kinds, all, sizeof(all));
	return ARRAY_SIZE(all);
}

struct pair open_parents(struct device *device)
{
	return open_pair(device, (struct pair_options){ .srq = device->limits.max_srq });
}
