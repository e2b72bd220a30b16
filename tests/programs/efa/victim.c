// SPDX-License-Identifier: GPL-2.0
/* Users of a device that lies, fails or goes away. */
#include "cases.h"

/* Once the CQ is gone, its pages read as zeros, which only in the first lap look empty. */
#define MAX_READS	(15 * QUEUE_DEPTH)

static struct end a, b;

static void step(const char *name, int error)
{
	if (error) {
		printf("%s %s\n", name, strerrorname_np(error > 0 ? error : errno));
		exit(EXIT_SUCCESS);
	}
}

static void *made(const char *name, void *object)
{
	step(name, object ? 0 : errno);
	return object;
}

/* Opens the device by hand, as open_device() would end at the first failure. */
void victim(struct ibv_device *device)
{
	static struct device opened;
	struct ibv_qp_init_attr creation;
	struct ibv_qp_attr attributes;
	struct ibv_cq *cq;
	void *context;

	step("find", device ? 0 : ENODEV);
	a.device = &opened;
	opened.context = made("open", ibv_open_device(device));
	a.pd = made("alloc-pd", ibv_alloc_pd(a.device->context));
	a.memory = map_pages(8 * PAGE);
	a.mr = made("reg-mr", ibv_reg_mr(a.pd, a.memory, 8 * PAGE, ALL_ACCESS));
	a.channel = CREATE(ibv_create_comp_channel(a.device->context));
	made("create-cq", try_cq(&a, 1));
	a.cq = made("create-cq", try_cq(&a, 8));
	a.qp = made("create-qp", try_qp(&a, a.cq, QPT_SRD));
	step("modify-qp", try_start(a.qp, 0));
	step("query-qp", ibv_query_qp(a.qp, &attributes, IBV_QP_STATE, &creation));
	step("query-gid", ibv_query_gid(a.device->context, PORT, 0, &a.card.gid));
	a.ah = made("create-ah", try_ah(a.pd, a.card.gid));

	a.card.address = (uintptr_t)a.memory;
	a.peer = (struct card){ a.card.gid, a.card.address, a.qp->qp_num, a.mr->rkey };
	fill(a.memory, PAGE, 1);
	step("arm", ibv_req_notify_cq(ibv_cq_ex_to_cq(a.cq), false));
	post(&a, request_for(&a, IBV_WR_RDMA_WRITE, 0, PAGE, PAGE));
	step("event", ibv_get_cq_event(a.channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	step("write", next_completion(&a).status || !holds(a.memory + PAGE, PAGE, 1) ? EIO : 0);

	step("destroy-qp", ibv_destroy_qp(a.qp));
	step("destroy-cq", ibv_destroy_cq(cq));
	step("destroy-ah", ibv_destroy_ah(a.ah));
	step("dereg-mr", ibv_dereg_mr(a.mr));
	step("dealloc-pd", ibv_dealloc_pd(a.pd));
	made("afterwards", ibv_alloc_pd(a.device->context));
	puts("works");
}

/* Has a command in the driver at most times, until one fails. */
static void churn(void)
{
	for (;;) {
		struct ibv_cq_ex *cq = try_cq(&b, 1);
		struct ibv_mr *mr = ibv_reg_mr(b.pd, b.memory, 8 * PAGE, ALL_ACCESS);

		if (!cq || !mr || ibv_destroy_cq(ibv_cq_ex_to_cq(cq)) || ibv_dereg_mr(mr))
			exit(EXIT_SUCCESS);
	}
}

void await_removal(void)
{
	struct ibv_async_event event;
	struct completion completion;
	struct request read;
	pid_t churner;

	open_pair(&a, &b, QPT_SRD);
	/* Nobody receives this, so the device keeps trying. */
	post(&a, request_for(&a, IBV_WR_SEND, 0, 0, PAGE));
	read = request_for(&a, IBV_WR_RDMA_READ, 0, 0, MEMORY_SIZE);
	post(&a, read);
	expect(&a, EFA_OK);
	churner = spawn();
	if (!churner)
		churn();
	rendezvous("ready");

	for (int i = 0; i < MAX_READS && !is_readable(a.device->context->async_fd, 20); i++) {
		try_post(a.qp, &read, 1);
		ibv_req_notify_cq(ibv_cq_ex_to_cq(a.cq), false);
		poll_once(a.cq, &completion);
	}
	check(next_async_event(a.device, -1, &event), "no event came");
	check(event.event_type == IBV_EVENT_DEVICE_FATAL, "event %d", event.event_type);
	expect_success_of(churner);
	rendezvous("told");

	/* The doorbells and queues are still mapped, and lead nowhere. */
	fill(a.memory, MEMORY_SIZE, 1);
	try_post(a.qp, &read, 1);
	check(!ibv_alloc_pd(a.device->context), "the device still takes commands");
	check(holds(a.memory, MEMORY_SIZE, 1), "the device still writes");
}
