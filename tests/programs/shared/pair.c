// SPDX-License-Identifier: GPL-2.0
#include "pair.h"

enum ibv_qp_type usual_type(const struct device *device)
{
	return device->is_roce ? IBV_QPT_RC : IBV_QPT_UD;
}

struct ibv_qp_attr own_path(const struct device *device, uint8_t rnr_timer)
{
	struct ibv_qp_attr path = path_to(device->own_address, device->port.active_mtu);

	path.min_rnr_timer = rnr_timer;
	return path;
}

static void post(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_sge local)
{
	wr.sg_list = &local;
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	submit_send(qp, &wr);
}

/* Our devices give a region one key for local and remote access. */
void post_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_sge local,
	       struct ibv_sge remote)
{
	struct ibv_send_wr wr = { .opcode = opcode, .wr.rdma = { remote.addr, remote.lkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = remote.lkey;
	}
	post(qp, wr, local);
}

void post_recv(struct ibv_qp *qp, struct ibv_sge local)
{
	submit_recv(qp, 0, &local, 1);
}

bool next_completion(struct device *device, struct ibv_cq *cq, struct ibv_wc *wc)
{
	int64_t began = now_us();

	while (!poll_cq(cq, wc)) {
		if (is_lost(device))
			return false;
		keep_waiting(began, "a completion");
	}
	return true;
}

void expect_status(struct device *device, struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	check(next_completion(device, cq, &wc), "the device is lost");
	check(wc.status == status, "a request ended with '%s', not '%s'",
	      ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
}

static struct ibv_qp *create_end(struct pair *pair, struct pair_options options, struct ibv_cq *cq,
				 struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex attr = {
		.pd = pair->pd,
		.qp_type = options.type,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { options.depth, options.depth, options.sges ?: 1, 1, options.inline_size },
		.send_ops_flags = options.send_ops,
	};

	return CREATE(try_create_qp(attr));
}

struct ibv_qp *try_extra_qp(const struct pair *pair, enum ibv_qp_type type, struct ibv_srq *srq,
			    struct ibv_qp_cap cap)
{
	return try_create_qp((struct ibv_qp_init_attr_ex){
		.pd = pair->pd,
		.qp_type = type,
		.send_cq = pair->send_cq,
		.recv_cq = pair->recv_cq,
		.srq = srq,
		.cap = cap,
	});
}

static struct ibv_cq *create_cq(const struct pair *pair, int entries)
{
	struct ibv_context *context = pair->device->context;
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.channel = pair->channel,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
		.parent_domain = pair->pd,
	};

	if (pair->inner_pd)
		return ibv_cq_ex_to_cq(CREATE(ibv_create_cq_ex(context, &attr)));
	return CREATE(ibv_create_cq(context, entries, NULL, pair->channel, 0));
}

struct pair open_pair(struct device *device, struct pair_options options)
{
	struct ibv_context *context = device->context;
	struct pair pair = { .device = device };

	options.type = options.type ?: usual_type(device);
	options.depth = options.depth ?: 16;
	options.rnr_timer = options.rnr_timer ?: RNR_1_MS;

	pair.pd = CREATE(ibv_alloc_pd(context));
	if (options.parent) {
		struct ibv_parent_domain_init_attr attr = *options.parent;

		pair.inner_pd = pair.pd;
		attr.pd = pair.pd;
		pair.pd = CREATE(ibv_alloc_parent_domain(context, &attr));
	}
	pair.mr = map_region(pair.pd, PAIR_MEMORY,
			     device->is_roce ? FULL_ACCESS : IBV_ACCESS_LOCAL_WRITE);
	/* Only connected devices are sure to have completion events. */
	if (device->is_roce)
		pair.channel = CREATE(ibv_create_comp_channel(context));
	pair.send_cq = create_cq(&pair, 2 * options.depth);
	pair.recv_cq = options.recv_cq ?: create_cq(&pair, 2 * options.depth);
	if (options.srq) {
		struct ibv_srq_init_attr srq = { .attr = { options.depth, 1, 0 } };

		pair.srq = CREATE(ibv_create_srq(pair.pd, &srq));
	}
	pair.sender = create_end(&pair, options, pair.send_cq, NULL);
	pair.receiver = create_end(&pair, options, pair.recv_cq, pair.srq);
	if (options.type == IBV_QPT_UD)
		pair.ah = CREATE(ibv_create_ah(pair.pd, &device->own_address));
	connect_qp(pair.receiver, pair.sender, own_path(device, options.rnr_timer));
	connect_qp(pair.sender, pair.receiver, own_path(device, options.rnr_timer));
	return pair;
}

void close_pair(struct pair *pair)
{
	MUST(ibv_destroy_qp(pair->receiver));
	MUST(ibv_destroy_qp(pair->sender));
	if (pair->ah)
		MUST(ibv_destroy_ah(pair->ah));
	if (pair->srq)
		MUST(ibv_destroy_srq(pair->srq));
	MUST(ibv_destroy_cq(pair->recv_cq));
	MUST(ibv_destroy_cq(pair->send_cq));
	if (pair->channel)
		MUST(ibv_destroy_comp_channel(pair->channel));
	unmap_region(pair->mr);
	MUST(ibv_dealloc_pd(pair->pd));
	if (pair->inner_pd)
		MUST(ibv_dealloc_pd(pair->inner_pd));
}

static uint32_t message_size(const struct pair *pair, uint64_t seed)
{
	size_t words = (pair->ah ? PAGE : PAIR_HALF) / sizeof(uint64_t);

	return (1 + random_next(&seed) % words) * sizeof(uint64_t);
}

void start_message(struct pair *pair, uint64_t seed)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.wr.ud = { pair->ah, pair->receiver->qp_num, QKEY },
	};
	uint32_t size = message_size(pair, seed);

	fill(pair->mr->addr, size, seed);
	post_recv(pair->receiver, span(pair->mr, PAIR_HALF, PAIR_HALF));
	post(pair->sender, wr, span(pair->mr, 0, size));
}

bool finish_message(struct pair *pair, uint64_t seed)
{
	uint32_t size = message_size(pair, seed), header = pair->ah ? GRH_SIZE : 0;
	struct ibv_wc wc;

	if (!next_completion(pair->device, pair->send_cq, &wc) || wc.status ||
	    !next_completion(pair->device, pair->recv_cq, &wc) || wc.status)
		return false;
	check(wc.byte_len == header + size, "got %u bytes, not %u", wc.byte_len, header + size);
	check(holds(pair->mr->addr + PAIR_HALF + header, size, seed), "a message is corrupt");
	return true;
}

void exchange(struct pair *pair, uint64_t seed)
{
	start_message(pair, seed);
	check(finish_message(pair, seed), "a message failed");
}
