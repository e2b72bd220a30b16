// SPDX-License-Identifier: GPL-2.0
/* Source GIDs in receive completions. */
#include <linux/delay.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_source_gid.h>

#include "datagram.h"

KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_free_cq, struct ib_cq *);

static void offered(struct kunit *test)
{
	struct ib_cq *cq = ib_create_source_gid_cq(fixture(test)->device, NULL, QUEUE_DEPTH);

	if (!IS_ERR(cq))
		ib_free_cq(cq);
	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(cq), fixture(test)->extended ? 0 : -EOPNOTSUPP);
}

static void ordinary_cq(struct kunit *test)
{
	struct end *end = create_datagram_end(test, NULL);
	union ib_gid sgid;
	struct ib_wc wc;

	KUNIT_EXPECT_EQ(test, ib_poll_source_gid_cq(end->recv_cq, 1, &wc, &sgid), -EOPNOTSUPP);
}

static const struct senders {
	const char *name;
	int receiver;
	int gid_index[2];
} sender_vectors[] = {
	{ "ipv4", GID_IPV4, { 4, 7 } },
	{ "ipv6", GID_IPV6, { GID_LINK_LOCAL, GID_IPV6 } },
};

KUNIT_ARRAY_PARAM_DESC(senders, sender_vectors, name);

static void expect_from(struct kunit *test, struct end *to, struct end *from, int gid_index)
{
	unsigned long deadline = jiffies + PATIENCE;
	union ib_gid sgid, wanted;
	struct ib_wc wc;
	int count;

	while (!(count = ib_poll_source_gid_cq(to->recv_cq, 1, &wc, &sgid)) &&
	       time_before(jiffies, deadline))
		fsleep(500);
	KUNIT_ASSERT_EQ(test, count, 1);
	KUNIT_EXPECT_EQ(test, wc.status, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, wc.src_qp, from->qp->qp_num);
	KUNIT_ASSERT_EQ(test, rdma_query_gid(fixture(test)->device, PORT, gid_index, &wanted), 0);
	KUNIT_EXPECT_MEMEQ(test, &sgid, &wanted, sizeof(sgid));
}

/* Goes on until the CQ's larger entries have crossed a page and wrapped. */
static void two_senders(struct kunit *test)
{
	const struct senders *vector = test->param_value;
	struct end *from[2], *to;
	struct ib_cq *cq;

	if (!fixture(test)->extended)
		kunit_skip(test, "source GIDs are an extension");
	cq = ib_create_source_gid_cq(fixture(test)->device, NULL, 64);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_cq, cq), 0);
	to = create_datagram_end(test, cq);
	for (int i = 0; i < 2; i++)
		from[i] = create_datagram_end(test, NULL);

	for (int round = 0; round < 35; round++) {
		for (int i = 0; i < 2; i++) {
			post_recv(test, to, 2, slice(to->scratch, 0, HEADER_SIZE + DATAGRAM_SIZE));
			send_datagram(test, from[i],
				      own_address(test, vector->gid_index[i], vector->receiver),
				      to->qp->qp_num, QKEY);
		}
		for (int i = 0; i < 2; i++)
			expect_from(test, to, from[i], vector->gid_index[i]);
	}
}

static struct kunit_case source_gid_cases[] = {
	KUNIT_CASE(offered),
	KUNIT_CASE(ordinary_cq),
	KUNIT_CASE_PARAM(two_senders, senders_gen_params),
	{}
};

static struct kunit_suite source_gid_suite = {
	.name = "local_source_gid",
	.init = fixture_init,
	.test_cases = source_gid_cases,
};

kunit_test_suite(source_gid_suite);
