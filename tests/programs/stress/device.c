// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <sys/mman.h>

#include "device.h"

#define QKEY		0x11223344
#define HEADER_SIZE	40
#define ROCE_IPV4_GID	1

struct device *open_device(void)
{
	struct ibv_device **list = CREATE(ibv_get_device_list(NULL));
	struct device *device = CREATE(calloc(1, sizeof(*device)));
	struct ibv_global_route *route = &device->own_address.grh;
	bool roce;

	check(list[0], "there is no RDMA device");
	device->context = CREATE(ibv_open_device(list[0]));
	ibv_free_device_list(list);
	MUST(fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK));
	MUST(ibv_query_device(device->context, &device->limits));
	MUST(ibv_query_port(device->context, PORT, &device->port));

	roce = device->port.link_layer == IBV_LINK_LAYER_ETHERNET;
	device->type = roce ? IBV_QPT_RC : IBV_QPT_UD;
	device->own_address.is_global = 1;
	device->own_address.port_num = PORT;
	route->sgid_index = roce ? ROCE_IPV4_GID : 0;
	route->hop_limit = 64;
	MUST(ibv_query_gid(device->context, PORT, route->sgid_index, &route->dgid));
	return device;
}

void close_device(struct device *device)
{
	MUST(ibv_close_device(device->context));
	free(device);
}

bool is_lost(struct device *device)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(device->context, &event)) {
		device->events++;
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			device->lost = true;
		ibv_ack_async_event(&event);
	}
	return device->lost;
}

void run_command(struct device *device)
{
	struct ibv_pd *pd = CREATE(ibv_alloc_pd(device->context));

	MUST(ibv_dealloc_pd(pd));
}

void *next_register_mapping(const void *after)
{
	FILE *maps = CREATE(fopen("/proc/self/smaps", "r"));
	void *candidate = NULL, *found = NULL;
	char line[512];

	while (!found && fgets(line, sizeof(line), maps)) {
		if (strstr(line, "/dev/infiniband/uverbs")) {
			candidate = (void *)strtoul(line, NULL, 16);
		} else if (!strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
			if (candidate > after && strstr(line, " wr ") && strstr(line, " io "))
				found = candidate;
			candidate = NULL;
		}
	}
	fclose(maps);
	return found;
}

struct ibv_mr *create_region(struct device *device, struct ibv_pd *pd, size_t size)
{
	int remote = device->type == IBV_QPT_RC ? REMOTE_ACCESS : 0;

	return CREATE(ibv_reg_mr(pd, map_pages(size), size, IBV_ACCESS_LOCAL_WRITE | remote));
}

void destroy_region(struct ibv_mr *mr)
{
	struct ibv_mr old = *mr;

	MUST(ibv_dereg_mr(mr));
	MUST(munmap(old.addr, old.length));
}

struct ibv_sge span(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

void connect_qp(struct device *device, struct ibv_qp *qp, uint32_t peer, uint8_t rnr_timer)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.path_mtu = device->port.active_mtu,
		.dest_qp_num = peer,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = rnr_timer,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = device->own_address,
	};
	int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	if (qp->qp_type == IBV_QPT_UD) {
		masks[IBV_QPS_INIT] |= IBV_QP_QKEY;
	} else {
		masks[IBV_QPS_INIT] |= IBV_QP_ACCESS_FLAGS;
		masks[IBV_QPS_RTR] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER;
		masks[IBV_QPS_RTS] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				      IBV_QP_MAX_QP_RD_ATOMIC;
	}
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
}

int set_state(struct ibv_qp *qp, enum ibv_qp_state state)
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

static void post(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_sge local)
{
	struct ibv_send_wr *bad;

	wr.sg_list = &local;
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	MUST(ibv_post_send(qp, &wr, &bad));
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
	struct ibv_recv_wr *bad, wr = { .sg_list = &local, .num_sge = 1 };

	if (qp->srq)
		MUST(ibv_post_srq_recv(qp->srq, &wr, &bad));
	else
		MUST(ibv_post_recv(qp, &wr, &bad));
}

bool next_completion(struct device *device, struct ibv_cq *cq, struct ibv_wc *wc)
{
	int64_t began = now_us();
	int count;

	while (!(count = ibv_poll_cq(cq, 1, wc))) {
		if (is_lost(device))
			return false;
		keep_waiting(began, "a completion");
	}
	check(count == 1, "polling failed");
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
	struct ibv_qp_init_attr attr = {
		.qp_type = options.type,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { options.depth, options.depth, options.sges ?: 1, 1, 0 },
	};

	return CREATE(ibv_create_qp(pair->pd, &attr));
}

struct pair open_pair(struct device *device, struct pair_options options)
{
	struct ibv_context *context = device->context;
	struct pair pair = { .device = device };

	options.type = options.type ?: device->type;
	options.depth = options.depth ?: 16;
	options.rnr_timer = options.rnr_timer ?: RNR_1_MS;

	pair.pd = CREATE(ibv_alloc_pd(context));
	pair.mr = create_region(device, pair.pd, PAIR_MEMORY);
	/* Only connected devices are sure to have completion events. */
	if (device->type == IBV_QPT_RC)
		pair.channel = CREATE(ibv_create_comp_channel(context));
	pair.send_cq = CREATE(ibv_create_cq(context, 2 * options.depth, NULL, pair.channel, 0));
	pair.recv_cq = CREATE(ibv_create_cq(context, 2 * options.depth, NULL, pair.channel, 0));
	if (options.srq) {
		struct ibv_srq_init_attr srq = { .attr = { options.depth, 1, 0 } };

		pair.srq = CREATE(ibv_create_srq(pair.pd, &srq));
	}
	pair.sender = create_end(&pair, options, pair.send_cq, NULL);
	pair.receiver = create_end(&pair, options, pair.recv_cq, pair.srq);
	if (options.type == IBV_QPT_UD)
		pair.ah = CREATE(ibv_create_ah(pair.pd, &device->own_address));
	connect_qp(device, pair.receiver, pair.sender->qp_num, options.rnr_timer);
	connect_qp(device, pair.sender, pair.receiver->qp_num, options.rnr_timer);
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
	destroy_region(pair->mr);
	MUST(ibv_dealloc_pd(pair->pd));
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
	uint32_t size = message_size(pair, seed), header = pair->ah ? HEADER_SIZE : 0;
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
