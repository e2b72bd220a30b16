// SPDX-License-Identifier: GPL-2.0
/* One end: turns requests into libibverbs calls on the first device. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "bypass.h"
#include "failure.h"
#include "memory.h"

#define MAX_MRS		4
#define RD_ATOMIC	4
#define RNR_DELAY_1MS	13

static struct ibv_context *context;
static int sgid_index;

/* What one case owns. */
static struct objects {
	struct memory memory;
	struct ibv_pd *pd[2];
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq[2];
	struct ibv_srq *srq;
	struct ibv_qp *qp[MAX_QPS];
	struct ibv_ah *ah[MAX_QPS];
	uint32_t remote_qpn[MAX_QPS];
	struct ibv_mr *mr[MAX_MRS];
} own;

static void *created(void *object, const char *call)
{
	if (!object)
		fail("%.40s: %m", call);
	return object;
}

static void succeeded(int error, const char *call)
{
	if (error)
		fail("%.40s: %s", call, strerror(error > 0 ? error : errno));
}

#define CREATE(call)	created(call, #call)
#define MUST(call)	succeeded(call, #call)

static void identify(struct identity *identity)
{
	struct ibv_gid_entry entry;
	struct ibv_port_attr port;

	if (!context) {
		struct ibv_device **devices = CREATE(ibv_get_device_list(NULL));

		if (!devices[0])
			fail("there is no RDMA device");
		context = CREATE(ibv_open_device(devices[0]));
		ibv_free_device_list(devices);
	}
	MUST(ibv_query_port(context, PORT, &port));
	MUST(ibv_query_gid_ex(context, PORT, sgid_index, &entry, 0));
	identity->gid = entry.gid;
	identity->roce_v1 = entry.gid_type == IBV_GID_TYPE_ROCE_V1;
	read_mac(identity->mac);
	identity->gid_index = sgid_index;
	identity->mtu = 128 << port.active_mtu;
	identity->is_rxe = !strncmp(ibv_get_device_name(context->device), "rxe", 3);
}

static void teardown(void)
{
	struct objects old = own;

	own = (struct objects){};
	for (int i = 0; i < MAX_QPS; i++) {
		if (old.qp[i])
			MUST(ibv_destroy_qp(old.qp[i]));
		if (old.ah[i])
			MUST(ibv_destroy_ah(old.ah[i]));
	}
	if (old.srq)
		MUST(ibv_destroy_srq(old.srq));
	for (int i = 0; i < MAX_MRS; i++)
		if (old.mr[i])
			MUST(ibv_dereg_mr(old.mr[i]));
	for (int i = 0; i < 2; i++) {
		if (old.cq[i])
			MUST(ibv_destroy_cq(old.cq[i]));
		if (old.pd[i])
			MUST(ibv_dealloc_pd(old.pd[i]));
	}
	if (old.channel)
		MUST(ibv_destroy_comp_channel(old.channel));
	memory_destroy(&old.memory);
}

static void setup(const struct setup *setup, uint32_t *qpn)
{
	struct ibv_srq_init_attr srq = { .attr = { QUEUE_DEPTH, setup->sges } };

	teardown();
	memory_create(&own.memory, setup->memory, setup->guard_seed);
	own.pd[0] = CREATE(ibv_alloc_pd(context));
	own.channel = CREATE(ibv_create_comp_channel(context));
	/* Sends complete on the first vector, and receives on the last. */
	for (int i = 0; i < 2; i++)
		own.cq[i] = CREATE(ibv_create_cq(context, MAX_QPS * QUEUE_DEPTH, NULL, own.channel,
						 i * (context->num_comp_vectors - 1)));
	if (setup->srq)
		own.srq = CREATE(ibv_create_srq(own.pd[0], &srq));
	for (int i = 0; i < setup->qps; i++) {
		struct ibv_qp_init_attr attr = {
			.qp_type = setup->type,
			.send_cq = own.cq[SEND_QUEUE],
			.recv_cq = own.cq[RECV_QUEUE],
			.srq = own.srq,
			.cap = {
				.max_send_wr = QUEUE_DEPTH,
				.max_recv_wr = QUEUE_DEPTH,
				.max_send_sge = setup->sges,
				.max_recv_sge = setup->sges,
				.max_inline_data = INLINE_SIZE,
			},
		};

		own.qp[i] = CREATE(ibv_create_qp(own.pd[0], &attr));
		qpn[i] = own.qp[i]->qp_num;
	}
}

static struct region register_region(const struct registration *wanted)
{
	uint8_t *start = own.memory.actual + wanted->span.offset;
	uint64_t iova = wanted->iova ?: (uintptr_t)start;
	int i = 0;

	memory_check_span(&own.memory, wanted->span);
	while (own.mr[i])
		if (++i == MAX_MRS)
			fail("too many regions");
	if (!own.pd[wanted->other_pd])
		own.pd[wanted->other_pd] = CREATE(ibv_alloc_pd(context));
	own.mr[i] = CREATE(ibv_reg_mr_iova2(own.pd[wanted->other_pd], start, wanted->span.length,
					    iova, wanted->access));
	return (struct region){
		.index = i,
		.base = iova - wanted->span.offset,
		.lkey = own.mr[i]->lkey,
		.rkey = own.mr[i]->rkey,
	};
}

static void advance(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	MUST(ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static void connect_qp(int index, const struct path *path)
{
	struct ibv_qp *qp = own.qp[index];
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = path->access,
		.path_mtu = path->mtu,
		.dest_qp_num = path->qpn,
		.rq_psn = path->psn,
		.sq_psn = path->psn,
		.max_rd_atomic = RD_ATOMIC,
		.max_dest_rd_atomic = path->no_responder_resources ? 0 : RD_ATOMIC,
		.min_rnr_timer = RNR_DELAY_1MS,
		.timeout = path->timeout,
		.retry_cnt = path->retry,
		.rnr_retry = path->rnr_retry,
		.ah_attr = {
			.is_global = 1,
			.port_num = PORT,
			.grh = {
				.dgid = path->dgid,
				.sgid_index = path->sgid_index,
				.hop_limit = 64,
				.flow_label = path->flow_label,
				.traffic_class = path->traffic_class,
			},
		},
	};
	int init = IBV_QP_PKEY_INDEX | IBV_QP_PORT, rtr = 0, rts = IBV_QP_SQ_PSN;

	if (qp->qp_type == IBV_QPT_UD) {
		init |= IBV_QP_QKEY;
		own.ah[index] = CREATE(ibv_create_ah(own.pd[0], &attr.ah_attr));
		own.remote_qpn[index] = path->qpn;
	} else {
		init |= IBV_QP_ACCESS_FLAGS;
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		       IBV_QP_MAX_QP_RD_ATOMIC;
	}
	advance(qp, &attr, IBV_QPS_INIT, init);
	advance(qp, &attr, IBV_QPS_RTR, rtr);
	advance(qp, &attr, IBV_QPS_RTS, rts);
}

static enum ibv_qp_state query_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	MUST(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

static int gather(const struct work *work, struct ibv_sge *sge)
{
	for (int i = 0; i < work->layout.count; i++)
		sge[i] = (struct ibv_sge){
			.addr = work->region.base + work->layout.span[i].offset,
			.length = work->layout.span[i].length,
			.lkey = work->region.lkey,
		};
	return work->layout.count;
}

static void post_send(int index, const struct work *work)
{
	struct ibv_sge sge[MAX_SPANS];
	struct ibv_send_wr *bad, wr = {
		.wr_id = work->id,
		.sg_list = sge,
		.num_sge = gather(work, sge),
		.opcode = work->opcode,
		.send_flags = work->flags,
		.imm_data = work->imm,
	};

	if (own.ah[index]) {
		wr.wr.ud.ah = own.ah[index];
		wr.wr.ud.remote_qpn = own.remote_qpn[index];
		wr.wr.ud.remote_qkey = work->qkey;
	} else if (work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = work->remote_addr;
		wr.wr.atomic.rkey = work->rkey;
		wr.wr.atomic.compare_add = work->compare_add;
		wr.wr.atomic.swap = work->swap;
	} else {
		wr.wr.rdma.remote_addr = work->remote_addr;
		wr.wr.rdma.rkey = work->rkey;
	}
	MUST(ibv_post_send(own.qp[index], &wr, &bad));
}

static void post_recv(int index, const struct work *work)
{
	struct ibv_sge sge[MAX_SPANS];
	struct ibv_recv_wr *bad, wr = {
		.wr_id = work->id,
		.sg_list = sge,
		.num_sge = gather(work, sge),
	};

	if (own.srq)
		MUST(ibv_post_srq_recv(own.srq, &wr, &bad));
	else
		MUST(ibv_post_recv(own.qp[index], &wr, &bad));
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool poll_one(struct ibv_cq *cq, int wait_ms, struct ibv_wc *wc)
{
	int64_t deadline = now_ms() + wait_ms;

	for (;;) {
		bool last = now_ms() >= deadline;
		int count = ibv_poll_cq(cq, 1, wc);

		if (count < 0)
			fail("ibv_poll_cq failed");
		if (count || last)
			return count;
		/* Soft-RoCE needs this CPU to make progress. */
		usleep(1000);
	}
}

static bool readable(int fd, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, wait_ms) > 0;
}

static bool cq_event(int wait_ms, int *queue)
{
	struct ibv_cq *cq;
	void *unused;

	if (!readable(own.channel->fd, wait_ms))
		return false;
	MUST(ibv_get_cq_event(own.channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	*queue = cq == own.cq[SEND_QUEUE] ? SEND_QUEUE : RECV_QUEUE;
	return true;
}

/* Passes over events of other types: devices differ in which ones they add. */
static bool async_event(int wait_ms, int index, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		if (!readable(context->async_fd, wait_ms))
			return false;
		MUST(ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != type);

	if (type == IBV_EVENT_SRQ_LIMIT_REACHED ? event.element.srq != own.srq :
						  event.element.qp != own.qp[index])
		fail("'%s' names the wrong object", ibv_event_type_str(type));
	return true;
}

static void handle_memory(const struct request *request, struct reply *reply)
{
	const struct bytes *bytes = &request->bytes;
	struct memory *memory = &own.memory;

	switch (request->op) {
	case OP_FILL:
		memory_scatter(memory, memory->actual, &request->pattern);
		break;
	case OP_EXPECT:
		memory_scatter(memory, memory->expected, &request->pattern);
		break;
	case OP_POKE:
		memory_check_span(memory, bytes->span);
		memcpy(memory->actual + bytes->span.offset, bytes->data, bytes->span.length);
		break;
	case OP_EXPECT_BYTES:
		memory_check_span(memory, bytes->span);
		memcpy(memory->expected + bytes->span.offset, bytes->data, bytes->span.length);
		break;
	case OP_PEEK:
		memory_check_span(memory, bytes->span);
		reply->bytes.span = bytes->span;
		memcpy(reply->bytes.data, memory->actual + bytes->span.offset, bytes->span.length);
		break;
	case OP_VERIFY:
		memory_verify(memory);
		break;
	default:
		fail("unknown request %d", request->op);
	}
}

static void handle(const struct request *request, struct reply *reply)
{
	switch (request->op) {
	case OP_IDENTIFY:
		identify(&reply->identity);
		break;
	case OP_SETUP:
		setup(&request->setup, reply->qpn);
		break;
	case OP_REGISTER:
		reply->region = register_region(&request->registration);
		break;
	case OP_DEREGISTER:
		MUST(ibv_dereg_mr(own.mr[request->value]));
		own.mr[request->value] = NULL;
		break;
	case OP_CONNECT:
		connect_qp(request->qp, &request->path);
		break;
	case OP_SET_STATE:
		advance(own.qp[request->qp], &(struct ibv_qp_attr){}, request->value, 0);
		break;
	case OP_GET_STATE:
		reply->value = query_state(own.qp[request->qp]);
		break;
	case OP_SRQ_LIMIT:
		MUST(ibv_modify_srq(own.srq, &(struct ibv_srq_attr){ .srq_limit = request->value },
				    IBV_SRQ_LIMIT));
		break;
	case OP_POST_SEND:
		post_send(request->qp, &request->work);
		break;
	case OP_POST_RECV:
		post_recv(request->qp, &request->work);
		break;
	case OP_POLL:
		reply->found = poll_one(own.cq[request->queue], request->wait_ms, &reply->wc);
		break;
	case OP_ARM:
		MUST(ibv_req_notify_cq(own.cq[request->queue], request->value));
		break;
	case OP_CQ_EVENT:
		reply->found = cq_event(request->wait_ms, &reply->value);
		break;
	case OP_ASYNC_EVENT:
		reply->found = async_event(request->wait_ms, request->qp, request->value);
		break;
	case OP_INJECT:
		inject_frame(&request->frame);
		break;
	case OP_COUNTER:
		reply->count = read_counter(context, request->counter);
		break;
	case OP_TAMPER:
		tamper_with_ah(own.ah[request->qp], request->tampering);
		break;
	case OP_KERNEL_AH:
		reply->bytes = create_kernel_ah(own.pd[0], &request->kernel_ah);
		break;
	default:
		handle_memory(request, reply);
	}
}

static void answer(const struct request *request, struct reply *reply)
{
	memset(reply, 0, sizeof(*reply));
	if (setjmp(failure_exit))
		memcpy(reply->error, failure_text, sizeof(reply->error) - 1);
	else
		handle(request, reply);
}

int serve(int fd, int gid_index)
{
	struct request request;
	struct reply reply;

	sgid_index = gid_index;
	while (read_all(fd, &request, sizeof(request))) {
		answer(&request, &reply);
		if (!write_all(fd, &reply, sizeof(reply)))
			return EXIT_FAILURE;
	}
	/* The last case's objects are left for the kernel to clean up. */
	return EXIT_SUCCESS;
}
