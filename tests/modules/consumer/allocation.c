// SPDX-License-Identifier: GPL-2.0
/*
 * Fails each allocation of a kernel consumer's create verbs in turn. Whoever
 * loads the module sets fault injection up, and looks for leaks afterwards.
 */
#include "fixture.h"

#ifdef CONFIG_FAULT_INJECTION

struct parents {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct rdma_ah_attr address;
};

static void *create_pd(struct parents *parents)
{
	return ib_alloc_pd(parents->pd->device, 0);
}

static void *create_cq(struct parents *parents)
{
	return ib_alloc_cq(parents->pd->device, NULL, QUEUE_DEPTH, 0, IB_POLL_WORKQUEUE);
}

static void *create_srq(struct parents *parents)
{
	return ib_create_srq(parents->pd, &(struct ib_srq_init_attr){
		.attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 },
	});
}

static void *create_any_qp(struct parents *parents, enum ib_qp_type type, struct ib_srq *srq)
{
	return ib_create_qp(parents->pd, &(struct ib_qp_init_attr){
		.qp_type = type,
		.port_num = PORT,
		.send_cq = parents->cq,
		.recv_cq = parents->cq,
		.srq = srq,
		.cap = { QUEUE_DEPTH, srq ? 0 : QUEUE_DEPTH, 1, !srq },
	});
}

static void *create_qp(struct parents *parents)
{
	return create_any_qp(parents, IB_QPT_RC, NULL);
}

static void *create_qp_on_srq(struct parents *parents)
{
	return create_any_qp(parents, IB_QPT_UD, parents->srq);
}

static void *create_mr(struct parents *parents)
{
	/* More than one table of the page directory, if the device allows that. */
	u32 pages = min(parents->pd->device->attrs.max_fast_reg_page_list_len, 600);

	return ib_alloc_mr(parents->pd, IB_MR_TYPE_MEM_REG, pages);
}

static void *create_atomic_ah(struct parents *parents)
{
	return rdma_create_ah(parents->pd, &parents->address, 0);
}

static void destroy_ah(void *ah)
{
	rdma_destroy_ah(ah, 0);
}

KUNIT_DEFINE_ACTION_WRAPPER(destroy_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_cq, ib_free_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_srq, ib_destroy_srq, struct ib_srq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_mr, ib_dereg_mr, struct ib_mr *);

static const struct verb {
	const char *name;
	void *(*create)(struct parents *parents);
	void (*destroy)(void *object);
} verbs[] = {
	{ "pd", create_pd, destroy_pd },
	{ "cq", create_cq, destroy_cq },
	{ "srq", create_srq, destroy_srq },
	{ "qp", create_qp, destroy_qp },
	{ "qp-on-srq", create_qp_on_srq, destroy_qp },
	{ "mr", create_mr, destroy_mr },
	{ "ah", create_atomic_ah, destroy_ah },
};

KUNIT_ARRAY_PARAM_DESC(verb, verbs, name);

static void *keep(struct kunit *test, void *object, kunit_action_t *destroy)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy, object), 0);
	return object;
}

static void each_in_turn(struct kunit *test)
{
	struct parents parents = { fixture(test)->pd };
	const struct verb *verb = test->param_value;
	unsigned int allocations, errors = 0;
	void *object;

	parents.cq = keep(test, create_cq(&parents), destroy_cq);
	parents.srq = keep(test, create_srq(&parents), destroy_srq);
	parents.address = own_address(test, GID_IPV4, GID_IPV4);
	for (allocations = 0;; allocations++) {
		WRITE_ONCE(current->fail_nth, allocations + 1);
		object = verb->create(&parents);
		if (xchg(&current->fail_nth, 0))
			break;
		if (!IS_ERR(object)) {
			verb->destroy(object);
			continue;
		}
		KUNIT_EXPECT_EQ(test, PTR_ERR(object), -ENOMEM);
		errors++;
	}
	keep(test, object, verb->destroy);
	KUNIT_EXPECT_GT(test, errors, 0);
	kunit_info(test, "kernel %s: %u allocations failed, %u of them with an error\n", verb->name,
		   allocations, errors);
}

static struct kunit_case allocation_cases[] = {
	KUNIT_CASE_PARAM_ATTR(each_in_turn, verb_gen_params, { .speed = KUNIT_SPEED_SLOW }),
	{}
};

static struct kunit_suite allocation_suite = {
	.name = "failing_allocations",
	.init = fixture_init,
	.test_cases = allocation_cases,
};

kunit_test_suite(allocation_suite);

#endif
