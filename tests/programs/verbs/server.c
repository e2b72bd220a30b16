// SPDX-License-Identifier: GPL-2.0
/* One end: turns requests into libibverbs calls on the first device. */
#include "bypass.h"
#include "groups.h"
#include "post.h"

static struct device *device;
static int sgid_index;
static struct objects own;

static void identify(struct identity *identity)
{
	struct ibv_gid_entry entry;

	device = device ?: open_device();
	MUST(ibv_query_gid_ex(device->context, PORT, sgid_index, &entry, 0));
	identity->gid = entry.gid;
	identity->roce_v1 = entry.gid_type == IBV_GID_TYPE_ROCE_V1;
	read_mac(identity->mac);
	identity->gid_index = sgid_index;
	identity->mtu = 128 << device->port.active_mtu;
	identity->provider = device->provider;
	identity->is_rxe = device->provider == RXE_PROVIDER;
}

static void teardown(void)
{
	struct objects old = own;

	own = (struct objects){};
	leave_all_groups();
	for (int i = 0; i < MAX_WINDOWS; i++)
		if (old.mw[i])
			MUST(ibv_dealloc_mw(old.mw[i]));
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
		if (old.xrcd[i])
			MUST(ibv_close_xrcd(old.xrcd[i]));
		if (old.cq[i])
			MUST(ibv_destroy_cq(old.cq[i]));
		if (old.pd[i])
			MUST(ibv_dealloc_pd(old.pd[i]));
	}
	if (old.channel)
		MUST(ibv_destroy_comp_channel(old.channel));
	memory_destroy(&old.memory);
}

static void create_srq(const struct setup *setup, uint32_t *number)
{
	struct ibv_srq_init_attr init = { .attr = { QUEUE_DEPTH, setup->sges } };

	if (setup->type != IBV_QPT_XRC_SEND) {
		own.srq = CREATE(ibv_create_srq(own.pd[0], &init));
		return;
	}
	for (int i = 0; i <= setup->foreign_srq; i++)
		own.xrcd[i] = CREATE(try_open_xrcd(device->context, -1));
	own.srq = create_xrc_srq(own.pd[0], own.xrcd[setup->foreign_srq], own.cq[RECV_QUEUE],
				 init.attr);
	MUST(ibv_get_srq_num(own.srq, number));
}

static struct ibv_qp *create_qp(const struct setup *setup)
{
	struct ibv_qp_init_attr_ex attr = {
		.pd = own.pd[0],
		.qp_type = setup->type,
		.send_cq = own.cq[SEND_QUEUE],
		.recv_cq = own.cq[RECV_QUEUE],
		.srq = own.srq,
		.cap = {
			.max_send_wr = QUEUE_DEPTH,
			.max_recv_wr = QUEUE_DEPTH,
			.max_send_sge = setup->sges,
			.max_recv_sge = setup->sges,
			.max_inline_data = setup->inline_size,
		},
		.create_flags = setup->create_flags,
		.send_ops_flags = setup->builder ? operations_of(setup->type) : 0,
	};

	if (own.xrcd[0])
		attr = (struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
						     .xrcd = own.xrcd[0] };
	return CREATE(try_create_qp(attr));
}

static void setup(const struct setup *setup, struct numbers *numbers)
{
	struct ibv_context *context = device->context;

	teardown();
	memory_create(&own.memory, setup->memory, setup->guard_seed);
	own.pd[0] = CREATE(ibv_alloc_pd(context));
	own.channel = CREATE(ibv_create_comp_channel(context));
	/* Sends complete on the first vector, and receives on the last. */
	for (int i = 0; i < 2; i++)
		own.cq[i] = CREATE(ibv_create_cq(context, MAX_QPS * QUEUE_DEPTH, NULL, own.channel,
						 i * (context->num_comp_vectors - 1)));
	if (setup->srq)
		create_srq(setup, &numbers->srq);
	own.builder = setup->builder;
	for (int i = 0; i < setup->qps; i++) {
		own.qp[i] = create_qp(setup);
		numbers->qp[i] = own.qp[i]->qp_num;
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
		own.pd[wanted->other_pd] = CREATE(ibv_alloc_pd(device->context));
	own.mr[i] = CREATE(ibv_reg_mr_iova2(own.pd[wanted->other_pd], start, wanted->span.length,
					    iova, wanted->access));
	return (struct region){
		.index = i,
		.base = iova - wanted->span.offset,
		.lkey = own.mr[i]->lkey,
		.rkey = own.mr[i]->rkey,
	};
}

static struct window create_window(enum ibv_mw_type type)
{
	int i = 0;

	while (own.mw[i])
		check(++i < MAX_WINDOWS, "too many windows");
	own.mw[i] = CREATE(ibv_alloc_mw(own.pd[0], type));
	return (struct window){ i, own.mw[i]->rkey };
}

static void aim_at_group(int index, const struct group *group)
{
	struct ibv_ah_attr address = address_of_group(group);

	MUST(ibv_destroy_ah(own.ah[index]));
	own.ah[index] = NULL;
	own.ah[index] = CREATE(ibv_create_ah(own.pd[0], &address));
	own.remote_qpn[index] = MULTICAST_QPN;
}

static void connect_to(int index, struct ibv_qp_attr path)
{
	if (own.qp[index]->qp_type == IBV_QPT_UD) {
		own.ah[index] = CREATE(ibv_create_ah(own.pd[0], &path.ah_attr));
		own.remote_qpn[index] = path.dest_qp_num;
	}
	MUST(try_start_qp(own.qp[index], path));
}

static bool poll_one(struct ibv_cq *cq, int wait_ms, struct ibv_wc *wc)
{
	int64_t deadline = now_us() + wait_ms * 1000LL;

	for (;;) {
		bool last = now_us() >= deadline, found = poll_cq(cq, wc);

		if (found || last)
			return found;
		/* Soft-RoCE needs this CPU to make progress. */
		usleep(1000);
	}
}

static bool cq_event(int wait_ms, int *queue)
{
	struct ibv_cq *cq = next_cq_event(own.channel, wait_ms);

	*queue = cq == own.cq[SEND_QUEUE] ? SEND_QUEUE : RECV_QUEUE;
	return cq;
}

/* Passes over events of other types: devices differ in which ones they add. */
static bool async_event(int wait_ms, int index, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		if (!next_async_event(device, wait_ms, &event))
			return false;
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
		setup(&request->setup, &reply->numbers);
		break;
	case OP_REGISTER:
		reply->region = register_region(&request->registration);
		break;
	case OP_DEREGISTER:
		MUST(ibv_dereg_mr(own.mr[request->value]));
		own.mr[request->value] = NULL;
		break;
	case OP_CREATE_WINDOW:
		reply->window = create_window(request->value);
		break;
	case OP_DESTROY_WINDOW:
		MUST(ibv_dealloc_mw(own.mw[request->value]));
		own.mw[request->value] = NULL;
		break;
	case OP_CONNECT:
		connect_to(request->qp, request->path);
		break;
	case OP_SET_STATE:
		MUST(try_set_state(own.qp[request->qp], request->value));
		break;
	case OP_GET_STATE:
		reply->value = state_of(own.qp[request->qp]);
		break;
	case OP_SRQ_LIMIT:
		MUST(ibv_modify_srq(own.srq, &(struct ibv_srq_attr){ .srq_limit = request->value },
				    IBV_SRQ_LIMIT));
		break;
	case OP_POST_SEND:
		post_to_send_queue(&own, request->qp, &request->work);
		break;
	case OP_POST_RECV:
		post_to_recv_queue(&own, request->qp, &request->work);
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
		reply->count = read_counter(device->context, request->counter);
		break;
	case OP_TAMPER:
		tamper_with_ah(own.ah[request->qp], request->tampering);
		break;
	case OP_KERNEL_AH:
		reply->bytes = create_kernel_ah(own.pd[0], &request->kernel_ah);
		break;
	case OP_JOIN:
		join_group(own.qp[request->qp], &request->group);
		break;
	case OP_LEAVE:
		leave_group(own.qp[request->qp]);
		break;
	case OP_AIM_AT_GROUP:
		aim_at_group(request->qp, &request->group);
		break;
	case OP_IP_JOIN:
		join_by_ip(&request->group);
		break;
	case OP_IP_SEND:
		send_by_ip(&request->group);
		break;
	case OP_IP_RECEIVE:
		receive_by_ip(&request->group);
		break;
	default:
		handle_memory(request, reply);
	}
}

static void answer(const struct request *request, struct reply *reply)
{
	static jmp_buf request_exit;

	memset(reply, 0, sizeof(*reply));
	failure_exit = &request_exit;
	if (setjmp(request_exit))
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
