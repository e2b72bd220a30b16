// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel consumer for a device that fails or lies. Writing to the parameter
 * "run" takes one connection through its whole life, as a storage driver would.
 * Reading it gives the first thing that went wrong, and the events that came.
 *
 * A completion that would make a real consumer corrupt memory is reported as
 * "BROKEN".
 */
#include <linux/delay.h>
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/seq_buf.h>
#include <rdma/ib_cache.h>

#define PORT		1
#define ROUNDS		2
/* Each round has this many receives, and then as many sends. */
#define MESSAGES	2
#define REQUESTS	(ROUNDS * 2 * MESSAGES)
#define MESSAGE_SIZE	64

struct request {
	struct ib_cqe cqe;
	enum ib_wc_opcode opcode;
	bool pending;
};

static struct {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_mr *mr;
	struct ib_qp *qp;
	u8 (*buffers)[MESSAGE_SIZE];
	u64 dma;
	struct request requests[REQUESTS];
	/* The requests in the QP's own queues */
	atomic_t pending;
	/* Sends that were posted, less the receives that succeeded */
	int under_way;
	unsigned long events;
	char error[80];
	const char *broken;
} victim;

static bool shared;
module_param(shared, bool, 0600);
MODULE_PARM_DESC(shared, "Whether to receive through an SRQ");

static DEFINE_SPINLOCK(error_lock);
/* Held to post or complete a request, so that a failed post is noted before the flush it causes. */
static DEFINE_MUTEX(request_lock);
static DECLARE_WAIT_QUEUE_HEAD(progress);

static __printf(1, 2) void note(const char *format, ...)
{
	va_list args;

	guard(spinlock_irqsave)(&error_lock);
	va_start(args, format);
	if (!victim.error[0])
		vsnprintf(victim.error, sizeof(victim.error), format, args);
	va_end(args);
	wake_up(&progress);
}

static int step(const char *name, int error)
{
	if (error)
		note("%s %d", name, error);
	return error;
}

/* Stores a new object in @victim.member, or returns why there is none. */
#define create(member, call) ({						\
	void *object = (call);						\
									\
	victim.member = IS_ERR(object) ? NULL : object;			\
	step("create-" #member, PTR_ERR_OR_ZERO(object));		\
})

static void on_event(struct ib_event *event, void *context)
{
	/* Every drain with an SRQ brings this one. */
	if (event->event == IB_EVENT_QP_LAST_WQE_REACHED)
		return;
	if (event->event < BITS_PER_LONG)
		set_bit(event->event, &victim.events);
	wake_up(&progress);
}

static void on_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	if (event->event != IB_EVENT_GID_CHANGE)
		on_event(event, NULL);
}

static bool is_on_srq(const struct request *request)
{
	return shared && request->opcode == IB_WC_RECV;
}

static void on_completion(struct ib_cq *cq, struct ib_wc *wc)
{
	struct request *request = container_of(wc->wr_cqe, struct request, cqe);
	u8 *buffer = victim.buffers[request - victim.requests];
	bool receive = request->opcode == IB_WC_RECV;

	guard(mutex)(&request_lock);
	if (!request->pending) {
		victim.broken = "a request completed twice";
		return;
	}
	request->pending = false;
	if (wc->qp != victim.qp)
		victim.broken = "the wrong QP";
	else if (wc->status > IB_WC_GENERAL_ERR)
		victim.broken = "an undefined status";
	else if (wc->byte_len > MESSAGE_SIZE)
		victim.broken = "a length beyond the buffer";
	else if (wc->status)
		note("completion %s", ib_wc_status_msg(wc->status));
	else if (receive && --victim.under_way < 0)
		victim.broken = "a receive that no message filled";
	else if (receive && wc->opcode == IB_WC_RECV_RDMA_WITH_IMM)
		note("a write of %u bytes", wc->byte_len);
	else if (wc->opcode != request->opcode)
		victim.broken = "the wrong opcode";
	else if (memchr_inv(buffer, 0xa5, MESSAGE_SIZE))
		note("wrong data");
	if (!is_on_srq(request))
		atomic_dec(&victim.pending);
	wake_up(&progress);
}

static int submit(int index, enum ib_wc_opcode opcode)
{
	struct request *request = &victim.requests[index];
	struct ib_sge sge = {
		victim.dma + index * MESSAGE_SIZE, MESSAGE_SIZE, victim.pd->local_dma_lkey
	};
	struct ib_recv_wr receive = { .wr_cqe = &request->cqe, .sg_list = &sge, .num_sge = 1 };
	struct ib_send_wr send = {
		.wr_cqe = &request->cqe,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
	};
	int error;

	guard(mutex)(&request_lock);
	*request = (struct request){ { on_completion }, opcode, true };
	if (is_on_srq(request))
		return step("post-receive", ib_post_srq_recv(victim.srq, &receive, NULL));
	atomic_inc(&victim.pending);
	if (opcode == IB_WC_RECV) {
		error = step("post-receive", ib_post_recv(victim.qp, &receive, NULL));
	} else {
		memset(victim.buffers[index], 0xa5, MESSAGE_SIZE);
		victim.under_way++;
		error = step("post-send", ib_post_send(victim.qp, &send, NULL));
	}
	if (error)
		atomic_dec(&victim.pending);
	return error;
}

/*
 * The device's death is no reason: its event may come at any time, but the next
 * request is sure to fail.
 */
static bool must_stop(void)
{
	return victim.error[0] || victim.events & ~BIT(IB_EVENT_DEVICE_FATAL);
}

static void exchange(long patience)
{
	for (int index = 0; index < REQUESTS && !must_stop();) {
		for (int i = 0; i < 2 * MESSAGES; i++)
			if (submit(index++, i < MESSAGES ? IB_WC_RECV : IB_WC_SEND))
				return;
		if (!wait_event_timeout(progress, !atomic_read(&victim.pending) || must_stop(),
					patience))
			note("timeout");
	}
}

/* Polls up to the completion of one request, and no further. Returns whether all is well. */
static bool poll_for(int index, long patience)
{
	unsigned long deadline = jiffies + patience;

	while (victim.requests[index].pending && !must_stop()) {
		if (ib_process_cq_direct(victim.cq, 1))
			continue;
		if (time_after(jiffies, deadline))
			note("timeout");
		fsleep(USEC_PER_MSEC);
	}
	return !must_stop();
}

/* Replaces each receive before it looks at the next completion, which may be a replay. */
static void exchange_shared(long patience)
{
	if (submit(0, IB_WC_RECV))
		return;
	for (int index = 0; index + 2 < REQUESTS; index += 2)
		if (submit(index + 1, IB_WC_SEND) || !poll_for(index, patience) ||
		    submit(index + 2, IB_WC_RECV) || !poll_for(index + 1, patience))
			return;
}

static int advance(struct ib_qp_attr *attr, enum ib_qp_state state, int mask)
{
	attr->qp_state = state;
	return step("modify-qp", ib_modify_qp(victim.qp, attr, IB_QP_STATE | mask));
}

static int connect_to_self(const u8 *mac)
{
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = victim.qp->qp_num,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = PORT },
		.timeout = 18,
		.retry_cnt = 7,
	};
	struct ib_qp_init_attr init_attr;
	union ib_gid gid;
	int error;

	error = step("query-gid", rdma_query_gid(victim.device, PORT, 0, &gid));
	rdma_ah_set_grh(&attr.ah_attr, &gid, 0, 0, 64, 0);
	ether_addr_copy(attr.ah_attr.roce.dmac, mac);
	error = error ?: advance(&attr, IB_QPS_INIT,
				 IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	error = error ?: advance(&attr, IB_QPS_RTR,
				 IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
				 IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	error = error ?: advance(&attr, IB_QPS_RTS,
				 IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
				 IB_QP_MAX_QP_RD_ATOMIC);
	error = error ?: step("query-qp", ib_query_qp(victim.qp, &attr, IB_QP_STATE, &init_attr));
	if (!error && attr.qp_state > IB_QPS_ERR)
		victim.broken = "an undefined QP state";
	return error;
}

static int create_objects(void)
{
	struct ib_srq_init_attr srq_attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.event_handler = on_event,
		.cap = { REQUESTS, REQUESTS, 1, 1 },
	};
	struct ib_port_attr port;
	int error;

	error = step("query-port", ib_query_port(victim.device, PORT, &port));
	if (!error && (port.state > IB_PORT_ACTIVE_DEFER || ib_mtu_enum_to_int(port.active_mtu) < 0))
		victim.broken = "an undefined port state or MTU";
	error = error ?: create(pd, ib_alloc_pd(victim.device, 0));
	error = error ?: create(cq, ib_alloc_cq(victim.device, NULL, 2 * REQUESTS, 0,
						shared ? IB_POLL_DIRECT : IB_POLL_WORKQUEUE));
	error = error ?: create(mr, ib_alloc_mr(victim.pd, IB_MR_TYPE_MEM_REG, 4));
	/* The C driver has no kernel SRQs. */
	if (strcmp(dev_driver_string(victim.device->dev.parent), "vmw_pvrdma"))
		error = error ?: create(srq, ib_create_srq(victim.pd, &srq_attr));
	attr.send_cq = victim.cq;
	attr.recv_cq = victim.cq;
	attr.srq = shared ? victim.srq : NULL;
	error = error ?: create(qp, ib_create_qp(victim.pd, &attr));
	if (!error && (victim.qp->qp_num < 2 || victim.qp->qp_num > IB_QPN_MASK))
		victim.broken = "an impossible QP number";
	return error;
}

static void destroy_objects(void)
{
	if (victim.qp)
		step("destroy-qp", ib_destroy_qp(victim.qp));
	if (victim.srq)
		step("destroy-srq", ib_destroy_srq_user(victim.srq, NULL));
	if (victim.mr)
		step("destroy-mr", ib_dereg_mr(victim.mr));
	if (victim.cq)
		ib_free_cq(victim.cq);
	if (victim.pd)
		step("destroy-pd", ib_dealloc_pd_user(victim.pd, NULL));
}

static void live(const u8 *mac, long patience)
{
	const size_t size = REQUESTS * MESSAGE_SIZE;
	struct ib_event_handler handler;

	victim.dma = ib_dma_map_single(victim.device, victim.buffers, size, DMA_BIDIRECTIONAL);
	if (step("map", ib_dma_mapping_error(victim.device, victim.dma)))
		return;
	INIT_IB_EVENT_HANDLER(&handler, victim.device, on_device_event);
	ib_register_event_handler(&handler);

	if (!create_objects() && !connect_to_self(mac)) {
		if (shared)
			exchange_shared(patience);
		else
			exchange(patience);
		ib_drain_qp(victim.qp);
		if (atomic_read(&victim.pending))
			victim.broken = "a request outlived the drain";
	}
	destroy_objects();

	/* Device events come by way of this queue. */
	flush_workqueue(ib_wq);
	ib_unregister_event_handler(&handler);
	ib_dma_unmap_single(victim.device, victim.dma, size, DMA_BIDIRECTIONAL);
}

static int run(const char *text, const struct kernel_param *parameter)
{
	struct net_device *netdev;
	unsigned int seconds;

	if (kstrtouint(text, 10, &seconds))
		return -EINVAL;
	netdev = dev_get_by_name(&init_net, "eth0");
	if (!netdev)
		return -ENODEV;

	memset(&victim, 0, sizeof(victim));
	victim.buffers = kcalloc(REQUESTS, MESSAGE_SIZE, GFP_KERNEL);
	victim.device = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	if (!step("allocate", victim.buffers ? 0 : -ENOMEM) && victim.device)
		live(netdev->dev_addr, secs_to_jiffies(seconds));
	if (victim.device)
		ib_device_put(victim.device);
	else
		note("no device");
	kfree(victim.buffers);
	dev_put(netdev);
	return 0;
}

static int describe(char *page, const struct kernel_param *parameter)
{
	struct seq_buf text;
	unsigned int event;

	seq_buf_init(&text, page, PAGE_SIZE);
	if (victim.broken)
		seq_buf_printf(&text, "BROKEN: %s", victim.broken);
	else
		seq_buf_puts(&text, victim.error[0] ? victim.error : "works");
	for_each_set_bit(event, &victim.events, BITS_PER_LONG)
		seq_buf_printf(&text, ", %s",
			       event == IB_EVENT_DEVICE_FATAL ? "dead" : ib_event_msg(event));
	seq_buf_putc(&text, '\n');
	return seq_buf_used(&text);
}

module_param_call(run, run, describe, NULL, 0600);
MODULE_PARM_DESC(run, "Write the seconds to wait for a completion, and read the outcome");
MODULE_DESCRIPTION("A kernel consumer for testing device faults");
MODULE_LICENSE("GPL");
