// SPDX-License-Identifier: GPL-2.0
/* Datagrams: the header type in their completions, and loopback. */
#include <rdma/ib_cache.h>

#include "datagram.h"

struct end *create_datagram_end(struct kunit *test, struct ib_cq *recv_cq)
{
	struct end *end = create_end(test, (struct end_options){
		.type = IB_QPT_UD,
		.recv_cq = recv_cq,
	});

	connect_end(test, end, (struct connection){});
	post_recv(test, end, 2, slice(end->scratch, 0, HEADER_SIZE + DATAGRAM_SIZE));
	return end;
}

void send_datagram(struct kunit *test, struct end *from, struct rdma_ah_attr address, u32 qpn,
		   u32 qkey)
{
	struct ib_sge sge = slice(from->scratch, SZ_4K, DATAGRAM_SIZE);
	struct ib_ud_wr wr = {
		.wr = {
			.wr_id = 1,
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = IB_WR_SEND,
			.send_flags = IB_SEND_SIGNALED,
		},
		.ah = create_ah(test, address),
		.remote_qpn = qpn,
		.remote_qkey = qkey,
	};

	fill(from->scratch, SZ_4K, DATAGRAM_SIZE, 1);
	post_send(test, from, &wr.wr);
	expect_success(test, from->send_cq, 1, IB_WC_SEND);
}

static struct ib_wc expect_datagram(struct kunit *test, struct end *to)
{
	struct ib_wc wc = expect_success(test, to->recv_cq, 2, IB_WC_RECV);

	KUNIT_EXPECT_EQ(test, wc.byte_len, HEADER_SIZE + DATAGRAM_SIZE);
	memcpy(to->scratch->expected, to->scratch->actual, HEADER_SIZE);
	expect_data(to->scratch, HEADER_SIZE, DATAGRAM_SIZE, 1);
	verify(test, to->scratch);
	return wc;
}

static const struct family {
	const char *name;
	int gid_index;
	enum rdma_network_type type;
} families[] = {
	{ "ipv4", GID_IPV4, RDMA_NETWORK_IPV4 },
	{ "ipv6", GID_IPV6, RDMA_NETWORK_IPV6 },
};

KUNIT_ARRAY_PARAM_DESC(family, families, name);

static void header_type(struct kunit *test)
{
	const struct family *family = test->param_value;
	struct rdma_ah_attr address = own_address(test, family->gid_index, family->gid_index);
	struct end *from = create_datagram_end(test, NULL), *to = create_datagram_end(test, NULL);
	bool roce_v1 = !rdma_protocol_roce_udp_encap(fixture(test)->device, PORT);
	union ib_gid sgid, dgid;
	struct ib_wc wc;

	KUNIT_EXPECT_EQ(test, roce_v1, fixture(test)->roce_v1);
	send_datagram(test, from, address, to->qp->qp_num, QKEY);
	wc = expect_datagram(test, to);
	KUNIT_EXPECT_EQ(test, wc.src_qp, from->qp->qp_num);
	KUNIT_EXPECT_TRUE(test, wc.wc_flags & IB_WC_GRH);
	KUNIT_ASSERT_TRUE(test, wc.wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE);
	KUNIT_ASSERT_EQ(test, wc.network_hdr_type, roce_v1 ? RDMA_NETWORK_ROCE_V1 : family->type);

	/* The core reads the header from where that type has it. */
	KUNIT_ASSERT_EQ(test, ib_get_gids_from_rdma_hdr((void *)to->scratch->actual,
							wc.network_hdr_type, &sgid, &dgid), 0);
	KUNIT_EXPECT_MEMEQ(test, &sgid, &address.grh.dgid, sizeof(sgid));
	KUNIT_EXPECT_MEMEQ(test, &dgid, &address.grh.dgid, sizeof(dgid));
}

static struct kunit_case datagram_cases[] = {
	KUNIT_CASE_PARAM(header_type, family_gen_params),
	{}
};

static struct kunit_suite datagram_suite = {
	.name = "local_datagram",
	.init = fixture_init,
	.test_cases = datagram_cases,
};

static const struct loop_vector {
	const char *name;
	u8 mac_change;
	u32 qkey;
	bool received;
	/* How far each of loop_counters[] moves */
	u64 change[4];
} loop_vectors[] = {
	{ "own_mac", 0, QKEY, true, { 1, 0, 0, 0 } },
	{ "last_byte_differs", 1, QKEY, false, { 0, 0, 1, 0 } },
	{ "wrong_qkey", 0, QKEY + 1, false, { 1, 0, 0, 1 } },
};

static const char * const loop_counters[] = {
	"loopback_by_flag", "loopback_by_mac", "tx_packets", "rx_drop_qkey",
};

KUNIT_ARRAY_PARAM_DESC(loop, loop_vectors, name);

static void loopback(struct kunit *test)
{
	struct end *from = create_datagram_end(test, NULL), *to = create_datagram_end(test, NULL);
	struct rdma_ah_attr address = own_address(test, GID_IPV4, GID_IPV4);
	const struct loop_vector *vector = test->param_value;
	bool counted = fixture(test)->extended;
	u64 before[ARRAY_SIZE(loop_counters)];

	if (vector->mac_change && fixture(test)->driver == DRIVER_RXE)
		kunit_skip(test, "Soft-RoCE routes by IP address, and ignores the MAC");
	for (int i = 0; counted && i < ARRAY_SIZE(before); i++)
		before[i] = counter(test, loop_counters[i]);
	address.roce.dmac[ETH_ALEN - 1] ^= vector->mac_change;
	send_datagram(test, from, address, to->qp->qp_num, vector->qkey);
	if (vector->received)
		expect_datagram(test, to);
	expect_no_completion(test, to->recv_cq);
	for (int i = 0; counted && i < ARRAY_SIZE(before); i++)
		KUNIT_EXPECT_EQ_MSG(test, counter(test, loop_counters[i]) - before[i],
				    vector->change[i], "%s", loop_counters[i]);
}

static struct kunit_case loopback_cases[] = {
	KUNIT_CASE_PARAM(loopback, loop_gen_params),
	{}
};

static struct kunit_suite loopback_suite = {
	.name = "local_loopback",
	.init = fixture_init,
	.test_cases = loopback_cases,
};

kunit_test_suites(&datagram_suite, &loopback_suite);
