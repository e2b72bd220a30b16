// SPDX-License-Identifier: GPL-2.0
/* Parent domains and thread domains. */
#include "cases.h"
#include "rings.h"

static int count_of(const struct rings *rings, enum pvrdmadv_resource_type type)
{
	int count = 0;

	for (int i = 0; i < rings->count; i++)
		count += rings->ring[i].type == ((uint64_t)RDMA_DRIVER_VMW_PVRDMA << 32 | type);
	return count;
}

static void own_allocator(int unused)
{
	struct rings rings;
	struct pair pair = open_exposed_pair(open_device(), (struct pair_options){ .srq = true },
					     &rings);

	MUST(ibv_resize_cq(pair.recv_cq, 100));
	MUST(ibv_modify_srq(pair.srq, &(struct ibv_srq_attr){ .max_wr = 100 }, IBV_SRQ_MAX_WR));
	check(count_of(&rings, PVRDMADV_RES_TYPE_QP) == 2 &&
	      count_of(&rings, PVRDMADV_RES_TYPE_CQ) == 2 &&
	      count_of(&rings, PVRDMADV_RES_TYPE_SRQ) == 1, "not each queue has one buffer");
	exchange(&pair, 1);
	close_pair(&pair);
	check(!rings.count, "%d buffers were not given back", rings.count);
}

static void *answer;
static int releases;

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
		      uint64_t type)
{
	return answer;
}

static void release(struct ibv_pd *pd, void *context, void *pages, uint64_t type)
{
	check(pages == answer, "the allocator gets back what it never gave");
	releases++;
}

static void unhelpful_allocator(int unused)
{
	const struct ibv_parent_domain_init_attr parent = {
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
		.alloc = allocate,
		.free = release,
	};
	const struct ibv_qp_cap cap = { 1, 1, 1, 1, 0 };
	struct pair pair;

	answer = IBV_ALLOCATOR_USE_DEFAULT;
	pair = OPEN_PAIR(.parent = &parent);
	answer = NULL;
	CANNOT_CREATE(ENOMEM, try_extra_qp(&pair, IBV_QPT_RC, NULL, cap));
	REFUSES(ENOMEM, ibv_resize_cq(pair.recv_cq, 100));
	answer = map_pages(MIB) + 64;
	CANNOT_CREATE(EINVAL, try_extra_qp(&pair, IBV_QPT_RC, NULL, cap));
	exchange(&pair, 1);
	close_pair(&pair);
	check(releases == 1, "%d buffers were given back, and not the one", releases);
}

static void thread_domain(int unused)
{
	struct device *device = open_device();
	struct ibv_parent_domain_init_attr parent = {
		.td = CREATE(ibv_alloc_td(device->context, &(struct ibv_td_init_attr){})),
	};
	struct pair pair = open_pair(device, (struct pair_options){
		.srq = true,
		.send_ops = IBV_QP_EX_WITH_SEND,
		.parent = &parent,
	});
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair.sender);

	for (int seed = 0; seed < 3; seed++)
		exchange(&pair, seed);
	REFUSES(EBUSY, ibv_dealloc_td(parent.td));
	REFUSES(EBUSY, ibv_dealloc_pd(pair.pd));
	REFUSES(EBUSY, ibv_dealloc_pd(pair.inner_pd));

	/* A lock would hold this up until the alarm. */
	alarm(PATIENCE_US / 1000000);
	ibv_wr_start(qp);
	ibv_wr_start(qp);
	ibv_wr_abort(qp);

	close_pair(&pair);
	MUST(ibv_dealloc_td(parent.td));
}

static void single_threaded_cq(int unused)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = DEPTH,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct device *device = open_device();
	struct ibv_cq_ex *cq = CREATE(ibv_create_cq_ex(device->context, &attr));
	struct pair pair = open_pair(device, (struct pair_options){ .recv_cq = (void *)cq });

	deliver_numbered(&pair, 0, 2);
	/* A lock would hold the second poll up until the alarm. */
	alarm(PATIENCE_US / 1000000);
	for (uint64_t id = 0; id < 2; id++) {
		MUST(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
		check(cq->wr_id == id && holds(inbox(&pair, id), WORD, id), "a message is wrong");
	}
	ibv_end_poll(cq);
}

void domain_cases(void)
{
	run_case("domain/own-allocator", own_allocator, 0);
	run_case("domain/unhelpful-allocator", unhelpful_allocator, 0);
	run_case("domain/thread", thread_domain, 0);
	run_case("domain/single-threaded-cq", single_threaded_cq, 0);
}
