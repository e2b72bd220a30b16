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

/* PVRDMA's provider makes its handles without the kernel, so this goes round libibverbs. */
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

struct pair open_parents(struct device *device)
{
	return open_pair(device, (struct pair_options){ .srq = device->limits.max_srq });
}
