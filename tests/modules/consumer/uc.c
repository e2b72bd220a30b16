// SPDX-License-Identifier: GPL-2.0
/* Unreliable connections, within one guest and between two. */
#include <linux/module.h>
#include <linux/net.h>
#include <net/sock.h>

#include "fixture.h"

#define FIRST_PSN	0xffffff
#define IMMEDIATE	0xc0ffee

/* tests/captures/test_addressing.py knows the packets of these, in this order. */
static const struct message {
	const char *name;
	enum ib_wr_opcode opcode;
	u32 length;
} messages[] = {
	{ "send_0", IB_WR_SEND, 0 },
	{ "send_1024", IB_WR_SEND, 1024 },
	{ "send_2048", IB_WR_SEND, 2048 },
	{ "send_immediate_2049", IB_WR_SEND_WITH_IMM, 2049 },
	{ "write_1025", IB_WR_RDMA_WRITE, 1025 },
	{ "write_immediate_7", IB_WR_RDMA_WRITE_WITH_IMM, 7 },
	{ "write_immediate_3000", IB_WR_RDMA_WRITE_WITH_IMM, 3000 },
};

KUNIT_ARRAY_PARAM_DESC(message, messages, name);

/* One side of a connection. Messages come from its scratch memory and go to its region. */
struct side {
	struct end *end;
	struct buffer *region;
};

/* What the other side has to know. */
struct card {
	union ib_gid gid;
	u8 mac[ETH_ALEN];
	u32 qpn;
	u32 rkey;
	u64 iova;
};

static bool has_uc(struct kunit *test)
{
	return fixture(test)->extended || fixture(test)->driver == DRIVER_RXE;
}

static struct side create_side(struct kunit *test)
{
	struct buffer *region = create_region(test, 2, 0);
	struct end *a, *b;

	if (!has_uc(test))
		kunit_skip(test, "UC is an extension");
	/* A key belongs to the PD, and Soft-RoCE registers only through RC. */
	open_pair(test, IB_QPT_RC, &a, &b);
	register_region(test, a, region, FULL_ACCESS);
	return (struct side){ create_end(test, (struct end_options){ .type = IB_QPT_UC }), region };
}

static struct card card_of(struct kunit *test, struct side side)
{
	struct rdma_ah_attr own = own_address(test, GID_IPV4, GID_IPV4);
	struct card card = {
		.gid = own.grh.dgid,
		.qpn = side.end->qp->qp_num,
		.rkey = side.region->mr->rkey,
		.iova = side.region->iova,
	};

	memcpy(card.mac, own.roce.dmac, ETH_ALEN);
	return card;
}

static void connect_side(struct kunit *test, struct side side, struct card other)
{
	struct connection path = { own_address(test, GID_IPV4, GID_IPV4), other.qpn, FIRST_PSN,
			     IB_MTU_1024 };

	path.ah.grh.dgid = other.gid;
	memcpy(path.ah.roce.dmac, other.mac, ETH_ALEN);
	connect_end(test, side.end, path);
	post_recv(test, side.end, 2, slice(side.region, 3001, 4000));
}

/* Connects two sides in this guest, and returns the card of @to. */
static struct card open_sides(struct kunit *test, struct side *from, struct side *to)
{
	struct card from_card, to_card;

	*from = create_side(test);
	*to = create_side(test);
	from_card = card_of(test, *from);
	to_card = card_of(test, *to);
	connect_side(test, *from, to_card);
	connect_side(test, *to, from_card);
	return to_card;
}

static void transmit(struct kunit *test, struct side side, struct card to, const struct message *m)
{
	bool send = m->opcode == IB_WR_SEND || m->opcode == IB_WR_SEND_WITH_IMM;

	fill(side.end->scratch, 5, m->length, m->length);
	post_message(test, side.end, m->opcode, 1, slice(side.end->scratch, 5, m->length),
		     to.iova + 3001, send ? IMMEDIATE : to.rkey);
	expect_success(test, side.end->send_cq, 1, send ? IB_WC_SEND : IB_WC_RDMA_WRITE);
	/* A plain write has no completion of its own at the far side. */
	if (m->opcode == IB_WR_RDMA_WRITE) {
		post_message(test, side.end, IB_WR_SEND, 1, slice(side.end->scratch, 0, 0), 0, 0);
		expect_success(test, side.end->send_cq, 1, IB_WC_SEND);
	}
}

static void receive(struct kunit *test, struct side side, const struct message *m)
{
	bool write = m->opcode == IB_WR_RDMA_WRITE_WITH_IMM;
	bool immediate = write || m->opcode == IB_WR_SEND_WITH_IMM;
	struct ib_wc wc = expect_success(test, side.end->recv_cq, 2,
					 write ? IB_WC_RECV_RDMA_WITH_IMM : IB_WC_RECV);

	KUNIT_EXPECT_EQ(test, wc.byte_len, m->opcode == IB_WR_RDMA_WRITE ? 0 : m->length);
	KUNIT_EXPECT_EQ(test, !!(wc.wc_flags & IB_WC_WITH_IMM), immediate);
	if (immediate)
		KUNIT_EXPECT_EQ(test, be32_to_cpu(wc.ex.imm_data),
				write ? side.region->mr->rkey : IMMEDIATE);
	expect_data(side.region, 3001, m->length, m->length);
	verify(test, side.region);
}

static void offered(struct kunit *test)
{
	struct end *end = try_create_end(test, (struct end_options){ .type = IB_QPT_UC });

	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(end), has_uc(test) ? 0 : -EOPNOTSUPP);
}

static void one_message(struct kunit *test)
{
	struct side from, to;
	struct card card = open_sides(test, &from, &to);

	transmit(test, from, card, test->param_value);
	receive(test, to, test->param_value);
}

/* A message that finds no receive is lost, and the next arrives whole. */
static void lost_message(struct kunit *test)
{
	struct side from, to;
	struct card card = open_sides(test, &from, &to);

	transmit(test, from, card, &messages[1]);
	receive(test, to, &messages[1]);
	transmit(test, from, card, &messages[3]);
	expect_no_completion(test, to.end->recv_cq);
	post_recv(test, to.end, 2, slice(to.region, 3001, 4000));
	transmit(test, from, card, &messages[2]);
	receive(test, to, &messages[2]);
}

static void need_local_operations(struct kunit *test)
{
	if (fixture(test)->driver == DRIVER_RXE)
		kunit_skip(test, "Soft-RoCE has no local operations on UC");
}

static void local_operations_keep_order(struct kunit *test)
{
	struct buffer *source = create_region(test, 1, 0);
	struct side from, to;

	need_local_operations(test);
	open_sides(test, &from, &to);
	fill(source, 0, 2048, 2048);
	post_registration(test, from.end, source, 0);
	post_message(test, from.end, IB_WR_SEND, 1, slice(source, 0, 2048), 0, 0);
	post_invalidation(test, from.end, 3, source->mr->rkey);
	expect_success(test, from.end->send_cq, 0, IB_WC_REG_MR);
	expect_success(test, from.end->send_cq, 1, IB_WC_SEND);
	expect_success(test, from.end->send_cq, 3, IB_WC_LOCAL_INV);
	receive(test, to, &messages[2]);
}

static void failed_invalidation(struct kunit *test)
{
	struct side from, to;

	need_local_operations(test);
	open_sides(test, &from, &to);
	post_invalidation(test, from.end, 1, from.region->mr->rkey ^ 1);
	expect_status(test, from.end->send_cq, 1, IB_WC_LOC_PROT_ERR);
}

static void flush(struct kunit *test)
{
	struct side from, to;

	open_sides(test, &from, &to);
	for (int id = 3; id <= 4; id++)
		post_recv(test, from.end, id, slice(from.region, 0, 1));
	set_error_state(test, from.end);
	for (int id = 2; id <= 4; id++)
		post_message(test, from.end, IB_WR_SEND, id, slice(from.region, 0, 1), 0, 0);
	for (int id = 2; id <= 4; id++) {
		expect_status(test, from.end->send_cq, id, IB_WC_WR_FLUSH_ERR);
		expect_status(test, from.end->recv_cq, id, IB_WC_WR_FLUSH_ERR);
	}
	expect_no_completion(test, to.end->recv_cq);
}

static struct kunit_case local_cases[] = {
	KUNIT_CASE(offered),
	KUNIT_CASE_PARAM(one_message, message_gen_params),
	KUNIT_CASE(lost_message),
	KUNIT_CASE(local_operations_keep_order),
	KUNIT_CASE(failed_invalidation),
	KUNIT_CASE(flush),
	{}
};

static struct kunit_suite local_suite = {
	.name = "local_uc",
	.init = fixture_init,
	.test_cases = local_cases,
};

static int peer_fd = -1;
module_param(peer_fd, int, 0);
MODULE_PARM_DESC(peer_fd, "A socket of the loading process that leads to this module's twin");

static struct socket *peer;

/* Suites start in the loading process, but their cases run in threads of their own. */
static int find_peer(struct kunit_suite *suite)
{
	int error = 0;

	peer = sockfd_lookup(peer_fd, &error);
	return error;
}

static void forget_peer(struct kunit_suite *suite)
{
	if (peer)
		sockfd_put(peer);
}

static struct card swap_cards(struct kunit *test, struct card card)
{
	struct kvec data = { &card, sizeof(card) };

	WRITE_ONCE(peer->sk->sk_rcvtimeo, 3 * PATIENCE);
	KUNIT_ASSERT_EQ(test, kernel_sendmsg(peer, &(struct msghdr){}, &data, 1, sizeof(card)),
			sizeof(card));
	KUNIT_ASSERT_EQ(test, kernel_recvmsg(peer, &(struct msghdr){}, &data, 1, sizeof(card),
					     MSG_WAITALL), sizeof(card));
	return card;
}

static void both_ways(struct kunit *test)
{
	struct side side = create_side(test);
	struct card other = swap_cards(test, card_of(test, side));

	connect_side(test, side, other);
	/* Nothing is sent again, so wait until both sides can receive. */
	swap_cards(test, other);
	transmit(test, side, other, test->param_value);
	receive(test, side, test->param_value);
}

static struct kunit_case peer_cases[] = {
	KUNIT_CASE_PARAM(both_ways, message_gen_params),
	{}
};

static struct kunit_suite peer_suite = {
	.name = "peer_uc",
	.suite_init = find_peer,
	.suite_exit = forget_peer,
	.init = fixture_init,
	.test_cases = peer_cases,
};

kunit_test_suites(&local_suite, &peer_suite);
