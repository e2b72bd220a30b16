// SPDX-License-Identifier: GPL-2.0
/*
 * Tests a device through the core's consumer API alone, so that the same cases
 * run on the Rust driver, the C driver and Soft-RoCE.
 */
#include <linux/delay.h>
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <linux/vmalloc.h>
#include <rdma/ib_cache.h>

#include "fixture.h"

static char *netdev = "eth0";
module_param(netdev, charp, 0);
MODULE_PARM_DESC(netdev, "The net device of the RDMA device to test");

static char *loopback;
module_param(loopback, charp, 0);
MODULE_PARM_DESC(loopback, "The name of a device of the loopback sample, to test instead");

static bool extensions = true;
module_param(extensions, bool, 0);
MODULE_PARM_DESC(extensions, "Whether a PVRDMA device offers the extensions");

static bool roce_v1;
module_param(roce_v1, bool, 0);
MODULE_PARM_DESC(roce_v1, "Whether the device speaks RoCEv1");

KUNIT_DEFINE_ACTION_WRAPPER(put_netdev, dev_put, struct net_device *);
KUNIT_DEFINE_ACTION_WRAPPER(put_ib_device, ib_device_put, struct ib_device *);
KUNIT_DEFINE_ACTION_WRAPPER(free_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_free_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(free_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(free_stats, rdma_free_hw_stats_struct, struct rdma_hw_stats *);
KUNIT_DEFINE_ACTION_WRAPPER(free_memory, kvfree, void *);

/* Returns @object, which must be valid, and has @release called on it at the end. */
static void *own(struct kunit *test, void *object, kunit_action_t *release)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	if (release)
		KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release, object), 0);
	return object;
}

static void *allocate(struct kunit *test, size_t size)
{
	return own(test, kunit_kzalloc(test, size, GFP_KERNEL), NULL);
}

static struct ib_device *named_device;

static int get_if_named(struct ib_device *device)
{
	if (!strcmp(dev_name(&device->dev), loopback) && ib_device_try_get(device))
		named_device = device;
	return -EOPNOTSUPP;
}

/* The core shows its devices only to clients. */
static struct ib_device *get_named_device(void)
{
	struct ib_client finder = { .name = KBUILD_MODNAME, .add = get_if_named };

	named_device = NULL;
	if (!ib_register_client(&finder))
		ib_unregister_client(&finder);
	return named_device;
}

int fixture_init(struct kunit *test)
{
	struct fixture *f = allocate(test, sizeof(*f));

	test->priv = f;
	if (loopback) {
		f->device = own(test, get_named_device(), put_ib_device);
	} else {
		f->netdev = own(test, dev_get_by_name(&init_net, netdev), put_netdev);
		f->device = own(test, ib_device_get_by_netdev(f->netdev, RDMA_DRIVER_UNKNOWN),
				put_ib_device);
	}
	f->pd = own(test, ib_alloc_pd(f->device, 0), free_pd);
	if (loopback)
		f->driver = DRIVER_LOOPBACK;
	else if (f->device->ops.driver_id == RDMA_DRIVER_RXE)
		f->driver = DRIVER_RXE;
	else if (!strcmp(dev_driver_string(f->device->dev.parent), "vmw_pvrdma"))
		f->driver = DRIVER_C;
	else
		f->driver = DRIVER_RUST;
	f->extended = f->driver == DRIVER_RUST && extensions;
	f->roce_v1 = roce_v1;
	return 0;
}

u64 counter(struct kunit *test, const char *name)
{
	struct ib_device *device = fixture(test)->device;
	struct rdma_hw_stats *stats;

	KUNIT_ASSERT_NOT_NULL(test, device->ops.alloc_hw_port_stats);
	stats = own(test, device->ops.alloc_hw_port_stats(device, PORT), free_stats);
	KUNIT_ASSERT_GT(test, device->ops.get_hw_stats(device, stats, PORT, 0), 0);
	for (int i = 0; i < stats->num_counters; i++)
		if (!strcmp(stats->descs[i].name, name))
			return stats->value[i];
	KUNIT_FAIL_AND_ABORT(test, "the port does not count %s", name);
	return 0;
}

static void noise(u8 *out, size_t length, u64 seed)
{
	struct rnd_state state;

	prandom_seed_state(&state, seed);
	prandom_bytes_state(&state, out, length);
}

void expect_data(struct buffer *buffer, size_t offset, size_t length, u64 seed)
{
	noise(buffer->expected + offset, length, seed);
}

void fill(struct buffer *buffer, size_t offset, size_t length, u64 seed)
{
	expect_data(buffer, offset, length, seed);
	memcpy(buffer->actual + offset, buffer->expected + offset, length);
}

/* The guests' DMA is coherent and never bounces, so there is nothing to synchronise. */
void verify(struct kunit *test, const struct buffer *buffer)
{
	size_t at = 0;

	if (!memcmp(buffer->actual, buffer->expected, buffer->size))
		return;
	while (buffer->actual[at] == buffer->expected[at])
		at++;
	KUNIT_FAIL_AND_ABORT(test, "byte %zu is %#04x, not %#04x", at, buffer->actual[at],
			     buffer->expected[at]);
}

struct ib_sge slice(const struct buffer *buffer, size_t offset, u32 length)
{
	return (struct ib_sge){ buffer->iova + offset, length, buffer->lkey };
}

/* A buffer, with what its release needs. */
struct mapping {
	struct buffer buffer;
	struct ib_device *device;
};

static struct mapping *create_mapping(struct kunit *test, void *memory, size_t size)
{
	static u64 guard_seed = U32_MAX / 2;
	struct mapping *mapping = allocate(test, sizeof(*mapping));

	mapping->device = fixture(test)->device;
	mapping->buffer.actual = memory;
	mapping->buffer.expected = own(test, kvmalloc(size, GFP_KERNEL), free_memory);
	mapping->buffer.size = size;
	fill(&mapping->buffer, 0, size, guard_seed++);
	return mapping;
}

static void unmap_scratch(void *data)
{
	struct mapping *mapping = data;

	ib_dma_unmap_single(mapping->device, mapping->buffer.iova, SCRATCH_SIZE, DMA_BIDIRECTIONAL);
}

static struct buffer *create_scratch(struct kunit *test)
{
	struct mapping *mapping = create_mapping(test, allocate(test, SCRATCH_SIZE), SCRATCH_SIZE);
	struct buffer *buffer = &mapping->buffer;

	buffer->lkey = fixture(test)->pd->local_dma_lkey;
	buffer->iova = ib_dma_map_single(mapping->device, buffer->actual, SCRATCH_SIZE,
					 DMA_BIDIRECTIONAL);
	KUNIT_ASSERT_EQ(test, ib_dma_mapping_error(mapping->device, buffer->iova), 0);
	own(test, mapping, unmap_scratch);
	return buffer;
}

static void unmap_region(void *data)
{
	struct mapping *mapping = data;

	ib_dma_unmap_sgtable_attrs(mapping->device, &mapping->buffer.table, DMA_BIDIRECTIONAL, 0);
}

KUNIT_DEFINE_ACTION_WRAPPER(free_table, sg_free_table, struct sg_table *);
KUNIT_DEFINE_ACTION_WRAPPER(free_mr, ib_dereg_mr, struct ib_mr *);

struct buffer *create_region(struct kunit *test, unsigned int pages, unsigned int offset)
{
	u8 *memory = own(test, vmalloc(pages * PAGE_SIZE), free_memory);
	struct mapping *mapping = create_mapping(test, memory + offset, pages * PAGE_SIZE - offset);
	struct buffer *region = &mapping->buffer;
	struct sg_table *table = &region->table;
	struct scatterlist *sg;
	int i;

	KUNIT_ASSERT_EQ(test, sg_alloc_table(table, pages, GFP_KERNEL), 0);
	own(test, table, free_table);
	for_each_sgtable_sg(table, sg, i)
		sg_set_page(sg, vmalloc_to_page(memory + i * PAGE_SIZE),
			    PAGE_SIZE - (i ? 0 : offset), i ? 0 : offset);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sgtable_attrs(mapping->device, table, DMA_BIDIRECTIONAL, 0),
			0);
	own(test, mapping, unmap_region);

	region->mr = own(test, ib_alloc_mr(fixture(test)->pd, IB_MR_TYPE_MEM_REG, pages), free_mr);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(region->mr, table->sgl, table->nents, NULL, PAGE_SIZE),
			table->nents);
	KUNIT_ASSERT_EQ(test, region->mr->length, region->size);
	region->iova = region->mr->iova;
	return region;
}

struct rdma_ah_attr own_address(struct kunit *test, int sgid_index, int dgid_index)
{
	struct rdma_ah_attr ah = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = PORT };
	union ib_gid gid;

	if (fixture(test)->driver == DRIVER_LOOPBACK)
		return (struct rdma_ah_attr){ .port_num = PORT };
	KUNIT_ASSERT_EQ(test, rdma_query_gid(fixture(test)->device, PORT, dgid_index, &gid), 0);
	rdma_ah_set_grh(&ah, &gid, 0, sgid_index, 64, 0);
	ether_addr_copy(ah.roce.dmac, fixture(test)->netdev->dev_addr);
	return ah;
}

static void free_ah(void *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

struct ib_ah *create_ah(struct kunit *test, struct rdma_ah_attr address)
{
	return own(test, rdma_create_ah(fixture(test)->pd, &address, RDMA_CREATE_AH_SLEEPABLE),
		   free_ah);
}

static void on_srq_event(struct ib_event *event, void *limit)
{
	if (limit && event->event == IB_EVENT_SRQ_LIMIT_REACHED)
		complete(limit);
}

KUNIT_DEFINE_ACTION_WRAPPER(free_srq, ib_destroy_srq, struct ib_srq *);

struct ib_srq *open_srq(struct kunit *test, struct completion *limit)
{
	struct ib_srq_init_attr attr = {
		.event_handler = on_srq_event,
		.srq_context = limit,
		.attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 },
	};

	if (fixture(test)->driver != DRIVER_RXE && !fixture(test)->extended) {
		KUNIT_ASSERT_EQ(test, PTR_ERR(ib_create_srq(fixture(test)->pd, &attr)), -EOPNOTSUPP);
		kunit_skip(test, "kernel SRQs need PVRDMA's Rust driver and an extension");
	}
	return own(test, ib_create_srq(fixture(test)->pd, &attr), free_srq);
}

static void on_qp_event(struct ib_event *event, void *last_wqe)
{
	if (last_wqe && event->event == IB_EVENT_QP_LAST_WQE_REACHED)
		complete(last_wqe);
}

static unsigned int depth(struct end_options options)
{
	return options.depth ?: QUEUE_DEPTH;
}

static struct ib_cq *create_cq(struct kunit *test, struct end_options options)
{
	return own(test, ib_alloc_cq(fixture(test)->device, NULL, 2 * depth(options), 0,
				     options.use_poll ? options.poll : IB_POLL_DIRECT), free_cq);
}

struct end *try_create_end(struct kunit *test, struct end_options options)
{
	struct end *end = allocate(test, sizeof(*end));
	struct ib_qp_init_attr attr = {
		.qp_type = options.type,
		.port_num = PORT,
		.sq_sig_type = options.signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.event_handler = on_qp_event,
		.qp_context = options.last_wqe,
		.srq = options.srq,
		.cap = {
			.max_send_wr = depth(options),
			.max_recv_wr = options.srq ? 0 : depth(options),
			.max_send_sge = options.sges ?: 2,
			.max_recv_sge = options.srq ? 0 : options.sges ?: 2,
			.max_inline_data = options.inline_size,
		},
	};

	end->scratch = create_scratch(test);
	end->send_cq = options.send_cq ?: create_cq(test, options);
	end->recv_cq = options.recv_cq ?: create_cq(test, options);
	attr.send_cq = end->send_cq;
	attr.recv_cq = end->recv_cq;
	end->qp = ib_create_qp(fixture(test)->pd, &attr);
	if (IS_ERR(end->qp))
		return ERR_CAST(end->qp);
	own(test, end->qp, free_qp);
	return end;
}

struct end *create_end(struct kunit *test, struct end_options options)
{
	return own(test, try_create_end(test, options), NULL);
}

static void advance(struct kunit *test, struct end *end, struct ib_qp_attr *attr,
		    enum ib_qp_state state, int mask)
{
	attr->qp_state = state;
	KUNIT_ASSERT_EQ_MSG(test, ib_modify_qp(end->qp, attr, IB_QP_STATE | mask), 0,
			    "moving to state %d", state);
}

void connect_end(struct kunit *test, struct end *end, struct connection path)
{
	int init = IB_QP_PKEY_INDEX | IB_QP_PORT, rtr = 0, rts = IB_QP_SQ_PSN;
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = path.ah,
		.path_mtu = path.mtu,
		.dest_qp_num = path.qpn,
		.rq_psn = path.psn,
		.sq_psn = path.psn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = IB_RNR_TIMER_000_96,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	if (end->qp->qp_type == IB_QPT_UD) {
		init |= IB_QP_QKEY;
	} else {
		init |= IB_QP_ACCESS_FLAGS;
		rtr |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	}
	if (end->qp->qp_type == IB_QPT_RC) {
		rtr |= IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
		rts |= IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
	}
	advance(test, end, &attr, IB_QPS_INIT, init);
	advance(test, end, &attr, IB_QPS_RTR, rtr);
	advance(test, end, &attr, IB_QPS_RTS, rts);
}

void connect_ends(struct kunit *test, struct end *a, struct end *b)
{
	struct connection path = {
		.ah = own_address(test, GID_IPV4, GID_IPV4),
		.psn = 0xffffff,
		.mtu = IB_MTU_1024,
	};

	path.qpn = b->qp->qp_num;
	connect_end(test, a, path);
	path.qpn = a->qp->qp_num;
	connect_end(test, b, path);
}

void open_pair(struct kunit *test, enum ib_qp_type type, struct end **a, struct end **b)
{
	*a = create_end(test, (struct end_options){ .type = type });
	*b = create_end(test, (struct end_options){ .type = type });
	connect_ends(test, *a, *b);
}

void set_error_state(struct kunit *test, struct end *end)
{
	advance(test, end, allocate(test, sizeof(struct ib_qp_attr)), IB_QPS_ERR, 0);
}

void post_send(struct kunit *test, struct end *end, const struct ib_send_wr *wr)
{
	KUNIT_ASSERT_EQ(test, ib_post_send(end->qp, wr, NULL), 0);
}

void post_recv(struct kunit *test, struct end *end, u64 id, struct ib_sge sge)
{
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	if (end->qp->srq)
		KUNIT_ASSERT_EQ(test, ib_post_srq_recv(end->qp->srq, &wr, NULL), 0);
	else
		KUNIT_ASSERT_EQ(test, ib_post_recv(end->qp, &wr, NULL), 0);
}

void post_message(struct kunit *test, struct end *end, enum ib_wr_opcode opcode, u64 id,
		  struct ib_sge sge, u64 remote_addr, u32 key)
{
	struct ib_rdma_wr wr = {
		.wr = {
			.wr_id = id,
			.sg_list = &sge,
			.num_sge = !!sge.length,
			.opcode = opcode,
			.send_flags = IB_SEND_SIGNALED | IB_SEND_SOLICITED,
		},
		.remote_addr = remote_addr,
		.rkey = key,
	};

	if (opcode == IB_WR_SEND_WITH_INV)
		wr.wr.ex.invalidate_rkey = key;
	else
		wr.wr.ex.imm_data = cpu_to_be32(key);
	post_send(test, end, &wr.wr);
}

void post_registration(struct kunit *test, struct end *end, struct buffer *region, int access)
{
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = region->mr,
		.key = ib_inc_rkey(region->mr->rkey),
		.access = access,
	};

	ib_update_fast_reg_key(region->mr, wr.key);
	region->lkey = region->mr->lkey;
	post_send(test, end, &wr.wr);
}

void register_region(struct kunit *test, struct end *end, struct buffer *region, int access)
{
	post_registration(test, end, region, access);
	expect_success(test, end->send_cq, 0, IB_WC_REG_MR);
}

void post_invalidation(struct kunit *test, struct end *end, u64 id, u32 key)
{
	post_send(test, end, &(struct ib_send_wr){
		.wr_id = id,
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = key,
	});
}

struct ib_wc next_completion(struct kunit *test, struct ib_cq *cq)
{
	unsigned long deadline = jiffies + PATIENCE;
	struct ib_wc wc;
	int count;

	while (!(count = ib_poll_cq(cq, 1, &wc)) && time_before(jiffies, deadline))
		fsleep(500);
	KUNIT_ASSERT_EQ_MSG(test, count, 1, "no completion came");
	return wc;
}

struct ib_wc expect_status(struct kunit *test, struct ib_cq *cq, u64 id, enum ib_wc_status status)
{
	struct ib_wc wc = next_completion(test, cq);

	KUNIT_ASSERT_EQ_MSG(test, wc.status, status, "request %llu ended with: %s", wc.wr_id,
			    ib_wc_status_msg(wc.status));
	KUNIT_ASSERT_EQ(test, wc.wr_id, id);
	return wc;
}

struct ib_wc expect_success(struct kunit *test, struct ib_cq *cq, u64 id, enum ib_wc_opcode opcode)
{
	struct ib_wc wc = expect_status(test, cq, id, IB_WC_SUCCESS);

	KUNIT_ASSERT_EQ(test, wc.opcode, opcode);
	return wc;
}

void expect_no_completion(struct kunit *test, struct ib_cq *cq)
{
	struct ib_wc wc;

	msleep(30);
	KUNIT_ASSERT_EQ(test, ib_poll_cq(cq, 1, &wc), 0);
}

MODULE_DESCRIPTION("Tests of an RDMA device's kernel verbs");
MODULE_LICENSE("GPL");
