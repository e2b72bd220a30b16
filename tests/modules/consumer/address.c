// SPDX-License-Identifier: GPL-2.0
/* Address handles. */
#include <linux/inet.h>

#include "datagram.h"

#define EMPTY_GID	3
#define LAST_GID	7

/* Returns how creating a handle ends, and keeps none. */
static int try_address(struct kunit *test, struct rdma_ah_attr address)
{
	struct ib_ah *ah = rdma_create_ah(fixture(test)->pd, &address, RDMA_CREATE_AH_SLEEPABLE);

	if (!IS_ERR(ah))
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	return PTR_ERR_OR_ZERO(ah);
}

static int try_destination(struct kunit *test, int sgid_index, const char *dgid)
{
	struct rdma_ah_attr address = own_address(test, sgid_index, GID_IPV4);

	KUNIT_ASSERT_TRUE(test, in6_pton(dgid, -1, address.grh.dgid.raw, -1, NULL));
	return try_address(test, address);
}

static void needs_grh(struct kunit *test)
{
	struct rdma_ah_attr address = own_address(test, GID_IPV4, GID_IPV4);

	rdma_ah_set_ah_flags(&address, 0);
	KUNIT_EXPECT_EQ(test, try_address(test, address), -EINVAL);
}

static void multicast(struct kunit *test)
{
	/* PVRDMA has multicast only as an extension. */
	int error = fixture(test)->driver == DRIVER_RXE || fixture(test)->extended ? 0 : -EINVAL;

	KUNIT_EXPECT_EQ(test, try_destination(test, GID_IPV6, "ff02::1"), error);
	KUNIT_EXPECT_EQ(test, try_destination(test, GID_IPV4, "::ffff:224.0.0.1"), error);
}

/* guest/groups/consumer.sh has filled the first eight entries but one. */
static void gid_index(struct kunit *test)
{
	struct end *from = create_datagram_end(test, NULL), *to = create_datagram_end(test, NULL);
	const union rdma_network_hdr *header = (void *)to->scratch->actual;

	KUNIT_EXPECT_LT(test, try_address(test, own_address(test, EMPTY_GID, GID_IPV4)), 0);
	/* Soft-RoCE's table is longer than an index can count. */
	if (fixture(test)->driver != DRIVER_RXE) {
		KUNIT_EXPECT_EQ(test, try_address(test, own_address(test, 128, GID_IPV4)), -EINVAL);
		KUNIT_EXPECT_EQ(test, try_address(test, own_address(test, 255, GID_IPV4)), -EINVAL);
	}

	send_datagram(test, from, own_address(test, LAST_GID, GID_IPV4), to->qp->qp_num, QKEY);
	expect_success(test, to->recv_cq, 2, IB_WC_RECV);
	/* Either kind of header has the source's last byte in its own place. */
	KUNIT_EXPECT_EQ(test, fixture(test)->roce_v1 ? header->ibgrh.sgid.raw[15] :
			      ntohl(header->roce4grh.saddr) & 0xff, 10 + LAST_GID);
}

/* The debug kernel reports a call that may sleep here. */
static void atomic_context(struct kunit *test)
{
	struct rdma_ah_attr address = own_address(test, GID_IPV4, GID_IPV4);
	static DEFINE_SPINLOCK(lock);
	struct ib_ah *ah;

	scoped_guard(spinlock_irqsave, &lock) {
		ah = rdma_create_ah(fixture(test)->pd, &address, 0);
		if (!IS_ERR(ah))
			rdma_destroy_ah(ah, 0);
	}
	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(ah), 0);
}

/* Comes last: every slot is free only if no refusal before this has kept one. */
static void quota(struct kunit *test)
{
	struct rdma_ah_attr address = own_address(test, GID_IPV4, GID_IPV4);
	int limit = fixture(test)->device->attrs.max_ah, count = 0;
	struct ib_ah **ahs = kvzalloc_objs(*ahs, limit + 1);

	KUNIT_ASSERT_NOT_NULL(test, ahs);
	for (; count <= limit; count++) {
		ahs[count] = rdma_create_ah(fixture(test)->pd, &address, RDMA_CREATE_AH_SLEEPABLE);
		if (IS_ERR(ahs[count]))
			break;
		cond_resched();
	}
	KUNIT_EXPECT_EQ(test, count, limit);
	KUNIT_EXPECT_EQ(test, try_address(test, address),
			fixture(test)->driver == DRIVER_RXE ? -EINVAL : -ENOMEM);
	for (int i = 0; i < count; i++) {
		rdma_destroy_ah(ahs[i], RDMA_DESTROY_AH_SLEEPABLE);
		if (!i)
			KUNIT_EXPECT_EQ(test, try_address(test, address), 0);
		cond_resched();
	}
	kvfree(ahs);
}

static struct kunit_case address_cases[] = {
	KUNIT_CASE(needs_grh),
	KUNIT_CASE(multicast),
	KUNIT_CASE(gid_index),
	KUNIT_CASE(atomic_context),
	KUNIT_CASE_SLOW(quota),
	{}
};

static struct kunit_suite address_suite = {
	.name = "local_address",
	.init = fixture_init,
	.test_cases = address_cases,
};

kunit_test_suite(address_suite);
