// SPDX-License-Identifier: GPL-2.0
/*
 * Address vectors. guest/groups/addressing.sh sets up the GID table and the
 * neighbours. tests/captures/test_addressing.py finds some messages by their length.
 */
#include "cases.h"

#define LINK_LOCAL_GID	0
#define EMPTY_GID	3
#define LAST_GID	7
#define TABLE_LENGTH	128
#define DATA_AT		1000
#define ANSWER_SIZE	10

static const struct marking {
	uint32_t flow_label;
	uint8_t traffic_class;
} markings[] = { { 1, 0x68 }, { 0x12345, 0x69 }, { 0xfffff, 0 } };

enum { MARKED_LENGTH = 200, LINK_LOCAL_LENGTH = 300, IPV4_LENGTH = 304, UNSEEN_LENGTH = 400 };

static void post_message(uint32_t length)
{
	fill_data(requester, contiguous(0, length), length);
	post_send(requester, request_for(IBV_WR_SEND, 1, contiguous(0, length), 0));
}

/* Returns the network header, if the QP type has one. */
static struct bytes deliver(enum ibv_qp_type type, uint32_t length)
{
	uint32_t header = type == IBV_QPT_UD ? GRH_SIZE : 0;

	post_recv(responder, 2, contiguous(DATA_AT - header, header + length));
	post_message(length);
	expect_status(requester, SEND_QUEUE, 1, IBV_WC_SUCCESS);
	expect_received(2, &(struct work){ .opcode = IBV_WR_SEND }, header + length);
	expect_data(responder, contiguous(DATA_AT, length), length);
	return accept_bytes(responder, (struct span){ DATA_AT - header, header });
}

static void marked(enum ibv_qp_type type, int index)
{
	struct ibv_qp_attr path = default_path();

	path.ah_attr.grh.flow_label = markings[index].flow_label;
	path.ah_attr.grh.traffic_class = markings[index].traffic_class;
	create_pair((struct setup){ .type = type });
	connect_pair(path);
	deliver(type, MARKED_LENGTH + 4 * index);
}

static void marked_datagram(struct variant v)
{
	marked(IBV_QPT_UD, v.kind);
}

static void marked_connection(struct variant v)
{
	marked(IBV_QPT_RC, v.kind);
}

static void last_gid(struct variant v)
{
	open_pair(IBV_QPT_UD, SMALL_MEMORY);
	CALL(requester, OP_TAMPER, .tampering.gid_index = LAST_GID);
	check_equal("the source address's last byte", deliver(IBV_QPT_UD, 8).data[35],
		    10 + LAST_GID);
}

static void unusable_gid(struct variant v)
{
	uint64_t before;

	open_pair(IBV_QPT_UD, SMALL_MEMORY);
	before = counter(requester, "tx_packets");
	CALL(requester, OP_TAMPER, .tampering.gid_index = v.kind);
	post_message(UNSEEN_LENGTH);
	expect_status(requester, SEND_QUEUE, 1, IBV_WC_LOC_QP_OP_ERR);
	check_equal("tx_packets", counter(requester, "tx_packets"), before);
}

static struct request connection_to(const char *dgid, int sgid_index)
{
	struct ibv_qp_attr path;

	create_pair((struct setup){ .type = IBV_QPT_UD });
	path = route(requester, default_path());
	path.ah_attr.grh.dgid = parse_gid(dgid);
	path.ah_attr.grh.sgid_index = sgid_index;
	return REQUEST(OP_CONNECT, .path = path);
}

static void ipv4_neighbour(struct variant v)
{
	call(requester, connection_to("::ffff:192.0.2.77", requester->identity.gid_index));
	post_message(IPV4_LENGTH);
	expect_status(requester, SEND_QUEUE, 1, IBV_WC_SUCCESS);
}

/* libibverbs derives a MAC from a link-local GID, so use the one that the kernel resolves. */
static void link_local_neighbour(struct variant v)
{
	struct kernel_ah ah = { parse_gid("fe80::1"), LINK_LOCAL_GID, ANSWER_SIZE };
	struct tampering resolved = { .gid_index = LINK_LOCAL_GID };
	struct bytes answer;

	call(requester, connection_to("fe80::1", LINK_LOCAL_GID));
	answer = CALL(requester, OP_KERNEL_AH, .kernel_ah = ah).bytes;
	memcpy(resolved.dmac, answer.data + ANSWER_SIZE - ETH_ALEN, ETH_ALEN);
	CALL(requester, OP_TAMPER, .tampering = resolved);
	post_message(LINK_LOCAL_LENGTH);
	expect_status(requester, SEND_QUEUE, 1, IBV_WC_SUCCESS);
}

static void no_neighbour(struct variant v)
{
	expect_refusal(requester, connection_to("::ffff:192.0.2.99", requester->identity.gid_index),
		       "ibv_create_ah");
}

static struct request kernel_ah(uint16_t answer_size)
{
	create_pair((struct setup){ .type = IBV_QPT_UD });
	return REQUEST(OP_KERNEL_AH, .kernel_ah = {
		responder->identity.gid, requester->identity.gid_index, answer_size
	});
}

static void kernel_ah_answers(struct variant v)
{
	struct bytes answer = call(requester, kernel_ah(ANSWER_SIZE)).bytes;
	uint32_t length;

	memcpy(&length, answer.data, sizeof(length));
	check_equal("the answer's length", length, ANSWER_SIZE);
	if (memcmp(answer.data + sizeof(length), responder->identity.mac, ETH_ALEN))
		fail("the answer does not hold the peer's MAC");
	check_equal("the byte after the answer", answer.data[ANSWER_SIZE], 0xff);
}

static void kernel_ah_short_answer(struct variant v)
{
	expect_refusal(requester, kernel_ah(ANSWER_SIZE - 1), "Invalid argument");
}

static void looped_back(struct variant v)
{
	uint64_t by_flag, by_mac, sent;

	open_pair(IBV_QPT_UD, SMALL_MEMORY);
	by_flag = counter(requester, "loopback_by_flag");
	by_mac = counter(requester, "loopback_by_mac");
	sent = counter(requester, "tx_packets");
	CALL(requester, OP_TAMPER, .tampering = {
		.gid_index = requester->identity.gid_index,
		.loopback_bit = v.kind,
		.dmac = { v.kind ? 0x02 : 0 },
	});
	deliver(IBV_QPT_UD, UNSEEN_LENGTH);
	check_equal("loopback_by_flag", counter(requester, "loopback_by_flag"), by_flag + v.kind);
	check_equal("loopback_by_mac", counter(requester, "loopback_by_mac"), by_mac + !v.kind);
	check_equal("tx_packets", counter(requester, "tx_packets"), sent);
}

/* Messages follow each other faster than the core's cache of the counters expires. */
static void each_message_counted(struct variant v)
{
	bool sets_bit = requester->identity.provider == RUST_PROVIDER;
	const char *name = sets_bit ? "loopback_by_flag" : "loopback_by_mac";
	uint64_t before;

	open_pair(IBV_QPT_UD, SMALL_MEMORY);
	before = counter(requester, name);
	for (int sent = 1; sent <= 20; sent++) {
		deliver(IBV_QPT_UD, UNSEEN_LENGTH);
		check_equal(name, counter(requester, name), before + sent);
	}
}

void address_cases(struct end *near, struct end *sibling, struct end *far)
{
	static const int unusable[] = { EMPTY_GID, LAST_GID + 1, TABLE_LENGTH, 255 };

	pair_up(near, far);
	for (size_t i = 0; i < ARRAY_SIZE(markings); i++) {
		struct variant v = { .kind = i };

		run_case(marked_datagram, v, "marking/ud/%#x", markings[i].flow_label);
		run_case(marked_connection, v, "marking/rc/%#x", markings[i].flow_label);
	}
	run_case(last_gid, PLAIN, "gid-index/%d", LAST_GID);
	for (size_t i = 0; i < ARRAY_SIZE(unusable); i++)
		run_case(unusable_gid, (struct variant){ .kind = unusable[i] }, "gid-index/%d",
			 unusable[i]);
	run_case(link_local_neighbour, PLAIN, "neighbour/link-local");
	run_case(ipv4_neighbour, PLAIN, "neighbour/ipv4");
	run_case(no_neighbour, PLAIN, "neighbour/absent");
	run_case(kernel_ah_answers, PLAIN, "kernel-ah/mac");
	run_case(kernel_ah_short_answer, PLAIN, "kernel-ah/short-answer");

	pair_up(near, sibling);
	run_case(looped_back, (struct variant){ .kind = false }, "loopback/own-mac");
	run_case(looped_back, (struct variant){ .kind = true }, "loopback/bit-with-foreign-mac");
	run_case(each_message_counted, PLAIN, "loopback/each-message-counted");
}
